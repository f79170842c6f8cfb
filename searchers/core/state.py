"""A search's state as plain data, so that saving it needs no pickle."""

from dataclasses import asdict
from typing import Any

from .distribution import Distribution
from .evolution import Evolution, Progress
from .lineage import Lineage, Suggestion
from .refining import Refinement, RefiningEvolution


def dump(evolution: Evolution) -> dict[str, Any]:
    return {
        "progress": asdict(evolution.progress),
        "lineages": [
            [
                x.values,
                [*x.losses.items()],
                x.epochs,
                x.id,
                x.cost,
                x.stalled,
                [*x.others.items()],
                [*x.repeats],
            ]
            for x in evolution.lineages.values()
        ],
        "pending": {id: trial.as_json() for id, trial in evolution.pending.items()},
        "members": {name: [x and x.values for x in members] for name, members in evolution.members.items()},
        "queue": list(evolution.queue),
        "waiting": [x.values for x in evolution.waiting],
        "fits": [list(fit) for fit in evolution.fits],
    } | (_dump_refinement(evolution) if isinstance(evolution, RefiningEvolution) else {})


def load(evolution: Evolution, state: dict[str, Any]) -> None:
    """Fill a new evolution of the same space and settings."""
    evolution.progress = Progress(**state["progress"])
    for listed, losses, *rest in state["lineages"]:
        values = tuple(listed)
        lineage = Lineage(values, evolution.space.point(values), dict(losses), *rest)
        lineage.others, lineage.repeats = dict(lineage.others), list(lineage.repeats)
        evolution.lineages[values] = lineage
    evolution.pending = {id: Suggestion.from_json(fields) for id, fields in state["pending"].items()}
    for name, members in state["members"].items():
        evolution.members[name] = [None if x is None else evolution.lineages[tuple(x)] for x in members]
    evolution.queue = [tuple(values) for values in state["queue"]]
    evolution.waiting = [evolution.lineages[tuple(values)] for values in state["waiting"]]
    evolution.fits = [list(fit) for fit in state["fits"]]
    if isinstance(evolution, RefiningEvolution) and "refinement" in state:
        _load_refinement(evolution, state)


def _dump_refinement(evolution: RefiningEvolution) -> dict[str, Any]:
    current = evolution.refinement
    return {
        "refinement": current and asdict(current) | {"distribution": current.distribution.as_json()},
        "refined": list(evolution.refined),
        "share": evolution.share,
    }


def _load_refinement(evolution: RefiningEvolution, state: dict[str, Any]) -> None:
    evolution.refined, evolution.share = [tuple(values) for values in state["refined"]], state["share"]
    if saved := state["refinement"]:
        evolution.refinement = Refinement(
            Distribution.from_json(saved["distribution"]),
            tuple(saved["best"]),
            [list(fit) for fit in saved["fits"]],
            [tuple(values) for values in saved["batch"]],
            saved["first_gap"],
            saved["idle_batches"],
        )
