"""Differential evolution that breeds many offspring and trains only the most promising one."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from . import operators
from .evolution import Evolution
from .fidelity import leaders, projected_losses
from .lineage import Candidate, Lineage
from .surrogate import Surrogate, fit_kernel, standardise

STARTS = 8
BROOD = 128
INNER_POPULATION = 48
INNER_GENERATIONS = 6
RESET = 0.05
# The surrogate's cost is cubic, so it reads at most this many results.
MEMORY = 200
# Expected improvement is divided by the predicted cost to this power.
COST_POWER = 0.5
# Of those waiting at a rung, only the best few keep their weights.
WAITING = 6

Score = Callable[[np.ndarray], np.ndarray]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


class ScreenedEvolution(Evolution):
    """An offspring challenges the worst member, so the DE population is the best that DE has found."""

    def ask(self, id: str) -> Candidate | None:
        # Threads only slow matrices this small, and would compete with the trials.
        with _thread_pools().limit(limits=1, user_api="blas"):
            return super().ask(id)

    def _de_work(self, rng: np.random.Generator) -> Candidate | None:
        if not self.settings.population:
            return None
        if not self.queue and (earned := self._promotions()):
            return self._continuation(earned[0], "de", None)
        members = sorted((m for m in self.members["de"] if m), key=lambda m: self._standing(m, "de"))
        if not (score := self._score(rng)):
            return self._fresh(rng, self._starts(rng), "de", None) or self._last_promotion()
        parents = np.array([member.point for member in members or self._finished()])
        archive = self._finished()[-MEMORY:]
        donors = np.array([lineage.point for lineage in archive])
        brood = self._breed(rng, parents[rng.integers(len(parents), size=BROOD)], parents, donors)
        points = self.space.snap(np.vstack([brood, rng.random(brood.shape)]))
        return self._fresh(rng, self._refine(rng, points, score), "de", None) or self._last_promotion()

    def _nadam_work(self, rng: np.random.Generator) -> Candidate | None:
        if not (idle := self._idle_slots()):
            return None
        members = self.members["nadam"]
        living = {slot: member for slot in idle if (member := members[slot]) and member.loss < math.inf}
        for slot, member in living.items():
            if not self.queue and self._deserves_more(member):
                return self._continuation(member, "nadam", slot)
        vacant = [slot for slot in idle if slot not in living]
        score = self._score(rng)
        if vacant or not score:
            points = self._starts(rng)
            if score:
                points = self._refine(rng, self.space.snap(rng.random((BROOD, len(self.space)))), score)
            return self._fresh(rng, points, "nadam", (vacant or idle)[0])
        slots = rng.choice(list(living), 2 * BROOD)
        centres = np.array([living[slot].point for slot in slots])
        spread = rng.uniform(0.02, 0.25, (len(slots), 1))
        points = self.space.snap(operators.small_steps(rng, centres, spread, self.space.unordered))
        order = np.argsort(-score(points))
        best = next((i for i in order if self.space.values(points[i]) not in self.lineages), order[0])
        return self._fresh(rng, [points[best]], "nadam", int(slots[best]))

    def _starts(self, rng: np.random.Generator) -> np.ndarray:
        shared = np.random.default_rng([self.progress.seed, self.progress.replayed, 0])
        return operators.latin_hypercube(shared, STARTS, len(self.space))

    def _finished(self) -> list[Lineage]:
        return [lineage for lineage in self.lineages.values() if lineage.epochs]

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
        return np.where(rng.random(points.shape) < RESET, rng.random(points.shape), points)

    def _refine(self, rng: np.random.Generator, points: np.ndarray, score: Score) -> np.ndarray:
        """Evolve the most promising points on the surrogate alone. Returns all that it saw, best first."""
        scores = score(points)
        for _ in range(INNER_GENERATIONS):
            # Equal scores are copies of one configuration.
            distinct = np.unique(-scores, return_index=True)[1]
            ranked = points[distinct[:INNER_POPULATION]]
            brood = self.space.snap(self._breed(rng, ranked, ranked, ranked))
            points, scores = np.vstack([points, brood]), np.append(scores, score(brood))
        return points[np.unique(-scores, return_index=True)[1]]

    def _score(self, rng: np.random.Generator) -> Score | None:
        """How much snapped points promise for their cost. None while too little is known to tell."""
        if self.queue or not STARTS <= len(self.lineages) < self.space.size:
            return None
        finished = self._finished()
        if sum(lineage.loss < math.inf for lineage in finished) < 3:
            return None
        losses = projected_losses(finished, self.base)
        kept = _remembered(rng, losses)
        known = [finished[i] for i in kept]
        space, targets = self.space, standardise(losses[kept])
        features = space.features(np.array([lineage.point for lineage in known]))
        if not self.fit or self.progress.asked % (1 + len(known) // 25) == 0:
            steps = 6 if self.fit else 12
            self.fit = fit_kernel(features, space.feature_groups, targets, self.fit, steps)
        running = [lineage.point for lineage in self.lineages.values() if not lineage.epochs][-MEMORY:]
        running = space.features(np.reshape(running, (-1, len(space))))
        surrogate = Surrogate(features, space.feature_groups, targets, running, self.fit)
        slopes = _cost_slopes(features, np.array([lineage.cost or math.nan for lineage in known]))

        def score(points: np.ndarray) -> np.ndarray:
            features = space.features(points)
            return surrogate.promise(features) - COST_POWER * (features @ slopes)

        return score

    def _promotions(self) -> list[Lineage]:
        """Those that have earned their next rung, from the highest rung down and best first."""
        busy, earned = self._busy(), []
        for rung in reversed(self.training.rungs[:-1] if self.training else []):
            ahead = leaders(self._finished(), rung)
            earned += [lineage for lineage in self._waiting(rung) if lineage in ahead and lineage not in busy]
        return earned

    def _last_promotion(self) -> Candidate | None:
        """In a space that has run out, the best still trains to the end."""
        best = min(self._finished(), key=lambda lineage: self._standing(lineage, "de"), default=None)
        if best and not self.pending and best.epochs < self.base and self._next_total(best):
            return self._continuation(best, "de", None)
        return None

    def _waiting(self, rung: int) -> list[Lineage]:
        paused = [x for x in self.lineages.values() if x.epochs == rung and x.id and x.loss < math.inf]
        return sorted(paused, key=lambda lineage: lineage.loss)[:WAITING]

    def _contenders(self) -> list[Lineage]:
        rungs = self.training.rungs[:-1] if self.training else []
        return [lineage for rung in rungs for lineage in self._waiting(rung)]

    def _deserves_more(self, member: Lineage) -> bool:
        if not self._next_total(member):
            return False
        if not self.settings.population:
            return not member.stalled
        if member.epochs >= self.base and member.stalled:
            return False
        return member in leaders(self._finished(), min(member.epochs, self.base))


def _remembered(rng: np.random.Generator, losses: np.ndarray) -> np.ndarray:
    """The positions of the best results, the latest ones and a sample of the rest."""
    if len(losses) <= MEMORY:
        return np.arange(len(losses))
    priority = rng.random(len(losses))
    priority[np.argsort(losses)[: MEMORY // 2]] = priority[-MEMORY // 5 :] = -1
    return np.argsort(priority)[:MEMORY]


def _cost_slopes(features: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Ridge regression of the log cost. All zero where no costs are known."""
    known = np.isfinite(costs)
    if not known.any():
        return np.zeros(features.shape[1])
    centred = features[known] - features[known].mean(axis=0)
    return np.linalg.solve(
        centred.T @ centred + 0.3 * np.eye(centred.shape[1]), centred.T @ np.log(costs[known])
    )
