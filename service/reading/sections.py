"""Files that hold one table after another, each under its own row of names."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from .header import kind_of
from .table import Table, is_text, listed, pc, tidy


def _calls(name: str, cell: str) -> bool:
    """Whether a column got its name from a cell like this; names may be numbered or span two rows."""
    return bool(cell) and (name == cell or name.startswith(f"{cell} (") or name.endswith(f" {cell}"))


def align_sections(table: Table) -> Table:
    """Under a later row of names that differs from the first, match the columns by name."""
    names, columns = list(table.columns), list(table.columns.values())
    if not is_text(columns[0]) or len(names) < 2:
        return table
    headings = {}
    for row in np.flatnonzero(np.asarray(pc.is_in(columns[0], value_set=pa.array(names)))).tolist():
        cells = [" ".join(tidy(str(column[row].as_py() or "")).split()) for column in columns]
        if sum(map(bool, cells)) > 1 and all(kind_of(cell) in ("text", "") for cell in cells):
            headings[row] = cells
    for own, name in enumerate(names):
        unnamed = name.startswith("column ")
        if all(unnamed or _calls(name, cells[own]) for cells in headings.values()):
            continue
        pieces = [columns[own][: min(headings)]]
        for start, stop in pairwise([*headings, len(table)]):
            cells = headings[start]
            at = own if _calls(name, cells[own]) else cells.index(name) if name in cells else None
            pieces.append(pa.nulls(stop - start) if at is None else columns[at][start:stop])
        table.columns[name] = pa.chunked_array([piece.cast(pa.string()) for piece in pieces])
    if moved := [
        name for name, cells in zip(names, columns, strict=True) if table.columns[name] is not cells
    ]:
        table.notes.append(
            f"Later rows of names move or lack {listed(moved)}; the rows under them are matched by name."
        )
    return table
