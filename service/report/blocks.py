"""What a page is made of. Everything here is plain text, which the template escapes, except a chart's SVG."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, ClassVar, Literal, NamedTuple, Self

from markupsafe import Markup

from ..listing import fitted

MAX_ROWS = 100
# The report's width in characters of a table, with a wide font. A cell's padding takes two more.
_ROOM, _PADDING = 100, 2
# Text that is longer than this wraps.
_SHORT_TEXT = 20
_LONGEST_TEXT = 600


@dataclass(frozen=True)
class Text:
    kind: ClassVar = "text"
    text: str
    style: Literal["plain", "lead", "note"] = "plain"


@dataclass(frozen=True)
class Points:
    kind: ClassVar = "points"
    lines: Sequence[str]


@dataclass(frozen=True)
class Code:
    """A log, with its lines and spaces kept."""

    kind: ClassVar = "code"
    text: str


@dataclass(frozen=True)
class Tiles:
    """Headline figures, each a value and what it is."""

    kind: ClassVar = "tiles"
    tiles: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    kind: ClassVar = "table"
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    # The place of the row that stands out.
    chosen: int | None = None
    # Whether it shares its line with a chart, and whether it starts closed.
    half: bool = False
    folded: bool = False
    # Whether columns that the page has no room for follow below, where they would otherwise scroll.
    split: bool = True

    def parts(self) -> list[list["Column"]]:
        columns = [
            Column(
                spelled(name), all(isinstance(v, int | float | Figures | None) for v in own), _aligned(own)
            )
            for name, own in zip(self.columns, zip(*self.rows[:MAX_ROWS], strict=True), strict=True)
        ]
        room = _ROOM if self.split else math.inf
        return [[columns[place] for place in part] for part in fitted([c.width for c in columns], room)]


class Column(NamedTuple):
    name: str
    figures: bool
    cells: list[str]

    def style(self, row: int) -> str:
        return "number" if self.figures else "long" if len(self.cells[row]) > _SHORT_TEXT else "text"

    @property
    def width(self) -> int:
        """The least, in characters. A heading wraps between words, and figures do not wrap."""
        longest = max(map(len, self.cells))
        cells = longest if self.figures else min(longest, _SHORT_TEXT)
        return max(cells, *map(len, self.name.split(" "))) + _PADDING


class Link(str):
    """Text that leads to another page of the UI. With `choice`, a form field's name, it gets a checkbox."""

    href: str
    choice: str | None

    def __new__(cls, text: str, href: str, choice: str | None = None) -> Self:
        link = super().__new__(cls, text)
        link.href, link.choice = href, choice
        return link


class Figures(str):
    """Numbers that are already spelled, such as a percentage."""


class Key(NamedTuple):
    """One entry of a legend."""

    label: str
    colour: str
    shape: str


Size = Literal["quarter", "half", "full"]


@dataclass(frozen=True)
class Chart:
    kind: ClassVar = "chart"
    title: str
    note: str
    size: Size
    legend: Sequence[Key]
    # A full-width chart is drawn a second time for phones, where its text would shrink too far.
    drawings: Sequence[Markup]


Block = Text | Code | Points | Tiles | Table | Chart


@dataclass(frozen=True)
class Section:
    """A section with no blocks is left out."""

    title: str
    blocks: Sequence[Block]


def spelled(value: Any) -> str:
    """Any value from a run, for people to read."""
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e10 else f"{value:.4g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return shortened(text, _LONGEST_TEXT)


def _aligned(column: Sequence[Any]) -> list[str]:
    """Floats of a like size get the same decimals, so that they compare at a glance."""
    sizes = [abs(value) for value in column if isinstance(value, float) and value]
    if not (sizes and 1e-3 <= min(sizes) <= max(sizes) < min(1e10, 1000 * min(sizes))):
        return list(map(spelled, column))
    places = max(decimals(max(sizes), 4), decimals(min(sizes), 3))
    return [f"{value:,.{places}f}" if isinstance(value, float) else spelled(value) for value in column]


def decimals(size: float, digits: int) -> int:
    """How many it takes to show that many digits of a number of this size."""
    return max(0, digits - 1 - math.floor(math.log10(size)))


def shortened(text: str, length: int) -> str:
    """Without its middle, since long names and tracebacks mostly differ at their ends."""
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def percent(share: float | None) -> Figures | None:
    return None if share is None else Figures(f"{share:.0%}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spoken(name: str) -> str:
    """One of evotune's own keys as words. Never for a user's name."""
    return name.replace("_", " ")


def with_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit and unit not in name else name


def last_name(place: Any) -> Any:
    """A file's name alone. A report gets passed around, and a URI can hold a password."""
    if isinstance(place, list):
        return list(map(last_name, place))
    path = place.partition("?")[0] if "://" in place else place
    return PurePosixPath(path.replace("\\", "/")).name
