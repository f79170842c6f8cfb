"""The searcher of experiments whose candidates are fixed by their ids."""

from collections.abc import Callable
from typing import Any

from ray.tune.search import Searcher


class Listed(Searcher):
    """Suggests the config that belongs to each id."""

    def __init__(self, config_of: Callable[[str], dict[str, Any]]) -> None:
        super().__init__(metric="loss", mode="min")
        self._config_of = config_of

    def suggest(self, trial_id: str) -> dict[str, Any]:
        return self._config_of(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """It learns nothing."""
