"""Drives an experiment as the driver does, on real TensorFlow but without Ray."""

import json
from dataclasses import replace

from evotune.service.experiments.base import Allowance
from evotune.service.experiments.kinds import KINDS
from evotune.service.model import load_model
from evotune.service.store.files import encode


class InProcess:
    def __init__(self, spec):
        self.spec, self.kind = spec, KINDS[spec.kind].experiment()
        self.files, self.artifacts, self.candidates, self.cohorts = self.kind.prepare(spec), {}, [], []
        self.read, self.write, self.artifact = self.files.get, self.files.__setitem__, self.artifacts.get
        self.record_exchange = self.log = print

    def attempt(self, trials=None, seconds=None, gpu_memory=None):
        """Calling it again resumes."""
        experiment = self.kind(self.spec, self)
        experiment.replay(self.candidates)
        self.workload = experiment.workload()
        while cohort := experiment.next_cohort(
            Allowance(seconds, trials and trials - len(self.candidates), 1, gpu_memory)
        ):
            self.cohorts.append(cohort)
            rows = {row.id: row for row in cohort.candidates}
            for outcome in self.workload.run(cohort.tasks):
                if candidate := rows.get(outcome.id):
                    details = json.loads(encode(outcome.details))
                    candidate = replace(candidate, loss=outcome.loss, details=details)
                    self.candidates.append(candidate)
                    self.artifacts[outcome.id] = outcome.artifact
                experiment.tell(outcome, candidate)
        experiment.conclude()
        self.summary = json.loads(encode(experiment.summary()))
        self.report = json.loads(self.files["report.json"])
        self.model = load_model(self.files["model.npz"])
        return self

    @property
    def losses(self):
        return {candidate.id: candidate.loss for candidate in self.candidates}
