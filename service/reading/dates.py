"""From text to times. Each different date and clock is parsed once; the order is decided over all of them."""

import datetime
import re
import time
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...trainables.errors import InputError
from ...trainables.layout import DAY, HOUR, MINUTE, SECOND, month_starts
from .options import DateOrder
from .table import Cells, convert, distinct, is_text, pc

NO_TIME = np.iinfo(np.int64).min
ORDERS: dict[DateOrder, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
# A column of two-digit years ends no later than this.
LAST_SHORT_YEAR = 2045

_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl")
# How a date's parts may follow each other, with a month's name as `m3`. The first ones leave the order open.
_OPEN_FORMATS: dict[str, DateOrder] = {"%d %m %Y": "dmy", "%m %d %Y": "mdy", "%y %m %d": "ymd"}
_OPEN_FORMATS |= {"%d %m %y": "dmy", "%m %d %y": "mdy"}
_DAY_FORMATS = ("%Y %m %d", "%Y%m%d", "%Y m%m %d", "%d m%m %Y", "m%m %d %Y", "%d m%m %y", "m%m %d %y")
_PERIOD_FORMATS = ("%G w%V %u", "%Y %m", "%m %Y", "%Y m%m", "m%m %Y", "m%m %y", "%y m%m")
_FILLER = re.compile(
    r"\b((mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|of|de|at)\b|(?<=\d)(st|nd|rd|th)\b"
)
_ZONE = re.compile(
    r"(?:^|\s)(?:(?:z|utc|gmt|ut)\s*)?(?:([-+])(\d\d?):?(\d\d)?|z|utc|gmt)(?=\s|\[|$)(?:\[.*\])?"
)
_ZONE_NAME = re.compile(r"\(.*\)|\b(?!sept|oct|okt|out|set|mrt|aout|sat)[a-z]{2,4}t\b|\b(uhr|hrs?|h)\b")
_HALF = re.compile(r"(?<![a-z])([ap])(\.? ?m\b\.?|$)")
# Linear time in Arrow. What it leaves between the colons is parsed once for each different text.
_SPLIT = (
    r"^(?P<before>(?:.*?[^\d:+]|.*?\d{4}:)??)(?P<clock>\d\d?:\d\d?(?::\d\d?)?)"
    r"(?:[.,:](?P<fraction>\d+))?(?P<after>(?:\D.*)?)$"
)
_CLOCK = re.compile(r"(\d\d?)(?:[:.h](\d\d?)?(?:[:.](\d\d?(?:[.,]\d+)?))?)?|(\d\d?)(\d\d)(\d\d)?")
_OTHER_CLOCK = re.compile(
    r"(\d{8})[t:_ -]?(\d\d|\d{4}|\d{6})z?|(.*\d.*\d)[t_ ]+(\d\d?[.h-](?:\d\d)?(?:[.-]\d\d)?|\d\d?|\d{4})z?"
)


class Date(NamedTuple):
    """Year, month and day under each order that the text allows (None if it needs none), and the rest."""

    readings: dict[DateOrder | None, tuple[int, int, int]]
    clock: int = 0
    half: str = ""
    offset: int | None = None


@dataclass
class Times:
    """Microseconds on the clock as written; `NO_TIME` where a row has none."""

    ticks: np.ndarray
    format: str
    order: DateOrder | None = None
    # Minutes east of UTC, NaN where a row states none.
    offsets: np.ndarray | None = None
    zone: str | None = None
    columns: tuple[str, ...] = ()
    # False for elapsed time, which orders and spaces the rows but has no date.
    dated: bool = True


def _plain(text: str) -> str:
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).replace("−", "-")
    return re.sub("[年月日]", " ", text).lower().strip()


@cache
def _months() -> dict[str, int]:
    """Any start of a month's name, of three letters or more. Loading them takes 80 ms."""
    from babel.dates import get_month_names

    lists = [get_month_names(width, locale=each) for each in _LANGUAGES for width in ("wide", "abbreviated")]
    names = [(_plain(name), month) for names in lists for month, name in names.items()]
    # German spreadsheets write März as Mrz.
    return {name[:end]: month for name, month in names for end in range(3, len(name) + 1)} | {"mrz": 3}


