"""From text to times. Each different date and clock is parsed once; the order is decided over all of them."""

import datetime
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...trainables.errors import InputError
from ...trainables.layout import DAY, HOUR, MINUTE, SECOND, month_starts
from .options import DateOrder
from .table import Cells, convert, distinct, pc

NO_TIME = np.iinfo(np.int64).min
ORDERS: dict[DateOrder, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
# A column of two-digit years ends no later than this.
LAST_SHORT_YEAR = 2045

# English, German, French, Spanish, Italian, Portuguese and Dutch; any start of three letters or more counts.
_MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
}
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
    """Year, month and day under each order that the text allows, and what else was written beside them."""

    readings: dict[DateOrder, tuple[int, int, int]]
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


def _plain(text: str) -> str:
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).replace("−", "-")
    return re.sub("[年月日]", " ", text).lower().strip()


def month_number(text: str) -> float | None:
    text = _plain(text).rstrip(".")
    return float(text) if text.isdecimal() else MONTHS.get(text)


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


def _readings(text: str) -> dict[DateOrder, tuple[int, int, int]]:
    text = _FILLER.sub(" ", text).strip(" ,-_:")
    if found := re.fullmatch(r"(\d{4})[ -/]*(?:q|qtr ?)([1-4])|q([1-4])[ -/]*(\d{4})", text):
        return {"ymd": (int(found[1] or found[4]), 3 * int(found[2] or found[3]) - 2, 1)}
    if found := re.fullmatch(r"([12]\d{3})[ -]?w(\d\d?)(?:-([1-7]))?", text):
        fourth = datetime.date(int(found[1]), 1, 4)
        days = 7 * (int(found[2]) - 1) + int(found[3] or 1) - fourth.isoweekday()
        return {"ymd": (fourth + datetime.timedelta(days)).timetuple()[:3]}
    if found := re.fullmatch(r"(\d{4})(\d\d)(\d\d)|(\d{4})[ -]?m(\d\d?)", text):
        return {"ymd": (int(found[1] or found[4]), int(found[2] or found[5]), int(found[3] or 1))}
    if not re.fullmatch(r"[a-z0-9][a-z0-9 ,./'_-]*", text):
        return {}
    numbers, names = re.findall(r"\d+", text), re.findall(r"[a-z]+", text)
    if len(names) > 1 or (names and names[0] not in MONTHS) or any(len(n) not in (1, 2, 4) for n in numbers):
        return {}
    values, long = [int(n) for n in numbers], [len(n) == 4 for n in numbers]
    if names and len(values) == 1:
        return {"ymd": (values[0], MONTHS[names[0]], 1)}
    if names and len(values) == 2:
        if long[0]:
            return {"ymd": (values[0], MONTHS[names[0]], values[1])}
        return {"mdy" if text[0].isalpha() else "dmy": (values[1], MONTHS[names[0]], values[0])}
    if not names and len(values) == 2 and sum(long) == 1 and re.fullmatch(r"\d+ ?[-/ ] ?\d+", text):
        return {"ymd": (values[long.index(True)], values[long.index(False)], 1)}
    if names or len(values) != 3 or long[1] or "," in text:
        return {}
    a, b, c = values
    if long[0]:
        return {"ymd": (a, b, c)}
    either: dict[DateOrder, tuple[int, int, int]] = {"dmy": (c, b, a), "mdy": (c, a, b)}
    return either if long[2] else {**either, "ymd": (a, b, c)}


def _exists(year: int, month: int, day: int) -> bool:
    try:
        return datetime.date(year + 2000 if year < 100 else year, month, day).year in range(1000, 3000)
    except ValueError:
        return False


def parse_date(before: str, after: str = "") -> Date:
    """What stands before and after a clock with colons, or all of a text without one."""
    before, after = re.sub(r"(?<=\d)t$", "", _plain(before)), _plain(after)
    half, offset, clock = "", None, 0
    if found := _HALF.search(after) or _HALF.search(before):
        half, before, after = found[1], _HALF.sub("", before).strip(), _HALF.sub("", after).strip()
    # The end of an interval such as 01.01.2024 00:00 - 01.01.2024 00:15.
    after = re.sub(r"^- .*", "", after)
    if zone := _ZONE.search(after):
        offset = (60 * int(zone[2] or 0) + int(zone[3] or 0)) * (-1 if zone[1] == "-" else 1)
        after = _ZONE.sub(" ", after)
    text = f"{before} {_ZONE_NAME.sub(' ', after)}".strip()
    readings = _readings(text)
    if not readings and (found := _OTHER_CLOCK.fullmatch(text)):
        parsed = parse_clock((found[2] or found[4]).replace("-", ":"))
        if parsed is not None:
            readings, clock = _readings(found[1] or found[3]), parsed
    return Date({order: date for order, date in readings.items() if _exists(*date)}, clock, half, offset)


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


