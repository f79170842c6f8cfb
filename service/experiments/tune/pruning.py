"""Which candidates to stop early: successive halving, against all that came before."""

import math
import statistics
from bisect import insort
from collections import defaultdict
from itertools import combinations

from ...records import Candidate

# Candidates are compared after 2, 4, 8... rounds, between these shares of a whole training. Earlier
# losses say too little, and stopping later saves too little. Chosen on LCBench.
FIRST_SHARE, LAST_SHARE = 1 / 32, 2 / 3
# One in this many goes on from each comparison.
REDUCTION = 3
# The fewest earlier candidates that make a comparison.
MIN_PEERS = 3
# This many of the best whole trainings show whether a round's losses foretell the last.
WITNESSES = 8


class Pruner:
    def __init__(self) -> None:
        # By the logarithm of the round, in order.
        self._losses: dict[int, list[float]] = defaultdict(list)
        self._lengths: list[int] = []
        self._witnesses: list[Candidate] = []

    @property
    def usual_rounds(self) -> float:
        """Of the latest candidates that ran to their end."""
        return statistics.median(self._lengths[-9:] or [0])

    def record(self, candidate: Candidate) -> None:
        if candidate.status == "finished" and "rungs" in candidate.details:
            self._lengths.append(candidate.details["rounds"])
        if candidate.eligible:
            self._witnesses = sorted([*self._witnesses, candidate], key=lambda each: each.rank)[:WITNESSES]
        if candidate.details.get("feasible", True):
            for rung, loss in enumerate(_rungs(candidate)):
                insort(self._losses[rung], loss)

    def bars(self, leader: Candidate) -> dict[int, float]:
        """By round, the loss to reach. Keeping up with the leader, or passing its result, is enough."""
        rounds, pace = self.usual_rounds, dict(enumerate(_rungs(leader)))
        return {
            2**rung: max(losses[len(losses) // REDUCTION], pace.get(rung, -math.inf), leader.rank)
            for rung, losses in self._losses.items()
            if len(losses) >= MIN_PEERS
            and max(2, FIRST_SHARE * rounds) <= 2**rung <= LAST_SHARE * rounds
            and self._foretells(rung)
        }

    def _foretells(self, rung: int) -> bool:
        """Not where those that learn fastest end worst, as in boosting with a rate that overfits."""
        known = [(losses[rung], each.rank) for each in self._witnesses if len(losses := _rungs(each)) > rung]
        agreements = [(a - b) * (x - y) for (a, x), (b, y) in combinations(known, 2)]
        return sum(each > 0 for each in agreements) >= sum(each < 0 for each in agreements)


def _rungs(candidate: Candidate) -> list[float]:
    """The journal holds infinity as null."""
    return [math.inf if loss is None else loss for loss in candidate.details.get("rungs", ())]
