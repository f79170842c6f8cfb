"""Between an experiment and the pool: allowances, the journal, and second tries."""

import math
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace

from ...trainables.work import Outcome
from ..errors import RunFailed
from ..experiments.base import Allowance, Cohort, Experiment
from ..records import Candidate
from ..store.files import encode
from ..store.lease import now
from .context import Context
from .pool import Pool

# A task is blamed once it has been alone on this many workers that died.
_TRIES = 3
# A run gives up if this many candidates fail before any succeeds.
_HOPELESS = 10
_SUMMARY_SECONDS = 1.0


class Dispatcher:
    def __init__(self, experiment: Experiment, context: Context) -> None:
        self._experiment, self._context = experiment, context
        self._state, self._store, self._progress = context.state, context.store, context.progress
        self._again: deque[Cohort] = deque()
        self._deaths: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()
        self._open_cohorts = 0
        self._exhausted = False
        self._summary = b""
        self._summary_due: float | None = 0.0

    def next_cohort(self, slots: int, gpu_memory: int | None) -> Cohort | None:
        if self._again:
            return self._again.popleft()
        state = self._state
        left = None if state.planned is None else max(0, state.planned - state.candidates - state.running)
        seconds = self._context.clock.left()
        # An experiment may overrun its budget for a first result, but not for ever.
        fruitless = seconds == 0 and state.best_loss is None and state.candidates >= _HOPELESS
        left = 0 if self._context.stopping or fruitless else left
        cohort = self._experiment.next_cohort(Allowance(seconds, left, slots, gpu_memory))
        if cohort is None:
            self._exhausted = not self._open_cohorts
            return None
        started = [replace(row, status="running", started=now()) for row in cohort.candidates]
        if started:
            self._store.record_candidates(started)
            self._progress.started(started)
            self._note_change()
        self._open_cohorts += 1
        return Cohort(cohort.tasks, started)

    def finish(self, cohort: Cohort, outcomes: Sequence[Outcome], busy_seconds: float) -> None:
        self._open_cohorts -= 1
        self._state.busy_seconds += busy_seconds
        if sorted(outcome.id for outcome in outcomes) != sorted(task.id for task in cohort.tasks):
            raise RuntimeError("A workload must return one outcome for each task.")
        outcomes = [o if o.loss is None or math.isfinite(o.loss) else replace(o, loss=None) for o in outcomes]
        by_id = {outcome.id: outcome for outcome in outcomes}
        ended = {row.id: _ended(row, by_id[row.id]) for row in cohort.candidates}
        for id in ended:
            if (artifact := by_id[id].artifact) is not None:
                self._store.keep_artifact(id, artifact)
        if ended:
            self._store.record_candidates([ended[o.id] for o in outcomes if o.id in ended])
        best = self._state.best_loss
        for outcome in outcomes:
            if candidate := ended.get(outcome.id):
                self._progress.ended(candidate)
                if candidate.status == "failed":
                    self._errors[candidate.error or ""] += 1
            self._experiment.tell(outcome, ended.get(outcome.id))
        if (needed := self._experiment.needed_artifacts()) is not None:
            self._store.drop_artifacts_except(needed)
        if self._state.best_loss != best:
            self.store_summary()
        self._note_change()
        if self._state.best_loss is None and self._errors.total() >= _HOPELESS:
            raise self.nothing_trained()

    def lose(self, cohort: Cohort, reason: str, began: bool) -> None:
        """A worker died. Halving its cohort finds a task that was to blame, if one was."""
        self._context.log(f"A worker died, with {len(cohort.tasks)} task(s). {reason}")
        if not began:
            self._again.append(cohort)
        elif len(cohort.tasks) > 1:
            half = len(cohort.tasks) // 2
            for tasks in (cohort.tasks[:half], cohort.tasks[half:]):
                ids = {task.id for task in tasks}
                self._again.append(Cohort(tasks, [row for row in cohort.candidates if row.id in ids]))
            self._open_cohorts += 1
        else:
            id = cohort.tasks[0].id
            self._deaths[id] += 1
            if self._deaths[id] < _TRIES:
                self._again.append(cohort)
            else:
                error = f"Its worker died {_TRIES} times, from a crash or for lack of memory. {reason}"
                self.finish(cohort, [Outcome(id, error=error)], 0.0)

    def tick(self, pool: Pool) -> bool:
        self._state.slots, self._state.actor_starts = pool.equipped, pool.actor_starts
        self._context.note_starvation(pool.starved)
        self._progress.tick()
        if self._summary_due is not None and time.monotonic() >= self._summary_due:
            self._store.show_running()
            self.store_summary()
        nothing_to_deliver = self._context.stopping and self._state.best_loss is None
        return not (self._exhausted or (nothing_to_deliver and not self._open_cohorts))

    def store_summary(self) -> None:
        self._summary_due = None
        summary = encode(self._experiment.summary())
        if summary != self._summary:
            self._store.write_summary(summary)
            self._summary = summary

    def _note_change(self) -> None:
        if self._summary_due is None:
            self._summary_due = time.monotonic() + _SUMMARY_SECONDS

    def nothing_trained(self) -> RunFailed:
        if self._errors:
            error, count = self._errors.most_common(1)[0]
            return RunFailed(f"No candidate could be trained. {count} failed with: {error}")
        if self._state.candidates:
            return RunFailed(
                f"All {self._state.candidates} candidates failed or diverged; `evotune trials` shows each. "
                "If they diverged, lower the range of the learning rate."
            )
        return RunFailed("The budget ran out before a candidate was trained. Resume with a larger --budget.")


def _ended(candidate: Candidate, outcome: Outcome) -> Candidate:
    status = "finished" if outcome.loss is not None else "failed" if outcome.error else "diverged"
    return replace(
        candidate,
        status=status,
        loss=None if outcome.loss is None else float(outcome.loss),
        error=outcome.error,
        finished=now(),
        seconds=outcome.seconds,
        details={**candidate.details, **outcome.details},
    )
