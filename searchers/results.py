"""What trials report, in the core's terms."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .core.goal import Goal, measure
from .core.lineage import Result, Suggestion
from .core.training import Training

# Measures by iteration.
Curve = dict[int, list[float]]


def finished(
    goal: Goal, training: Training | None, trial: Suggestion, result: Mapping[str, Any], reported: Curve
) -> Result:
    """From a trial's last result, which is empty if it failed, and those that came before."""
    if not result:
        return Result(goal.measures(None))
    # The clock counts only where epochs are rationed, so that other searches repeat exactly.
    keys = ("cost", "seconds", "time_total_s") if training and len(training.rungs) > 1 else ("cost",)
    cost = next(
        (result[key] for key in keys if key not in goal.metrics and result.get(key) is not None), None
    )
    cost = float(cost) if isinstance(cost, int | float | np.number) and 0 < cost < math.inf else None
    listed = [] if result.get("curve") is None else result["curve"]
    listed = list(listed) if np.iterable(listed) else []
    last = trial.epochs or result.get("training_iteration") or len(listed)
    curve = _curve(goal, listed, last) | reported
    if trial.epochs:
        return Result(_measures(goal, result), cost, curve)
    # Tune shows a searcher every result but the one on which a trial is stopped.
    pruned = result.get("pruned", "training_iteration" in result and last not in reported)
    if last:
        curve[last] = _measures(goal, result)
    return Result(_measures(goal, result), cost, curve, (last or None) if pruned else None)


def evaluated(goal: Goal, value: Any, pruned: bool, earlier: Sequence[float]) -> Result:
    """From the arguments of `add_evaluated_point`."""
    if value is None and pruned and earlier:
        value = earlier[-1]
    elif value is not None and not isinstance(value, Mapping) and np.size(value) != len(set(goal.names)):
        raise ValueError(f"An evaluated point needs a dict with each of {goal.names}, not {value!r}.")
    result = (
        value if isinstance(value, Mapping) else dict(zip(goal.names, np.array(value).flat, strict=False))
    )
    stopped = len(earlier) if pruned and earlier else None
    return Result(_measures(goal, result), curve=_curve(goal, earlier, len(earlier)), stopped=stopped)


def _measures(goal: Goal, result: Mapping[str, Any]) -> list[float]:
    """A result that lacks one objective is a failure in all."""
    measures = goal.measures(result)
    return goal.measures(None) if math.inf in measures[: goal.objectives] else measures


def _curve(goal: Goal, values: Sequence[Any], last: int) -> Curve:
    """From the first metric after each of the iterations up to `last`."""
    return {
        i: [measure(x, goal.signs[0])] for i, x in zip(range(last, 0, -1), reversed(values), strict=False)
    }
