"""All that a report reads of a run, read once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from ..listing import Listing
from ..records import Candidate
from ..specs.values import unpack
from ..store.journal import to_history
from ..store.status import Status
from .blocks import with_unit

if TYPE_CHECKING:
    from ..cluster.remote import JobStore
    from ..store.runs import RunStore


@dataclass(frozen=True)
class Snapshot:
    status: dict[str, Any]
    spec: dict[str, Any]
    result: dict[str, Any]
    history: Sequence[Candidate | dict[str, Any]]
    # The figures that were stored with the result.
    delivered: dict[str, Any]
    log: Sequence[str]

    @classmethod
    def read(cls, store: "RunStore | JobStore", name: str) -> Self:
        found = store.snapshot(name)
        found["spec"] = unpack(found["spec"])
        return cls(history=to_history(**found.pop("journal")), **found)

    @cached_property
    def state(self) -> Status:
        return Status.from_json(self.status)

    @cached_property
    def listing(self) -> Listing:
        return Listing(self.candidates, self.spec)

    @property
    def target(self) -> str:
        """The column that a run on a series forecasts, with its unit."""
        return with_unit(
            self.result.get("target") or self.spec["target"] or "a series", self.result.get("unit")
        )

    @cached_property
    def candidates(self) -> list[Candidate]:
        return [entry for entry in self.history if isinstance(entry, Candidate)]

    @cached_property
    def exchanges(self) -> list[dict[str, Any]]:
        return [entry for entry in self.history if not isinstance(entry, Candidate)]
