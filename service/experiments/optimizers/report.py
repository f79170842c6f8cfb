"""The report of an optimizer benchmark: the ranking, the figures behind it, and how each optimizer learnt."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ....trainables.names import DEFAULT_RATES
from ...report.blocks import (
    Block,
    Chart,
    Figures,
    Section,
    Table,
    Text,
    spelled,
    with_unit,
)
from ...report.charts import BLUE, COLOURS, GREY, RED, chart, floats, log_scale, name_rows, whole_axis
from ...report.data import data
from ...report.snapshot import Snapshot
from .result import OptimizerResult, lead, named

_COLOURS = dict(zip(DEFAULT_RATES, COLOURS, strict=False))
_LEADS = {"real": "real", "noise": "level", "unknown": "cannot tell"}
# Curves end at this many times the lowest loss, or else the first epoch would flatten all the others.
_CURVE_RANGE = 15


def subject(run: Snapshot) -> str:
    return f"Optimizers compared on {run.target}"


def verdict(run: Snapshot) -> Section:
    result = OptimizerResult.of(run.result)
    if not (result and (sets := result.rankings)):
        return Section("Verdict", [])
    names = list(dict.fromkeys(row["optimizer"] for rows in reversed(sets.values()) for row in rows))

    def draw(axes: Axes) -> None:
        for (name, rows), colour, shift in zip(sets.items(), (RED, BLUE), (-0.12, 0.12), strict=False):
            places = [names.index(row["optimizer"]) + shift * (len(sets) - 1) for row in rows]
            means, spreads = floats([[row["rmse"], row["spread"]["rmse"]] for row in rows]).T
            axes.hlines(places, means - spreads, means + spreads, color=colour)
            axes.plot(means, places, "o", markersize=6, color=colour, label=f"{name} rate")
        for name, scores in result.baselines.items():
            axes.axvline(scores["rmse"], color=GREY, linestyle="--", label=name)
        name_rows(axes, names)
        axes.set_xlabel("test RMSE")

    lines = result.findings()
    note = "The mean over seeds, with its standard deviation. Lower is better."
    blocks: list[Block] = [
        *(Text(line, "lead") for line in lines[: len(sets)]),
        Text(" ".join(lines[len(sets) :])),
        chart(with_unit("Test RMSE", result.unit), draw, note, "full", 0.9 + 0.32 * len(names)),
    ]
    return Section("Verdict", blocks)


def at_default_rates(run: Snapshot) -> Section:
    story = "Each optimizer at Keras's default rate. Much of any difference here is that of the rates."
    return Section("Default rates", _comparison(run, "default", story))


def at_tuned_rates(run: Snapshot) -> Section:
    story = "Each optimizer at the rate that did best on the validation rows."
    blocks = _comparison(run, "tuned", story)
    if blocks and run.delivered:
        blocks.append(_rates(run.delivered["rates"]))
    return Section("Tuned rates", blocks)


def _comparison(run: Snapshot, rates: str, story: str) -> list[Block]:
    result = OptimizerResult.of(run.result)
    if not (result and (rows := result.rankings.get(rates))):
        return []
    # The ranking has the rates and the convergence.
    title, columns, lines = result.figures_table(rates)
    figures = [[line[0], *map(Figures, line[2:-1])] for line in lines]
    note = "In the target's units. Losses are MSE. MAPE is undefined where the target reaches zero."
    blocks: list[Block] = [
        Text(story),
        _ranking(f"Ranking at {rates} rates", rows),
        Table(title, [columns[0], *columns[2:-1]], figures, note),
    ]
    key = "results" if rates == "default" else rates
    if run.delivered and run.delivered["curves"][key]:
        blocks += [_curves(run, key, rates, part) for part in ("training", "validation")]
    return blocks


def _ranking(title: str, rows: list[dict[str, Any]]) -> Table:
    columns = [
        "optimizer",
        "rate",
        "RMSE",
        "lead over the next",
        "level with",
        "converged",
        "epochs",
        "seconds",
    ]
    table = [
        [
            named(row),
            Figures(spelled(row["learning_rate"])),
            row["rmse"],
            row["versus_next"] and _LEADS[lead(row)],
            ", ".join(row["level_with"]) or None,
            Figures(f"{row['converged']} of {row['seeds']}"),
            row["epochs_to_converge"],
            row["seconds_to_converge"],
        ]
        for row in rows
    ]
    note = (
        "A lead is real if it holds both over the seeds and along the test rows. A seed has converged once "
        "its validation loss is close to the best optimizer's; epochs and seconds are the mean time to that."
    )
    return Table(title, columns, table, note, chosen=0)


def _curves(run: Snapshot, key: str, rates: str, part: str) -> Chart:
    stored, bar = run.delivered["curves"], run.result["converged_below"]

    def draw(axes: Axes) -> None:
        for name, parts in stored[key].items():
            mean, low, high = (floats(parts[part][each]) for each in ("mean", "low", "high"))
            marker = "o" if len(mean) < 5 else None
            axes.plot(stored["epochs"], mean, color=_COLOURS[name], marker=marker, label=name)
            axes.fill_between(stored["epochs"], low, high, color=_COLOURS[name], alpha=0.12, linewidth=0)
        whole_axis(axes, "epoch")
        _loss_axis(axes, f"{part} MSE", bar if part == "validation" else None)

    note = "The mean over seeds, shaded from the lowest to the highest."
    return chart(f"{part.capitalize()} loss at {rates} rates", draw, note)


def _rates(ladders: dict[str, list[dict[str, Any]]]) -> Chart:
    def draw(axes: Axes) -> None:
        for name, ladder in ladders.items():
            rates, losses = (
                floats([step[key] for step in ladder]) for key in ("learning_rate", "validation_loss")
            )
            axes.plot(rates, losses, "o-", color=_COLOURS[name], label=name)
        tried = [step["learning_rate"] for ladder in ladders.values() for step in ladder]
        log_scale(axes, "x", min(tried), max(tried))
        axes.set_xlabel("learning rate")
        _loss_axis(axes, "validation MSE")

    return chart(
        "Validation loss against the rate", draw, "One seed a rate. Rates that diverged have no dot.", "full"
    )


def _loss_axis(axes: Axes, label: str, converged: float | None = None) -> None:
    # Of the curves alone, which may lie far above the line.
    low, high = axes.dataLim.intervaly
    if converged:
        axes.axhline(converged, color=GREY, linestyle="--", linewidth=1, label="converged")
    if np.isfinite(low) and low > 0:
        low, high = min(low, converged or low), max(min(high, _CURVE_RANGE * low), converged or low)
        log_scale(axes, "y", low, high)
        margin = max((high / low) ** 0.05, 1.001)
        axes.set_ylim(low / margin, high * margin)
    axes.set_ylabel(label)


SECTIONS = (verdict, at_default_rates, at_tuned_rates, data)
