"""The elite exchange, as a Tune callback."""

import logging
from collections.abc import Callable
from typing import Any

from ray.tune import Callback

from .searcher import DifferentialEvolution

logger = logging.getLogger(__name__)


class EliteExchange(Callback):
    """Swaps the best of the DE population with the best Nadam member.

    Args:
        searcher: The searcher that the Tuner was given.
        every: The generations' worth of trials that finish between exchanges.
        on_exchange: Called with the JSON-safe record of each exchange.

    >>> callbacks = [EliteExchange(DifferentialEvolution(), every=2)]  # for tune.RunConfig
    """

    def __init__(
        self,
        searcher: DifferentialEvolution,
        every: int = 2,
        on_exchange: Callable[[dict[str, Any]], object] | None = None,
    ) -> None:
        if not isinstance(searcher, DifferentialEvolution):
            raise TypeError(f"Give EliteExchange the DifferentialEvolution, not a {type(searcher).__name__}.")
        if not isinstance(every, int) or every < 1:
            raise ValueError(f"every counts generations, so it must be a whole number from 1, not {every!r}.")
        self._searcher = searcher
        self._every = every
        self._on_exchange = on_exchange

    @property
    def exchanges(self) -> list[dict[str, Any]]:
        """The record of every exchange so far. They are saved and restored with the searcher."""
        return self._searcher.exchanges

    def exchange_if_due(self) -> dict[str, Any] | None:
        """Make the exchange that has fallen due, if one has, and return its record."""
        record = self._searcher.exchange(self._every)
        if record:
            logger.info("Elite exchange: %s", record)
            if self._on_exchange:
                self._on_exchange(record)
        return record

    def replay(self, record: dict[str, Any]) -> None:
        """Repeat an exchange of an earlier attempt, without calling `on_exchange`."""
        self._searcher.replay_exchange(record)

    def _hook(self, *args: Any, **info: Any) -> None:
        self.exchange_if_due()

    # Tune tells the searcher of a trial's end before its callbacks. A step also follows a restore.
    on_trial_complete = on_trial_error = on_step_begin = _hook
