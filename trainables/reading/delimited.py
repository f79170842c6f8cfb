"""From delimited text to a table."""

import csv
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..errors import InputError
from . import limits
from .header import HEAD_ROWS, Header, Row, find_header, kind_of, typical
from .layout import counted
from .table import Cells, Table, build_table, pc, spread, tidy

# In order of preference: a comma or a space may be part of a value, and the others hardly are.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", "  ": "spaces", " ": "space"}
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
    line_count = max(data.count(b"\n"), data.count(b"\r"))
    limits.check_shape(line_count - HEAD_ROWS, 1)
    texts = [line.decode() for line in lines]
    separator = _find_separator(texts)
    starts, rows, header = _read_head(texts, separator)
    if separator == "," and len(header.names) == 1 and header.width == 2:
        # One column of numbers with decimal commas.
        separator = _NO_SEPARATOR
        starts, rows, header = _read_head(texts, separator)
    limits.check_shape(line_count - starts[header.body], header.width)
    _align_names(header, typical(rows[header.body :]), separator)

    first_line = starts[header.body] + 1
    body = memoryview(data)[sum(map(len, lines[: first_line - 1])) :]
    reader = _Body(separator, header, first_line)
    columns = reader.read(body, quoted=b'"' in data)
    padding = [""] * len(columns)
    table = build_table((header.names + padding)[: len(columns)], columns, header.units + padding)
    table.separator, table.first_line = SEPARATORS.get(separator, "none"), first_line
    table.notes = header.notes + reader.notes + table.notes
    return table


def _spaces_to_tabs(text: str, separator: str) -> str:
    """Aligned columns as tab-separated ones. AM and PM stay with their clock."""
    trimmed = re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r|$)", "", text)
    return re.sub(rf"[ \t]{{{len(separator)},}}(?![ \t]|[AP]M\b)", "\t", trimmed)


def _split(line: str, separator: str) -> list[str]:
    if separator.startswith(" "):
        line, separator = _spaces_to_tabs(line, separator), "\t"
    cells = next(csv.reader(line.splitlines(keepends=True), delimiter=separator, skipinitialspace=True), [])
    return [tidy(cell) for cell in cells]


