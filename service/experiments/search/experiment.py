"""A search for the best forecaster: candidates, then refits of the finalists, then one delivery."""

import json
from collections import deque
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ....searchers import Training
from ....trainables.archive import unpack
from ....trainables.errors import InputError
from ....trainables.forecaster.plan import Plan
from ....trainables.forecaster.timeline import most_recent
from ....trainables.forecaster.workload import Deliver, Refit, SearchWorkload, Train
from ....trainables.series import Series
from ....trainables.work import Outcome, Task
from ...errors import RunFailed
from ...horizon import to_steps
from ...records import Candidate
from ...specs.ranges import is_range
from ...store.writer import RunWriter
from ..base import MODEL_FILE, REPORT_FILE, SERIES_FILE, Allowance
from ..evolving import Evolving
from .result import SearchResult, Winner
from .spec import MAX_HORIZON, SearchSpec

PAPER_EPOCHS, PAPER_GENERATIONS = 10, 20
EPOCHS = 9
FINALISTS = 10
# What makes one kind of network unlike another.
KIND = ("network", "inputs", "start")
# The default search reads the latest rows only: this many, and fewer of a wide table.
MAX_ROWS, MAX_VALUES = 400_000, 2_000_000
# Delivery, and permutation importance for each column.
LAST_SECONDS, SECONDS_A_COLUMN = 3.0, 0.12


