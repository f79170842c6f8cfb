"""Who may write a run, and whether they are alive.

Each attempt at a run owns one file in `attempts/`, which it keeps rewriting with its state. The highest
number is the run's state. An attempt that finds a higher one writes nothing more.
"""

import os
import random
import secrets
import socket
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, Literal

import psutil

from ...trainables.errors import InputError
from .files import Files, encode

# An attempt that has been silent for this long is taken for dead.
LEASE_SECONDS = 20.0

Status = Literal["starting", "waiting", "running", "stopping", "finished", "stopped", "interrupted", "failed"]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@cache
def this_host() -> str:
    """Equal for processes that see the same process ids."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}"


@dataclass
class State:
    """How a run stands."""

    status: Status = "starting"
    # Why it waits, failed or was interrupted.
    message: str | None = None
    attempt: int = 0
    heartbeat: float = 0.0
    host: str | None = None
    pid: int | None = None
    job: str | None = None
    dashboard: str | None = None
    token_file: str | None = None
    # The limits in force, which `resume` can raise, and the seconds used, over all attempts.
    budget: float | None = None
    planned: int | None = None
    spent: float = 0.0
    candidates: int = 0
    failures: int = 0
    exchanges: int = 0
    generation: int | None = None
    best_loss: float | None = None
    # The best result so far, in words.
    best: str | None = None
    # The rest is of this attempt alone.
    seconds_left: float | None = None
    slots: int = 0
    running: int = 0
    actor_starts: int = 0
    busy_seconds: float = 0.0

    @property
    def active(self) -> bool:
        return self.status in ("starting", "waiting", "running", "stopping")

    @classmethod
    def of(cls, document: dict[str, Any]) -> "State":
        return cls(**{field.name: document[field.name] for field in fields(cls) if field.name in document})

    def progress(self, time_left: bool = True) -> str:
        parts = [f"{self.candidates}{f' of {self.planned}' if self.planned else ''} candidates"]
        if self.failures:
            parts.append(f"{self.failures} failed or diverged")
        if self.best:
            parts.append(f"best {self.best}")
        if time_left and self.seconds_left is not None:
            parts.append(f"{timedelta(seconds=round(self.seconds_left))} left")
        return ", ".join(parts)

    def login(self) -> str:
        token = f"the token in {self.token_file}" if self.token_file else "the cluster's token"
        return f"Dashboard: {self.dashboard} (log in with {token})"

    def is_abandoned(self) -> bool:
        if time.time() - self.heartbeat > LEASE_SECONDS:
            return True
        if self.host != this_host() or self.pid is None:
            return False
        try:
            return psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


class LeaseLost(RuntimeError):
    """Another attempt took the run over, or it was deleted."""


def _number(claim: str) -> int:
    return int(claim.partition("-")[0])


def read_state(files: Files, run: str) -> State:
    """The latest attempt's state. One that died without a word shows as interrupted."""
    claims = files.names(f"{run}/attempts")
    latest = [f"{run}/attempts/{claim}" for claim in claims if _number(claim) == _number(claims[-1])]
    found = {path: State.of(document) for path in latest if (document := files.read_json(path))}
    if not found:
        return State("interrupted", attempt=_number(claims[-1]) if claims else 0)
    path = max(found, key=lambda path: found[path].heartbeat)
    if not (found[path].active and found[path].is_abandoned()):
        return found[path]
    # It may have written its last word and left since that read.
    state = State.of(files.read_json(path) or {})
    if state.active and state.is_abandoned():
        state.status, state.message = "interrupted", "its driver died or lost the store"
        state.running = state.slots = 0
        state.seconds_left = None
    return state


class Lease:
    """The right to write a run."""

    def __init__(self, files: Files, run: str, claim: str, state: State) -> None:
        self.run, self.claim, self.state = run, claim, state
        self._files = files
        self._renewed = 0.0
        self._lock = threading.Lock()

    @classmethod
    def take(cls, files: Files, run: str) -> "Lease":
        """Claim the next attempt, which starts from the last one's counts.

        A bucket cannot create a file only if it is new. So each claimant writes its own file and then
        lists them all: of two claimants, at least one sees the other and steps back.
        """
        while True:
            last = read_state(files, run)
            if last.active:
                raise InputError(f"Run {run} is {last.status}. Wait for it, or run `evotune stop {run}`.")
            kept = ("budget", "planned", "spent", "candidates", "failures", "exchanges", "generation")
            state = State(**{key: getattr(last, key) for key in (*kept, "best_loss", "best")})
            state.attempt, state.host, state.pid = last.attempt + 1, this_host(), os.getpid()
            lease = cls(files, run, f"{state.attempt:04d}-{secrets.token_hex(6)}.json", state)
            lease._write()
            if [c for c in files.names(f"{run}/attempts") if _number(c) >= state.attempt] == [lease.claim]:
                return lease
            lease.withdraw()
            time.sleep(random.uniform(0.01, 0.2))

    @classmethod
    def adopt(cls, files: Files, run: str, claim: str) -> "Lease":
        """Carry on with the claim that the launching process made."""
        return cls(files, run, claim, State.of(files.read_json(f"{run}/attempts/{claim}") or {}))

    def renew(self, **changes: Any) -> None:
        """Publish the state, unless the run is no longer this attempt's."""
        with self._lock:
            for key, value in changes.items():
                setattr(self.state, key, value)
            claims = self._files.names(f"{self.run}/attempts")
            if self.claim not in claims or _number(claims[-1]) > self.state.attempt:
                raise LeaseLost(f"Run {self.run} was taken over by another driver, or deleted.")
            self._write()

    def check(self) -> None:
        """Call before every write. Free while the lease is fresh, as nobody else can have claimed it."""
        if time.time() - self._renewed > LEASE_SECONDS / 2:
            self.renew()

    def withdraw(self) -> None:
        """Undo the claim, as if it had never been made."""
        with suppress(OSError):
            self._files.remove(f"{self.run}/attempts/{self.claim}")

    def _write(self) -> None:
        self.state.heartbeat = time.time()
        self._files.write(f"{self.run}/attempts/{self.claim}", encode(asdict(self.state)))
        self._renewed = self.state.heartbeat
