"""What a trial takes, and how many fit."""

import math
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...trainables.errors import InputError
from ..settings import Settings
from .autoscaling import largest_cluster

Node = Mapping[str, float]

# Two trials on a GPU let one train while the other compiles or reports.
_TRIALS_PER_GPU = 2


@dataclass(frozen=True)
class Demand:
    """The resources of one trial."""

    cpus: int
    gpus: float

    @classmethod
    def stated_by(cls, spec: Mapping[str, Any]) -> "Demand":
        """The least that a stored spec can run on."""
        return cls(spec["cpus_per_trial"], spec["gpus_per_trial"] or 0)

    def __str__(self) -> str:
        cores = f"{self.cpus} CPU{'s' * (self.cpus > 1)}"
        return f"{cores} and {self.gpus:g} of a GPU" if self.gpus else cores

    def fits(self, nodes: Sequence[Node]) -> int:
        """How many such trials the nodes hold. A share cannot straddle two GPUs."""
        per_gpu = math.floor(1 / self.gpus + 1e-6) if self.gpus else 0
        return sum(
            int(min(node.get("CPU", 0) // self.cpus, node.get("GPU", 0) * per_gpu if per_gpu else math.inf))
            for node in nodes
        )

    def require(self, nodes: Sequence[Node]) -> None:
        if not self.fits(nodes):
            shapes = sorted({f"{node.get('CPU', 0):g} CPU, {node.get('GPU', 0):g} GPU" for node in nodes})
            raise InputError(
                f"A trial needs {self}, which no node can ever offer (nodes: {'; '.join(shapes)}). "
                "Lower --gpus-per-trial or --cpus-per-trial, or use a cluster with such a node."
            )


def choose_demand(cpus: int, gpus: float | None, trains_on_gpu: bool, nodes: Sequence[Node]) -> Demand:
    if gpus is None:
        per_gpu = [node["CPU"] // cpus // node["GPU"] for node in nodes if Demand(cpus, 1).fits([node])]
        gpus = 1 / min(max(min(per_gpu), 1), _TRIALS_PER_GPU) if per_gpu and trains_on_gpu else 0
    demand = Demand(cpus, gpus)
    demand.require(nodes)
    return demand


def this_machine() -> Node:
    """At least what an embedded Ray would find, without starting it."""
    settings = Settings()
    gpus = int(bool(shutil.which("nvidia-smi"))) if settings.gpus is None else settings.gpus
    return {"CPU": settings.cpus or os.cpu_count() or 1, "GPU": gpus}


def live_nodes() -> list[Node]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def possible_nodes() -> Sequence[Node]:
    """The nodes that an autoscaler could have at once, or without one those that are there."""
    return max(live_nodes(), largest_cluster(), key=len)


def packages_of(spec: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a runtime environment that gives a run's workers the packages that it names."""
    return {"pip": list(packages)} if (packages := spec.get("packages")) else {}
