"""How commands print. Users' text stays text, on a terminal and in a spreadsheet."""

import csv
import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from ..listing import cell, fitted
from ..store.files import encode
from ..text import printable

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_GAP = "  "


def print_json(document: Any) -> None:
    print(encode(document).decode())


def _terminal_width(stream: TextIO) -> int | None:
    """None in a pipe, where lines stay whole for other programs, unless COLUMNS is set."""
    return shutil.get_terminal_size().columns if stream.isatty() or os.environ.get("COLUMNS") else None


def wrapped(text: str, stream: TextIO) -> str:
    """Broken between words, since a terminal would break it anywhere."""
    text, width = printable(text), _terminal_width(stream)
    if width is None or len(text) <= width:
        return text
    return textwrap.fill(text, width, subsequent_indent=_GAP, break_long_words=False, break_on_hyphens=False)


def say(text: str) -> None:
    print(wrapped(text, sys.stdout))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], whole: bool = True) -> None:
    """Plain columns, one line a row, so that a long table is quick and can be searched.

    Columns that a terminal has no room for follow below, or are only named if the table need not be `whole`.
    """
    lines, room = [[cell(value) for value in row] for row in (columns, *rows)], _terminal_width(sys.stdout)
    if room and not whole:
        # One long value must not push out every other column.
        lines = [[first, *(_cut(text, room // 2) for text in rest)] for first, *rest in lines]
    widths = [max(map(len, column)) + len(_GAP) for column in zip(*lines, strict=True)]
    first, *others = fitted(widths, room + len(_GAP) if room else sum(widths))
    parts = (
        "\n".join("".join(line[place].ljust(widths[place]) for place in part).rstrip() for line in lines)
        for part in [first, *others * whole]
    )
    print(*parts, sep="\n\n")
    if others and not whole:
        names = ", ".join(lines[0][len(first) :])
        print(wrapped(f"No room for {names}. A pipe or --json gets them all.", sys.stderr), file=sys.stderr)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def print_result(result: Mapping[str, Any]) -> None:
    exchanges = f", {count} elite exchange{'s' * (count > 1)}" if (count := result["exchanges"]) else ""
    say(f"{result['name']}: {result['status']}, {result['candidates']} candidates{exchanges}")
    for line in result.get("headline", []):
        say(line)
    for table in result.get("tables", []):
        print()
        say(table["title"])
        print_table(table["columns"], table["rows"])


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    def inert(value: Any) -> Any:
        value = json.dumps(value) if isinstance(value, dict | list) else value
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([inert(value) for value in row] for row in (columns, *rows))
