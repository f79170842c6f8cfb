"""Which rows hold data, as against footers, comments and empty lines."""

import re

import numpy as np

from ...trainables.errors import InputError
from ...trainables.layout import counted
from .dates import NO_TIME
from .header import kind_of
from .table import Table, convert, is_text, pc
from .timeline import Timeline

_SUMMARY = re.compile(
    r"#(?![A-Z/0]+[!?]$)|(grand |sub)?(totals?|sum|summe|mean|average|avg|min|max|count)\b", re.IGNORECASE
)
# Above this share of times that have digits but cannot be read, the reader has misunderstood them.
_UNREADABLE_SHARE = 0.02


def data_rows(table: Table, timeline: Timeline | None, notes: list[str]) -> np.ndarray:
    """The positions of the rows with a valid time, or of those with data if there is no time."""
    keep = _undated_rows(table) if timeline is None else timeline.times.ticks != NO_TIME
    rows, others = np.flatnonzero(keep), np.flatnonzero(~keep)
    if not len(others):
        return rows
    filled = {name: convert(cells.take(others), bool) > 0 for name, cells in table.columns.items()}
    if timeline and (readings := [each for name, each in filled.items() if name not in timeline.columns]):
        _refuse_unread(table, timeline, rows, others[np.any(readings, axis=0)])
    if not len(rows):
        raise InputError("No row holds both a time and a reading. Name the time column with --time.")
    if len(skipped := others[np.any(list(filled.values()), axis=0)]):
        name = timeline.columns[0] if timeline else next(iter(table.columns))
        what = "without a valid time" if timeline else "without data"
        example = table.describe_cell(name, skipped[0])
        notes.append(f"Skipped {counted(len(skipped), 'line')} {what}, such as {example}.")
    return rows


def _refuse_unread(table: Table, timeline: Timeline, rows: np.ndarray, suspects: np.ndarray) -> None:
    """Rows that have readings and something like a time are data that would be lost."""
    name = timeline.columns[0]
    cells = table.columns[name].take(suspects)
    inside = (suspects > rows[0]) & (suspects < rows[-1]) if len(rows) else False
    lost = suspects[convert(cells, lambda text: bool(re.match(r"\d", text))).astype(bool)]
    undated = suspects[~convert(cells, bool).astype(bool) & inside]
    if len(lost) > max(2, _UNREADABLE_SHARE * len(rows)) or (len(lost) and len(lost) >= len(rows)):
        raise InputError(
            f"Cannot read the time of {counted(len(lost), 'row')}, such as "
            f"{table.describe_cell(name, lost[0])}; the others read as: {timeline.times.format}. "
            "Write all times one way, or check --time and --date-order."
        )
    if len(undated) > len(rows) / 2:
        raise InputError(
            f"{counted(len(undated), 'row')} have readings but no time, such as "
            f"{table.describe_cell(name, undated[0])}. Fill in the time of every row."
        )


def _undated_rows(table: Table) -> np.ndarray:
    """Here a row's place is its time, so a missing reading must keep its row."""
    columns = list(table.columns.values())
    if not table.separator and not table.sheet:
        return np.ones(len(table), dtype=bool)
    numbers, filled = np.zeros(len(table), dtype=bool), np.zeros(len(table), dtype=bool)
    for cells in columns:
        if is_text(cells):
            numbers |= np.asarray(pc.match_substring_regex(cells.fill_null(""), r"^[^\pL]*\d"))
            filled |= np.asarray(pc.match_substring_regex(cells.fill_null(""), r"\S"))
        else:
            numbers |= np.asarray(cells.is_valid())
    keep = numbers | filled | (len(columns) == 1)
    if is_text(first := columns[0]):
        worded = np.flatnonzero(np.asarray(pc.match_substring_regex(first.fill_null(""), r"^\s*[\pL#]")))
        name = next(iter(table.columns))

        def is_remark(text: str) -> bool:
            return bool(kind_of(text)) and (text == name or bool(_SUMMARY.match(text)))

        keep[worded[convert(first.take(worded), is_remark) > 0]] = False
    # A footer follows the last number.
    keep[len(table) - np.argmax((numbers & keep)[::-1]) :] = False
    return keep
