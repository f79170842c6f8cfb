"""Runs cohorts as Tune trials on actors that start once and then stay.

Left alone, Tune ends an actor that has no next trial, and gives a free actor to a trial whose own is still
starting; either way TensorFlow is imported again. So a finished trial is held open until there is a cohort
for its actor, and the two are swapped in one step. A new actor's first trial carries no cohort, so none
ever waits behind a start-up or a busy cluster.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import TrialScheduler
from ray.tune.search import Searcher

from ...trainables.trainable import CohortTrainer, Equipment, Parcel
from ...trainables.work import Outcome
from ..cluster.resources import Demand, Share
from ..errors import RunFailed
from ..experiments.base import Cohort

# The journal is the record, so Tune's own loggers and snapshots would only cost time.
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000000",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S_AUTOSCALER": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",
}
# With more runs than slots, each gives its slot up after a turn, and stands back while another takes it.
_TURN_SECONDS = 120.0
_STAND_BACK_SECONDS = 5.0
_FAILED_STARTS = 3


class Work(Protocol):
    """What the pool serves."""

    def next_cohort(self, slots: int, gpu_memory: int | None) -> Cohort | None: ...

    def finish(self, cohort: Cohort, outcomes: Sequence[Outcome], busy_seconds: float) -> None: ...

    def lose(self, cohort: Cohort, reason: str, began: bool) -> None: ...

    def tick(self, pool: "Pool") -> bool:
        """Called between events. False ends the run."""
        ...


@dataclass
class _Slot:
    """One actor, and the trial that holds it now."""

    trial_id: str
    trial: Any = None
    cohort: Cohort | None = None
    began: bool = False
    equipped_at: float | None = None
    gpu_memory: int | None = None
    # What its trial reported, or the error that ended it, until the next step takes it.
    news: list[dict[str, Any] | str] = field(default_factory=list)

    @property
    def idle(self) -> bool:
        return self.equipped_at is not None and self.cohort is None


class Pool:
    def __init__(self, work: Work, demand: Demand, share: Share, equip: Callable[[int], Equipment]) -> None:
        self.actor_starts = 0
        self._work, self._demand, self._share, self._equip = work, demand, share, equip
        self._slots: dict[str, _Slot] = {}
        self._retired: list[Trial] = []
        self._controller: Any = None
        self._handover: _Slot | None = None
        self._opened = self._failed_starts = 0
        self._stand_back_until = 0.0
        self._asked = self._over = False

    @property
    def equipped(self) -> int:
        return sum(slot.equipped_at is not None for slot in self._slots.values())

    @property
    def starved(self) -> bool:
        """Whether the cluster has yet to grant a single slot."""
        return self._controller is not None and not self._controller._actor_manager.num_live_actors

    def run(self, name: str, callbacks: Sequence[tune.Callback]) -> None:
        os.environ.update(_TUNE_SETTINGS)
        with tempfile.TemporaryDirectory() as scratch:
            # Not Tuner, which pickles the searcher and callbacks for a restore that the journal replaces.
            tune.run(
                CohortTrainer,
                name=name,
                search_alg=_Suggester(self),
                scheduler=_Holder(self),
                callbacks=[_Events(self), _NoProgress(), *callbacks],
                num_samples=-1,
                resources_per_trial={"cpu": self._demand.cpus, "gpu": self._demand.gpus},
                reuse_actors=True,
                storage_path=scratch,
                trial_dirname_creator=lambda trial: trial.trial_id,
                raise_on_failed_trial=False,
                verbose=0,
            )

    def _begin_step(self) -> None:
        self._asked = False
        self._forget_retired()
        try:
            for slot in list(self._slots.values()):
                while slot.news:
                    self._take_news(slot, slot.news.pop(0))
            self._over = not self._work.tick(self)
        except Exception:
            self._release_all()
            raise
        self._shrink()

    def _take_news(self, slot: _Slot, news: dict[str, Any] | str) -> None:
        cohort, slot.cohort = slot.cohort, None
        if isinstance(news, str):
            del self._slots[slot.trial_id]
            self._retired.append(slot.trial)
            if cohort:
                self._work.lose(cohort, news, slot.began)
            elif slot.equipped_at is None:
                self._failed_starts += 1
                if self._failed_starts >= _FAILED_STARTS * self._share.slots:
                    raise RunFailed(f"Workers keep dying as they start: {news}")
        elif cohort:
            self._work.finish(cohort, news["outcomes"].take(), news["busy_seconds"])
        elif "unusable" in news:
            raise RunFailed(news["unusable"])
        else:
            slot.equipped_at, slot.gpu_memory = time.monotonic(), news["gpu_memory"]
            self._failed_starts = 0

    def _shrink(self) -> None:
        """Give back what is over this run's share, starting with slots that have cost nothing yet."""
        spare = sorted((s for s in self._slots.values() if s.cohort is None), key=lambda s: (s.idle, s.began))
        for slot in spare:
            if len(self._slots) > self._share.slots:
                self._release(slot)
            elif (
                self._share.crowded and time.monotonic() - (slot.equipped_at or float("inf")) > _TURN_SECONDS
            ):
                self._release(slot)
                self._stand_back_until = time.monotonic() + _STAND_BACK_SECONDS

    def _suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if self._handover:
            return None  # Tune would offer the freed actor to whichever trial it met first.
        idle = next((slot for slot in self._slots.values() if slot.idle), None)
        if idle and not (self._over or self._asked):
            self._asked = True
            if cohort := self._work.next_cohort(self._share.live_slots, idle.gpu_memory):
                self._retire(idle)
                idle.trial_id, idle.cohort, idle.began = trial_id, cohort, False
                self._slots[trial_id] = self._handover = idle
                return {"tasks": Parcel(list(cohort.tasks))}
            self._over = not self._work.tick(self)
        if self._over:
            self._release_all()
            return Searcher.FINISHED
        if len(self._slots) < self._share.slots and time.monotonic() >= self._stand_back_until:
            self._opened += 1
            self._slots[trial_id] = _Slot(trial_id)
            return {"equipment": Parcel(self._equip(self._opened))}
        return None

    def _retire(self, slot: _Slot) -> None:
        del self._slots[slot.trial_id]
        self._controller.stop_trial(slot.trial)
        self._retired.append(slot.trial)

    def _release(self, slot: _Slot) -> None:
        # Tune would wait for a busy actor, and keep an idle one in reserve.
        if not slot.idle and (actor := slot.trial.temporary_state.ray_actor):
            ray.kill(actor)
        self._retire(slot)
        self._controller._cleanup_cached_actors(force_all=True)

    def _release_all(self) -> None:
        for slot in list(self._slots.values()):
            if slot.trial:
                self._release(slot)

    def _forget_retired(self) -> None:
        """Tune keeps every trial and walks over them all. Forgetting keeps memory and step time flat."""
        while len(self._retired) > 1:
            trial, controller = self._retired.pop(0), self._controller
            controller.get_trials().remove(trial)
            for kept in ("_live", "_stopped", "_failed", "_resetting"):
                getattr(controller, f"{kept}_trials").discard(trial)
            controller._trials_to_cache.discard(trial)
            shutil.rmtree(trial.local_path or "", ignore_errors=True)


