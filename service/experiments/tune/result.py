"""The result of tuning a user's own code."""

from ..results import Result, ResultTable


class TuneResult(Result):
    metric: str
    mode: str
    # Of the best candidate. `loss` is what the search minimised, and `score` the metric as reported.
    id: str | None = None
    epochs: int | None = None
    loss: float | None = None
    score: float | None = None
    # Every number that it reported.
    validation: dict[str, float | None] | None = None

    def headline(self) -> list[str]:
        trained = f" after {self.epochs} epochs" if self.epochs else ""
        return [f"Best {self.metric} {self.score:.5g}, from candidate {self.id}{trained}."] if self.id else []

    def tables(self) -> list[ResultTable]:
        return (
            [ResultTable("Best config", ["name", "value"], list(self.config.items()))] if self.config else []
        )
