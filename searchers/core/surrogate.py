"""A small Gaussian process: Matérn 5/2 with a length scale for each dimension, a cubic in each, and noise.

Rasmussen and Williams, Gaussian Processes for Machine Learning, 2006: equations 2.25, 2.26 and 5.9.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri  # pyright: ignore[reportAttributeAccessIssue]

# Normal priors, as (mean, standard deviation), on the logarithms of the kernel's parameters.
LENGTH_PRIOR = (0.0, 1.0)
SIGNAL_PRIOR = (0.0, 1.0)
TREND_PRIOR = (1.0, 1.0)
NOISE_PRIOR = (-4.0, 2.0)
MIN_NOISE = 1e-6  # Keeps the covariance positive definite.


def _matern(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distances times the root of five, and the exponential of their negative."""
    squared = a @ (-10 * b.T)
    squared += 5 * (a * a).sum(axis=1)[:, None]
    squared += 5 * (b * b).sum(axis=1)
    distance = np.sqrt(np.abs(squared, out=squared), out=squared)
    return distance, np.exp(-distance)


def _correlation(distance: np.ndarray, decay: np.ndarray) -> np.ndarray:
    return (1 + distance * (1 + distance * (1 / 3))) * decay


def _trends(features: np.ndarray, scale: np.ndarray, wanted: bool) -> np.ndarray:
    """Legendre polynomials of each feature alone, weighted by how much it matters.

    Hyperparameters mostly add up, so what one does in one corner says much of all the others.
    """
    if not wanted:
        return features[:, :0]
    x = 2 * features - 1
    weighted, squared = 2 * scale / np.linalg.norm(scale), x * x
    return np.hstack([weighted * x, weighted * (squared - 1 / 3), weighted * 0.6 * x * (squared - 0.6)])


def _whitener(covariance: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor."""
    return dtrtri(dpotrf(covariance, lower=True)[0], lower=True)[0]


def fit_kernel(
    features: np.ndarray,
    groups: np.ndarray,
    targets: np.ndarray,
    start: list[float],
    steps: int,
    trending: bool,
    runs: np.ndarray | float = 1,
) -> list[float]:
    """Climb the posterior of the log length scales, trend, signal and noise by Rprop, from an earlier fit.

    Each target is the mean of so many `runs`.
    """
    mean, spread = np.array([LENGTH_PRIOR] * (groups[-1] + 1) + [TREND_PRIOR, SIGNAL_PRIOR, NOISE_PRIOR]).T
    parameters = np.array(start) if start else mean
    stride, previous = np.full(len(mean), 0.2), np.zeros(len(mean))
    for _ in range(steps):
        scale = np.exp(-parameters[groups])
        scaled, trends = features * scale, _trends(features, scale, trending)
        trend, signal, noise = np.exp(parameters[-3:])
        additive = trend * (trends @ trends.T)
        distance, decay = _matern(scaled, scaled)
        kernel = signal * _correlation(distance, decay)
        whitener = _whitener(kernel + additive + (noise / runs + MIN_NOISE) * np.eye(len(targets)))
        precision = whitener.T @ whitener
        weights = precision @ (targets - precision.sum(axis=0) @ targets / precision.sum())
        slope = (np.outer(weights, weights) - precision) / 2
        pull = slope * (1 + distance) * decay
        by_feature = pull.sum(axis=0) @ scaled**2 - (scaled * (pull @ scaled)).sum(axis=0)
        by_length = np.bincount(groups, by_feature * signal * 10 / 3)
        # The trends follow the length scales, but do not pull on them.
        by_noise = noise * (slope.diagonal() / runs).sum()
        gradient = np.r_[by_length, (slope * additive).sum(), (slope * kernel).sum(), by_noise]
        direction = np.sign(gradient - (parameters - mean) / spread**2)
        stride *= np.where(direction * previous < 0, 0.5, 1.2)
        moved = parameters + np.minimum(stride, 1) * direction
        parameters = np.clip(moved, mean - 5 * spread, mean + 5 * spread)
        previous = direction
    return parameters.tolist()


class Surrogate:
    """Predicts targets. A pending trial is taken to end as predicted, so its surroundings lose appeal."""

    def __init__(
        self,
        features: np.ndarray,
        groups: np.ndarray,
        targets: np.ndarray,
        pending: np.ndarray,
        fit: list[float],
        trending: bool,
        runs: np.ndarray | float = 1,
    ) -> None:
        self._trending = trending
        self._scale = np.exp(-np.array(fit)[groups])
        self._trend, self._signal, noise = np.exp(fit[-3:])
        known = np.vstack([features, pending])
        self._known, self._known_trends = known * self._scale, _trends(known, self._scale, trending)
        kernel, _ = self._prior(known)
        count = len(targets)
        noises = np.full(len(known), noise)
        noises[:count] /= runs
        self._whitener = _whitener(kernel + np.diag(noises + MIN_NOISE))
        # The leading block of a Cholesky factor is the factor of the leading block.
        finished = self._whitener[:count, :count]
        ones, whitened = finished.sum(axis=1), finished @ targets
        self._level = ones @ whitened / (ones @ ones)
        self._weights = finished.T @ (whitened - self._level * ones)

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Means and standard deviations."""
        covariance, variance = self._prior(features)
        mean = self._level + covariance[:, : len(self._weights)] @ self._weights
        explained = covariance @ self._whitener.T
        variance -= np.einsum("ij,ij->i", explained, explained)
        return mean, np.sqrt(np.maximum(variance, 1e-12))

    def _prior(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's covariance with the known ones, and its variance."""
        trends = _trends(features, self._scale, self._trending)
        covariance = self._signal * _correlation(*_matern(features * self._scale, self._known))
        covariance += self._trend * (trends @ self._known_trends.T)
        return covariance, self._signal + self._trend * (trends * trends).sum(axis=1)
