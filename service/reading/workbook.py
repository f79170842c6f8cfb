"""From a spreadsheet to a table."""

import datetime
import io
import re
import zipfile
from typing import Any

import pyarrow as pa
import python_calamine

from ...trainables.errors import InputError
from . import limits
from .delimited import NO_TABLE
from .header import HEAD_ROWS, find_header
from .names import nearest, same_names
from .table import Cells, Table, build_table, listed

# A summary or a cover sheet has far fewer rows than the data.
_MINOR_SHEET = 0.2


def read_workbook(data: bytes, sheet: str | None, wanted: str | None) -> Table:
    """Read `sheet`, or else the one sheet that holds the data, which has the `wanted` column."""
    _check_extent(data)
    try:
        book = python_calamine.load_workbook(io.BytesIO(data))
        visible = python_calamine.SheetVisibleEnum.Visible
        names = [about.name for about in book.sheets_metadata if about.visible == visible]
        if sheet is not None and len(book.sheet_names) > 1:
            names = same_names(sheet, book.sheet_names)
            if not names:
                raise InputError(f"--sheet {sheet!r} is not a sheet. {nearest(sheet, book.sheet_names)}")
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        tables = [table for table in map(_read_sheet, sheets) if table]
    except python_calamine.CalamineError as error:
        raise InputError(f"Cannot open the workbook ({error}). Save it again as xlsx or CSV.") from None
    if not tables:
        raise InputError(NO_TABLE)
    tables = [table for table in tables if wanted and same_names(wanted, list(table.columns))] or tables
    tables = [table for table in tables if len(table) > _MINOR_SHEET * max(map(len, tables))]
    if len(tables) > 1:
        choices = listed([str(table.sheet) for table in tables])
        raise InputError(f"The workbook has tables on several sheets: {choices}. Choose one with --sheet.")
    if len(book.sheet_names) > 1:
        tables[0].notes.insert(0, f"Read sheet {tables[0].sheet!r} of {len(book.sheet_names)}.")
    return tables[0]


def _check_extent(data: bytes) -> None:
    """The library allocates a sheet's whole rectangle, which one stray cell can make enormous."""
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.namelist():
            if member.startswith("xl/worksheets/") and member.endswith(".xml"):
                xml = archive.read(member)
                letters = set(re.findall(rb'<c r="([A-Z]{2,3})\d+"[^>/]*>', xml)) | {b"Z"}
                last = max(letters, key=lambda name: (len(name), name))
                columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
                row = re.search(rb'r="[A-Z]+(\d+)"', xml[xml.rfind(b"<c ", 0, xml.rfind(b"</c>")) :][:200])
                limits.check_shape(int(row[1]) if row else 0, columns)


def _read_sheet(sheet: Any) -> Table | None:
    limits.check_shape(sheet.height, sheet.width)
    rows = sheet.to_python(skip_empty_area=False)
    header = find_header([[as_text(cell).strip() for cell in row] for row in rows[:HEAD_ROWS]])
    if header is None:
        return None
    columns = [_as_cells(cells) for cells in zip(*rows[header.body :], strict=True)]
    table = build_table(header.names or [""] * len(columns), columns, header.units)
    table.sheet, table.first_line = sheet.name, header.body + 1
    table.notes = header.notes + table.notes
    return table


def _as_cells(cells: tuple[Any, ...]) -> Cells:
    if all(cell == "" or type(cell) in (int, float) for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array([as_text(cell) for cell in cells], pa.string())


def as_text(cell: Any) -> str:
    if isinstance(cell, float):
        # A fourth decimal keeps a true number from looking like a thousand with a separator.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell).removesuffix(".0"))
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell)
