"""What is known at an origin of how wrong its forecast may be, whichever model made that forecast."""

from typing import NamedTuple

import numpy as np

from ..engine.tensors import Tensor, tf
from .features import back, or_zero
from .seasonality import Seasonality

# The latest readings whose one-step errors are looked at.
FRESH = 12
# A last reading is doubted from this many times the usual one-step error, and fully from the second.
SURPRISE = (5.0, 9.0)
# Sizes are compared as logarithms, and count as at least this fraction of the spread.
FLOOR = 0.05
# The earlier seasons that show how the series behaves at each point of the season.
SEASONS = 7


class Conditions(NamedTuple):
    """Tensors are [origin, 1] or [origin, step], and all but `doubt` and `cues` in the target's units."""

    # The size that errors are in proportion to.
    spread: Tensor
    last: Tensor
    # The least and the greatest of the latest cycles' readings.
    lowest: Tensor
    highest: Tensor
    # What to expect if the forecast has been misled, and the fraction of the way that intervals reach for it.
    fallback: Tensor
    doubt: Tensor
    # Free of units, and mostly within ±3. `calibration.PRIOR` says what each one means.
    cues: dict[str, Tensor]

    def unscaled(self, centre: Tensor, unit: Tensor) -> "Conditions":
        """From a design's float32 scale to the target's units."""
        spread, *places, doubt = (tf.cast(part, tf.float64) for part in self[:-1])
        last, lowest, highest, fallback = (centre + unit * place for place in places)
        return Conditions(unit * spread, last, lowest, highest, fallback, doubt, self.cues)


def relative(size: Tensor, spread: Tensor) -> Tensor:
    """Zero for a size that is not known."""
    return or_zero(tf.cast(tf.math.log(size / spread + FLOOR), tf.float32))


def mean_read(values: Tensor, axis: int = -1) -> Tensor:
    """The mean of the finite values; NaN if there is none."""
    count = tf.reduce_sum(tf.cast(tf.math.is_finite(values), tf.float32), axis)
    return tf.reduce_sum(or_zero(values), axis) / count


def extremes(target: Tensor, age: Tensor, origins: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """[origin, 1] each, over that many latest rows. The target is read at each origin."""
    recent = back(target, age, origins, np.arange(rows))
    recent = tf.where(tf.math.is_finite(recent), recent, or_zero(recent[:, :1]))
    return tf.reduce_min(recent, 1, keepdims=True), tf.reduce_max(recent, 1, keepdims=True)


def phase_cue(
    target: Tensor, age: Tensor, origins: Tensor, seasonality: Seasonality, spread: Tensor
) -> Tensor:
    """How unlike each other earlier seasons were, at the point of the season of each step ahead."""
    season, horizon = seasonality.season, seasonality.horizon
    ahead = np.arange(1, horizon + 1)
    rows = (-ahead % season)[:, None] + season * np.arange(SEASONS + 1)
    seasons = tf.reshape(back(target, age, origins, rows.ravel()), [-1, horizon, SEASONS + 1])
    differences = mean_read(tf.abs(seasons[..., 1:] - seasons[..., :-1]))
    return relative(differences, mean_read(differences)[:, None] + FLOOR * spread)


def doubt(errors: Tensor, usual: Tensor) -> Tensor:
    """[origin, 1] from the latest one-step errors, newest first, and their usual size."""
    expected = tf.maximum(or_zero(mean_read(tf.abs(errors[:, 1:])))[:, None], usual)
    surprise = or_zero(tf.abs(errors[:, :1]) / expected)
    return tf.clip_by_value((surprise - SURPRISE[0]) / (SURPRISE[1] - SURPRISE[0]), 0, 1)
