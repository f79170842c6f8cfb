"""From a path, a storage URI or a DataFrame to a table. A file's first bytes say what it is, not its name."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from contextlib import suppress
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...trainables.errors import InputError
from ...trainables.layout import Parsing
from . import limits, usgs
from .delimited import read_delimited
from .table import Cells, Table, build_table, listed
from .workbook import as_text, read_workbook

Source = str | Path | pd.DataFrame
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_ZIP, _OLD_WORKBOOK, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
# Western, Japanese and Chinese Windows. A row of names is too little text to choose among more.
_CODE_PAGES = ["cp1252", "cp932", "gb18030"]


def read_table(source: Source, parsing: Parsing, target: str | None, encoding: str | None = None) -> Table:
    """`target` chooses among a workbook's sheets."""
    if not isinstance(source, str | Path):
        return _read_frame(source)
    # A URI may hold keys before its host or in its query, and a library's error may quote any part of it.
    shown = re.sub(r"(?s)(://)(?:.*@)?([^?#]*).*", r"\1\2", str(source))
    try:
        data = _unpack(_fetch(source))
        if data.startswith((_ZIP, _OLD_WORKBOOK)):
            return read_workbook(data, parsing, target)
        if data.startswith(_PARQUET):
            return _read_parquet(data)
        # Loggers that lose power leave runs of zero bytes.
        data = _as_utf8(data, encoding, parsing.encoding).replace(b"\0", b"")
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"There is no file {shown!r}. Check the path.") from None
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot decode {shown!r}: {error}. Pass --encoding with its encoding.") from None
    except (OSError, ValueError, ImportError, pa.ArrowException, *_DAMAGED) as error:
        cause = error if shown == str(source) else type(error).__name__
        raise InputError(
            f"Cannot read {shown!r}: {cause}. Is it a complete file that you may read?"
        ) from None
    if not data:
        raise InputError(f"{shown!r} is empty. Export the data again.")
    if usgs.NAMES.search(data, endpos=2**21) and not parsing.legacy:
        return usgs.read_sites(data)
    return read_delimited(data, parsing.legacy)


def _as_utf8(data: bytes, given: str | None, trained: str | None) -> bytes:
    if given or data.isascii():
        return data.decode(given).encode() if given else data
    # It takes 50 ms to load.
    import chardet

    # Rows of digits say nothing of the encoding, and would drown the few lines that do.
    words = b"".join(islice(filterfalse(bytes.isascii, io.BytesIO(data)), 1000))
    pages = [trained] if trained else _CODE_PAGES
    found = chardet.detect(words, include_encodings=_UNICODE + pages, no_match_encoding=pages[0])
    return data.decode(found["encoding"] or pages[0], errors="replace").encode()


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
            raise InputError(f"The archive holds {listed(names)}. Unpack it, and pass the data's file.")
        return archive.read(names[0])


def _read_parquet(data: bytes) -> Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
    about = file.metadata
    limits.check_shape(about.num_rows, about.num_columns)
    limits.check_bytes(sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups)))
    frame = file.read().to_pandas(ignore_metadata=True, split_blocks=True, date_as_object=False)
    return _read_frame(frame.rename(columns={"__index_level_0__": "index"}))


def _read_frame(frame: pd.DataFrame) -> Table:
    """A named or dated index counts as columns."""
    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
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
    return build_table([name for name, _ in columns], [_as_cells(values) for _, values in columns])


def _as_cells(values: Any) -> Cells:
    """Any column of pandas as numbers, timestamps or text."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = pd.PeriodIndex(values).to_timestamp()
    if values.dtype.kind == "O" and not isinstance(values.dtype, pd.StringDtype):
        values = pd.Series(values, dtype=object).infer_objects()
    with suppress(pa.ArrowException, TypeError):
        if values.dtype.kind in "iufbM" or isinstance(values.dtype, pd.StringDtype):
            plain = isinstance(values.dtype, np.dtype)
            cells = pa.array(values.to_numpy() if plain else values, from_pandas=True)
            return cells.cast(pa.float64()) if values.dtype.kind == "b" else cells
    return pa.array(["" if pd.isna(cell) is True else as_text(cell) for cell in values], pa.string())
