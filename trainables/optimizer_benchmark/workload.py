"""The optimizer benchmark's work on a worker. Importing this needs no TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ..forecaster.plan import Plan
from ..work import Outcome, Task, Workload

if TYPE_CHECKING:
    from .runs import Runs


@dataclass
class ComparisonWorkload(Workload):
    """The tasks of a cohort share their optimizer. `plan` is that of a search's paper preset."""

    plan: Plan
    epochs: int

    @cached_property
    def runs(self) -> "Runs":
        from .runs import Runs

        return Runs(self.plan, self.epochs)

    def run(self, tasks: Sequence[Task]) -> list[Outcome]:
        return self.runs.train(tasks)
