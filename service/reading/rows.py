"""Which rows hold data, as against footers, comments and empty lines."""

import re

import numpy as np

from ...trainables.errors import InputError
from ...trainables.layout import counted
from . import limits
from .dates import NO_TIME, Times
from .header import kind_of
from .table import Cells, Table, convert, distinct, is_text, pc

_SUMMARY = re.compile(
    r"#(?![A-Z/0]+[!?]$)|(grand |sub)?(totals?|sum|summe|mean|average|avg|min|max|count)\b", re.IGNORECASE
)


def data_rows(table: Table, times: Times | None) -> np.ndarray:
    """The positions of the rows with a valid time, or of those with data if there is no time."""
    keep = _undated_rows(table) if times is None else times.ticks != NO_TIME
    rows, others = np.flatnonzero(keep), np.flatnonzero(~keep)
    if not len(others):
        return rows
    filled = {name: convert(cells.take(others), bool) > 0 for name, cells in table.columns.items()}
    if times and (readings := [each for name, each in filled.items() if name not in times.columns]):
        _refuse_unread(table, times, rows, others[np.any(readings, axis=0)])
    if not len(rows):
        raise InputError("No row holds both a time and a reading. Name the time column with --time.")
    if len(skipped := others[np.any(list(filled.values()), axis=0)]):
        example = table.describe_cell(next(iter(times.columns if times else table.columns)), skipped[0])
        what = "without a valid time" if times else "without data"
        table.notes.append(f"Skipped {counted(len(skipped), 'line')} {what}, such as {example}.")
    return rows


def _refuse_unread(table: Table, times: Times, rows: np.ndarray, suspects: np.ndarray) -> None:
    """Rows that have readings and something like a time are data that would be lost."""
    name = times.columns[0]
    cells = table.columns[name].take(suspects)
    inside = (suspects > rows[0]) & (suspects < rows[-1]) if len(rows) else False
    lost = suspects[convert(cells, lambda text: bool(re.match(r"\d", text))).astype(bool)]
    undated = suspects[~convert(cells, bool).astype(bool) & inside]
    if limits.too_many(len(lost), len(rows)) or (len(lost) and len(lost) >= len(rows)):
        raise InputError(
            f"Cannot read the time of {counted(len(lost), 'row')}, such as "
            f"{table.describe_cell(name, lost[0])}; the others read as: {times.format}. "
            "Write all times one way, or check --time and --date-order."
        )
    if len(undated) > len(rows) / 2:
        raise InputError(
            f"{counted(len(undated), 'row')} have readings but no time, such as "
            f"{table.describe_cell(name, undated[0])}. Fill in the time of every row."
        )


def _undated_rows(table: Table) -> np.ndarray:
    """Here a row's place is its time, so a missing reading must keep its row."""
    if not table.separator and not table.sheet:
        return np.ones(len(table), dtype=bool)

    def matches(cells: Cells, pattern: str) -> np.ndarray:
        found = pc.match_substring_regex(cells.fill_null(""), pattern) if is_text(cells) else cells.is_valid()
        return np.asarray(found)

    (name, first), columns = next(iter(table.columns.items())), table.columns.values()
    numbers = np.any([matches(cells, r"^[^\pL]*\d") for cells in columns], axis=0)
    keep = np.any([matches(cells, r"\S") for cells in columns], axis=0) | (len(columns) == 1)
    worded = np.flatnonzero(matches(first, r"^\s*[\pL#]") & is_text(first))
    texts, index = distinct(first.take(worded))
    remarks = np.array([kind_of(text) and (text == name or _SUMMARY.match(text)) for text in texts], bool)
    keep[worded[remarks[index]]] = False
    # A footer follows the last number.
    keep[len(table) - np.argmax((numbers & keep)[::-1]) :] = False
    return keep
