"""One attempt at a run, from its lease to its last word."""

import _thread
import os
import signal
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import TYPE_CHECKING

from ...trainables.engine.devices import hide_gpus
from ...trainables.errors import InputError
from ..cluster.resources import Share, choose_demand, possible_nodes
from ..errors import RunFailed
from ..experiments.kinds import KINDS
from ..store.lease import Lease, LeaseLost, Status
from ..store.runs import RunStore
from ..store.writer import RunWriter
from .context import Context
from .monitors import Metrics, TensorBoard

if TYPE_CHECKING:
    from ...trainables.work import Workload
    from ..experiments.base import Experiment
    from ..specs.base import RunSpec

# A head that has not answered for this long is taken for gone.
_SILENT_SECONDS = 20.0


class Attempt:
    def __init__(self, store: RunStore, lease: Lease, elapsed: float) -> None:
        self._lease, self._state, self._name = lease, lease.state, lease.run
        self._run = store.describe(lease.run)
        self._store = RunWriter(store.files, lease)
        self._context = Context(self._store, lease.state, elapsed)
        # A bucket charges for every request.
        self._beat_seconds = 0.5 if store.files.appends else 2.0
        self._share: Share | None = None
        self._metrics: Metrics | None = None
        self._ending = threading.Event()
        self._ended = threading.Event()

    def carry_out(self, ray_session: AbstractContextManager[str]) -> bool:
        """Run to the end, in a session that gives the dashboard's address. True if it went well."""
        signal.signal(signal.SIGINT, self._interrupt)
        signal.signal(signal.SIGTERM, self._interrupt)
        heart = threading.Thread(target=self._keep_beating, daemon=True)
        with ExitStack() as stack:
            try:
                try:
                    heart.start()
                    self._store.reserve_space()
                    self._work(stack, ray_session)
                finally:
                    self._ending.set()
                status, message = "stopped" if self._context.stopping else "finished", None
            except KeyboardInterrupt:
                status, message = "interrupted", "it was told to end at once"
            except Exception as error:
                status, message = self._explain(error)
            self._metrics = None
        # Only now, so that no Ray process is left when a client sees the end.
        self._ended.set()
        heart.join()
        self._last_word(status, message)
        return status in ("finished", "stopped")

    def _work(self, stack: ExitStack, ray_session: AbstractContextManager[str]) -> None:
        # Ray's start is mostly a wait for other processes, so the experiment loads meanwhile.
        loading = ThreadPoolExecutor(1).submit(self._load)
        self._state.dashboard = stack.enter_context(ray_session) or None
        signal.signal(signal.SIGTERM, self._interrupt)  # Ray has put in its own.
        hide_gpus()
        spec, experiment, workload = loading.result()

        import ray
        from threadpoolctl import threadpool_limits

        from ...trainables.trainable import Equipment
        from .dispatch import Dispatcher
        from .pool import Pool

        # The cores are the workers'.
        threadpool_limits(1)
        state, context = self._state, self._context
        on_tensorflow = workload.uses_tensorflow
        demand = choose_demand(spec.cpus_per_trial, spec.gpus_per_trial, on_tensorflow, possible_nodes())
        remaining = state.planned and max(1, state.planned - state.candidates)
        self._share = Share(demand, spec.slots, remaining)
        stack.callback(self._share.close)
        self._metrics = Metrics(self._name, spec.kind)
        context.needs = str(demand)
        self._announce(f"up to {self._share.slots} at a time, each on {demand}")
        board = TensorBoard(self._store, state) if spec.tensorboard else None
        if board:
            context.progress.listeners.append(board.record)

        reference = ray.put(workload)

        def equip(slot: int) -> Equipment:
            label = f"evotune {self._name} slot {slot}"
            return Equipment(label, reference, on_tensorflow, demand.cpus, demand.gpus)

        dispatcher = Dispatcher(experiment, context)
        Pool(dispatcher, demand, self._share, equip).run(self._name, experiment.callbacks())
        context.progress.tick(last=True)
        if board:
            board.close()
        if state.best_loss is not None:
            experiment.conclude()
        elif not context.stopping:
            raise dispatcher.nothing_trained()
        dispatcher.store_summary()

    def _load(self) -> tuple["RunSpec", "Experiment", "Workload"]:
        from . import pool  # noqa: F401  Ray Tune takes a second to import.

        kind, state = KINDS[self._run["kind"]], self._state
        spec = kind.spec().model_validate(self._run["spec"])
        experiment = kind.experiment()(spec, self._context)
        history = self._store.history()
        self._context.progress.describe_loss = experiment.describe_loss
        self._context.progress.restore(history)
        experiment.replay(history)
        # Unless `resume` has lifted that limit.
        if state.planned is None and state.candidates < (experiment.planned() or 0) and spec.trials is None:
            state.planned = experiment.planned()
        return spec, experiment, experiment.workload()

    def _announce(self, pace: str) -> None:
        state, target = self._state, self._run["spec"].get("target")
        subject = f"{self._run['kind']} {self._name}" + (f" for {target}" if target else "")
        opening = f"Resuming {subject} after {state.candidates} candidates" if state.attempt > 1 else ""
        self._store.log(f"{opening or f'Starting {subject}'}: {pace}.")
        if state.dashboard:
            self._store.log(state.login())

    def _interrupt(self, *_: object) -> None:
        # Any moment will do: the store is ordered so that even a kill loses nothing.
        if not self._ending.is_set():
            raise KeyboardInterrupt

    def _explain(self, error: Exception) -> tuple[Status, str]:
        if isinstance(error, InputError | RunFailed | LeaseLost):
            return "failed", str(error)
        if isinstance(error, OSError):
            return "interrupted", f"{error}. Check the store's free space and permissions"
        with suppress(OSError, LeaseLost):
            self._store.log("".join(traceback.format_exception(error)))
        return "failed", f"{type(error).__name__}: {error}"

    def _last_word(self, status: Status, message: str | None) -> None:
        state = self._state
        with suppress(OSError):
            self._store.release_space()
        with suppress(OSError, LeaseLost):
            self._store.log(f"{status.capitalize()}: {message or state.progress(time_left=False)}")
        with suppress(OSError, LeaseLost):
            spent = self._context.clock.spent()
            self._lease.renew(status=status, message=message, spent=spent, running=0, seconds_left=None)

    def _keep_beating(self) -> None:
        polls = silent = 0
        while True:
            try:
                self._beat()
            except LeaseLost:
                _thread.interrupt_main()
            except OSError as error:
                print(f"Could not renew the lease: {error}", flush=True)
            if self._share:
                polls, silent = self._share.polls, silent + 1 if self._share.polls == polls else 0
            # Counted in beats, so that a laptop's sleep is not silence.
            if silent * self._beat_seconds > _SILENT_SECONDS:
                # Every call into Ray now blocks, so there is no orderly way out.
                self._last_word("interrupted", "the cluster's head stopped answering")
                os._exit(1)
            if self._ended.wait(self._beat_seconds):
                return

    def _beat(self) -> None:
        context = self._context
        left = context.progress.seconds_left(context.clock.left())
        request = self._store.stop_request()
        if request == b"now":
            _thread.interrupt_main()
        context.stopping = request is not None
        self._lease.renew(spent=context.clock.spent(), seconds_left=left)
        if metrics := self._metrics:
            metrics.publish(self._state, context.progress.rate())


def seconds_since(began: float, at_least: float = 0.0) -> float:
    """The age of the user's command. The bounds allow for a cluster whose clock differs from theirs."""
    return min(max(time.time() - began, at_least), at_least + 30)
