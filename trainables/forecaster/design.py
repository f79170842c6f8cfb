"""What stands around a network: how rows become its inputs, and its outputs a forecast."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..engine.loop import Framing
from ..engine.members import Member
from ..engine.networks import Network
from ..engine.tensors import Tensor
from .plan import Plan
from .rhythm import Rhythm
from .timeline import Rows, Timeline


class Terms(NamedTuple):
    """The parts of the forecasts from some origins, in the target's units."""

    base: Tensor  # [origin, step]
    # What one unit of a network's output adds.
    unit: Tensor  # [origin]
    # What adapting to the recent errors adds, and the way from `base` to seasonal naive and to persistence.
    corrections: Tensor  # [origin, step, 3]
    # Intervals are in proportion to this.
    spread: Tensor  # [origin]

    def forecast(self, outputs: Tensor, shares: tuple[float, ...]) -> Tensor:
        return self.base + sum(share * way for share, way in zip(shares, self.ways(outputs), strict=True))

    def ways(self, outputs: Tensor) -> list[Tensor]:
        """What a share of one adds to `base`: for the networks, then for each of the corrections."""
        adapting, seasonal, persistence = (self.corrections[..., index] for index in range(3))
        # A network's output counts from where the way to persistence ends.
        return [persistence + self.unit[:, None] * outputs, adapting, seasonal, persistence]


class Lessons(NamedTuple):
    """What a design's networks train on."""

    data: Any
    # Oldest first.
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class Design(ABC):
    """All that is fitted on a stage's training rows, networks aside."""

    # The shares of one network's forecast, before any blending.
    shares: ClassVar[tuple[float, ...]]

    rhythm: Rhythm
    # How many of the last columns are known in advance.
    known: int
    # The rows that an origin needs behind it.
    history: int
    arrays: dict[str, np.ndarray]

    @classmethod
    @abstractmethod
    def fit(cls, plan: Plan, timeline: Timeline, until: int) -> tuple[Self, Lessons]:
        """From the rows before `until` alone."""

    @property
    @abstractmethod
    def framing(self) -> Framing: ...

    @property
    @abstractmethod
    def reach(self) -> int:
        """No forecast depends on a row older than this."""

    @property
    @abstractmethod
    def widths(self) -> tuple[int, int]:
        """The channels and the context that the framing offers. A network may read only the first of each."""

    @abstractmethod
    def clean(self, rows: Rows) -> Any:
        """The work that is done once for a whole series."""

    @abstractmethod
    def windows(self, cleaned: Any, origins: Tensor) -> tuple[Any, Tensor]:
        """The data and the rows under which the framing finds these origins."""

    @abstractmethod
    def terms(self, cleaned: Any, origins: Tensor) -> Terms: ...

    @abstractmethod
    def member(self, config: dict[str, Any], rng: np.random.Generator) -> Member:
        """An untrained network."""

    @abstractmethod
    def batches(self, lessons: Lessons, config: dict[str, Any], seed: int, epochs: range) -> np.ndarray: ...

    @abstractmethod
    def lookback(self, member: Member) -> int:
        """The rows that a member reads."""

    def envelope(self, network: Network) -> Network:
        """The network with room for all that the framing offers."""
        return replace(network, inputs=self.widths[0], context=self.widths[1])


def round_size(count: int) -> int:
    """One of a few sizes, so that files of similar length share compiled programs."""
    step = 2 ** max(8, count.bit_length() - 2)
    return -(-count // step) * step


def padded(rows: Rows) -> Rows:
    """With an empty series at the end, up to a round size."""
    extra = round_size(len(rows.age) + 1) - len(rows.age)
    return Rows(
        np.pad(rows.values, ((0, extra), (0, 0)), constant_values=np.nan),
        np.pad(rows.seconds, (0, extra)),
        np.concatenate([rows.age, np.arange(extra, dtype=np.int32)]),
        np.pad(rows.series, (0, extra)),
    )
