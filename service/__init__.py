"""What users call. Names load on first use, so that a query never waits for pandas or Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..trainables.errors import InputError
    from .client import Client
    from .cluster.embedded import embedded_ray
    from .errors import RunFailed
    from .run import Run
    from .specs.ensemble import EnsembleSpec
    from .specs.optimizers import OptimizerBenchmarkSpec
    from .specs.search import SearchSpec
    from .specs.tune import TuneSpec

__all__ = [
    "Client",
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
    "EnsembleSpec": ".specs.ensemble",
    "InputError": "..trainables.errors",
    "OptimizerBenchmarkSpec": ".specs.optimizers",
    "Run": ".run",
    "RunFailed": ".errors",
    "SearchSpec": ".specs.search",
    "TuneSpec": ".specs.tune",
    "embedded_ray": ".cluster.embedded",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
