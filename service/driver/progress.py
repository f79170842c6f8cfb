"""Keeps a run's counts, and tells its story in the log."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from ..listing import cell, standing
from ..records import Candidate
from ..store.status import Counts, Status
from .budget import Budget

# While candidates finish, the log gets a leaderboard this often. Ray's job page shows 16 lines at a time.
LEADERBOARD_SECONDS = 20.0
_LEADERS = 5
# A config in the log ends here, in characters.
_MAX_CONFIG = 240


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
        self._leaders: list[Candidate] = []
        for entry in history:
            if isinstance(entry, Candidate):
                self._count(entry)
        self.counts.exchanges = len(history) - self.counts.candidates
        self.listeners: list[Callable[[Candidate], None]] = []
        # The ids of running candidates by generation, for the generations that have no line yet.
        self._untold: dict[int, set[str]] = {}
        self._told_generation = -1
        self._inherited = self._ranked_count = self.counts.candidates
        self._ranked_at = time.monotonic()
        self._first_start: float | None = None

    def started(self, candidates: Sequence[Candidate]) -> None:
        if self._first_start is None:
            self._first_start = self._ranked_at = time.monotonic()
        for candidate in candidates:
            if candidate.generation is not None and candidate.generation > self._told_generation:
                self._untold.setdefault(candidate.generation, set()).add(candidate.id)
                self.counts.generation = max(self.counts.generation or 0, candidate.generation)

    def ended(self, candidate: Candidate) -> None:
        best = self.counts.best_loss
        self._count(candidate)
        if self.counts.best_loss != best:
            self._log(f"New best: {self._describe(candidate)}")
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
            self._log(f"Generation {self._told_generation}: {self._in_words(last)}")
        due = last or time.monotonic() - self._ranked_at > LEADERBOARD_SECONDS
        if due and self.counts.candidates > self._ranked_count:
            self._ranked_at, self._ranked_count = time.monotonic(), self.counts.candidates
            rows = (f"  {place}. {self._describe(each)}" for place, each in enumerate(self._leaders, 1))
            self._log("\n".join([f"Leaderboard: {self._in_words(last)}", *rows]))

    def rate(self) -> float:
        """Candidates a second in this attempt."""
        done = self.counts.candidates - self._inherited
        return done / (time.monotonic() - self._first_start) if done > 0 and self._first_start else 0.0

    def seconds_left(self) -> float | None:
        """None once the limit is reached, since the last candidates and the closing steps take their time."""
        rate, planned, of_budget = self.rate(), self._budget.limits.planned, self._budget.seconds_left()
        by_count = max(0, planned - self.counts.candidates) / rate if planned and rate else None
        return min((left for left in (of_budget, by_count) if left is not None), default=None) or None

    def _count(self, candidate: Candidate) -> None:
        counts = self.counts
        counts.candidates += 1
        if candidate.generation is not None:
            counts.generation = max(counts.generation or 0, candidate.generation)
        if candidate.loss is None:
            counts.failures += 1
        if not candidate.eligible:
            return
        self._leaders = sorted([*self._leaders, candidate], key=standing)[:_LEADERS]
        if self._leaders[0] is candidate:
            counts.best_loss, counts.best = candidate.loss, self._describe_loss(candidate.rank)

    def _describe(self, candidate: Candidate) -> str:
        config = cell(candidate.config)
        config = config if len(config) <= _MAX_CONFIG else f"{config[:_MAX_CONFIG]}…"
        return f"{candidate.id}, {self._describe_loss(candidate.rank)}, with {config}"

    def _in_words(self, last: bool) -> str:
        left = None if last else self.seconds_left()
        return Status(seconds_left=left, limits=self._budget.limits, counts=self.counts).progress()
