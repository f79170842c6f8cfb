"""What a candidate reports, round by round, and when it has trained enough."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..work import Outcome

# A longer curve is thinned, to keep the journal small.
MAX_CURVE_POINTS = 1000
# A metric that any candidate has without reporting it.
SECONDS = "seconds"
# The folders of an artifact: what a candidate saved, and its last Tune checkpoint.
FILES, CHECKPOINT = "files", "checkpoint"


@dataclass(frozen=True)
class Aim:
    """The metrics that a search needs. The first gives the loss."""

    metrics: tuple[str, ...]
    maximise: bool = False
    # The lowest and the highest value that each constrained metric may have.
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Leg:
    """How far one candidate trains, and what it starts from."""

    first_epoch: int = 0
    # None lets it run to its own end.
    last_epoch: int | None = None
    # The artifact and the metrics of the candidate that it continues.
    parent: bytes | None = None
    parent_metrics: Mapping[str, float | None] = field(default_factory=dict)
    # By round, the loss that it must have reached to go on.
    bars: Mapping[int, float] = field(default_factory=dict)
    # Its files are wanted only if its loss is no worse.
    keep_below: float = math.inf


class BadReport(Exception):
    """The code ran, but did not report what the search needs."""


class Rounds:
    """A report with the first metric is a round. Each metric keeps the last value reported."""

    def __init__(self, aim: Aim, leg: Leg) -> None:
        self._aim, self._leg, self._began = aim, leg, time.perf_counter()
        self.metrics: dict[str, float] = {}
        self._curve: list[float] = []
        # The lowest loss up to rounds 1, 2, 4, 8 and so on, where candidates are compared.
        self._rungs: list[float] = []
        self._lowest = math.inf
        # The rounds before this leg, and the one that the last checkpoint holds.
        self.inherited = 0
        self.checkpointed: int | None = None
        self.pruned = False

    @property
    def count(self) -> int:
        return self.inherited + len(self._curve)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    @property
    def enough(self) -> bool:
        return self.pruned or self.count >= (self._leg.last_epoch or math.inf)

    def note(self, report: Any) -> bool:
        """Take in a number or a dict of numbers that is no round. True if it has the first metric."""
        metric = self._aim.metrics[0]
        found = numbers(report) if isinstance(report, Mapping) else numbers({metric: report})
        given = report.get(metric, 0.0) if isinstance(report, Mapping) else report
        if _number(given) is None:
            raise BadReport(f"{metric} is {given!r:.80}; report a number, or a dict of numbers.")
        self.metrics |= found
        return metric in found

    def add(self, report: Any) -> None:
        if not self.note(report):
            return
        self._curve.append(self.metrics[self._aim.metrics[0]])
        if math.isfinite(loss := self._loss()):
            self._lowest = min(self._lowest, loss)
        if len(self._curve) == 2 ** len(self._rungs):
            self._rungs.append(self._lowest)
        # The searcher would take one that has yet to report a constrained metric for infeasible.
        judged = self._aim.bounds.keys() <= self.metrics.keys()
        self.pruned = judged and self._lowest > self._leg.bars.get(self.count, math.inf)

    def outcome(self, id: str) -> Outcome:
        aim, seconds = self._aim, self.seconds
        if SECONDS in (*aim.metrics, *aim.bounds):
            self.metrics.setdefault(SECONDS, seconds)
        if not self.metrics:
            raise BadReport("It reported nothing. Return, yield or report a number, or a dict of numbers.")
        if absent := [name for name in (*aim.metrics, *aim.bounds) if name not in self.metrics]:
            raise BadReport(f"It reported no {absent[0]!r}; set --metric to one of {list(self.metrics)}.")
        details: dict[str, Any] = {"metrics": self.metrics}
        if self.count > 1 or (self._curve and (self.pruned or self._leg.last_epoch)):
            stride = math.ceil(len(self._curve) / MAX_CURVE_POINTS) or 1
            details |= {"rounds": self.count, "curve": self._curve[::-stride][::-1]}
            details |= {} if self._leg.last_epoch else {"rungs": self._rungs}
        if self.checkpointed:
            details["checkpoint"] = self.checkpointed
        if aim.bounds:
            details["feasible"] = all(
                low <= self.metrics[name] <= high for name, (low, high) in aim.bounds.items()
            )
        whole = all(math.isfinite(self.metrics[name]) for name in aim.metrics)
        return Outcome(id, self._loss() if whole else math.nan, None, seconds, details, pruned=self.pruned)

    def _loss(self) -> float:
        score = self.metrics[self._aim.metrics[0]]
        return -score if self._aim.maximise else score


def numbers(report: Mapping[Any, Any], prefix: str = "") -> dict[str, float]:
    """Nested names are joined with slashes, as in Tune."""
    found = {}
    for name, value in report.items():
        if isinstance(value, Mapping):
            found |= numbers(value, f"{prefix}{name}/")
        elif (number := _number(value)) is not None:
            found[f"{prefix}{name}"] = number
    return found


def _number(value: Any) -> float | None:
    """Also from a tensor of any framework that holds one number."""
    if not isinstance(value, str | bytes):
        with suppress(TypeError, ValueError, RuntimeError, OverflowError):
            return float(value.item() if hasattr(value, "item") else value)
    return None
