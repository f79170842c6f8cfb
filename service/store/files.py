"""The few file operations that a store needs, on a folder or a bucket."""

import os
import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic_core import from_json, to_json

from ...trainables.errors import InputError

T = TypeVar("T")


def encode(document: Any) -> bytes:
    """Strict JSON on one line. NaN becomes null, and NumPy's values plain ones."""
    return to_json(document, inf_nan_mode="null", fallback=lambda value: value.tolist())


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

    def read_json(self, path: str) -> Any:
        content = self.read(path)
        return None if content is None else from_json(content)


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
            self._system, root = fs.FileSystem.from_uri(uri)
        except (ArrowException, ValueError) as error:
            raise InputError(f"{uri} is not a store: {error}. Give a folder or s3://bucket/path.") from error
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
        with self._system.open_output_stream(f"{self._root}/{path}", compression=None) as file:
            file.write(content)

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


def open_files(storage: str) -> Files:
    if "://" in storage and not storage.startswith("file://"):
        return Bucket(storage)
    return Folder(Path(storage.removeprefix("file://")).expanduser().absolute())