class _Suggester(Searcher):
    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool

    def suggest(self, trial_id: str) -> Any:
        return self._pool._suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        pass


class _Holder(TrialScheduler):
    """Leaves a trial open after its result, and sends each new cohort to the actor just freed for it."""

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._pool._controller = tune_controller._tune_controller
        self._pool._slots[trial.trial_id].trial = trial

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        slot, self._pool._handover = self._pool._handover, None
        return slot.trial if slot else None

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict) -> str:
        self._pool._slots[trial.trial_id].news.append(result)
        return TrialScheduler.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        # The first lines of Tune's report are a heading and Ray's verdict; the rest are ids.
        reason = " ".join(Path(str(trial.error_file)).read_text().splitlines()[1:2])
        self._pool._slots[trial.trial_id].news.append(reason)

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict) -> None:
        pass

    def on_trial_remove(self, tune_controller: Any, trial: Trial) -> None:
        pass

    def debug_string(self) -> str:
        return "One cohort a trial, on actors that stay."


class _Events(tune.Callback):
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._pool._begin_step()

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        slot = self._pool._slots[trial.trial_id]
        slot.began = True
        self._pool.actor_starts += slot.equipped_at is None


class _NoProgress(TrialProgressCallback):
    """Stands in for the one that Tune would add, which prints trials and keeps them all."""

    def _ignore(self, *arguments: Any, **info: Any) -> None:
        pass

    on_trial_result = on_trial_complete = on_trial_error = _ignore