def month_number(text: str) -> float | None:
    text = _plain(text).rstrip(".")
    return float(text) if text.isdecimal() else _months().get(text)


def _on_24_hours(clock: int | np.ndarray, half: str) -> int | np.ndarray:
    return clock % (12 * HOUR) + 12 * HOUR * (half == "p") if half else clock


def parse_clock(text: str) -> int | None:
    """Microseconds into the day for 18:00, 6:00:05 PM, 18.00.00, 18h00 or 1800."""
    text = _plain(text)
    half = _HALF.search(text)
    # Of an interval such as 00:00-00:15, its start.
    text = re.sub(r"(?<=\d) ?[-+–] ?\d\d?:\d\d$|z$| [a-z]{2,4}$", "", _HALF.sub("", text).strip())
    if not (found := _CLOCK.fullmatch(text)):
        return None
    parts = found.groups()[:3] if found[1] else found.groups()[3:]
    hour, minute, second = (float((part or "0").replace(",", ".")) for part in parts)
    clock = round(hour * HOUR + minute * MINUTE + second * SECOND)
    if minute >= 60 or second > 60 or clock > DAY:
        return None
    return int(_on_24_hours(clock, half[1] if half else ""))


def _shape(text: str) -> str:
    return re.sub(r"\d+", lambda digits: str(max(2, len(digits[0]))), text)


@lru_cache(maxsize=1024)
def _formats(shape: str) -> list[str]:
    forms = (*_OPEN_FORMATS, *_DAY_FORMATS, *_PERIOD_FORMATS)
    return [form for form in forms if _shape(datetime.date(2000, 10, 10).strftime(form)) == shape]


def _readings(text: str) -> dict[DateOrder | None, tuple[int, int, int]]:
    text = _FILLER.sub(" ", text).strip(" ,-_:")
    # Without a word, a comma or a lone point belongs to a number.
    if re.search(r"[^a-z0-9 ,./'_-]|^\W|^[^a-z]*,[^a-z]*$|^\d+[._]\d+$", text):
        return {}
    text = re.sub(r"q(?:tr ?)?([1-4])", lambda quarter: f"m{3 * int(quarter[1]) - 2} ", text)
    text = " ".join(re.findall(r"[a-z]{2,}|[a-z]?\d+|[a-z]", re.sub(r"(w\d+)$", r"\1-1", text)))
    if not _formats(_shape(re.sub(r"[a-z]{3,}", "m1", text))):
        return {}
    text, readings = re.sub(r"[a-z]{3,}", lambda name: f"m{month_number(name[0])}", text), {}
    for form in _formats(_shape(text)):
        with suppress(ValueError):
            year, month, day = time.strptime(text, form)[:3]
            if 1000 <= year < 3000:
                readings[_OPEN_FORMATS.get(form)] = (year % 100 if "%y" in form else year, month, day)
    return readings


def parse_date(before: str, after: str = "") -> Date:
    """What stands before and after a clock with colons, or all of a text without one."""
    before, after = re.sub(r"(?<=\d)t$", "", _plain(before)), _plain(after)
    half, offset, clock = "", None, 0
    if found := _HALF.search(after) or _HALF.search(before):
        half, before, after = found[1], _HALF.sub("", before).strip(), _HALF.sub("", after).strip()
    # The end of an interval such as 01.01.2024 00:00 - 01.01.2024 00:15.
    after = re.sub(r"^- .*", "", after)
    if (zone := _ZONE.search(after)) and int(zone[2] or 0) + int(zone[3] or 0) / 60 < 24:
        offset = (60 * int(zone[2] or 0) + int(zone[3] or 0)) * (-1 if zone[1] == "-" else 1)
        after = _ZONE.sub(" ", after)
    text = f"{before} {_ZONE_NAME.sub(' ', after)}".strip()
    readings = _readings(text)
    if not readings and (found := _OTHER_CLOCK.fullmatch(text)):
        parsed = parse_clock((found[2] or found[4]).replace("-", ":"))
        if parsed is not None:
            readings, clock = _readings(found[1] or found[3]), parsed
    return Date(readings, clock, half, offset)


