"""Finding the table among titles, device blocks, names and units, in text files and sheets alike."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

from ...trainables.layout import counted
from . import dates
from .names import is_unit, words
from .numbers import BLANKS, spelling
from .table import spread
from .timeline import TIME_WORD, part_named

# The names must be within this many rows of the top.
HEAD_ROWS = 5000
_PATTERN = re.compile(
    r"[(\[]?([ymdhs]{1,4}([-/:. T][ymdhs]{1,4})+|utc|gmt|ts|rn|\d+[sdn])[)\]]?", re.IGNORECASE
)

Row = Sequence[str]


@dataclass
class Header:
    names: list[str]
    units: list[str]
    # The index of the first row under the names and units.
    body: int
    # The usual number of cells in a row of data.
    width: int
    notes: list[str]


@lru_cache(maxsize=8192)
def kind_of(cell: str) -> str:
    """'date', 'number', 'text', or '' for a cell with nothing in it."""
    if cell.lower() in BLANKS:
        return ""
    if len(cell) > 64 or not re.search(r"\d", cell):
        return "text"
    if dates.is_date(cell) or dates.is_clock(cell):
        return "date"
    found = spelling(cell)
    # 14n and 10m are names or codes; 14 °C and 10% are readings.
    return "number" if found and not re.search(r"\d[A-Za-z]+$", cell) else "text"


def typical(rows: Sequence[Row]) -> list[Row]:
    """Some rows that hold values, from late enough to be past most preambles."""
    filled = [row for row in rows if any(row) and not row[0].startswith("#")]
    picked = spread(filled[len(filled) // 3 :], 60)
    return [row for row in picked if any(kind_of(cell) in ("date", "number") for cell in row[:50])]


class _Shape:
    """What a row of data looks like."""

    def __init__(self, rows: list[Row]) -> None:
        self.width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
        rows = [row for row in rows if len(row) == self.width]
        kinds = [Counter(kind_of(row[at]) for row in rows) for at in range(self.width)]
        self.used = [at for at, seen in enumerate(kinds) if seen[""] < len(rows)]
        self.numeric = [at for at in self.used if kinds[at]["number"] > kinds[at]["text"] + kinds[at]["date"]]
        self.dated = [at for at in self.used if kinds[at]["date"] >= len(rows) / 2]
        full = [at for at in self.numeric if kinds[at]["number"] >= 0.8 * len(rows)]
        self.key = (self.dated or full or self.numeric or self.used)[0]

    def fits(self, row: Row) -> bool:
        if self.key >= len(row):
            return False
        if self.dated:
            return kind_of(row[self.key]) == "date"
        kinds = [kind_of(row[at]) for at in self.numeric if at < len(row)]
        return kind_of(row[self.key]) == "number" and kinds.count("number") > kinds.count("text")

    def may_be_data(self, row: Row) -> bool:
        """A damaged row, which later steps count and report, rather than a part of the header."""
        kinds = [kind_of(row[at]) for at in self.numeric if at < len(row)]
        blank = not self.dated and any(row) and not any(map(kind_of, row))
        return self.fits(row) or blank or kinds.count("number") >= max(1, kinds.count("text"))

    def is_heading(self, row: Row) -> bool:
        if self.key >= len(row) or row[self.key][:1].isdigit():
            return False
        cells = [row[at] for at in self.used if at < len(row)]
        return len(cells) == len(self.used) > 1 and all(kind_of(cell) == "text" for cell in cells)

    def naming(self, row: Row) -> float:
        """How much a row looks like the names of these columns."""
        cells = [row[at] for at in self.used if at < len(row) and row[at]]
        score = 0.0
        for cell, count in Counter(cells).items():
            weight = 0.4 if kind_of(cell) != "text" or is_unit(cell) or _PATTERN.fullmatch(cell) else 1
            score += weight * (1 + 0.5 * (count - 1))
        key = row[self.key] if self.key < len(row) else ""
        if len(cells) > 1 and len(key) < 40 and (TIME_WORD.search(words(key)) or part_named(key)):
            score += 0.7 if key.endswith(":") else 1.5
        return score - 0.5 * sum(map(bool, row[self.width :])) * (len(cells) < len(self.used))


def find_header(rows: Sequence[Row]) -> Header | None:
    """Where the names, units and data are among the first rows; None if no rows hold data."""
    if not (examples := typical(rows)):
        return None
    shape = _Shape(examples)
    filled = [at for at, row in enumerate(rows) if any(row)]
    if (start := _start_of_data(rows, filled, shape)) is None:
        return None

    above = [at for at in filled if at < start and not shape.fits(rows[at])][-30:]
    candidates = [at for at in above if _could_name(rows[at], shape)]
    if not candidates:
        body = next(at for at in filled if shape.fits(rows[at]))
        note = "No row names the columns, so they are called 'column 1', 'column 2' and so on."
        return Header([], [], body, shape.width, [note])
    # Of equals, the one nearest the data.
    at_names = max(reversed(candidates), key=lambda at: shape.naming(rows[at]))
    first = next(at for at in filled if at > at_names and shape.fits(rows[at]))
    last = max(at for at in filled if at == at_names or (at < first and not shape.may_be_data(rows[at])))
    body = next(at for at in filled if at > last)
    under = [_uncommented(rows[at]) for at in above if at_names < at < body]
    unit_rows = [
        row for row in under if any(map(is_unit, row[1:] or row)) or any(map(_PATTERN.fullmatch, row))
    ]
    units = [re.sub(r"^[(\[](.*)[)\]]$|^\d+[sdn]$|^-+$", r"\1", cell) for cell in next(iter(unit_rows), [])]

    names = _uncommented(rows[at_names])
    labels = [names[at] for at in shape.numeric if at < len(names)]
    lower = [row for row in under if row not in unit_rows]
    if lower and "".join(labels).isdecimal():
        # Channel numbers, with the quantities further down.
        names = _joined(names, lower[-1], shape)
    elif not all(labels) or len(set(labels)) < len(labels):
        if lower and lower[0] is under[0]:
            names = _joined(names, lower[0], shape)
        elif at_names and not units and sum(map(bool, rows[at_names - 1])) > 1:
            names = _joined(rows[at_names - 1], names, shape)
    notes = []
    if skipped := sum(at < at_names for at in filled):
        notes.append(f"Skipped {counted(skipped, 'line')} above the column names.")
    if under:
        notes.append(f"Skipped {counted(len(under), 'line')} of units or types under the column names.")
    return Header(names, units, body, shape.width, notes)


def _start_of_data(rows: Sequence[Row], filled: list[int], shape: _Shape) -> int | None:
    """The first run of data rows, past any small tables of the preamble, such as a log of events."""

    def first_run(among: list[int]) -> int | None:
        starts = (n for n in range(len(among)) if all(shape.fits(rows[at]) for at in among[n : n + 3]))
        return next((among[n] for n in starts), None)

    if (first := first_run(filled)) is None:
        return next((at for at in filled if shape.fits(rows[at])), None)
    blocks, seen = [[]], {tuple(rows[at]) for at in filled if at < first}
    for at in filled[filled.index(first) :]:
        if shape.is_heading(rows[at]) and tuple(rows[at]) not in seen:
            blocks.append([])
        else:
            blocks[-1].append(at)
    large = max(map(len, blocks)) / 4
    starts = (first_run(block) for block in blocks if len(block) >= large)
    return next((start for start in starts if start is not None), first)


def _could_name(row: Row, shape: _Shape) -> bool:
    texts = sum(kind_of(cell) == "text" for cell in row)
    if texts == 1 and len(shape.used) == 2 and len(row) == 1:
        # One name over numbers that a decimal comma has split in two.
        return not shape.dated
    return texts > 0 and sum(map(bool, row)) >= min(2, len(shape.used) - 1)


def _uncommented(row: Row) -> list[str]:
    return [re.sub(r"^(#+|%|//)\s*(?=\S)", "", cell) if at == 0 else cell for at, cell in enumerate(row)]


def _joined(upper: Row, lower: Row, shape: _Shape) -> list[str]:
    """Names from two rows, where an upper cell spans the empty ones to its right."""
    names, group = [], ""
    for at, (top, bottom) in enumerate(zip_longest(upper, lower, fillvalue="")):
        group = "" if at in shape.dated else top or group
        names.append(f"{group} {bottom}".strip() if bottom else top)
    return names
