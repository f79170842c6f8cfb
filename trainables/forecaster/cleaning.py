"""Scaling, spike removal and gap filling. Each row's result depends on that row and earlier ones only."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..engine.tensors import Tensor, tf
from .timeline import Rows

# A spike is judged against the median of this many readings before it.
SPIKE_WINDOW = 5
# A reading is carried over the first 2**5 - 1 rows of a gap.
FILL_DOUBLINGS = 5
# How many rows back cleaning looks, besides earlier seasons.
MEMORY = 2**FILL_DOUBLINGS + SPIKE_WINDOW
# The seasons back in which a jump may have recurred: the latest, and the same weekday if a season is a day.
RECURRENCES = (1, 2, 3, 7, 14, 21)
# A known column explains jumps if the target jumped at this fraction of its large changes.
EXPLAINED = 0.25
# With fewer training readings, a series is scaled by its first readings in whatever history is given.
MIN_OWN_READINGS = 12
# So few say little of its jumps, so a spike must then be this many times its spread.
UNSEEN_SPIKE = 20.0
# What `measure` finds as the spread of a normal sample, in standard deviations.
NORMAL_SPREAD = 1.28
# A covariate has a scale for each series if their centres lie this many of a usual spread apart.
OWN_SCALE = 3.0


def measure(values: np.ndarray) -> np.ndarray:
    """[3, column] of training rows: the centre, the spread, and the jump that makes a spike."""
    table = pd.DataFrame(values)
    low, tenth, centre, ninetieth, high = table.quantile([0.02, 0.1, 0.5, 0.9, 0.98]).to_numpy()
    spreads = [(ninetieth - tenth) / 2, table.std().to_numpy(), np.abs(centre), np.ones_like(centre)]
    spread = np.select([candidate > 0 for candidate in spreads], spreads)
    recent = table.tail(50_000)
    jumps = (recent - recent.shift().rolling(SPIKE_WINDOW, min_periods=1).median()).abs().quantile(0.98)
    # A spike is six large jumps, and at least half the range.
    # A series that is nearly always flat, such as rain, has events rather than spikes.
    spike = np.where(jumps > 0, np.maximum(6 * jumps, (high - low) / 2), np.inf)
    return np.stack([np.nan_to_num(centre), spread, spike])


def measure_each(rows: Rows, count: int) -> np.ndarray:
    """[series, 3, column], and last for series that are new. NaN marks what `row_scales` must find."""
    new = measure(rows.values)
    if count == 1:
        return np.stack([new, np.where(np.arange(new.shape[1]) == 0, np.nan, new)])
    parts = np.split(rows.values, np.flatnonzero(rows.age == 0)[1:])[:count]
    read = np.array([np.isfinite(part).sum(axis=0) >= MIN_OWN_READINGS for part in parts])[:, None]
    own = np.where(read, [measure(part) for part in parts], np.nan)
    # A covariate that is alike in all series, such as a holiday, is better known from those.
    centres, spreads = pd.DataFrame(own[:, 0]), pd.DataFrame(own[:, 1])
    new[:, (centres.max() - centres.min() > OWN_SCALE * spreads.quantile(0.25)).to_numpy()] = np.nan
    new[:, 0] = np.nan
    return np.stack([*np.where(read, own, new), new])


def row_scales(rows: Rows, scales: np.ndarray, columns: slice, readings: int) -> Tensor:
    """[row, 3, column]: as `measure` found, or else from that many first readings of the row's series."""
    stored = tf.gather(scales[..., columns], rows.series)
    if not np.isnan(scales[..., columns]).any():
        return stored
    chosen, starts = rows.values[:, columns], tf.range(tf.shape(rows.age)[0]) - rows.age
    read = tf.math.is_finite(chosen)
    before = tf.cumsum(tf.cast(read, tf.int32), exclusive=True)
    first = read & (before - tf.gather(before, starts) < readings)

    def mean(values: Tensor) -> Tensor:
        both = tf.where(first[:, None], tf.stack([values, tf.ones_like(values)], axis=1), 0)
        totals = tf.gather(tf.math.segment_sum(both, starts), starts)
        return tf.math.divide_no_nan(totals[:, 0], totals[:, 1])

    centre = mean(chosen)
    deviation = NORMAL_SPREAD * tf.sqrt(mean((chosen - centre) ** 2))
    varies = deviation > 1e-9 * tf.abs(centre)
    spread = tf.where(varies, deviation, tf.where(centre == 0, tf.ones_like(centre), tf.abs(centre)))
    own = tf.stack([centre, spread, tf.where(varies, UNSEEN_SPIKE * spread, np.inf)], axis=1)
    return tf.where(tf.math.is_nan(stored), own, stored)


