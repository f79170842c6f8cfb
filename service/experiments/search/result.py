"""A search's result in plain words."""

from typing import Any

# Errors within this share of each other are called level.
LEVEL_WITHIN = 0.02


def present(result: dict[str, Any]) -> dict[str, Any]:
    """The verdict, and the lines and the table that the terminal shows."""
    verdict = _verdict(result)
    config = ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in result["config"].items()
    )
    headline = [verdict, f"Best candidate: {config}; {result['winner']['epochs']} epochs."]
    if coverage := result.get("coverage"):
        headline.append(
            f"{coverage['level']:.0%} intervals covered {coverage['test']:.0%} of the test values."
        )
    rows = [
        [
            _spoken(name),
            *(
                (scores.get(part) or {}).get(metric)
                for part, metric in (("validation", "rmse"), ("test", "rmse"), ("test", "mae"))
            ),
        ]
        for name, scores in ({"model": result} | result["baselines"]).items()
    ]
    unit = f" in {result['unit']}" if result["unit"] else ""
    steps = "1 step" if result["horizon"] == 1 else f"1 to {result['horizon']} steps"
    table = {
        "title": f"{result['target']}{unit}, {steps} ahead",
        "columns": ["forecaster", "validation RMSE", "test RMSE", "test MAE"],
        "rows": rows,
    }
    return {"verdict": verdict, "headline": headline, "tables": [table]}


def _spoken(name: str) -> str:
    return name.replace("_", " ")


def _verdict(result: dict[str, Any]) -> str:
    part = "test" if result["test"] else "validation"
    name, scores = min(result["baselines"].items(), key=lambda item: item[1][part]["mse"])
    ours, theirs = result[part]["mse"], scores[part]["mse"]
    ratio = ours / theirs if theirs else (float("inf") if ours else 1.0)
    rival = f"the best baseline, {_spoken(name)}"
    if abs(ratio - 1) <= LEVEL_WITHIN:
        comparison = f"is level with {rival}"
    elif ratio < 1:
        comparison = f"beats {rival}: its MSE is {1 - ratio:.0%} lower"
    else:
        comparison = f"loses to {rival}: its MSE is {ours:.3g} against {theirs:.3g}"
    verdict = f"On the {part} rows the model {comparison}."
    if (delivered := result.get("forecaster", "")) in result["baselines"]:
        return f"No network beat {_spoken(delivered)} on the validation rows, so that is the model. {verdict}"
    return verdict
