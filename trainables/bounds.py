"""The range that a target keeps to."""

from typing import NamedTuple, Self

import numpy as np

from .engine.tensors import Tensor, tf

# An extreme is a bound if readings pile up on it: this many of them, and this fraction.
MIN_PILE, PILE_FRACTION = 10, 0.02


class Bounds(NamedTuple):
    """Bounds that the user stated always hold. Those found in the readings hold until one passes them."""

    low: float | None = None
    high: float | None = None
    low_stated: bool = False
    high_stated: bool = False

    @classmethod
    def of(cls, target: np.ndarray, low: float | None = None, high: float | None = None) -> Self:
        """From training rows, except where `low` or `high` is stated."""
        values, counts = np.unique(target[np.isfinite(target)], return_counts=True)
        found_low, negated_high = _floor(values, counts), _floor(-values[::-1], counts[::-1])
        found_high = negated_high and -negated_high
        # A stated bound overrules a found one on its wrong side.
        if low is not None and found_high is not None and found_high <= low:
            found_high = None
        if high is not None and found_low is not None and found_low >= high:
            found_low = None
        stated = low is not None, high is not None
        return cls(low if stated[0] else found_low, high if stated[1] else found_high, *stated)

    def after(self, recent: Tensor) -> tuple[Tensor, Tensor]:
        """The lower and the upper bound [origin, 1], given the latest readings [origin, row]."""

        def held(bound: float | None, stated: bool, sign: float) -> Tensor:
            bound = sign * np.inf if bound is None else bound
            passed = tf.reduce_any(sign * recent > sign * bound, axis=1, keepdims=True) & (not stated)
            return tf.where(passed, np.float64(sign * np.inf), np.float64(bound))

        return held(self.low, self.low_stated, -1.0), held(self.high, self.high_stated, 1.0)


def _floor(values: np.ndarray, counts: np.ndarray) -> float | None:
    """The least of these ascending values if readings pile up on it; otherwise zero, if none is negative."""
    if len(values) > 1 and counts[0] >= max(MIN_PILE, PILE_FRACTION * counts.sum(), counts[1]):
        return float(values[0])
    return 0.0 if values[0] >= 0 else None
