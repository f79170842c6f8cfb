"""The search space as a unit cube.

A *point* has one coordinate in [0, 1] a dimension, and is what the algorithms move. Its *values* are
the hyperparameters themselves, with a choice given by its position. Equal values are one configuration.
A dimension inside an option that is not chosen is *inactive*, and always has the same value.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

Values = tuple[float, ...]
# A choice's dimension, and the position of one of its options.
Branch = tuple[int, int]
# The height of a one-hot feature. Two options then lie as far apart as half of a range.
OPTION_SCALE = 0.35


@dataclass(frozen=True)
class Dimension:
    """The numbers from `low` to `high`, both included; with a `step`, only its multiples."""

    low: float
    high: float
    step: float | None = None
    log: bool = False
    # The mean and standard deviation, where values are drawn from a normal distribution.
    normal: tuple[float, float] | None = None
    # Whether nearby values can be expected to do alike, and whether the values are a list of options.
    ordered: bool = True
    choice: bool = False

    @property
    def size(self) -> float:
        if self.step:
            return round((self.high - self.low) / self.step) + 1
        return 1 if self.low == self.high else math.inf

    def _warp(self, values: np.ndarray) -> np.ndarray:
        if self.normal:
            return ndtr((values - self.normal[0]) / self.normal[1])
        return np.log(values) if self.log else values

    def _unwarp(self, warped: np.ndarray) -> np.ndarray:
        if self.normal:
            return self.normal[0] + self.normal[1] * ndtri(warped)
        return np.exp(warped) if self.log else warped

    @cached_property
    def _span(self) -> tuple[float, float]:
        # Half a step at each end gives the outermost values their full share of the interval.
        margin = (self.step or 0) / 2
        start, end = self._warp(np.array([self.low - margin, self.high + margin]))
        return start, (end - start) or 1.0

    def nearest(self, values: np.ndarray) -> np.ndarray:
        if self.step:
            values = np.rint(values / self.step) * self.step
        return np.minimum(np.maximum(values, self.low), self.high)

    def decode(self, coordinates: np.ndarray) -> np.ndarray:
        start, width = self._span
        return self.nearest(self._unwarp(start + coordinates * width))

    def encode(self, values: np.ndarray) -> np.ndarray:
        start, width = self._span
        return (self._warp(values) - start) / width

    @cached_property
    def middle(self) -> float:
        return self.tidy(self.decode(np.array([0.5])))[0]

    def tidy(self, values: np.ndarray) -> list[float]:
        """The nearest allowed values, without the rounding error of a fractional step."""
        listed = (self.nearest(values) + 0.0).tolist()
        return [float(f"{value:.14g}") for value in listed] if self.step and self.step % 1 else listed


class Space:
    """Moves between points, values and the features that the surrogate reads.

    `branches` gives each dimension the options that hold it, or none if it is always active. A choice
    comes before the dimensions in its options.
    """

    def __init__(self, dimensions: Sequence[Dimension], branches: Sequence[Collection[Branch]] = ()) -> None:
        self.dimensions = list(dimensions)
        self._branches = {i: held for i, held in enumerate(branches) if held}
        self._inside: dict[Branch | None, list[int]] = {None: []}
        for i in range(len(self.dimensions)):
            for branch in self._branches.get(i, [None]):
                self._inside.setdefault(branch, []).append(i)
        self.size = self._count(None)
        self._middle = self.point(tuple(d.middle for d in self.dimensions))
        self._discrete = [i for i, d in enumerate(self.dimensions) if d.size < math.inf]
        self.unordered = np.array([not d.ordered for d in self.dimensions], dtype=bool)
        # Listed numbers may be amounts or mere labels, so they get both kinds of feature.
        self._labelled = [
            i for i, d in enumerate(self.dimensions) if d.choice and (d.size > 2 or not d.ordered)
        ]
        sizes = [int(self.dimensions[i].size) for i in self._labelled]
        widths = [1] * int((~self.unordered).sum()) + sizes
        # For each feature, the length scale that it shares with the others of its choice.
        self.feature_groups = np.repeat(np.arange(len(widths)), widths)

    def __len__(self) -> int:
        return len(self.dimensions)

    def active(self, points: np.ndarray) -> np.ndarray:
        active = np.ones(points.shape, dtype=bool)
        for i, branches in self._branches.items():
            active[:, i] = False
            for choice, option in branches:
                size = self.dimensions[choice].size
                chosen = np.minimum((points[:, choice] * size).astype(int), size - 1)
                active[:, i] |= active[:, choice] & (chosen == option)
        return active

    def values(self, points: np.ndarray) -> list[Values]:
        coordinates = np.where(self.active(points), points, 0.5).T
        columns = [d.tidy(d.decode(column)) for d, column in zip(self.dimensions, coordinates, strict=True)]
        return list(zip(*columns, strict=True))

    def point(self, values: Values) -> np.ndarray:
        return np.array([d.encode(np.array(v)) for d, v in zip(self.dimensions, values, strict=True)])

    def snap(self, points: np.ndarray) -> np.ndarray:
        """Move each point to where the configuration that it stands for lies."""
        snapped = points.copy()
        for i in self._discrete:
            snapped[:, i] = self.dimensions[i].encode(self.dimensions[i].decode(points[:, i]))
        return np.where(self.active(snapped), snapped, self._middle) if self._branches else snapped

    def features(self, points: np.ndarray, zoomed: np.ndarray) -> np.ndarray:
        """Snapped points, with choices one-hot so that all options are equally far apart.

        Ordered coordinates are taken from `zoomed`.
        """
        columns = [zoomed[:, ~self.unordered]]
        for i in self._labelled:
            size = int(self.dimensions[i].size)
            columns.append(OPTION_SCALE * ((points[:, i, None] * size).astype(int) == np.arange(size)))
        return np.hstack(columns)

    def grid(self) -> Iterator[Values]:
        """Every configuration of a finite space."""

        def fill(values: Values, waiting: list[int]) -> Iterator[Values]:
            if not waiting:
                yield values
                return
            i, d = waiting[0], self.dimensions[waiting[0]]
            for position, value in enumerate(d.tidy(d.low + np.arange(d.size) * (d.step or 0))):
                opened = self._inside.get((i, position), [])
                yield from fill((*values[:i], value, *values[i + 1 :]), waiting[1:] + opened)

        return fill(tuple(d.middle for d in self.dimensions), self._inside[None])

    def _count(self, branch: Branch | None) -> float:
        """The configurations inside an option, or in the whole space."""
        return math.prod(
            float(self.dimensions[i].size)
            + sum(self._count(option) - 1 for option in self._inside if option and option[0] == i)
            for i in self._inside[branch]
        )
