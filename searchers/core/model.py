"""A surrogate for each objective and constraint, and what they together expect of a trial."""

import math
from collections.abc import Sequence

import numpy as np

from .acquisition import cost_slopes, log_hypervolume_improvement, log_improvement, log_probability_within
from .fidelity import Observations, observe
from .goal import Goal
from .lineage import Lineage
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
# Hypervolume is counted to this many standard deviations beyond the front's worst losses.
REFERENCE_MARGIN = 0.1


class Model:
    """Scores snapped points by what they promise for their cost.

    `fits` holds each surrogate's kernel parameters. They are fitted in place if missing or on `refit`.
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
    ) -> None:
        self._space, self._objectives = space, goal.objectives
        warps = [loss_warp] if goal.objectives == 1 else [trade_off_warp] * goal.objectives
        warps += [constraint_warp(*bounds) for bounds in goal.bounds.values()]
        observed = [observe(known, rungs, MAX_OBSERVATIONS, i, warp) for i, warp in enumerate(warps)]
        self._full = observed[0].full
        self._surrogates = [self._fit(*each, running, refit) for each in zip(observed, fits, strict=True)]
        self._bounds = [
            rows.warp(np.array(bounds))
            for rows, bounds in zip(observed[goal.objectives :], goal.bounds.values(), strict=True)
        ]
        costs = np.array([lineage.cost or math.nan for lineage in known])
        self._slopes = cost_slopes(self._inputs(np.array([lineage.point for lineage in known])), costs)

        furthest = min(max(lineage.epochs for lineage in known if lineage.loss < math.inf), rungs[-1])
        feasible = [x.point for x in known if x.epochs >= furthest and not goal.violation(x.measures())]
        hopeful = running[self._log_feasibility(self._inputs(running)) > math.log(0.5)]
        # Noise makes the best observations lucky ones, so the incumbents are the best predictions.
        self._incumbents = self.predict(np.vstack([*feasible, hopeful]))
        if goal.objectives > 1 and len(self._incumbents):
            reference = self._incumbents[front(self._incumbents)].max(axis=0) + REFERENCE_MARGIN
            self._boxes = open_boxes(self._incumbents, reference)

    def predict(self, points: np.ndarray) -> np.ndarray:
        """The expected losses after a whole training, warped, with one column an objective."""
        return self._losses(self._inputs(points))[0]

    def score(self, points: np.ndarray) -> np.ndarray:
        inputs = self._inputs(points)
        score = self._log_feasibility(inputs) - COST_POWER * (inputs @ self._slopes)
        if not len(self._incumbents):
            return score
        mean, spread = self._losses(inputs)
        if self._objectives == 1:
            return score + log_improvement(self._incumbents.min(), mean[:, 0], spread[:, 0])
        return score + log_hypervolume_improvement(*self._boxes, mean, spread)

    def _inputs(self, points: np.ndarray, fidelity: np.ndarray | None = None) -> np.ndarray:
        fidelity = np.full(len(points), self._full) if fidelity is None else fidelity
        return np.column_stack([self._space.features(points), fidelity])

    def _fit(self, rows: Observations, fit: list[float], running: np.ndarray, refit: bool) -> Surrogate:
        features = self._inputs(rows.points, rows.fidelity)
        groups = np.append(self._space.feature_groups, self._space.feature_groups[-1] + 1)
        # A trend seen after little training would be trusted after much, and slow starters never found.
        trending = self._full == 0
        if refit or not fit:
            steps = REFIT_STEPS if fit else FIRST_FIT_STEPS
            fit[:] = fit_kernel(features, groups, rows.targets, fit, steps, trending, rows.runs)
        return Surrogate(features, groups, rows.targets, self._inputs(running), fit, trending, rows.runs)

    def _losses(self, inputs: np.ndarray) -> np.ndarray:
        """Means and standard deviations."""
        return np.stack([each.predict(inputs) for each in self._surrogates[: self._objectives]], axis=-1)

    def _log_feasibility(self, inputs: np.ndarray) -> np.ndarray:
        total = np.zeros(len(inputs))
        for surrogate, (low, high) in zip(self._surrogates[self._objectives :], self._bounds, strict=True):
            total += log_probability_within(low, high, *surrogate.predict(inputs))
        return total
