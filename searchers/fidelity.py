"""Judging configurations that have had different amounts of training."""

import math
from collections.abc import Sequence

import numpy as np

from .lineage import Lineage
from .training import REDUCTION

# How many of those that trained further stand in for the rest of a curve.
WITNESSES = 20


def projected_losses(lineages: Sequence[Lineage], base: int) -> np.ndarray:
    """The loss to expect of each after full training.

    One that stopped early keeps its distance, at that amount of training, from those that went on.
    """
    levels = np.array([min(lineage.epochs, base) for lineage in lineages])
    losses = np.array([lineage.losses.get(base, lineage.loss) for lineage in lineages])
    witnesses: list[int] = []
    for level in np.unique(levels)[::-1].tolist():
        here = np.flatnonzero((levels == level) & np.isfinite(losses))
        gains = [losses[i] - lineages[i].losses.get(level, math.nan) for i in witnesses]
        if gains := [gain for gain in gains if math.isfinite(gain)]:
            losses[here] += np.median(gains)
        witnesses = (witnesses + here.tolist())[-WITNESSES:]
    return losses


def leaders(lineages: Sequence[Lineage], epochs: int) -> list[Lineage]:
    """The best third of those that have had this much training, compared at it, best first."""
    reached = [lineage for lineage in lineages if epochs in lineage.losses]
    return sorted(reached, key=lambda lineage: lineage.losses[epochs])[: (len(reached) + OFFSET) // REDUCTION]


OFFSET = 0
