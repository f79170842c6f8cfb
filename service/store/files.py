"""The few file operations that a store needs, on a folder or a bucket."""

import io
import os
import re
import secrets
import shutil
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic_core import from_json, to_json

from ...trainables.errors import InputError
from ..errors import DamagedRun
from ..text import without_credentials

T = TypeVar("T")


def encode(document: Any) -> bytes:
    """Strict JSON on one line. NaN becomes null, and NumPy's values plain ones."""
    return to_json(document, inf_nan_mode="null", fallback=lambda value: value.tolist())


def escaped(name: str) -> str:
    """As one part of a path, which cannot lead out of its folder."""
    return quote(name, safe="").replace("..", "%2E%2E")


def attempt_of(name: str) -> int:
    """The attempt that wrote one of a folder's `numbered` files."""
    return int(re.split(r"[-.]", name)[0])


def _as_object(document: Any) -> dict[str, Any]:
    return {**document}


class Files(ABC):
    """Files under one root, by relative paths with forward slashes."""

    # Whether a file can grow in place.
    appends: bool

    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """A file's content, or None if there is no such file."""

    @abstractmethod
    def write(self, path: str, content: bytes) -> None:
        """Replace a file, whole or not at all."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """What a folder holds, sorted; nothing if it does not exist."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Delete a file if it exists."""

    @abstractmethod
    def remove_folder(self, folder: str) -> None: ...

    def append(self, path: str, content: bytes, durable: bool) -> None:
        raise NotImplementedError

    def each(self, fetch: Callable[[str], T], paths: Iterable[str]) -> list[T]:
        """Many reads, at once where that is quicker."""
        return [fetch(path) for path in paths]

    def numbered(self, folder: str) -> list[str]:
        """The files that attempts wrote there, and not what a file manager or an editor has added."""
        return [name for name in self.names(folder) if re.fullmatch(r"\d{4,}(-\w+)?\.(jsonl?|txt)", name)]

    def read_json(self, path: str, convert: Callable[[Any], T] = _as_object) -> T | None:
        try:
            return None if (content := self.read(path)) is None else convert(from_json(content))
        except (ValueError, TypeError, KeyError, PermissionError, IsADirectoryError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not the JSON that evotune wrote"
            raise DamagedRun(path, reason) from error

    def read_whole(self, path: str, archive: bool = False) -> bytes | None:
        """As `read`, but refuses an archive or a JSON file that was cut short or altered."""
        content, archive = self.read(path), archive or path.endswith((".npz", ".zip", ".keras"))
        try:
            if content is not None and path.endswith(".json"):
                from_json(content)
            elif content is not None and archive and zipfile.ZipFile(io.BytesIO(content)).testzip():
                raise ValueError("a checksum is wrong")
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise DamagedRun(path, error) from error
        return content


class Folder(Files):
    appends = True

    def __init__(self, root: Path) -> None:
        self.root = root

    def read(self, path: str) -> bytes | None:
        try:
            return (self.root / path).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, path: str, content: bytes) -> None:
        target = self.root / path
        draft = target.with_name(f".draft-{secrets.token_hex(6)}")
        try:
            self._add(draft, content, durable=True)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def append(self, path: str, content: bytes, durable: bool) -> None:
        self._add(self.root / path, content, durable)

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(path.name for path in (self.root / folder).iterdir() if path.name[0] != ".")
        except (FileNotFoundError, NotADirectoryError):
            return []

    def remove(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)

    def remove_folder(self, folder: str) -> None:
        # A folder that cannot be listed cannot be emptied either.
        for path in [self.root / folder, *(self.root / folder).glob("*/")]:
            if not path.is_symlink() and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                path.chmod(0o700)
        shutil.rmtree(self.root / folder)

    @staticmethod
    def _add(target: Path, content: bytes, durable: bool) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("ab") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())


class Bucket(Files):
    appends = False

    def __init__(self, uri: str) -> None:
        from pyarrow import ArrowException, fs

        try:
            # With that option a small write is one request, in place of three.
            self._system, root = fs.FileSystem.from_uri(
                f"{uri}{'&' if '?' in uri else '?'}allow_delayed_open=true"
            )
        except (ArrowException, ValueError):
            raise _not_a_store(uri) from None
        self._root = root.rstrip("/")
        self._selector = fs.FileSelector

    def read(self, path: str) -> bytes | None:
        target, content = f"{self._root}/{path}", None
        # Arrow asks for the size and then for that many bytes, which cuts a file replaced in between.
        for _ in range(5):
            try:
                with self._system.open_input_file(target) as file:
                    content = file.read()
            except FileNotFoundError:
                return None
            if self._system.get_file_info(target).size == len(content):
                break
        return content

    def write(self, path: str, content: bytes) -> None:
        def put() -> None:
            with self._system.open_output_stream(f"{self._root}/{path}", compression=None) as file:
                file.write(content)

        # Arrow commits a stream even after an exception. Interrupts reach the main thread only.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(put).result()

    def names(self, folder: str) -> list[str]:
        selector = self._selector(f"{self._root}/{folder}".rstrip("/"), allow_not_found=True)
        return sorted(e.base_name for e in self._system.get_file_info(selector) if e.base_name[:1] != ".")

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._system.delete_file(f"{self._root}/{path}")

    def remove_folder(self, folder: str) -> None:
        self._system.delete_dir(f"{self._root}/{folder}")

    def each(self, fetch: Callable[[str], T], paths: Iterable[str]) -> list[T]:
        with ThreadPoolExecutor(32) as pool:
            return list(pool.map(fetch, paths))


def _not_a_store(uri: str) -> InputError:
    return InputError(f"{without_credentials(uri)} is not a store. Give a folder or s3://bucket/path.")


def open_files(storage: str) -> Files:
    """Other file systems may not replace a file in one step, or list a new one at once."""
    if storage.startswith("s3://"):
        return Bucket(storage)
    if "://" in (path := storage.removeprefix("file://")):
        raise _not_a_store(storage)
    return Folder(Path(path).expanduser().absolute())
