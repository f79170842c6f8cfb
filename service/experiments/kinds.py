"""The kinds of run. Classes are named, not imported, since most commands need none of them."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..specs.base import RunSpec
    from .base import Experiment


@dataclass(frozen=True)
class Kind:
    """A kind's spec, experiment, result and report are in the folder of its name."""

    name: str
    spec_class: str
    experiment_class: str
    purpose: str

    def spec(self) -> type["RunSpec"]:
        return getattr(import_module(f".{self.name}.spec", __package__), self.spec_class)

    def experiment(self) -> type["Experiment"]:
        return getattr(import_module(f".{self.name}.experiment", __package__), self.experiment_class)

    def report(self) -> ModuleType:
        """Has the page's `subject` and its `SECTIONS`."""
        return import_module(f".{self.name}.report", __package__)


KINDS = {
    kind.name: kind
    for kind in (
        Kind("search", "SearchSpec", "Search", "Search for the best forecaster of a column."),
        Kind("ensemble", "EnsembleSpec", "Ensemble", "Train and filter an ensemble of random LSTMs."),
        Kind("optimizers", "OptimizerBenchmarkSpec", "OptimizerBenchmark", "Compare optimizers on a series."),
        Kind("tune", "TuneSpec", "Tuning", "Tune your own function, command or Keras model."),
    )
}
