"""From readings in any order to rows on a regular grid. Nothing is filled in, and nothing moves earlier."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...trainables.errors import InputError
from ...trainables.layout import DAY, Step, counted, iso
from ...trainables.series import Segment
from . import limits
from .steps import find_phase, find_tolerance


@dataclass
class Readings:
    """Rows in order of series, then time. `rows` index the columns that were read."""

    rows: np.ndarray
    ticks: np.ndarray
    # Each row's series, as an index into `ids`.
    groups: np.ndarray
    ids: list[str | None]

    def take(self, which: np.ndarray) -> "Readings":
        if which.dtype == bool and which.all():
            return self
        return Readings(self.rows[which], self.ticks[which], self.groups[which], self.ids)

    def parts(self) -> list[slice]:
        edges = [0, *(np.flatnonzero(self.groups[1:] != self.groups[:-1]) + 1).tolist(), len(self.rows)]
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def segment(self, part: slice, start: int, stop: int) -> Segment:
        return Segment(self.ids[self.groups[part.start]], start, stop)

    @cached_property
    def gaps(self) -> np.ndarray:
        """From each time to the next of the same series; zero where a time repeats."""
        gaps = np.diff(self.ticks)
        return gaps if len(self.ids) == 1 else gaps[np.diff(self.groups) == 0]


def in_order(ticks: np.ndarray, groups: np.ndarray, ids: list[str | None], notes: list[str]) -> Readings:
    readings = Readings(np.arange(len(ticks)), ticks, groups, ids)
    if len(ids) > 1:
        readings = readings.take(np.argsort(groups, kind="stable"))
    gaps = readings.gaps
    if backwards := np.count_nonzero(gaps < 0):
        newest_first = backwards > 0.9 * np.count_nonzero(gaps)
        disorder = "the newest came first" if newest_first else f"it went back {counted(backwards, 'time')}"
        notes.append(f"Sorted the rows by time: {disorder}.")
        readings = readings.take(np.lexsort((readings.ticks, readings.groups)))
    return readings


def without_strays(readings: Readings, notes: list[str], history: bool) -> Readings:
    """Leave out a few rows far from all others, as from a clock that was reset or a mistyped year."""
    keep = np.ones(len(readings.rows), dtype=bool)
    for part in readings.parts():
        ticks = readings.ticks[part]
        few = max(1, len(ticks) // 100, min(3, len(ticks) // 10))
        if len(ticks) < 5:
            continue
        span = ticks[-few - 1] - ticks[few]
        far = max(span / 2, 100 * span / (len(ticks) - 2 * few), DAY)
        early = np.flatnonzero(np.diff(ticks[: few + 1]) > far)
        # The newest rows of a history are the point of it, even after a long outage.
        late = np.flatnonzero(np.diff(ticks[-few - 1 :]) > max(far, 365 * DAY * history))
        keep[part][: early.max(initial=-1) + 1] = False
        keep[part][len(ticks) - few + late.min(initial=few) :] = False
    if len(strays := readings.ticks[~keep]):
        notes.append(f"Left out {counted(len(strays), 'row')} far from the others, such as {iso(strays[0])}.")
    return readings.take(keep)


def between_targets(readings: Readings, has_target: np.ndarray, keep_end: bool) -> Readings:
    """Leave out each series' rows before its first target and, unless `keep_end`, after its last."""
    if has_target.all():
        return readings
    keep = np.zeros(len(readings.rows), dtype=bool)
    for part in readings.parts():
        ticks = readings.ticks[part]
        if len(valid := ticks[has_target[readings.rows[part]]]):
            keep[part] = (ticks >= valid[0]) & (keep_end | (ticks <= valid[-1]))
    return readings.take(keep)


class Grid:
    """The row that each reading belongs to: that of its own time, jitter aside, or else the next."""

    def __init__(self, readings: Readings, step: Step, has_target: np.ndarray, columns: int) -> None:
        self.readings = readings
        self.off_grid = self.jittered = 0
        rows, regular = readings.rows, step.unit == "microsecond" and np.all(readings.gaps == step.length)
        # Clean data is its own grid.
        self.in_place = regular and np.all(rows[1:] > rows[:-1]) and rows[-1] - rows[0] + 1 == len(rows)
        if self.in_place:
            self.ticks, self.size = readings.ticks, len(rows)
            self.segments = tuple(readings.segment(part, part.start, part.stop) for part in readings.parts())
        else:
            self._lay_out(step, has_target, columns)

    def _lay_out(self, step: Step, has_target: np.ndarray, columns: int) -> None:
        readings = self.readings
        even, length = step.to_even(readings.ticks), step.length
        tolerance = find_tolerance(np.diff(even), length)
        self.slots, self.distances = np.empty_like(even), np.empty_like(even)
        segments, origins, size = [], [], 0
        for part in readings.parts():
            measured = even[part][has_target[readings.rows[part]]]
            phase = find_phase(measured if len(measured) else even[part], length)
            slots, distances = self.slots[part], self.distances[part]
            np.divmod(even[part] + (length - 1 - phase - tolerance), length, out=(slots, distances))
            distances -= length - 1 - tolerance
            np.abs(distances, out=distances)
            first, count = int(slots.min()), int(slots.max() - slots.min()) + 1
            slots += size - first
            segments.append(readings.segment(part, size, size + count))
            origins.append((phase + first * length, phase + (first + count) * length))
            size += count
        self._check_size(size, columns, step)
        self.segments, self.size = tuple(segments), size
        self.ticks = step.from_even(np.concatenate([np.arange(a, b, length) for a, b in origins]))
        self.off_grid = int(np.count_nonzero(self.distances > tolerance))
        self.jittered = int(np.count_nonzero(self.distances)) - self.off_grid
        self.crowded = bool(np.any(self.slots[1:] <= self.slots[:-1]))

    def _check_size(self, size: int, columns: int, step: Step) -> None:
        ticks = self.readings.ticks
        in_proportion = max(limits.SMALL_GRID, limits.MAX_GRID_ROWS_PER_READING * len(ticks))
        limit = min(limits.MAX_GRID_ROWS, limits.MAX_CELLS // columns, in_proportion)
        if size > limit:
            at = int(np.argmax(np.diff(self.slots)))
            raise InputError(
                f"At a step of {step}, the {len(ticks):,} readings need a grid of {size:,} rows, and the "
                f"limit for them is {limit:,}. The longest gap is from {iso(ticks[at])} to "
                f"{iso(ticks[at + 1])}. Choose a period with --since or --until, or a longer --step."
            )

    def place(self, column: np.ndarray) -> np.ndarray:
        """Each row takes its nearest reading, or the mean of those that share that reading's time."""
        if self.in_place:
            return column[self.readings.rows[0] :][: self.size]
        values, placed = column[self.readings.rows], np.full(self.size, np.nan)
        if not self.crowded:
            placed[self.slots] = values
            return placed
        valid = ~np.isnan(values)
        values, slots, distances = values[valid], self.slots[valid], self.distances[valid]
        # Of two equally near, the earlier.
        ranks = 2 * distances + (self.readings.ticks[valid] > self.ticks[slots])
        best = np.full(self.size, np.iinfo(np.int64).max)
        np.minimum.at(best, slots, ranks)
        nearest = ranks == best[slots]
        counts = np.bincount(slots[nearest], minlength=self.size)
        totals = np.bincount(slots[nearest], values[nearest], minlength=self.size)
        return np.divide(totals, counts, out=placed, where=counts > 0)
