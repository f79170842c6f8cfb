"""A member trains and forecasts in two legs: on the fitting rows, then on all the training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .complexity import measure
from .interpolation import Setting, bend_for, interpolate, refine
from .plan import Plan
from .scaling import Scaling, filled

# The most values that one LSTM step reads. A longer block is sampled evenly, both ends included.
MAX_INPUTS = 24
# Complexity is measured over this many rows at most: the Lyapunov exponent compares every pair.
MAX_MEASURED = 256


def lags_of(plan: Plan, setting: Setting) -> np.ndarray:
    """[step, input]: how many points before the predicted one each input lies. The oldest step is first."""
    points = plan.block * setting.density
    within = np.linspace(1, points, min(points, MAX_INPUTS)).round()
    return (within + points * np.arange(plan.steps)[::-1, None]).astype(np.int32)


@dataclass(frozen=True)
class Leg:
    scaling: Scaling
    density: int
    # Scaled, detrended and interpolated, and whether each point rests on readings alone.
    points: np.ndarray
    observed: np.ndarray
    # The points that a forecast starts from, and the bend that made them.
    recent: np.ndarray
    bend: np.ndarray
    # The rows to forecast, the rows to measure complexity over, and that of as many known rows.
    horizon: int
    measured: int
    complexity: np.ndarray

    @classmethod
    def of(cls, known: np.ndarray, horizon: int, plan: Plan, setting: Setting, seed: int) -> Self:
        rng, values = np.random.default_rng(seed), filled(known)
        scaling = Scaling.fit(values, plan.divide, plan.reach - 1)
        unit = scaling.to_unit(values, scaling.line(np.arange(1 - len(values), 1)))
        points = interpolate(unit, setting, rng).astype(np.float32)
        rows = np.arange(len(points)) / setting.density
        observed = np.isfinite(known[np.floor(rows).astype(int)] + known[np.ceil(rows).astype(int)])
        bend = bend_for(unit[-plan.reach :], setting, rng)
        recent = refine(unit[None, -plan.reach :], bend).ravel().astype(np.float32)
        measured = min(len(unit), MAX_MEASURED)
        complexity = measure(unit[-measured:])
        return cls(scaling, setting.density, points, observed, recent, bend, horizon, measured, complexity)

    @property
    def points_ahead(self) -> int:
        return max(self.horizon, self.measured) * self.density

    def order(self, window: int, epochs: int, rng: np.random.Generator) -> np.ndarray:
        """The points to predict from `window` rows before them, shuffled anew for each epoch."""
        points = np.flatnonzero(self.observed)
        return rng.permuted(np.tile(points[points >= window * self.density], (epochs, 1)), axis=1).ravel()

    def real_rows(self, ahead: np.ndarray) -> np.ndarray:
        """A forecast without its interpolated points."""
        return ahead[self.density - 1 :: self.density]

    def in_target_units(self, unit: np.ndarray) -> np.ndarray:
        line = self.scaling.line(np.arange(1, self.horizon + 1))
        return self.scaling.from_unit(unit[: self.horizon].astype(float), line)

    def distances(self, unit: np.ndarray) -> np.ndarray:
        return np.abs(measure(unit[: self.measured]) - self.complexity)
