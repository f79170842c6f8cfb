"""The Tune callback that writes a run's journal, and publishes its result."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.tune import Callback
from ray.tune.experiment import Trial
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...trainables.engine.devices import UnusableGpu
from ...trainables.output import left_behind
from ...trainables.trainable import ASSIGNMENT, REPORT, WorkerSpoiled, output_file
from ...trainables.work import Outcome
from ..errors import RunFailed
from ..experiments.base import Experiment
from ..records import Candidate, now
from ..store.writer import RunWriter
from .cohorts import HOPELESS, Cohort, Cohorts, NotRestored
from .progress import Progress

# A task is blamed once it has been alone on this many workers that died.
_TRIES = 3
# The longest that the stored result lags behind, unless the best has changed.
_PUBLISH_SECONDS = 1.0
# How long the other nodes get to hand over a dead worker's output.
_FETCH_SECONDS = 10.0


class Journal(NotRestored, Callback):
    """Comes first among the callbacks, and takes evotune's own keys out of what the others see."""

    def __init__(
        self, experiment: Experiment, cohorts: Cohorts, store: RunWriter, progress: Progress
    ) -> None:
        self._experiment, self._cohorts, self._store, self._progress = experiment, cohorts, store, progress
        self._deaths: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()
        self._publish_at: float | None = 0.0
        # Done at the end of Tune's step, since it turns an error in a trial's hook into its own.
        self._due: list[Callable[[], None]] = []

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        del trial.config[ASSIGNMENT]
        self._due.append(partial(self.begin, trial.trial_id))

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any
    ) -> None:
        if report := result.pop(REPORT, None):
            self._due.append(partial(self.finish, trial.trial_id, report.outcomes))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        trial.config.pop(ASSIGNMENT, None)
        if trial.trial_id in self._cohorts.open:
            self._due.append(
                partial(self.lose, trial.trial_id, cause_of_death(trial), partial(_last_output, trial))
            )

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        trial.config.pop(ASSIGNMENT, None)
        # Tune makes a folder for every trial. It stays if a logger has written there.
        with suppress(OSError):
            Path(str(trial.local_path)).rmdir()

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        while self._due:
            self._due.pop(0)()
        self._progress.tick()
        if self._publish_at is not None and time.monotonic() >= self._publish_at:
            self._store.show_running()
            self._publish()

    def begin(self, trial_id: str) -> None:
        cohort = self._cohorts.open[trial_id]
        cohort.began = True
        cohort.candidates = [replace(candidate, started=now()) for candidate in cohort.candidates]
        if cohort.candidates:
            self._store.record_candidates(cohort.candidates)
            self._progress.started(cohort.candidates)
            self._publish_soon()

    def finish(self, trial_id: str, outcomes: Sequence[Outcome]) -> None:
        cohort, experiment = self._cohorts.open.pop(trial_id), self._experiment
        by_id = {outcome.id: outcome for outcome in outcomes}
        if sorted(by_id) != sorted(task.id for task in cohort.tasks):
            raise RuntimeError("A workload must return one outcome for each task.")
        best = experiment.best_loss()
        # Weights first, so that a row never names weights that a kill has lost.
        for outcome in outcomes:
            if outcome.artifact is not None and (cohort.candidates or outcome.id in experiment.scored):
                self._store.keep_artifact(outcome.id, outcome.artifact)
            if outcome.output and cohort.candidates:
                self._store.keep_output(outcome.id, outcome.output)
        if cohort.candidates:
            self._record(
                [_ended(candidate, by_id[candidate.id], cohort) for candidate in cohort.candidates], by_id
            )
        else:
            for outcome in outcomes:
                if retrained := experiment.scored.get(outcome.id):
                    experiment.record(retrained, outcome.artifact)
                else:
                    experiment.record_closing(outcome)
        if experiment.best_loss() != best:
            self._publish()
        self._store.drop_artifacts_except(experiment.needed_artifacts())
        self._publish_soon()
        if not experiment.scored and self._errors.total() >= HOPELESS:
            raise self._nothing_trained()

    def lose(self, trial_id: str, cause: Exception, last_output: Callable[[], str] = str) -> None:
        """A trial's worker died. Halving its cohort finds a task that was to blame, if one was."""
        cohorts = self._cohorts
        cohort, reason = cohorts.open[trial_id], str(cause)

        def fail(error: str) -> None:
            output = f"{last_output().rstrip()}\n{error}".lstrip()
            self.finish(trial_id, [Outcome(task.id, error=error, output=output) for task in cohort.tasks])

        if cohort.timeout:
            fail(cohort.timeout)
            return
        if not isinstance(cause, UnusableGpu):
            self._store.log(f"A worker died, with {len(cohort.tasks)} task(s). {reason}")
        if cohort.began and len(cohort.tasks) > 1:
            cohorts.again.extend(cohorts.open.pop(trial_id).halves())
            return
        self._deaths[cohort.name] += cohort.began
        if self._deaths[cohort.name] < _TRIES:
            cohort.began = False
            cohorts.withdraw(trial_id)
            return
        if not isinstance(cause, WorkerSpoiled):
            reason = f"Its worker died {_TRIES} times, from a crash or for lack of memory. {reason}"
        fail(reason)

    def record_exchange(self, exchange: dict[str, Any]) -> None:
        self._store.record_exchange(exchange)
        self._progress.exchanged(exchange)

    def close(self, stopped: bool) -> None:
        """Once every trial has ended."""
        self._progress.tick(last=True)
        self._publish()
        if self._experiment.scored:
            self._experiment.check_result()
        elif not stopped:
            raise self._nothing_trained()

    def _record(self, ended: Sequence[Candidate], outcomes: dict[str, Outcome]) -> None:
        self._store.record_candidates(ended)
        for candidate in ended:
            self._progress.ended(candidate)
            if candidate.error:
                self._errors[candidate.error] += 1
            self._cohorts.tell(candidate)
            self._experiment.record(candidate, outcomes[candidate.id].artifact)

    def _publish(self) -> None:
        self._publish_at, counts = None, self._progress.counts
        # With repeats, the best is a mean and not the lowest loss.
        if (loss := self._experiment.best_loss()) not in (None, counts.best_loss):
            counts.best_loss, counts.best = loss, self._experiment.describe_loss(loss or 0.0)
        self._experiment.publish()

    def _publish_soon(self) -> None:
        if self._publish_at is None:
            self._publish_at = time.monotonic() + _PUBLISH_SECONDS

    def _nothing_trained(self) -> RunFailed:
        if self._errors:
            error, count = self._errors.most_common(1)[0]
            return RunFailed(f"No candidate could be trained. {count} failed with: {error}")
        if count := self._progress.counts.candidates:
            return RunFailed(
                f"All {count} candidates failed or diverged; `evotune trials` shows each. "
                "If they diverged, lower the range of the learning rate."
            )
        return RunFailed("The budget ran out before a candidate was trained. Resume with a larger --budget.")


