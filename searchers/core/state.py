"""A search's state as plain data, so that saving it needs no pickle."""

from dataclasses import asdict
from typing import Any

from .evolution import Evolution, Progress
from .lineage import Lineage, Suggestion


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
    }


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
