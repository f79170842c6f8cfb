"""What passes between a driver and its workers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar


@dataclass(frozen=True)
class Task:
    """One candidate to train, or one closing step such as scoring the winner."""

    id: str
    config: dict[str, Any]
    # Never journalled: a parent's weights, or whatever else the worker needs beside the config.
    payload: Any = None


@dataclass(frozen=True)
class Outcome:
    """How a task ended. With no loss, a candidate failed (`error` says why) or diverged."""

    id: str
    loss: float | None = None
    error: str | None = None
    seconds: float = 0.0
    # Small and JSON-safe; goes into the journal.
    details: dict[str, Any] = field(default_factory=dict)
    # Weights and other arrays; goes into the store beside the journal.
    artifact: bytes | None = None
    # What its trial printed, with any traceback.
    output: str = ""
    # Whether it was stopped early for a poor loss.
    pruned: bool = False

    @property
    def summary(self) -> str:
        end = "failed" if self.error else "was pruned" if self.pruned else "ended"
        return f"{end} after {self.seconds:.3g} s" + ("" if self.loss is None else f", loss {self.loss:.5g}")


class Workload(ABC):
    """A run's data and the way to train on it. Each worker receives it once and keeps it."""

    uses_tensorflow: ClassVar[bool] = True

    def without_secrets(self, text: str) -> str:
        """An error as reports and logs may show it."""
        return text

    @abstractmethod
    def run(self, tasks: Sequence[Task]) -> list[Outcome]:
        """Carry out one cohort. A task's outcome does not depend on the others in it."""
