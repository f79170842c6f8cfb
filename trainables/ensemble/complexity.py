"""The five measures of complexity."""

import math
import warnings
from typing import Any

import numpy as np

MEASURES = ("hurst", "lyapunov", "shannon", "fisher", "svd")
# Shannon entropy's bins, the delay embedding's dimension, and the window lengths for Hurst's slope.
_BINS = 10
_DIMENSION = 3
_HURST_SCALES = 6


def measure(unit: np.ndarray) -> np.ndarray:
    """Of a series scaled to about [0, 1], in the order of `MEASURES`. NaN where one is undefined."""
    from neurokit2 import complexity_lyapunov, entropy_shannon, entropy_svd, fisher_information

    unit = unit.astype(float)
    counts = np.histogram(unit.clip(0, 1), _BINS, (0, 1))[0]
    # A forecast that settles on one value has no neighbours to drift apart, and singular values of zero.
    with warnings.catch_warnings(action="ignore"):
        try:
            steps: dict[str, Any] = {
                "len_trajectory": min(10, len(unit) // 4),
                "separation": min(10, len(unit) // 8),
            }
            lyapunov = complexity_lyapunov(unit, dimension=_DIMENSION, **steps)[0]
        except (TypeError, ValueError):
            lyapunov = np.nan
        fisher = fisher_information(unit, dimension=_DIMENSION)[0]
        svd = entropy_svd(unit, dimension=_DIMENSION)[0]
    return np.array([hurst(unit), lyapunov, entropy_shannon(freq=counts)[0], fisher, svd], float)


def hurst_scales(length: int) -> np.ndarray:
    return np.unique(np.geomspace(max(3, length // 16), length, _HURST_SCALES).round().astype(int))


def hurst(series: np.ndarray) -> np.ndarray:
    """The rescaled-range exponent along the last axis, corrected for short series as Anis and Lloyd do.

    It equals neurokit2's, which takes one series a call; fractal interpolation needs 5,000 of them.
    """
    scales = hurst_scales(series.shape[-1])
    ratios = np.stack([_rescaled_range(series, scale) / _expected_range(scale) for scale in scales], axis=-1)
    centred = np.log(scales) - np.log(scales).mean()
    return 0.5 + np.log(ratios) @ centred / (centred @ centred)


def _rescaled_range(series: np.ndarray, scale: int) -> np.ndarray:
    parts = series[..., : series.shape[-1] // scale * scale].reshape(*series.shape[:-1], -1, scale)
    ranges = np.ptp((parts - parts.mean(axis=-1, keepdims=True)).cumsum(axis=-1), axis=-1)
    varies = np.ptp(parts, axis=-1) > 0
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(varies, ranges / parts.std(axis=-1, ddof=1), 0).sum(axis=-1) / varies.sum(axis=-1)


def _expected_range(scale: int) -> float:
    """That of white noise."""
    steps = np.arange(1, scale)
    gammas = math.exp(math.lgamma((scale - 1) / 2) - math.lgamma(scale / 2))
    return gammas / math.sqrt(math.pi) * np.sqrt((scale - steps) / steps).sum()
