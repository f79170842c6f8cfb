"""How an evolutionary search went: its populations, their exchanges, and the learning curves."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from ..records import Candidate
from .blocks import Block, Chart, Section, Table, Text, counted, spelled
from .charts import BLUE, COLOURS, GREY, RED, chart, spread_over, whole_axis
from .scores import Score, ScoreAxis, scored, thinned
from .snapshot import Snapshot

POPULATIONS = {"de": ("DE", BLUE), "nadam": ("Nadam", RED)}
_MAX_DOTS, _MAX_MARKED, _MAX_LISTED = 400, 25, 20
_LEADERS, _MAX_CURVES, _MAX_CURVE_POINTS = 6, 60, 100


def populations(run: Snapshot) -> Section:
    score, candidates = Score.in_report(run), scored(run.candidates)
    if not candidates:
        return Section("Populations", [])
    if run.spec["population"] and run.spec["nadam"]:
        story = (
            f"The DE population of {run.spec['population']} explores the space, while the Nadam population "
            f"of {run.spec['nadam']} refines its members. Every "
            f"{counted(run.spec['exchange_every'], 'generation')} each sends its best to the other. "
            f"This run has had {counted(len(run.exchanges), 'exchange')}."
        )
    else:
        story = "This run has one population, so nothing is exchanged."
    return Section("Populations", [Text(story), _generations(run, score, candidates), _exchanges(run, score)])


def _generations(run: Snapshot, score: Score, candidates: Sequence[Candidate]) -> Chart:
    axis, places = ScoreAxis(score, candidates), _places(candidates)
    candidates = sorted(candidates, key=lambda candidate: places[candidate.id])
    marked = [run.exchanges[place] for place in spread_over(len(run.exchanges), _MAX_MARKED)]

    def draw(axes: Axes) -> None:
        for key, (name, colour) in POPULATIONS.items():
            if own := [candidate for candidate in candidates if candidate.population == key]:
                dots = thinned(own, _MAX_DOTS)
                axis.scatter(axes, [places[dot.id] for dot in dots], dots, color=colour, label=name)
                best = axis.heights(
                    np.minimum.accumulate([each.rank if each.eligible else np.inf for each in own])
                )
                gains = np.flatnonzero(np.diff(best, prepend=np.nan) != 0)
                along = [*(places[own[gain].id] for gain in gains), max(places.values())]
                heights = [*best[gains], best[-1]]
                axes.step(along, heights, where="post", color=colour, label=f"{name}'s best so far")
        for exchange in marked:
            place = exchange["generation"] + 0.5
            axes.axvline(place, color=GREY, linestyle="--", linewidth=0.9, label="elite exchange")
        axes.grid(False, axis="x")
        whole_axis(axes, "generation")
        axis.apply(axes)

    note = f"Each dot is a candidate. {axis.note}"
    if max(Counter(candidate.population for candidate in candidates).values()) > _MAX_DOTS:
        note += f" The dots are a sample of the {len(candidates):,}; the lines count them all."
    if len(marked) < len(run.exchanges):
        note += f" {len(marked)} of the exchanges are marked."
    return chart("Candidates over the generations", draw, note, "full", 3.2)


def _places(candidates: Sequence[Candidate]) -> dict[str, float]:
    """By id: each generation's candidates, spread in their order around its number."""
    generations: dict[int, list[str]] = defaultdict(list)
    for candidate in candidates:
        generations[candidate.generation or 0].append(candidate.id)
    return {
        id: generation + 0.9 * ((place + 0.5) / len(ids) - 0.5)
        for generation, ids in generations.items()
        for place, id in enumerate(ids)
    }


def _exchanges(run: Snapshot, score: Score) -> Table:
    def described(member: dict | None) -> str | None:
        return f"{member['id']} ({spelled(score(member['loss']))})" if member else None

    rows = [
        [exchange["generation"], name, described(move), described(move["replaced"])]
        for exchange in run.exchanges[-_MAX_LISTED:]
        for key, (name, _) in POPULATIONS.items()
        if (move := exchange[f"to_{key}"])
    ]
    title = "Elite exchanges" if len(run.exchanges) <= _MAX_LISTED else f"The last {_MAX_LISTED} exchanges"
    note = f"In brackets: {score.name}, as the receiving population compares it."
    columns = ["after generation", "into", "elite", "in place of"]
    return Table(title, columns, rows, note, folded=len(rows) > 8)


def learning_curves(run: Snapshot) -> Section:
    score, lines = Score.in_report(run), _lines([each for each in scored(run.candidates) if each.epochs])
    if not lines:
        return Section("Learning curves", [])
    leaders, rest = lines[:_LEADERS], lines[_LEADERS:]
    rest = [rest[place] for place in spread_over(len(rest), _MAX_CURVES)]
    axis = ScoreAxis(score, [leg for line in leaders + rest for leg in line])

    def validation(axes: Axes) -> None:
        looks = [
            {"color": colour, "label": _best_leg(line).id, "zorder": 9 - place}
            for place, (line, colour) in enumerate(zip(leaders, COLOURS, strict=False))
        ]
        looks += [{"color": GREY, "alpha": 0.4, "linewidth": 0.7, "label": "others"}] * len(rest)
        for line, look in zip(leaders + rest, looks, strict=True):
            legs = [line[place] for place in spread_over(len(line), _MAX_CURVE_POINTS)]
            axes.plot(
                [leg.epochs or 0 for leg in legs], axis.heights([leg.loss for leg in legs]), "o-", **look
            )
        whole_axis(axes, "epochs")
        axis.apply(axes)

    def training(axes: Axes) -> None:
        for line, colour in zip(leaders, COLOURS, strict=False):
            curve = np.array([point for leg in line for point in leg.details["training_loss"]], float)
            shown = curve[spread_over(len(curve), _MAX_CURVE_POINTS)]
            axes.plot(*shown.T, marker="o", markersize=2.5, color=colour, label=_best_leg(line).id)
        whole_axis(axes, "epoch")
        axes.set_ylabel("training loss")

    note = f"Each line is one network, scored whenever it paused. {score.direction}"
    paused = any(len(line) > 1 for line in lines)
    blocks: list[Block] = [chart("Score as training goes on", validation, note)] if paused else []
    if run.spec["kind"] == "search":
        note = "On scaled data, under each config's own loss: compare the shapes, not the heights."
        blocks.append(chart("Training loss of the best networks", training, note))
    return Section("Learning curves", blocks)


def _lines(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    """Each network's legs of training in order, the network with the best leg first."""
    by_id, parents = {each.id: each for each in candidates}, {each.parent for each in candidates}
    lines = []
    for last in candidates:
        if last.id not in parents:
            line = [last]
            while parent := by_id.get(line[-1].parent or ""):
                line.append(parent)
            lines.append(line[::-1])
    return sorted(lines, key=lambda line: _best_leg(line).loss or 0.0)


def _best_leg(line: Sequence[Candidate]) -> Candidate:
    return min(line, key=lambda leg: leg.rank)
