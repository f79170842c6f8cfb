"""One page for someone who must decide: recent readings, the forecast, the limit and the chance."""

from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ..horizon import span_of
from ..report.blocks import Block, Chart, Figures, Points, Section, Table, Text, Tiles, with_unit
from ..report.charts import BLUE, INK, ORANGE, RED, chart, tick_label, time_axis
from ..report.page import TEMPLATE, render
from .summary import Part, Summary, chance

# Charts are drawn for this many series, the likeliest to cross first.
MAX_SERIES = 12
# The readings shown span this many horizons, and at least this many rows.
HORIZONS_BACK, MIN_ROWS = 3, 24
TABLE_ROWS = 12


def render_outlook(summary: Summary, label: str | None) -> str:
    """One HTML page that loads nothing."""
    layout, parts = summary.prediction.history.layout, sorted(summary.parts(), key=lambda part: -part.chance)
    sections = [Section(part.id or "Outlook", _blocks(summary, part)) for part in parts[:MAX_SERIES]]
    if len(parts) > 1:
        sections.insert(0, Section("All series", [_overview(summary, parts)]))
    if summary.prediction.left_out:
        sections.append(Section("Not forecast", [Points(summary.prediction.left_out)]))
    return render(
        TEMPLATE,
        label or layout.target,
        sections,
        subject=f"The next {summary.span} of {with_unit(layout.target, layout.unit)}, from run {summary.run}",
        notice=_notice(summary, parts),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )


def _notice(summary: Summary, parts: list[Part]) -> str | None:
    layout, (part, *others) = summary.prediction.history.layout, parts
    if summary.prediction.left_out:
        return "Some series have no forecast. The end of this page says why."
    origin = summary.prediction.origins[0]
    following = layout.time_index(layout.times_after(summary.prediction.history.times[origin], 1))[0]
    if not others and part.table.time.iloc[0] != following:
        last = summary.when(part.readings.index[-1])
        return f"There has been no reading since {last}, so this forecast is less certain than usual."
    return None


def _overview(summary: Summary, parts: list[Part]) -> Table:
    limited = summary.question.limit is not None
    columns = ["series", "last reading", "at", "forecast at the end"]
    columns += [f"chance {summary.limit}"] if limited else []
    rows = [
        [
            part.id,
            Figures(summary.amount(part.readings.iloc[-1])),
            summary.when(part.readings.index[-1]),
            Figures(summary.amount(part.table.forecast.iloc[-1])),
            Figures(chance(part.chance)),
        ][: len(columns)]
        for part in parts
    ]
    return Table(f"The next {summary.span}", columns, rows)


def _blocks(summary: Summary, part: Part) -> list[Block]:
    question, table, amount, when = summary.question, part.table, summary.amount, summary.when
    low, high = table.iloc[table.forecast.argmin()], table.iloc[table.forecast.argmax()]
    tiles = [
        (amount(part.readings.iloc[-1]), f"last reading, {when(part.readings.index[-1])}"),
        (amount(low.forecast), f"lowest forecast, {when(low.time)}"),
        (amount(high.forecast), f"highest forecast, {when(high.time)}"),
    ]
    if question.limit is None:
        end = table.iloc[-1]
        likely = f"likely from {amount(end.lower)} to {amount(end.upper)}"
        lead = f"At {when(table.time.iloc[-1])}, expect about {amount(end.forecast)}: {likely}."
        return [Text(lead, "lead"), Tiles(tiles), _forecast(summary, part), _steps(summary, part)]
    tiles.insert(0, (chance(part.chance), f"chance of being {summary.limit} in the next {summary.span}"))
    charts = [_forecast(summary, part), _chances(summary, part)]
    return [Text(summary.outlook(part), "lead"), Tiles(tiles), *charts, _steps(summary, part)]


def _clock(times: Any) -> np.ndarray:
    """As the data's own clock shows them."""
    index = pd.Index(times)
    return (index.tz_localize(None) if isinstance(index, pd.DatetimeIndex) else index).to_numpy()


def _forecast(summary: Summary, part: Part) -> Chart:
    layout, question, table = summary.prediction.history.layout, summary.question, part.table
    recent = part.readings.iloc[-max(MIN_ROWS, HORIZONS_BACK * summary.horizon) :]
    before, ahead = _clock(recent.index), _clock(table.time)
    marker = "o" if len(recent) <= 60 else None

    def draw(axes: Axes) -> None:
        axes.plot(before, recent.to_numpy(), color=INK, marker=marker, label="readings")
        axes.plot(ahead, table.forecast, color=BLUE, linewidth=2.2, marker=marker, label="forecast")
        likely = {"color": BLUE, "alpha": 0.18, "linewidth": 12 * (len(table) == 1)}
        axes.fill_between(ahead, table.lower, table.upper, **likely, label=f"{question.level:.0%} range")
        if question.limit is not None:
            axes.axhline(question.limit, color=RED, linestyle="--", label=f"limit: {summary.limit}")
        time_axis(axes, ahead)
        axes.set_ylabel(tick_label(layout.unit or layout.target, 32))

    note = f"About {question.level:.0%} of readings should fall inside the shaded range."
    return chart("Recent readings and the forecast", draw, note, "full", 3.4)


def _chances(summary: Summary, part: Part) -> Chart:
    ahead, marker = _clock(part.table.time), "o" if len(part.table) <= 24 else None

    def draw(axes: Axes) -> None:
        axes.plot(
            ahead, part.table.chance_by, color=RED, linewidth=2.2, marker=marker, label="at some time by then"
        )
        axes.plot(ahead, part.table.chance, color=ORANGE, marker=marker, label="at that time")
        time_axis(axes, ahead)
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))

    return chart(f"The chance of being {summary.limit}", draw, size="full", height=2.2)


def _steps(summary: Summary, part: Part) -> Table:
    count, step = summary.horizon, summary.prediction.history.layout.step
    places = np.unique([*range(-(-count // TABLE_ROWS) - 1, count, -(-count // TABLE_ROWS)), count - 1])
    limited = summary.question.limit is not None
    shown: Any = part.table.iloc[places].itertuples()
    rows = [
        [
            summary.when(row.time),
            span_of(place + 1, step),
            Figures(summary.amount(row.forecast)),
            Figures(f"{summary.amount(row.lower)} to {summary.amount(row.upper)}"),
            *([Figures(chance(row.chance)), Figures(chance(row.chance_by))] if limited else []),
        ]
        for place, row in zip(places.tolist(), shown, strict=True)
    ]
    columns = ["time", "ahead", "forecast", f"{summary.question.level:.0%} range"]
    return Table("In figures", columns + ["chance then", "chance by then"] * limited, rows)
