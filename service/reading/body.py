"""From the lines under a header to columns of cells."""

import csv
import io
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ...trainables.errors import InputError
from ...trainables.layout import counted
from .header import Header, Row, kind_of
from .numbers import spelling
from .table import Cells, is_text, pc, tidy


def _spaces_to_tabs(text: str, separator: str) -> str:
    """Aligned columns as tab-separated ones. AM and PM stay with their clock."""
    trimmed = re.sub(r"(?m)^[ \t]+|(?<![ \t])[ \t]++(?=\r|$)", "", text)
    return re.sub(rf"(?<![ \t])[ \t]{{{len(separator)},}}+(?![AP]M\b)", "\t", trimmed)


def split(line: str, separator: str) -> list[str]:
    if separator.startswith(" "):
        line, separator = _spaces_to_tabs(line, separator), "\t"
    lines = io.StringIO(line, newline="")
    return [tidy(cell) for cell in next(csv.reader(lines, delimiter=separator, skipinitialspace=True), [])]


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


class Body:
    """Arrow reads the regular rows; the few of another width are mended and put back in their places."""

    def __init__(
        self, text: memoryview, separator: str, header: Header, first_line: int, quoted: bool
    ) -> None:
        self.aligned = separator.startswith(" ")
        self.delimiter = "\t" if self.aligned else separator
        self.text = _spaces_to_tabs(str(text, "utf-8"), separator).encode() if self.aligned else text
        self.header, self.first_line, self.quoted = header, first_line, quoted
        self.width = max(header.width, len(header.names))
        self.notes: list[str] = []

    def read(self, examples: list[Row]) -> list[Cells]:
        """`examples` are some rows of the usual width."""
        columns = self._as_types(examples) or self._as_text()
        if self.quoted:
            self._refuse_open_quote(columns)
        return columns

    def _parse(self, types: list[Any], irregular: Any = None) -> list[Cells]:
        names = [str(at) for at in range(len(types))]
        columns = pyarrow.csv.read_csv(
            pa.py_buffer(self.text),
            # Only a single thread can number the irregular rows.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=irregular is None),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=self.quoted,
                ignore_empty_lines=False,
                invalid_row_handler=irregular,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict(zip(names, types, strict=True))),
        ).columns
        return columns + [pa.chunked_array([pa.nulls(len(columns[0]), pa.string())])] * (
            self.width - len(types)
        )

    def _as_types(self, examples: list[Row]) -> list[Cells] | None:
        """A clean file, straight to numbers and times: half the time and memory of going through text."""
        types = [_plain_type([row[at] for row in examples]) for at in range(self.header.width)]
        if any(kind is None for kind in types):
            return None
        try:
            columns = self._parse(types)
        except pa.ArrowInvalid:
            return None
        # In one piece, NumPy can use a column without a copy. One at a time keeps the peak low.
        for at in range(len(columns)):
            if not is_text(columns[at]):
                columns[at] = columns[at].combine_chunks()
                pa.default_memory_pool().release_unused()
        return columns

    def _as_text(self) -> list[Cells]:
        irregular: dict[int, str] = {}

        def set_aside(row: Any) -> str:
            irregular[row.number - 1] = row.text
            return "skip"

        try:
            columns = self._parse([pa.string()] * self.header.width, set_aside)
            mended = {at: split(text, self.delimiter) for at, text in irregular.items()}
        except (pa.ArrowInvalid, csv.Error) as error:
            raise InputError(
                f"Cannot split the data into rows ({error}). Look for a quote that is never closed."
            ) from None
        total = len(columns[0]) + len(mended)
        unfinished = self.text[-1:] not in (b"\n", b"\r") and len(mended) < total / 10
        if unfinished and 0 < len(mended.get(total - 1, ())) < self.header.width:
            self.notes.append("Left out the last line, which is cut short.")
            mended[total - 1] = []
        return self._merge(columns, mended) if mended else columns

    def _is_shifted(self, row: list[str]) -> bool:
        """Whether a row's values cannot be matched to their columns."""
        if self.aligned and len(row) < self.width:
            return sum(kind_of(cell) != "text" for cell in row) > 1
        return any(kind_of(cell) == "number" for cell in row[self.width :])

    def _merge(self, columns: list[Cells], mended: dict[int, list[str]]) -> list[Cells]:
        regular = len(columns[0])
        if shifted := [at for at, row in mended.items() if self._is_shifted(row)]:
            problem = (
                f"{counted(len(shifted), 'line')} whose cells do not match the {self.width} columns "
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

    def _refuse_open_quote(self, columns: list[Cells]) -> None:
        """An unclosed quote turns the rows after it into one cell, without any error from the parser."""
        within_line, separators = r"[^\r\n]*", min(self.header.width - 1, 3)
        whole_row = rf"\d(?:{within_line}\x{ord(self.delimiter):02x}){{{separators}}}"
        swallowed = rf"[\r\n]{within_line}{whole_row}{within_line}[\r\n]"
        for cells in filter(is_text, columns):
            if (pc.max(pc.binary_length(cells)).as_py() or 0) > 30:
                row = pc.index(pc.match_substring_regex(cells, swallowed), True).as_py()
                if row >= 0:
                    raise InputError(
                        f"A quote opens on line {self.first_line + row} and takes in the rows after it. "
                        "Close or remove it."
                    )