@lru_cache(maxsize=4096)
def is_date(text: str) -> bool:
    """Whether a cell is a date, with or without a clock. Plain numbers are not."""
    if not 5 <= len(text) <= 64 or re.fullmatch(r"[-+]?\d*[.,]?\d*(e[-+]?\d+)?", text, re.IGNORECASE):
        return False
    found = re.match(_SPLIT, text)
    return bool((parse_date(found["before"], found["after"]) if found else parse_date(text)).readings)


def is_clock(text: str) -> bool:
    return bool(re.search(r"\d[:h]\d|\d\.\d\d\.\d|\d ?[aApP]\.?[mM]", text)) and parse_clock(text) is not None


def full_years(years: np.ndarray) -> np.ndarray:
    """Give two-digit years the centuries that keep them together: 49 to 60 is 1949 to 1960."""
    short = np.unique(years[years < 100])
    if not len(short):
        return years
    last = short[np.argmax(np.diff(short, append=short[0] + 100))]
    end = last + (2000 if 2000 + last <= LAST_SHORT_YEAR else 1900)
    return np.where(years < 100, end - (last - years) % 100, years)


def from_parts(year: np.ndarray, month: np.ndarray | float, day: np.ndarray | float) -> np.ndarray:
    """Midnight of each date; `NO_TIME` where a part is NaN or no such date exists."""
    year, month, day = np.broadcast_arrays(full_years(year), month, day)
    valid = (year >= 1000) & (year < 3000) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64)
    ticks = month_starts(months) + np.where(valid, day - 1, 0).astype(np.int64) * DAY
    return np.where(valid & (ticks < month_starts(months + 1)), ticks, NO_TIME)


def later_by(ticks: np.ndarray | int, microseconds: np.ndarray) -> np.ndarray:
    valid = (ticks != NO_TIME) & (np.abs(microseconds) < 1e17)
    return np.where(valid, ticks + np.rint(np.where(valid, microseconds, 0)).astype(np.int64), NO_TIME)


def _evenness(ticks: np.ndarray, several_a_day: bool) -> float:
    """How full the calendar is between the first and last date, at the dates' own smallest step."""
    dates = np.unique(ticks[ticks != NO_TIME]).view("datetime64[us]").astype("datetime64[D]")
    if len(dates) < 2:
        return 1.0
    gaps = np.diff(dates.view(np.int64))
    if gaps.min() >= 28 and not several_a_day:
        gaps = np.rint(gaps / 30.44)
    evenness = len(gaps) * (1 if several_a_day else gaps.min()) / gaps.sum()
    # Yearly readings on 17 March are much likelier to be a month of days with the year misplaced.
    odd_years = (dates[1] - dates[0]).astype(int) >= 365 and str(dates[0])[5:] not in ("01-01", "12-31")
    return float(evenness * (0.4 if odd_years else 1))


def _choose_order(
    candidates: dict[DateOrder, np.ndarray], several_a_day: bool, hint: str | None, example: str
) -> DateOrder:
    valid = {order: np.count_nonzero(ticks != NO_TIME) for order, ticks in candidates.items()}
    orders: list[DateOrder] = [order for order in candidates if valid[order] == max(valid.values())]
    orders = [order for order in orders if order == hint] or orders
    evenness = {order: _evenness(candidates[order], several_a_day) for order in orders}
    orders = [order for order in orders if 2 * evenness[order] > max(evenness.values())]
    if all(np.array_equal(candidates[order], candidates[orders[0]]) for order in orders):
        return orders[0]
    choices = " or ".join(f"--date-order {order} ({ORDERS[order]})" for order in orders)
    example = example.replace("\x01", " ").strip()
    raise InputError(f"Dates such as {example!r} fit more than one order equally well. Pass {choices}.")


