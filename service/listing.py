"""A run's candidates as one ranked table, for the terminal, the log and the UI. Imports nothing heavy."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from .records import Candidate
from .text import printable

# What the journal's loss is the square of, by kind of run.
_ROOTED = {"search": "validation RMSE", "optimizers": "validation RMSE", "ensemble": "held-out RMSE"}
_FIELDS = ("epochs", "seconds", "population", "generation")


@dataclass(frozen=True)
class Metric:
    """What a run optimises, as its user knows it. The journal holds a loss: an MSE, or a negated score."""

    name: str
    rooted: bool = False
    maximised: bool = False

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> Self:
        if spec["kind"] in _ROOTED:
            return cls(_ROOTED[spec["kind"]], rooted=True)
        # Of several objectives, the loss is the first.
        name, mode = (_first(spec.get(key)) for key in ("metric", "mode"))
        return cls(name or "loss", maximised=mode == "max")

    def __call__(self, loss: Any) -> Any:
        return None if loss is None else loss**0.5 if self.rooted else -loss if self.maximised else loss

    @property
    def label(self) -> str:
        """A function that returns a bare number has the metric `loss`, even where higher is better."""
        return "score" if self.maximised and self.name == "loss" else self.name


def _first(value: Any) -> Any:
    return value[0] if isinstance(value, list | tuple) else value


def flattened(nested: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested names joined with dots, as `optimizer.lr`."""
    flat = {}
    for name, value in nested.items():
        if isinstance(value, dict) and value:
            flat.update(flattened(value, f"{prefix}{name}."))
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def standing(candidate: Candidate) -> tuple[bool, bool, float]:
    """Sorts the best first. Those that broke a constraint follow, and then those that were pruned."""
    return not candidate.eligible, candidate.status != "finished", candidate.rank


def status_of(candidate: Candidate) -> str:
    """Says why one that finished ranks below worse scores."""
    return "infeasible" if candidate.status == "finished" and not candidate.eligible else candidate.status


def metrics_of(candidate: Candidate, metric: Metric) -> dict[str, Any]:
    """The run's own metric, and then every other that the candidate reported."""
    reported = candidate.details.get("metrics") or {}
    others = {name: _whole(value) for name, value in reported.items() if name != metric.name}
    return {metric.label: metric(candidate.loss), **others}


def _whole(value: Any) -> Any:
    """A count as an integer again, since every metric is stored as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e10 else value


class Listing:
    """Columns of values by name, with a row for each of `candidates`, which are sorted best first."""

    def __init__(self, candidates: Iterable[Candidate], spec: Mapping[str, Any]) -> None:
        self.metric = Metric.of(spec)
        self.candidates = ranked = sorted(candidates, key=standing)
        self.metrics = _columns([metrics_of(each, self.metric) for each in ranked])
        self.config = _columns([flattened(each.config) for each in ranked])

    @cached_property
    def table(self) -> dict[str, list[Any]]:
        """The columns that hold anything, the most telling first."""
        own = {name: [getattr(c, name) for c in self.candidates] for name in ("id", *_FIELDS)}
        own["status"] = list(map(status_of, self.candidates))
        metrics = distinct(self.metrics, own, "metrics")
        config = distinct(self.config, {**own, **metrics}, "config")
        columns = {"id": own.pop("id"), "status": own.pop("status"), **metrics, **config, **own}
        return {
            name: values
            for name, values in columns.items()
            if name in ("id", "status") or any(value is not None for value in values)
        }


def distinct(columns: Mapping[str, list[Any]], taken: Mapping[str, Any], group: str) -> dict[str, list[Any]]:
    """Under their own names, or as GROUP.NAME where that is another column's."""
    return {f"{group}.{name}" if name in taken else name: values for name, values in columns.items()}


def _columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def fitted(widths: Sequence[float], room: float) -> list[list[int]]:
    """The places of a table's columns, in parts that each fit the room and begin with the first column."""
    parts = [[0]]
    for place in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[each] for each in (*parts[-1], place)) > room:
            parts.append([0])
        parts[-1].append(place)
    return parts


def cell(value: Any) -> str:
    """A value in a line of plain text."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e10 else f"{value:.5g}"
    if isinstance(value, Mapping):
        return " ".join(f"{name}={cell(item)}" for name, item in flattened(value).items())
    return "-" if value is None else printable(str(value))
