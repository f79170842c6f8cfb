"""Results after different amounts of training, as one set of observations for the surrogate.

Training is one more input of the surrogate, which so learns how much an early loss says of the last.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .lineage import Lineage
from .surrogate import standardise
from .training import REDUCTION


@dataclass(frozen=True)
class Observations:
    points: np.ndarray
    # From 0 at the least training that was judged; `full` is that of a whole training.
    fidelity: np.ndarray
    full: float
    # Standardised losses, less the gain that training brings to all alike.
    targets: np.ndarray


def observe(lineages: Sequence[Lineage], rungs: Sequence[int], limit: int) -> Observations:
    """At most `limit` rows: each lineage at the last rung that it reached, and at the one before.

    A failure counts as the worst result of a whole training.
    """
    rows: list[tuple[np.ndarray, int, float]] = []
    pairs: list[list[int]] = [[] for _ in rungs]
    for lineage in lineages:
        if len(rows) >= limit:
            break
        rung = max(bisect_right(rungs, lineage.epochs) - 1, 0)
        loss = lineage.losses.get(rungs[rung], lineage.loss)
        if loss == math.inf:
            rung = len(rungs) - 1
        elif rung and (earlier := lineage.losses.get(rungs[rung - 1], math.inf)) < math.inf:
            pairs[rung].append(len(rows))
            rows.append((lineage.point, rung - 1, earlier))
        rows.append((lineage.point, rung, loss))
    points, levels, losses = map(np.array, zip(*rows, strict=True))
    targets = standardise(losses)
    # Only good lineages reach high rungs, so the gain is measured within lineages and not between rungs.
    steps = np.diff(targets)
    targets -= np.cumsum([steps[first].mean() if first else 0 for first in pairs])[levels]
    # Curves flatten, so late epochs lie closer together than early ones.
    fidelity = (1 - np.sqrt(rungs[0] / np.array(rungs))) / 2
    return Observations(
        points, fidelity[levels], fidelity[-1], (targets - targets.mean()) / (targets.std() or 1.0)
    )


def leads(lineage: Lineage, others: Sequence[Lineage], epochs: int) -> bool:
    """Whether it is in the best third of those that have had this much training, compared at it."""
    losses = np.array([other.losses[epochs] for other in others if epochs in other.losses])
    return bool((losses < lineage.losses.get(epochs, math.inf)).sum() < len(losses) // REDUCTION)
