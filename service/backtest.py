"""A model's scores on a history, beside those of the baselines."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..trainables.baselines import naive_forecasts, skills
from ..trainables.metrics import DECILES, coverage, pinball, scores
from ..trainables.series import Series
from .verdict import verdict


@dataclass(frozen=True)
class Backtest:
    """What `Model.score` found. Scores are over all steps ahead, in the target's units.

    Example:
        found = model.score("oxygen.csv", since="2024-06-01")
        print(found.verdict, found.model["mse"], found.baselines["persistence"]["mse"], found.coverage)
    """

    # The first and the last time that was scored, in ISO form, or their row numbers.
    start: str | int
    end: str | int
    origins: int
    horizon: int
    verdict: str
    model: dict[str, Any]
    baselines: dict[str, dict[str, Any]]
    level: float
    coverage: float

    @classmethod
    def of(cls, table: pd.DataFrame, series: Series, origins: np.ndarray, season: int, level: float) -> Self:
        """`table` is a backtest from those origins, with the deciles."""
        shape = len(origins), len(table) // len(origins)
        truth, forecast, lower, upper = (
            table[name].to_numpy().reshape(shape) for name in ("truth", "forecast", "lower", "upper")
        )
        deciles = table[[f"q{decile}" for decile in DECILES]].to_numpy().reshape(*shape, -1)
        model = {**scores(truth, forecast), "pinball": pinball(truth, deciles)}
        naive = naive_forecasts(series, origins, shape[1], season)
        baselines: dict[str, Any] = {name: scores(truth, each) for name, each in naive.items()}
        tests = skills(series, origins, truth, forecast, naive)
        words = verdict(
            "scored", model["mse"], {name: each["mse"] for name, each in baselines.items()}, tests
        )
        times: Any = table.time[table.truth.notna()]
        start, end = (
            time.isoformat() if series.layout.step else int(time) for time in (times.min(), times.max())
        )
        return cls(start, end, *shape, words, model, baselines, level, coverage(truth, lower, upper))

    def starts_before(self, time: Any) -> bool:
        if isinstance(self.start, int):
            return bool(self.start < time)
        start: Any = pd.Timestamp(self.start)
        return start < time if start.tz and time.tz else start.tz_localize(None) < time.tz_localize(None)
