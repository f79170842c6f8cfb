"""From delimited text to a table."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ...trainables.errors import InputError
from ...trainables.layout import counted
from . import aligned, limits
from .header import HEAD_ROWS, Header, Row, find_header, fit_names, kind_of, typical
from .numbers import spelling
from .sections import align_sections
from .table import Cells, Table, build_table, is_text, pc, spread, tidy

# In order of preference: a comma or a space may be part of a value, and the others hardly are.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", "  ": "space", " ": "space"}
_NO_SEPARATOR = "\x1f"
_HEAD_BYTES = 2**21
_MAX_LINE_BYTES = 100_000


class NoTableError(InputError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "Found no rows of numbers in the data. It should be delimited text, a workbook or Parquet, with "
            f"a row for each reading. The limit above those rows is {limits.MAX_PREAMBLE:,} lines or 2 MiB."
        )


def read_delimited(data: bytes, legacy: bool = False, separator: str | None = None) -> Table:
    """`data` is UTF-8. With `legacy`, columns get the names that `Parsing.legacy` describes."""
    lines, source = _head(data), data
    separator = delimiter = separator or _find_separator(lines, legacy)
    if spaced := separator.startswith(" "):
        limits.check_shape(data.count(b"\n"), 1)
        data, delimiter = aligned.to_tabs(data.decode(), separator, by_position=not legacy).encode(), "\t"
        lines = _head(data)
    starts, texts = zip(*_records(lines), strict=True)
    rows = [_split(text, delimiter) for text in texts]
    if (header := find_header(rows, spanning=legacy or not spaced)) is None:
        raise NoTableError
    above = starts[header.body]
    examples = [row for row in typical(rows[header.body :]) if len(row) == header.width]
    kinds = [*map(kind_of, examples[-1] if examples else [""])]
    widths = {len(_split(line, delimiter)) for line in _head(data[-_MAX_LINE_BYTES // 4 :])[-20:]}
    if len(lines) == HEAD_ROWS and kinds[0] == "text" and "date" not in kinds and header.width not in widths:
        # These are numbered remarks, and the table comes later.
        raise NoTableError
    limits.check_shape((data.count(b"\n") or data.count(b"\r")) - above, header.width)
    if separator == "," and len(header.names) == 1 and header.width == 2:
        # One column of numbers with decimal commas.
        return read_delimited(data, legacy, _NO_SEPARATOR)
    fit_names(header, examples, SEPARATORS.get(separator, ""), legacy)
    if separator == "  " and header.lines and not header.names and "text" not in kinds:
        # With the names set aside, a date and its clock count as two columns, as they do for awk.
        return read_delimited(source, legacy, " ")

    # Arrow cannot read a single row that has no line end.
    text = memoryview(data + b"\n" * (len(lines) <= 3))[len("".join(lines[:above]).encode()) :]
    columns = _Body(text, delimiter, header, above + 1, quoted=b'"' in data, spaced=spaced).read(examples)
    table = build_table(header.names, columns, header.units)
    table.separator, table.first_line = SEPARATORS.get(separator, "none"), above + 1
    table.notes[:0] = header.notes
    align_sections(table)
    return table


def _head(data: bytes) -> list[str]:
    lines = data[:_HEAD_BYTES].splitlines(keepends=True)[:HEAD_ROWS] or [b""]
    if max(map(len, lines)) > _MAX_LINE_BYTES:
        raise InputError(f"A line is longer than the limit of {_MAX_LINE_BYTES:,} bytes. Give one a row.")
    return [line.decode(errors="ignore") for line in lines]


def _split(line: str, separator: str) -> list[str]:
    if separator.startswith(" "):
        line, separator = "\t".join(aligned.split_at_spaces(line, separator)), "\t"
    lines = io.StringIO(line[:_MAX_LINE_BYTES], newline="")
    return [tidy(cell) for cell in next(csv.reader(lines, delimiter=separator, skipinitialspace=True), [])]


def _find_separator(lines: list[str], legacy: bool) -> str:
    """The one that cuts most of the text into whole dates and numbers."""
    lines = [line for line in lines if re.search(r"\d", line) and not line.startswith("#")]
    lines = spread(lines[len(lines) // 3 :], 30)
    shares, widths = {}, {}
    for separator in SEPARATORS:
        rows = [_split(line, separator) for line in lines]
        if sum(len(row) > 1 for row in rows) > len(rows) / 2:
            cells = [cell.replace(" ", "") for row in rows for cell in row[:50] if kind_of(cell) != "text"]
            total = sum(len(cell.replace(" ", "")) for row in rows for cell in row[:50])
            # Spaces can cut a value out of almost anything.
            shares[separator] = sum(map(len, cells)) / max(1, total) / (4 if separator.startswith(" ") else 1)
            widths[separator] = len(set(map(len, rows)))
    # Values that fill their columns leave only one space between them.
    tight = any(re.search(r"(^| )-?\d+\.\d+ -?[\d.]+\s", line) for line in lines)
    if not legacy and "  " in shares and (tight or widths.get(" ", 0) < widths["  "]):
        del shares["  "]
    best = max(shares.values(), default=0)
    return next((separator for separator, share in shares.items() if share >= 0.9 * best), _NO_SEPARATOR)


def _records(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Each row with its first line. A quoted cell may span a few lines; a stray quote in a title may not."""
    at = 0
    while at < len(lines):
        span = 1
        if lines[at].count('"') % 2 and re.search(r'(^|[,;\t|])"[^"]*$', lines[at]):
            span = next((n for n in range(2, 50) if "".join(lines[at : at + n]).count('"') % 2 == 0), 1)
        yield at, "".join(lines[at : at + span])
        at += span


