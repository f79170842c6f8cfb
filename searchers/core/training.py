"""How long trials train."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

# Each rung trains about this many times longer than the one before, and one trial in as many goes on.
REDUCTION = 3


@dataclass(frozen=True)
class Training:
    """Tells the searcher that a trial can continue from the weights of an earlier one.

    Args:
        epochs: The base amount of training.
        first_epochs: Where trials start, if below `epochs`. Only promising ones go on.
        max_epochs: The most that a Nadam member trains in total. None sets no limit.

    >>> Training(18, first_epochs=2).rungs
    [2, 6, 18]
    """

    epochs: int = 10
    first_epochs: int | None = None
    max_epochs: int | None = None

    def __post_init__(self) -> None:
        amounts = [self.epochs, *(n for n in (self.first_epochs, self.max_epochs) if n is not None)]
        if not all(isinstance(n, Integral) and n >= 1 for n in amounts):
            raise ValueError(f"Epochs must be whole numbers of at least 1, but got {self}.")
        if not (self.first_epochs or 1) <= self.epochs <= (self.max_epochs or math.inf):
            raise ValueError(f"Choose first_epochs <= epochs <= max_epochs, not {self}.")

    @cached_property
    def rungs(self) -> list[int]:
        """The totals at which trials are compared, spaced evenly on a log scale up to `epochs`."""
        first = self.first_epochs or self.epochs
        ratio = self.epochs / first
        count = max(1, round(math.log(ratio, REDUCTION)))
        return sorted({round(first * ratio ** (i / count)) for i in range(count + 1)})

    def after(self, epochs: int) -> int | None:
        """The total at which the next trial ends, or None at the limit."""
        if epochs < self.epochs:
            return next(rung for rung in self.rungs if rung > epochs)
        total = min(epochs + self.epochs, self.max_epochs or epochs + self.epochs)
        return total if total > epochs else None
