"""What a search asks of its workers. Importing this needs no TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from ..work import Outcome, Task, Workload
from .plan import Plan

if TYPE_CHECKING:
    from .trainer import Trainer


@dataclass(frozen=True)
class Train:
    """Bring the task's config to `epochs` in total, and score it on the validation rows."""

    epochs: int
    seed: int
    # Without it, training starts from nothing and ends at the same weights.
    parent: bytes | None = None


@dataclass(frozen=True)
class Refit:
    """Train the task's config anew on the rows before the test, or on all."""

    epochs: int
    seed: int
    rows: Literal["test", "final"]


@dataclass(frozen=True)
class Deliver:
    """Blend the finalists on the validation rows, score that once on the test rows, and make the model."""

    finalists: Sequence[bytes]
    # The artifacts of `Refit`, by their rows. With none, the first finalist is delivered as it is.
    refitted: dict[str, list[bytes]]
    seed: int


@dataclass
class SearchWorkload(Workload):
    plan: Plan
    # The most units that the space allows.
    widest: int

    @property
    def member_bytes(self) -> int:
        """A generous bound on the device memory that one member of a cohort takes."""
        steps = self.plan.history if self.plan.paper else self.plan.rhythm.steps
        width = self.widest + self.plan.series.values.shape[1] + 16
        body = (4 * width + steps * 32) * max(width, 64)
        head = (self.plan.horizon + 64) * (200 + 2 * width)
        # Some forty values a unit for each step and row, and a dozen copies of the weights.
        return 4 * (40 * steps * 128 * width + 12 * (body + head))

    @cached_property
    def _trainer(self) -> "Trainer":
        from .trainer import Trainer

        return Trainer(self.plan, self.widest)

    def run(self, tasks: Sequence[Task]) -> list[Outcome]:
        order: Any = tasks[0].payload
        if isinstance(order, Deliver):
            from .delivery import deliver

            return [deliver(self._trainer, tasks[0].id, order)]
        return self._trainer.refit(tasks) if isinstance(order, Refit) else self._trainer.validate(tasks)
