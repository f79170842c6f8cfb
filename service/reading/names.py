"""Column names: finding the one a user means, and what a name says about its column."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from ...trainables.errors import InputError
from .table import Table, listed

_UNIT = re.compile(
    r"""[°º%‰].{0,8} | deg(ree)?s?\.?[ _]?(c|f|k|true|t|celsius|fahrenheit)? | celsius | fahrenheit
    | [a-zµμ]{1,6}[23²³]?/[a-zµμ0-9²³^/]{1,8} | [kmgµμ]?(w|wh|v|pa|hz|var) | [kcm]?m[23²³]? | k?g | m?l
    | [cfks] | hpa | m?bar | dbar | psi[ag]? | inhg | mmhg | ma | volts? | pp[mbt] | psu | [nf][tn]u | rfu
    | ft | feet | in | inch(es)? | mph | kph | kts? | knots | cfs | lux | sec(onds)? | met(er|re)s | percent
    | units? | counts? | usd | eur | gbp | [$€£]""",
    re.IGNORECASE | re.VERBOSE,
)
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
_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_FLAG = re.compile(
    r"^f |\b((quality )?flags?|qc( agg)?|qa|(final )?qf|qn|qartod|quality code|qualifiers?|status"
    r"|provisional)\b| cd$|^quality$"
)


@lru_cache(maxsize=8192)
def words(name: str) -> str:
    """A name as lower-case words: 'AirTemp_°C' is 'air temp c'."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"[^\W_]+|%", spaced.casefold()))


@lru_cache(maxsize=8192)
def bare(name: str) -> str:
    """The words of a name without what follows a comma or stands in brackets."""
    return words(_BRACKETED.sub(" ", name).split(",")[0])


@lru_cache(maxsize=8192)
def part_named(name: str) -> str | None:
    """'year' for a column called Year or YYYY, and so on."""
    return next((part for part, pattern in _PARTS.items() if re.fullmatch(pattern, bare(name))), None)


def is_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(text.strip("()[] ")))


def unit_in(name: str) -> str | None:
    """The unit in a name such as 'DO (mg/l)', 'Temp, °C (serial 1)' or 'Depth m'."""
    outside = _BRACKETED.sub(" ", name)
    parts = [*_BRACKETED.findall(name), *outside.split(",")[1:], *outside.split()[:0:-1]]
    return next((part.strip() for part in parts if is_unit(part)), None)


def is_flag(name: str) -> bool:
    return bool(_FLAG.search(bare(name)))


def flags_of(name: str, names: Iterable[str]) -> list[str]:
    """The columns that hold a measurement's quality flags: F_Temp or Temp_QC for Temp."""
    flags = (other for other in names if other != name and is_flag(other))
    return [flag for flag in flags if _FLAG.sub("", bare(flag)).split() == bare(name).split()]


def _squeezed(name: str) -> str:
    return words(name).replace(" ", "")


def same_names(wanted: str, names: Sequence[str]) -> list[str]:
    """The names that equal `wanted`, or else differ from it only in case, spaces and punctuation."""
    if wanted in names:
        return [wanted]
    for key in (lambda name: "".join(name.casefold().split()), _squeezed):
        if key(wanted) and (found := [name for name in names if key(name) == key(wanted)]):
            return found
    return []


def find_column(wanted: str, table: Table, option: str) -> str:
    """The one column that a user means by a whole name, a part of it or words of its description."""
    key, names = _squeezed(wanted), list(table.columns)
    found = same_names(wanted, names) or table.called(wanted)
    about = {name: " ".join(table.aliases.get(name, ())[-1:]) for name in names}
    if key and not found:
        found = (
            [name for name in names if bare(name).replace(" ", "") == key]
            or [name for name in names if f" {words(wanted)} " in f" {words(name)} "]
            or [name for name in names if len(key) > 2 and key in _squeezed(name)]
            or [name for name in names if set(words(wanted).split()) <= set(words(about[name]).split())]
        )
        # A flag usually repeats its measurement's name.
        found = [name for name in found if not is_flag(name)] or found
    if len(found) == 1:
        return found[0]
    if found:
        found = [f"{name}: {about[name]}" if " " in about[name] else name for name in found]
        raise InputError(f"{option} {wanted!r} fits several columns: {listed(found)}. Give one of these.")
    raise InputError(f"{option} {wanted!r} is not a column. {nearest(wanted, names)}")


def nearest(wanted: str, names: Sequence[str]) -> str:
    def likeness(name: str) -> float:
        return max(SequenceMatcher(None, words(wanted), form(name)).ratio() for form in (words, bare))

    return f"The nearest names are {listed(sorted(names, key=likeness, reverse=True), most=8)}."
