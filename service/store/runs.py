"""The store of runs, as clients see it."""

import time
from dataclasses import asdict, dataclass, field
from typing import Any
from urllib.parse import quote

from ...trainables.errors import InputError
from ..settings import Settings
from ..specs.base import checked_name
from .files import encode, open_files
from .journal import read_journal, read_lines
from .lease import Lease, State, now, read_state

FORMAT = 1


@dataclass
class Order:
    """A request to start a run or, without a spec, to resume one."""

    name: str
    spec: dict[str, Any] | None = None
    inputs: dict[str, bytes] = field(default_factory=dict)
    # Seconds from `began`, and candidates in all.
    budget: float | None = None
    trials: int | None = None
    began: float = field(default_factory=time.time)


def entry(run: str, folder: str, name: str) -> str:
    """The path of a run's file or artifact. No name leads out of its folder."""
    return f"{run}/{folder}/{quote(name, safe='').replace('..', '%2E%2E')}"


class RunStore:
    """Queries take and return plain JSON or bytes, so that a Ray job can answer them for a distant client."""

    def __init__(self, storage: str | None = None) -> None:
        settings = Settings()
        self.location = storage or settings.storage or str(settings.path("runs"))
        self.files = open_files(self.location)
        self.poll_seconds = 0.1 if self.files.appends else 1.0

    def describe(self, name: str) -> dict[str, Any]:
        """A run's name, kind, time of creation and spec."""
        document = self.files.read_json(f"{_safe(name)}/run.json")
        if document is None:
            raise InputError(f"There is no run named {name} in {self.location}. `evotune list` shows them.")
        if document.get("format") != FORMAT:
            raise InputError(
                f"Run {name} is in store format {document.get('format')}, and this evotune reads {FORMAT}. "
                "Use the evotune that wrote it, or a newer one."
            )
        return document

    def status(self, name: str) -> dict[str, Any]:
        run = self.describe(name)
        heading = {"name": name, "kind": run["kind"], "created": run["created"]}
        return {**heading, "target": run["spec"].get("target"), **asdict(read_state(self.files, name))}

    def statuses(self) -> list[dict[str, Any]]:
        """Every run, newest first."""

        def status(name: str) -> dict[str, Any] | None:
            try:
                return self.status(name)
            except ValueError:
                return None  # The folder holds something else.

        found = filter(None, self.files.each(status, self.files.names("")))
        return sorted(found, key=lambda run: run["created"], reverse=True)

    def result(self, name: str) -> dict[str, Any]:
        """The experiment's latest summary, with how the run stands."""
        status = self.status(name)
        shared = {key: status[key] for key in ("name", "kind", "status", "candidates", "exchanges")}
        return {**shared, "config": None, **(self.files.read_json(f"{name}/summary.json") or {}), **shared}

    def journal(self, name: str) -> dict[str, Any]:
        state = State.of(self.status(name))
        return {"alive": state.active, "rows": read_journal(self.files, f"{name}/journal", state.attempt)}

    def watch(self, name: str) -> tuple[dict[str, Any], list[tuple[int, str]]]:
        """The status, and a log that is at least as recent, each line with its attempt."""
        status, lines = self.status(name), read_lines(self.files, f"{name}/log")
        return status, [(attempt, line.decode(errors="replace")) for attempt, line in lines]

    def read(self, name: str, file: str) -> bytes | None:
        self.describe(name)
        return self.files.read(entry(name, "files", file))

    def request_stop(self, name: str, at_once: bool) -> None:
        state = State.of(self.status(name))
        if state.active:
            self.files.write(f"{name}/stop-{state.attempt:04d}", b"now" if at_once else b"soon")

    def delete(self, name: str) -> None:
        self.describe(name)
        Lease.take(self.files, name)
        self.files.remove_folder(name)

    def holds(self, name: str) -> bool:
        """Whether a name is taken, by a run or by anything else. A creation that died holds nothing."""
        contents = self.files.names(_safe(name))
        return "run.json" in contents or (bool(contents) and "attempts" not in contents)

    def begin(self, order: Order) -> Lease:
        """Create or reopen a run, and claim its next attempt."""
        try:
            return self._reopen(order) if order.spec is None else self._create(order, order.spec)
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.location}: {error}. Check its permissions, credentials and free "
                "space, or give another --storage."
            ) from error

    def refuse_taken(self, name: str) -> None:
        if self.holds(name):
            raise InputError(
                f"The name {name} is taken in {self.location}. Give another --name, go on with "
                f"`evotune resume {name}`, or remove it with `evotune delete {name}`."
            )

    def _create(self, order: Order, spec: dict[str, Any]) -> Lease:
        self.refuse_taken(order.name)
        lease = Lease.take(self.files, order.name)
        try:
            self.refuse_taken(order.name)
            for file, content in order.inputs.items():
                self.files.write(entry(order.name, "files", file), content)
                lease.check()
            lease.renew(budget=order.budget, planned=order.trials)
            run = {"format": FORMAT, "name": order.name, "kind": spec["kind"], "created": now(), "spec": spec}
            self.files.write(f"{order.name}/run.json", encode(run))
        except BaseException:
            if self.holds(order.name):
                lease.withdraw()
            else:
                self.files.remove_folder(order.name)
            raise
        return lease

    def _reopen(self, order: Order) -> Lease:
        last = State.of(self.status(order.name))
        if order.trials is not None and order.trials < last.candidates:
            raise InputError(
                f"Run {order.name} already has {last.candidates} candidates. --trials counts those too, "
                "so give a larger number."
            )
        lease = Lease.take(self.files, order.name)
        budget, planned = last.budget, last.planned
        # Raising one limit lifts the other if that is what ended the run.
        if order.budget is not None:
            budget = last.spent + order.budget
            if planned is not None and last.candidates >= planned:
                planned = None
        elif order.trials is not None and last.status == "finished":
            budget = None
        lease.renew(budget=budget, planned=order.trials or planned)
        return lease


def _safe(name: str) -> str:
    try:
        return checked_name(name)
    except ValueError as error:
        raise InputError(f"{error}.") from None
