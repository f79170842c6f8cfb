"""The report of tuning a user's own code."""

import shlex
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes

from ...listing import Metric
from ...report.blocks import Block, Chart, Section, Table, Text, Tiles, last_name, spelled
from ...report.charts import BLUE, GREY, RED, chart, floats, log_scale, spread_over, tick_label, whole_axis
from ...report.hyperparameters import hyperparameters
from ...report.populations import learning_curves, populations
from ...report.scores import Score, ScoreAxis, scored, thinned
from ...report.snapshot import Snapshot
from .result import FrontMember, TuneResult

_MAX_TILES, _MAX_DOTS, _MAX_CURVES, _MAX_CURVE_POINTS = 8, 400, 60, 100
# An axis whose ends differ by more than this factor is logarithmic.
_LOG_RATIO = 20
_CAUTION = "The best of many scores is partly luck. To know what it is worth, test the config on unused data."


def subject(run: Snapshot) -> str:
    spec = run.spec
    aims = " and ".join(
        f"the {'highest' if up else 'lowest'} {Metric(name, maximised=up).label}"
        for name, up in _objectives(run).items()
    )
    code = spec["function"] or spec["builder"] or " ".join(map(last_name, shlex.split(spec["command"])[:2]))
    return f"A search for {aims} of {last_name(code).strip('<>')}"


def _objectives(run: Snapshot) -> dict[str, bool]:
    """Whether each is maximised."""
    metric, mode = run.spec["metric"], run.spec["mode"]
    names = [metric] if isinstance(metric, str) else metric
    modes = [mode] * len(names) if isinstance(mode, str) else mode
    return {name: each == "max" for name, each in zip(names, modes, strict=True)}


def verdict(run: Snapshot) -> Section:
    if not ((result := TuneResult.of(run.result)) and (lines := result.headline())):
        return Section("Verdict", [])
    blocks: list[Block] = [Text(lines[0], "lead"), *map(Text, lines[1:])]
    if result.validation:
        metrics = {result.metric: result.score, **result.validation}
        blocks += [
            Tiles([(spelled(value), name) for name, value in metrics.items()][:_MAX_TILES]),
            Text(_CAUTION, "note"),
        ]
    return Section("Verdict", blocks)


def front(run: Snapshot) -> Section:
    if not ((result := TuneResult.of(run.result)) and result.front):
        return Section("Pareto front", [])
    plots = [_plot(run, result.front, *pair) for pair in combinations(_objectives(run), 2)]
    lead = Text(
        "No other candidate is at least as good as one of these in every objective, and better in one."
    )
    table = result.tables()[-1]
    return Section("Pareto front", [lead, *plots, Table("The front", table.columns, table.rows)])


def _plot(run: Snapshot, members: list[FrontMember], up: str, across: str) -> Chart:
    objectives, on_front = _objectives(run), {member.id for member in members}
    others = [each for each in run.candidates if each.status == "finished" and each.id not in on_front]
    others = thinned(others, _MAX_DOTS) if others else []
    groups = [
        ([each.details["metrics"] for each in others if not each.eligible], GREY, "breaks a constraint"),
        ([each.details["metrics"] for each in others if each.eligible], BLUE, "dominated"),
        ([member.scores for member in members], RED, "on the front"),
    ]

    def draw(axes: Axes) -> None:
        for scores, colour, label in groups:
            if scores:
                x, y = (floats([each[name] for each in scores]).clip(-1e100, 1e100) for name in (across, up))
                axes.plot(x, y, "o", color=colour, label=label, alpha=1 if colour == RED else 0.45)
        for which, name in (("x", across), ("y", up)):
            values = [each[name] for scores, *_ in groups for each in scores]
            if 0 < _LOG_RATIO * min(values) < max(values) < 1e100:
                log_scale(axes, which, min(values), max(values))
            axes.set(**{f"{which}label": tick_label(name, 30)})

    better = " and ".join(f"{'higher' if objectives[name] else 'lower'} {name}" for name in (up, across))
    return chart(
        f"{up} against {across}", draw, f"Better is {better}.", "full" if len(objectives) == 2 else "half"
    )


def rounds(run: Snapshot) -> Section:
    """Where the search sets epochs, `learning_curves` shows them."""
    drawn = [each for each in scored(run.candidates) if each.details.get("curve") and not each.epochs]
    if not drawn:
        return Section("Rounds", [])
    score, pruned = Score.in_report(run), sum(each.status == "pruned" for each in drawn)
    axis, sign = ScoreAxis(score, drawn), -1 if score.maximised else 1

    def draw(axes: Axes) -> None:
        best = [each for each in drawn if each.id == run.result.get("id")]
        for each in [*thinned(drawn, _MAX_CURVES), *best]:
            curve = floats(each.details["curve"])
            shown = spread_over(len(curve), _MAX_CURVE_POINTS)
            colour, label = (
                (RED, "best") if each in best else (GREY if each.status == "pruned" else BLUE, each.status)
            )
            along = np.linspace(1, each.details["rounds"], len(curve))[shown]
            axes.plot(along, axis.heights(sign * curve[shown]), color=colour, label=label, linewidth=1)
        whole_axis(axes, "round")
        axis.apply(axes)

    note = f"{pruned:,} of {len(drawn):,} candidates were pruned. {score.direction}"
    return Section("Rounds", [chart("Score by round", draw, note, "full")])


SECTIONS = (verdict, front, hyperparameters, populations, rounds, learning_curves)
