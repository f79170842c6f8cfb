"""From delimited text to a table."""

import re
from collections.abc import Iterator

import numpy as np

from ...trainables.errors import InputError
from . import limits
from .body import Body, split
from .header import HEAD_ROWS, Header, Row, find_header, kind_of, typical
from .names import words
from .table import Table, build_table, spread
from .timeline import TIME_WORD

# In order of preference: a comma or a space may be part of a value, and the others hardly are.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", "  ": "space", " ": "space"}
_NO_SEPARATOR = "\x1f"
_HEAD_BYTES = 2**21
_LONGEST_LINE = 100_000
NO_TABLE = (
    "Found no rows of numbers in the data. It should be a table with a row for each reading: "
    "delimited text, a workbook or Parquet."
)


def read_delimited(data: bytes) -> Table:
    """`data` is UTF-8."""
    lines = data[:_HEAD_BYTES].splitlines(keepends=True)
    lines = lines[: min(HEAD_ROWS, len(lines) - (len(data) > _HEAD_BYTES))]
    if (data and not lines) or any(len(line) > _LONGEST_LINE for line in lines):
        raise InputError(
            f"A line is longer than the limit of {_LONGEST_LINE:,} bytes, or {limits.MAX_COLUMNS:,} columns. "
            "The data should have a line for each reading."
        )
    line_count = _count(data, "\n") or _count(data, "\r")
    if len(data) < _HEAD_BYTES and len(lines) <= 3:
        # Arrow cannot read a single row that has no line end.
        data += b"\n"
    texts = [line.decode() for line in lines]
    separator = _find_separator(texts)
    starts, rows, header = _read_head(texts, separator)
    if separator == "," and len(header.names) == 1 and header.width == 2:
        # One column of numbers with decimal commas.
        separator = _NO_SEPARATOR
        starts, rows, header = _read_head(texts, separator)
    limits.check_shape(line_count - starts[header.body], header.width)
    examples = [row for row in typical(rows[header.body :]) if len(row) == header.width]
    _align_names(header, examples, separator)

    first_line = starts[header.body] + 1
    text = memoryview(data)[sum(map(len, lines[: first_line - 1])) :]
    body = Body(text, separator, header, first_line, quoted=b'"' in data)
    columns = body.read(examples)
    padding = [""] * len(columns)
    table = build_table((header.names + padding)[: len(columns)], columns, header.units + padding)
    table.separator, table.first_line = SEPARATORS.get(separator, "none"), first_line
    table.notes = header.notes + body.notes + table.notes
    return table


def _count(data: bytes, letter: str) -> int:
    """Several times faster than `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    blocks = (codes[at : at + _HEAD_BYTES] for at in range(0, len(codes), _HEAD_BYTES))
    return sum(int(np.count_nonzero(block == ord(letter))) for block in blocks)


def _find_separator(lines: list[str]) -> str:
    """The one that cuts most of the text into whole dates and numbers."""
    lines = [line for line in lines if re.search(r"\d", line) and not line.startswith("#")]
    lines = spread(lines[len(lines) // 3 :], 30)
    shares = {}
    for separator in SEPARATORS:
        rows = [split(line, separator) for line in lines]
        if sum(len(row) > 1 for row in rows) > len(rows) / 2:
            cells = [cell for row in rows for cell in row[:50]]
            sizes = [len(cell.replace(" ", "")) for cell in cells]
            values = sum(size for size, cell in zip(sizes, cells, strict=True) if kind_of(cell) != "text")
            # Spaces can cut a value out of almost anything.
            shares[separator] = values / max(1, sum(sizes)) / (4 if separator.startswith(" ") else 1)
    best = max(shares.values(), default=0)
    return next((separator for separator, share in shares.items() if share >= 0.9 * best), _NO_SEPARATOR)


def _records(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Each row with its first line. A quoted cell may span a few lines; a stray quote in a title may not."""
    at = 0
    while at < len(lines):
        span = 1
        if lines[at].count('"') % 2 and re.search(r'(^|[,;\t|])"[^"]*$', lines[at]):
            ends = (n for n in range(2, 50) if "".join(lines[at : at + n]).count('"') % 2 == 0)
            span = next(ends, 1)
        yield at, "".join(lines[at : at + span])
        at += span


def _read_head(lines: list[str], separator: str) -> tuple[list[int], list[Row], Header]:
    records = list(_records(lines))
    rows: list[Row] = [split(text, separator) for _, text in records]
    if separator.startswith(" "):
        rows = [row[1:] if row and row[0] == "#" else row for row in rows]
    if (header := find_header(rows)) is None:
        raise InputError(NO_TABLE)
    return [start for start, _ in records], rows, header


def _align_names(header: Header, rows: list[Row], separator: str) -> None:
    """Put the names over their columns when there are fewer or more of them than cells in the `rows`."""
    surplus, spaced = header.width - len(header.names), separator.startswith(" ")
    if spaced and len(header.units) != len(header.names):
        header.units = []
    if not header.names or not surplus or not (spaced or (surplus > 0 and any(row[-1] for row in rows))):
        return
    kinds = [kind_of(cell) for cell in rows[0]] if rows else [""]
    clocks = [at for at in range(1, len(kinds)) if kinds[at - 1] == kinds[at] == "date"]
    split_decimals = separator == "," and all(row[-1].isdecimal() for row in rows)
    # R and pandas may leave the column of row numbers or dates unnamed.
    numbers = [int(row[0]) for row in rows if row[0].isdecimal() and len(row[0]) < 6]
    numbered = len(numbers) == len(rows) and numbers == sorted(set(numbers))
    dated = kinds[0] == "date" and not split_decimals and not TIME_WORD.search(words(header.names[0]))
    if surplus == 1 and ((spaced and clocks) or numbered or dated):
        position = clocks[0] if spaced and clocks else 0
        header.names.insert(position, "")
        header.units.insert(position, "")
    elif spaced or split_decimals:
        raise InputError(
            f"The rows have {header.width} cells under {len(header.names)} names. If a "
            f"{SEPARATORS[separator]} is part of a value or a name, quote the value or save the file with "
            "semicolons; otherwise name every column."
        )
