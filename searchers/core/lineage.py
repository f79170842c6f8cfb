"""What the search knows of each configuration, and of each trial of one."""

import math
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

    @property
    def loss(self) -> float:
        return self.losses.get(self.epochs, math.inf)

    def beats(self, other: "Lineage", limit: int) -> bool:
        """Whether it is at least as good after the most training, up to `limit`, that both have had."""
        shared = [epochs for epochs in self.losses.keys() & other.losses.keys() if epochs <= limit]
        return self.losses[max(shared)] <= other.losses[max(shared)] if shared else self.loss <= other.loss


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

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"values": list(self.values)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Suggestion":
        return replace(cls(**fields), values=tuple(fields["values"]))


@dataclass(frozen=True)
class Result:
    """How a trial ended. Losses are minimised, and infinite for a failure."""

    loss: float
    cost: float | None = None
    # The losses along the way, by total epochs.
    curve: dict[int, float] = field(default_factory=dict)
    # The iteration at which a scheduler stopped it.
    stopped: int | None = None
