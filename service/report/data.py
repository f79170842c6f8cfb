"""What a run made of its file: the columns, the repairs, and which rows did what."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from .blocks import Block, Chart, Points, Section, Table, Text, counted
from .charts import BLUE, GREEN, ORANGE, chart, name_rows, time_axis, to_times
from .snapshot import Snapshot

_USES = {"trained on": BLUE, "validated on": ORANGE, "tested on": GREEN}


def repairs(run: Snapshot) -> list[Block]:
    if "notes" not in run.result:
        return []
    if not run.result["notes"]:
        return [Text("The file needed no repair.")]
    return [Text("What was chosen and repaired in reading the file:"), Points(run.result["notes"])]


def data(run: Snapshot) -> Section:
    return Section("Data", repairs(run))


def search_data(run: Snapshot) -> Section:
    result = run.result
    if "target" not in result:
        return Section("Data", [])
    columns = f"The target is {result['target']}."
    for key, role in (("features", "Columns whose past is offered"), ("known", "Columns known in advance")):
        columns += f" {role}: {', '.join(result[key])}." if result[key] else ""
    blocks = [Text(columns), *repairs(run)]
    if result.get("spikes") is not None and run.spec["preset"] != "paper":
        spikes = (
            f"The target has {counted(result['spikes'], 'spike')}, far from the readings just before. Spikes "
            "are kept out of training and of the model's inputs, and they stay in the scores."
        )
        blocks.append(Text(spikes if result["spikes"] else "No spike was found in the target."))
    if rows := result.get("rows"):
        blocks += _rows(rows)
    return Section("Data", blocks)


def _rows(rows: dict[str, Any]) -> list[Block]:
    folds, tested, delivered = rows["validation"], rows["tested_model"], rows["delivered_model"]
    names = [f"fold {number}" for number in range(1, len(folds) + 1)] if len(folds) > 1 else ["candidates"]
    lanes = {
        name: {"trained on": {"start": tested["start"], "end": fold["start"]}, "validated on": fold}
        for name, fold in zip(names, folds, strict=True)
    }
    lanes["tested model"] = {"trained on": tested, "tested on": rows["test"]}
    lanes["delivered model"] = {"trained on": delivered}
    story = "The delivered model is the one that was tested."
    if delivered != tested:
        story = (
            "The test scores belong to the tested model, which never saw the test rows. The delivered model "
            "is the same recipe trained again on all rows, so that it knows the latest ones. It has no "
            "score of its own."
        )
    uses = [
        *((name if len(folds) > 1 else "validation", fold) for name, fold in zip(names, folds, strict=True)),
        ("tested model", tested),
        ("test", rows["test"]),
        ("delivered model", delivered),
    ]
    moments = _moments([span[end] for _, span in uses for end in ("start", "end")])
    table = [[use, moments[span["start"]], moments[span["end"]], span["readings"]] for use, span in uses]
    return [
        Text(story),
        _lanes(lanes),
        Table(
            "Rows",
            ["rows of", "from", "to", "readings"],
            table,
            "A model's rows are those that trained it; the others gave scores.",
        ),
    ]


def _moments(times: Sequence[Any]) -> dict[Any, Any]:
    """Each ISO time without the zeros that all of them end in. Row numbers stay."""
    if not isinstance(times[0], str):
        return {time: time for time in times}
    zeros = next(end for end in ("T00:00:00", ":00", "") if all(time.endswith(end) for time in times))
    return {time: time.removesuffix(zeros).replace("T", " ") for time in times}


def _lanes(lanes: dict[str, dict[str, dict[str, Any]]]) -> Chart:
    def draw(axes: Axes) -> None:
        for place, spans in enumerate(lanes.values()):
            for use, span in spans.items():
                ends = to_times([span["start"], span["end"]])
                axes.fill_between(ends, place - 0.3, place + 0.3, color=_USES[use], linewidth=0, label=use)
                time_axis(axes, ends)
        name_rows(axes, list(lanes))

    return chart("Which rows trained which model", draw, size="full", height=0.7 + 0.35 * len(lanes))
