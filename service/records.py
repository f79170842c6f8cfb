"""The rows of a run's journal."""

from dataclasses import dataclass, field
from typing import Any, Literal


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
    # Whatever else the experiment needs to replay it.
    origin: dict[str, Any] = field(default_factory=dict)

    status: Literal["running", "finished", "diverged", "failed", "interrupted"] = "running"
    loss: float | None = None
    error: str | None = None
    started: str | None = None
    finished: str | None = None
    seconds: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
