"""Split conformal intervals, wider where the series is volatile and further ahead."""

from typing import NamedTuple

import numpy as np

from ..engine.tensors import Tensor, tf

# The stored quantiles of the errors: levels are resolved to a thousandth.
QUANTILES = 1001
# Few origins say little of one step, so each step borrows this many errors of the mean size.
BORROWED = 10


class Calibration(NamedTuple):
    # The typical error at each step ahead, in units of an origin's spread.
    growth: np.ndarray
    # Evenly spaced quantiles of the errors, in units of that.
    scores: np.ndarray
    origins: np.ndarray

    def half_width(self, spread: Tensor, level: Tensor) -> Tensor:
        """[origin, step]."""
        # The rank that split conformal prediction needs of a finite sample.
        rank = tf.minimum(level * (1 + 1 / self.origins), 1) * (QUANTILES - 1)
        return spread[:, None] * self.growth * tf.gather(self.scores, tf.cast(tf.math.ceil(rank), tf.int32))


def calibrate(errors: np.ndarray, spread: np.ndarray) -> Calibration:
    """`errors` [origin, step] come from rows that the model was not fitted on; NaN marks a gap."""
    sizes = np.abs(errors) / spread[:, None]
    # Capped, so that a spike cannot set one step's width.
    capped = np.minimum(sizes, 3 * np.nanquantile(sizes, 0.95))
    total = np.nansum(capped, axis=0) + BORROWED * np.nanmean(capped)
    growth = total / (np.isfinite(capped).sum(axis=0) + BORROWED) + 1e-12
    scores = np.nanquantile(sizes / growth, np.linspace(0, 1, QUANTILES))
    return Calibration(growth, scores, np.array(float(len(errors))))
