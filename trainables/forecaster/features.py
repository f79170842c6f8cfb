"""What the default forecaster sees at an origin: changes from the last value, at several resolutions."""

from typing import NamedTuple

import numpy as np

from ..engine.tensors import Tensor, tf
from .cleaning import earlier, filled, spikes
from .seasonality import Seasonality
from .timeline import Rows

# A wider table gets fewer lags of each covariate, since the ridge's cost grows with their cube.
DETAILED_COLUMNS = 12


class Signal(NamedTuple):
    """A cleaned series, as running sums so that the mean of any stretch costs two look-ups."""

    values: Tensor  # [row, column]: scaled and filled; NaN in long gaps
    sums: Tensor  # [row + 1, 2, column]: of the values, and of their count
    calendar: Tensor  # [row, harmonic]
    age: Tensor


class Cleaned(NamedTuple):
    signal: Signal
    # Scaled, with NaN for gaps and spikes.
    target: Tensor
    # Running sums of the target's squared moves.
    moves: Tensor
    # [row, profile]: the target's mean over the same point of some seasons, this one counted as the first.
    profiles: Tensor
    series: Tensor


class Described(NamedTuple):
    last: Tensor  # [origin, column]
    # One set for all steps ahead, by the name of the group that shares a ridge penalty: [origin, feature].
    shared: dict[str, Tensor]
    # One set for each step ahead: [origin, step, feature]. With a season, the first is seasonal naive.
    stepwise: Tensor
    # The root mean square of the target's recent moves and of its moves over longer: [origin, 2].
    volatility: Tensor


def clean(rows: Rows, scales: np.ndarray, seasonality: Seasonality) -> Cleaned:
    centred = tf.cast(rows.values - tf.gather(scales[:, 0], rows.series), tf.float32)
    scaled = centred / tf.gather(scales[:, 1].astype(np.float32), rows.series)
    is_spike = spikes(rows.values[:, :1], rows.age, tf.gather(scales[:, 2, :1], rows.series))
    target = tf.where(is_spike, np.nan, scaled[:, :1])
    # Covariates such as turbidity have tails that would drown everything else.
    values = filled(tf.concat([target, _asinh(scaled[:, 1:])], axis=1), rows.age)
    moves = (values[:, :1] - earlier(values[:, :1], rows.age, max(1, seasonality.horizon // 2))) ** 2
    angles = rows.seconds[:, None] * (2 * np.pi / np.array(seasonality.periods))
    calendar = tf.cast(tf.concat([tf.sin(angles), tf.cos(angles)], axis=1), tf.float32)
    signal = Signal(values, _running_sums(values), calendar, rows.age)
    profiles = _profiles(signal.values[:, 0], rows.age, seasonality)
    return Cleaned(signal, target[:, 0], _running_sums(moves), profiles, rows.series)


def _asinh(values: Tensor) -> Tensor:
    """TensorFlow's own is not vectorised, and would be most of a wide table's forecast."""
    return tf.sign(values) * tf.math.log(tf.abs(values) + tf.sqrt(tf.square(values) + 1))


def _profiles(target: Tensor, age: Tensor, seasonality: Seasonality) -> Tensor:
    # Where a group's seasons are all missing, later ones stand in, so a short history keeps the shape.
    profiles = [target[:, None]]
    for group in seasonality.profiles:
        seasons = _back(target, age, tf.range(tf.shape(age)[0]), (np.array(group) - 1) * seasonality.season)
        count = tf.reduce_sum(tf.cast(tf.math.is_finite(seasons), tf.float32), axis=1, keepdims=True)
        total = tf.reduce_sum(or_zero(seasons), axis=1, keepdims=True)
        profiles.append(tf.where(count > 0, total / count, profiles[-1]))
    return tf.concat(profiles, axis=1)[:, 1:]


def _running_sums(values: Tensor) -> Tensor:
    both = tf.stack([or_zero(values), tf.cast(tf.math.is_finite(values), tf.float32)], axis=1)
    return tf.cumsum(tf.cast(tf.pad(both, [[1, 0], [0, 0], [0, 0]]), tf.float64))


def or_zero(values: Tensor) -> Tensor:
    return tf.where(tf.math.is_finite(values), values, 0.0)


def means(sums: Tensor, age: Tensor, origins: Tensor, edges: np.ndarray) -> Tensor:
    """[origin, stretch, column] between the ages in `edges`; NaN where a stretch has no reading."""
    back = tf.minimum(edges.astype(np.int32), tf.gather(age, origins)[:, None] + 1)
    at_edges = tf.gather(sums, origins[:, None] + 1 - back)
    between = tf.cast(at_edges[:, :-1] - at_edges[:, 1:], tf.float32)
    return between[:, :, 0] / between[:, :, 1]


def _back(values: Tensor, age: Tensor, origins: Tensor, rows: np.ndarray) -> Tensor:
    """[origin, len(rows), ...]: the values that many rows earlier; NaN before the origin's series began."""
    padded = tf.concat([values, np.nan * values[:1]], axis=0)
    inside = tf.gather(age, origins)[:, None] >= rows.astype(np.int32)
    return tf.gather(padded, tf.where(inside, origins[:, None] - rows.astype(np.int32), tf.shape(values)[0]))


def describe(cleaned: Cleaned, origins: Tensor, seasonality: Seasonality, known: int) -> Described:
    """`known` counts the last columns, whose future may be read."""
    values, sums, calendar, age = cleaned.signal
    last = or_zero(tf.gather(values, origins))
    count, cycle = tf.shape(origins)[0], seasonality.cycle
    finer = [2, 4, cycle // 12, cycle // 3, 3 * cycle] if last.shape[1] <= DETAILED_COLUMNS else []
    coarse = np.unique([1, cycle // 6, cycle, *finer])
    covariates = or_zero(means(sums[:, :, 1:], age, origins, coarse) - last[:, None, 1:])
    shared = {
        "lags": or_zero(
            means(sums[:, :, :1], age, origins, np.array(seasonality.edges[1:]))[..., 0] - last[:, :1]
        ),
        "level": tf.concat([last[:, :1], tf.ones([count, 1])], axis=1),
        "covariates": tf.reshape(covariates, [count, (len(coarse) - 1) * (last.shape[1] - 1)]),
        "covariate levels": last[:, 1:],
        "calendar": tf.gather(calendar, origins),
    }

    ahead = np.arange(1, seasonality.horizon + 1, dtype=np.int32)
    # The latest whole number of seasons back from which each step ahead is already in the past.
    back = -(-ahead // seasonality.season) * seasonality.season
    then, before = (_back(cleaned.profiles, age, origins, rows) for rows in (back - ahead, back))
    stepwise = [or_zero(then - last[:, None, :1]), or_zero(then - before)]
    if known:
        rows = tf.minimum(origins[:, None] + ahead, tf.shape(age)[0] - 1)
        same_series = tf.gather(age, rows) - ahead == tf.gather(age, origins)[:, None]
        coming = tf.where(same_series[..., None], tf.gather(values[:, -known:], rows), np.nan)
        stepwise += [or_zero(coming - last[:, None, -known:]), or_zero(coming)]

    spans = (means(cleaned.moves, age, origins, np.array([0, rows]))[:, 0] for rows in (cycle, 8 * cycle))
    volatility = tf.sqrt(tf.maximum(or_zero(tf.concat(list(spans), axis=1)), 0.0))
    return Described(last, shared, tf.concat(stepwise, axis=2), volatility)
