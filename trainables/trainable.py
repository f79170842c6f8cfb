"""The Tune Trainable: a worker that holds a run's workload and trains one cohort a trial."""

import math
import os
import re
import tempfile
import time
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import ray
from ray import tune
from ray.tune.result import AUTO_RESULT_KEYS

from .engine import devices, program_cache
from .output import cap_worker_logs, captured
from .work import Outcome, Task, Workload

# The keys of an `Assignment` in a trial's config, and of a `Report` in its result. Loggers see neither.
ASSIGNMENT, REPORT = "_assignment", "_report"
# Keys of a result that mean something to Tune. A reported metric of such a name goes under "metrics/".
_TAKEN = {*AUTO_RESULT_KEYS, "loss", "losses", "config", "done", "should_checkpoint", REPORT}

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
    """After running out of memory, a GPU error or a damaged program, trials need another process."""


def describe(error: BaseException) -> str:
    """An error, and the line that raised it."""
    text = "".join(traceback.format_exception_only(error)).strip()[:2000]
    frames = traceback.extract_tb(error.__traceback__)
    return f"{text} ({frames[-1].filename.rpartition('/')[2]}, line {frames[-1].lineno})" if frames else text


def output_file(trial_folder: str) -> str:
    """Where a running trial's output lies on its node."""
    return f"{trial_folder}.txt"


def run_cohort(workload: Workload, tasks: Sequence[Task], file: str | None = None) -> list[Outcome]:
    """An error fails the tasks. Only `WorkerSpoiled` is raised, which ends the worker."""
    print(f"evotune: {' '.join(task.id for task in tasks)} started", flush=True)
    with ExitStack() as stack:
        file = file or f"{stack.enter_context(tempfile.TemporaryDirectory())}/output"
        with captured(Path(file)) as output:
            outcomes = _outcomes(workload, tasks)
    text = output.text()
    ends = [f"evotune: {outcome.id} {outcome.summary}" for outcome in outcomes]
    print(*[""] * (text[-1:] not in "\n"), *ends, sep="\n", flush=True)
    return [replace(outcome, output=text) for outcome in outcomes]


def _outcomes(workload: Workload, tasks: Sequence[Task]) -> list[Outcome]:
    began = time.perf_counter()
    try:
        return workload.run(tasks)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        reason = workload.without_secrets(describe(error))
        if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(reason):
            raise WorkerSpoiled(f"Out of memory: {reason}") from None
        if _GPU_ERROR.search(reason):
            raise WorkerSpoiled(f"GPU error: {reason}") from None
        if program_cache.clear_if_suspect(error):
            raise WorkerSpoiled(f"A compiled program may have been damaged: {reason}") from None
        seconds = (time.perf_counter() - began) / len(tasks)
        return [Outcome(task.id, error=reason, seconds=seconds) for task in tasks]


class CohortTrainer(tune.Trainable):
    """Reports `loss`: its candidate's, beside that one's metrics, or the lowest of its cohort's `losses`."""

    def setup(self, config: dict[str, Any]) -> None:
        assignment: Assignment = self.config.pop(ASSIGNMENT)
        settings, self._tasks = assignment.settings, assignment.tasks
        self._label = settings.label
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"
        # Inside Ray's session, where a workload may keep files.
        os.chdir(Path(str(self.logdir)).parent)
        cap_worker_logs()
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
        outcomes = run_cohort(self._workload, self._tasks, output_file(str(self.logdir)))
        losses = [math.nan if outcome.loss is None else outcome.loss for outcome in outcomes]
        result: dict[str, Any] = {"loss": min(filter(math.isfinite, losses), default=math.nan)}
        if len(outcomes) > 1:
            result["losses"] = losses
        else:
            for name, value in outcomes[0].details.get("metrics", {}).items():
                if name != "loss" or value != result["loss"]:
                    result[f"metrics/{name}" if name in _TAKEN else name] = value
        result[REPORT] = Report(outcomes, time.perf_counter() - began, self._gpu_memory)
        return result
