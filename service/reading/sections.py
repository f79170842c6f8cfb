"""Files that hold one table after another, each under its own row of names."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from .header import kind_of
from .table import Table, is_text, pc, tidy


def align_sections(table: Table) -> None:
    """Under a later row of names that differs from the first, match the columns by name."""
    names, columns, headings = list(table.columns), list(table.columns.values()), {}
    for row in np.flatnonzero(pc.is_in(columns[0], pa.array(names)) if is_text(columns[0]) else []).tolist():
        cells = [" ".join(tidy(str(column[row].as_py() or "")).split()) for column in columns]
        if sum(map(bool, cells)) > 1 and all(kind_of(cell) in ("text", "") for cell in cells):
            headings[row] = cells
    for own, name in enumerate(names):
        places = [_place_of(name, own, cells) for cells in headings.values()]
        if not name.startswith("column ") and set(places) - {own}:
            pieces = [columns[own][: min(headings)]]
            for at, (start, stop) in zip(places, pairwise([*headings, len(table)]), strict=True):
                pieces.append(pa.nulls(stop - start) if at is None else columns[at][start:stop])
            table.columns[name] = pa.chunked_array([piece.cast(pa.string()) for piece in pieces])
            table.notes.append(f"Later rows of names move or lack {name!r}; it is matched by name.")


def _place_of(name: str, own: int, cells: list[str]) -> int | None:
    """Where a row of names has a column. The column's name may be numbered, or span two rows."""
    if (cell := cells[own]) and (name == cell or name.startswith(f"{cell} (") or name.endswith(f" {cell}")):
        return own
    return cells.index(name) if name in cells else None
