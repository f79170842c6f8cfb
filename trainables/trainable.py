"""The Tune Trainable: a worker that holds a run's workload and trains one cohort a trial."""

import math
import os
import re
import stat
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import ray
from ray import tune

from .engine import devices, program_cache
from .work import Outcome, Task, Workload

# The keys of an `Assignment` in a trial's config, and of a `Report` in its result. Loggers see neither.
ASSIGNMENT, REPORT = "_assignment", "_report"
# A worker's standard output and error each start afresh at this size.
MAX_LOG_BYTES = 16 * 2**20

# By their text, since each framework has its own classes for them.
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|ResourceExhaustedError|bad_alloc|out of memory|(can't|cannot) allocate memory", re.I
)
_GPU_ERROR = re.compile(r"CUDA[ _]error|CU(BLAS|DNN|FFT|SOLVER)_STATUS", re.I)


@dataclass(frozen=True)
class WorkerSettings:
    label: str
    # A reference, since unpickling the workload may import TensorFlow, which must be configured first.
    workload: "ray.ObjectRef"
    uses_tensorflow: bool
    cpus: int
    gpu_share: float


@dataclass(frozen=True)
class Assignment:
    """What a trial needs beside its config. With no tasks, it ends its worker."""

    settings: WorkerSettings
    tasks: Sequence[Task]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # Tune copies configs, and tasks hold weights.


@dataclass(frozen=True)
class Report:
    outcomes: Sequence[Outcome]
    seconds: float
    gpu_memory: int | None


class WorkerSpoiled(RuntimeError):
    """The process ran out of memory or met a GPU error, so later trials need another."""


def describe(error: BaseException) -> str:
    """An error, and the line that raised it."""
    text = "".join(traceback.format_exception_only(error)).strip()[:2000]
    frames = traceback.extract_tb(error.__traceback__)
    return f"{text} ({frames[-1].filename.rpartition('/')[2]}, line {frames[-1].lineno})" if frames else text


def run_cohort(workload: Workload, tasks: Sequence[Task]) -> list[Outcome]:
    """An error fails the tasks. Only `WorkerSpoiled` is raised, which ends the worker."""
    began = time.perf_counter()
    try:
        return workload.run(tasks)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        reason = describe(error)
        if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(reason):
            raise WorkerSpoiled(f"Out of memory: {reason}") from None
        if _GPU_ERROR.search(reason):
            raise WorkerSpoiled(f"GPU error: {reason}") from None
        if program_cache.clear_if_suspect(error):
            return run_cohort(workload, tasks)
        seconds = (time.perf_counter() - began) / len(tasks)
        return [Outcome(task.id, error=reason, seconds=seconds) for task in tasks]


class CohortTrainer(tune.Trainable):
    """Reports `loss`: its candidate's, or the lowest of its cohort's `losses`."""

    def setup(self, config: dict[str, Any]) -> None:
        assignment: Assignment = self.config.pop(ASSIGNMENT)
        settings, self._tasks = assignment.settings, assignment.tasks
        self._label = settings.label
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"
        threading.Thread(target=_cap_logs, daemon=True).start()
        self._gpu_memory = devices.configure(settings.cpus, settings.gpu_share, settings.uses_tensorflow)
        self._workload: Workload = ray.get(settings.workload)

    def __repr__(self) -> str:
        return getattr(self, "_label", type(self).__name__)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._tasks = new_config.pop(ASSIGNMENT).tasks
        # Tune makes a folder for every trial, and nothing is written there.
        with suppress(OSError):
            Path(str(self.logdir)).rmdir()
        return bool(self._tasks)

    def step(self) -> dict[str, Any]:
        began = time.perf_counter()
        outcomes = run_cohort(self._workload, self._tasks)
        losses = [math.nan if outcome.loss is None else outcome.loss for outcome in outcomes]
        result: dict[str, Any] = {"loss": min(filter(math.isfinite, losses), default=math.nan)}
        if len(outcomes) > 1:
            result["losses"] = losses
        result[REPORT] = Report(outcomes, time.perf_counter() - began, self._gpu_memory)
        return result


def _cap_logs() -> None:
    """Ray never rotates a worker's output, so a trial that prints in a loop would fill the disk."""
    while True:
        for descriptor in (1, 2):
            with suppress(OSError):
                file = os.fstat(descriptor)
                if stat.S_ISREG(file.st_mode) and file.st_size > MAX_LOG_BYTES:
                    os.ftruncate(descriptor, 0)
                    os.lseek(descriptor, 0, os.SEEK_SET)
                    os.write(descriptor, b"evotune dropped this worker's earlier output, for its size.\n")
        time.sleep(0.2)
