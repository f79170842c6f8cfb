"""What a user can tell the reader. This module stays light: `evotune --help` imports it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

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

    model_config = ConfigDict(frozen=True, extra="forbid")

    target: str | None = Field(
        default=None, description="Column to forecast. May be left out if the data has only one measurement."
    )
    time: Texts | None = Field(
        default=None,
        description="Column that holds the time, or several (date and time; year, month, day). "
        "Found by itself if left out; 'none' takes the rows in their order.",
    )
    features: Texts | None = Field(
        default=None,
        description="Columns whose past helps the forecast. If left out, the real measurements; "
        "'none' uses the target alone.",
    )
    known: Texts = Field(
        default=(), description="Columns known in advance, such as a holiday or a planned price."
    )
    id: str | None = Field(
        default=None, description="Column that names each series of a file that stacks several."
    )
    date_order: DateOrder | None = Field(
        default=None,
        description="Order of day, month and year, for dates such as 01/02/2024 that fit several.",
    )
    decimal: DecimalMark | None = Field(
        default=None, description="The decimal mark, for numbers such as 1,234 that can be read both ways."
    )
    sheet: str | None = Field(default=None, description="Sheet to read, in a workbook with several tables.")
    step: str | None = Field(
        default=None,
        description="Step of the time grid, such as 15min, 1h, 1d, 1weekday or 1month. "
        "Found by itself if left out.",
    )
    missing: Texts = Field(default=(), description="Further numbers or words that mean 'no reading'.")
    not_missing: Texts = Field(
        default=(), description="Numbers that are real readings although they look like codes, such as -999."
    )
    average_repeats: bool = Field(
        default=False,
        description="Average rows that share a time, even if there are so many that they look stacked.",
    )
    since: str | None = Field(
        default=None, description="Leave out rows before this time, such as 2021-06-01."
    )
    until: str | None = Field(default=None, description="Leave out rows after this date or time.")
