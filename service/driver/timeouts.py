"""How long a trial may run."""

import math

from .budget import Budget
from .cohorts import Cohort, Cohorts

# By default a trial is ended only once the run waits for nothing else, and only if it has run this many
# times as long as the longest that finished.
_PATIENCE = 10
# The least that it gets: when time is up or the user has asked to stop, and when nobody is in a hurry.
_HURRIED_SECONDS, _UNHURRIED_SECONDS = 20.0, 60.0


class Timeouts:
    def __init__(self, stated: float | None, cohorts: Cohorts, budget: Budget, longest: float | None) -> None:
        """`stated` is for one candidate. `longest` is the most seconds that an earlier attempt's took."""
        self._stated, self._cohorts, self._budget, self._longest = stated, cohorts, budget, longest

    def note_finished(self, seconds: float) -> None:
        self._longest = max(self._longest or 0.0, seconds)

    def is_suspect(self, seconds: float) -> bool:
        """Whether a trial of this age would be ended by default, if the run had nothing else to do."""
        return self._longest is not None and seconds > max(_PATIENCE * self._longest, _UNHURRIED_SECONDS)

    def verdict(self, cohort: Cohort, seconds: float, waited_for: bool) -> str | None:
        """Why a trial of this age must end, if it must. `waited_for` says that no other work is left."""
        if not cohort.candidates:
            return None  # No finished trial says how long a closing step should take.
        if self._stated and seconds > self._stated * len(cohort.candidates):
            return f"It ran for longer than the trial timeout of {self._stated:g} s."
        if seconds > _HURRIED_SECONDS and seconds > self._default(waited_for):
            return "It ran far longer than any finished trial, and the run was waiting to end."
        return None

    def _default(self, waited_for: bool) -> float:
        budget = self._budget
        if self._longest is not None:
            usual = _PATIENCE * self._longest
            if self._cohorts.is_over():
                return usual
            return max(usual, _UNHURRIED_SECONDS) if waited_for and not self._stated else math.inf
        if budget.stopping:
            return _UNHURRIED_SECONDS
        # With nothing finished, the budget is the only hint of how long a trial should take.
        if budget.seconds_left() == 0 and not self._stated:
            return max(_PATIENCE * (budget.limits.budget or 0), _UNHURRIED_SECONDS)
        return math.inf
