"""Which rows fit a model and which score it. A cut is a point in time, the same for every series."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..series import Segment, Series

# Fewer would leave a handful each for validation and the test.
MIN_READINGS = 30
# The fraction of the readings that comes before the test rows.
TEST_FROM = 0.8
END = np.iinfo(np.int64).max


class Rows(NamedTuple):
    """One or more series, laid one after another."""

    values: Any  # float64 [row, column], NaN in gaps
    seconds: Any  # float64 [row], since 1970
    age: Any  # int32 [row], rows since its series began
    series: Any  # int32 [row], its place in the table of scales

    @classmethod
    def of(cls, series: Series, ids: list[str | None]) -> "Rows":
        """A series that is not among `ids` takes the place after theirs."""
        lengths = [segment.stop - segment.start for segment in series.segments]
        places = {id: place for place, id in enumerate(ids)}
        starts = np.repeat([segment.start for segment in series.segments], lengths)
        return cls(
            series.values,
            series.times.view(np.int64) / 1e6,
            (np.arange(len(starts)) - starts).astype(np.int32),
            np.repeat([places.get(s.id, len(ids)) for s in series.segments], lengths).astype(np.int32),
        )

    def around(self, origins: np.ndarray, reach: int, horizon: int) -> tuple["Rows", np.ndarray]:
        """Only the rows that forecasts from these origins read, and the origins' places in them."""
        first = origins.min() - min(self.age[origins.min()], reach)
        part = Rows(*(column[first : origins.max() + horizon + 1] for column in self))
        age = np.minimum(part.age, np.arange(len(part.age), dtype=np.int32))
        return part._replace(age=age), origins - first


class Stage(NamedTuple):
    """A model fitted on the rows before one time, and scored on those from there to another."""

    fit_until: int
    score_until: int


def most_recent(series: Series, rows: int) -> Series:
    """About the last `rows` rows; each series of a long file keeps the same fraction."""
    fraction = rows / len(series.values)
    if fraction >= 1:
        return series
    lengths = [math.ceil((segment.stop - segment.start) * fraction) for segment in series.segments]
    kept = np.concatenate(
        [np.arange(s.stop - n, s.stop) for s, n in zip(series.segments, lengths, strict=True)]
    )
    stops = np.cumsum(lengths).tolist()
    return replace(
        series,
        values=series.values[kept],
        times=series.times[kept],
        rejected=None,
        segments=tuple(
            Segment(s.id, stop - n, stop) for s, n, stop in zip(series.segments, lengths, stops, strict=True)
        ),
        notes=(*series.notes, f"Used the latest {len(kept):,} of {len(series.values):,} rows."),
    )


class Timeline:
    def __init__(self, series: Series, horizon: int) -> None:
        self.series, self.horizon = series, horizon
        self.ids = [segment.id for segment in series.segments]
        self.ticks = series.times.view(np.int64)
        self._rows = Rows.of(series, self.ids)
        self._stops = np.array([segment.stop for segment in series.segments])[self._rows.series]
        self._read_at = np.sort(self.ticks[np.isfinite(series.values[:, 0])])
        readings, needed = len(np.unique(self._read_at)), max(MIN_READINGS, 4 * horizon)
        if readings < needed:
            remedy = " or a shorter --horizon" if readings >= MIN_READINGS else ""
            raise InputError(
                f"{series.layout.target!r} has readings at {readings} times, and a search with a horizon of "
                f"{horizon} needs {needed}. Give more rows{remedy}."
            )
        self.test = Stage(self._cut(TEST_FROM), END)
        self.final = Stage(END, END)

    def folds(self, count: int) -> list[Stage]:
        """One validates on the last fifth of the rows before the test. Several share the last two fifths."""
        cuts = np.linspace(0.8 if count == 1 else 0.6, 1, count + 1) * TEST_FROM
        return [Stage(self._cut(start), self._cut(stop)) for start, stop in pairwise(cuts)]

    def rows(self, until: int) -> Rows:
        """With everything from `until` on blanked, so that nothing can depend on it."""
        return self._rows._replace(values=np.where(self.ticks[:, None] < until, self._rows.values, np.nan))

    def origins(self, since: int | None, until: int, history: int, limit: int) -> np.ndarray:
        """Evenly spread readings, in time order, with `history` rows and a truth between the two times."""
        observed = np.isfinite(self._rows.values[:, 0]) & (self.ticks < until)
        seen, rows = np.cumsum(observed), np.arange(len(observed))
        usable = observed & (self._rows.age >= history - 1)
        usable &= seen[np.minimum(rows + self.horizon, self._stops - 1)] > seen
        if since is not None:
            usable &= np.roll(self.ticks, -1) >= since
        origins = rows[usable][np.argsort(self.ticks[usable], kind="stable")]
        if len(origins) <= limit:
            return origins.astype(np.int32)
        # One from each stretch: a fixed stride could fall in step with the season.
        places = (np.arange(limit) + np.random.default_rng(0).random(limit)) * (len(origins) / limit)
        return origins[np.unique(places.astype(int))].astype(np.int32)

    def ahead(self, target: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """[origin, step] of a column; NaN past the end of the origin's series."""
        return self.series.ahead(target, origins, self.horizon)

    def describe(self, since: int | None, until: int) -> dict[str, Any]:
        """The first and last time of the readings in a stretch, and their count."""
        first, stop = np.searchsorted(self._read_at, [-END if since is None else since, until])
        start, end = self.labels(self._read_at[[first, stop - 1]])
        return {"start": start, "end": end, "readings": int(stop - first)}

    def labels(self, ticks: np.ndarray) -> list[Any]:
        """ISO times, or row numbers if the series has no time."""
        if self.series.layout.step is None:
            return ticks.tolist()
        return [time.isoformat() for time in ticks.view(self.series.times.dtype).tolist()]

    def _cut(self, fraction: float) -> int:
        return int(self._read_at[round(len(self._read_at) * fraction)])
