"""The ensemble: hands out random members, chooses the filter on held-out rows, and has it delivered."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ....trainables.archive import unpack
from ....trainables.ensemble.draws import epochs_of_legs
from ....trainables.ensemble.filters import Tried, try_filters
from ....trainables.ensemble.workload import DELIVERY, EnsembleWorkload
from ....trainables.series import Series
from ....trainables.work import Outcome, Task
from ...errors import RunFailed
from ...records import Candidate
from ...store.files import encode
from ..base import Allowance, Cohort, Experiment, RunContext
from ..search.experiment import MODEL_FILE, REPORT_FILE, SERIES_FILE
from .inputs import design, read_one_series
from .result import describe
from .spec import EnsembleSpec

# On a CPU: enough to make a trial's overhead small, and few enough that slots end together.
_COHORT = 16
_CLOSING_SECONDS = 2.0
_COMPILE_SECONDS_A_LAYER = 1.0
# Invented points must earn their place: an interpolation wins only by a tenth in the root of its score.
_DOUBT = 1 / 0.9**2
_STATES = ("alive", "dead", "diverged", "failed")


class Ensemble(Experiment):
    spec: EnsembleSpec

    def __init__(self, spec: EnsembleSpec, context: RunContext) -> None:
        super().__init__(spec, context)
        self.series = Series.from_bytes(context.read(SERIES_FILE) or b"")
        self.plan, self.ranges = design(spec, self.series)
        self._ended: list[Candidate] = []
        # By setting and id: a living member's held-out forecast and its distances in complexity.
        self._alive: dict[str, dict[str, tuple[np.ndarray, np.ndarray]]] = {s: {} for s in spec.interpolation}
        self._tried: dict[str, list[Tried]] = {}
        self._running: dict[str, int] = {}
        self._last_depth: int | None = None
        # The seconds that a member of each depth took, in the last cohort of this attempt.
        self._pace: dict[int, float] = {}
        self._closing = False
        self._delivered: dict[str, Any] = {}

    @classmethod
    def prepare(cls, spec: EnsembleSpec) -> dict[str, bytes]:
        series = read_one_series(spec)
        design(spec, series)
        return {SERIES_FILE: series.to_bytes()}

    def workload(self) -> EnsembleWorkload:
        return EnsembleWorkload(self.series, self.plan, self.ranges, self.spec.interpolation, self.spec.seed)

    def planned(self) -> int:
        return self.spec.members * len(self.spec.interpolation)

    def describe_loss(self, loss: float) -> str:
        return f"member's held-out RMSE {loss**0.5:.5g}"

    @cached_property
    def _pending(self) -> dict[str, dict[str, Any]]:
        """Configs by id. Settings take turns, so that any first few are a fair sample."""
        pairs = ((number, s) for number in range(self.spec.members) for s in self.spec.interpolation)
        configs = (self.ranges.draw(self.plan, setting, self.spec.seed, number) for number, setting in pairs)
        return {f"m{index:05d}": config for index, config in enumerate(configs, 1)}

    def replay(self, history: Sequence[Candidate | dict[str, Any]]) -> None:
        for entry in history:
            if isinstance(entry, Candidate):
                del self._pending[entry.id]
                self._count(entry, self.context.artifact(entry.id) if _state(entry) == "alive" else None)

    def next_cohort(self, allowance: Allowance) -> Cohort | None:
        if not self._closing and (ids := self._next_members(allowance)):
            configs = {id: self._pending.pop(id) for id in ids}
            self._running |= {id: config["layers"] for id, config in configs.items()}
            return Cohort(
                [Task(id, config, allowance.gpu_memory is not None) for id, config in configs.items()],
                [
                    Candidate(id, config, config["interpolation"], epochs=sum(epochs_of_legs(config)))
                    for id, config in configs.items()
                ],
            )
        if self._running or self._closing or not (choice := self._choice()):
            return None
        self._closing = True
        artifacts = [self.context.artifact(id) for id in sorted(self._alive[choice["interpolation"]])]
        return Cohort([Task(DELIVERY, choice, artifacts)])

    def tell(self, outcome: Outcome, candidate: Candidate | None) -> None:
        if candidate:
            self._last_depth = self._running.pop(candidate.id)
            self._count(candidate, outcome.artifact)
            if outcome.artifact:
                depth = self._last_depth
                self._pace[depth] = (
                    min(outcome.seconds, self._pace.get(depth, np.inf)) / 2 + outcome.seconds / 2
                )
        elif outcome.artifact is None:
            raise RunFailed(f"The members were trained, but scoring them failed: {outcome.error}")
        else:
            self._delivered = outcome.details["result"]
            self.context.write(MODEL_FILE, outcome.artifact)
            self.context.write(REPORT_FILE, encode(self._report(outcome.details["figures"])))

    def conclude(self) -> None:
        if not self._choice():
            raise RunFailed(
                f"None of the {len(self._ended)} members lives: about half are dead from the start, and a "
                "high learning rate kills more. Train more of them, or lower --learning-rate."
            )

    def summary(self) -> dict[str, Any]:
        choice, plan = self._choice(), self.plan
        counts = {setting: Counter[str]() for setting in self.spec.interpolation}
        for candidate in self._ended:
            counts[candidate.config["interpolation"]][_state(candidate)] += 1
        own = counts[choice["interpolation"] if choice else self.spec.interpolation[0]]
        best = self._best(choice["interpolation"]) if choice else None
        summary = {
            "target": self.series.layout.target,
            "unit": self.series.layout.unit,
            "config": choice,
            "members": own.total(),
            **{state: own[state] for state in _STATES},
            "kept": None,
            "validation": best and {"mse": best.mse, "rmse": best.mse**0.5},
            **dict.fromkeys(("test", "unfiltered", "coverage")),
            "baselines": {},
            **self._delivered,
            "settings": [self._about_setting(setting, count) for setting, count in counts.items()],
            "season": plan.season,
            "trend": "divide" if plan.divide else "subtract",
            "rows": {"fit": plan.fit, "held_out": plan.train - plan.fit, "test": plan.rows - plan.train},
            "notes": list(self.series.notes),
        }
        return summary | describe(summary)

    def _next_members(self, allowance: Allowance) -> list[str]:
        by_depth: dict[int, list[str]] = {}
        for id in list(self._pending)[: allowance.candidates]:
            by_depth.setdefault(self._pending[id]["layers"], []).append(id)
        if not by_depth:
            return []
        # Each depth is compiled once a worker. The free slot is the one that has just finished, so it keeps
        # its depth, or else opens one that no other slot has. Shallow members learn best, and go first.
        busy = Counter(self._running.values())
        depth = min(by_depth, key=lambda each: (each != self._last_depth, busy[each], each))
        compiling = 0 if depth == self._last_depth else depth * _COMPILE_SECONDS_A_LAYER
        self._last_depth = None
        if allowance.gpu_memory is None:
            size = min(_COHORT, max(2, len(self._pending) // (2 * allowance.slots)))
        else:
            size = self._fitting(depth, allowance.gpu_memory)
        if allowance.seconds is not None:
            spare = allowance.seconds - _CLOSING_SECONDS - compiling
            if spare <= 0 and any(self._alive.values()):
                return []
            if allowance.gpu_memory is None:
                pace = self._pace.get(depth)
                size = min(size, max(1, int(spare / pace)) if pace else 2)
        return by_depth[depth][:size]

    def _fitting(self, depth: int, memory: int) -> int:
        """How many members fit in half of `memory`, the rest being left for XLA's own copies."""
        workload, batch = self.workload(), self.spec.batch_size
        network = workload.envelope(depth)
        records = 16 * network.steps * batch * (sum(network.units) + network.inputs)
        return max(
            1, memory // 2 // (4 * (12 * network.size + records + 512 * batch + 2 * workload.capacity))
        )

    def _count(self, candidate: Candidate, artifact: bytes | None) -> None:
        self._ended.append(candidate)
        if artifact:
            setting, arrays = candidate.config["interpolation"], unpack(artifact)[1]
            self._alive[setting][candidate.id] = arrays["held_out"], arrays["distances"][0]
            self._tried.pop(setting, None)

    def _filters(self, setting: str) -> list[Tried]:
        if setting not in self._tried and (alive := self._alive[setting]):
            forecasts, distances = zip(*(alive[id] for id in sorted(alive)), strict=True)
            truth = self.series.values[self.plan.fit : self.plan.train, 0]
            self._tried[setting] = try_filters(np.stack(forecasts), np.stack(distances), truth)
        return self._tried.get(setting, [])

    def _best(self, setting: str) -> Tried:
        return min(self._filters(setting), key=lambda tried: tried.score)

    def _choice(self) -> dict[str, Any] | None:
        if not (settings := [setting for setting, alive in self._alive.items() if alive]):
            return None
        setting = min(settings, key=lambda each: self._best(each).score * (1 if each == "none" else _DOUBT))
        return {"interpolation": setting, **self._best(setting).filter._asdict()}

    def _about_setting(self, setting: str, count: Counter[str]) -> dict[str, Any]:
        tried = self._filters(setting)
        return {
            "interpolation": setting,
            **{state: count[state] for state in _STATES},
            "unfiltered_rmse": tried[0].mse ** 0.5 if tried else None,
            "filtered_rmse": self._best(setting).mse ** 0.5 if tried else None,
            "score": self._best(setting).score ** 0.5 if tried else None,
        }

    def _report(self, figures: dict[str, Any]) -> dict[str, Any]:
        summary, times = self.summary(), self.series.times
        setting = summary["config"]["interpolation"]
        own = [each for each in self._ended if each.config["interpolation"] == setting]
        depths = []
        for depth in sorted({each.config["layers"] for each in own}):
            peers = [each for each in own if each.config["layers"] == depth]
            losses = [each.loss or 0.0 for each in peers if _state(each) == "alive"]
            count = Counter(map(_state, peers))
            median = float(np.median(losses)) ** 0.5 if losses else None
            depths.append({"layers": depth, **{s: count[s] for s in _STATES}, "median_rmse": median})
        filters = [
            {**tried.filter._asdict(), "rmse": tried.mse**0.5, "score": tried.score**0.5}
            for tried in self._filters(setting)
        ]
        return {
            "summary": summary,
            "times": np.datetime_as_string(times, "auto") if times.dtype.kind == "M" else times,
            "truth": self.series.values[:, 0],
            **figures,
            "depths": depths,
            "filters": filters,
        }


def _state(candidate: Candidate) -> str:
    return candidate.details.get("state", "failed")
