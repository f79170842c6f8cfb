"""What a run may still spend."""

import time

from ..store.status import Limits

# Kept back from the budget, for ending Ray and printing the result.
_SHUTDOWN_SECONDS = 1.0


class Budget:
    """Counts time from the start of the user's command, and stands still while the run is queued."""

    def __init__(self, limits: Limits, spent: float) -> None:
        self.limits = limits
        # Whether the user has asked the run to stop.
        self.stopping = False
        self._zero = time.monotonic() - spent
        self._paused_at: float | None = None

    @property
    def paused(self) -> bool:
        return self._paused_at is not None

    def spent(self) -> float:
        return (self._paused_at or time.monotonic()) - self._zero

    def seconds_left(self) -> float | None:
        budget = self.limits.budget
        return None if budget is None else max(0.0, budget - self.spent() - _SHUTDOWN_SECONDS)

    def pause(self, seconds_ago: float) -> None:
        self._paused_at = time.monotonic() - seconds_ago

    def carry_on(self) -> None:
        self._zero, self._paused_at = time.monotonic() - self.spent(), None


def seconds_since(began: float, at_least: float = 0.0) -> float:
    """The age of the user's command. The bounds allow for a cluster whose clock differs from theirs."""
    return min(max(time.time() - began, at_least), at_least + 30)