def cause_of_death(trial: Trial) -> Exception:
    """What the worker raised, or else Ray's account of its end."""
    # Under a heading, Tune's file has a traceback, or Ray's verdict and then ids.
    lines = Path(str(trial.error_file)).read_text(errors="replace").strip().splitlines()[1:]
    for kind in (WorkerSpoiled, UnusableGpu):
        if raised := [line for line in lines if line.startswith(f"{kind.__module__}.{kind.__name__}: ")]:
            return kind(raised[-1].partition(": ")[2])
    return RuntimeError(lines[-1] if any(line.startswith('  File "') for line in lines) else lines[0])


def _last_output(trial: Trial) -> str:
    """What a trial printed before its worker died. The file is on whichever node that was."""
    file = output_file(trial.storage.trial_working_directory)  # pyright: ignore[reportOptionalMemberAccess]
    if (output := left_behind(file)) is not None:
        return output
    fetch, here = ray.remote(num_cpus=0)(left_behind), ray.get_runtime_context().get_node_id()
    asked = [
        fetch.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)).remote(file)
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here
    ]
    with suppress(RayError):
        return next(filter(None, ray.get(asked, timeout=_FETCH_SECONDS)), "")
    return ""


def _ended(candidate: Candidate, outcome: Outcome, cohort: Cohort) -> Candidate:
    loss = float(outcome.loss) if outcome.loss is not None and math.isfinite(outcome.loss) else None
    failure = "timed_out" if cohort.timeout else "failed"
    success = "pruned" if outcome.pruned else "finished"
    return replace(
        candidate,
        status=success if loss is not None else failure if outcome.error else "diverged",
        loss=loss,
        error=outcome.error,
        finished=now(),
        seconds=outcome.seconds,
        details={**candidate.details, **outcome.details},
    )
