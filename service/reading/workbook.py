"""From a spreadsheet to a table. A sheet is read as the tab-separated text that it would be saved as."""

import csv
import datetime
import decimal
import io
import re
import zipfile
from contextlib import suppress
from typing import Any

import python_calamine

from ...trainables.errors import InputError
from ...trainables.layout import Parsing
from . import limits
from .delimited import NoTableError, read_delimited
from .names import nearest, same_names
from .table import Table, listed

# A summary or a cover sheet has under this share of the data's rows.
_MINOR_SHEET = 0.2
# How xlsx and xls (a DATEMODE record) say that they count days from 1904, as Excel for Mac did.
_FROM_1904 = re.compile(rb"date1904=.(1|true)|\x22\x00\x02\x00\x01\x00")


def read_workbook(data: bytes, parsing: Parsing, target: str | None) -> Table:
    """Read the sheet that `parsing` names, or else the one that holds the data, which has the `target`."""
    tables = []
    try:
        settings = _checked_settings(data)
        book = python_calamine.load_workbook(io.BytesIO(data))
        visible = python_calamine.SheetVisibleEnum.Visible
        names = [about.name for about in book.sheets_metadata if about.visible == visible]
        if (sheet := parsing.sheet) and len(book.sheet_names) > 1:
            names = same_names(sheet, book.sheet_names)
            if not names:
                raise InputError(f"--sheet {sheet!r} is not a sheet. {nearest(sheet, book.sheet_names)}")
        for name in names:
            with suppress(NoTableError):
                tables.append(_read_sheet(book.get_sheet_by_name(name, load_merged_cells=False), parsing))
    except python_calamine.CalamineError as error:
        raise InputError(f"Cannot open the workbook ({error}). Save it again as xlsx or CSV.") from None
    tables = [table for table in tables if target and same_names(target, list(table.columns))] or tables
    tables = [table for table in tables if len(table) > _MINOR_SHEET * max(map(len, tables))]
    if not tables:
        raise NoTableError
    if len(tables) > 1:
        choices = listed([str(table.sheet) for table in tables])
        raise InputError(f"The workbook has tables on several sheets: {choices}. Choose one with --sheet.")
    if len(book.sheet_names) > 1:
        tables[0].notes.insert(0, f"Read sheet {tables[0].sheet!r} of {len(book.sheet_names)}.")
    if _FROM_1904.search(settings) and not parsing.legacy:
        tables[0].day_zero = "1904-01-01"
    return tables[0]


def _checked_settings(data: bytes) -> bytes:
    """A workbook's settings, if no sheet is too large: the library allocates the whole rectangle."""
    if not data.startswith(b"PK"):
        # They follow the record that opens an xls workbook.
        return data.partition(b"\x09\x08\x10\x00\x00\x06\x05\x00")[2][:1024]
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.namelist():
            if member.startswith("xl/worksheets/") and member.endswith(".xml"):
                xml = archive.read(member)
                letters = set(re.findall(rb'<c r="([A-Z]{2,3})\d+"[^>/]*>', xml)) | {b"Z"}
                last = max(letters, key=lambda name: (len(name), name))
                columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
                row = re.search(rb'r="[A-Z]+(\d+)"', xml[xml.rfind(b"<c ", 0, xml.rfind(b"</c>")) :][:200])
                limits.check_shape(int(row[1]) if row else 0, columns)
        return archive.read("xl/workbook.xml") if "xl/workbook.xml" in archive.namelist() else b""


def _read_sheet(sheet: Any, parsing: Parsing) -> Table:
    limits.check_shape(sheet.height, sheet.width)
    text = io.StringIO()
    rows = sheet.to_python(skip_empty_area=False)
    csv.writer(text, delimiter="\t").writerows(map(as_text, row) for row in rows)
    table = read_delimited(text.getvalue().encode(), parsing.legacy, separator="\t")
    table.separator, table.sheet = None, sheet.name
    return table


def as_text(cell: Any) -> str:
    if isinstance(cell, float | decimal.Decimal):
        text = str(cell).removesuffix(".0")
        # A fourth decimal keeps a true number from looking like a thousand with a separator.
        return f"{text}0" if text[-4:-3] == "." else text
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell).replace("\n", " ")
