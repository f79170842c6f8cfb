"""`evotune inspect`: what the reader understands of a file."""

import json as jsonlib
from typing import Annotated, Any

from cyclopts import Parameter
from cyclopts.utils import default_name_transform
from rich.console import Console
from rich.table import Column, Table

from ..reading.options import ReadOptions


def _option_name(field: str) -> str:
    return "feature" if field == "features" else default_name_transform(field)


def inspect(
    file: str,
    /,
    *,
    options: Annotated[
        ReadOptions | None,
        Parameter(name="*", name_transform=_option_name, negative=(), consume_multiple=True),
    ] = None,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Show how a file is read: its time, step, gaps, columns and each repair.

    Parameters
    ----------
    file
        A path or a storage URI.
    json
        Print one JSON document.
    """
    from ..reading.overview import overview

    found = overview(file, options or ReadOptions())
    if json:
        print(jsonlib.dumps(found, indent=2))
        return
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(_summary(found), "", _columns(found["columns"]))
    if found["notes"]:
        console.print()
    for note in found["notes"]:
        console.print(_printable(note), soft_wrap=True)


def _printable(text: str) -> str:
    """A file's text must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _summary(found: dict[str, Any]) -> Table:
    time, grid = found["time"], found["grid"]
    longest = ", ".join(f"{gap['rows']:,} from {gap['start']}" for gap in grid["longest_gaps"])
    lines = {
        "Rows": f"{found['rows']:,}",
        "Time": f"{' + '.join(time['columns'])} ({time['format']})" if time else "none",
        "Span": found["start"] and f"{found['start']} to {found['end']}",
        "Step": found["step"],
        "Series": found["series"] and f"{len(found['series']):,}: {', '.join(found['series'][:10])}",
        "Grid": f"{grid['rows']:,} rows, {grid['missing']:,} of them missing",
        "Gaps": f"{grid['gaps']:,}; longest, in rows: {longest}" if longest else "none",
        "Repeats": f"{found['repeats']:,}" if found["repeats"] else "none",
    }
    table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for label, text in lines.items():
        if text:
            table.add_row(label, _printable(text))
    return table


def _columns(columns: list[dict[str, Any]]) -> Table:
    words = [Column(title, overflow="fold") for title in ("Column", "Use", "Unit")]
    figures = [Column(title, justify="right", no_wrap=True) for title in ("Valid", "Mean", "Min", "Max")]
    table = Table(*words, *figures, box=None, pad_edge=False)
    for column in columns:
        table.add_row(
            _printable(column["name"]),
            f"no: {column['reason']}" if column["reason"] else column["role"],
            _printable(column["unit"] or ""),
            "" if column["valid"] is None else f"{column['valid']:,}",
            *("" if column[key] is None else f"{column[key]:.6g}" for key in ("mean", "min", "max")),
            style="dim" if column["reason"] else None,
        )
    return table
