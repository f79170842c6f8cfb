"""What a user can tell the reader. This module stays light: `evotune --help` imports it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


def _as_texts(value: Any) -> Any:
    """Let one value stand for a list of one, and a number in a spec file for its spelling."""
    items = [value] if isinstance(value, str | int | float) else value
    if isinstance(items, list | tuple):
        return tuple(str(item) if isinstance(item, int | float) else item for item in items)
    return items


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


class ReadOptions(BaseModel):
    """Which columns to use, and the answers to whatever a file leaves ambiguous."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    target: str | None = None
    """Column to forecast. May be left out if the data has only one measurement."""
    time: Texts | None = None
    """Column or columns (date, time) that hold the time. Found if left out; 'none' keeps the rows' order."""
    features: Texts | None = None
    """Columns whose past helps the forecast. If left out, the real measurements; 'none' uses no other."""
    known: Texts = ()
    """Columns known in advance, of numbers or categories, such as a planned price or a holiday."""
    id: str | None = None
    """Column that names each series of a file that stacks several."""
    date_order: DateOrder | None = None
    """Order of day, month and year, for dates such as 01/02/2024 that fit several."""
    decimal: DecimalMark | None = None
    """The decimal mark, for numbers such as 1,234 that can be read both ways."""
    sheet: str | None = None
    """Sheet to read, in a workbook with several tables."""
    encoding: str | None = None
    """The text's encoding, such as shift_jis or gbk. Found if left out."""
    step: str | None = None
    """Step of the time grid, such as 15min, 1h, 1d, 1weekday or 1month. Found if left out."""
    missing: Texts = ()
    """Further numbers or words that mean 'no reading'."""
    not_missing: Texts = ()
    """Numbers that are real readings although they look like codes, such as -999."""
    average_repeats: bool = False
    """Average rows that share a time, even if there are so many that they look stacked."""
    since: str | None = None
    """Leave out rows before this time, such as 2021-06-01."""
    until: str | None = None
    """Leave out rows after this date or time."""
