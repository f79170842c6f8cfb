"""From cells to numbers: decimal marks, grouping, signs, currencies, units and footnote marks."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .table import Cells, is_text, pc

_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_CURRENCY = r"(?:(?:US|R|A|C)?\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF)"
_NUMBER = re.compile(
    rf"""(?P<limit>[<>≤≥]=?)?\s* (?P<before>[-+(]?\s*{_CURRENCY}?\s*[-+(]?)\s*
    (?P<digits>\d{{1,3}}(?:[ '’_]\d{{3}})+(?:[.,]\d+)? | \d[\d.,]* | [.,]\d+) (?P<exponent>[eE][-+]?\d+)?
    \s*(?P<unit>(?:[^\W\d]|[°%‰$€£¥])(?:[^\W\d]|[°%/^. ]|[23](?=/)){{0,10}}[23]?)? (?P<after>[-)]?)
    \s*(?:[*\#†‡]{{1,3}} | \[\w\] | \([a-z]\))?  # a footnote mark""",
    re.VERBOSE,
)
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])(?:\d{2,3}\1)*\d{3}")
_OTHER = {".": ",", ",": "."}
_DASHES = str.maketrans("−–—", "---")


class Spelling(NamedTuple):
    """A number as written. `mark` is its decimal mark: '' if it has none, '?' if it could be either."""

    digits: str
    mark: str
    exponent: str
    negative: bool
    unit: str
    limit: bool

    def value(self, column_mark: str) -> float:
        mark = column_mark if self.mark == "?" else self.mark or "."
        number = float(self.digits.replace(_OTHER[mark], "").replace(mark, ".") + self.exponent)
        return -number if self.negative else number


def spelling(text: str) -> Spelling | None:
    if not text.isascii():
        # A raised digit after a number is a footnote mark too.
        text = unicodedata.normalize("NFKC", re.sub(r"(?<=\d)[¹²³⁴-⁹]$", "", text)).translate(_DASHES)
    found = _NUMBER.fullmatch(_TRUTH.get(text.lower(), text))
    if not found or ("(" in found["before"]) != (found["after"] == ")"):
        return None
    digits = re.sub(r"[ '’_]", "", found["digits"])
    marks = re.sub(r"\d", "", digits)
    if len(marks) <= 1:
        mark = "?" if _EITHER.fullmatch(digits) and not found["exponent"] else marks
    elif _GROUPED.fullmatch(digits):
        mark = _OTHER[marks[0]]
    elif marks[-1] != marks[0] and _GROUPED.fullmatch(digits.rpartition(marks[-1])[0]):
        mark = marks[-1]
    else:
        return None
    negative = "-" in found["before"] or bool(found["after"])
    unit = (found["unit"] or "").strip()
    return Spelling(digits, mark, found["exponent"] or "", negative, unit, bool(found["limit"]))


def unitless(text: str) -> float | None:
    found = spelling(text)
    return found.value(".") if found and not found.unit and abs(found.value(".")) < 1e20 else None


def plain_numbers(cells: Cells) -> np.ndarray | None:
    """A column that needs no interpreting, at Arrow's speed; None if it has anything else."""
    try:
        if is_text(cells):
            cells = pc.ascii_trim_whitespace(cells)
            blank = pc.is_in(cells, value_set=pa.array(["", "NA", "N/A", "null"]))
            cells = pc.if_else(blank, None, cells) if pc.any(blank).as_py() else cells
            # A failing cast is slow on every cell, so try a few first.
            cells[:100].cast(pa.float64())
        return np.asarray(cells.cast(pa.float64(), safe=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
