"""Commands that put a run's result to use."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from ...trainables.errors import InputError
from .forecasting import Horizon, Level, quiet_tensorflow, rows_of
from .options import HERE, Json, Name, Place
from .output import print_json, print_table, printable, write_csv

if TYPE_CHECKING:
    from ..outlook.summary import Summary

ALERT_STATUS = 3


def predict(
    name: Name,
    file: Annotated[str, Parameter(help="The history to forecast from, laid out like the run's data.")],
    /,
    *,
    horizon: Horizon = None,
    level: Level = 0.9,
    quantiles: Annotated[
        list[float] | None, Parameter(help="More quantiles to give, such as 0.1 0.9.", consume_multiple=True)
    ] = None,
    below: Annotated[float | None, Parameter(help="Give the chance of falling below this.")] = None,
    above: Annotated[float | None, Parameter(help="Give the chance of rising above this.")] = None,
    alert: Annotated[
        float | None,
        Parameter(help="Exit with status 3 if the chance of crossing reaches this, such as 0.3."),
    ] = None,
    max_age: Annotated[
        str | None, Parameter(help="Refuse a last reading older than this, such as 1h.")
    ] = None,
    output: Annotated[
        Path | None, Parameter(help="Write the table as CSV, or one page to read if the name ends in .html.")
    ] = None,
    label: Annotated[str | None, Parameter(help="The page's title. By default, the run's --label.")] = None,
    json: Json = False,
    place: Place = HERE,
) -> None:
    from ..model import Question
    from ..outlook.summary import Summary

    question = Question(level, quantiles or (), below, above)
    if alert is not None and question.limit is None:
        raise InputError("--alert needs a limit. Give --below or --above.")
    if alert is not None and not 0 < alert <= 1:
        raise InputError(f"--alert is a chance above 0 and up to 1, such as 0.3, not {alert}.")
    quiet_tensorflow()
    run = place.run(name)
    prediction = run.model().prediction(file, horizon, question, max_age)
    summary = Summary(name, prediction, question)
    for reason in prediction.left_out:
        print(f"evotune: {printable(reason)}", file=sys.stderr)
    if output and output.suffix.lower() in (".html", ".htm"):
        from ..outlook.page import render_outlook

        output.write_text(render_outlook(summary, label or run.spec().get("label")), encoding="utf-8")
    elif output:
        write_csv(output, *rows_of(prediction.table))
    _print_forecast(summary, json, table=not output)
    if alert is not None and prediction.table.chance_by.max() >= alert:
        sys.exit(ALERT_STATUS)


def _print_forecast(summary: "Summary", json: bool, table: bool) -> None:
    if json:
        records: list[dict[str, Any]] = []
        for part in summary.parts():
            columns, rows = rows_of(part.table)
            records += [summary.about(part) | dict(zip(columns, row, strict=True)) for row in rows]
        print_json(records)
        return
    for line in summary.lines():
        print(printable(line))
    if table:
        print()
        print_table(*rows_of(summary.prediction.table))


def export(
    name: Name,
    folder: Annotated[Path, Parameter(help="A new or empty folder.")],
    /,
    *,
    candidate: Annotated[str | None, Parameter(help="For your own code: this one, and not the best.")] = None,
    json: Json = False,
    place: Place = HERE,
) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is not an empty folder, and exporting could overwrite it. Name a new one."
        )
    quiet_tensorflow()
    place.run(name).export(folder, candidate)
    _announce(name, folder, json)


def report(
    name: Name,
    /,
    *,
    output: Annotated[Path | None, Parameter(help="Where to write it. By default, NAME-report.html.")] = None,
    json: Json = False,
    place: Place = HERE,
) -> None:
    page = place.run(name).report()
    output = output or Path(f"{name}-report.html")
    output.write_text(page, encoding="utf-8")
    _announce(name, output, json)


def _announce(name: str, path: Path, json: bool) -> None:
    if json:
        print_json({"name": name, "path": str(path)})
    else:
        print(path)
