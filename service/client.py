"""Submits runs, and finds them again."""

import secrets
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from ..trainables.errors import InputError
from .cluster import standing
from .cluster.launch import start_embedded
from .experiments.kinds import KINDS
from .experiments.search.spec import SearchSpec
from .listing import standing as standing_of
from .run import Run
from .settings import Settings
from .specs.base import RunSpec
from .specs.evolution import WARM_START_FILE
from .specs.trackers import pack_trackers
from .specs.values import pack
from .store.files import encode
from .store.runs import Order, RunStore

if TYPE_CHECKING:
    from .cluster.remote import Cluster, JobStore

_WARM_START_CONFIGS = 5
_RESOURCES = {"slots", "cpus_per_trial", "gpus_per_trial", "trial_timeout"}


class Client:
    """With no address, runs go to the cluster of `evotune cluster up`, or else each gets a Ray of its own.

    `storage` is a folder or an S3 URI. With an address, it is where the cluster keeps the runs.

    Example:
        run = Client().submit(SearchSpec(data="oxygen.csv", target="oxygen", budget="2m"))
        print(run.wait().best().config)
    """

    def __init__(self, address: str | None = None, storage: str | Path | None = None) -> None:
        settings = Settings()
        self.address = address or settings.address
        storage = str(storage) if storage else settings.storage
        on_disk = storage and "://" not in storage and not storage.startswith("~")
        self.storage = str(Path(storage).absolute()) if storage and on_disk else storage

    def submit(self, spec: RunSpec, *, callbacks: Sequence[Any] = (), began: float | None = None) -> Run:
        """Check the input, start the run and return. Its budget counts from `began`, or from now.

        `callbacks` are Tune callbacks. Copies of them run in the driver, and are not stored.
        """
        began = began or time.time()
        trackers = pack_trackers(spec.mlflow, callbacks, local=not self.address)
        name = spec.name or f"{spec.kind}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        spec = spec.model_copy(update={"name": name})
        # Before a long read of the data. A store behind jobs is asked once, when the run starts.
        if isinstance(self.store, RunStore):
            self.store.refuse_taken(name)
        inputs = {}
        if earlier := getattr(spec, "warm_start", None):
            inputs = _warm_start(Run(self, earlier))
            if isinstance(spec, SearchSpec):
                spec = spec.following(Run(self, earlier).spec())
        inputs |= KINDS[spec.kind].experiment().prepare(spec)
        document = spec.model_dump(mode="json")
        order = Order(name, document, inputs, spec.budget_seconds, spec.max_candidates, began, {}, trackers)
        return self._start(order, document)

    def resume(
        self,
        name: str,
        budget: str | float | None = None,
        trials: int | None = None,
        *,
        callbacks: Sequence[Any] = (),
        began: float | None = None,
        **resources: Any,
    ) -> Run:
        """Go on with a run, for `budget` more time or up to `trials` candidates in all.

        `resources` replace the run's `slots`, `cpus_per_trial`, `gpus_per_trial` or `trial_timeout`.
        """
        if unknown := resources.keys() - _RESOURCES:
            raise InputError(
                f"A resumed run cannot change {min(unknown)}; only {', '.join(sorted(_RESOURCES))}."
            )
        try:
            given = RunSpec(kind="", budget=budget, trials=trials, **resources)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(
                f"{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}."
            ) from None
        overrides = given.model_dump(include=_RESOURCES, exclude_unset=True)
        order = Order(name, None, {}, given.budget_seconds, trials, began or time.time(), overrides)
        spec = self.store.describe(name)["spec"]
        order.trackers = pack_trackers(spec.get("mlflow"), callbacks, local=not self.address)
        return self._start(order, spec)

    def get(self, name: str) -> Run:
        self.store.describe(name)
        return Run(self, name)

    def list(self) -> list[dict[str, Any]]:
        """The status of every run, newest first."""
        return self.store.statuses()

    @cached_property
    def store(self) -> "RunStore | JobStore":
        return self._cluster(self.address, self.storage).store() if self.address else RunStore(self.storage)

    def _start(self, order: Order, spec: dict[str, Any]) -> Run:
        address, storage = self.address, self.storage
        if not address:
            store = RunStore(storage)
            if not (local := standing.find()):
                start_embedded(store, order)
                return Run(self, order.name)
            address, storage = local.address, store.location
        self._cluster(address, storage).start(order, spec["kind"], spec.get("target"))
        # The cluster has now marked its store, which may show that this machine shares it.
        vars(self).pop("store", None)
        return Run(self, order.name)

    @staticmethod
    def _cluster(address: str, storage: str | None) -> "Cluster":
        from .cluster.remote import Cluster

        return Cluster(address, storage)


def _warm_start(earlier: Run) -> dict[str, bytes]:
    """The input file that holds an earlier run's best few configs."""
    ranked = sorted((c for c in earlier.candidates() if c.loss is not None), key=standing_of)
    distinct = list({encode(config): config for config in (pack(c.config) for c in ranked)}.values())
    if not distinct:
        raise InputError(f"Run {earlier.name} has no trained candidate to start from. Name another run.")
    return {WARM_START_FILE: encode(distinct[:_WARM_START_CONFIGS])}
