"""The optimizer benchmark's result in words and tables."""

from itertools import pairwise
from typing import Any

_FIGURES = {
    "train_loss": "train loss",
    "test_loss": "test loss",
    "mae": "MAE",
    "mse": "MSE",
    "rmse": "RMSE",
    "r2": "R²",
    "mape": "MAPE %",
    "evs": "EVS",
}
_SIGNS = {"real": ">", "noise": "≈", "unknown": "?"}


def describe(summary: dict[str, Any]) -> dict[str, Any]:
    """The `headline` and `tables` of a summary."""
    lines, tables = [], []
    for key, title in (("results", "At default rates"), ("tuned", "At tuned rates")):
        if rows := summary[key]:
            lines.append(f"{title}: {ranking(rows)}")
            tables.append(
                {
                    "title": f"{title}, mean ± standard deviation over {rows[0]['seeds']} seeds",
                    "columns": ["optimizer", "rate", *_FIGURES.values(), "converged"],
                    "rows": [
                        [
                            row["optimizer"],
                            row["learning_rate"],
                            *(_figure(row, f) for f in _FIGURES),
                            _converged(row),
                        ]
                        for row in rows
                    ],
                }
            )
    if lines:
        lines.append(
            "Best first: > is a real lead over the next, ≈ is within noise, ? has too few seeds to tell."
        )
    if config := summary["config"]:
        lines.append(
            f"The run that validated best is kept as the model: {config['optimizer']} at "
            f"{config['learning_rate']:g}, test RMSE {summary['test']['rmse']:.5g} "
            f"(persistence {summary['baselines']['persistence']['rmse']:.5g})."
        )
    return {"headline": [*lines, *summary["notes"]], "tables": tables}


def ranking(rows: list[dict[str, Any]]) -> str:
    rest = (f" {_SIGNS[row['versus_next']['verdict']]} {after['optimizer']}" for row, after in pairwise(rows))
    return rows[0]["optimizer"] + "".join(rest)


def _figure(row: dict[str, Any], name: str) -> str:
    if row[name] is None:
        return "undefined"
    return f"{row[name]:.4g}" + ("" if row["spread"][name] is None else f" ±{row['spread'][name]:.2g}")


def _converged(row: dict[str, Any]) -> str:
    text = f"{row['converged']} of {row['seeds']}"
    if row["converged"]:
        text += f", in {row['epochs_to_converge']:.1f} epochs, {row['seconds_to_converge']:.2g} s"
    return text + (f"; {row['diverged']} diverged" if row["diverged"] else "")
