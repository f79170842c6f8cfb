"""Keeps a run's counts, and tells its story in the log."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ..records import Candidate
from ..store.lease import State
from ..store.writer import RunWriter

# The longest that the log stays silent while candidates finish.
_QUIET_SECONDS = 30.0


class Progress:
    def __init__(self, state: State, store: RunWriter) -> None:
        self._state, self._store = state, store
        self.describe_loss: Callable[[float], str] = str
        self.listeners: list[Callable[[Candidate], None]] = []
        # Running candidates by generation, for the generations that have no line yet.
        self._untold: Counter[int] = Counter()
        self._told_generation = -1
        self._told_at, self._told_count = time.monotonic(), 0
        self._first_start: float | None = None
        self._inherited = 0

    def restore(self, history: Sequence[Candidate | dict[str, Any]]) -> None:
        """The journal is exact; the state of an attempt that was killed is a moment older."""
        state = self._state
        state.candidates = state.failures = 0
        state.best_loss = state.best = state.generation = None
        for entry in history:
            if isinstance(entry, Candidate):
                self._count(entry)
        state.exchanges = len(history) - state.candidates
        self._inherited = self._told_count = state.candidates

    def started(self, candidates: Sequence[Candidate]) -> None:
        self._first_start = self._first_start or time.monotonic()
        self._state.running += len(candidates)
        for candidate in candidates:
            if candidate.generation is not None and candidate.generation > self._told_generation:
                self._untold[candidate.generation] += 1
                self._state.generation = max(self._state.generation or 0, candidate.generation)

    def ended(self, candidate: Candidate) -> None:
        self._state.running -= 1
        self._count(candidate)
        if candidate.generation is not None and candidate.generation in self._untold:
            self._untold[candidate.generation] -= 1
        if candidate.error:
            self._store.log(f"Candidate {candidate.id} failed: {candidate.error}")
        for listener in self.listeners:
            listener(candidate)

    def exchanged(self, exchange: dict[str, Any]) -> None:
        self._state.exchanges += 1
        moves = [
            f"{move['id']} ({self.describe_loss(move['loss'])}) joins {population}"
            for key, population in (("to_nadam", "Nadam"), ("to_de", "DE"))
            if (move := exchange.get(key))
        ]
        self._store.log(f"Exchange {self._state.exchanges}: {'; '.join(moves) or 'no elite moves'}")

    def tick(self, last: bool = False) -> None:
        """A generation is over once a later one has begun and none of its candidates is running."""
        while self._untold and (last or (len(self._untold) > 1 and not self._untold[min(self._untold)])):
            self._told_generation = min(self._untold)
            del self._untold[self._told_generation]
            self._tell(f"Generation {self._told_generation}", last)
        if self._state.candidates > self._told_count and time.monotonic() - self._told_at > _QUIET_SECONDS:
            self._tell("So far")

    def rate(self) -> float:
        """Candidates a second in this attempt."""
        done = self._state.candidates - self._inherited
        return done / (time.monotonic() - self._first_start) if done > 0 and self._first_start else 0.0

    def seconds_left(self, of_budget: float | None) -> float | None:
        state, rate = self._state, self.rate()
        by_count = max(0, state.planned - state.candidates) / rate if state.planned and rate else None
        return min((left for left in (of_budget, by_count) if left is not None), default=None)

    def _count(self, candidate: Candidate) -> None:
        state = self._state
        state.candidates += 1
        if candidate.generation is not None:
            state.generation = max(state.generation or 0, candidate.generation)
        if candidate.loss is None:
            state.failures += 1
        elif state.best_loss is None or candidate.loss < state.best_loss:
            state.best_loss, state.best = candidate.loss, self.describe_loss(candidate.loss)

    def _tell(self, heading: str, last: bool = False) -> None:
        self._told_at, self._told_count = time.monotonic(), self._state.candidates
        self._store.log(f"{heading}: {self._state.progress(time_left=not last)}")
