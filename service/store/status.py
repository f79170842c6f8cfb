"""How a run stands. Each part has one writer, and is stored flat with the others."""

import os
import socket
import uuid
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

import psutil
from pydantic import TypeAdapter

Phase = Literal[
    "starting", "waiting", "running", "stopping", "finished", "stopped", "interrupted", "failed", "damaged"
]


@cache
def _this_host() -> str:
    """Equal for processes that see the same process ids. Machines may share a name, but not a boot."""
    boot, namespace = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/self/ns/pid")
    identity = f"{boot.read_text().strip()} {namespace.readlink()}" if boot.exists() else uuid.getnode()
    return f"{socket.gethostname()} {identity}"


@dataclass(frozen=True)
class Driver:
    """The process that carries out an attempt, and where to watch it."""

    host: str | None = field(default_factory=_this_host)
    pid: int | None = field(default_factory=os.getpid)
    job: str | None = None
    dashboard: str | None = None
    token_file: str | None = None

    def is_alive(self, since: float = float("inf")) -> bool | None:
        """None if it is on another machine. A process that began after `since` only has the same id."""
        if self.host != _this_host() or self.pid is None:
            return None
        try:
            process = psutil.Process(self.pid)
            return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < since + 1
        except psutil.NoSuchProcess:
            return False

    def login(self) -> str:
        token = f"the token in {self.token_file}" if self.token_file else "the cluster's token"
        return f"Dashboard: {self.dashboard} (log in with {token})"


@dataclass(frozen=True)
class Limits:
    """What the run may spend in all. `resume` can change it."""

    budget: float | None = None
    planned: int | None = None
    # Options of the spec, such as `slots`, that `resume` has replaced.
    overrides: dict[str, Any] = field(default_factory=dict)


@dataclass
class Counts:
    """What the journal adds up to."""

    candidates: int = 0
    failures: int = 0
    exchanges: int = 0
    generation: int | None = None
    best_loss: float | None = None
    # The best result so far, in words.
    best: str | None = None


@dataclass(frozen=True)
class Activity:
    """What this attempt's workers do."""

    slots: int = 0
    running: int = 0
    actor_starts: int = 0
    busy_seconds: float = 0.0


@dataclass(frozen=True)
class Status:
    status: Phase = "starting"
    # Why it waits, failed or was interrupted.
    message: str | None = None
    attempt: int = 0
    heartbeat: float = 0.0
    # Over all attempts.
    spent: float = 0.0
    seconds_left: float | None = None
    driver: Driver = field(default_factory=lambda: Driver(None, None))
    limits: Limits = field(default_factory=Limits)
    counts: Counts = field(default_factory=Counts)
    activity: Activity = field(default_factory=Activity)

    @classmethod
    def from_json(cls, flat: dict[str, Any]) -> Self:
        return _STATUS.validate_python({**flat, **dict.fromkeys(_PARTS, flat)})

    def to_json(self) -> dict[str, Any]:
        flat = asdict(self)
        for part in _PARTS:
            flat.update(flat.pop(part))
        return flat

    @property
    def active(self) -> bool:
        return self.status in ("starting", "waiting", "running", "stopping")

    def progress(self) -> str:
        counts, planned = self.counts, self.limits.planned
        parts = [f"{counts.candidates}{f' of {planned}' if planned else ''} candidates"]
        if counts.failures:
            parts.append(f"{counts.failures} failed or diverged")
        if counts.best:
            parts.append(f"best {counts.best}")
        if self.seconds_left is not None:
            parts.append(f"{timedelta(seconds=round(self.seconds_left))} left")
        return ", ".join(parts)


_PARTS = ("driver", "limits", "counts", "activity")
_STATUS: TypeAdapter[Any] = TypeAdapter(Status)
