"""The rows of a run's journal."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class Candidate:
    """One trained configuration. The experiment fills in what it is, and the driver how it ended."""

    id: str
    config: dict[str, Any]
    population: str | None = None
    generation: int | None = None
    # In total, its ancestors' included.
    epochs: int | None = None
    parent: str | None = None
    # Whatever else the searcher needs to replay it.
    origin: dict[str, Any] = field(default_factory=dict)

    status: Literal["running", "finished", "pruned", "diverged", "failed", "timed_out", "interrupted"] = (
        "running"
    )
    loss: float | None = None
    error: str | None = None
    started: str | None = None
    finished: str | None = None
    seconds: float | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def rank(self) -> float:
        """Sorts the best first, and those without a loss last."""
        return float("inf") if self.loss is None else self.loss

    @property
    def eligible(self) -> bool:
        """Whether it can be the best: it trained to its end, and kept any constraints."""
        return self.status == "finished" and self.details.get("feasible", True)
