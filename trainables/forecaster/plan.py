"""Everything about a search that follows from its series and options. Needs no TensorFlow."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..names import NETWORKS
from ..series import Series
from .seasonality import Seasonality
from .timeline import Stage, Timeline

PAPER_LOOKBACK = 24
# The width of the ReLU layer before a default network's output.
HEAD_UNITS = 64
# With fewer cycles than this to validate on, one stretch is too easily lucky.
CYCLES_FOR_ONE_FOLD = 40
# Windows, as a count and as values ahead. More would cost time and teach little.
MAX_TRAINING = (24_000, 600_000)
MAX_VALIDATION = (4096, 50_000)
MAX_TEST = (8192, 200_000)
# The fewest training windows that a search accepts.
MIN_WINDOWS = 4


@dataclass(frozen=True)
class Plan:
    series: Series
    paper: bool
    seasonality: Seasonality
    folds: tuple[Stage, ...]
    # The rows that an origin needs behind it, itself included.
    history: int
    # The least and the greatest value that the user says the target can take.
    limits: tuple[float | None, float | None] = (None, None)

    @classmethod
    def of(cls, series: Series, horizon: int, lookback: int | None, paper: bool) -> Self:
        timeline = Timeline(series, horizon)
        before_test = timeline.rows(timeline.test.fit_until).values[:, 0]
        parts = (before_test[segment.start : segment.stop] for segment in series.segments)
        longest = max(parts, key=lambda part: np.isfinite(part).sum())
        read = np.flatnonzero(np.isfinite(longest))
        target = longest[read[0] : read[-1] + 1]
        if len(np.unique(before_test[np.isfinite(before_test)])) == 1:
            raise InputError(
                f"{series.layout.target!r} is {target[0]:g} in every row before the test rows, so there is "
                "nothing to learn. Choose another --target."
            )
        seasonality = Seasonality.of(series.layout, target, horizon, None if paper else lookback)
        history = (lookback or PAPER_LOOKBACK) if paper else max(2, min(seasonality.cycle, len(target) // 5))
        plenty = np.isfinite(before_test).sum() / 5 >= CYCLES_FOR_ONE_FOLD * seasonality.cycle
        plan = cls(series, paper, seasonality, tuple(timeline.folds(1 if paper or plenty else 3)), history)
        plan._check(timeline, max(history, lookback or 0))
        return plan

    @property
    def horizon(self) -> int:
        return self.seasonality.horizon

    def max_windows(self, limits: tuple[int, int]) -> int:
        return min(limits[0], max(256, limits[1] // self.horizon))

    def space(self) -> dict[str, Any]:
        """The default ranges."""
        if self.paper:
            return {
                "learning_rate": {"low": 1e-4, "high": 1e-2, "log": True},
                "units": {"low": 10, "high": 100},
            }
        seasonality, layout = self.seasonality, self.series.layout
        inputs = ["target"] + ["calendar"] * bool(seasonality.periods) + ["all"] * (len(layout.columns) > 1)
        return {
            "network": list(NETWORKS),
            "units": {"low": 8, "high": 64 if len(self.series.values) > 20_000 else 32, "log": True},
            "learning_rate": {"low": 1e-3, "high": 2e-2, "log": True},
            "lookback": {"low": 2 * seasonality.patch, "high": seasonality.lookback, "log": True},
            "inputs": inputs if len(inputs) > 1 else inputs[0],
            "weight_decay": {"low": 0.05, "high": 3.0, "log": True},
            "huber": {"low": 0.3, "high": 3.0, "log": True},
            "start": ["last value", "ridge"],
            "noise": {"low": 0.08, "high": 0.6, "log": True},
            "mirroring": {"low": 0.03, "high": 0.4},
        }

    def _check(self, timeline: Timeline, lookback: int) -> None:
        training = timeline.origins(None, self.folds[0].fit_until, lookback, MIN_WINDOWS * 4)
        if len(training) < MIN_WINDOWS:
            readings = timeline.describe(None, self.folds[0].fit_until)["readings"]
            raise InputError(
                f"The {readings} training readings hold {len(training)} windows of {lookback} rows, and "
                f"at least {MIN_WINDOWS} are needed. Give more rows or a shorter --lookback."
            )
        for stage in (*self.folds, timeline.test):
            if not len(timeline.origins(*stage, self.history, 1)):
                span = timeline.describe(*stage)
                raise InputError(
                    f"From {span['start']} to {span['end']}, no reading follows another within "
                    f"{self.horizon} steps, so nothing can be scored. Give a longer --step or --horizon."
                )
