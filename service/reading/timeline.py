"""Which columns hold the time, and the time of each row."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from ...trainables.errors import InputError
from ...trainables.layout import DAY, HOUR, MINUTE, SECOND
from . import dates
from .dates import NO_TIME, Times
from .names import TIME_WORD, bare, part_named, words
from .numbers import plain_numbers, unitless
from .options import DateOrder, ReadOptions
from .table import Table, convert, is_text, listed, pc, spread

_PLAINLY_TIME = re.compile(r"^\w+$|date|datum|stamp|epoch|unix|utc|gmt|^time ")
_ONLY_TIME = re.compile(r"(date ?)?(time ?)?(stamp)?|datum|fecha")
# Unix seconds from 1973 to 2100; the same times in finer units are larger by thousands.
_UNIX_RANGE = (1e8, 4.1e9)
# The largest value of each part of a time, in the order in which unnamed columns have them.
_PART_LIMITS = {"year": 2200, "month": 12, "day": 31, "hour": 2400, "minute": 60}


def find_times(table: Table, options: ReadOptions, order: DateOrder | None, strict: bool) -> Times | None:
    """Read the time from the columns that `options` names (all of them, if `strict`), or else look for it."""
    given, free = options.time, [name for name in table.columns if name not in (options.target, options.id)]
    names = free if given is None else list(given)
    finder = _Finder(table, names, order, insist=bool(given))
    times = finder.written_dates() or finder.from_parts() or finder.numeric()
    if unused := [name for name in given or () if not times or (strict and name not in times.columns)]:
        raise InputError(
            f"--time: cannot make a time from {listed(unused)}, with cells such as "
            f"{listed(table.sample(unused[0])[:2])}. Name a column of dates, a date and a time of day, "
            "or columns called year, month, day and hour."
        )
    # A column that is plainly meant as the time is never passed over in silence.
    for name in [] if times else names:
        meant = bare(name) and _ONLY_TIME.fullmatch(bare(name)) and table.sample(name)
        if meant and not len(finder.sampled(name)) and not finder.mostly(name, dates.is_clock):
            raise InputError(
                f"Cannot read the times in column {name!r}, such as {table.sample(name)[0][:60]!r}. Write "
                "them like 2024-01-31 13:00, name another column with --time, or pass --time none."
            )
    return times


def is_time_stamp(table: Table, name: str) -> bool:
    """Whether a column of numbers is another time, such as the end of each row's interval."""
    finder = _Finder(table, [name], None, insist=False)
    named = TIME_WORD.search(words(name)) or re.search(r"\b(start|end)\b", words(name))
    times = named and len(finder.sampled(name)) and finder.one_number(name, named=True)
    return bool(times and _is_steady(times.ticks))


