"""Lines that are only ever added: a run's journal, and its log."""

from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from ..errors import DamagedRun
from ..records import Candidate
from ..specs.values import unpack
from .files import Files, attempt_of
from .lease import Lease

# A bucket cannot append, so there the newest segment is written again for every addition.
_SEGMENT_BYTES = 64_000


class LineWriter:
    """One attempt's lines. Attempts share no file, so one's torn end cannot spoil the next one's start."""

    def __init__(self, lease: Lease, folder: str, suffix: str) -> None:
        self._lease, self._files = lease, lease.files
        self._template = f"{lease.run}/{folder}/{lease.status.attempt:04d}-{{:06d}}{suffix}"
        self._segment = 0
        self._content = b""
        self.unwritten = False

    def add(self, lines: list[bytes], durable: bool = True) -> None:
        """Add lines. In a bucket, those that need not be durable wait for the next that must."""
        self._lease.check()
        added = b"".join(line + b"\n" for line in lines)
        path = self._template.format(self._segment)
        if self._files.appends:
            self._files.append(path, added, durable)
            return
        self._content += added
        self.unwritten = True
        if durable:
            self._files.write(path, self._content)
            self.unwritten = False
            if len(self._content) > _SEGMENT_BYTES:
                self._segment, self._content = self._segment + 1, b""


def read_lines(files: Files, folder: str) -> list[tuple[str, bytes]]:
    """Every whole line, with the name of its file."""
    names = files.numbered(folder)
    contents = files.each(lambda name: files.read(f"{folder}/{name}") or b"", names)
    return [
        (name, line)
        for name, content in zip(names, contents, strict=True)
        for line in content.split(b"\n")[:-1]
    ]


def read_journal(files: Files, run: str, attempt: int) -> list[dict[str, Any]]:
    """Each candidate's last row and each exchange, in order. Only `attempt` can have running candidates."""
    rows: dict[str | int, dict[str, Any]] = {}
    for position, (name, line) in enumerate(read_lines(files, f"{run}/journal")):
        try:
            row = from_json(line)
        except ValueError:
            continue  # What a power cut left of a row that was never acknowledged.
        match row:
            case {"exchange": dict()}:
                rows[position] = row
            case {"candidate": {"id": str(id), "status": status, "config": dict()}}:
                if status != "running" or attempt_of(name) == attempt:
                    rows.pop(id, None)
                    rows[id] = row
            case _:
                raise DamagedRun(f"{run}/journal/{name}", "a line is neither a candidate nor an exchange")
    return list(rows.values())


def to_history(rows: list[dict[str, Any]], alive: bool) -> list[Candidate | dict[str, Any]]:
    """Rows as candidates and exchanges. What a dead run was training is interrupted."""
    history = [_candidate(row["candidate"]) if "candidate" in row else row["exchange"] for row in rows]
    return [
        replace(entry, status="interrupted")
        if isinstance(entry, Candidate) and entry.status == "running" and not alive
        else entry
        for entry in history
    ]


def _candidate(row: dict[str, Any]) -> Candidate:
    return Candidate(**row | {"config": unpack(row["config"])})
