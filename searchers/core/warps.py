"""Increasing maps from reported numbers of any scale to ones that a Gaussian process fits well.

Each is made from the finite numbers seen so far. It comes with the number that stands in for a failure.
"""

from collections.abc import Callable

import numpy as np

Warp = Callable[[np.ndarray], np.ndarray]
WarpMaker = Callable[[np.ndarray], tuple[Warp, float]]

# Numbers this many times further out than the median all count as equally far.
MAX_EXCESS = 100
# Positive numbers that span this ratio, as times and sizes do, are modelled by their logarithm.
WIDE_RATIO = 100
# A trade-off's losses are drawn in from about this many distances of best to median beyond the median.
KNEE = 5


def loss_warp(seen: np.ndarray) -> tuple[Warp, float]:
    """A logarithm that starts at the best loss, so that disasters are drawn in."""
    return _log_around(seen.min(), seen), seen.max()


def trade_off_warp(seen: np.ndarray) -> tuple[Warp, float]:
    """Keeps the better half of the losses in proportion, as hypervolume depends on their distances."""
    scale = _scale(seen)
    scaled = scale(seen) / 2
    middle = np.quantile(scaled, 0.5)
    unit = middle - scaled.min() or np.ptp(scaled) or 1.0

    def warp(losses: np.ndarray) -> np.ndarray:
        excess = _ratio(scale(losses) / 2 - middle, unit)
        return np.where(excess > 0, KNEE * np.log1p(np.abs(excess) / KNEE), excess)

    return warp, seen.max()


def constraint_warp(low: float, high: float) -> WarpMaker:
    """A logarithm to each side of the bounds, so that the surrogate is most exact near them."""

    def make(seen: np.ndarray) -> tuple[Warp, float]:
        ends = np.array([end for end in (low, high) if np.isfinite(end)] or [seen[0]])
        scale = _scale(np.append(seen, ends[-1]))
        around = _log_around((scale(ends) / len(ends)).sum(), scale(seen))
        worst = seen[np.maximum(low / 2 - seen / 2, seen / 2 - high / 2).argmax()]
        return lambda values: np.where(np.isfinite(values), around(scale(values)), values), worst

    return make


def _scale(seen: np.ndarray) -> Warp:
    if 0 < seen.min() < seen.max() / WIDE_RATIO:
        return lambda values: np.log(np.maximum(values, seen.min() / WIDE_RATIO or seen.min()))
    return lambda values: values


def _log_around(centre: float, seen: np.ndarray) -> Warp:
    # Halved, so that the distance between two extreme numbers is still a number.
    distances = np.abs(seen / 2 - centre / 2)
    typical = np.quantile(distances[distances > 0], 0.5) if distances.any() else 1.0

    def warp(values: np.ndarray) -> np.ndarray:
        excess = _ratio(values / 2 - centre / 2, typical)
        return np.sign(excess) * np.log1p(np.abs(excess))

    return warp


def _ratio(distances: np.ndarray, unit: float) -> np.ndarray:
    limit = min(float(unit) * MAX_EXCESS, 1e308)
    return np.clip(distances, -limit, limit) / unit
