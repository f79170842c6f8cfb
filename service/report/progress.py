"""The best result so far of one run or several, and the curves of one candidate."""

from collections.abc import Sequence
from datetime import datetime
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..listing import Metric
from ..records import Candidate
from .blocks import Chart
from .charts import BLUE, COLOURS, chart, floats, log_scale, spread_over, tick_label, whole_axis
from .snapshot import Snapshot

# A longer time with no candidate in training is a pause, such as that before a resume.
_PAUSE_SECONDS = 5.0
# Matplotlib overflows on the way to the largest floats.
_LARGEST = 1e100
# Values that differ by more than this factor get a log scale.
_LOG_RATIO = 20
_MAX_POINTS = 300


def best_so_far(runs: Sequence[Snapshot], subject: str = "", legend: bool = False) -> list[Chart]:
    """Over candidates and over time. The runs share a metric."""
    metric = Metric.of(runs[0].spec)
    steps = {run.status["name"]: found for run in runs if len(found := gains(run.candidates, metric))}

    def over(column: int, label: str) -> Chart:
        def draw(axes: Axes) -> None:
            looks = cycle(product(("-", "--"), COLOURS))
            for (name, line), (style, colour) in zip(steps.items(), looks, strict=False):
                named = name if legend else None
                axes.step(line[:, column], line[:, 2], style, where="post", color=colour, label=named)
                axes.plot(line[:-1, column], line[:-1, 2], "o", color=colour)
            whole_axis(axes, label)
            _value_axis(axes, metric.label)

        return chart(f"Best {metric.label}{subject} over {'time' if column else 'candidates'}", draw)

    return [over(0, "candidates ended"), over(1, "seconds of searching")] if steps else []


def gains(candidates: Sequence[Candidate], metric: Metric) -> np.ndarray:
    """[step, (candidates, seconds, score)]: each new best, and last the run's end. Pauses are left out."""
    steps, best, count, seconds, clock = [], float("inf"), 0, 0.0, None
    for candidate in candidates:
        if candidate.status in ("running", "interrupted"):
            continue
        count += 1
        if candidate.started and candidate.finished:
            began, ended = (
                datetime.fromisoformat(time).timestamp() for time in (candidate.started, candidate.finished)
            )
            seconds += ended - (began if clock is None or began - clock > _PAUSE_SECONDS else clock)
            clock = ended
        if candidate.eligible and candidate.rank < best:
            best = candidate.rank
            steps.append((count, seconds, metric(best)))
    return floats([*steps, (count, seconds, metric(best))] if steps else []).clip(-_LARGEST, _LARGEST)


def curves(candidate: Candidate, metric: Metric, inherited: int) -> list[Chart]:
    """Whatever it recorded as it trained, after the rounds that it `inherited` from its parent."""
    details, found = candidate.details, []
    if scores := details.get("curve"):
        # A long one is thinned evenly, back from its last round.
        last = details["rounds"]
        stride = max(1, round((last - inherited) / len(scores)))
        rounds = range(last - stride * (len(scores) - 1), last + 1, stride)
        found.append((metric.label, "round", list(zip(rounds, scores, strict=True))))
    if points := details.get("training_loss"):
        found.append(("training loss", "epoch", points))
    for part in ("training", "validation"):
        if losses := details.get(f"{part}_curve"):
            found.append((f"{part} MSE", "epoch", list(enumerate(losses, 1))))
    return [_curve(*each) for each in found]


def _curve(name: str, unit: str, points: Sequence[Any]) -> Chart:
    shown = floats(points)[spread_over(len(points), _MAX_POINTS)].clip(-_LARGEST, _LARGEST)

    def draw(axes: Axes) -> None:
        axes.plot(*shown.T, color=BLUE, marker="o", markersize=3)
        whole_axis(axes, unit)
        _value_axis(axes, name)

    return chart(f"{name} by {unit}", draw)


def _value_axis(axes: Axes, label: str) -> None:
    low, high = axes.dataLim.intervaly
    if 0 < _LOG_RATIO * low < high:
        log_scale(axes, "y", low, high)
    axes.set_ylabel(tick_label(label, 30))
