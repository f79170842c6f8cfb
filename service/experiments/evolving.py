"""What all experiments that differential evolution drives have in common."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...searchers import Training
from ...trainables.work import Outcome, Task
from ..records import Candidate
from ..specs.evolution import EvolutionSpec
from ..specs.ranges import to_domains
from .base import Allowance, Cohort, Experiment, RunContext

if TYPE_CHECKING:
    from ray.tune import Callback

    from ...searchers import DifferentialEvolution, EliteExchange

# A JSON list of configs to try first.
WARM_START_FILE = "warm_start.json"


class Evolving(Experiment):
    """Feeds the searcher's candidates to the workers until a limit is reached, then hands over to `close`."""

    spec: EvolutionSpec

    def __init__(self, spec: EvolutionSpec, context: RunContext) -> None:
        super().__init__(spec, context)
        # Those with a loss, by id.
        self.scored: dict[str, Candidate] = {}
        self.best: Candidate | None = None
        self.running: set[str] = set()
        self._last_number = 0
        self._searching = True

    @abstractmethod
    def space(self) -> dict[str, Any]:
        """The ranges to search, as `specs.ranges` writes them."""

    def training(self) -> Training | None:
        """How long candidates train, if they can continue from a parent."""
        return None

    def strategy(self) -> Any:
        return self.spec.strategy or "screened"

    def generations(self) -> int | None:
        return self.spec.generations

    def task(self, candidate: Candidate) -> Task:
        return Task(candidate.id, candidate.config)

    def cohort_size(self, allowance: Allowance) -> int:
        return 1

    def reserved_seconds(self, allowance: Allowance) -> float:
        """The time to keep for one more candidate and all that follows the search."""
        return (self.best and self.best.seconds) or 0.0

    def close(self, allowance: Allowance) -> Cohort | None:
        """The next closing step. Called once every candidate has ended, if one has a loss."""
        return None

    @cached_property
    def searcher(self) -> "DifferentialEvolution":
        from ...searchers import DifferentialEvolution

        return DifferentialEvolution(
            to_domains(self.space()),
            metric="loss",
            mode="min",
            seed=self.spec.seed,
            points_to_evaluate=json.loads(self.context.read(WARM_START_FILE) or "[]"),
            strategy=self.strategy(),
            population=self.spec.population,
            nadam=self.spec.nadam,
            steps=self.spec.steps,
            training=self.training(),
        )

    @cached_property
    def exchange(self) -> "EliteExchange":
        from ...searchers import EliteExchange

        return EliteExchange(self.searcher, self.spec.exchange_every, self.context.record_exchange)

    def callbacks(self) -> list["Callback"]:
        return [self.exchange]

    def planned(self) -> int | None:
        generations = self.generations()
        return generations and generations * self.spec.generation_size

    def replay(self, history: Sequence[Candidate | dict[str, Any]]) -> None:
        for entry in history:
            if isinstance(entry, Candidate):
                self.searcher.replay(entry.id, entry.config, entry.origin, _result(entry))
                self._count(entry)
            else:
                self.exchange.replay(entry)

    def next_cohort(self, allowance: Allowance) -> Cohort | None:
        self._searching = self._searching and not self._at_limit(allowance)
        room = [self.cohort_size(allowance), allowance.candidates]
        candidates: list[Candidate] = []
        while self._searching and len(candidates) < min(size for size in room if size is not None):
            if not (candidate := self._suggest()):
                break
            candidates.append(candidate)
        if candidates:
            return Cohort([self.task(candidate) for candidate in candidates], candidates)
        return self.close(allowance) if self.best and not self.running else None

    def tell(self, outcome: Outcome, candidate: Candidate | None) -> None:
        if candidate:
            self.running.discard(candidate.id)
            self.searcher.on_trial_complete(candidate.id, _result(candidate), error=candidate.loss is None)
            self._count(candidate)

    def _at_limit(self, allowance: Allowance) -> bool:
        if allowance.candidates == 0:
            return True
        if not self.best or self.best.loss is None:
            return False
        reached = self.spec.target_loss is not None and self.best.loss <= self.spec.target_loss
        return reached or (
            allowance.seconds is not None and allowance.seconds < self.reserved_seconds(allowance)
        )

    def _suggest(self) -> Candidate | None:
        id = f"c{self._last_number + 1:05d}"
        config = self.searcher.suggest(id)
        if not isinstance(config, dict):
            self._searching = config is None
            return None
        self._last_number += 1
        self.running.add(id)
        origin = self.searcher.origin(id)
        epochs, parent = (config.pop("epochs"), config.pop("parent")) if self.training() else (None, None)
        return Candidate(id, config, origin["population"], origin["generation"], epochs, parent, origin)

    def _count(self, candidate: Candidate) -> None:
        self._last_number = max(self._last_number, int(candidate.id[1:]))
        if candidate.loss is not None:
            self.scored[candidate.id] = candidate
            if not self.best or candidate.loss < loss_of(self.best):
                self.best = candidate


def loss_of(candidate: Candidate) -> float:
    return float("inf") if candidate.loss is None else candidate.loss


def _result(candidate: Candidate) -> dict[str, Any] | None:
    if candidate.loss is None:
        return None
    reported = {key: candidate.details[key] for key in ("cost", "curve") if key in candidate.details}
    return {"loss": candidate.loss, "seconds": candidate.seconds, **reported}