def measure_events(rows: Rows, scales: np.ndarray, known: int) -> np.ndarray:
    """For each known column, the change in it that explains a jump of the target; infinite if none does."""
    threshold = tf.gather(scales[:, 2, :1], rows.series)
    jumped = _jumps(rows.values[:, :1], rows.age, threshold).numpy()[:, 0]
    sizes = np.full(known, np.inf)
    for place, column in enumerate(rows.values.T[rows.values.shape[1] - known :, :, None]):
        changes = np.abs(column - earlier(column, rows.age, 1).numpy())[jumped]
        if (changes > 0).any():
            size = np.median(changes[changes > 0]) / 2
            changed = _jumps(column, rows.age, size).numpy()[:, 0]
            if changed.any() and jumped[changed].mean() >= EXPLAINED:
                sizes[place] = size
    return sizes


def earlier(values: Tensor, age: Tensor, rows: int) -> Tensor:
    """Each row's value `rows` before it; NaN before its series began."""
    shifted = tf.gather(values, tf.maximum(tf.range(tf.shape(values)[0]) - rows, 0))
    return tf.where(age[:, None] >= rows, shifted, tf.constant(np.nan, values.dtype))


def filled(values: Tensor, age: Tensor, doublings: int = FILL_DOUBLINGS) -> Tensor:
    """Carry the last reading over the first rows of a gap."""
    flat, width = tf.reshape(values, [-1]), values.shape[1]
    gaps = tf.where(tf.math.is_nan(flat))
    ages = tf.gather(age, gaps // width)
    for rows in (2**doubling for doubling in range(doublings)):
        own, before = (
            tf.gather_nd(flat, at) for at in (gaps, tf.where(ages >= rows, gaps - rows * width, gaps))
        )
        flat = tf.tensor_scatter_nd_update(flat, gaps, tf.where(tf.math.is_nan(own), before, own))
    return tf.reshape(flat, [-1, width])


def spikes(rows: Rows, threshold: Tensor, season: int, events: np.ndarray) -> Tensor:
    """[row, 1]: the target's jumps that neither the season nor a known column explains."""
    target, age = rows.values[:, :1], rows.age
    is_spike = _jumps(target, age, threshold)
    if season > 1:
        before = tf.abs(_earlier_each(target, age, range(1, SPIKE_WINDOW + 1)) - target)
        jump = tf.reduce_max(tf.where(tf.math.is_nan(before), tf.zeros_like(before), before), axis=0)
        seasons = _earlier_each(target, age, [back * season for back in RECURRENCES])
        # One like reading may be another spike, unless there has been only one season.
        needed = tf.clip_by_value(_count(tf.math.is_finite(seasons)), 1, 2)
        is_spike &= _count(tf.abs(seasons - target) < jump / 2) < needed
    if np.isfinite(events).any():
        explained = _jumps(rows.values[:, -len(events) :], age, events)
        is_spike &= ~tf.reduce_any(explained, axis=1, keepdims=True)
    return is_spike


def _jumps(values: Tensor, age: Tensor, threshold: Tensor) -> Tensor:
    """Readings [row, column] far from the few before them. A new level counts once it has held for three."""
    before = _earlier_each(values, age, range(1, SPIKE_WINDOW + 1))
    votes = tf.maximum(_count(before < values - threshold), _count(before > values + threshold))
    read = _count(tf.math.is_finite(before))
    return (2 * votes > read) & (read >= 3)


def _earlier_each(values: Tensor, age: Tensor, lags: Iterable[int]) -> Tensor:
    return tf.stack([earlier(values, age, rows) for rows in lags])


def _count(marks: Tensor) -> Tensor:
    return tf.reduce_sum(tf.cast(marks, tf.int32), axis=0)
