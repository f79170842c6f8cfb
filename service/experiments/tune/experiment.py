"""Differential evolution on the user's own function or Keras model."""

from typing import Any

from ....searchers import Training
from ....trainables.bundles import bundle
from ....trainables.own_code.workload import Leg, OwnFunction, OwnKerasModel
from ....trainables.work import Outcome, Task, Workload
from ...records import Candidate
from ..base import RunContext
from ..evolving import Evolving
from .source import collect, importable
from .spec import DEFAULT_TRIALS, TuneSpec

CODE_FILE = "code.zip"
KERAS_FILE = "model.keras"


class Tuning(Evolving):
    spec: TuneSpec  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(self, spec: TuneSpec, context: RunContext) -> None:
        # Users state scores, and the search minimises a loss.
        self._sign = -1 if spec.mode == "max" else 1
        target = spec.target_loss and self._sign * spec.target_loss
        super().__init__(spec.model_copy(update={"target_loss": target}), context)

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
        common = (self.context.read(CODE_FILE) or b"", spec.metric, spec.mode == "max", spec.seed)
        if spec.function:
            return OwnFunction(*common, importable(spec.function))
        return OwnKerasModel(*common, importable(str(spec.builder)), importable(str(spec.dataset)))

    def task(self, candidate: Candidate) -> Task:
        if candidate.epochs is None:
            return super().task(candidate)
        weights = self.context.artifact(candidate.parent) if candidate.parent else None
        done = self.scored[candidate.parent].epochs if candidate.parent and weights else 0
        return Task(candidate.id, candidate.config, Leg(done or 0, candidate.epochs, weights))

    def tell(self, outcome: Outcome, candidate: Candidate | None) -> None:
        super().tell(outcome, candidate)
        if candidate is self.best:
            self.conclude()

    def conclude(self) -> None:
        if self.best and self.spec.builder and (model := self.context.artifact(self.best.id)):
            self.context.write(KERAS_FILE, model)

    def needed_artifacts(self) -> set[str] | None:
        if not self.spec.builder:
            return None
        return {*self.searcher.continuable(), *([self.best.id] if self.best else [])}

    def describe_loss(self, loss: float) -> str:
        return f"{self.spec.metric} {self._sign * loss:.5g}"

    def summary(self) -> dict[str, Any]:
        best = self.best
        if best is None or best.loss is None:
            return {"config": None}
        trained = f" after {best.epochs} epochs" if best.epochs else ""
        return {
            "id": best.id,
            "config": best.config,
            "epochs": best.epochs,
            "loss": best.loss,
            "metric": self.spec.metric,
            "mode": self.spec.mode,
            "score": self._sign * best.loss,
            "validation": best.details["metrics"],
            "headline": [f"Best {self.describe_loss(best.loss)}, from candidate {best.id}{trained}."],
            "tables": [
                {"title": "Best config", "columns": ["name", "value"], "rows": list(best.config.items())}
            ],
        }
