"""Errors in the target's units."""

import numpy as np
from sklearn import metrics

# The pinball loss is the mean over these quantiles.
DECILES = np.arange(1, 10) / 10


def scores(truth: np.ndarray, forecast: np.ndarray) -> dict[str, float | None]:
    """Over the values that were observed. MAPE is in percent, and None where the target reaches zero."""
    observed = np.isfinite(truth)
    pair = truth[observed].astype(float), forecast[observed].astype(float)
    mse = float(metrics.mean_squared_error(*pair))
    reaches_zero = pair[0].min() <= 0 <= pair[0].max()
    varies = pair[0].min() < pair[0].max()
    return {
        "mse": mse,
        "rmse": mse**0.5,
        "mae": float(metrics.mean_absolute_error(*pair)),
        "r2": float(metrics.r2_score(*pair)) if varies else None,
        "mape": None if reaches_zero else 100 * float(metrics.mean_absolute_percentage_error(*pair)),
        "evs": float(metrics.explained_variance_score(*pair)) if varies else None,
    }


def pinball(truth: np.ndarray, deciles: np.ndarray) -> float:
    """`deciles` has the shape of `truth` and one more axis."""
    misses = truth[..., None] - deciles
    return float(np.nanmean(np.maximum(misses * DECILES, misses * (DECILES - 1))))


def coverage(truth: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> float:
    """The fraction of the observed values that lie within their interval."""
    return float(np.mean(((lower <= truth) & (truth <= upper))[np.isfinite(truth)]))
