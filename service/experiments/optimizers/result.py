"""The optimizer benchmark's result."""

from itertools import pairwise
from typing import Any

from ..results import METRICS, ResultTable, Scores, SeriesResult

# One optimizer's line of a ranking, as `optimizer_benchmark.ranking.ranked` gives it.
Row = dict[str, Any]

_FIGURES = {**METRICS, "evs": "EVS", "train_loss": "train loss", "test_loss": "test loss"}
_SIGNS = {"real": ">", "noise": "≈", "unknown": "?"}


class OptimizerResult(SeriesResult):
    """`config` and its scores are those of the run with the lowest validation loss, which is the model."""

    # At the default rates, and at the tuned ones.
    results: list[Row]
    tuned: list[Row]
    converged_below: float | None
    epochs: int
    baselines: dict[str, Scores] = {}

    @property
    def rankings(self) -> dict[str, list[Row]]:
        """By the rates that they were made at."""
        return {rates: rows for rates, rows in (("default", self.results), ("tuned", self.tuned)) if rows}

    def headline(self) -> list[str]:
        return [*self.findings(), *self.notes]

    def findings(self) -> list[str]:
        lines = [f"At {rates} rates: {ranking(rows)}" for rates, rows in self.rankings.items()]
        if lines:
            lines.append(
                "Best first: > is a real lead over the next, ≈ is level with it, and ? means that these "
                "seeds and test rows cannot tell."
            )
        if self.config and self.test:
            lines.append(
                f"The run that validated best is kept as the model: {self.config['optimizer']} at "
                f"{self.config['learning_rate']:g}, test RMSE {self.test['rmse']:.5g} "
                f"(persistence {self.baselines['persistence']['rmse']:.5g})."
            )
        return lines

    def tables(self) -> list[ResultTable]:
        return [self.figures_table(rates) for rates in self.rankings]

    def figures_table(self, rates: str) -> ResultTable:
        rows = self.rankings[rates]
        return ResultTable(
            f"At {rates} rates, mean ± standard deviation over {rows[0]['seeds']} seeds",
            ["optimizer", "rate", *_FIGURES.values(), "converged"],
            [
                [
                    row["optimizer"],
                    row["learning_rate"],
                    *(_figure(row, f) for f in _FIGURES),
                    _converged(row),
                ]
                for row in rows
            ],
        )


def ranking(rows: list[Row]) -> str:
    rest = (f" {_SIGNS[lead(row)]} {named(after)}" for row, after in pairwise(rows))
    return named(rows[0]) + "".join(rest)


def named(row: Row) -> str:
    return row["optimizer"] + (f" ({row['diverged']} diverged)" if row["diverged"] else "")


def lead(row: Row) -> str:
    """The verdict on its lead over the next. That one may rank lower only because it diverged more often."""
    found = row["versus_next"]
    return "unknown" if found["verdict"] == "real" and found["difference"] < 0 else found["verdict"]


def _figure(row: Row, name: str) -> str:
    if row[name] is None:
        return "undefined"
    return f"{row[name]:.4g}" + ("" if row["spread"][name] is None else f" ±{row['spread'][name]:.2g}")


def _converged(row: Row) -> str:
    text = f"{row['converged']} of {row['seeds']}"
    if row["converged"]:
        text += f", in {row['epochs_to_converge']:.1f} epochs, {row['seconds_to_converge']:.2g} s"
    return text + (f"; {row['diverged']} diverged" if row["diverged"] else "")
