"""From cells to numbers: decimal marks, grouping, signs, currencies, units and words for 'missing'."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...trainables.errors import InputError
from ...trainables.layout import Parsing, counted
from .options import DecimalMark
from .table import Cells, Table, distinct, is_text, listed, pc, sample

BLANKS = ("", "na", "n/a", "nan", "null", "none", "nil", "missing", "#n/a", "-", "--", "---", "?", ".")
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_CURRENCY = r"(?:(?:US|R|A|C)?\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF)"
_NUMBER = re.compile(
    rf"""(?P<limit>[<>≤≥]=?)?\s* (?P<before>[-+(]?\s*{_CURRENCY}?\s*[-+(]?)\s*
    (?P<digits>\d{{1,3}}(?:[ '’_]\d{{3}})+(?:[.,]\d+)? | \d[\d.,]* | [.,]\d+) (?P<exponent>[eE][-+]?\d+)?
    \s*(?P<unit>(?:[^\W\d]|[°%‰$€£¥])(?:[^\W\d]|[°%/^. ]|[23](?=/)){{0,10}}[23]?)? (?P<after>[-)]?) [*†]?""",
    re.VERBOSE,
)
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])(?:\d{2,3}\1)*\d{3}")
_MARKS: dict[str, DecimalMark] = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
_DASHES = str.maketrans("−–—", "---")
# Above this share of cells with digits that are no number, the reader has misunderstood the column.
UNREADABLE_SHARE = 0.02


class UnreadableError(InputError):
    """A column holds something other than numbers."""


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
        text = unicodedata.normalize("NFKC", text).translate(_DASHES)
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


@dataclass
class Numbers:
    """A column as numbers, with what it took to read it."""

    values: np.ndarray
    mark: DecimalMark | None = None
    unit: str | None = None
    # The numbers that stood for 'no reading'.
    codes: tuple[float, ...] = ()
    notes: list[str] = field(default_factory=list)


@dataclass
class NumberReader:
    """Reads the columns of one table. Where a column leaves its decimal mark open, the others may not."""

    table: Table
    # The rows that hold data.
    rows: np.ndarray
    parsing: Parsing
    decimal: DecimalMark | None
    # In a short history, a column of nothing but words is a sensor that was out.
    history: bool

    def holds_numbers(self, name: str) -> bool:
        cells = self.table.columns[name]
        if not is_text(cells):
            return not pa.types.is_temporal(cells.type)
        texts = [text for text in self._samples[name] if text.lower() in _TRUTH or re.search(r"\d", text)]
        readable = sum(spelling(text) is not None for text in texts)
        return readable > len(texts) / 2

    def read(self, name: str) -> Numbers:
        cells = self.table.columns[name]
        values = plain_numbers(cells)
        if values is not None and not (is_text(cells) and self._points_may_group(name, values)):
            values = values if len(values) == len(self.rows) else values[self.rows]
            return Numbers(values, "point" if self.table.separator else None)
        return self._interpret(name)

    def _points_may_group(self, name: str, values: np.ndarray) -> bool:
        if "." in self._marks_in(name):
            return False
        return any("." in text for text in self._samples[name]) or bool(np.any(values > np.floor(values)))

    def _interpret(self, name: str) -> Numbers:
        texts, index = distinct(self.table.columns[name])
        index = index[self.rows]
        counts = np.bincount(index, minlength=len(texts))
        blanks = {*BLANKS, *(word.lower() for word in self.parsing.missing)}
        filled = [int(at) for at in np.flatnonzero(counts) if texts[at].lower() not in blanks]
        spelled = {at: found for at in filled if (found := spelling(texts[at]))}

        # A suffix is a unit only if it is the column's usual one: 1.2k among plain numbers is not 1.2.
        units: Counter[str] = Counter()
        for at, found in spelled.items():
            units[found.unit] += counts[at]
        unit = max(units, key=units.__getitem__, default="")
        spelled = {at: found for at, found in spelled.items() if found.unit in ("", unit)}

        def example(at: int) -> str:
            return self.table.describe_cell(name, self.rows[np.argmax(index == at)])

        unread = [at for at in filled if at not in spelled]
        garbled = [at for at in unread if re.search(r"\d", texts[at])]
        wordy = unread and not spelled and not self.history
        if wordy or counts[garbled].sum() > max(2, UNREADABLE_SHARE * len(index)):
            raise UnreadableError(
                f"Column {name!r} has {counted(counts[garbled or unread].sum(), 'cell')} that cannot be read "
                f"as numbers, such as {example((garbled or unread)[0])}. Choose another column, correct "
                "the cells, or pass --missing with each text that means 'no reading'."
            )
        mark = self._decimal_mark(name, list(spelled.values()))
        if mark is None:
            at = next(at for at, found in spelled.items() if found.mark == "?")
            raise InputError(
                f"{example(at)} could be {spelled[at].value(',')!r} or {spelled[at].value('.')!r}, and the "
                "file does not show which. Pass --decimal comma for the first or --decimal point for the "
                "second."
            )
        values = np.full(len(texts), np.nan)
        values[list(spelled)] = [found.value(mark) for found in spelled.values()]
        numbers = Numbers(values[index], _MARKS[mark], unit or None)
        if unread:
            numbers.notes.append(
                f"{name}: {counted(counts[unread].sum(), 'cell')} with text instead of a number "
                f"({listed([texts[at][:20] for at in unread], most=3)}) left missing."
            )
        if limits := [at for at, found in spelled.items() if found.limit]:
            numbers.notes.append(
                f"{name}: {counted(counts[limits].sum(), 'reading')} beyond a detection limit, such as "
                f"{texts[limits[0]]!r}, taken at that limit."
            )
        either = next((at for at, found in spelled.items() if found.mark == "?"), None)
        if either is not None and (mark not in spelled[either].digits or not self._file_marks):
            numbers.notes.append(
                f"{name}: read {texts[either]!r} as {values[either]:g}; --decimal changes that."
            )
        return numbers

    def _decimal_mark(self, name: str, spelled: list[Spelling]) -> str | None:
        """The mark by which to read numbers such as 1,234; None if nothing settles it."""
        votes = Counter(found.mark for found in spelled)
        own = max(".,", key=votes.__getitem__)
        if not votes["?"]:
            return own
        if self.decimal:
            return "." if self.decimal == "point" else ","
        # One slip of the finger must not multiply a whole column by a thousand.
        written = {found.digits[-4] for found in spelled if found.mark == "?"}
        if votes[own] and (written == {own} or votes[own] >= 0.05 * votes["?"]):
            return own
        stored = self.parsing.decimals.get(name)
        if stored and self.parsing.separator == self.table.separator:
            return "." if stored == "point" else ","
        if votes[own] or len(written) > 1:
            return None
        # 987 beside 1,023 suggests thousands: a column of three decimals would have 987,000.
        hundreds = sum(not found.mark and len(found.digits) == 3 for found in spelled) >= 3
        if len(self._file_marks) == 1:
            mark = next(iter(self._file_marks))
            return None if hundreds and written == {mark} else mark
        if written == {","}:
            return "." if hundreds else None
        return None if hundreds or self.table.separator == "semicolon" else "."

    @cached_property
    def _samples(self) -> dict[str, list[str]]:
        return {name: sample(cells) for name, cells in self.table.columns.items() if is_text(cells)}

    def _marks_in(self, name: str) -> set[str]:
        return {found.mark for text in self._samples[name] if (found := spelling(text))} & {".", ","}

    @cached_property
    def _file_marks(self) -> set[str]:
        return {mark for name in self._samples if self.holds_numbers(name) for mark in self._marks_in(name)}
