"""What the search knows of each configuration, and of each trial of one."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from .space import Values

Population = Literal["de", "nadam"]

# The amount of training of a trial that ran to its own end, where the searcher does not set epochs.
COMPLETE = 2**53


@dataclass(eq=False)
class Lineage:
    """One configuration, through all the trials that trained it."""

    values: Values
    point: np.ndarray
    # By total epochs. Infinite where training failed or diverged.
    losses: dict[int, float] = field(default_factory=dict)
    # How far it has come, and the trial that took it there. A point evaluated elsewhere has no id.
    epochs: int = 0
    id: str | None = None
    # Of one epoch, or of the whole trial where the searcher does not set epochs.
    cost: float | None = None
    # Whether its last trial brought no gain.
    stalled: bool = False
    # By total epochs, the measures that follow the first loss: see `Goal.measures`.
    others: dict[int, list[float]] = field(default_factory=dict)
    # The numbers of its finished repeats. Its last measures are the means of these and the first run.
    repeats: list[int] = field(default_factory=list)

    @property
    def loss(self) -> float:
        return self.losses.get(self.epochs, math.inf)

    def measures(self, epochs: int = 0) -> list[float]:
        """Those after so much training if it reported them there, and otherwise the last."""
        at = epochs if epochs in self.losses else self.epochs
        return [self.losses.get(at, math.inf), *(self.others.get(at) or self.others.get(self.epochs, ()))]

    def curve(self, measure: int) -> dict[int, float]:
        return {epochs: x[measure - 1] for epochs, x in self.others.items()} if measure else self.losses

    def record(self, epochs: int, measures: list[float]) -> None:
        self.losses[epochs] = measures[0]
        if measures[1:]:
            self.others[epochs] = measures[1:]

    def add_repeat(self, number: int, measures: list[float]) -> None:
        self.repeats.append(number)
        weight = 1 / (1 + len(self.repeats))
        pairs = zip(self.measures(), measures, strict=True)
        self.record(self.epochs, [(1 - weight) * mean + weight * new for mean, new in pairs])

    def beats(self, other: "Lineage", limit: int) -> bool:
        """Whether it is at least as good after the most training, up to `limit`, that both have had."""
        shared = [epochs for epochs in self.losses.keys() & other.losses.keys() if epochs <= limit]
        return self.losses[max(shared)] <= other.losses[max(shared)] if shared else self.loss <= other.loss


def points_of(lineages: Sequence[Lineage]) -> np.ndarray:
    return np.array([lineage.point for lineage in lineages])


@dataclass(frozen=True)
class Suggestion:
    """The work of one trial."""

    values: Values
    population: Population
    generation: int
    # The member that it challenges, where that is settled beforehand.
    slot: int | None = None
    # The total to reach, and the trial whose weights it continues.
    epochs: int | None = None
    parent: str | None = None
    # From 1 where it runs a leader again, from scratch and under a new seed.
    repeat: int = 0

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"values": list(self.values)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Suggestion":
        return replace(cls(**fields), values=tuple(fields["values"]))


@dataclass(frozen=True)
class Result:
    """How a trial ended. Losses are minimised, and infinite for a failure."""

    # See `Goal.measures`.
    measures: list[float]
    cost: float | None = None
    # The measures along the way, by total epochs. They may hold the first loss alone.
    curve: dict[int, list[float]] = field(default_factory=dict)
    # The iteration at which a scheduler stopped it.
    stopped: int | None = None