def _find_separator(lines: list[str]) -> str:
    """The one that cuts most of the text into whole dates and numbers."""
    lines = [line for line in lines if re.search(r"\d", line) and not line.startswith("#")]
    lines = spread(lines[len(lines) // 3 :], 30)
    shares = {}
    for separator in SEPARATORS:
        rows = [_split(line, separator) for line in lines]
        if sum(len(row) > 1 for row in rows) > len(rows) / 2:
            cells = [cell for row in rows for cell in row[:50]]
            sizes = [len(cell.replace(" ", "")) for cell in cells]
            values = sum(size for size, cell in zip(sizes, cells, strict=True) if kind_of(cell) != "text")
            shares[separator] = values / max(1, sum(sizes))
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
    rows: list[Row] = [_split(text, separator) for _, text in records]
    if separator.startswith(" "):
        rows = [row[1:] if row and row[0] == "#" else row for row in rows]
    if (header := find_header(rows)) is None:
        raise InputError(NO_TABLE)
    return [start for start, _ in records], rows, header


def _align_names(header: Header, rows: list[Row], separator: str) -> None:
    """Put the names over their columns when the rows have more cells than there are names."""
    rows = [row for row in rows if len(row) == header.width]
    if not header.names or len(header.names) >= header.width or not any(row[-1] for row in rows):
        return
    kinds = [kind_of(cell) for cell in rows[0]]
    pairs = [at + 1 for at in range(len(kinds) - 1) if kinds[at] == kinds[at + 1] == "date"]
    numbered = all(row[0].isdecimal() for row in rows) and int(rows[0][0]) <= HEAD_ROWS
    if separator.startswith(" ") and pairs:
        position = pairs[0]
    elif (
        len(header.names) == header.width - 1
        and (
            (numbered and [int(row[0]) for row in rows] == sorted({int(row[0]) for row in rows}))
            or (kinds[0] == "date" and not re.search("date|time|month|day", header.names[0], re.IGNORECASE))
        )
        and not (separator == "," and kinds[0] == "date" and all(row[-1].isdecimal() for row in rows))
    ):
        # Row labels, which R and pandas may leave unnamed.
        position = 0
    elif separator.startswith(" ") or (separator == "," and all(row[-1].isdecimal() for row in rows)):
        raise InputError(
            f"Rows such as {separator.join(rows[0])[:80]!r} have {header.width} cells under "
            f"{len(header.names)} names. If a {SEPARATORS[separator]} is part of a value, quote the value or "
            "save the file with semicolons; otherwise name every column."
        )
    else:
        return
    header.names.insert(position, "")
    header.units.insert(position, "")


class _Body:
    """Arrow reads the regular rows; the few of another width are mended and put back in their places."""

    def __init__(self, separator: str, header: Header, first_line: int) -> None:
        self.aligned = separator.startswith(" ")
        self.separator, self.header, self.first_line = separator, header, first_line
        self.notes: list[str] = []
        if self.aligned and len(header.names) > header.width:
            raise InputError(
                f"The columns are separated by spaces, with {len(header.names)} names over {header.width} "
                "values, so it is unclear which is whose. Save the file with commas or tabs."
            )

    def read(self, body: memoryview, quoted: bool) -> list[Cells]:
        delimiter = "\t" if self.aligned else self.separator
        if self.aligned:
            body = memoryview(_spaces_to_tabs(str(body, "utf-8"), self.separator).encode())
        irregular: dict[int, str] = {}

        def set_aside(row: Any) -> str:
            irregular[row.number - 1] = row.text
            return "skip"

        names = [str(at) for at in range(self.header.width)]
        ended = body[-1:] in (b"\n", b"\r")
        try:
            columns = pyarrow.csv.read_csv(
                # Arrow cannot read a single line that has no end.
                pa.py_buffer(body if ended or len(body) > _HEAD_BYTES else bytes(body) + b"\n"),
                # Only one thread numbers the irregular rows.
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=quoted,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ).columns
            mended = {at: _split(text, delimiter) for at, text in irregular.items()}
        except (pa.ArrowInvalid, csv.Error) as error:
            raise InputError(
                f"Cannot split the data into rows ({error}). Look for a quote that is never closed."
            ) from None
        total = len(columns[0]) + len(irregular)
        if not ended and 0 < len(mended.get(total - 1, ())) < self.header.width and len(mended) < total / 10:
            self.notes.append("Left out the last line, which is cut short.")
            mended[total - 1] = []
        columns = self._merge(columns, mended)
        if quoted:
            self._refuse_open_quote(columns, delimiter)
        return columns

    def _is_shifted(self, row: list[str]) -> bool:
        """Whether a row's values cannot be matched to their columns."""
        if self.aligned:
            return sum(kind_of(cell) != "text" for cell in row) > 1
        return any(
            kind_of(cell) == "number" for cell in row[max(self.header.width, len(self.header.names)) :]
        )

    def _merge(self, columns: list[Cells], mended: dict[int, list[str]]) -> list[Cells]:
        regular = len(columns[0])
        columns += [pa.chunked_array([pa.nulls(regular, pa.string())])] * (
            len(self.header.names) - len(columns)
        )
        if not mended:
            return columns
        if shifted := [at for at, row in mended.items() if self._is_shifted(row)]:
            problem = (
                f"{counted(len(shifted), 'line')} whose cells do not match the {len(columns)} columns "
                f"(the first is line {self.first_line + shifted[0]})"
            )
            if len(shifted) > max(2, 0.02 * regular):
                raise InputError(
                    f"The data has {problem}. Quote values that contain the separator, and give every "
                    "line a cell for each column."
                )
            self.notes.append(f"Left out {problem}.")
            mended |= {at: [] for at in shifted}
        is_mended = np.zeros(regular + len(mended), dtype=bool)
        is_mended[list(mended)] = True
        order = np.where(is_mended, regular + np.cumsum(is_mended), np.cumsum(~is_mended)) - 1
        merged = []
        for at, cells in enumerate(columns):
            extra = pa.array([row[at] if at < len(row) else "" for row in mended.values()], pa.string())
            merged.append(pa.chunked_array([*cells.chunks, extra]).take(order))
        return merged

    def _refuse_open_quote(self, columns: list[Cells], delimiter: str) -> None:
        """An unclosed quote turns the rows after it into one cell, without any error from the parser."""
        swallowed = (
            rf"[\r\n][^\r\n]*\d(?:[^\r\n]*\x{ord(delimiter):02x}){{{min(len(columns) - 1, 3)}}}[^\r\n]*[\r\n]"
        )
        for cells in columns:
            if (pc.max(pc.binary_length(cells)).as_py() or 0) > 30:
                row = pc.index(pc.match_substring_regex(cells, swallowed), True).as_py()
                if row >= 0:
                    raise InputError(
                        f"A quote opens on line {self.first_line + row} and takes in the rows after it. "
                        "Close or remove it."
                    )
