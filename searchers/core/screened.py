"""Differential evolution that breeds many offspring and trains only the most promising one."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from . import operators
from .evolution import Evolution
from .fidelity import leads
from .lineage import Lineage, Result, Suggestion, points_of
from .model import MAX_OBSERVATIONS, Model

# Latin-hypercube points before the surrogate is used. Those that stop at a first rung say and cost less.
STARTS, SHORT_STARTS = 5, 8
# Offspring that the surrogate scores for each trial.
OFFSPRING = 128
# The size and length of the evolution that then runs on the surrogate alone.
INNER_POPULATION, INNER_GENERATIONS = 48, 6
# The chance that an offspring's coordinate is drawn anew, so that lost values can come back.
RESET_RATE = 0.05
# At each rung only this many may still go on: the best, and the newest few.
MAX_PAUSED, NEWEST = 8, 2
# However the surrogate judges them, one goes on for this many that stay at a rung.
PATIENCE = 6
# With several objectives, from this many results on, one trial in so many also aims at the front's ends.
WIDE_FROM, WIDE_EVERY = 25, 3

Score = Callable[[np.ndarray], np.ndarray]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


class ScreenedEvolution(Evolution):
    """An offspring challenges the worst member, so the DE population is the best that DE has found."""

    def ask(self, id: str) -> Suggestion | None:
        # Threads only slow matrices this small, and would compete with the trials.
        with _thread_pools().limit(limits=1, user_api="blas"):
            return super().ask(id)

    def tell(self, id: str, result: Result) -> None:
        lineage = self.lineages[self.pending[id].values]
        super().tell(id, result)
        if lineage in self.waiting:
            self.waiting.remove(lineage)
        if lineage.epochs < self.base and self._next_total(lineage):
            self.waiting.append(lineage)
            peers = [other for other in self.waiting if other.epochs == lineage.epochs]
            if len(peers) > MAX_PAUSED:
                # The newest stay a while, as the surrogate may see more in them than their loss shows.
                self.waiting.remove(self._ranked(peers[:-NEWEST], "de")[-1])

    def _de_work(self, rng: np.random.Generator) -> Suggestion | None:
        if not self.settings.population:
            return None
        busy = self._busy()
        paused = [] if self.queue else [lineage for lineage in self.waiting if lineage not in busy]
        if overdue := self._overdue(paused):
            return self._continuation(overdue, "de", None)
        if not (score := self._score(rng)):
            return self._fresh(rng, self._starts(rng), "de", None) or self._last_promotion()
        archive = self._finished()[-MAX_OBSERVATIONS:]
        members = self._ranked(self._members("de"), "de")
        parents, donors = points_of(members or archive), points_of(archive)
        offspring = self._breed(rng, parents[rng.integers(len(parents), size=OFFSPRING)], parents, donors)
        points = self.space.snap(np.vstack([offspring, rng.random(offspring.shape)]))
        newcomer = self._fresh(rng, self._refine(rng, points, score), "de", None)
        if newcomer and paused:
            # A paused trial goes on only if no new one promises more.
            scores = score(np.vstack([points_of(paused), self.space.point(newcomer.values)]))
            if (best := scores.argmax()) < len(paused):
                return self._continuation(paused[best], "de", None)
        return newcomer

    def _nadam_is_due(self) -> bool:
        if self.progress.given["nadam"] >= self.settings.nadam:
            return False
        # An elite trains on at once, as a short search may end before the members' turn comes.
        idle = (self.members["nadam"][slot] for slot in self._idle_slots())
        elites = (member for member in idle if member and member.epochs >= self.base)
        return super()._nadam_is_due() or any(map(self._deserves_more, elites))

    def _nadam_work(self, rng: np.random.Generator) -> Suggestion | None:
        if not (idle := self._idle_slots()):
            return None
        members = self.members["nadam"]
        living = {slot: member for slot in idle if (member := members[slot]) and member.loss < math.inf}
        vacant = [slot for slot in idle if slot not in living]
        if not (vacant or self.queue):
            for slot, member in living.items():
                if self._deserves_more(member):
                    return self._continuation(member, "nadam", slot)
        score = self._score(rng)
        if vacant or not score:
            points = self._starts(rng)
            if score:
                points = self._refine(rng, self.space.snap(rng.random((OFFSPRING, len(self.space)))), score)
            return self._fresh(rng, points, "nadam", (vacant or idle)[0])
        slots = rng.choice(list(living), 2 * OFFSPRING)
        centres = np.array([living[slot].point for slot in slots])
        spread = rng.uniform(0.02, 0.25, (len(slots), 1))
        points = self.space.snap(operators.small_steps(rng, centres, spread, self.space.unordered))
        new = np.array([values not in self.lineages for values in self.space.values(points)])
        best = np.where(new, score(points), -math.inf).argmax()
        return self._fresh(rng, points[[best]], "nadam", int(slots[best]))

    def _starts(self, rng: np.random.Generator) -> np.ndarray:
        shared = np.random.default_rng([self.progress.seed, self.progress.replayed, 0])
        return operators.latin_hypercube(shared, self._start_count, len(self.space))

    @property
    def _start_count(self) -> int:
        return SHORT_STARTS if self.training and len(self.training.rungs) > 1 else STARTS

    def _leaders(self, rng: np.random.Generator, usable: list[Lineage]) -> list[Lineage]:
        # The surrogate pools a result with its neighbours', but knows nothing past the base training.
        model = None if self.training else self._model(rng)
        if not model:
            return super()._leaders(rng, usable)
        return [usable[row] for row in model.expected_loss(points_of(usable)).argsort()]

    def _breed(
        self, rng: np.random.Generator, targets: np.ndarray, ranked: np.ndarray, archive: np.ndarray
    ) -> np.ndarray:
        """DE/current-to-pbest/1/bin, with a weight and a crossover rate drawn for each offspring."""
        count, unordered = len(targets), self.space.unordered
        weight, rate = rng.uniform(0.3, 1, (count, 1)), rng.uniform(0.2, 1, (count, 1))
        best = ranked[rng.integers(max(1, len(ranked) // 4), size=count)]
        base = operators.mutate(targets, best, targets, weight)
        base = np.where(unordered, np.where(rng.random(base.shape) < weight, best, targets), base)
        plus, minus = (pool[rng.integers(len(pool), size=count)] for pool in (ranked, archive))
        points = operators.offspring(rng, targets, base, plus, minus, weight, rate, unordered)
        return np.where(rng.random(points.shape) < RESET_RATE, rng.random(points.shape), points)

    def _refine(self, rng: np.random.Generator, points: np.ndarray, score: Score) -> np.ndarray:
        """Evolve the most promising points on the surrogate alone. Returns all that it saw, best first."""
        scores = score(points)
        for _ in range(INNER_GENERATIONS):
            # Equal scores are copies of one configuration.
            distinct = np.unique(-scores, return_index=True)[1]
            ranked = points[distinct[:INNER_POPULATION]]
            offspring = self.space.snap(self._breed(rng, ranked, ranked, ranked))
            points, scores = np.vstack([points, offspring]), np.append(scores, score(offspring))
        return points[np.unique(-scores, return_index=True)[1]]

    def _score(self, rng: np.random.Generator) -> Score | None:
        """How much snapped points promise for their cost. None while too little is known to tell."""
        model = None if self.queue or len(self.lineages) >= self.space.size else self._model(rng)
        if model and self.progress.finished >= WIDE_FROM and self.progress.asked % WIDE_EVERY == 0:
            model.whole_front = True
        return model and model.score

    def _model(self, rng: np.random.Generator) -> Model | None:
        finished = self._finished()
        if len(self.lineages) < self._start_count or sum(lineage.loss < math.inf for lineage in finished) < 3:
            return None
        known = self._remembered(rng, finished)
        running = [self.lineages[trial.values].point for trial in self.pending.values()][-MAX_OBSERVATIONS:]
        refit = self.progress.asked % (1 + len(known) // 25) == 0
        points = np.reshape(running, (-1, len(self.space)))
        return Model(self.space, self.goal, known, points, self._rungs(known), self.fits, refit)

    def _rungs(self, known: list[Lineage]) -> list[int]:
        return (
            self.training.rungs if self.training else sorted({x.epochs for x in known if x.loss < math.inf})
        )

    def _remembered(self, rng: np.random.Generator, finished: list[Lineage]) -> list[Lineage]:
        """The best, the latest and a sample of the rest, shuffled so that any part is a fair one."""
        if len(finished) <= MAX_OBSERVATIONS // 2:
            return finished
        priority = dict(zip(finished, rng.random(len(finished)).tolist(), strict=True))
        best = self._ranked(finished, "de", MAX_OBSERVATIONS // 3)[: MAX_OBSERVATIONS // 3]
        for lineage in best + finished[-MAX_OBSERVATIONS // 5 :]:
            priority[lineage] -= 1
        priority[best[0]] = -3
        return sorted(finished, key=priority.__getitem__)[:MAX_OBSERVATIONS]

    def _overdue(self, paused: list[Lineage]) -> Lineage | None:
        """The best at a rung that too few have left, whatever the surrogate expects of it."""
        reached = Counter(lineage.epochs for lineage in self._finished()) if paused else Counter()
        for rung in sorted({lineage.epochs for lineage in paused}, reverse=True):
            left = sum(count for epochs, count in reached.items() if epochs > rung)
            left += sum((trial.epochs or 0) > rung for trial in self.pending.values())
            if reached[rung] >= PATIENCE * (left + 1):
                return self._ranked([x for x in paused if x.epochs == rung], "de")[0]
        return None

    def _last_promotion(self) -> Suggestion | None:
        """In a space that has run out, the best still trains to the end."""
        best = next(iter(self._ranked(self._finished(), "de", 1)), None)
        if best and not self.pending and best.epochs < self.base and self._next_total(best):
            return self._continuation(best, "de", None)
        return None

    def _deserves_more(self, member: Lineage) -> bool:
        if not self._next_total(member) or (member.stalled and member.epochs > self.base):
            return False
        # Without DE there is no better use for a member's turn.
        if not self.settings.population:
            return True
        feasible = [x for x in self._finished() if not self.goal.violation(x.measures())]
        return member in feasible and leads(member, feasible, min(member.epochs, self.base))