class Search(Evolving):
    spec: SearchSpec  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(self, spec: SearchSpec, store: RunWriter) -> None:
        super().__init__(spec, store)
        self.plan = plan_of(spec, Series.from_bytes(store.read(SERIES_FILE)))
        self._finalists: list[Candidate] = []
        # What the best candidate's artifact says of it, and then what the delivery found.
        self._leader: dict[str, Any] = {}
        self._delivered: dict[str, Any] = {}
        self._waiting: deque[Task] | None = None
        self._refitting: dict[str, str] = {}
        self._refitted: dict[str, dict[str, bytes]] = {"test": {}, "final": {}}
        self._delivering = False

    @classmethod
    def prepare(cls, spec: SearchSpec) -> dict[str, bytes]:
        from ...reading.reader import read_series

        series = read_series(spec.data, spec)
        rows = total = len(series.values)
        # Other sensors may be the live ones in the rows that are kept, and more features mean fewer rows.
        while rows > max_rows(spec, series):
            rows = max_rows(spec, series)
            if spec.features is None:
                series = read_series(spec.data, spec, latest=rows / total)
        series = most_recent(series, rows)
        plan = plan_of(spec, series)
        if plan.paper and "cnn" in _options(spec.space.get("network")) and plan.history < 4:
            raise InputError(f"A CNN reads at least 4 rows, not {plan.history}. Give a longer --lookback.")
        return {SERIES_FILE: series.to_bytes()}

    def space(self) -> dict[str, Any]:
        space: dict[str, Any] = self.plan.space()
        space |= {"lookback": self.spec.lookback} if self.spec.lookback else {}
        for name, entry in self.spec.space.items():
            # A narrowed range keeps its scale, where it can.
            keeps_log = is_range(entry) and entry["low"] > 0 and is_range(space.get(name))
            space[name] = {"log": space[name].get("log", False)} | entry if keeps_log else entry
        return space

    def training(self) -> Training:
        if self.plan.paper:
            return Training(self.spec.epochs or PAPER_EPOCHS)
        epochs = self.spec.epochs or EPOCHS
        return Training(epochs, -(-epochs // 3) if self.strategy() == "screened" else None, 4 * epochs)

    def strategy(self) -> Any:
        return self.spec.strategy or ("textbook" if self.plan.paper else "screened")

    def generations(self) -> int | None:
        return self.spec.generations or (PAPER_GENERATIONS if self.plan.paper else None)

    def workload(self) -> SearchWorkload:
        return SearchWorkload(self.plan, widest_of(self.space()))

    def task(self, candidate: Candidate) -> Task:
        assert candidate.epochs
        if parent := self.scored.get(candidate.parent or ""):
            order = Train(candidate.epochs, parent.details["seed"], self.store.artifact(parent.id))
        else:
            order = Train(candidate.epochs, _seed(self.spec, int(candidate.id[1:])))
        return Task(candidate.id, candidate.config, order)

    def cohort_size(self, allowance: Allowance) -> int:
        if allowance.gpu_memory is None:
            return 1
        return min(self.spec.generation_size, max(1, allowance.gpu_memory // self.workload().member_bytes))

    def record(self, candidate: Candidate, artifact: bytes | None) -> None:
        super().record(candidate, artifact)
        if candidate.loss is not None:
            self._rank(candidate)
        if candidate is self.best and artifact:
            # The best candidate serves as the run's model until the end.
            self._leader, arrays = unpack(artifact)
            self.store.write(MODEL_FILE, arrays["model"].tobytes())

    def record_closing(self, outcome: Outcome) -> None:
        if rows := self._refitting.pop(outcome.id, None):
            if outcome.artifact:
                self._refitted[rows][outcome.id] = outcome.artifact
            else:
                self.store.log(f"Refit {outcome.id} failed: {outcome.error or 'it diverged'}")
        elif outcome.artifact:
            charts, arrays = unpack(outcome.artifact)
            self.store.write(MODEL_FILE, arrays["model"].tobytes())
            self.store.write(REPORT_FILE, json.dumps(charts).encode())
            self._delivered = outcome.details
        else:
            raise RunFailed(f"The winner could not be scored: {outcome.error}")

    def reserved_seconds(self, allowance: Allowance) -> float:
        # A worker's set-up fitted and scored every fold; the end fits two stages and scores one.
        setup = self._leader.get("setup_seconds", 0.0)
        last = LAST_SECONDS + SECONDS_A_COLUMN * len(self.plan.series.layout.columns)
        last += setup * (0.3 + 1.6 / len(self.plan.folds))
        if self.plan.paper:
            return last + super().reserved_seconds(allowance)
        training = sum(self._seconds_alone(candidate) for candidate in self._finalists)
        return last + 2 * training / allowance.slots

    def closing_tasks(self, allowance: Allowance) -> list[Task]:
        if self._waiting is None:
            self._waiting = deque(self._refits(allowance))
        if self._waiting:
            rows, tasks = self._waiting[0].payload.rows, []
            while (
                self._waiting
                and self._waiting[0].payload.rows == rows
                and len(tasks) < self.cohort_size(allowance)
            ):
                tasks.append(self._waiting.popleft())
                self._refitting[tasks[-1].id] = rows
            return tasks
        if self._refitting or self._delivering:
            return []
        self._delivering = True
        finalists = [artifact for one in self._finalists if (artifact := self.store.artifact(one.id))]
        refitted = {
            rows: [artifacts[id] for id in sorted(artifacts)] for rows, artifacts in self._refitted.items()
        }
        return [Task("deliver", {}, Deliver(finalists, refitted, self.spec.seed))]

    def needed_artifacts(self) -> set[str]:
        return self.searcher.continuable() | {candidate.id for candidate in self._finalists}

    def describe_loss(self, loss: float) -> str:
        return f"RMSE {loss**0.5:.4g}"

    def result(self) -> SearchResult:
        layout, best = self.plan.series.layout, self.best
        baselines = {name: {"validation": each} for name, each in self._leader.get("baselines", {}).items()}
        return SearchResult(
            target=layout.target,
            unit=layout.unit,
            horizon=self.plan.horizon,
            features=list(layout.features),
            known=list(layout.known_in_file),
            notes=list(self.plan.series.notes),
            space=self.space(),
            config=best and best.config,
            winner=best and Winner.model_validate(best, from_attributes=True),
            finalists=[candidate.id for candidate in self._finalists],
            **(self._delivered or {"validation": self._leader.get("validation"), "baselines": baselines}),
        )

    def _rank(self, candidate: Candidate) -> None:
        """The finalists are the best of each kind, as unlike networks blend better than the best few do.

        A line of continued candidates has one place.
        """
        lines: dict[int, Candidate] = {}
        for one in sorted([*self._finalists, candidate], key=lambda each: each.rank):
            lines.setdefault(one.details["seed"], one)
        kinds: dict[tuple[Any, ...], list[Candidate]] = {}
        for one in lines.values():
            kinds.setdefault(tuple(map(one.config.get, KIND)), []).append(one)
        ranked = sorted(
            (place, one.rank, one.id, one) for kind in kinds.values() for place, one in enumerate(kind)
        )
        self._finalists = [entry[-1] for entry in ranked[: 1 if self.plan.paper else FINALISTS]]

    def _seconds_alone(self, candidate: Candidate) -> float:
        """What training it from nothing on one stage would take."""
        parent = self.scored.get(candidate.parent or "")
        epochs = candidate.epochs or 1
        leg = epochs - ((parent and parent.epochs) or 0)
        return (candidate.seconds or 0) * epochs / leg / len(self.plan.folds)

    def _refits(self, allowance: Allowance) -> list[Task]:
        """New seeds and later rows, so that a lucky validation score does not carry into the model."""
        if self.plan.paper:
            return []
        return [refit_task(self.spec, one, rows) for rows in ("test", "final") for one in self._finalists]


def refit_task(spec: SearchSpec, finalist: Candidate, rows: Literal["test", "final"]) -> Task:
    order = Refit(finalist.epochs or 1, _seed(spec, int(finalist.id[1:]), 1), rows)
    return Task(f"{rows}-{finalist.id}", finalist.config, order)


def max_rows(spec: SearchSpec, series: Series) -> int:
    """How many of the latest rows a search uses."""
    rows, columns = series.values.shape
    return min(MAX_ROWS, MAX_VALUES // columns) if spec.preset == "default" else rows


def widest_of(space: dict[str, Any]) -> int:
    return max(_options(space["units"]))


def _seed(spec: SearchSpec, *numbers: int) -> int:
    return int(np.random.SeedSequence([spec.seed, *numbers]).generate_state(1)[0])


def _options(entry: Any) -> list[Any]:
    """The values that an entry of a space names: its bounds, its options or itself."""
    if is_range(entry):
        return [entry["low"], entry["high"]]
    return entry if isinstance(entry, list) else [entry]


def plan_of(spec: SearchSpec, series: Series) -> Plan:
    lookback = max(_options(spec.space.get("lookback", spec.lookback)))
    if (horizon := to_steps(spec.horizon, series.layout.step)) > MAX_HORIZON:
        raise InputError(
            f"A horizon of {spec.horizon} is {horizon:,} steps of {series.layout.step}, and a search takes "
            f"{MAX_HORIZON:,} at most. Give a longer --step."
        )
    return replace(Plan.of(series, horizon, lookback, spec.preset == "paper"), limits=(spec.min, spec.max))
