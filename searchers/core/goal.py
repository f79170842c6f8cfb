"""What a search aims for, and which of its trials meet that best."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from . import pareto

# The boxes that expected hypervolume improvement sums over multiply with each further objective.
MAX_OBJECTIVES = 4

# A trial's id, its `DifferentialEvolution.origin`, and its last result, or None if it failed.
Finished = tuple[str, Mapping[str, Any], Mapping[str, Any] | None]


@dataclass(frozen=True)
class Winner:
    """A configuration that is the best, or on the Pareto front.

    Attributes:
        id: The trial that first ran it.
        scores: Each objective and constrained metric. With repeats, their mean, which leaves out the
            first run: that one was picked for its luck.
        repeats: The trials that ran it again.

    >>> Winner("t7", {"error": 0.12}, ("t31", "t32")).scores["error"]
    0.12
    """

    id: str
    scores: dict[str, float]
    repeats: tuple[str, ...] = ()


class Goal:
    """The objectives and constraints of a search. It needs no Ray, so it can also judge a stored one.

    Args:
        metric: A result's key, or a list of up to four.
        mode: "min" or "max", or a list with one for each metric.
        constraints: For any result's key, its "low" or "high" bound or both. The bounds are included.

    >>> goal = Goal("error", "min", {"megabytes": {"high": 50}})
    >>> trials = [("a", {}, {"error": 0.1, "megabytes": 80}), ("b", {}, {"error": 0.2, "megabytes": 30})]
    >>> goal.best(trials).id
    'b'
    """

    def __init__(
        self,
        metric: str | Sequence[str],
        mode: str | Sequence[str],
        constraints: Mapping[str, Mapping[str, float | None]] | None = None,
    ) -> None:
        self.metrics, modes = (list(x) if isinstance(x, list | tuple) else [x] for x in (metric, mode))
        named = all(isinstance(name, str) for name in self.metrics)
        if not (named and 1 <= len(set(self.metrics)) == len(self.metrics) <= MAX_OBJECTIVES):
            raise ValueError(f"metric must be a name, or up to {MAX_OBJECTIVES} different ones: {metric!r}.")
        if len(modes) != len(self.metrics) or not all(one in ("min", "max") for one in modes):
            raise ValueError(f'mode must be "min" or "max", with one for each metric, not {mode!r}.')
        if not isinstance(constraints, Mapping | None):
            raise ValueError(f'constraints must be like {{"size": {{"high": 50}}}}, not {constraints!r}.')
        self.signs = [1.0 if one == "min" else -1.0 for one in modes]
        self.bounds = {name: _bounds(name, given) for name, given in (constraints or {}).items()}
        # The order of `measures`.
        self.names = [*self.metrics, *self.bounds]

    @property
    def objectives(self) -> int:
        return len(self.metrics)

    def measures(self, result: Mapping[str, Any] | None) -> list[float]:
        """A loss for each objective, then each constrained metric. Infinite where there is no number."""
        signs = self.signs + [1.0] * len(self.bounds)
        return [measure((result or {}).get(name), sign) for name, sign in zip(self.names, signs, strict=True)]

    def violation(self, measures: Sequence[float]) -> float:
        """How far the constrained metrics lie outside their bounds, each relative to the bound."""
        total = 0.0
        for value, (low, high) in zip(measures[self.objectives :], self.bounds.values(), strict=True):
            nearest = min(max(value, low), high)
            total += abs(value - nearest) / (abs(nearest) or 1) if value < math.inf else math.inf
        return total

    def feasible(self, result: Mapping[str, Any] | None) -> bool:
        """Whether a result has a number for each objective, and meets every constraint."""
        measures = self.measures(result)
        return math.inf not in measures and not self.violation(measures)

    def best(self, trials: Iterable[Finished]) -> Winner | None:
        """The feasible configuration that is best in the first objective. None if none is feasible."""
        return next(iter(self.front(trials)), None)

    def front(self, trials: Iterable[Finished]) -> list[Winner]:
        """The feasible configurations that no other dominates, the best in the first objective first.

        With one objective, only those with the most repeats compete. Leave pruned trials out.
        """
        entries = [entry for entry in self._means(trials) if self.feasible(entry.scores)]
        if self.objectives == 1:
            most = max((len(entry.repeats) for entry in entries), default=0)
            entries = [entry for entry in entries if len(entry.repeats) == most]
        losses = np.array([self.measures(entry.scores)[: self.objectives] for entry in entries])
        return [entries[row] for row in pareto.front(losses)] if entries else []

    def _means(self, trials: Iterable[Finished]) -> Iterable[Winner]:
        groups = defaultdict(list)
        for id, origin, result in trials:
            key = (*origin["values"], origin.get("epochs")) if "values" in origin else id
            scores = [measure((result or {}).get(name)) for name in self.names]
            groups[key].append((origin.get("repeat", 0), id, scores))
        for runs in groups.values():
            runs.sort(key=lambda run: run[0])
            repeats = [run for run in runs if run[0]]
            counted = [scores for *_, scores in repeats or runs]
            means = (sum(x / len(counted) for x in column) for column in zip(*counted, strict=True))
            yield Winner(runs[0][1], dict(zip(self.names, means, strict=True)), tuple(r[1] for r in repeats))


def measure(value: Any, sign: float = 1.0) -> float:
    """A reported number times its sign. Infinite for anything but a finite number."""
    try:
        return sign * float(value) if math.isfinite(value) else math.inf
    except (TypeError, OverflowError):
        return math.inf


def _bounds(name: str, given: Any) -> tuple[float, float]:
    stated = {key: x for key, x in given.items() if x is not None} if isinstance(given, Mapping) else {}
    if not (
        stated and stated.keys() <= {"low", "high"} and all(isinstance(x, Real) for x in stated.values())
    ):
        raise ValueError(f'The constraint on {name!r} needs a number for "low", "high" or both: {given!r}.')
    low, high = float(stated.get("low", -math.inf)), float(stated.get("high", math.inf))
    if not low <= high or low == math.inf or high == -math.inf:
        raise ValueError(f"No value meets the constraint on {name!r}: {given!r}.")
    return low, high
