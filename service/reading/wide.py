"""Layouts with the time across the top, which would otherwise pass for tables of other series."""

import re
from itertools import pairwise

from ...trainables.errors import InputError
from .dates import is_date, month_number
from .names import bare, same_names
from .table import Table, listed

_YEAR = re.compile(r"(1[7-9]|20|21)\d\d")


def refuse_wide(table: Table, target: str | None) -> None:
    """A `target` that is a column of a year-by-month table is a yearly series, which the user may want."""
    names = list(table.columns)
    first = [str(cells[0].as_py()).removesuffix(".0") for cells in table.columns.values()]
    # A row of years looks like a row of readings, so it may have become the first.
    readings = [cell for cell in first if re.fullmatch(r"-?[\d.,]+", cell)]
    years = [name[:4] for name in names if re.fullmatch(r"\d{4}( .*)?", name)]
    dated = [name for name in names if is_date(name)]
    yearly = any(map(_YEAR.fullmatch, first[:-6]))
    months = [name for name in names if yearly and bare(name).isalpha() and month_number(bare(name))]
    if len(names) == 13 and _are_years(table.sample(names[0])[1:5]):
        months = months or [name for name in names[1:] if re.fullmatch(r"(column )?\d\d?", name)]
    across = next(filter(_are_years, (readings, years)), dated if len(dated) > 2 else [])
    if across and not any(map(is_date, first)):
        layout = f"the {'dates' if across is dated else 'years'} across the top ({listed(across, most=3)})"
    elif len(months) >= 6 and not (target and same_names(target, names)):
        layout = f"a year by month layout, with the months across the top ({listed(months, most=3)})"
    else:
        return
    raise InputError(
        f"The data has {layout}. Reshape it (transpose, unpivot or melt) so that each time has its own row, "
        "with the time in one column and the readings in others."
    )


def _are_years(cells: list[str]) -> bool:
    """Whether these are three or more years, each after or before the last by the same 1, 5 or 10."""
    years = [int(cell) for cell in cells if _YEAR.fullmatch(cell)]
    gaps = {abs(later - year) for year, later in pairwise(years)}
    return len(set(years)) == len(cells) > 2 and gaps <= {1, 5, 10}
