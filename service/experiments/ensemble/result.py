"""An ensemble's result in words and tables."""

from typing import Any

_NAMES = {
    "persistence": "persistence",
    "seasonal_naive": "seasonal naive",
    "seasonal_naive_detrended": "seasonal naive, trend subtracted",
    "seasonal_naive_divided": "seasonal naive, trend divided out",
    "unfiltered": "unfiltered ensemble",
    "test": "filtered ensemble",
}


def describe(summary: dict[str, Any]) -> dict[str, Any]:
    """The `headline` and `tables` of a summary."""
    lines, tables, rows = [], [], summary["rows"]
    if summary["test"]:
        errors = {"test": summary["test"], "unfiltered": summary["unfiltered"], **summary["baselines"]}
        own, best = summary["test"]["rmse"], min(summary["baselines"], key=lambda name: errors[name]["rmse"])
        verdict = "beats every baseline" if own < errors[best]["rmse"] else "does not beat the best baseline"
        unit = f" {summary['unit']}" if summary["unit"] else ""
        lines.append(
            f"Test RMSE {own:.5g}{unit} over the last {rows['test']} rows, with no true value fed back. "
            f"That {verdict} ({_NAMES[best]}: {errors[best]['rmse']:.5g})."
        )
        table = [[_NAMES[name], each["rmse"], each["mae"], each["r2"]] for name, each in errors.items()]
        tables.append({"title": "Test rows", "columns": ["forecast", "RMSE", "MAE", "R²"], "rows": table})
    if choice := summary["config"]:
        measures = " and ".join(choice["measures"])
        kept = f"the {choice['share']:.0%} closest in {measures}" if measures else "every living member"
        lines.append(
            f"Chosen on {rows['held_out']} held-out rows: interpolation {choice['interpolation']}, "
            f"keeping {kept}."
        )
    counts = [
        f"{summary[key]} {key}" for key in ("dead", "diverged", "failed", "alive", "kept") if summary[key]
    ]
    if counts:
        lines.append(f"Of {summary['members']} members: {', '.join(counts)}.")
    keys = ["interpolation", "alive", "dead", "diverged", "unfiltered_rmse", "filtered_rmse", "score"]
    columns = [key.replace("_rmse", " RMSE") for key in keys]
    table = [[setting[key] for key in keys] for setting in summary["settings"]]
    tables.append(
        {
            "title": "Held-out rows (an interpolation needs a score 10% below that of none)",
            "columns": columns,
            "rows": table,
        }
    )
    return {"headline": [*lines, *summary["notes"]], "tables": tables}
