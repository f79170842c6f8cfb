"""Candidates' losses as the scores that users know, on an axis that a few bad ones cannot flatten."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from ..listing import Metric
from ..records import Candidate
from .blocks import with_unit
from .charts import floats, log_scale, spread_over, tick_label
from .snapshot import Snapshot

# Matplotlib overflows on the way to the largest floats.
_LARGEST = 1e100


class Score(Metric):
    """A run's metric under the name that its charts give it."""

    @classmethod
    def in_report(cls, run: Snapshot) -> Self:
        metric = Metric.of(run.spec)
        name = with_unit("validation RMSE", run.result.get("unit")) if metric.rooted else metric.label
        return cls(name, metric.rooted, metric.maximised)

    @property
    def direction(self) -> str:
        return f"{'Higher' if self.maximised else 'Lower'} is better."


class ScoreAxis:
    """From the best loss to about the worst. Outliers beyond that are drawn on the edge."""

    def __init__(self, score: Score, candidates: Sequence[Candidate]) -> None:
        self._score = score
        losses = np.clip(floats([candidate.loss for candidate in candidates]), -_LARGEST, _LARGEST)
        best, common = losses.min(), np.quantile(losses, 0.9, method="lower")
        # Where most candidates tie with the best, the others are all there is to see.
        self._edge = min(losses.max(), common + 2 * (common - best)) if common > best else losses.max()
        self._cut = bool(losses.max() > self._edge)
        self._ends = sorted([score(best), score(self._edge)])

    def heights(self, losses: Any) -> np.ndarray:
        return self._score(np.clip(floats(losses), -_LARGEST, self._edge))

    def scatter(self, axes: Axes, places: Any, candidates: Sequence[Candidate], **look: Any) -> None:
        losses, places = floats([candidate.loss for candidate in candidates]), floats(places)
        beyond, heights = losses > self._edge, self.heights(losses)
        look |= {"alpha": 0.65 if len(losses) < 200 else 0.35}
        axes.plot(places[~beyond], heights[~beyond], "o", **look)
        look |= {"label": None, "markersize": 6}
        axes.plot(places[beyond], heights[beyond], "v" if self._score.maximised else "^", **look)

    def apply(self, axes: Axes) -> None:
        low, high = self._ends
        if low > 0 and high > 20 * low:
            log_scale(axes, "y", low, high)
        axes.set_ylabel(tick_label(self._score.name, 30))

    @property
    def note(self) -> str:
        return self._score.direction + (" Triangles are worse than the axis shows." if self._cut else "")


def scored(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.loss is not None]


def ranked(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those that can be the best, the best first."""
    return sorted((each for each in candidates if each.eligible), key=lambda candidate: candidate.loss or 0.0)


def thinned(candidates: Sequence[Candidate], most: int) -> list[Candidate]:
    """An even sample in the same order, which includes the best."""
    kept = {*spread_over(len(candidates), most).tolist(), int(floats([c.loss for c in candidates]).argmin())}
    return [candidates[place] for place in sorted(kept)]
