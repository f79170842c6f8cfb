"""Which rows of a table the reader has asked for, and in what order."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...trainables.errors import InputError

Columns = Mapping[str, Sequence[Any]]

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_CONDITION = re.compile(rf"(.+?)\s*({'|'.join(_COMPARISONS)})=?\s*(.*)")


def filtered(columns: Columns, text: str) -> list[int]:
    """The rows that meet every condition, as in `lr < 0.01, family = svc`. Bare text may be in any column."""
    rows = list(range(len(columns["id"])))
    for term in filter(None, map(str.strip, text.split(","))):
        rows = list(filter(_condition(columns, term), rows))
    return rows


def _condition(columns: Columns, term: str) -> Callable[[int], bool]:
    if not (match := _CONDITION.fullmatch(term)):
        term = term.lower()
        return lambda row: any(
            isinstance(values[row], str) and term in values[row].lower() for values in columns.values()
        )
    name, sign, wanted = match.groups()
    if name not in columns:
        raise InputError(f"There is no column {name}. The columns are {', '.join(columns)}.")
    values, compare = columns[name], _COMPARISONS[sign]
    try:
        number = float(wanted)
    except ValueError:
        if sign not in ("=", "!="):
            raise InputError(f"{name} {sign} needs a number, and {wanted!r} is not one.") from None
        number = None

    def holds(row: int) -> bool:
        if number is not None and isinstance(values[row], int | float):
            return compare(values[row], number)
        return sign in ("=", "!=") and compare(str(values[row]).lower(), wanted.lower())

    return holds


def ordered(values: Sequence[Any], rows: Sequence[int], descending: bool) -> list[int]:
    """By a column. Numbers come before text, and rows without a value last."""

    def key(row: int) -> tuple[bool, Any]:
        value = values[row]
        return (False, value) if isinstance(value, int | float) else (True, str(value))

    known = sorted((row for row in rows if values[row] is not None), key=key, reverse=descending)
    return known + [row for row in rows if values[row] is None]
