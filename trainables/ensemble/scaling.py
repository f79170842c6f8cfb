"""From the target's units to detrended values between 0 and 1, and back."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..seasons import linear_trend

# The trend is divided out only if that leaves less than this fraction of the error of subtracting it.
_DIVIDING_BAR = 0.75


def filled(values: np.ndarray) -> np.ndarray:
    """Gaps bridged by straight lines. Pass only rows that may be known."""
    readings = np.flatnonzero(np.isfinite(values))
    return np.interp(np.arange(len(values)), readings, values[readings])


@dataclass(frozen=True)
class Scaling:
    """A position counts rows from the last known one. The methods take NumPy arrays and tensors alike."""

    slope: float
    # The trend at position 0, and the mean of the latest rows there.
    end: float
    level: float
    divide: bool
    low: float = 0.0
    span: float = 1.0

    @classmethod
    def fit(cls, values: np.ndarray, divide: bool, latest: int) -> Self:
        trend = linear_trend(values)
        bare = cls(float(trend[1] - trend[0]), float(trend[-1]), float(values[-latest:].mean()), divide)
        rest = bare.to_unit(values, trend)
        return replace(bare, low=float(rest.min()), span=float(np.ptp(rest)) or 1.0)

    @staticmethod
    def can_divide(values: np.ndarray) -> bool:
        """A falling line would reach zero."""
        trend = linear_trend(values)
        return bool(values.min() > 0 and 0 < trend[0] < trend[-1])

    def line(self, positions: Any, level: Any = None) -> Any:
        """The trend, moved to the `level` of another history if one is given."""
        line = self.end + self.slope * positions
        if level is None:
            return line
        return line * (level / self.level + 1e-300) if self.divide else line + (level - self.level)

    def to_unit(self, values: Any, line: Any) -> Any:
        return ((values / line if self.divide else values - line) - self.low) / self.span

    def from_unit(self, unit: Any, line: Any) -> Any:
        rest = unit * self.span + self.low
        return rest * line if self.divide else rest + line


def grows_in_proportion(values: np.ndarray, season: int) -> bool:
    """Whether the trend times a seasonal profile fits clearly better than the trend plus one."""
    trend, phase = linear_trend(values), np.arange(len(values)) % season

    def profile(rest: np.ndarray) -> np.ndarray:
        return (np.bincount(phase, rest) / np.bincount(phase))[phase]

    fits = trend * profile(values / trend), trend + profile(values - trend)
    times_error, plus_error = (np.mean((fit - values) ** 2) for fit in fits)
    return bool(times_error < _DIVIDING_BAR * plus_error)


def seasonal_naive(values: np.ndarray, season: int, horizon: int, divide: bool) -> np.ndarray:
    """The last season of the detrended series again and again, with the trend put back."""
    scaling = Scaling.fit(values, divide, season)
    last = scaling.to_unit(values[-season:], scaling.line(np.arange(1 - season, 1)))
    return scaling.from_unit(np.resize(last, horizon), scaling.line(np.arange(1, horizon + 1)))
