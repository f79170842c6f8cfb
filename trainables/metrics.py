"""Errors in the target's units."""

import numpy as np
from sklearn import metrics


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
