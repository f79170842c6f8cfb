"""Keeps a run's counts, and tells its story in the log."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from ..records import Candidate
from ..store.status import Counts, Status
from .budget import Budget

# The longest that the log stays silent while candidates finish.
_QUIET_SECONDS = 30.0


class Progress:
    def __init__(
        self,
        history: Sequence[Candidate | dict[str, Any]],
        budget: Budget,
        log: Callable[[str], None],
        describe_loss: Callable[[float], str],
    ) -> None:
        self._budget, self._log, self._describe_loss = budget, log, describe_loss
        # From the journal, which is exact. The status of an attempt that was killed is a moment older.
        self.counts = Counts()
        for entry in history:
            if isinstance(entry, Candidate):
                self._count(entry)
        self.counts.exchanges = len(history) - self.counts.candidates
        self.listeners: list[Callable[[Candidate], None]] = []
        # The ids of running candidates by generation, for the generations that have no line yet.
        self._untold: dict[int, set[str]] = {}
        self._told_generation = -1
        self._inherited = self._told_count = self.counts.candidates
        self._told_at = time.monotonic()
        self._first_start: float | None = None

    def started(self, candidates: Sequence[Candidate]) -> None:
        self._first_start = self._first_start or time.monotonic()
        for candidate in candidates:
            if candidate.generation is not None and candidate.generation > self._told_generation:
                self._untold.setdefault(candidate.generation, set()).add(candidate.id)
                self.counts.generation = max(self.counts.generation or 0, candidate.generation)

    def ended(self, candidate: Candidate) -> None:
        self._count(candidate)
        for running in self._untold.values():
            running.discard(candidate.id)
        if candidate.error:
            self._log(f"Candidate {candidate.id} {candidate.status.replace('_', ' ')}: {candidate.error}")
        for listener in self.listeners:
            listener(candidate)

    def exchanged(self, exchange: dict[str, Any]) -> None:
        self.counts.exchanges += 1
        moves = [
            f"{move['id']} ({self._describe_loss(move['loss'])}) joins {population}"
            for key, population in (("to_nadam", "Nadam"), ("to_de", "DE"))
            if (move := exchange.get(key))
        ]
        self._log(f"Exchange {self.counts.exchanges}: {'; '.join(moves) or 'no elite moves'}")

    def tick(self, last: bool = False) -> None:
        """A generation is over once a later one has begun and none of its candidates is running."""
        while self._untold and (last or (len(self._untold) > 1 and not self._untold[min(self._untold)])):
            self._told_generation = min(self._untold)
            del self._untold[self._told_generation]
            self._tell(f"Generation {self._told_generation}", last)
        if self.counts.candidates > self._told_count and time.monotonic() - self._told_at > _QUIET_SECONDS:
            self._tell("So far")

    def rate(self) -> float:
        """Candidates a second in this attempt."""
        done = self.counts.candidates - self._inherited
        return done / (time.monotonic() - self._first_start) if done > 0 and self._first_start else 0.0

    def seconds_left(self) -> float | None:
        rate, planned, of_budget = self.rate(), self._budget.limits.planned, self._budget.seconds_left()
        by_count = max(0, planned - self.counts.candidates) / rate if planned and rate else None
        return min((left for left in (of_budget, by_count) if left is not None), default=None)

    def _count(self, candidate: Candidate) -> None:
        counts = self.counts
        counts.candidates += 1
        if candidate.generation is not None:
            counts.generation = max(counts.generation or 0, candidate.generation)
        if candidate.loss is None:
            counts.failures += 1
        elif counts.best_loss is None or candidate.loss < counts.best_loss:
            counts.best_loss, counts.best = candidate.loss, self._describe_loss(candidate.loss)

    def _tell(self, heading: str, last: bool = False) -> None:
        self._told_at, self._told_count = time.monotonic(), self.counts.candidates
        left = None if last else self.seconds_left()
        status = Status(seconds_left=left, limits=self._budget.limits, counts=self.counts)
        self._log(f"{heading}: {status.progress()}")
