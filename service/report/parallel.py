"""Parallel coordinates: each candidate is a line across its hyperparameters, and ends at its score."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..listing import Listing
from .blocks import Chart, spelled
from .charts import BLUE, GREY, INK, RED, chart, floats, spread_over, tick_label

# More lines than this are a blur, and more options have no room for their names.
_MAX_LINES, _MAX_NAMED_OPTIONS = 200, 8
# The width that an axis needs for its name, in the figure's pixels.
_AXIS_PIXELS = 85
_GOOD_SHARE = 0.1

# Heights from 0 to 1, and the labelled ones.
Axis = tuple[np.ndarray, dict[float, str]]


def parallel_coordinates(listing: Listing, rows: Sequence[int]) -> list[Chart]:
    """Of the listing's `rows` that have a score. Nothing if there is nothing to tell apart."""
    scores = listing.metrics.get(listing.metric.label, [])
    scored = [row for row in sorted(rows) if scores[row] is not None]
    drawn = [scored[place] for place in spread_over(len(scored), _MAX_LINES)]
    columns = {name: [values[row] for row in drawn] for name, values in listing.config.items()}
    varied = [(name, _axis(values)) for name, values in columns.items() if len(set(map(repr, values))) > 1]
    if not varied:
        return []
    # By rank, so that one bad score does not squeeze the others together.
    heights = np.linspace(1, 0, len(drawn))
    ticks = {heights.item(place): spelled(scores[drawn[place]]) for place in spread_over(len(drawn), 5)}
    good = max(2, round(_GOOD_SHARE * len(drawn)))

    def draw(axes: Axes) -> None:
        shown = [*varied[: int(axes.figure.bbox.width // _AXIS_PIXELS) - 1]]
        left_out = len(varied) - len(shown)
        shown.append((listing.metric.label, (heights, ticks)))
        lines = np.column_stack([axis[0] for _, axis in shown])
        for part, label, look in (
            (lines[:1], "the best", {"color": RED, "linewidth": 2.2, "zorder": 4}),
            (lines[1:good], "the best tenth", {"color": BLUE, "linewidth": 1, "alpha": 0.7, "zorder": 3}),
            (lines[good:], "others", {"color": GREY, "linewidth": 0.6, "alpha": 0.35}),
        ):
            for line in part:
                # A line passes over a hyperparameter that its candidate does not have.
                axes.plot(np.flatnonzero(~np.isnan(line)), line[~np.isnan(line)], label=label, **look)
        paper = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
        for place, (_, (_, labels)) in enumerate(shown):
            axes.axvline(place, color=INK, linewidth=0.7)
            for height, label in labels.items():
                axes.text(place + 0.03, height, tick_label(label, 11), va="center", bbox=paper, zorder=5)
        axes.set_xticks(range(len(shown)), [_two_lines(name) for name, _ in shown])
        axes.set(xlim=(-0.4, len(shown) - 0.3), ylim=(-0.06, 1.06), yticks=[])
        axes.set_xlabel(f"{left_out} more hyperparameters have no room" if left_out else "")
        axes.spines[:].set_visible(False)
        axes.grid(False)

    note = "Each line is a candidate. The last axis is in order of rank, with the best on top."
    if len(drawn) < len(scored):
        note += f" The lines are an even sample of the {len(scored):,}."
    return [chart("Parallel coordinates", draw, note, "full", 3.2)]


def _axis(values: Sequence[Any]) -> Axis:
    known = [value for value in values if value is not None]
    distinct = list({repr(value): value for value in known}.values())
    numeric = all(type(value) in (int, float) and math.isfinite(value) for value in known)
    if numeric and len(distinct) > _MAX_NAMED_OPTIONS:
        numbers = floats(values)
        low, middle, high = np.nanquantile(numbers, [0, 0.5, 1])
        # Values that crowd at the foot of a wide range were drawn on a log scale, or read better on one.
        scale = np.log if 0 < 20 * low < high and middle < 0.2 * high else np.asarray
        heights = (scale(numbers) - scale(low)) / ((scale(high) - scale(low)) or 1)
        marked = {int(np.nanargmin(abs(heights - height))) for height in (0, 0.5, 1)}
        return heights, {heights[place]: _short(values[place]) for place in marked}
    options = sorted(distinct, key=None if numeric else str)
    places = {repr(option): (place + 0.5) / len(options) for place, option in enumerate(options)}
    named = [options[place] for place in spread_over(len(options), _MAX_NAMED_OPTIONS)]
    return floats([places.get(repr(value)) for value in values]), {places[repr(o)]: _short(o) for o in named}


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else spelled(value)


def _two_lines(name: str) -> str:
    """Broken at the last separator, if it is long."""
    name = tick_label(name, 23)
    cut = max(name.rfind(mark, 0, 13) for mark in "._ ") + 1 or 12
    return name if len(name) <= 12 else f"{name[:cut]}\n{name[cut:]}"
