"""What users call. Names load on first use, so that a query never waits for pandas or Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..trainables.errors import InputError
    from .client import Client
    from .cluster.embedded import embedded_ray
    from .errors import ClusterError, RunFailed
    from .experiments.ensemble.spec import EnsembleSpec
    from .experiments.optimizers.spec import OptimizerBenchmarkSpec
    from .experiments.search.spec import SearchSpec
    from .experiments.tune.spec import TuneSpec
    from .run import Run

__all__ = [
    "Client",
    "ClusterError",
    "EnsembleSpec",
    "InputError",
    "OptimizerBenchmarkSpec",
    "Run",
    "RunFailed",
    "SearchSpec",
    "TuneSpec",
    "embedded_ray",
]

_MODULES = {
    "Client": ".client",
    "ClusterError": ".errors",
    "EnsembleSpec": ".experiments.ensemble.spec",
    "InputError": "..trainables.errors",
    "OptimizerBenchmarkSpec": ".experiments.optimizers.spec",
    "Run": ".run",
    "RunFailed": ".errors",
    "SearchSpec": ".experiments.search.spec",
    "TuneSpec": ".experiments.tune.spec",
    "embedded_ray": ".cluster.embedded",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
