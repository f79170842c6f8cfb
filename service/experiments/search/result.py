"""A search's result."""

from typing import Any, Literal

from pydantic import BaseModel, computed_field

from ....trainables.names import BASELINES
from ..results import ResultTable, Scores, SeriesResult, best_baseline

# Errors within this share of each other are called level.
LEVEL_WITHIN = 0.02


class Winner(BaseModel):
    id: str
    loss: float
    epochs: int
    population: str


class Coverage(BaseModel):
    level: float
    test: float


class SearchResult(SeriesResult):
    horizon: int
    features: list[str]
    known: list[str]
    space: dict[str, Any]
    winner: Winner | None = None
    finalists: list[str] = []
    # By name, then "validation" and "test".
    baselines: dict[str, dict[str, Scores]] = {}

    # What the delivery found. `forecaster` is "blend", "network" or a baseline's name.
    forecaster: str | None = None
    shares: dict[str, float] | None = None
    networks: int | None = None
    lost_refits: int = 0
    coverage: Coverage | None = None
    rows: dict[str, Any] | None = None
    spikes: int | None = None
    importance: list[dict[str, Any]] | None = None

    @property
    def provisional(self) -> bool:
        return self.test is None

    @property
    def part(self) -> Literal["test", "validation"]:
        """The rows that the verdict rests on."""
        return "test" if self.test else "validation"

    def scores(self, part: str) -> dict[str, Scores]:
        """The model's and each baseline's, where they have been scored on those rows."""
        own = getattr(self, part)
        return {"model": own, **{name: each[part] for name, each in self.baselines.items()}} if own else {}

    @property
    def rival(self) -> str:
        return best_baseline({name: each[self.part] for name, each in self.baselines.items()})

    @computed_field
    @property
    def verdict(self) -> str | None:
        if not (scores := self.scores(self.part)):
            return None
        ours, theirs = scores["model"]["mse"], scores[self.rival]["mse"]
        ratio = ours / theirs if theirs else (float("inf") if ours else 1.0)
        rival = f"the best baseline, {BASELINES[self.rival]}"
        if abs(ratio - 1) <= LEVEL_WITHIN:
            comparison = f"is level with {rival}"
        elif ratio < 1:
            comparison = f"beats {rival}: its MSE is {1 - ratio:.0%} lower"
        else:
            comparison = f"loses to {rival}: its MSE is {ours:.3g} against {theirs:.3g}"
        verdict = f"On the {self.part} rows the model {comparison}."
        if simple := BASELINES.get(self.forecaster or ""):
            return f"No network beat {simple} on the validation rows, so that is the model. {verdict}"
        return verdict

    def headline(self) -> list[str]:
        if not (self.verdict and self.config and self.winner):
            return []
        config = ", ".join(
            f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in self.config.items()
        )
        lines = [self.verdict, f"Best candidate: {config}; {self.winner.epochs} epochs."]
        if self.coverage:
            lines.append(
                f"{self.coverage.level:.0%} intervals covered {self.coverage.test:.0%} of the test values."
            )
        if self.lost_refits:
            lines.append(
                f"{self.lost_refits} refit(s) failed, so their networks are left out. The log says why."
            )
        return lines

    def tables(self) -> list[ResultTable]:
        test = self.scores("test")
        rows = [
            [
                BASELINES.get(name, name),
                scores["rmse"],
                *(test.get(name, {}).get(key) for key in ("rmse", "mae")),
            ]
            for name, scores in self.scores("validation").items()
        ]
        unit = f" in {self.unit}" if self.unit else ""
        steps = "1 step" if self.horizon == 1 else f"1 to {self.horizon} steps"
        columns = ["forecaster", "validation RMSE", "test RMSE", "test MAE"]
        return [ResultTable(f"{self.target}{unit}, {steps} ahead", columns, rows)] if rows else []
