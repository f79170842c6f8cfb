"""What to try next."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.goal import Goal, Winner
from .core.training import Training

if TYPE_CHECKING:
    from .exchange import EliteExchange
    from .searcher import DifferentialEvolution

__all__ = ["DifferentialEvolution", "EliteExchange", "Goal", "Training", "Winner"]

_NEED_RAY = {"DifferentialEvolution": ".searcher", "EliteExchange": ".exchange"}


def __getattr__(name: str) -> Any:
    # On first use, so that the core can be imported without Ray.
    if name not in _NEED_RAY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_NEED_RAY[name], __name__), name)
