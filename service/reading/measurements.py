"""The readings of each column, without the codes for 'no reading' and the values that a flag rejects."""

import re
from collections.abc import Iterable

import numpy as np

from ...trainables.errors import InputError
from ...trainables.layout import Parsing, counted
from .features import reason_in_name
from .names import bare, flags_of, unit_in
from .numbers import BLANKS, NumberReader, Numbers, UnreadableError, spelling
from .options import DecimalMark
from .sentinels import find_codes, is_code
from .table import Table, convert, distinct, listed, sample

# Each category of a known column is an input of the model, so a column of free text must not pass for one.
MAX_CATEGORIES = 50
# By the name of a flag column, the flags that reject a value. Merely suspect values stay.
_REJECTIONS = {
    "": r"<-\d>|(rej(ect(ed)?)?|bad|invalid|fail(ed)?|erroneous)\b",
    # NERRS without its brackets
    "^f ": r"-[1-5]\b",
    # QARTOD, Argo and OceanSITES
    r"\b(qc|qartod)\b": r"4$",
    # NEON
    "final qf$": r"1$",
}


class Measurements:
    """Reads a column when it is first asked for, so that one nobody needs cannot cause an error."""

    def __init__(
        self, table: Table, rows: np.ndarray, parsing: Parsing, decimal: DecimalMark | None, history: bool
    ) -> None:
        self._table, self._rows, self._parsing, self._history = table, rows, parsing, history
        self._reader = NumberReader(table, rows, parsing, decimal, history)
        self._read: dict[str, Numbers] = {}

    def __getitem__(self, name: str) -> Numbers:
        if name not in self._read:
            self._read[name] = self._without_codes(
                name, self._without_rejected(name, self._reader.read(name))
            )
        return self._read[name]

    def _without_rejected(self, name: str, column: Numbers) -> Numbers:
        for flag in flags_of(name, self._table.columns):
            rejects = "|".join(cells for named, cells in _REJECTIONS.items() if re.search(named, bare(flag)))
            matches = re.compile(rejects, re.IGNORECASE).match
            rejected = convert(self._table.columns[flag], lambda text, test=matches: bool(test(text)))
            rejected = (rejected[self._rows] > 0) & ~np.isnan(column.values)
            if count := np.count_nonzero(rejected):
                column.values = np.where(rejected, np.nan, column.values)
                column.notes.append(f"{name}: {counted(count, 'value')} rejected by {flag!r} left missing.")
        return column

    def split_categories(self, name: str, ahead: np.ndarray) -> tuple[str, ...]:
        """Give each category of a known column of text a column of 0 and 1, `name=category`; list them.

        In the rows `ahead`, which are to be forecast, a category that training did not see is an error.
        """
        categories = self._parsing.categories.get(name, ())
        if self._history and not categories:
            return ()
        texts, index = distinct(self._table.columns[name])
        index = index[self._rows]
        blanks = {*BLANKS, *map(str.casefold, self._parsing.missing)} - {"none"}
        texts = ["" if text.casefold() in blanks else text.casefold() for text in texts]
        if not self._history:
            categories = tuple(sorted({texts[at] for at in np.unique(index)}))
            worded = sum(bool(text) and text != "none" and not spelling(text) for text in categories)
            # Some words among many numbers are missing readings; 0, a, b are categories.
            if worded < max(1, sum(bool(spelling(text)) and not text.isalpha() for text in categories)):
                return ()
            if len(categories) > MAX_CATEGORIES:
                raise InputError(
                    f"--known {name!r} has {len(categories):,} categories, and the limit is "
                    f"{MAX_CATEGORIES}. Group them, or give the column as numbers."
                )
        position = {category: at for at, category in enumerate(categories)}
        codes = np.array([position.get(text, np.nan) for text in texts])[index]
        if len(new := np.flatnonzero(np.isnan(codes) & ahead & np.array(list(map(bool, texts)))[index])):
            cell = self._table.describe_cell(name, int(self._rows[new[0]]))
            raise InputError(
                f"The model was not trained on the category {cell}. "
                f"Use one of {listed(categories)}, or train on data that has it."
            )
        for at, category in enumerate(categories):
            self._read[f"{name}={category}"] = Numbers(np.where(np.isnan(codes), np.nan, codes == at))
        return categories

    def _without_codes(self, name: str, column: Numbers) -> Numbers:
        values, parsing = column.values, self._parsing
        given = [*parsing.codes.get(name, ()), *_numbers(parsing.missing)]
        # A short history cannot show what is usual, so it is searched only for unmistakable codes.
        rest = values[~is_code(values, given)] if given else values
        codes = [*given, *find_codes(rest, _numbers(parsing.not_missing), only_loud=self._history)]
        for code in (*codes, np.inf):
            found = np.isinf(values) if code == np.inf else is_code(values, [code])
            if count := np.count_nonzero(found):
                column.values = np.where(found, np.nan, column.values)
                column.notes.append(f"{name}: {code:.10g} taken as 'no reading' in {counted(count, 'row')}.")
        column.codes = tuple(codes)
        return column

    def reason_against(self, name: str) -> str | None:
        """Why a column's name or cells show it to be no measurement."""
        if reason := reason_in_name(name):
            return reason
        if not self._reader.holds_numbers(name):
            return "not numbers" if sample(self._table.columns[name]) else "empty"
        try:
            self[name]
        except UnreadableError:
            return "not numbers"
        return None

    def is_readable(self, name: str) -> bool:
        try:
            return self._reader.holds_numbers(name) and self[name] is not None
        except InputError:
            return False

    def unit(self, name: str) -> str | None:
        in_cells = self._read[name].unit if name in self._read else None
        return self._table.units.get(name) or unit_in(name) or in_cells

    def notes(self, names: Iterable[str]) -> list[str]:
        columns = {name: self[name] for name in names}
        notes = [note for column in columns.values() for note in column.notes]
        commas = any(column.mark == "comma" for column in columns.values())
        return ["Read commas as decimal marks."] * commas + notes


def _numbers(texts: Iterable[str]) -> list[float]:
    return [found.value(".") for text in texts if (found := spelling(text)) and not found.unit]
