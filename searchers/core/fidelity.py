"""Results after different amounts of training, as one set of observations for the surrogate.

Training is one more input of the surrogate, which so learns how much an early loss says of the last.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .lineage import Lineage
from .training import REDUCTION
from .warps import Warp, WarpMaker, loss_warp


@dataclass(frozen=True)
class Observations:
    points: np.ndarray
    # From 0 at the least training that was judged; `full` is that of a whole training.
    fidelity: np.ndarray
    full: float
    # Warped and standardised, less the gain that training brings to all alike.
    targets: np.ndarray
    # How many trials each is the mean of.
    runs: np.ndarray
    # From a number reported after a whole training to its target.
    warp: Warp


def observe(
    lineages: Sequence[Lineage],
    rungs: Sequence[int],
    limit: int,
    measure: int = 0,
    make_warp: WarpMaker = loss_warp,
) -> Observations:
    """About `limit` rows of one measure: each lineage at the last rung that it reached, and the one before.

    A failure counts as the worst result of a whole training.
    """
    rows: list[tuple[np.ndarray, int, float, int]] = []
    pairs: list[list[int]] = [[] for _ in rungs]
    for lineage in lineages:
        if len(rows) >= limit:
            break
        curve = lineage.curve(measure)
        rung = max(bisect_right(rungs, lineage.epochs) - 1, 0)
        value = curve.get(rungs[rung], curve.get(lineage.epochs, math.inf))
        if value == math.inf:
            rung = len(rungs) - 1
        elif rung and (earlier := curve.get(rungs[rung - 1], math.inf)) < math.inf:
            pairs[rung].append(len(rows))
            rows.append((lineage.point, rung - 1, earlier, 1))
        rows.append((lineage.point, rung, value, 1 + len(lineage.repeats)))
    points, levels, values, runs = map(np.array, zip(*rows, strict=True))
    finite = np.isfinite(values)
    warp, worst = make_warp(values[finite] if finite.any() else np.zeros(1))
    targets = warp(np.where(finite, values, worst))
    if not np.ptp(targets):
        targets += ~finite
    # Only good lineages reach high rungs, so the gain is measured within lineages and not between rungs.
    steps = np.diff(targets)
    gains = np.cumsum([steps[first].mean() if first else 0 for first in pairs])
    targets += gains[-1] - gains[levels]
    centre, spread = targets.mean(), targets.std() or 1.0
    # Curves flatten, so late epochs lie closer together than early ones.
    fidelity = (1 - np.sqrt(rungs[0] / np.array(rungs))) / 2
    return Observations(
        points,
        fidelity[levels],
        fidelity[-1],
        (targets - centre) / spread,
        runs,
        lambda reported: (warp(reported) - centre) / spread,
    )


def leads(lineage: Lineage, others: Sequence[Lineage], epochs: int) -> bool:
    """Whether it is in the best third of those that have had this much training, compared at it."""
    losses = np.array([other.losses[epochs] for other in others if epochs in other.losses])
    return bool((losses < lineage.losses.get(epochs, math.inf)).sum() < len(losses) // REDUCTION)