class _Finder:
    def __init__(self, table: Table, names: list[str], order: DateOrder | None, insist: bool) -> None:
        self.table, self.names, self.insist = table, names, insist
        self.order: DateOrder | None = order
        self.parts = {name: part_named(name) for name in names}

    def mostly(self, name: str, test: Callable[[str], bool]) -> bool:
        texts = spread(self.table.sample(name), 60)
        return sum(map(test, texts)) > len(texts) / 2

    def sampled(self, name: str) -> np.ndarray:
        """Some of a column's numbers; none unless it is mostly numbers."""
        numbers = [number for text in self.table.sample(name) if (number := unitless(text)) is not None]
        return np.array(numbers if len(numbers) > len(self.table.sample(name)) / 2 else [])

    def numbers(self, name: str) -> np.ndarray:
        numbers = plain_numbers(self.table.columns[name])
        numbers = convert(self.table.columns[name], unitless) if numbers is None else numbers
        return np.where(np.abs(numbers) < 1e20, numbers, np.nan)

    def written_dates(self) -> Times | None:
        columns = {name: self.table.columns[name] for name in self.names}
        texts = [name for name in columns if is_text(columns[name]) and self.mostly(name, dates.is_date)]
        found = [name for name in columns if name in texts or pa.types.is_temporal(columns[name].type)]
        found = [name for name in found if name not in texts or not self.is_dotted_clock(name)] or found
        if not found:
            return None
        # The first that tells the rows apart: not the day of export, nor a sparse log of events.
        variety = {name: len(found) == 1 or pc.count_distinct(columns[name]).as_py() for name in found}
        name = next(name for name in found if variety[name] >= 0.9 * max(variety.values()))
        # The order that a name or a unit such as MM/DD/YYYY spells out.
        label = f"{name} {self.table.units.get(name, '')}".lower()
        stated = re.search(r"\b([dmy])\1*[-/.]([dmy])\2*[-/.]([dmy])\3*\b", label)
        hint = stated and "".join(stated.groups())
        others = self.clock_columns((name,))[:1] if name in texts else []
        elsewhere = any(len(set(self.table.sample(other))) > 1 for other in others)
        return self.with_clock((name,), dates.parse_times(columns[name], self.order, hint, elsewhere))

    def is_dotted_clock(self, name: str) -> bool:
        """A clock such as 01.30.00 can pass for a date, but a whole column of them cannot."""
        return sum(dates.is_clock(text) - dates.is_date(text) for text in self.table.sample(name)) > 0

    def clock_columns(self, used: tuple[str, ...]) -> list[str]:
        """Columns that may hold the time of day, best first."""
        others = [name for name in self.names if name not in used and self.table.sample(name)]
        written = [name for name in others if self.mostly(name, dates.is_clock)]
        named = [name for name in others if self.parts[name] == "hour" or bare(name) in ("time", "zeit")]
        written.sort(key=lambda name: name not in named and not TIME_WORD.search(words(name)))
        return written + [name for name in named if name not in written] + others * self.insist

    def with_clock(self, used: tuple[str, ...], times: Times) -> Times:
        """Add the time of day from other columns to dates that have none."""
        times.columns = used
        if len(used) == len(self.names) or _has_clock(times.ticks[:100]) or _has_clock(times.ticks):
            return times
        days = times.ticks[times.ticks != NO_TIME]
        # With one row a day, a clock column is more likely the time of a peak or of sunrise.
        repeats = len(np.unique(days)) < len(days)
        for name in self.clock_columns(used):
            if not (repeats or self.insist or bare(name) == "time"):
                continue
            clock, columns = self.clock(name)
            if np.isfinite(clock).sum() > len(days) / 2:
                # People write a date once, beside the first clock time of its day.
                written = convert(self.table.columns[used[0]], bool) > 0
                carried = times.ticks[np.maximum.accumulate(np.where(written, np.arange(len(clock)), 0))]
                ticks = dates.later_by(carried, clock)
                return replace(times, ticks=ticks, format=f"{times.format} + clock", columns=used + columns)
        return times

    def clock(self, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
        cells, columns, numbers = self.table.columns[name], (name,), self.sampled(name)
        if not len(numbers):
            # Spreadsheets store a bare clock as a time on their day zero.
            clock = convert(cells, lambda text: dates.parse_clock(re.sub(r"^\d{4}-\d\d-\d\d[T ]", "", text)))
        elif numbers.max() <= 1 and np.any(numbers % 1):
            clock = np.rint(self.numbers(name) * 86400) * SECOND
        elif numbers.max() <= 24:
            hours, share = np.divmod(self.numbers(name), 1)
            # 18.30 is half past six, and so is 18.5.
            shares = set((numbers % 1).round(2))
            as_minutes = max(shares) < 0.6 and not shares <= {0, 0.25, 0.5}
            clock = hours * HOUR + (np.rint(share * 100) * MINUTE if as_minutes else share * HOUR)
            for part, length in (("minute", MINUTE), ("second", SECOND)):
                if not (column := self.finer_part(part, columns[-1])):
                    break
                clock, columns = clock + self.numbers(column) * length, (*columns, column)
        elif numbers.max() < 100 or np.mean(numbers % 100 < 60) < 0.95:
            clock = np.full(len(cells), np.nan)
        else:
            width = 4 if numbers.max() <= 2400 else 6
            clock = convert(cells, lambda text: dates.parse_clock(text.zfill(width)) if text else None)
        for other in self.names:
            if self.mostly(other, lambda text: text.lower() in ("am", "pm")):
                afternoon = convert(self.table.columns[other], lambda text: text.lower() == "pm")
                return clock % (12 * HOUR) + afternoon * 12 * HOUR, (*columns, other)
        return clock, columns

    def finer_part(self, part: str, coarser: str) -> str | None:
        """A column of minutes or seconds. 'min' and 'mm' are that only right after the hour."""
        following = self.names[self.names.index(coarser) + 1 :][:1]
        for name in self.names:
            short = self.parts[name] == part or (part, bare(name)) == ("minute", "mm")
            numbers = self.sampled(name) if bare(name) == part or (short and name in following) else []
            if len(numbers) and 0 <= min(numbers) <= max(numbers) <= 60:
                return name
        return None

    def unnamed_parts(self) -> dict[str, str]:
        """Leading columns that count like year, month, day and so on, as many as tell the rows apart."""
        parts: dict[str, str] = {}
        for name, (part, limit) in zip(self.names, _PART_LIMITS.items(), strict=False):
            numbers = self.sampled(name) if self.insist or name.startswith("column ") else []
            least = 1700 if part == "year" and not self.insist else 0
            fitting = sum(least <= each <= limit and each % 1 == 0 for each in numbers)
            if fitting <= 0.9 * len(numbers):
                break
            parts[name] = part
            rows = pd.DataFrame({name: self.numbers(name)[:10_000] for name in parts})
            if len(parts) == len(self.names) or not (self.insist or rows.duplicated().mean() > 0.1):
                return parts if len(parts) > 1 else {}
        return parts if self.insist and len(parts) > 2 else {}

    def from_parts(self) -> Times | None:
        if "year" not in self.parts.values():
            self.parts |= self.unnamed_parts()
        columns = {part: name for name, part in reversed(self.parts.items()) if part}
        if "year" not in columns or not len(years := self.sampled(columns["year"])):
            return None
        if np.any(years % 1) or not (np.median(years) >= 1000 or {"month", "day of year"} & set(columns)):
            return None
        year = self.numbers(columns["year"])
        finer = ("month", "day of year", "day", "week", "quarter")
        used = ["year", *[part for part in finer if part in columns][:1]]
        cells = self.table.columns[columns[used[-1]]]
        if "month" in used:
            month = convert(cells, lambda text: unitless(text) or dates.month_number(text))
            # 'Day' may name the weekday.
            used += ["day"] if "day" in columns and len(self.sampled(columns["day"])) else []
            ticks = dates.from_parts(year, month, self.numbers(columns["day"]) if "day" in used else 1)
        elif "quarter" in used:
            quarter = convert(cells, lambda text: unitless(text.lstrip("Qq")))
            ticks = dates.from_parts(year, 3 * quarter - 2, 1)
        elif len(used) > 1:
            ticks, count = dates.from_parts(year, 1, 1), self.numbers(columns[used[1]]) - 1
            if "week" in used:
                # From the Monday of the week that holds 4 January.
                count = 7 * count + 3 - (ticks // DAY + 6) % 7
            ticks = dates.later_by(ticks, np.where(np.abs(count) < 372, count * DAY, np.nan))
        else:
            # Beside a finer time, the year is only a label.
            others = [name for name in self.names if name != columns["year"]]
            if (times := _Finder(self.table, others, self.order, insist=False).numeric()) and times.dated:
                return times
            ticks = dates.from_parts(year, 1, 1)
        return self.with_clock(tuple(columns[part] for part in used), Times(ticks, ", ".join(used)))

    def numeric(self) -> Times | None:
        """Times written as one number. The name must suggest a time, or the first column must act as one."""
        named = [name for name in self.names if self.insist or TIME_WORD.search(words(name))]
        first = [name for name in self.names[:1] if name not in named and len(self.table.columns) > 1]
        candidates = [name for name in named + first if len(self.sampled(name))]
        for name in candidates:
            # 'Response time' may well be a measurement.
            plainly = name in named and (self.insist or bool(_PLAINLY_TIME.search(bare(name))))
            times = self.one_number(name, name in named) or self.run_together(name)
            if times and (plainly or _is_steady(times.ticks)):
                return self.with_clock((name,), times)
        for name in candidates:
            if self.insist or re.match(r"(elapsed )?time$", bare(name)):
                ticks = dates.later_by(0, self.numbers(name) * SECOND)
                if self.insist or _is_steady(ticks):
                    return Times(ticks, "elapsed time", columns=(name,), dated=False)
        return None

    def run_together(self, name: str) -> Times | None:
        """Dates such as 31012024 and 240131, whose order is as open as that of 31/01/2024."""
        middle = np.median(self.sampled(name))
        if bare(name) not in ("date", "datum", "fecha") or not 1e5 < middle < 1e8:
            return None
        texts = pc.utf8_lpad(self.table.columns[name].cast(pa.string()), 8 if middle > 1e6 else 6, "0")
        texts = pc.replace_substring_regex(texts, r"^(\d\d)(\d\d)(\d+)$", r"\1/\2/\3")
        return dates.parse_times(texts, self.order, clock_elsewhere=bool(self.clock_columns((name,))))

    def one_number(self, name: str, named: bool) -> Times | None:
        values, numbers = self.numbers(name), self.sampled(name)
        (low, middle), whole = np.quantile(numbers, [0.05, 0.5]), not np.any(numbers % 1)
        digits = len(str(int(middle)))
        if whole and digits in (6, 8, 10, 12, 14) and 1700 <= middle / 10 ** (digits - 4) < 2200:
            ticks = _packed_times(values, digits)
            if np.count_nonzero(ticks != NO_TIME) > 0.9 * np.count_nonzero(np.isfinite(values)):
                return Times(ticks, "YYYYMMDDhhmmss"[:digits])
        for power, unit in enumerate(("seconds", "milliseconds", "microseconds", "nanoseconds")):
            if _UNIX_RANGE[0] <= middle / 1000**power < _UNIX_RANGE[1]:
                return Times(dates.later_by(0, values * (SECOND / 1000**power)), f"Unix {unit} (UTC)")
        # Elapsed seconds pass through the next two ranges too, but start near zero.
        if 1000 <= low <= middle < 2200 and (named or (whole and middle > 1700)):
            year, share = np.divmod(values, 1)
            if np.all(np.abs((numbers * 24 + 0.5) % 1 - 0.5) < 0.15):
                return Times(dates.from_parts(year, np.floor(share * 12 + 0.1) + 1, 1), "years")
            start = dates.from_parts(year, 1, 1)
            length = dates.from_parts(year + 1, 1, 1) - start
            return Times(dates.later_by(start, np.rint(share * length / SECOND) * SECOND), "decimal years")
        if named and 10_000 <= low <= middle < 73_000:
            zero = int(np.datetime64(self.table.day_zero, "us").astype(np.int64))
            return Times(dates.later_by(zero, np.rint(values * 86400) * SECOND), "spreadsheet days")
        return None


def _has_clock(ticks: np.ndarray) -> bool:
    return bool(np.any(ticks[ticks != NO_TIME] % DAY))


def _is_steady(ticks: np.ndarray) -> bool:
    """Whether times mostly move one way at one pace, as no measurement does."""
    gaps = np.diff(ticks[ticks != NO_TIME])
    usual = np.median(gaps) if len(gaps) else 0
    return bool(usual) and np.mean(np.abs(gaps - usual) <= 0.15 * abs(usual)) > 0.7


def _packed_times(values: np.ndarray, digits: int) -> np.ndarray:
    """YYYYMM, and longer up to YYYYMMDDhhmmss."""
    date, clock = np.divmod(values * 10 ** (14 - digits), 1e6)
    hour, minute, second = clock // 1e4, clock // 100 % 100, clock % 100
    ticks = dates.from_parts(date // 1e4, date // 100 % 100, date % 100 if digits > 6 else 1)
    valid = (hour <= 24) & (minute < 60) & (second < 60)
    return dates.later_by(ticks, np.where(valid, hour * HOUR + minute * MINUTE + second * SECOND, np.nan))
