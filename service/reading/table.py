"""Named columns of cells, before anything is known about what they mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ...trainables.errors import InputError

# Arrow generates its compute functions at import, so no type checker can see them.
pc: Any = pyarrow.compute
# An Arrow array, chunked or not, of text, numbers or timestamps.
Cells = Any
BLANKS = ("", "na", "n/a", "nan", "null", "none", "nil", "missing", "#n/a", "-", "--", "---", "?", ".")


@dataclass
class Table:
    columns: dict[str, Cells]
    # What a row under the names says of each column: a unit, or a date's pattern.
    units: dict[str, str] = field(default_factory=dict)
    # Other names of a column, and what the comments above the table call it.
    aliases: dict[str, list[str]] = field(default_factory=dict)
    separator: str | None = None
    sheet: str | None = None
    # The line of a text file that holds the first row, or its row number elsewhere.
    first_line: int = 1
    # The date that a spreadsheet stores as the number 0.
    day_zero: str = "1899-12-30"
    # Each repair and choice so far, in plain words.
    notes: list[str] = field(default_factory=list)
    _samples: dict[str, list[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def sample(self, name: str) -> list[str]:
        """Some cells with something in them, from the whole length of a column, as text."""
        if name not in self._samples:
            self._samples[name] = [text for text in _sample(self.columns[name]) if text.lower() not in BLANKS]
        return self._samples[name]

    def called(self, alias: str) -> list[str]:
        return [name for name, aliases in self.aliases.items() if alias in aliases and name in self.columns]

    def describe_cell(self, name: str, row: Any) -> str:
        place = "line" if self.separator else "row"
        cell = str(self.columns[name][int(row)].as_py()).strip()
        return f"{cell[:60]!r} ({place} {self.first_line + int(row)}, column {name!r})"


def build_table(names: Sequence[str], columns: Sequence[Cells], units: Sequence[str] = ()) -> Table:
    """Give every column a name of its own; leave out nameless empty columns and exact copies."""
    table = Table({})
    kept: dict[str, list[tuple[Cells, str]]] = {}
    for position, (cells, name, unit) in enumerate(zip_longest(columns, names, units[: len(columns)])):
        name = " ".join((name or "").split())
        if name or _sample(cells):
            namesakes = kept.setdefault(name or f"column {position + 1}", [])
            if not any(pa.table([cells], [""]) == pa.table([other], [""]) for other, _ in namesakes):
                namesakes.append((cells, unit))
    for name, namesakes in kept.items():
        shared = [unit for _, unit in namesakes]
        for number, (cells, unit) in enumerate(namesakes, 1):
            suffix = unit if unit and shared.count(unit) == 1 else number
            label = name if len(namesakes) == 1 else f"{name} ({suffix})"
            while label in table.columns or (label != name and label in kept):
                label += "'"
            table.columns[label], table.units[label] = cells, unit or ""
        if len(namesakes) > 1:
            labels = listed(list(table.columns)[-len(namesakes) :])
            table.notes.append(f"Several columns are called {name!r}; they are now {labels}.")
    if not table.columns or not len(table):
        raise InputError("The data has no rows. It needs a row of names and a row for each reading.")
    return table


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + more


def is_text(cells: Cells) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def spread(items: Any, size: int) -> Any:
    """At most `size` evenly spaced items of a list or an array."""
    return items[:: max(1, -(-len(items) // size))]


def _sample(cells: Cells, size: int = 200) -> list[str]:
    if len(cells) > 500 * size:
        # `take` would first join the chunks of the whole column.
        few = _sample(pa.array([cells[at] for at in spread(range(len(cells)), 3 * size)], cells.type), size)
        if len(few) >= size // 2:
            return few
    if is_text(cells):
        cells = cells.filter(pc.not_equal(pc.ascii_trim_whitespace(cells), ""))
    cells = cells.drop_null()
    picked = cells.take(spread(np.arange(len(cells)), size))
    return [tidy(cell) for cell in picked.cast(pa.string()).to_pylist()]


def tidy(cell: str) -> str:
    """A cell without its padding, or the quotes that padding kept a parser from seeing."""
    return cell.strip().removeprefix('="').strip("\"'").strip()


def distinct(cells: Cells, rows: np.ndarray | None = None) -> tuple[list[str], np.ndarray]:
    """The different texts of a column, or of some of its rows, and each row's index into them."""
    cells = cells if rows is None or len(rows) == len(cells) else cells.take(rows)
    cells = cells.cast(pa.string()).fill_null("")
    texts = pc.unique(cells)
    return [tidy(text) for text in texts.to_pylist()], np.asarray(pc.index_in(cells, value_set=texts))


def convert(cells: Cells, parse: Callable[[str], float | None]) -> np.ndarray:
    """Apply `parse` once to each different text; None becomes NaN."""
    texts, index = distinct(cells)
    return np.array([parse(text) for text in texts], dtype=np.float64)[index]
