"""The Tune Trainable: an actor that holds a run's workload and trains one cohort a trial."""

import os
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune

from .engine import devices, program_cache
from .work import Outcome, Task, Workload


class Parcel:
    """Carries something large in a trial's config or result, where Tune would copy, print and keep it."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def __deepcopy__(self, memo: dict[int, Any]) -> "Parcel":
        return self

    def __repr__(self) -> str:
        return "parcel"

    def take(self) -> Any:
        content, self._content = self._content, None
        return content


@dataclass(frozen=True)
class Equipment:
    """What a new actor's first trial brings."""

    label: str
    # A reference, since unpickling the workload may import TensorFlow, which must be configured first.
    workload: "ray.ObjectRef"
    uses_tensorflow: bool
    cpus: int
    gpu_share: float


def describe(error: BaseException) -> str:
    """An error, and the line that raised it."""
    text = "".join(traceback.format_exception_only(error)).strip()[:2000]
    frames = traceback.extract_tb(error.__traceback__)
    return f"{text} ({frames[-1].filename.rpartition('/')[2]}, line {frames[-1].lineno})" if frames else text


def run_cohort(workload: Workload, tasks: Sequence[Task]) -> list[Outcome]:
    """Never raises, since that would end the actor. Halves a cohort that does not fit in memory."""
    began = time.perf_counter()
    try:
        return workload.run(tasks)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        if program_cache.clear_if_suspect(error):
            return run_cohort(workload, tasks)
        # By name, so that a workload without TensorFlow need not import it.
        too_large = isinstance(error, MemoryError) or type(error).__name__ == "ResourceExhaustedError"
        if not too_large or len(tasks) == 1:
            reason = f"Out of memory: {describe(error)}" if too_large else describe(error)
            seconds = (time.perf_counter() - began) / len(tasks)
            return [Outcome(task.id, error=reason, seconds=seconds) for task in tasks]
    # Outside the handler, whose traceback would keep the failed arrays alive.
    half = len(tasks) // 2
    return run_cohort(workload, tasks[:half]) + run_cohort(workload, tasks[half:])


class CohortTrainer(tune.Trainable):
    """An actor's first trial only equips it. Each later one carries a cohort."""

    def setup(self, config: dict[str, Any]) -> None:
        self._equipment: Equipment = config["equipment"].take()
        self._workload: Workload | None = None
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"

    def __repr__(self) -> str:
        return self._equipment.label if hasattr(self, "_equipment") else type(self).__name__

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # Tune makes a folder for every trial, and nothing is written there.
        with suppress(OSError):
            Path(str(self.logdir)).rmdir()
        return True

    def step(self) -> dict[str, Any]:
        if self._workload is None:
            return self._equip()
        began = time.perf_counter()
        outcomes = run_cohort(self._workload, self.config["tasks"].take())
        return {"outcomes": Parcel(outcomes), "busy_seconds": time.perf_counter() - began}

    def _equip(self) -> dict[str, Any]:
        equipment = self._equipment
        try:
            memory = devices.configure(equipment.cpus, equipment.gpu_share, equipment.uses_tensorflow)
            self._workload = ray.get(equipment.workload)
        except devices.UnusableGpu as error:
            return {"unusable": str(error)}
        except Exception as error:
            return {"unusable": f"A worker could not start: {describe(error)}"}
        return {"gpu_memory": memory}
