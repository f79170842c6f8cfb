"""Differential evolution on the user's own function, command or Keras model."""

import json
import math
from bisect import insort
from typing import Any

from ....searchers import Training, Winner
from ....trainables.bundles import bundle
from ....trainables.errors import InputError
from ....trainables.own_code.rounds import Aim, Leg
from ....trainables.work import Task, Workload
from ...listing import Metric
from ...records import Candidate
from ...store.files import encode
from ...store.writer import RunWriter
from ..base import Allowance
from ..evolving import Evolving
from .export import KERAS_FILE
from .pruning import Pruner
from .result import KEPT, FrontMember, TuneResult
from .source import collect, importable
from .spec import DEFAULT_TRIALS, KERAS_EPOCHS, TuneSpec

# The user's files, their pickled objects, what to run among them, and the values of `env`.
CODE_FILE, OBJECTS_FILE, ENTRY_FILE, ENV_FILE = "code.zip", "objects.pickle", "entry.json", "env.json"
# What a trial costs beside its training.
_OVERHEAD_SECONDS = 0.02
# How pydantic writes a secret.
_MASK = "**********"


class Tuning(Evolving):
    spec: TuneSpec  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(self, spec: TuneSpec, store: RunWriter) -> None:
        # Users state scores, and the search minimises a loss.
        self._sign = -1 if spec.modes[0] == "max" else 1
        super().__init__(spec, store)
        self._goal, self._pruner = spec.goal, Pruner()
        self._epochs = spec.epochs or (KERAS_EPOCHS if spec.builder else None)
        # What could still win or change a winner's mean, by id; the winners; and the best with saved files.
        self._contenders: dict[str, Candidate] = {}
        self._front: list[Winner] = []
        self._top: list[Candidate] = []
        self._spent = 0.0
        self._delivered: Candidate | None = None

    @classmethod
    def prepare(cls, spec: TuneSpec) -> dict[str, bytes]:
        secrets = {name: value.get_secret_value() for name, value in dict(spec.env).items()}  # pyright: ignore
        if masked := [name for name, value in secrets.items() if value == _MASK]:
            raise InputError(f"A stored spec does not hold the value of {masked[0]}. Give it again, in env.")
        source = collect(spec)
        inputs = {CODE_FILE: bundle(source.files), ENTRY_FILE: encode(source.entry)}
        optional = {OBJECTS_FILE: source.objects, ENV_FILE: secrets and encode(secrets)}
        return inputs | {name: content for name, content in optional.items() if content}

    def space(self) -> dict[str, Any]:
        return self.spec.space

    def training(self) -> Training | None:
        if not (epochs := self._epochs):
            return None
        return Training(epochs, max(1, epochs // 3) if self.strategy() == "screened" else None, 3 * epochs)

    def searcher_options(self) -> dict[str, Any]:
        spec = self.spec
        return {
            "metric": ["loss", *map(_key, spec.metrics[1:])],
            "mode": ["min", *spec.modes[1:]],
            "constraints": {_key(name): bounds for name, bounds in spec.constraints.items()},
            "repeats": spec.repeats,
            "points_to_evaluate": [*spec.points_to_evaluate, *self.warm_start()],
        }

    def planned(self) -> int | None:
        return super().planned() or (None if self.spec.budget else DEFAULT_TRIALS)

    def workload(self) -> Workload:
        from ....trainables.own_code.command import OwnCommand
        from ....trainables.own_code.workload import OwnFunction, OwnKerasModel

        spec, read = self.spec, self.store.read
        aim = Aim(spec.metrics, self._sign < 0, self._goal.bounds)
        common = read(CODE_FILE), aim, None if spec.repeats else spec.seed
        extras = {"objects": read(OBJECTS_FILE, optional=True), "variables": {}}
        if spec.env:
            extras["variables"] = json.loads(read(ENV_FILE))
        # Format 1 has no such file.
        named = [importable(name) for name in (spec.function, spec.builder, spec.dataset) if name]
        entry = json.loads(read(ENTRY_FILE, optional=not spec.command) or "[]") or named
        if spec.command:
            return OwnCommand(*common, entry, spec.metric_pattern, **extras)
        return (OwnFunction if spec.function else OwnKerasModel)(*common, *entry, **extras)

    def next_ids(self, allowance: Allowance) -> list[str]:
        if self.spec.repeats:
            # The repeats come last, so the searcher must know when that is.
            limits = [allowance.candidates]
            if allowance.seconds is not None and self._spent:
                each = self._spent / len(self._contenders) + _OVERHEAD_SECONDS
                limits.append(int(allowance.seconds * allowance.slots / each))
            self.searcher.set_remaining(min((n for n in limits if n is not None), default=None))
        return super().next_ids(allowance)

    def task(self, candidate: Candidate) -> Task:
        spec, bars, keep_below = self.spec, {}, math.inf
        if candidate.epochs:
            parent = self.scored.get(candidate.parent or "")
            done = parent and (parent.epochs if spec.builder else parent.details.get("checkpoint"))
            if parent and done and (weights := self.store.artifact(parent.id)):
                leg = Leg(done, candidate.epochs, weights, parent.details["metrics"])
                return Task(candidate.id, candidate.config, leg)
        elif (
            self._goal.objectives == 1
            and candidate.status == "running"
            and not candidate.origin.get("repeat")
        ):
            if spec.prune and self.best:
                bars = self._pruner.bars(self.best)
            if len(self._top) == KEPT and not spec.repeats:
                keep_below = self._top[-1].rank
        return Task(
            candidate.id, candidate.config, Leg(0, candidate.epochs, bars=bars, keep_below=keep_below)
        )

    def result_of(self, candidate: Candidate) -> dict[str, Any] | None:
        if candidate.loss is None:
            return None
        details, pruned = candidate.details, candidate.status == "pruned"
        result = {_key(name): details["metrics"].get(name) for name in self._goal.names}
        result |= {"loss": candidate.loss, "pruned": pruned, "cost": self._cost(candidate)}
        if rounds := details.get("rounds"):
            result["training_iteration"] = rounds
            # The searcher counts a curve back from its end, so a thinned or a short one would mislead it.
            if rounds == (candidate.epochs or len(details["curve"])):
                result["curve"] = [
                    None if score is None else self._sign * score for score in details["curve"]
                ]
        return result

    def record(self, candidate: Candidate, artifact: bytes | None) -> None:
        if candidate.id not in self.scored:
            self._take_in(candidate)
        # With repeats, the best can be one that ended earlier.
        best = self.best if self.spec.builder and self.best is not self._delivered else None
        runs = (best.id, *self._front[0].repeats) if best else ()
        if weights := next(filter(None, map(self.store.artifact, runs)), None):
            self.store.write(KERAS_FILE, weights)
            self._delivered = best

    def needed_artifacts(self) -> set[str]:
        needed = {each.id for each in self._top} | {winner.id for winner in self._front}
        # Any leader that is being repeated may yet win, and its first run's files may be gone.
        needed |= {id for id, each in self._contenders.items() if each.origin.get("repeat") == 1}
        if self._epochs:
            needed |= self.searcher.continuable()
        return {id for id in needed & self.scored.keys() if self._has_files(self.scored[id])}

    def has_reached_target(self) -> bool:
        target, winner = self.spec.target_loss, next(iter(self._front), None)
        if target is None or not winner or len(winner.repeats) < self.spec.repeats:
            return False
        return self._sign * winner.scores[self.spec.metrics[0]] <= self._sign * target

    def describe_loss(self, loss: float) -> str:
        metric = Metric(self.spec.metrics[0], maximised=self._sign < 0)
        return f"{metric.label} {metric(loss):.5g}"

    def best_loss(self) -> float | None:
        return self._sign * self._front[0].scores[self.spec.metrics[0]] if self._front else None

    def result(self) -> TuneResult:
        spec = self.spec
        stated = {"metric": spec.metrics[0], "mode": spec.modes[0], "ending": self.ending}
        if not (best := self.best):
            return TuneResult(**stated, infeasible=len(self.scored))
        winner = self._front[0]
        members = [
            FrontMember(id=each.id, scores=each.scores, config=self._config(each), repeats=len(each.repeats))
            for each in self._front
        ]
        return TuneResult(
            **stated,
            config=self._config(winner),
            id=best.id,
            epochs=best.epochs and best.details.get("rounds", best.details.get("checkpoint", best.epochs)),
            loss=self.best_loss(),
            score=winner.scores[spec.metrics[0]],
            repeats=len(winner.repeats),
            validation=best.details["metrics"] | winner.scores,
            front=members if self._goal.objectives > 1 else None,
        )

    def _take_in(self, candidate: Candidate) -> None:
        if candidate.loss is not None:
            self.scored[candidate.id] = candidate
            self._pruner.record(candidate)
        if candidate.eligible and self._has_files(candidate) and not candidate.origin.get("repeat"):
            insort(self._top, candidate, key=lambda each: each.rank)
            del self._top[KEPT:]
        if candidate.status == "pruned" or not (self.spec.repeats or candidate.eligible):
            return
        self._contenders[candidate.id] = candidate
        self._spent += candidate.seconds or 0.0
        self._front = self._goal.front(
            (id, each.origin, each.details.get("metrics") if each.loss is not None else None)
            for id, each in self._contenders.items()
        )
        self.best = self.scored[self._front[0].id] if self._front else None
        if not self.spec.repeats:
            # One that is beaten stays beaten.
            self._contenders = {winner.id: self._contenders[winner.id] for winner in self._front}

    def _has_files(self, candidate: Candidate) -> bool:
        return bool(self.spec.builder or candidate.details.get("saved"))

    def _config(self, winner: Winner) -> dict[str, Any]:
        config = self.scored[winner.id].config
        return {name: value for name, value in config.items() if not (self.spec.repeats and name == "seed")}

    def _cost(self, candidate: Candidate) -> float | None:
        """The clock counts only in a run that time alone ends, so that a seed repeats any other."""
        details, timed = candidate.details, self.spec.budget and not self.spec.max_candidates
        if "cost" in details:
            return details["cost"]
        if not timed:
            return candidate.epochs and len(details.get("curve", [0]))
        # What a whole training would have cost, or poor configs would seem cheap.
        whole = self._pruner.usual_rounds / details["rounds"] if candidate.status == "pruned" else 1
        return (candidate.seconds or 0.0) * whole + _OVERHEAD_SECONDS


def _key(metric: str) -> str:
    """Its name for the searcher, to which keys such as "cost" mean something else."""
    return f"metrics/{metric}"
