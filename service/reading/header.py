"""Finding the table among titles, device blocks, names and units, in text files and sheets alike."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

from ...trainables.errors import InputError
from ...trainables.layout import counted
from . import dates, limits
from .names import TIME_WORD, is_unit, part_named, words
from .numbers import spelling
from .table import BLANKS, spread

# The longest preamble, and enough rows after it to show what the data looks like.
HEAD_ROWS = limits.MAX_PREAMBLE + 200
_PATTERN = re.compile(
    r"[(\[]?([ymdhs]{1,4}([-/:. T][ymdhs]{1,4})+|utc|gmt|ts|rn|\d+[sdn])[)\]]?", re.IGNORECASE
)

_NUMBERED = "No row names every column, so they are called 'column 1', 'column 2' and so on."
_SETTING = re.compile(r"^\w+=|\s=|^\[[^]]*\]$")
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
    # Whether a column of numbers, the first aside, has no name.
    unnamed: bool = True
    # The rows from the names down to the data, as text.
    lines: Sequence[str] = ()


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


def find_header(rows: Sequence[Row], spanning: bool = False) -> Header | None:
    """Where the names, units and data are among the first rows; None if no rows hold data.

    With `spanning`, a cell above the names also covers the empty cells to its right, as a merged one does.
    """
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
        return Header([], [], body, shape.width, [_NUMBERED])
    # Of equals, the one nearest the data.
    at_names = max(reversed(candidates), key=lambda at: shape.naming(rows[at]))
    first = next(at for at in filled if at > at_names and shape.fits(rows[at]))
    last = max(at for at in filled if at == at_names or (at < first and not shape.may_be_data(rows[at])))
    body = next(at for at in filled if at > last)
    under = [_uncommented(rows[at]) for at in above if at_names < at < body]
    unit_rows = [row for row in under if any([*map(is_unit, row[1:] or row), *map(_PATTERN.fullmatch, row)])]
    units = [re.sub(r"^[(\[](.*)[)\]]$|^\d+[sdn]$|^-+$", r"\1", cell) for cell in next(iter(unit_rows), [])]

    names = _uncommented(rows[at_names])
    labels = [names[at] for at in shape.numeric if at < len(names)]
    lower = [row for row in under if row not in unit_rows and re.search(r"\w", "".join(row))]
    if lower and "".join(labels).isdecimal():
        # Channel numbers, with the quantities further down.
        names = _joined(names, lower[-1], shape, spanning)
    elif not all(labels) or len(set(labels)) < len(labels):
        if lower and lower[0] is under[0]:
            names = _joined(names, lower[0], shape, spanning)
        elif at_names and not units and sum(map(bool, rows[at_names - 1])) > 1:
            names = _joined(rows[at_names - 1], names, shape, spanning)
    notes = []
    if skipped := sum(at < at_names for at in filled):
        notes.append(f"Skipped {counted(skipped, 'line')} above the column names.")
    if under:
        notes.append(f"Skipped {counted(len(under), 'line')} of units or types under the column names.")
    unnamed = any(at and not any(names[at : at + 1]) for at in shape.numeric)
    lines = [" ".join(row) for row in rows[at_names:body]]
    return Header(names, units, body, shape.width, notes, unnamed, lines)


def fit_names(header: Header, rows: list[Row], separator: str, legacy: bool) -> None:
    """Put the names over their columns when there are fewer or more of them than cells in the `rows`."""
    names, spaced = header.names, separator == "space"
    if spaced and len(header.units) != len(names):
        header.units = []
    timed = [at for at, name in enumerate(names) if TIME_WORD.search(words(name)) or part_named(name)]
    commented, surplus = "".join(header.lines).startswith("#"), header.width - len(names)
    # Cut at its spaces, a setting or a comment well above the data may have a word for each column.
    prose = any(map(_SETTING.search, header.lines)) or (commented and header.lines[3:] and 0 not in timed)
    prose = prose and spaced and not legacy
    if not names or not (prose or (surplus and spaced) or (surplus > 0 and any(row[-1] for row in rows))):
        return
    kinds = [kind_of(cell) for cell in rows[0]] if rows else [""]
    clocks = [at for at in range(1, len(kinds)) if spaced and kinds[at - 1] == kinds[at] == "date"]
    split_decimals = separator == "comma" and all(row[-1].isdecimal() for row in rows)
    # R and pandas may leave the column of row numbers or dates unnamed.
    numbers = [int(row[0]) for row in rows if row[0].isdecimal() and len(row[0]) < 6]
    numbered = len(numbers) == len(rows) and numbers == sorted(set(numbers))
    dated = kinds[0] == "date" and not split_decimals and not TIME_WORD.search(words(names[0]))
    gaps = clocks or [0] * (numbered or dated)
    # A time's name over a clock or a year shows that the name that is lacking comes later.
    gaps = [at for at in gaps if legacy or at not in timed or (not at and min(numbers, default=0) < 1700)]
    remark = (commented and spaced) or (not timed and (commented or "number" in map(kind_of, names)))
    if surplus == 1 and gaps and not prose:
        names.insert(gaps[0], "")
        header.units.insert(gaps[0], "")
    elif not legacy and (prose or remark or (spaced and surplus > 0)):
        header.names, header.units, header.notes = [], [], [_NUMBERED]
    elif spaced or split_decimals:
        raise InputError(
            f"The rows have {header.width} cells under {len(names)} names. If a {separator} is part of a "
            "value or a name, quote the value or save the file with semicolons; otherwise name every column."
        )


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


def _joined(upper: Row, lower: Row, shape: _Shape, spanning: bool) -> list[str]:
    """Names from two rows."""
    names, group = [], ""
    for at, (top, bottom) in enumerate(zip_longest(upper, lower, fillvalue="")):
        group = "" if at in shape.dated else top or group * spanning
        names.append(f"{group} {bottom}".strip() if bottom else top)
    return names
