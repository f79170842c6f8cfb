"""The readings of each column, without the codes for 'no reading' and the values that a flag rejects."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...trainables.errors import InputError
from ...trainables.layout import Parsing, counted
from . import limits
from .names import bare, flags_of, unit_in
from .numbers import Spelling, plain_numbers, spelling
from .options import DecimalMark
from .sentinels import find_codes, is_code
from .table import BLANKS, Table, distinct, is_text, listed

_MARKS: dict[str, DecimalMark] = {".": "point", ",": "comma"}
# By the name of a flag column, the flags that reject a value; merely suspect values stay. After the words
# come NERRS's flags, those of QARTOD and Argo, and NEON's.
_REJECTIONS = {
    "": r"(rej(ect(ed)?)?|bad|invalid|fail(ed)?|erroneous)\b|<-\d>",
    "^f ": r"-[1-5]\b",
    r"\b(qc|qartod)\b": "4$",
    "final qf$": "1$",
}


class UnreadableError(InputError):
    """A column holds something other than numbers."""


@dataclass
class Numbers:
    """A column as numbers, with what it took to read it."""

    values: np.ndarray
    mark: DecimalMark | None = None
    unit: str | None = None
    # The numbers that stood for 'no reading'.
    codes: tuple[float, ...] = ()
    notes: list[str] = field(default_factory=list)
    # The rows that held a code or a rejected value, if any did.
    rejected: np.ndarray | None = None

    def leave_out(self, rows: np.ndarray, why: str) -> None:
        if count := np.count_nonzero(rows):
            self.values = np.where(rows, np.nan, self.values)
            self.rejected = rows if self.rejected is None else self.rejected | rows
            self.notes.append(f"{why} in {counted(count, 'row')}.")


@dataclass
class Measurements:
    """Reads a column when it is first asked for, so that one nobody needs cannot cause an error."""

    table: Table
    # The rows that hold data.
    rows: np.ndarray
    parsing: Parsing
    decimal: DecimalMark | None
    # A history is too short to show what is usual. In it, a column of only words is a sensor that is out.
    history: bool
    _read: dict[str, Numbers] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Numbers:
        if name in self._read:
            return self._read[name]
        column = self._plain(name) or self._interpret(name)
        for flag in flags_of(name, self.table.columns):
            rejects = "|".join(cells for named, cells in _REJECTIONS.items() if re.search(named, bare(flag)))
            texts, index = distinct(self.table.columns[flag], self.rows)
            rejected = np.array([bool(re.match(rejects, text, re.IGNORECASE)) for text in texts])[index]
            column.leave_out(rejected & ~np.isnan(column.values), f"{name}: rejected by {flag!r}")
        given = [*self.parsing.codes.get(name, ()), *_numbers(self.parsing.missing)]
        rest = column.values[~is_code(column.values, given)] if given else column.values
        column.codes = (*given, *find_codes(rest, _numbers(self.parsing.not_missing), only_loud=self.history))
        for code in (*column.codes, np.inf):
            found = np.isinf(column.values) if code == np.inf else is_code(column.values, [code])
            column.leave_out(found, f"{name}: {code:.10g} taken as 'no reading'")
        return self._read.setdefault(name, column)

    def holds_numbers(self, name: str) -> bool:
        if not is_text(self.table.columns[name]):
            return not pa.types.is_temporal(self.table.columns[name].type)
        texts = [text for text in self.table.sample(name) if re.search(r"\d", text) or spelling(text)]
        return sum(spelling(text) is not None for text in texts) > len(texts) / 2

    def unit(self, name: str) -> str | None:
        return self.table.units.get(name) or unit_in(name) or self[name].unit

    def _plain(self, name: str) -> Numbers | None:
        cells = self.table.columns[name]
        if (values := plain_numbers(cells)) is None:
            return None
        # Points that the column does not show to be decimal marks may group thousands.
        unsettled = is_text(cells) and "." not in self._marks_in(name)
        if unsettled and ("." in "".join(self.table.sample(name)) or np.any(values > np.floor(values))):
            return None
        values = values if len(values) == len(self.rows) else values[self.rows]
        return Numbers(values, "point" if self.table.separator else None)

    def _interpret(self, name: str) -> Numbers:
        texts, index = distinct(self.table.columns[name], self.rows)
        counts = np.bincount(index, minlength=len(texts))
        blanks = {*BLANKS, *map(str.lower, self.parsing.missing)}
        filled = [at for at, text in enumerate(texts) if text.lower() not in blanks]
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
        if wordy or limits.too_many(counts[garbled].sum(), len(index)):
            raise UnreadableError(
                f"Column {name!r} has {counted(counts[garbled or unread].sum(), 'cell')} that cannot be read "
                f"as numbers, such as {example((garbled or unread)[0])}. Choose another column, correct "
                "the cells, or pass --missing with each text that means 'no reading'."
            )
        either = next((at for at, found in spelled.items() if found.mark == "?"), -1)
        if (mark := self._decimal_mark(name, list(spelled.values()))) is None:
            raise InputError(
                f"{example(either)} could be {spelled[either].value(',')!r} (pass --decimal comma) or "
                f"{spelled[either].value('.')!r} (pass --decimal point), and the file does not show which."
            )
        values = np.full(len(texts), np.nan)
        values[list(spelled)] = [found.value(mark) for found in spelled.values()]
        notes, censored = [], [at for at in spelled if spelled[at].limit]
        treated = {"left missing, being text": unread, "taken at their detection limit": censored}
        for how, cells in treated.items():
            if cells:
                examples = listed([texts[at][:20] for at in cells], most=3)
                notes.append(f"{name}: {counted(counts[cells].sum(), 'cell')} {how} ({examples}).")
        if either >= 0 and (mark not in spelled[either].digits or not self._file_marks):
            notes.append(f"{name}: read {texts[either]!r} as {values[either]:g}; --decimal changes that.")
        return Numbers(values[index], _MARKS[mark], unit or None, notes=notes)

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
            return None if hundreds and written == self._file_marks else min(self._file_marks)
        if written == {","}:
            return "." if hundreds else None
        return None if hundreds or self.table.separator == "semicolon" else "."

    def _marks_in(self, name: str) -> set[str]:
        return {found.mark for text in self.table.sample(name) if (found := spelling(text))} & {".", ","}

    @cached_property
    def _file_marks(self) -> set[str]:
        texts = [name for name, cells in self.table.columns.items() if is_text(cells)]
        return {mark for name in texts if self.holds_numbers(name) for mark in self._marks_in(name)}

    def split_categories(self, name: str, ahead: np.ndarray) -> tuple[str, ...]:
        """Give each category of a known column of text a column of 0 and 1, `name=category`; list them.

        In the rows `ahead`, which are to be forecast, a category that training did not see is an error.
        """
        categories = self.parsing.categories.get(name, ())
        if not categories and (self.history or not is_text(self.table.columns[name])):
            return ()
        written, index = distinct(self.table.columns[name], self.rows)
        blanks = {*BLANKS, *map(str.casefold, self.parsing.missing)} - {"none"}
        texts = [unicodedata.normalize("NFC", text.casefold()) for text in written]
        texts = ["" if text in blanks else text for text in texts]
        if not self.history:
            categories = tuple(sorted(set(texts)))
            worded = sum(text not in BLANKS and not spelling(text) for text in categories)
            # Some words among many numbers are missing readings; 0, a, b are categories.
            if worded < max(1, sum(bool(spelling(text)) and not text.isalpha() for text in categories)):
                return ()
            if len(categories) > limits.MAX_CATEGORIES:
                raise InputError(
                    f"--known {name!r} has {len(categories):,} categories, and the limit is "
                    f"{limits.MAX_CATEGORIES}. Group them, or give the column as numbers."
                )
        codes = np.array([categories.index(text) if text in categories else np.nan for text in texts])[index]
        if (new := np.isnan(codes) & np.array(texts, dtype=bool)[index]).any():
            cell = self.table.describe_cell(name, self.rows[np.argmax(new * (1 + ahead))])
            problem = f"The model was not trained on the category {cell}"
            if ahead[new].any():
                raise InputError(f"{problem}. Use one of {listed(categories)}, or train on data that has it.")
            self.table.notes.append(f"{problem}: left missing.")
        for at, category in enumerate(categories):
            self._read[f"{name}={category}"] = Numbers(np.where(np.isnan(codes), np.nan, codes == at))
        return categories


def _numbers(texts: Iterable[str]) -> list[float]:
    return [found.value(".") for text in texts if (found := spelling(text)) and not found.unit]
