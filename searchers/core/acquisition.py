"""What a trial promises, and what it will cost."""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr

# How strongly the slopes of the cost model are drawn to zero.
COST_RIDGE = 0.3


def log_improvement(incumbent: float, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The logarithm of the expected improvement on `incumbent`."""
    z = np.clip((incumbent - mean) / spread, -1e4, 30)
    # z Φ(z) + φ(z), with Φ taken out so that the far tail does not underflow.
    return np.log(spread) + log_ndtr(z) + np.log(z + math.sqrt(2 / math.pi) / erfcx(-z / math.sqrt(2)))


def cost_slopes(features: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Ridge regression of the log cost. All zero where no costs are known."""
    known = np.isfinite(costs)
    if not known.any():
        return np.zeros(features.shape[1])
    centred = features[known] - features[known].mean(axis=0)
    gram = centred.T @ centred + COST_RIDGE * np.eye(centred.shape[1])
    return np.linalg.solve(gram, centred.T @ np.log(costs[known]))
