"""Who may write a run.

Each attempt at a run owns one file in `attempts/`, which it keeps rewriting with its status. The highest
number is the run's status. An attempt that finds a higher one writes nothing more.
"""

import random
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from ...trainables.errors import InputError
from .files import Files, attempt_of, encode
from .status import Activity, Driver, Status

# An attempt that has been silent for this long may be taken over.
LEASE_SECONDS = 20.0
# The message of such an attempt. Its driver may only be asleep.
SILENT = "its driver died or lost the store"


class LeaseLost(RuntimeError):
    """Another attempt took the run over, or it was deleted."""


def read_status(files: Files, run: str) -> Status:
    """The latest attempt's status. One that died without saying so shows as interrupted."""

    def latest() -> Status:
        claims = files.numbered(f"{run}/attempts")
        number = attempt_of(claims[-1]) if claims else 0
        found = (
            files.read_json(f"{run}/attempts/{c}", Status.from_json)
            for c in claims
            if attempt_of(c) == number
        )
        return max(
            filter(None, found), key=lambda s: s.heartbeat, default=Status("interrupted", attempt=number)
        )

    def is_abandoned(status: Status) -> bool:
        silent = time.time() - status.heartbeat > LEASE_SECONDS
        return status.active and (silent or status.driver.is_alive() is False)

    # Read twice, since a driver may have written its final status and left in between.
    if is_abandoned(status := latest()) and is_abandoned(status := latest()):
        return replace(status, status="interrupted", message=SILENT, seconds_left=None, activity=Activity())
    return status


class Lease:
    """The right to write a run. Whoever holds it publishes the run's status."""

    def __init__(self, files: Files, run: str, claim: str, status: Status) -> None:
        self.files, self.run, self.claim, self.status = files, run, claim, status
        self._path = f"{run}/attempts/{claim}"
        self._lock = threading.Lock()

    @classmethod
    def take(cls, files: Files, run: str) -> Self:
        """Claim the next attempt, which starts from the last one's counts.

        A bucket cannot create a file only if it is new. So each claimant writes its own file and then
        lists them all: of two claimants, at least one sees the other and steps back.
        """
        while True:
            last = read_status(files, run)
            if last.active:
                raise InputError(f"Run {run} is {last.status}. Wait for it, or run `evotune stop {run}`.")
            number = last.attempt + 1
            status = Status(
                attempt=number, spent=last.spent, driver=Driver(), limits=last.limits, counts=last.counts
            )
            lease = cls(files, run, f"{number:04d}-{secrets.token_hex(6)}.json", status)
            lease._write(status)
            if [c for c in files.numbered(f"{run}/attempts") if attempt_of(c) >= number] == [lease.claim]:
                return lease
            lease.withdraw()
            time.sleep(random.uniform(0.01, 0.2))

    @classmethod
    def adopt(cls, files: Files, run: str, claim: str) -> Self:
        """Carry on with the claim that the launching process made."""
        return cls(
            files, run, claim, files.read_json(f"{run}/attempts/{claim}", Status.from_json) or Status()
        )

    def renew(self, **changes: Any) -> None:
        """Publish the status with these fields replaced, unless the run is no longer this attempt's."""
        with self._lock:
            claims = self.files.numbered(f"{self.run}/attempts")
            if self.claim not in claims or attempt_of(claims[-1]) > self.status.attempt:
                raise LeaseLost(f"Run {self.run} was taken over by another driver, or deleted.")
            self._write(replace(self.status, **changes))

    def check(self) -> None:
        """Call before every write. Free while the lease is fresh, as nobody else can have claimed it."""
        if time.time() - self.status.heartbeat > LEASE_SECONDS / 2:
            self.renew()

    def withdraw(self) -> None:
        """Undo the claim, as if it had never been made."""
        with suppress(OSError):
            self.files.remove(self._path)

    def _write(self, status: Status) -> None:
        status = replace(status, heartbeat=time.time())
        self.files.write(self._path, encode(status.to_json()))
        self.status = status
