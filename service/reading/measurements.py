"""The readings of each column, with codes for 'no reading' taken out."""

from collections.abc import Iterable

import numpy as np

from ...trainables.errors import InputError
from ...trainables.layout import Parsing, counted
from .features import reason_in_name
from .names import unit_in
from .numbers import NumberReader, Numbers, UnreadableError, spelling
from .options import DecimalMark
from .sentinels import find_codes, is_code
from .table import Table, sample


class Measurements:
    """Reads a column when it is first asked for, so that one nobody needs cannot cause an error."""

    def __init__(
        self, table: Table, rows: np.ndarray, parsing: Parsing, decimal: DecimalMark | None, history: bool
    ) -> None:
        self._table, self._parsing, self._history = table, parsing, history
        self._reader = NumberReader(table, rows, parsing, decimal, history)
        self._read: dict[str, Numbers] = {}

    def __getitem__(self, name: str) -> Numbers:
        if name not in self._read:
            self._read[name] = self._without_codes(name, self._reader.read(name))
        return self._read[name]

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
