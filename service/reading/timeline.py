"""Which columns hold the time, and the time of each row."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...trainables.errors import InputError
from ...trainables.layout import DAY, HOUR, MINUTE, SECOND
from . import dates
from .dates import NO_TIME, Times
from .names import bare, words
from .numbers import BLANKS, spelling
from .options import DateOrder
from .table import Cells, Table, convert, is_text, listed, pc, sample

_PARTS = {
    "year": "year|yr|yyyy|yy|jahr|annee|année|ano|año|anno|jaar",
    "month": "month|mnth|mon|mo|mm|monat|mois|mes|mês|mese|maand",
    "day": "day|dy|dd|day of month|tag|jour|dia|día|giorno|dag",
    "day of year": "doy|day of year|dayofyear|yday|jday|julian day",
    "quarter": "quarter|qtr",
    "week": "week|week of year|weekofyear|wk",
    "hour": "hour|hr|hh|hhmm|hrmn|hour ending|stunde|heure|hora|ora|uur",
    "minute": "minute|min|mn|mi",
    "second": "second|sec|ss",
}
TIME_WORD = re.compile(
    r"\b(date|time|datetime|timestamp|stamp|epoch|unix|unixtime|utc|gmt|ds|ts|dt|period|year|month|day|week"
    r"|datum|zeit|uhrzeit|zeitstempel|fecha|hora|heure|tijd|yyyymmdd)\b"
)
_PLAINLY_TIME = re.compile(r"^\w+$|date|datum|stamp|epoch|unix|utc|gmt|^time ")
_ONLY_TIME = re.compile(r"(date ?)?(time ?)?(stamp)?|datum|fecha")
_SPREADSHEET_DAYS_TO_1970 = 25569
# Unix seconds from 1973 to 2100; the same times in finer units are larger by thousands.
_UNIX_RANGE = (1e8, 4.1e9)


@dataclass
class Timeline:
    columns: tuple[str, ...]
    times: Times
    # False for elapsed time, which orders and spaces the rows but has no date.
    dated: bool = True


def part_named(name: str) -> str | None:
    """'year' for a column called Year or YYYY, and so on."""
    return next((part for part, pattern in _PARTS.items() if re.fullmatch(pattern, bare(name))), None)


def find_timeline(
    table: Table,
    given: tuple[str, ...] | None,
    reserved: set[str],
    order: DateOrder | None,
    strict: bool = True,
) -> Timeline | None:
    """Read the time from the `given` columns, or else look among those that are not `reserved`."""
    names = list(given) if given is not None else [name for name in table.columns if name not in reserved]
    finder = _Finder(table, names, order, insist=bool(given))
    timeline = finder.written_dates() or finder.parts() or finder.numeric()
    if given and (timeline is None or (strict and set(timeline.columns) != set(given))):
        unused = [name for name in given if timeline is None or name not in timeline.columns]
        raise InputError(
            f"--time: cannot make a time from {listed(unused)}, with cells such as "
            f"{listed(finder.samples(unused[0])[:2])}. Name a column of dates, a date and a time of day, "
            "or columns called year, month, day and hour."
        )
    if timeline is None:
        finder.refuse_unread_time()
    return timeline


def _number(text: str) -> float | None:
    found = spelling(text)
    return found.value(".") if found and not found.unit and abs(found.value(".")) < 1e20 else None


def _stored_times(cells: Cells) -> Times:
    """The times of a column that a DataFrame or Parquet file has typed already."""
    zone = getattr(cells.type, "tz", None)
    cells = cells.cast(pa.timestamp("us", zone), safe=False)
    # NumPy's 'not a time' is `NO_TIME`.
    instants = np.asarray(cells).view(np.int64)
    if zone is None:
        return Times(instants, "timestamps")
    ticks = np.asarray(pc.local_timestamp(cells)).view(np.int64)
    return Times(ticks, f"timestamps in {zone}", offsets=(ticks - instants) / MINUTE, zone=zone)


class _Finder:
    def __init__(self, table: Table, names: list[str], order: DateOrder | None, insist: bool) -> None:
        self.table, self.names, self.insist = table, names, insist
        self.order: DateOrder | None = order
        self._samples: dict[str, list[str]] = {}

    def samples(self, name: str) -> list[str]:
        if name not in self._samples:
            texts = sample(self.table.columns[name], 60)
            self._samples[name] = [text for text in texts if text.lower() not in BLANKS]
        return self._samples[name]

    def mostly(self, name: str, test: Callable[[str], bool]) -> bool:
        texts = self.samples(name)
        return sum(map(test, texts)) > len(texts) / 2

    def sampled_numbers(self, name: str) -> np.ndarray:
        """Empty unless the column is mostly numbers."""
        numbers = [number for text in self.samples(name) if (number := _number(text)) is not None]
        return np.array(numbers if len(numbers) > len(self.samples(name)) / 2 else [])

    def numbers(self, name: str) -> np.ndarray:
        cells = self.table.columns[name]
        try:
            return np.asarray(cells.cast(pa.float64(), safe=False))
        except pa.ArrowInvalid:
            return convert(cells, _number)

    def written_dates(self) -> Timeline | None:
        columns = self.table.columns
        found = [
            name
            for name in self.names
            if pa.types.is_timestamp(columns[name].type)
            or pa.types.is_date(columns[name].type)
            or (is_text(columns[name]) and self.mostly(name, dates.is_date))
        ]
        if not found:
            return None
        # A clock such as 01.30.00 can pass for a date, but a whole column of them cannot.
        found = [name for name in found if not self.is_dotted_clock(name)] or found
        name = found[0]
        if len(found) > 1:
            # The first that tells the rows apart: not the day of export, nor a sparse log of events.
            variety = {name: pc.count_distinct(columns[name]).as_py() for name in found}
            name = next(name for name in found if variety[name] >= 0.9 * max(variety.values()))
        if not is_text(columns[name]):
            times = _stored_times(columns[name])
            return self.with_clock(
                (name,), replace(times, format="ISO 8601") if self.table.separator else times
            )
        elsewhere = any(len(set(self.samples(other))) > 1 for other in self.clock_columns((name,))[:1])
        times = dates.parse_times(
            columns[name], self.order, self.stated_order(name), clock_elsewhere=elsewhere
        )
        return self.with_clock((name,), times)

    def is_dotted_clock(self, name: str) -> bool:
        if not is_text(self.table.columns[name]):
            return False
        texts = self.samples(name)
        return sum(map(dates.is_clock, texts)) > sum(map(dates.is_date, texts))

    def stated_order(self, name: str) -> DateOrder | None:
        """The order that a name or a unit such as MM/DD/YYYY spells out."""
        text = f"{name} {self.table.units.get(name, '')}".lower()
        found = re.search(r"\b([dmy])\1*[-/.]([dmy])\2*[-/.]([dmy])\3*\b", text)
        return next((order for order in dates.ORDERS if found and order == "".join(found.groups())), None)

    def clock_columns(self, used: tuple[str, ...]) -> list[str]:
        """Columns that may hold the time of day, best first."""
        others = [name for name in self.names if name not in used and self.samples(name)]
        written = [name for name in others if self.mostly(name, dates.is_clock)]
        named = [name for name in others if part_named(name) == "hour" or bare(name) in ("time", "zeit")]
        written.sort(key=lambda name: name not in named and not TIME_WORD.search(words(name)))
        return written + [name for name in named if name not in written] + others * self.insist

    def with_clock(self, used: tuple[str, ...], times: Times) -> Timeline:
        """Add the time of day from other columns to dates that have none."""
        if len(used) == len(self.names) or _has_clock(times.ticks[:100]) or _has_clock(times.ticks):
            return Timeline(used, times)
        days = times.ticks[times.ticks != NO_TIME]
        # With one row a day, a clock column is more likely the time of a peak or of sunrise.
        repeats = len(np.unique(days)) < len(days)
        for name in self.clock_columns(used):
            if not (repeats or self.insist or bare(name) == "time"):
                continue
            clock, columns = self.clock(name)
            if np.isfinite(clock).sum() > len(days) / 2:
                ticks = dates.later_by(self.carried_down(used[0], times.ticks), clock)
                return Timeline(used + columns, replace(times, ticks=ticks, format=f"{times.format} + clock"))
        return Timeline(used, times)

    def carried_down(self, name: str, days: np.ndarray) -> np.ndarray:
        """People write a date once, beside the first clock time of its day."""
        if NO_TIME not in days:
            return days
        written = convert(self.table.columns[name], bool) > 0
        return days[np.maximum.accumulate(np.where(written, np.arange(len(days)), 0))]

    def clock(self, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
        cells, columns = self.table.columns[name], (name,)
        numbers = self.sampled_numbers(name)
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
            if self.samples(other) and {text.lower() for text in self.samples(other)} <= {"am", "pm"}:
                afternoon = convert(self.table.columns[other], lambda text: text.lower() == "pm")
                return clock % (12 * HOUR) + afternoon * 12 * HOUR, (*columns, other)
        return clock, columns

    def finer_part(self, part: str, coarser: str) -> str | None:
        """A column of minutes or seconds. 'min' and 'mm' are that only right after the hour."""
        following = self.names[self.names.index(coarser) + 1 :][:1]
        for name in self.names:
            short = part_named(name) == part or (part, bare(name)) == ("minute", "mm")
            if bare(name) == part or (short and name in following):
                numbers = self.sampled_numbers(name)
                if len(numbers) and numbers.min() >= 0 and numbers.max() <= 60:
                    return name
        return None

    def parts(self) -> Timeline | None:
        columns: dict[str, str] = {}
        for name in self.names:
            columns.setdefault(part_named(name) or "", name)
        if "year" not in columns and self.insist and len(self.names) > 2:
            columns = dict(zip(("year", "month", "day"), self.names, strict=False))
        if "year" not in columns or not len(years := self.sampled_numbers(columns["year"])):
            return None
        if np.any(years % 1) or not (np.median(years) >= 1000 or {"month", "day of year"} & set(columns)):
            return None
        year, used = self.numbers(columns["year"]), ["year"]
        if "month" in columns:
            cells = self.table.columns[columns["month"]]
            month = convert(cells, lambda text: dates.month_number(text) or _number(text))
            # 'Day' may name the weekday.
            daily = "day" in columns and len(self.sampled_numbers(columns["day"]))
            ticks = dates.from_parts(year, month, self.numbers(columns["day"]) if daily else 1)
            used += ["month", "day"] if daily else ["month"]
        elif part := next((part for part in ("day of year", "day", "week") if part in columns), None):
            ticks, count = dates.from_parts(year, 1, 1), self.numbers(columns[part]) - 1
            if part == "week":
                # From the Monday of the week that holds 4 January.
                count = 7 * count + 3 - (ticks // DAY + 6) % 7
            ticks = dates.later_by(ticks, np.where(np.abs(count) < 372, count * DAY, np.nan))
            used.append(part)
        elif "quarter" in columns:
            quarter = convert(self.table.columns[columns["quarter"]], lambda text: _number(text.lstrip("Qq")))
            ticks = dates.from_parts(year, 3 * quarter - 2, 1)
            used.append("quarter")
        else:
            # Beside a finer time, the year is only a label.
            finer = _Finder(self.table, [n for n in self.names if n != columns["year"]], self.order, False)
            if (timeline := finer.numeric()) and timeline.dated:
                return timeline
            ticks = dates.from_parts(year, 1, 1)
        return self.with_clock(tuple(columns[part] for part in used), Times(ticks, ", ".join(used)))

    def numeric(self) -> Timeline | None:
        """Times written as one number. The name must suggest a time, or the first column must act as one."""
        named = [name for name in self.names if self.insist or TIME_WORD.search(words(name))]
        first = [name for name in self.names[:1] if name not in named and len(self.table.columns) > 1]
        for name in named + first:
            if not len(numbers := self.sampled_numbers(name)):
                continue
            # 'Response time' may well be a measurement.
            plainly = name in named and (self.insist or bool(_PLAINLY_TIME.search(bare(name))))
            times = _numeric_times(self.numbers(name), numbers, named=name in named)
            if not times and bare(name) in ("date", "datum", "fecha") and 1e5 < np.median(numbers) < 1e8:
                times = self.run_together(name, 8 if np.median(numbers) > 1e6 else 6)
            if times and (plainly or _is_steady(times.ticks[times.ticks != NO_TIME])):
                return self.with_clock((name,), times)
        for name in named:
            if len(self.sampled_numbers(name)) and (self.insist or re.match(r"(elapsed )?time$", bare(name))):
                elapsed = self.numbers(name)
                ticks = dates.later_by(np.zeros(len(elapsed), np.int64), elapsed * SECOND)
                if self.insist or _is_steady(ticks[ticks != NO_TIME]):
                    return Timeline((name,), Times(ticks, "elapsed time"), dated=False)
        return None

    def run_together(self, name: str, digits: int) -> Times:
        """Dates such as 31012024 and 240131, whose order is as open as that of 31/01/2024."""
        texts = pc.utf8_lpad(self.table.columns[name].cast(pa.string()), digits, "0")
        texts = pc.replace_substring_regex(texts, r"^(\d\d)(\d\d)(\d+)$", r"\1/\2/\3")
        elsewhere = bool(self.clock_columns((name,)))
        return dates.parse_times(texts, self.order, clock_elsewhere=elsewhere)

    def refuse_unread_time(self) -> None:
        """A column that is plainly meant as the time is never passed over in silence."""
        for name in self.names:
            meant = bare(name) and _ONLY_TIME.fullmatch(bare(name)) and self.samples(name)
            if meant and not len(self.sampled_numbers(name)) and not self.mostly(name, dates.is_clock):
                raise InputError(
                    f"Cannot read the times in column {name!r}, such as {self.samples(name)[0][:60]!r}. "
                    "Write them like 2024-01-31 13:00, name another column with --time, or pass --time none "
                    "to take the rows in order."
                )


def _has_clock(ticks: np.ndarray) -> bool:
    return bool(np.any(ticks[ticks != NO_TIME] % DAY))


def _is_steady(ticks: np.ndarray) -> bool:
    """Whether times mostly move one way at one pace, as no measurement does."""
    gaps = np.diff(ticks)
    usual = np.median(gaps) if len(gaps) else 0
    return bool(usual) and np.mean(np.abs(gaps - usual) <= 0.15 * abs(usual)) > 0.7


def _numeric_times(values: np.ndarray, numbers: np.ndarray, named: bool) -> Times | None:
    middle, whole = float(np.median(numbers)), not np.any(numbers % 1)
    digits = len(str(int(middle))) if np.isfinite(middle) else 0
    if whole and digits in (6, 8, 10, 12, 14) and 1700 <= middle / 10 ** (digits - 4) < 2200:
        ticks = _packed_times(values, digits)
        if np.count_nonzero(ticks != NO_TIME) > 0.9 * np.count_nonzero(np.isfinite(values)):
            return Times(ticks, "YYYYMMDDhhmmss"[:digits])
    zero = np.zeros(len(values), np.int64)
    for power, unit in enumerate(("seconds", "milliseconds", "microseconds", "nanoseconds")):
        if _UNIX_RANGE[0] <= middle / 1000**power < _UNIX_RANGE[1]:
            return Times(dates.later_by(zero, values * (SECOND / 1000**power)), f"Unix {unit} (UTC)")
    # Elapsed seconds pass through the next two ranges too, but start near zero.
    if 1000 <= np.quantile(numbers, 0.05) <= middle < 2200 and (named or (whole and middle > 1700)):
        year, share = np.divmod(values, 1)
        months = np.all(np.abs((numbers * 24 + 0.5) % 1 - 0.5) < 0.15)
        if months:
            return Times(dates.from_parts(year, np.floor(share * 12 + 0.1) + 1, 1), "years")
        start = dates.from_parts(year, 1, 1)
        length = dates.from_parts(year + 1, 1, 1) - start
        return Times(dates.later_by(start, np.rint(share * length / SECOND) * SECOND), "decimal years")
    if named and 10_000 <= np.quantile(numbers, 0.05) <= middle < 73_000:
        days = values - _SPREADSHEET_DAYS_TO_1970
        return Times(dates.later_by(zero, np.rint(days * 86400) * SECOND), "spreadsheet days")
    return None


def _packed_times(values: np.ndarray, digits: int) -> np.ndarray:
    """YYYYMM, and longer up to YYYYMMDDhhmmss."""
    date, clock = np.divmod(values * 10 ** (14 - digits), 1e6)
    hour, minute, second = clock // 1e4, clock // 100 % 100, clock % 100
    ticks = dates.from_parts(date // 1e4, date // 100 % 100, date % 100 if digits > 6 else 1)
    valid = (hour <= 24) & (minute < 60) & (second < 60)
    return dates.later_by(ticks, np.where(valid, hour * HOUR + minute * MINUTE + second * SECOND, np.nan))
