"""What a trial takes, how many fit, and each run's fair part of a shared cluster."""

import json
import math
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...trainables.errors import InputError
from ..settings import Settings
from .autoscaling import largest_cluster

Node = Mapping[str, float]

# Two trials on a GPU let one train while the other compiles or reports.
_TRIALS_PER_GPU = 2
# Unless told otherwise, a run makes a cluster grow to hold one generation at most.
_GROWTH_SLOTS = 20
_NAMESPACE = b"evotune-runs"
_POLL_SECONDS = 1.0
_FORGOTTEN_SECONDS = 20.0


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
    """What an embedded Ray would find, without starting it."""
    from ray._private.accelerators import NvidiaGPUAcceleratorManager
    from ray._private.utils import get_num_cpus

    settings = Settings()
    found = NvidiaGPUAcceleratorManager.get_current_node_num_accelerators
    return {
        "CPU": settings.cpus or get_num_cpus(),
        "GPU": found() if settings.gpus is None else settings.gpus,
    }


def live_nodes() -> list[Node]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def possible_nodes() -> Sequence[Node]:
    """The nodes that an autoscaler could have at once, or without one those that are there."""
    return max(live_nodes(), largest_cluster(), key=len)


def fair_part(mine: float, others: Sequence[float]) -> float:
    """Max-min fairness, in fractions of the cluster: what modest runs leave is split among the rest."""
    left, wishes = 1.0, sorted([*others, mine])
    for served, wish in enumerate(wishes):
        level = left / (len(wishes) - served)
        if wish >= level:
            return min(mine, level)
        left -= wish
    return mine


class Share:
    """This run's part of the cluster. Runs post their wishes in Ray's key-value store, and all agree."""

    def __init__(self, demand: Demand, slots: int | None, candidates: int | None) -> None:
        import ray

        self._demand, self._stated, self._candidates = demand, slots, candidates
        self._key = f"{time.time():.3f}-{ray.get_runtime_context().get_job_id()}".encode()
        self._closed = threading.Event()
        # Slots to ask for, and how many of them the nodes that are up could hold.
        self.slots = self.live_slots = 1
        # More runs than slots: someone has to wait for a turn.
        self.crowded = False
        self.polls = 0
        self._poll()
        threading.Thread(target=self._keep_polling, daemon=True).start()

    def close(self) -> None:
        from ray.experimental.internal_kv import _internal_kv_del

        self._closed.set()
        _internal_kv_del(self._key, namespace=_NAMESPACE)

    def _keep_polling(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            with suppress(Exception):  # The driver notices when `polls` stops growing.
                self._poll()

    def _poll(self) -> None:
        from ray.experimental import internal_kv as kv

        live = self._demand.fits(live_nodes())
        capacity = max(self._demand.fits(largest_cluster()), live, 1)
        wish = (
            min(self._stated or max(live, _GROWTH_SLOTS), self._candidates or capacity, capacity) / capacity
        )
        kv._internal_kv_put(self._key, json.dumps([time.time(), wish]).encode(), namespace=_NAMESPACE)
        others: dict[bytes, float] = {}
        for key in set(kv._internal_kv_list(b"", namespace=_NAMESPACE)) - {self._key}:
            seen, other = json.loads(kv._internal_kv_get(key, namespace=_NAMESPACE) or "[0, 0]")
            if time.time() - seen < _FORGOTTEN_SECONDS:
                others[key] = other
            else:
                kv._internal_kv_del(key, namespace=_NAMESPACE)
        part = fair_part(wish, list(others.values())) * capacity
        # Slots are whole, so the oldest of the runs that want more round up and the rest round down.
        rivals = [key for key, other in others.items() if other * capacity > part + 1e-6]
        rank = sum(key < self._key for key in rivals)
        whole = math.floor(part + 1e-6)
        self.slots = max(1, whole + (rank < round((part - whole) * (len(rivals) + 1))))
        self.live_slots = max(1, min(self.slots, live))
        self.crowded = len(others) >= capacity
        self.polls += 1
