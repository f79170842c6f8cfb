"""How far back to look and in what detail, from a series' step, length and season."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..series import Layout

DAY = 86_400.0
WEEK = 7 * DAY
YEAR = 365.2425 * DAY
LONGEST_SEASON = 2880
# A network reads this many patches at most, unless a longer lookback is asked for.
NETWORK_STEPS = 24
# Earlier seasons that are averaged into one profile. The last is the same weekday, if a season is a day.
PROFILES = ((1,), (2, 3), (4, 5, 6, 7), tuple(range(8, 15)), tuple(range(15, 22)), (7, 14, 21))


@dataclass(frozen=True)
class Rhythm:
    horizon: int
    # In rows; 1 if there is none.
    season: int
    # The rows that a network reads as one step, and its steps.
    patch: int
    steps: int
    # The ridge forecast reads the means between these ages.
    edges: tuple[int, ...]
    profiles: tuple[tuple[int, ...], ...]
    # Calendar cycles, in seconds.
    periods: tuple[float, ...]

    @classmethod
    def of(cls, layout: Layout, target: np.ndarray, horizon: int, lookback: int | None) -> Self:
        """`target` holds the training rows of the longest series."""
        rows, step = len(target), layout.step_seconds
        season = _season(layout, target)
        cycle = max(season, horizon, 12)
        lookback = lookback or max(4, min(4 * cycle, rows // 3))
        patch = -(-lookback // NETWORK_STEPS)

        fine = max(1, cycle // 24)
        ages = np.r_[0:8, 8 : 2 * cycle + 1 : fine, cycle * np.array([3, 4, 6, 8, 12, 16])]
        edges = np.unique(ages[ages <= max(2, rows // 3)])
        profiles = [tuple(back for back in group if back * season < rows * 0.6) for group in PROFILES]

        periods = [
            period / harmonic
            for period, harmonics, cycles in ((DAY, 3, 3), (WEEK, 2, 6), (YEAR, 2, 2))
            for harmonic in range(1, harmonics + 1)
            if step and period / harmonic > 2 * step and rows * step >= cycles * period
        ]
        return cls(
            horizon,
            season,
            patch,
            max(4, -(-lookback // patch)),
            tuple(edges.tolist()),
            tuple(filter(None, profiles)) if season > 1 else (),
            tuple(periods),
        )

    @property
    def lookback(self) -> int:
        return self.patch * self.steps

    @property
    def cycle(self) -> int:
        """The rows over which to judge how much the series moves."""
        return max(self.season, self.horizon, 12)

    @property
    def reach(self) -> int:
        """No forecast reads a row older than this."""
        oldest = max((back for group in self.profiles for back in group), default=1)
        seasons = oldest + self.horizon // self.season + 1
        return max(self.lookback, self.edges[-1], seasons * self.season, 9 * self.cycle)


def _season(layout: Layout, target: np.ndarray) -> int:
    """The calendar's shortest cycle that fits the step; with no calendar, the strongest repeat."""
    longest = min(len(target) // 2, LONGEST_SEASON)
    if layout.step and layout.step.unit == "weekday":
        return min(layout.step.weekmask.count("1"), max(longest, 1))
    if step := layout.step_seconds:
        fitting = [
            round(period / step) for period in (DAY, WEEK, YEAR) if 2 <= round(period / step) <= longest
        ]
        if fitting:
            return fitting[0]
    recent = target[-8 * LONGEST_SEASON :]
    rows, observed = np.arange(len(recent)), np.isfinite(recent)
    trend = np.polynomial.Polynomial.fit(rows[observed], recent[observed], 1)(rows)
    spectrum = np.abs(np.fft.rfft(np.nan_to_num(recent - trend), 2 * len(recent))) ** 2
    correlation = np.fft.irfft(spectrum)[: longest + 1]
    # A season is a peak after the correlation has first fallen away.
    rise = correlation - np.minimum.accumulate(correlation)
    lag = int(np.argmax(np.where(rise > 0.3 * correlation[0], correlation, -np.inf)))
    return lag if lag > 1 and correlation[lag] > 0.3 * correlation[0] else 1
