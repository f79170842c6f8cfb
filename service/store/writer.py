"""The store as the driver of one run sees it."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ..errors import DamagedRun
from ..records import Candidate, now
from ..specs.values import pack
from ..text import printable
from .files import encode, escaped
from .journal import LineWriter, read_journal, to_history
from .lease import Lease
from .results import StoredResult, read_result

# Freed when a write fails, so that a run on a full disk can still say what happened.
_RESERVE = bytes(64_000)


class RunWriter:
    """Every write first checks the lease."""

    def __init__(self, lease: Lease) -> None:
        self._files, self._lease, self._run, self._attempt = (
            lease.files,
            lease,
            lease.run,
            lease.status.attempt,
        )
        self._journal = LineWriter(lease, "journal", ".jsonl")
        self._log = LineWriter(lease, "log", ".txt")
        # An artifact's file is ID@ATTEMPT, or ID in format 1. The latest attempt's sorts last.
        self._artifacts = {
            name.partition("@")[0]: name for name in self._files.names(f"{self._run}/artifacts")
        }
        self._read_artifact = lru_cache(4)(self._files.read_whole)
        self._outputs: dict[str, bytes] = {}
        self._published = 0
        self.stored = StoredResult()
        with suppress(DamagedRun):  # The next result replaces it.
            self.stored = read_result(self._files, self._run)

    def history(self) -> list[Candidate | dict[str, Any]]:
        """The candidates that have ended, and the exchanges."""
        history = to_history(read_journal(self._files, self._run, self._attempt), alive=True)
        return [entry for entry in history if isinstance(entry, dict) or entry.status != "running"]

    def read(self, name: str, optional: bool = False) -> bytes:
        """One of the run's input files."""
        path = f"{self._run}/files/{escaped(name)}"
        if (content := self._files.read_whole(path)) is None and not optional:
            raise DamagedRun(path, "it is missing")
        return content or b""

    def write(self, name: str, content: bytes) -> None:
        """Replace one of the result's files. It is stored with the next `publish`."""
        self._outputs[name] = content

    def publish(self, result: dict[str, Any]) -> None:
        """Replace the result and its files in one step."""
        before, paths = self.stored, dict(self.stored.files)
        if not self._outputs and encode(result) == encode(before.result):
            return
        self._published += 1
        for name, content in self._outputs.items():
            paths[name] = f"outputs/{self._attempt:04d}-{self._published:06d}-{escaped(name)}"
            self._write(paths[name], content)
        self._write(f"results/{self._attempt:04d}.json", encode({"result": result, "files": paths}))
        self.stored, self._outputs = StoredResult(result, paths), {}
        for path in set(before.files.values()) - set(paths.values()):
            self._remove(path)

    def artifact(self, candidate_id: str) -> bytes | None:
        """What a finished candidate left, unless that was dropped, lost or damaged."""
        if name := self._artifacts.get(escaped(candidate_id)):
            with suppress(DamagedRun):
                return self._read_artifact(f"{self._run}/artifacts/{name}", archive=True)
        return None

    def keep_artifact(self, candidate_id: str, content: bytes) -> None:
        name = f"{escaped(candidate_id)}@{self._attempt:04d}"
        self._write(f"artifacts/{name}", content)
        self._artifacts[escaped(candidate_id)] = name

    def keep_output(self, candidate_id: str, text: str) -> None:
        self._write(f"printed/{escaped(candidate_id)}.txt", text.encode(errors="replace"))

    def drop_artifacts_except(self, needed: Collection[str]) -> None:
        for id in self._artifacts.keys() - set(map(escaped, needed)):
            self._remove(f"artifacts/{self._artifacts.pop(id)}")

    def record_candidates(self, candidates: Sequence[Candidate]) -> None:
        ended = any(candidate.status != "running" for candidate in candidates)
        self._journal.add(
            [encode({"candidate": vars(c) | {"config": pack(c.config)}}) for c in candidates], durable=ended
        )

    def show_running(self) -> None:
        """Write out the rows of started candidates that a bucket has been spared so far."""
        if self._journal.unwritten:
            self._journal.add([])

    def record_exchange(self, exchange: dict[str, Any]) -> None:
        self._journal.add([encode({"exchange": exchange})])

    def log(self, text: str) -> None:
        """Into the store, and onto standard output, which is a Ray job's log."""
        lines = [f"{now()[:19]}Z {printable(line)}" for line in text.splitlines()]
        self._log.add([line.encode(errors="replace") for line in lines])
        print(*lines, sep="\n", flush=True)

    def write_events(self, name: str, content: bytes) -> None:
        self._write(f"tensorboard/{escaped(name)}", content)

    def stop_request(self) -> bytes | None:
        return self._files.read(f"{self._run}/stop-{self._attempt:04d}")

    def reserve_space(self) -> None:
        if self._files.appends:
            self._write(".reserve", _RESERVE)

    def release_space(self) -> None:
        if self._files.appends:
            self._files.remove(f"{self._run}/.reserve")

    def _write(self, path: str, content: bytes) -> None:
        self._lease.check()
        self._files.write(f"{self._run}/{path}", content)

    def _remove(self, path: str) -> None:
        self._lease.check()
        self._files.remove(f"{self._run}/{path}")
