"""What the results of all kinds of run have in common."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

# By the names in METRICS. One that is undefined for the rows is None.
Scores = dict[str, Any]
METRICS = {"rmse": "RMSE", "mae": "MAE", "mse": "MSE", "r2": "R²", "mape": "MAPE %"}


class ResultTable(NamedTuple):
    """Shown in the terminal and in the report alike."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]


class Result(BaseModel):
    """What `evotune best` shows. Its fields are the keys of that JSON document."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    # None until a candidate has been trained.
    config: dict[str, Any] | None = None

    @classmethod
    def of(cls, document: Mapping[str, Any]) -> Self | None:
        """From `run.best()`. None if the run has stored no result."""
        return cls.model_validate(document) if "headline" in document else None

    @property
    def provisional(self) -> bool:
        """Whether it only stands in until the run delivers its model."""
        return False

    def headline(self) -> list[str]:
        return []

    def tables(self) -> list[ResultTable]:
        return []

    def to_json(self) -> dict[str, Any]:
        """With its words and tables, so that a query can print it without knowing its kind."""
        tables = [table._asdict() for table in self.tables()]
        return {**self.model_dump(), "headline": self.headline(), "tables": tables}


class SeriesResult(Result):
    target: str
    unit: str | None
    # What the reader chose and repaired.
    notes: list[str]
    validation: Scores | None = None
    test: Scores | None = None


def best_baseline(baselines: Mapping[str, Scores]) -> str:
    return min(baselines, key=lambda name: baselines[name]["mse"])
