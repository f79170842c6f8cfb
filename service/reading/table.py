"""Named columns of cells, before anything is known about what they mean."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ...trainables.errors import InputError

# Arrow generates its compute functions at import, so no type checker can see them.
pc: Any = pyarrow.compute
# An Arrow array, chunked or not, of text, numbers or timestamps.
Cells = Any


@dataclass
class Table:
    columns: dict[str, Cells]
    # What a row under the names says of each column: a unit, or a date's pattern.
    units: dict[str, str] = field(default_factory=dict)
    separator: str | None = None
    sheet: str | None = None
    # The line of a text file that holds the first row, or its row number elsewhere.
    first_line: int = 1
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def describe_cell(self, name: str, row: int) -> str:
        place = "line" if self.separator else "row"
        cell = str(self.columns[name][int(row)].as_py()).strip()
        return f"{cell[:60]!r} ({place} {self.first_line + int(row)}, column {name!r})"


def build_table(names: Sequence[str], columns: Sequence[Cells], units: Sequence[str] = ()) -> Table:
    """Give every column a name of its own; leave out nameless empty columns and exact copies."""
    table = Table({})
    kept: dict[str, list[tuple[Cells, str]]] = {}
    for position, (name, cells) in enumerate(zip(names, columns, strict=True)):
        name = " ".join(name.split())
        if not name and not sample(cells):
            continue
        namesakes = kept.setdefault(name or f"column {position + 1}", [])
        if not any(cells.equals(other) for other, _ in namesakes):
            namesakes.append((cells, units[position] if units else ""))
    for name, namesakes in kept.items():
        uses = Counter(unit for _, unit in namesakes)
        labels = []
        for number, (cells, unit) in enumerate(namesakes, 1):
            label = (
                name if len(namesakes) == 1 else f"{name} ({unit if unit and uses[unit] == 1 else number})"
            )
            while label in table.columns or (label != name and label in kept):
                label += "'"
            labels.append(label)
            table.columns[label] = cells
            if unit:
                table.units[label] = unit
        if len(labels) > 1:
            table.notes.append(f"Several columns are called {name!r}; they are now {listed(labels)}.")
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


def sample(cells: Cells, size: int = 200) -> list[str]:
    """Some cells that are not empty, from the whole length of a column, as text."""
    if len(cells) > 500 * size:
        # `take` would first join the chunks of the whole column.
        few = sample(pa.array([cells[at] for at in spread(range(len(cells)), 3 * size)], cells.type), size)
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


def distinct(cells: Cells) -> tuple[list[str], np.ndarray]:
    """The different texts of a column in order of appearance, and each row's index into them."""
    cells = cells.cast(pa.string()).fill_null("")
    texts = pc.unique(cells)
    return [tidy(text) for text in texts.to_pylist()], np.asarray(pc.index_in(cells, value_set=texts))


def convert(cells: Cells, parse: Callable[[str], float | None]) -> np.ndarray:
    """Apply `parse` once to each different text; None becomes NaN."""
    texts, index = distinct(cells)
    return np.array([parse(text) for text in texts], dtype=np.float64)[index]
