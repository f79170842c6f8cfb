"""What a trial prints: kept for the store, and passed on to its worker's log, both within limits."""

import ctypes
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from typing import TextIO

# A file of output starts afresh at this size.
MAX_LOG_BYTES = 16 * 2**20
# Kept of a trial's output: its start, which says what it did, and its end, which holds any traceback.
HEAD_BYTES, TAIL_BYTES = 16_000, 48_000
_POLL_SECONDS = 0.2


class Output:
    """The start and the end of a growing file."""

    def __init__(self) -> None:
        self._head = self._tail = b""
        self._size = self._position = 0

    def read(self, descriptor: int) -> bytes:
        """Take in what has been added, and return that, less the middle of a flood."""
        end = os.fstat(descriptor).st_size
        added, first = end - self._position, min(end - self._position, HEAD_BYTES - len(self._head))
        if added <= 0:
            return b""
        last = min(added - first, TAIL_BYTES)
        head, tail = os.pread(descriptor, first, self._position), os.pread(descriptor, last, end - last)
        self._head, self._tail = self._head + head, (self._tail + tail)[-TAIL_BYTES:]
        self._size, self._position = self._size + added, end
        if end > MAX_LOG_BYTES:
            os.ftruncate(descriptor, 0)
            self._position = 0
        return head + tail

    def text(self) -> str:
        dropped = self._size - len(self._head) - len(self._tail)
        gap = f"\n[evotune dropped {dropped:,} bytes here.]\n".encode() if dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace")


@contextmanager
def captured(file: Path) -> Iterator[Output]:
    """Also catches native code and child processes. The file stays if the block raises or is killed."""
    output, ended = Output(), threading.Event()
    file.parent.mkdir(parents=True, exist_ok=True)
    # A file, since native code that holds the GIL would block for ever on a full pipe.
    descriptor = os.open(file, os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
    _flush()
    originals = {number: os.dup(number) for number in (1, 2)}

    def pass_on() -> None:
        with suppress(OSError):
            os.write(originals[1], output.read(descriptor))

    def follow() -> None:
        while not ended.wait(_POLL_SECONDS):
            pass_on()

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    for number in originals:
        os.dup2(descriptor, number)
    try:
        with redirect_stdout(_stream(1)), redirect_stderr(_stream(2)):
            try:
                yield output
            finally:
                _flush()
    finally:
        ended.set()
        follower.join()
        pass_on()
        for number, original in originals.items():
            os.dup2(original, number)
            os.close(original)
        os.close(descriptor)
    file.unlink()


def left_behind(file: str) -> str | None:
    """The output of a trial whose worker died on this node."""
    output = Output()
    with suppress(FileNotFoundError), Path(file).open("r+b") as opened:
        output.read(opened.fileno())
        Path(file).unlink()
        return output.text()
    return None


def cap_worker_logs() -> None:
    """Ray never rotates a worker's output, so a trial that prints in a loop would fill the disk."""
    logs = os.dup(1), os.dup(2)

    def watch() -> None:
        while True:
            for descriptor in logs:
                with suppress(OSError):
                    file = os.fstat(descriptor)
                    if stat.S_ISREG(file.st_mode) and file.st_size > MAX_LOG_BYTES:
                        os.ftruncate(descriptor, 0)
                        os.lseek(descriptor, 0, os.SEEK_SET)
                        os.write(descriptor, b"evotune dropped this worker's earlier output, for its size.\n")
            time.sleep(_POLL_SECONDS)

    threading.Thread(target=watch, daemon=True).start()


@cache
def _stream(descriptor: int) -> TextIO:
    """One for the life of the process, since a logging handler keeps the stream that it first saw."""
    return open(descriptor, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(ValueError, OSError):
            stream.flush()
    _libc().fflush(None)