def _typed_times(cells: Cells) -> Times:
    """The times of a typed column or of clean ISO text, at Arrow's speed. Other text raises ArrowInvalid."""
    zone = getattr(cells.type, "tz", None)
    if is_text(cells):
        # A failing cast is slow on every cell, so try a few first.
        cells[:100].cast(pa.timestamp("us"))
        cells = pc.if_else(pc.equal(cells, ""), None, cells) if pc.min(cells).as_py() == "" else cells
    cells = cells.cast(pa.timestamp("us", zone), safe=False)
    # NumPy's 'not a time' is `NO_TIME`.
    instants = np.asarray(cells).view(np.int64)
    if zone is None:
        return Times(instants, "ISO 8601")
    ticks = np.asarray(pc.local_timestamp(cells)).view(np.int64)
    return Times(ticks, f"timestamps in {zone}", offsets=(ticks - instants) / MINUTE, zone=zone)


def parse_times(
    cells: Cells, order: DateOrder | None, hint: str | None = None, clock_elsewhere: bool = False
) -> Times:
    """Read a column of dates. `order` is the user's word; `hint` only settles a tie."""
    with suppress(pa.ArrowInvalid):
        return _typed_times(cells)
    cells = pc.utf8_trim(cells.cast(pa.string()).fill_null(""), " \t\u00a0\"'")
    parts = pc.extract_regex(cells, _SPLIT)
    before, clock, fraction, after = (pc.struct_field(parts, at) for at in range(4))
    texts, index = distinct(pc.coalesce(pc.binary_join_element_wise(before, after, "\x01"), cells))
    dates = [parse_date(*text.split("\x01")[:2]) if len(text) <= 64 else Date({}) for text in texts]

    clocks = convert(clock, lambda text: parse_clock(text) if text else 0)
    if pc.max(pc.binary_length(fraction)).as_py():
        decimals = pc.binary_join_element_wise("0.", fraction.fill_null(""), "0", "")
        clocks += np.asarray(decimals.cast(pa.float64())) * SECOND
    clocks += np.array([date.clock for date in dates])[index]
    for half in "ap":
        rows = np.array([date.half == half for date in dates])[index]
        clocks[rows] = _on_24_hours(clocks[rows], half)

    def midnights(order: DateOrder | None) -> np.ndarray:
        parts = [date.readings.get(order) or date.readings.get(None, (np.nan,) * 3) for date in dates]
        return from_parts(*np.array(parts, dtype=np.float64).T)

    _refuse_without_years(texts)
    example = next((text for text, date in zip(texts, dates, strict=True) if any(date.readings)), None)
    if example and not order:
        several_a_day = clock_elsewhere or np.ptp(np.nan_to_num(clocks)) > 2 * HOUR
        order = _choose_order({each: midnights(each) for each in ORDERS}, bool(several_a_day), hint, example)
    order, offsets = order if example else None, np.array([date.offset for date in dates], dtype=np.float64)
    stated = offsets[index] if np.isfinite(offsets).any() else None
    style = ORDERS[order] if order else "dates"
    style += ", AM/PM" * any(date.half for date in dates) + ", UTC offsets" * (stated is not None)
    return Times(later_by(midnights(order)[index], clocks), style, order, stated)


def _refuse_without_years(texts: list[str]) -> None:
    """Jan-05 is January 2005 in a run of months, but not when Jan-06 follows it."""
    found = [re.fullmatch(r"(\d\d?)[ -]?([a-z]+)|([a-z]+)[ -]?(\d\d?)", _plain(text)) for text in texts]
    months = [match[2] or match[3] for match in found if match]
    if len(set(months)) > 1 and sum(map(str.__eq__, months, months[1:])) > len(texts) / 2:
        raise InputError(f"Dates such as {texts[0]!r} have no year. Add it, or pass --time none.")
