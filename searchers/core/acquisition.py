"""What a trial promises, and what it will cost."""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

# How strongly the slopes of the cost model are drawn to zero.
COST_RIDGE = 0.3


def log_improvement(incumbent: float, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The logarithm of the expected improvement on `incumbent`."""
    z = np.clip((incumbent - mean) / spread, -1e4, 30)
    # z Φ(z) + φ(z), with Φ taken out so that the far tail does not underflow.
    return np.log(spread) + log_ndtr(z) + np.log(z + math.sqrt(2 / math.pi) / erfcx(-z / math.sqrt(2)))


def log_hypervolume_improvement(
    lower: np.ndarray, upper: np.ndarray, mean: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """The logarithm of the volume of the boxes that each point is expected to dominate.

    Objectives are independent, so a box gives a product of differences of expected improvements.
    """
    volumes = np.ones((len(lower), len(mean)))
    for axis in range(mean.shape[1]):
        edges, where = np.unique([lower[:, axis], upper[:, axis]], return_inverse=True)
        z = np.maximum((edges[:, None] - mean[:, axis]) / spread[:, axis], -40)
        improvement = spread[:, axis] * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))
        volumes *= improvement[where[1]] - improvement[where[0]]
    return np.log(np.maximum(volumes.sum(axis=0), 1e-300))


def log_probability_within(low: float, high: float, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    a, b = (low - mean) / spread, (high - mean) / spread
    # Mirrored into the lower tail, where the logarithm is exact.
    far, near = log_ndtr(np.minimum(a, -b)), log_ndtr(np.minimum(b, -a))
    # Equal bounds leave no probability, so a sliver stands in for it.
    return near + np.log(np.maximum(-np.expm1(far - near), 1e-12))


def cost_slopes(features: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Ridge regression of the log cost. All zero where no costs are known."""
    known = np.isfinite(costs)
    if not known.any():
        return np.zeros(features.shape[1])
    centred = features[known] - features[known].mean(axis=0)
    gram = centred.T @ centred + COST_RIDGE * np.eye(centred.shape[1])
    return np.linalg.solve(gram, centred.T @ np.log(costs[known]))
