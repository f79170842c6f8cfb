"""Files that stack several series: telling them apart, and noticing when the user has not."""

import re

import numpy as np

from ...trainables.errors import InputError
from ...trainables.layout import counted, iso
from .grid import Readings
from .names import bare
from .table import Table, distinct, listed

_ID = re.compile(
    r"(^| )(id|station|site|location|sensor|device|logger|series|symbol|ticker)( (no|name|code))?$"
)
# Daylight saving and overlapping downloads repeat fewer times than this with other values.
_REPEATED_SHARE = 0.1


def series_of_rows(table: Table, name: str | None, rows: np.ndarray) -> tuple[np.ndarray, list[str | None]]:
    """Each row's series, as an index into the sorted ids."""
    if name is None:
        return np.zeros(len(rows), dtype=np.int32), [None]
    texts, index = distinct(table.columns[name], rows)
    ids, positions = np.unique(texts, return_inverse=True)
    groups = positions.astype(np.int32)[index]
    if ids[0] == "" and len(ids) > 1:
        cell = table.describe_cell(name, rows[np.argmin(groups)])
        raise InputError(f"A row has no id: {cell}. Give every row its series' id.")
    return groups, ids.tolist()


def refuse_stacked(
    table: Table, rows: np.ndarray, readings: Readings, target: np.ndarray, others: list[str]
) -> None:
    """Raise if these readings are really several series. `others` are the columns that may name them."""
    readings = readings.take(~np.isnan(target)[readings.rows])
    same_time = (readings.ticks[1:] == readings.ticks[:-1]) & (readings.groups[1:] == readings.groups[:-1])
    repeated = np.flatnonzero(same_time)
    clashes = repeated[target[readings.rows[repeated]] != target[readings.rows[repeated + 1]]]
    count = len(clashes)
    # An autumn night repeats one hour, however fine the step and short the file.
    one_hour = count and np.ptp(readings.ticks[clashes]) < 3600e6 < np.ptp(readings.ticks) / 2
    many = count > max(1, _REPEATED_SHARE * len(readings.rows)) and not one_hour
    for name in sorted(others, key=lambda name: not _ID.search(bare(name))):
        if many or (_ID.search(bare(name)) and len(readings.ids) == 1):
            texts, index = distinct(table.columns[name], rows)
            index = index[readings.rows]
            ids = [texts[at] for at in np.unique(index)]
            # USGS sites are different places, even if their periods do not overlap.
            likely = many or (name == "site_no" and bool(table.aliases))
            if 1 < len(ids) <= len(index) / 2 and _separates(readings, index, same_time, likely):
                raise InputError(
                    f"The data stacks several series: column {name!r} has {listed(ids, most=4)}. "
                    f"Pass --id {name!r} to keep them apart."
                )
    if many:
        raise InputError(
            f"{counted(count, 'row')} repeat a time with another value, first at "
            f"{iso(readings.ticks[clashes[0]])}. If the data stacks several series, pass --id with the "
            "column that names them. If the time is spread over columns, pass --time for each. To average "
            "the rows that share a time, pass --average-repeats."
        )


def _separates(readings: Readings, index: np.ndarray, same_time: np.ndarray, likely: bool) -> bool:
    """Whether a column splits the rows into series that run side by side, each without repeats."""
    order = np.lexsort((readings.ticks, index, readings.groups))
    within = (np.diff(index[order]) == 0) & (np.diff(readings.groups[order]) == 0)
    repeats = np.count_nonzero(within & (np.diff(readings.ticks[order]) == 0))
    # A replaced sensor changes the id once; series side by side change it all the time.
    alternates = np.count_nonzero(np.diff(index)) > max(10, 2 * len(np.unique(index)))
    return bool(repeats <= 0.1 * same_time.sum() and (likely or alternates))
