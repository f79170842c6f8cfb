"""All that a report reads of a run, read once."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from ..records import Candidate
from .blocks import with_unit

if TYPE_CHECKING:
    from ..run import Run


@dataclass(frozen=True)
class Snapshot:
    status: dict[str, Any]
    spec: dict[str, Any]
    result: dict[str, Any]
    history: Sequence[Candidate | dict[str, Any]]
    # The figures that were stored with the result.
    delivered: dict[str, Any]

    @classmethod
    def of(cls, run: "Run") -> Self:
        # In the reverse of the order of writing, so that whatever the result names is there.
        status, result = run.status(), run.best()
        return cls(status, run.spec(), result, run.history(), json.loads(run.read("report.json") or "{}"))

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