def later_by(ticks: np.ndarray, microseconds: np.ndarray) -> np.ndarray:
    valid = (ticks != NO_TIME) & (np.abs(microseconds) < 1e17)
    return np.where(valid, ticks + np.rint(np.where(valid, microseconds, 0)).astype(np.int64), NO_TIME)


def _evenness(ticks: np.ndarray, several_a_day: bool) -> float:
    """How full the calendar is between the first and last date, at the dates' own smallest step."""
    dates = np.unique(ticks[ticks != NO_TIME]).view("datetime64[us]").astype("datetime64[D]")
    if len(dates) < 2:
        return 1.0
    gaps = np.diff(dates.view(np.int64))
    if several_a_day:
        unit = 1
    elif gaps.min() >= 28:
        gaps = np.maximum(np.rint(gaps / 30.44), 1)
        unit = gaps.min()
    else:
        unit = gaps.min()
    evenness = len(gaps) * unit / gaps.sum()
    # Yearly readings on 17 March are much likelier to be a month of days with the year misplaced.
    odd_years = (dates[1] - dates[0]).astype(int) >= 365 and str(dates[0])[5:] not in ("01-01", "12-31")
    return float(evenness * (0.4 if odd_years else 1))


def _choose_order(
    candidates: dict[DateOrder, np.ndarray], several_a_day: bool, hint: DateOrder | None, example: str
) -> DateOrder:
    valid = {order: np.count_nonzero(ticks != NO_TIME) for order, ticks in candidates.items()}
    orders: list[DateOrder] = [order for order in candidates if valid[order] == max(valid.values())]
    if hint in orders:
        return hint
    evenness = {order: _evenness(candidates[order], several_a_day) for order in orders}
    orders = [order for order in orders if 2 * evenness[order] > max(evenness.values())]
    if all(np.array_equal(candidates[order], candidates[orders[0]]) for order in orders):
        return orders[0]
    choices = " or ".join(f"--date-order {order} ({ORDERS[order]})" for order in orders)
    raise InputError(f"Dates such as {example!r} fit more than one order equally well. Pass {choices}.")


def _iso_times(cells: Cells) -> Times | None:
    """Clean ISO times, at Arrow's speed."""
    try:
        cells[:100].cast(pa.timestamp("us"))
        cells = pc.if_else(pc.equal(cells, ""), None, cells) if pc.min(cells).as_py() == "" else cells
        ticks = np.asarray(cells.cast(pa.timestamp("us"))).view(np.int64)
    except pa.ArrowInvalid:
        return None
    return Times(ticks, "ISO 8601")


def parse_times(
    cells: Cells, order: DateOrder | None, hint: DateOrder | None = None, *, clock_elsewhere: bool = False
) -> Times:
    """Read a column of dates. `order` is the user's word; `hint` only settles a tie."""
    if times := _iso_times(cells):
        return times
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

    several_a_day = clock_elsewhere or np.ptp(np.nan_to_num(clocks)) > 2 * HOUR
    midnights, order = _midnights(texts, dates, order, hint, bool(several_a_day))
    offsets = np.array([date.offset for date in dates], dtype=np.float64)
    style = [ORDERS[order] if order else "dates"]
    style += ["AM/PM"] * any(date.half for date in dates) + ["UTC offsets"] * bool(np.isfinite(offsets).any())
    stated = offsets[index] if np.isfinite(offsets).any() else None
    return Times(later_by(midnights[index], clocks), ", ".join(style), order, stated)


def _midnights(
    texts: list[str], dates: list[Date], order: DateOrder | None, hint: DateOrder | None, several_a_day: bool
) -> tuple[np.ndarray, DateOrder | None]:
    """Each date under the order that suits the whole column, and that order if the digits needed one."""
    by_digits = [bool(re.match(r"\d\d?[-/. _]+\d\d?[-/. _]+\d", text)) for text in texts]

    def under(order: DateOrder) -> np.ndarray:
        parts = [
            date.readings.get(order) if open_ else next(iter(date.readings.values()), None)
            for date, open_ in zip(dates, by_digits, strict=True)
        ]
        return from_parts(*np.array([part or (np.nan,) * 3 for part in parts], dtype=np.float64).T)

    _refuse_without_years(texts)
    if not any(by_digits):
        return under("ymd"), None
    example = texts[by_digits.index(True)].split("\x01")[0].strip()
    order = order or _choose_order({each: under(each) for each in ORDERS}, several_a_day, hint, example)
    return under(order), order


def _refuse_without_years(texts: list[str]) -> None:
    """Jan-05 is January 2005 in a run of months, but not when Jan-06 follows it."""
    found = [re.fullmatch(r"(\d\d?)[ -]?([a-z]+)|([a-z]+)[ -]?(\d\d?)", _plain(text)) for text in texts]
    months = [match[2] or match[3] for match in found if match]
    if len(set(months)) > 1 and sum(map(str.__eq__, months, months[1:])) > len(texts) / 2:
        raise InputError(
            f"Dates such as {texts[0]!r} have no year. Add it, or pass --time none to take the rows in order."
        )
