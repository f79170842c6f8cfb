"""A prediction in words, for the terminal and the page."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from ...trainables.layout import DAY, MINUTE
from ..horizon import span_of
from ..model import Prediction, Question

# The terminal sums up this many series, the likeliest to cross first.
MAX_LINES = 10


class Part(NamedTuple):
    """One series of a prediction."""

    id: str | None
    table: pd.DataFrame
    # The history up to its last reading, by time.
    readings: pd.Series

    @property
    def chance(self) -> float:
        """Of crossing the limit at any step."""
        return float(self.table.chance_by.iloc[-1]) if "chance_by" in self.table else 0.0


@dataclass(frozen=True)
class Summary:
    run: str
    prediction: Prediction
    question: Question

    @property
    def horizon(self) -> int:
        return len(self.prediction.table) // len(self.prediction.origins)

    @property
    def span(self) -> str:
        """The horizon as it follows "the next"."""
        return span_of(self.horizon, self.prediction.history.layout.step).removeprefix("1 ")

    @property
    def limit(self) -> str:
        """Such as "below 4 mg/L"."""
        side, unit = "above" if self.question.below is None else "below", self.prediction.history.layout.unit
        return f"{side} {self.question.limit:,.10g} {unit or ''}".strip()

    def parts(self) -> list[Part]:
        table, history, origins, _ = self.prediction
        parts = []
        for place, (origin, segment) in enumerate(zip(origins, history.segment_of(origins), strict=True)):
            id, start, _ = history.segments[segment]
            rows = slice(start, origin + 1)
            readings = pd.Series(history.values[rows, 0], history.layout.time_index(history.times[rows]))
            parts.append(Part(id, table.iloc[place * self.horizon : (place + 1) * self.horizon], readings))
        return parts

    def about(self, part: Part) -> dict[str, Any]:
        """What each of its rows carries in JSON."""
        layout = self.prediction.history.layout
        time: Any = part.readings.index[-1]
        last = {"time": time.isoformat() if layout.step else int(time), "value": part.readings.iloc[-1]}
        return {"run": self.run, "target": layout.target, "unit": layout.unit, "last_reading": last}

    def lines(self) -> list[str]:
        layout, parts = self.prediction.history.layout, sorted(self.parts(), key=lambda part: -part.chance)
        unit = f" in {layout.unit}" if layout.unit else ""
        lines = [f"{self.run}: {layout.target}{unit}, the next {self.span}"]
        for part in parts[:MAX_LINES]:
            last = part.readings
            line = f"Last reading: {self.amount(last.iloc[-1])} at {self.when(last.index[-1])}."
            if self.question.limit is not None:
                line += f" {self.outlook(part)}"
            lines.append(line if part.id is None else f"{part.id}: {line}")
        return lines + [f"And {len(parts) - MAX_LINES:,} more series."] * (len(parts) > MAX_LINES)

    def outlook(self, part: Part) -> str:
        end = self.when(part.table.time.iloc[-1])
        return f"The chance of being {self.limit} at some time by {end} is {chance(part.chance)}."

    def amount(self, value: float) -> str:
        """With the digits that the width of the intervals can bear, and the unit."""
        table = self.prediction.table
        width = float((table.upper - table.lower).min()) or float((table.upper - table.lower).max()) or 1.0
        digits = max(0, 1 - int(f"{width:e}".partition("e")[2]))
        return f"{value + 0.0:,.{min(digits, 8)}f} {self.prediction.history.layout.unit or ''}".strip()

    def when(self, time: Any) -> str:
        step = self.prediction.history.layout.step
        if step is None:
            return f"row {time}"
        if step.length % DAY == 0 and time == time.normalize():
            return f"{time:%Y-%m-%d}"
        return time.strftime("%Y-%m-%d %H:%M:%S %Z" if step.length % MINUTE else "%Y-%m-%d %H:%M %Z").strip()


def chance(value: float) -> str:
    """A model cannot be certain."""
    return "under 1%" if value < 0.01 else "over 99%" if value > 0.99 else f"{value:.0%}"
