"""How much the reader accepts."""

from ...trainables.errors import InputError

MAX_BYTES = 2 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000
MAX_PREAMBLE = 5_000
# Each category of a known column is an input of the model, so a column of free text must not pass for one.
MAX_CATEGORIES = 50
MAX_GRID_ROWS = 25_000_000
# A grid may always have `SMALL_GRID` rows; past that, only so many for each reading.
SMALL_GRID = 100_000
MAX_GRID_ROWS_PER_READING = 50
_TIP = "Keep only the columns and the period that you need."


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"Data is larger than the limit of {MAX_BYTES:,} bytes after decompression. {_TIP}")


def check_shape(rows: int, columns: int) -> None:
    limits = {"rows": MAX_ROWS, "columns": MAX_COLUMNS, "cells": MAX_CELLS}
    for (what, limit), count in zip(limits.items(), (rows, columns, rows * columns), strict=True):
        if count > limit:
            raise InputError(f"The data has {count:,} {what}, and the limit is {limit:,}. {_TIP}")


def too_many(unreadable: int | float, total: int) -> bool:
    """A few damaged cells or lines are left out. More than 2% mean that the reader has misunderstood them."""
    return unreadable > max(2, 0.02 * total)
