"""Scaling, spike removal and gap filling. Each row's result depends on that row and earlier ones only."""

import numpy as np
import pandas as pd

from ..engine.tensors import Tensor, tf
from .timeline import Rows

# A spike is judged against the median of this many readings before it.
SPIKE_WINDOW = 5
# A reading is carried over the first 2**5 - 1 rows of a gap.
FILL_DOUBLINGS = 5
# How many rows back cleaning looks.
MEMORY = 2**FILL_DOUBLINGS + SPIKE_WINDOW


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
    """[series, 3, column]. The last, of all together, serves series that are new or barely read."""
    pooled = measure(rows.values)
    parts = np.split(rows.values, np.flatnonzero(rows.age == 0)[1:])[:count]
    own = [
        np.where(np.isfinite(part).sum(0) > SPIKE_WINDOW, measure(part), pooled) if count > 1 else pooled
        for part in parts
    ]
    return np.stack([*own, pooled])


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


def spikes(target: Tensor, age: Tensor, threshold: Tensor) -> Tensor:
    """Readings [row, 1] far from the few before them. A new level counts once it has held for three."""
    before = tf.stack([earlier(target, age, rows) for rows in range(1, SPIKE_WINDOW + 1)])
    above, below = before < target - threshold, before > target + threshold
    known = tf.reduce_sum(tf.cast(tf.math.is_finite(before), tf.int32), axis=0)
    votes = tf.maximum(*(tf.reduce_sum(tf.cast(side, tf.int32), axis=0) for side in (above, below)))
    return (2 * votes > known) & (known >= 3)
