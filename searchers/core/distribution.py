"""A normal distribution that closes in on an optimum, with the updates of CMA-ES.

Hansen, The CMA Evolution Strategy: A Tutorial, 2016.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .space import Space

# The standard deviation in the unit cube, at the start and at most.
FIRST_STEP, MAX_STEP = 0.1, 0.3
# The least standard deviation of a discrete coordinate, in cells, so that neighbours are still drawn.
MIN_CELLS = 0.35
# How much of the way to the surrogate's favourites the centre moves with each trial.
DRIFT_RATE = 0.15
# CMA-ES is made for thousands of trials. For hundreds, the shape is learned this many times faster,
# and the step shrinks by this share more for each dimension's worth of trials.
SHAPE_SPEED, SHRINK_RATE = 1.5, 0.06


@dataclass
class Distribution:
    """It moves the *free* coordinates: the ordered ones that were active where it started."""

    free: np.ndarray
    mean: np.ndarray
    # How far the surrogate has drawn the centre from the mean since the last update.
    drift: np.ndarray
    step: float
    shape: np.ndarray
    min_variances: np.ndarray
    # The evolution paths, which sum up the mean's recent moves.
    step_path: np.ndarray
    shape_path: np.ndarray

    def __post_init__(self) -> None:
        self.batch_size = 4 + int(3 * math.log(len(self.free)))
        weights = np.log((self.batch_size + 1) / 2 / np.arange(1, self.batch_size // 2 + 1))
        self._weights = weights / weights.sum()
        self._decompose()

    @classmethod
    def around(cls, space: Space, point: np.ndarray) -> "Distribution | None":
        """None where no coordinate is free."""
        sizes = np.array([dimension.size for dimension in space.dimensions])
        free = np.flatnonzero(space.active(point[None])[0] & ~space.unordered & (sizes > 1))
        if not len(free):
            return None
        zeros, least = np.zeros(len(free)), (MIN_CELLS / sizes[free]) ** 2
        return cls(free, point[free], zeros, FIRST_STEP, np.eye(len(free)), least, zeros, zeros)

    def as_json(self) -> dict[str, Any]:
        return {field.name: np.array(getattr(self, field.name)).tolist() for field in fields(self)}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Distribution":
        arrays: dict[str, Any] = {name: np.array(x) for name, x in saved.items() if name != "step"}
        return cls(step=saved["step"], **arrays)

    def sample(self, rng: np.random.Generator, points: np.ndarray) -> np.ndarray:
        """The points with their free coordinates drawn anew, and mirrored at the bounds."""
        drawn = self.mean + self.drift + rng.standard_normal((len(points), len(self.free))) @ self._root
        points = points.copy()
        points[:, self.free] = np.clip(1 - np.abs(1 - np.abs(drawn)), 0, 1)
        return points

    def whiten(self, points: np.ndarray) -> np.ndarray:
        """The free coordinates, in standard deviations from the centre."""
        return (points[:, self.free] - self.mean - self.drift) @ self._inverse_root

    def drift_towards(self, ranked: np.ndarray) -> None:
        """Follow points that only the surrogate has ranked. The next update keeps what results bear out."""
        favourite = self._weights @ ranked[: len(self._weights), self.free]
        self.drift = self.drift + DRIFT_RATE * (favourite - self.mean - self.drift)

    def update(self, ranked: np.ndarray) -> None:
        """Learn from a batch of finished points, the best first."""
        size, weights = len(self.free), self._weights
        mass = 1 / (weights @ weights)
        step_rate = (mass + 2) / (size + mass + 5)
        path_rate = (4 + mass / size) / (size + 4 + 2 * mass / size)
        rank_one = SHAPE_SPEED * 2 / ((size + 1.3) ** 2 + mass)
        rank_many = SHAPE_SPEED * 2 * (mass - 2 + 1 / mass) / ((size + 2) ** 2 + mass)
        usual_length = math.sqrt(size) * (1 - 1 / (4 * size) + 1 / (21 * size**2))

        self.drift = np.zeros(size)
        white = self.whiten(ranked[: len(weights)])
        # A point drawn before the distribution moved may lie far out, and must not count for more.
        white /= np.maximum(np.linalg.norm(white, axis=1, keepdims=True) / (usual_length + 2), 1)
        moves = white @ self._root / self.step
        self.mean = self.mean + self.step * weights @ moves
        self.step_path = _cumulate(self.step_path, step_rate, math.sqrt(mass) * weights @ white)
        self.shape_path = _cumulate(self.shape_path, path_rate, math.sqrt(mass) * weights @ moves)
        self.shape = (
            (1 - rank_one - rank_many) * self.shape
            + rank_one * np.outer(self.shape_path, self.shape_path)
            + rank_many * (moves.T * weights) @ moves
        )
        growth = step_rate / (1 + step_rate) * (np.linalg.norm(self.step_path) / usual_length - 1)
        growth -= SHRINK_RATE * self.batch_size / size
        self.step = min(self.step * math.exp(growth), MAX_STEP / math.sqrt(self.shape.trace() / size))
        self._decompose()

    def _decompose(self) -> None:
        variances, axes = np.linalg.eigh(self.step**2 * self.shape + np.diag(self.min_variances))
        spreads = np.sqrt(np.maximum(variances, 1e-24))
        self._root, self._inverse_root = (axes * spreads) @ axes.T, (axes / spreads) @ axes.T


def _cumulate(path: np.ndarray, rate: float, move: np.ndarray) -> np.ndarray:
    return (1 - rate) * path + math.sqrt(rate * (2 - rate)) * move
