"""From a path, a storage URI or a DataFrame to a table. A file's first bytes say what it is, not its name."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import charset_normalizer
import numpy as np
import pyarrow as pa

from ...trainables.errors import InputError
from . import limits
from .delimited import NO_TABLE, read_delimited
from .names import is_flag
from .sections import align_sections
from .table import Cells, Table, build_table, listed
from .workbook import as_text, read_workbook

if TYPE_CHECKING:
    import pandas as pd

_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_ZIP, _OLD_WORKBOOK, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def read_file(source: str | Path, sheet: str | None, wanted: str | None) -> Table:
    """`sheet` and the `wanted` column choose among the tables of a workbook."""
    try:
        data = _unpack(_fetch(source))
        if data.startswith((_ZIP, _OLD_WORKBOOK)):
            return align_sections(read_workbook(data, sheet, wanted))
        if data.startswith(_PARQUET):
            return _read_parquet(data)
    except FileNotFoundError:
        raise InputError(f"There is no file {str(source)!r}. Check the path.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {str(source)!r}: {error}. Check that it is a complete file that you may read."
        ) from None
    if not data:
        raise InputError(f"{str(source)!r} is empty. Export the data again.")
    data = data if data.isascii() else _as_utf8(data)
    # Loggers that lose power leave runs of zero bytes.
    return align_sections(read_delimited(data.replace(b"\0", b"")))


def _as_utf8(data: bytes) -> bytes:
    # The library's threshold and ranking are made for prose: they reject symbols and put 'âˆ’5' above '−5'.
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=10)
    text = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if text is None:
        raise InputError(f"{NO_TABLE} Text must be in UTF-8, UTF-16 or Windows-1252.")
    return str(text).encode()


def _fetch(source: str | Path) -> bytes:
    if "://" not in str(source):
        path = Path(source).expanduser()
        limits.check_bytes(path.stat().st_size)
        return path.read_bytes()
    from pyarrow.fs import FileSystem  # pyright: ignore[reportPrivateImportUsage]

    filesystem, path = FileSystem.from_uri(str(source))
    with filesystem.open_input_file(path) as file:
        limits.check_bytes(file.size())
        return file.read()


def _unpack(data: bytes) -> bytes:
    for magic, module in _COMPRESSIONS.items():
        if data.startswith(magic):
            with module.open(io.BytesIO(data)) as stream:
                # Seeking measures the contents without keeping them.
                limits.check_bytes(stream.seek(limits.MAX_BYTES + 1))
            data = module.decompress(data)
    if not data.startswith(_ZIP):
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if {"[Content_Types].xml", "mimetype"} & set(names):
            return data
        if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
            raise InputError(
                f"The archive holds {listed(names)}. Unpack it, and pass the file with the data."
            )
        return archive.read(names[0])


def _read_parquet(data: bytes) -> Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
    about = file.metadata
    limits.check_shape(about.num_rows, about.num_columns)
    limits.check_bytes(sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups)))
    stored = file.read()
    names = ["index" if name == "__index_level_0__" else name for name in stored.column_names]
    return build_table(names, [_simple(cells) for cells in stored.columns])


def _simple(cells: Cells) -> Cells:
    """Any Arrow column as numbers, timestamps or text."""
    kind, types = cells.type, pa.types
    if types.is_dictionary(kind):
        return _simple(cells.cast(kind.value_type))
    simple = (types.is_floating, types.is_integer, types.is_timestamp, types.is_date, types.is_string)
    if any(test(kind) for test in simple) or types.is_large_string(kind):
        return cells
    if types.is_decimal(kind) or types.is_boolean(kind) or types.is_null(kind):
        return cells.cast(pa.float64())
    return pa.array(["" if cell is None else as_text(cell) for cell in cells.to_pylist()], pa.string())


def read_frame(frame: "pd.DataFrame", only: Collection[str] = ()) -> Table:
    """A named or dated index counts as columns. If it has all of `only`, just those and flags are read."""
    import pandas as pd

    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The data is a {type(frame).__name__}. Pass a path, a URI or a pandas DataFrame.")
    limits.check_shape(*frame.shape)
    columns: list[tuple[str, Any]] = []
    for level, name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        if name not in frame.columns and (name is not None or not pd.api.types.is_numeric_dtype(index)):
            columns.append((str(name or ("index" if "time" in frame.columns else "time")), index))
    for name, values in frame.items():
        columns.append((" ".join(map(str, name)) if isinstance(name, tuple) else str(name), values))
    if only and set(only) <= {name for name, _ in columns}:
        columns = [(name, values) for name, values in columns if name in only or is_flag(name)]

    def as_cells(values: Any) -> Cells:
        if isinstance(values.dtype, pd.PeriodDtype):
            values = pd.PeriodIndex(values).to_timestamp()
        try:
            plain = isinstance(values.dtype, np.dtype)
            return _simple(pa.array(values.to_numpy() if plain else values, from_pandas=True))
        except (pa.ArrowException, TypeError, OverflowError):
            return pa.array(["" if pd.isna(cell) is True else as_text(cell) for cell in values], pa.string())

    return build_table([name for name, _ in columns], [as_cells(values) for _, values in columns])
