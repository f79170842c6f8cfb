"""A surrogate for each objective and constraint, and what they together expect of a trial."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from .acquisition import cost_slopes, log_hypervolume_improvement, log_improvement, log_probability_within
from .fidelity import Observations, observe
from .goal import Goal
from .lineage import Lineage, points_of
from .pareto import front, open_boxes
from .space import Space
from .surrogate import Surrogate, fit_kernel
from .warps import constraint_warp, loss_warp, trade_off_warp

# A surrogate's cost is cubic, so it reads at most this many results.
MAX_OBSERVATIONS = 200
# Expected improvement is divided by the predicted cost to this power.
COST_POWER = 0.5
# Steps that fit a kernel from its prior, and from an earlier fit.
FIRST_FIT_STEPS, REFIT_STEPS = 12, 6
# Hypervolume is counted to this many standard deviations beyond the reference losses.
REFERENCE_MARGIN = 0.1
# The median configuration's losses are estimated at this many random points.
MEDIAN_POINTS = 64


class Model:
    """Scores snapped points by what they promise for their cost.

    `fits` holds each surrogate's kernel parameters. They are fitted in place if missing or on `refit`.
    `zoom` maps points to the coordinates of a local model. Set `whole_front` to value a front's ends too.
    """

    def __init__(
        self,
        space: Space,
        goal: Goal,
        known: Sequence[Lineage],
        running: np.ndarray,
        rungs: Sequence[int],
        fits: list[list[float]],
        refit: bool,
        zoom: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self._space, self._goal, self._zoom = space, goal, zoom
        self._known, self._running, self._rungs = known, running, rungs
        warps = [loss_warp] if goal.objectives == 1 else [trade_off_warp] * goal.objectives
        warps += [constraint_warp(*bounds) for bounds in goal.bounds.values()]
        observed = [observe(known, rungs, MAX_OBSERVATIONS, i, warp) for i, warp in enumerate(warps)]
        self._full = observed[0].full
        self._surrogates = [self._fit(*each, running, refit) for each in zip(observed, fits, strict=True)]
        self._bounds = [
            rows.warp(np.array(bounds))
            for rows, bounds in zip(observed[goal.objectives :], goal.bounds.values(), strict=True)
        ]
        self.whole_front = False

    def expected_loss(self, points: np.ndarray) -> np.ndarray:
        """The first objective after a whole training, warped, plus a penalty for doubtful feasibility."""
        inputs = self._inputs(points)
        return self._losses(inputs)[0, :, 0] - self._log_feasibility(inputs)

    def score(self, points: np.ndarray) -> np.ndarray:
        """The logarithm of the expected feasible improvement, for its cost."""
        inputs = self._inputs(points)
        score = self._log_feasibility(inputs) - COST_POWER * (inputs @ self._cost_slopes)
        if not len(self._incumbents):
            return score
        mean, spread = self._losses(inputs)
        if self._goal.objectives == 1:
            return score + log_improvement(self._incumbents.min(), mean[:, 0], spread[:, 0])
        return score + log_hypervolume_improvement(*self._boxes, mean, spread)

    @cached_property
    def _cost_slopes(self) -> np.ndarray:
        costs = np.array([lineage.cost or math.nan for lineage in self._known])
        return cost_slopes(self._inputs(points_of(self._known)), costs)

    @cached_property
    def _incumbents(self) -> np.ndarray:
        """The predicted losses of the feasible trials. Noise makes the best observed ones lucky."""
        furthest = min(max(x.epochs for x in self._known if x.loss < math.inf), self._rungs[-1])
        feasible = [
            x.point for x in self._known if x.epochs >= furthest and not self._goal.violation(x.measures())
        ]
        hopeful = self._running[self._log_feasibility(self._inputs(self._running)) > math.log(0.5)]
        return self._losses(self._inputs(np.vstack([*feasible, hopeful])))[0]

    @cached_property
    def _boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """Hypervolume counts up to the median configuration's losses, as few want a worse trade-off."""
        anywhere = self._space.snap(np.random.default_rng(0).random((MEDIAN_POINTS, len(self._space))))
        reference = np.median(self._losses(self._inputs(anywhere))[0], axis=0) + REFERENCE_MARGIN
        if self.whole_front or not (self._incumbents < reference).all(axis=1).any():
            worst = self._incumbents[front(self._incumbents)].max(axis=0)
            reference = np.maximum(reference, worst + REFERENCE_MARGIN)
        return open_boxes(self._incumbents, reference)

    def _inputs(self, points: np.ndarray, fidelity: np.ndarray | None = None) -> np.ndarray:
        fidelity = np.full(len(points), self._full) if fidelity is None else fidelity
        return np.column_stack(
            [self._space.features(points, self._zoom(points) if self._zoom else points), fidelity]
        )

    def _fit(self, rows: Observations, fit: list[float], running: np.ndarray, refit: bool) -> Surrogate:
        features = self._inputs(rows.points, rows.fidelity)
        groups = np.append(self._space.feature_groups, self._space.feature_groups[-1] + 1)
        if self._zoom:
            # Zoomed coordinates are scaled alike already, so they share one length scale.
            groups = np.maximum(groups - max((~self._space.unordered).sum() - 1, 0), 0)
        # A trend seen after little training would be trusted after much, and slow starters never found.
        trending = self._full == 0
        if refit or not fit:
            steps = REFIT_STEPS if fit else FIRST_FIT_STEPS
            fit[:] = fit_kernel(features, groups, rows.targets, fit, steps, trending, rows.runs)
        return Surrogate(features, groups, rows.targets, self._inputs(running), fit, trending, rows.runs)

    def _losses(self, inputs: np.ndarray) -> np.ndarray:
        """Means and standard deviations."""
        return np.stack([each.predict(inputs) for each in self._surrogates[: self._goal.objectives]], axis=-1)

    def _log_feasibility(self, inputs: np.ndarray) -> np.ndarray:
        total = np.zeros(len(inputs))
        for surrogate, (low, high) in zip(
            self._surrogates[self._goal.objectives :], self._bounds, strict=True
        ):
            total += log_probability_within(low, high, *surrogate.predict(inputs))
        return total
