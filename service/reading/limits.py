"""How much the reader accepts."""

from ...trainables.errors import InputError

MAX_BYTES = 2 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000
MAX_GRID_ROWS = 25_000_000
# A grid may always have `SMALL_GRID` rows; past that, only so many for each reading.
SMALL_GRID = 100_000
MAX_GRID_ROWS_PER_READING = 50


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"The data is larger than the limit of {MAX_BYTES:,} bytes after decompression. "
            "Keep only the columns and the period that you need."
        )


def check_shape(rows: int, columns: int) -> None:
    for count, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(
                f"The data has {count:,} {what}, and the limit is {limit:,}. "
                "Keep only the columns and the period that you need."
            )