def _plain_type(examples: list[str]) -> Any:
    """The type that Arrow can give a column with nothing lost; None if its numbers need interpreting."""
    examples = [cell for cell in examples if kind_of(cell)]
    if not any(kind_of(cell) == "number" for cell in examples):
        iso = examples and all(re.fullmatch(r"\d{4}-\d\d-\d\d([ T][\d:]+)?", cell) for cell in examples)
        return pa.timestamp("us") if iso else pa.string()
    if all(re.fullmatch(r"-?\d+", cell) for cell in examples):
        # Leading zeros belong to ids and clocks.
        return pa.string() if any(re.match(r"0\d", cell) for cell in examples) else pa.int64()
    return pa.float64() if any((found := spelling(cell)) and found.mark == "." for cell in examples) else None


@dataclass
class _Body:
    """Arrow reads the regular rows; the few of another width are mended and put back in their places."""

    text: memoryview
    delimiter: str
    header: Header
    first_line: int
    quoted: bool
    spaced: bool

    def read(self, examples: list[Row]) -> list[Cells]:
        """`examples` are some rows of the usual width."""
        columns = []
        types = [_plain_type([row[at] for row in examples]) for at in range(self.header.width)]
        # A clean file goes straight to numbers and times, in half the time and memory that text takes.
        with suppress(pa.ArrowInvalid):
            columns = self._parse(types) if all(kind is not None for kind in types) else []
        columns = columns or self._as_text()
        for at in range(len(columns)):
            if not is_text(columns[at]):
                # In one piece, NumPy can use a column without a copy. One at a time keeps the peak low.
                columns[at] = columns[at].combine_chunks()
                pa.default_memory_pool().release_unused()
            elif self.quoted:
                self._refuse_open_quote(columns[at])
        return columns

    def _parse(self, types: list[Any], irregular: Any = None) -> list[Cells]:
        names = [str(at) for at in range(len(types))]
        # Only a single thread can number the irregular rows.
        read = pyarrow.csv.ReadOptions(column_names=names, use_threads=irregular is None)
        parse = pyarrow.csv.ParseOptions(delimiter=self.delimiter, invalid_row_handler=irregular)
        parse.newlines_in_values, parse.ignore_empty_lines = self.quoted, False
        convert = pyarrow.csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)))
        columns = pyarrow.csv.read_csv(pa.py_buffer(self.text), read, parse, convert).columns
        unfilled = pa.chunked_array([pa.nulls(len(columns[0]), pa.string())])
        return columns + [unfilled] * (len(self.header.names) - len(types))

    def _as_text(self) -> list[Cells]:
        mended: dict[int, list[str]] = {}

        def set_aside(row: Any) -> str:
            mended[row.number - 1] = _split(row.text, self.delimiter)
            return "skip"

        try:
            columns = self._parse([pa.string()] * self.header.width, set_aside)
        except pa.ArrowInvalid as error:
            raise InputError(f"Cannot split the data into rows ({error}). Look for an open quote.") from None
        return self._merge(columns, mended) if mended else columns

    def _is_shifted(self, row: list[str], width: int) -> bool:
        """Whether a row's values cannot be matched to their columns."""
        if self.spaced and len(row) < width:
            return sum(kind_of(cell) != "text" for cell in row) > 1
        return any(kind_of(cell) == "number" for cell in row[width:])

    def _merge(self, columns: list[Cells], mended: dict[int, list[str]]) -> list[Cells]:
        regular, total = len(columns[0]), len(columns[0]) + len(mended)
        unfinished = self.text[-1:] not in (b"\n", b"\r") and len(mended) < total / 10
        if unfinished and 0 < len(mended.get(total - 1, ())) < self.header.width:
            self.header.notes.append("Left out the last line, which is cut short.")
            mended[total - 1] = []
        if shifted := [at for at, row in mended.items() if self._is_shifted(row, len(columns))]:
            first = f"the first is line {self.first_line + shifted[0]}"
            lines = f"{counted(len(shifted), 'line')} whose cells do not match the columns ({first})"
            if limits.too_many(len(shifted), regular):
                raise InputError(
                    f"The data has {lines}. Quote values that contain the separator, and give every "
                    "line a cell for each column."
                )
            self.header.notes.append(f"Left out {lines}.")
            mended |= {at: [] for at in shifted}
        added = np.arange(len(mended))
        order = np.insert(np.arange(regular), list(mended) - added, regular + added)
        for at, cells in enumerate(columns):
            more = pa.array([row[at] if at < len(row) else "" for row in mended.values()], pa.string())
            columns[at] = pa.chunked_array([*cells.chunks, more]).take(order)
        return columns

    def _refuse_open_quote(self, cells: Cells) -> None:
        """An unclosed quote turns the rows after it into one cell, without any error from the parser."""
        within_line, separators = r"[^\r\n]*", min(self.header.width - 1, 3)
        whole_row = rf"\d(?:{within_line}\x{ord(self.delimiter):02x}){{{separators}}}"
        swallowed = pc.match_substring_regex(cells, rf"[\r\n]{within_line}{whole_row}{within_line}[\r\n]")
        if (row := pc.index(swallowed, True).as_py()) >= 0:
            raise InputError(f"The quote that opens on line {self.first_line + row} is not closed. Close it.")
