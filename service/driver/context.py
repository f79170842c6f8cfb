"""One attempt's view of its run, which its experiment shares."""

import time
from typing import Any

from ..store.lease import State
from ..store.writer import RunWriter
from .progress import Progress

# Kept back from the budget, for ending Ray and printing the result.
_SHUTDOWN_SECONDS = 1.0
# A shorter wait is Ray placing an actor, not a busy cluster.
_STARVED_SECONDS = 2.0


class Clock:
    """Counts the budget from the start of the user's command, and stands still while the run is queued."""

    def __init__(self, state: State, elapsed: float) -> None:
        self._state = state
        self._zero = time.monotonic() - elapsed - state.spent
        self._paused_at: float | None = None

    def spent(self) -> float:
        return (self._paused_at or time.monotonic()) - self._zero

    def left(self) -> float | None:
        budget = self._state.budget
        return None if budget is None else max(0.0, budget - self.spent() - _SHUTDOWN_SECONDS)

    def pause(self, since: float) -> None:
        self._paused_at = since

    def carry_on(self) -> None:
        self._zero, self._paused_at = time.monotonic() - self.spent(), None


class Context:
    """Implements `RunContext`."""

    def __init__(self, store: RunWriter, state: State, elapsed: float) -> None:
        self.store, self.state = store, state
        self.clock = Clock(state, elapsed)
        self.progress = Progress(state, store)
        self.read, self.write, self.artifact, self.log = store.read, store.write, store.artifact, store.log
        self.stopping = False
        self.needs = ""
        self._starved_since: float | None = None

    def record_exchange(self, exchange: dict[str, Any]) -> None:
        self.store.record_exchange(exchange)
        self.progress.exchanged(exchange)

    def note_starvation(self, starved: bool) -> None:
        state = self.state
        self._starved_since = (self._starved_since or time.monotonic()) if starved else None
        if self._starved_since and time.monotonic() - self._starved_since > _STARVED_SECONDS:
            if state.status != "waiting":
                self.clock.pause(self._starved_since)
                state.status, state.message = "waiting", f"no node has {self.needs} free"
                self.log(f"Waiting for {self.needs}, which no node has free. The budget stands still.")
            return
        if state.status == "waiting":
            self.clock.carry_on()
        state.status, state.message = "stopping" if self.stopping else "running", None
