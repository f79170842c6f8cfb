"""The store as the driver of one run sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from ..records import Candidate
from .files import Files, encode
from .journal import LineWriter, read_journal, to_history
from .lease import Lease, now
from .runs import entry

# Freed when a write fails, so that a run on a full disk can still say what happened.
_RESERVE = bytes(64_000)


class RunWriter:
    """Every write first checks the lease."""

    def __init__(self, files: Files, lease: Lease) -> None:
        self._files, self._lease, self._run = files, lease, lease.run
        self._journal = LineWriter(files, f"{lease.run}/journal", lease.state.attempt, ".jsonl")
        self._log = LineWriter(files, f"{lease.run}/log", lease.state.attempt, ".txt")
        self._artifacts = {f"{lease.run}/artifacts/{name}" for name in files.names(f"{lease.run}/artifacts")}

    def history(self) -> list[Candidate | dict[str, Any]]:
        """The candidates that earlier attempts finished, and their exchanges."""
        return to_history(read_journal(self._files, f"{self._run}/journal", self._lease.state.attempt), False)

    def read(self, name: str) -> bytes | None:
        return self._files.read(entry(self._run, "files", name))

    def write(self, name: str, content: bytes) -> None:
        self._write(entry(self._run, "files", name), content)

    def artifact(self, candidate_id: str) -> bytes | None:
        return self._files.read(entry(self._run, "artifacts", candidate_id))

    def keep_artifact(self, candidate_id: str, content: bytes) -> None:
        path = entry(self._run, "artifacts", candidate_id)
        self._write(path, content)
        self._artifacts.add(path)

    def drop_artifacts_except(self, needed: Iterable[str]) -> None:
        for path in self._artifacts - {entry(self._run, "artifacts", id) for id in needed}:
            self._lease.check()
            self._files.remove(path)
            self._artifacts.remove(path)

    def record_candidates(self, candidates: Sequence[Candidate]) -> None:
        self._lease.check()
        ended = any(candidate.status != "running" for candidate in candidates)
        self._journal.add([encode({"candidate": asdict(c)}) for c in candidates], durable=ended)

    def show_running(self) -> None:
        """Write out the rows of started candidates that a bucket has been spared so far."""
        if self._journal.unwritten:
            self._lease.check()
            self._journal.add([])

    def record_exchange(self, exchange: dict[str, Any]) -> None:
        self._lease.check()
        self._journal.add([encode({"exchange": exchange})])

    def log(self, line: str) -> None:
        """Into the store, and onto standard output, which is a Ray job's log."""
        self._lease.check()
        lines = [f"{now()[:19]}Z {part}" for part in line.splitlines()]
        print(*lines, sep="\n", flush=True)
        self._log.add([line.encode(errors="replace") for line in lines])

    def write_summary(self, content: bytes) -> None:
        self._write(f"{self._run}/summary.json", content)

    def write_events(self, name: str, content: bytes) -> None:
        self._write(entry(self._run, "tensorboard", name), content)

    def stop_request(self) -> bytes | None:
        return self._files.read(f"{self._run}/stop-{self._lease.state.attempt:04d}")

    def reserve_space(self) -> None:
        if self._files.appends:
            self._write(f"{self._run}/.reserve", _RESERVE)

    def release_space(self) -> None:
        if self._files.appends:
            self._files.remove(f"{self._run}/.reserve")

    def _write(self, path: str, content: bytes) -> None:
        self._lease.check()
        self._files.write(path, content)
