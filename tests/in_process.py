"""A run without Ray. The driver's own searcher, journal and callbacks do the work, on a real store.

Only Tune's loop is replaced: here it takes one trial at a time, and trains it in this process.
"""

import json
import os
import sys
import tempfile
from contextlib import chdir, contextmanager
from dataclasses import replace

from evotune.service import Client
from evotune.service.driver.budget import Budget
from evotune.service.driver.tuner import RunTuner
from evotune.service.experiments.kinds import KINDS
from evotune.service.store.runs import Order
from evotune.service.store.writer import RunWriter
from evotune.trainables.trainable import run_cohort
from ray.tune.search import Searcher


class InProcess:
    def __init__(self, spec, storage=None):
        self.client = Client(storage=storage or tempfile.mkdtemp(dir=os.environ["EVOTUNE_HOME"]))
        self.spec, self.cohorts, self.artifacts = spec, [], {}
        name = spec.name or "run"
        if not self.client.store.holds(name):
            inputs = KINDS[spec.kind].experiment().prepare(spec)
            lease = self.client.store.begin(Order(name, spec.model_dump(mode="json"), inputs))
            lease.renew(status="interrupted")
        self.run = self.client.get(name)

    def open(self, trials=None, seconds=None):
        """The parts of the next attempt."""
        self.lease = self.client.store.begin(Order(self.run.name))
        self.store = RunWriter(self.lease)
        self.budget = Budget(replace(self.lease.status.limits, planned=trials, budget=seconds), spent=0.0)
        # A driver has only the stored form of a spec.
        spec = type(self.spec).model_validate(self.spec.model_dump(mode="json"))
        self.tuner = RunTuner(spec, self.store, self.budget)
        self.workload, self._variables, self._removed, self._path = self.tuner.workload, {}, set(), []
        return self.tuner

    def attempt(self, trials=None, seconds=None, gpu_memory=None):
        """Calling it again resumes."""
        tuner = self.open(trials, seconds)
        tuner.cohorts.gpu_memory = gpu_memory
        try:
            while self.step():
                pass
            tuner.journal.close(stopped=False)
        finally:
            self.lease.renew(status="finished", counts=tuner.progress.counts)
        return self

    def step(self):
        """One trial. False once there is none."""
        tuner, id = self.tuner, str(len(self.cohorts))
        for callback in tuner.callbacks:
            callback.on_step_begin(iteration=0, trials=[])
        if tuner.cohorts.suggest(id) == Searcher.FINISHED:
            return False
        self.cohorts.append(cohort := tuner.cohorts.open[id])
        tuner.journal.begin(id)
        with self._as_a_worker():
            outcomes = run_cohort(self.workload, cohort.tasks)
        # Kept here for the tests, since the store drops most.
        self.artifacts.update((outcome.id, outcome.artifact) for outcome in outcomes if cohort.candidates)
        tuner.journal.finish(id, outcomes)
        for callback in tuner.callbacks:
            callback.on_step_end(iteration=0, trials=[])
        return True

    @contextmanager
    def _as_a_worker(self):
        """Users' code moves the process and sets its variables, which must not reach other tests."""
        before, path = dict(os.environ), list(sys.path)
        for name in self._removed:
            os.environ.pop(name, None)
        os.environ.update(self._variables)
        sys.path[:0] = self._path
        try:
            with chdir(os.environ["EVOTUNE_HOME"]):
                yield
        finally:
            self._variables = dict(os.environ.items() - before.items())
            self._removed = before.keys() - os.environ.keys()
            self._path = [entry for entry in sys.path if entry not in path]
            os.environ.clear()
            os.environ.update(before)
            sys.path[:] = path

    @property
    def files(self):
        return {name: self.run.read(name) for name in ("series.npz", "model.npz", "report.json")}

    @property
    def summary(self):
        return self.client.store.result(self.run.name)

    @property
    def report(self):
        return json.loads(self.run.read("report.json"))

    @property
    def model(self):
        stored = self.run.read("model.npz")
        if getattr(self, "_model", (None,))[0] != stored:
            self._model = stored, self.run.model()
        return self._model[1]

    @property
    def candidates(self):
        return self.run.candidates()

    @property
    def losses(self):
        return {candidate.id: candidate.loss for candidate in self.candidates}
