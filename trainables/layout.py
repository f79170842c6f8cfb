"""What the reader decided about a file. A run stores it, so that new files are read the same way."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    import pandas as pd

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]

# Times are microseconds since 1970 wherever they are plain integers.
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONG_MONTH = 31 * DAY
MEAN_MONTH = 2_629_746 * SECOND
DURATIONS = {
    "week": 7 * DAY,
    "day": DAY,
    "hour": HOUR,
    "minute": MINUTE,
    "second": SECOND,
    "millisecond": 1000,
    "microsecond": 1,
}
_EPOCH = np.datetime64("1970-01-01")


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def iso(time: Any) -> str:
    """A time in ISO form, to the second unless it has a fraction."""
    ticks = int(np.asarray(time).astype("datetime64[us]").astype(np.int64))
    return str(np.datetime_as_string(np.datetime64(ticks, "us"), unit="us" if ticks % SECOND else "s"))


def month_starts(months: np.ndarray) -> np.ndarray:
    """The first instant of each month, counted from January 1970."""
    return months.astype("datetime64[M]").astype("datetime64[us]").view(np.int64)


class Step(BaseModel):
    """The distance between two rows of a grid.

    Months and working days are uneven. `to_even` maps times to a clock on which they are not (every
    month has 31 days; days off do not exist), so that one piece of arithmetic serves every step.
    """

    model_config = ConfigDict(frozen=True)

    count: int
    unit: Literal["microsecond", "weekday", "month"] = "microsecond"
    month_end: bool = False
    weekmask: str = "1111100"
    # Each month is marked by its first or last working day.
    business: bool = False

    @property
    def length(self) -> int:
        """The step on the even clock."""
        return self.count * {"microsecond": 1, "weekday": DAY, "month": LONG_MONTH}[self.unit]

    @property
    def seconds(self) -> float:
        return (self.count * MEAN_MONTH if self.unit == "month" else self.length) / SECOND

    def to_even(self, ticks: np.ndarray) -> np.ndarray:
        if self.unit == "month":
            months = ticks.view("datetime64[us]").astype("datetime64[M]").view(np.int64)
            edge = months + self.month_end
            within = ticks % DAY - DAY * self.month_end if self.business else ticks - month_starts(edge)
            return edge * LONG_MONTH + within
        if self.unit == "weekday":
            days = (ticks // DAY).view("datetime64[D]")
            following = np.busday_offset(days, 0, roll="forward", weekmask=self.weekmask)
            start = np.busday_count(_EPOCH, following, weekmask=self.weekmask) * DAY
            # A reading on a day off falls between the working days around it.
            return start + ticks % DAY - np.where(following == days, 0, DAY // 2)
        return ticks

    def from_even(self, even: np.ndarray) -> np.ndarray:
        if self.unit == "month":
            months, within = np.divmod(even, LONG_MONTH)
            start, stop = month_starts(months), month_starts(months + 1)
            if self.month_end:
                ticks = np.maximum(stop - LONG_MONTH + within, start + within % DAY)
            else:
                ticks = np.minimum(start + within, stop - DAY + within % DAY)
            if not self.business:
                return ticks
            roll = "backward" if self.month_end else "forward"
            days = np.busday_offset((ticks // DAY).view("datetime64[D]"), 0, roll=roll)
            return days.view(np.int64) * DAY + ticks % DAY
        if self.unit == "weekday":
            days = np.busday_offset(_EPOCH, even // DAY, roll="forward", weekmask=self.weekmask)
            return days.view(np.int64) * DAY + even % DAY
        return even

    def __str__(self) -> str:
        if self.unit == "month" and self.count % 12 == 0:
            return counted(self.count // 12, "year")
        if self.unit != "microsecond":
            return counted(self.count, self.unit)
        name = next(name for name, length in DURATIONS.items() if self.count % length == 0)
        return counted(self.count // DURATIONS[name], name)


class Parsing(BaseModel):
    """Choices that a short file of the same kind could not settle by itself."""

    model_config = ConfigDict(frozen=True)

    # The defaults of these two describe release 0.1. It matched no names by position, read the first site of
    # a USGS file and counted a workbook's days from 1900, and its models must keep the columns they learnt.
    legacy: bool = True
    # Of text that is not Unicode.
    encoding: str | None = "cp1252"
    separator: str | None = None
    sheet: str | None = None
    date_order: DateOrder | None = None
    # Minutes east of UTC of the grid's clock, if the times state an offset.
    utc_offset: int | None = None
    # The data's own zone: a name such as Europe/Berlin, or its last offset, such as UTC+01:00.
    zone: str | None = None
    # The grid follows the zone's clock across daylight saving, as readings at local midnight do.
    wall_clock: bool = False
    # By column.
    decimals: dict[str, DecimalMark] = {}
    codes: dict[str, tuple[float, ...]] = {}
    # Of each known column of text. The series has a column of 0 and 1 for each, called `column=category`.
    # An empty category has no column: it says that an empty cell means 'none of them', not 'missing'.
    categories: dict[str, tuple[str, ...]] = {}
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    average_repeats: bool = False


class Layout(BaseModel):
    """The columns and the step of a series, and how its file was parsed."""

    model_config = ConfigDict(frozen=True)

    target: str
    features: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    unit: str | None = None
    id: str | None = None
    time: tuple[str, ...] = ()
    step: Step | None = None
    parsing: Parsing = Parsing()

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns of `Series.values`."""
        return (self.target, *self.features, *self.known)

    @property
    def known_in_file(self) -> tuple[str, ...]:
        """`known` as a file names it: `holiday`, where the series has `holiday=public` and others."""
        categories = self.parsing.categories
        source = {f"{name}={each}": name for name in categories for each in categories[name]}
        return tuple(dict.fromkeys(source.get(name, name) for name in self.known))

    @property
    def step_seconds(self) -> float | None:
        """The nominal step (a month is a twelfth of a year, a weekday is a day); None without time."""
        return self.step.seconds if self.step else None

    def times_after(self, last: Any, n: int) -> np.ndarray:
        """The `n` grid times that follow `last`; row numbers if the series has no time."""
        ahead = np.arange(1, n + 1)
        if self.step is None:
            return int(last) + ahead
        even = self.step.to_even(np.array([last], dtype="datetime64[us]").view(np.int64))
        return self.step.from_even(even + ahead * self.step.length).view("datetime64[us]")

    def time_index(self, times: np.ndarray) -> "pd.Index":
        """Grid times as the data would state them: in its zone, if it has one.

        Call it on the layout of the series that the times belong to. A history's clock may differ from
        that of the training data.
        """
        # Workers load this module, and need no pandas.
        import pandas as pd

        if self.step is None:
            return pd.Index(times)
        index, zone = pd.DatetimeIndex(times), self.parsing.zone
        if zone is None:
            return index
        if self.parsing.wall_clock and self.step.length % DAY == 0:
            return index.tz_localize(zone, ambiguous=np.ones(len(index), bool), nonexistent="shift_forward")
        return (index - np.timedelta64(self.parsing.utc_offset or 0, "m")).tz_localize("UTC").tz_convert(zone)
