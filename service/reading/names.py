"""Column names: finding the one a user means, and what a name says about its column."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from ...trainables.errors import InputError
from .table import listed

_UNIT = re.compile(
    r"""[°º%‰].{0,8} | deg(ree)?s?\.?[ _]?(c|f|k|true|t|celsius|fahrenheit)? | celsius | fahrenheit
    | [a-zµμ]{1,6}[23²³]?/[a-zµμ0-9²³^/]{1,8} | [kmgµμ]?(w|wh|v|pa|hz|var) | [kcm]?m[23²³]? | k?g | m?l
    | [cfks] | hpa | m?bar | dbar | psi[ag]? | inhg | mmhg | ma | volts? | pp[mbt] | psu | [nf][tn]u | rfu
    | ft | feet | in | inch(es)? | mph | kph | kts? | knots | cfs | lux | sec(onds)? | met(er|re)s | percent
    | units? | counts? | usd | eur | gbp | [$€£]""",
    re.IGNORECASE | re.VERBOSE,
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


def find_column(wanted: str, names: Sequence[str], option: str) -> str:
    """The one column that a user means by a whole name or a part of it."""
    key = _squeezed(wanted)
    found = same_names(wanted, names)
    if key and not found:
        found = (
            [name for name in names if bare(name).replace(" ", "") == key]
            or [name for name in names if f" {words(wanted)} " in f" {words(name)} "]
            or [name for name in names if len(key) > 2 and key in _squeezed(name)]
        )
        # A flag usually repeats its measurement's name.
        found = [name for name in found if not is_flag(name)] or found
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{option} {wanted!r} fits several columns: {listed(found)}. Give one of these.")
    raise InputError(f"{option} {wanted!r} is not a column. {nearest(wanted, names)}")


def nearest(wanted: str, names: Sequence[str]) -> str:
    def likeness(name: str) -> float:
        return max(
            difflib.SequenceMatcher(None, words(wanted), form).ratio() for form in (words(name), bare(name))
        )

    return f"The nearest names are {listed(sorted(names, key=likeness, reverse=True), most=8)}."
