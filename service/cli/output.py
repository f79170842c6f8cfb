"""How commands print. Users' text stays text, on a terminal and in a spreadsheet."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..store.files import encode
from ..text import printable

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def print_json(document: Any) -> None:
    print(encode(document).decode())


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.5g}" if abs(value) < 1e5 else f"{value:.0f}"
    if isinstance(value, Mapping):
        return " ".join(f"{cell(key)}={cell(item)}" for key, item in value.items())
    return "-" if value is None else printable(str(value))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Plain columns, one line a row, so that a long table is quick and can be searched."""
    lines = [[cell(value) for value in row] for row in (columns, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def print_result(result: Mapping[str, Any]) -> None:
    exchanges = f", {result['exchanges']} elite exchanges" if result["exchanges"] else ""
    print(f"{result['name']}: {result['status']}, {result['candidates']} candidates{exchanges}")
    for line in result.get("headline", []):
        print(printable(line))
    for table in result.get("tables", []):
        print(f"\n{printable(table['title'])}")
        print_table(table["columns"], table["rows"])


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    def inert(value: Any) -> Any:
        value = json.dumps(value) if isinstance(value, dict | list) else value
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([inert(value) for value in row] for row in (columns, *rows))
