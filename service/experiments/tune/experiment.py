"""Differential evolution on the user's own function or Keras model."""

from typing import Any

from ....searchers import Training
from ....trainables.bundles import bundle
from ....trainables.own_code.workload import Leg, OwnFunction, OwnKerasModel
from ....trainables.work import Task, Workload
from ...records import Candidate
from ...store.writer import RunWriter
from ..evolving import Evolving
from .result import TuneResult
from .source import collect, importable
from .spec import DEFAULT_TRIALS, TuneSpec

CODE_FILE = "code.zip"
KERAS_FILE = "model.keras"


class Tuning(Evolving):
    spec: TuneSpec  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(self, spec: TuneSpec, store: RunWriter) -> None:
        # Users state scores, and the search minimises a loss.
        self._sign = -1 if spec.mode == "max" else 1
        target = spec.target_loss and self._sign * spec.target_loss
        super().__init__(spec.model_copy(update={"target_loss": target}), store)

    @classmethod
    def prepare(cls, spec: TuneSpec) -> dict[str, bytes]:
        references = [name for name in (spec.function, spec.builder, spec.dataset) if name]
        return {CODE_FILE: bundle(collect(references, spec.include))}

    def space(self) -> dict[str, Any]:
        return self.spec.space

    def training(self) -> Training | None:
        if not self.spec.builder:
            return None
        epochs = self.spec.epochs
        return Training(epochs, max(1, epochs // 3) if self.strategy() == "screened" else None, 3 * epochs)

    def planned(self) -> int | None:
        return super().planned() or (None if self.spec.budget else DEFAULT_TRIALS)

    def workload(self) -> Workload:
        spec = self.spec
        common = (self.store.read(CODE_FILE), spec.metric, spec.mode == "max", spec.seed)
        if spec.function:
            return OwnFunction(*common, importable(spec.function))
        return OwnKerasModel(*common, importable(str(spec.builder)), importable(str(spec.dataset)))

    def task(self, candidate: Candidate) -> Task:
        if candidate.epochs is None:
            return super().task(candidate)
        weights = self.store.artifact(candidate.parent) if candidate.parent else None
        done = self.scored[candidate.parent].epochs if candidate.parent and weights else 0
        return Task(candidate.id, candidate.config, Leg(done or 0, candidate.epochs, weights))

    def record(self, candidate: Candidate, artifact: bytes | None) -> None:
        super().record(candidate, artifact)
        if candidate is self.best and artifact:
            self.store.write(KERAS_FILE, artifact)

    def needed_artifacts(self) -> set[str]:
        return {*self.searcher.continuable(), self.best.id} if self.spec.builder and self.best else set()

    def describe_loss(self, loss: float) -> str:
        return f"{self.spec.metric} {self._sign * loss:.5g}"

    def result(self) -> TuneResult:
        if not (best := self.best):
            return TuneResult(metric=self.spec.metric, mode=self.spec.mode)
        return TuneResult(
            metric=self.spec.metric,
            mode=self.spec.mode,
            config=best.config,
            id=best.id,
            epochs=best.epochs,
            loss=best.loss,
            score=self._sign * best.rank,
            validation=best.details["metrics"],
        )
