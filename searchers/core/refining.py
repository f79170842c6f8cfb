"""The screened form in full: the Nadam population refines the elite that an exchange brings it.

One surrogate of the whole space cannot resolve the last steps, or see through a rugged surface. A
refinement draws from a distribution that adapts to results, and screens with a surrogate of its own scale.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .distribution import Distribution
from .evolution import SearchSettings
from .goal import Goal
from .lineage import Lineage, Population, Result, Suggestion, points_of
from .model import Model
from .screened import ScreenedEvolution
from .space import Space, Values

# With no exchange by then, the members refine their own best after this many generations.
FIRST_GENERATIONS = 2
# The share of trials that refine grows with each DE trial that sets no record, and falls with one that does.
SHARE_GAIN, SHARE_LOSS, MAX_SHARE = 0.03, 0.15, 0.9
# Batches' worth of draws that are screened for each trial, and drawn so that enough of them are new.
SCREENED_BATCHES, DRAWN_BATCHES = 3, 12
# The chance that a draw takes another option, times the number of dimensions.
REDRAW_RATE = 0.5
# The local surrogate reads the nearest results: at least, for each free coordinate, and at most.
MIN_NEIGHBOURS, NEIGHBOURS_EACH, MAX_NEIGHBOURS = 20, 8, 100
# Another option counts as this many standard deviations away, as does an elite that is worth a new start.
FAR = 2
# The local surrogate's unit cube is this many standard deviations of its neighbours wide.
ZOOM_WIDTH = 4
# Its kernel is fitted again after this many trials.
REFIT_EVERY = 8
# A refinement ends when its losses lie this much closer than at first, or after so many batches in vain.
CONVERGED, MAX_IDLE_BATCHES = 1e-4, 12
# The next one starts at least this far from where others ended, as a root mean square in the unit cube.
RESTART_DISTANCE = 0.15


@dataclass
class Refinement:
    distribution: Distribution
    # The best configuration that it has seen, and its surrogates' parameters.
    best: Values
    fits: list[list[float]]
    # Those that have finished since the last update.
    batch: list[Values] = field(default_factory=list)
    # From the best to the median loss of its first batch.
    first_gap: float = 0.0
    idle_batches: int = 0


class RefiningEvolution(ScreenedEvolution):
    """Members that can train on do that instead, and with several objectives they take small steps."""

    def __init__(self, space: Space, goal: Goal, settings: SearchSettings, seed: int) -> None:
        super().__init__(space, goal, settings, seed)
        self.refinement: Refinement | None = None
        # Where earlier refinements ended.
        self.refined: list[Values] = []
        self.share = self._least_share = settings.nadam / settings.generation_size
        self._refines = bool(settings.nadam) and not self.training and goal.objectives == 1

    def tell(self, id: str, result: Result) -> None:
        trial = self.pending[id]
        super().tell(id, result)
        if not self._refines or trial.repeat:
            return
        lineage = self.lineages[trial.values]
        if not self.refinement:
            if (
                not self.refined
                and self.progress.finished > FIRST_GENERATIONS * self.settings.generation_size
            ):
                self._start_refinement(self._members("nadam"))
        elif trial.population == "nadam":
            self._learn(self.refinement, lineage)
        elif self.progress.exchanges:
            rivals = [member for member in self._members("de") if member is not lineage]
            best = self._ranked([*rivals, self.lineages[self.refinement.best], lineage], "de")[0]
            share = self.share + (-SHARE_LOSS if best is lineage else SHARE_GAIN)
            self.share = max(min(share, MAX_SHARE), self._least_share)

    def apply_exchange(self, record: dict[str, Any]) -> None:
        super().apply_exchange(record)
        move, refinement = record["to_nadam"], self.refinement
        if not (self._refines and move and (elite := self.lineages.get(tuple(move["values"])))):
            return
        if not refinement:
            self._start_refinement([elite] if self.refined else self._members("nadam"))
        elif self._standing(elite, "de") < self._standing(self.lineages[refinement.best], "de"):
            if self._distances(refinement, elite.point[None])[0] > FAR**2 * len(refinement.distribution.free):
                self._start_refinement([elite])
            else:
                refinement.best = elite.values

    def _emigrants(self, source: Population) -> list[Lineage]:
        """Once an optimum is refined to the end, DE sends its best from elsewhere."""
        if source == "nadam" or self.refinement or not self.refined:
            return super()._emigrants(source)
        finished, ends = self._finished(), points_of([self.lineages[values] for values in self.refined])
        distances = np.sqrt(((points_of(finished)[:, None] - ends) ** 2).mean(axis=2)).min(axis=1)
        elsewhere = [finished[row] for row in np.flatnonzero(distances > RESTART_DISTANCE)]
        return elsewhere or super()._emigrants(source)

    def _start_refinement(self, lineages: list[Lineage]) -> None:
        """Around the best of them."""
        for best in self._ranked(lineages, "de")[:1]:
            if best.loss < math.inf:
                distribution = Distribution.around(self.space, best.point)
                self.refinement = distribution and Refinement(
                    distribution, best.values, [[] for _ in self.fits]
                )

    def _learn(self, refinement: Refinement, lineage: Lineage) -> None:
        refinement.batch.append(lineage.values)
        if self._standing(lineage, "de") < self._standing(self.lineages[refinement.best], "de"):
            refinement.best, refinement.idle_batches = lineage.values, 0
        if len(refinement.batch) < refinement.distribution.batch_size:
            return
        ranked = self._ranked([self.lineages[values] for values in refinement.batch], "de")
        refinement.distribution.update(points_of(ranked))
        refinement.batch, refinement.idle_batches = [], refinement.idle_batches + 1
        gap = abs(ranked[len(ranked) // 2].loss - ranked[0].loss)
        refinement.first_gap = refinement.first_gap or (gap if gap < math.inf else 0.0)
        if gap < CONVERGED * refinement.first_gap or refinement.idle_batches > MAX_IDLE_BATCHES:
            self.refined.append(refinement.best)
            self.refinement = None

    def _nadam_is_due(self) -> bool:
        if not self.refinement:
            return super()._nadam_is_due()
        given = self.progress.given
        return given["nadam"] + 0.5 < self.share * (sum(given.values()) + 1)

    def _nadam_work(self, rng: np.random.Generator) -> Suggestion | None:
        refinement, space = self.refinement, self.space
        if not refinement or self.queue:
            return super()._nadam_work(rng)
        distribution, size = refinement.distribution, refinement.distribution.batch_size
        points = np.tile(self.lineages[refinement.best].point, (DRAWN_BATCHES * size, 1))
        redrawn = space.unordered & (rng.random(points.shape) < REDRAW_RATE / len(space))
        points = space.snap(distribution.sample(rng, np.where(redrawn, rng.random(points.shape), points)))
        points = points[[values not in self.lineages for values in space.values(points)]]
        if len(points) < size or not (model := self._local_model(refinement)):
            return super()._nadam_work(rng)
        points = points[: SCREENED_BATCHES * size]
        ranked = points[model.expected_loss(points).argsort()]
        distribution.drift_towards(ranked)
        return self._fresh(rng, ranked[:1], "nadam", None)

    def _distances(self, refinement: Refinement, points: np.ndarray) -> np.ndarray:
        """Squared, in standard deviations."""
        differing = (points != self.lineages[refinement.best].point)[:, self.space.unordered]
        return (refinement.distribution.whiten(points) ** 2).sum(axis=1) + FAR**2 * differing.sum(axis=1)

    def _local_model(self, refinement: Refinement) -> Model | None:
        distribution, finished = refinement.distribution, self._finished()
        points, free = points_of(finished), distribution.free
        distances = self._distances(refinement, points)
        rows = distances.argsort()[: min(MIN_NEIGHBOURS + NEIGHBOURS_EACH * len(free), MAX_NEIGHBOURS)]
        nearest = [finished[row] for row in rows]
        if all(lineage.loss == math.inf for lineage in nearest):
            return None
        width = ZOOM_WIDTH * math.sqrt(distances[rows].mean() / len(free)) or 1.0

        def zoom(points: np.ndarray) -> np.ndarray:
            zoomed = points.copy()
            zoomed[:, free] = 0.5 + distribution.whiten(points) / width
            return zoomed

        refit = self.progress.given["nadam"] % REFIT_EVERY == 0
        # Draws are random, so running trials need not push them apart.
        return Model(
            self.space, self.goal, nearest, points[:0], self._rungs(nearest), refinement.fits, refit, zoom
        )
