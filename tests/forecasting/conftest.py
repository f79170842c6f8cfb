import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from evotune.service.experiments.base import Allowance
from evotune.service.experiments.search import Search
from evotune.service.specs.search import SearchSpec
from evotune.trainables.model import load_model


class Searched:
    """A search run in this process, on real TensorFlow, with its files kept in memory."""

    def __init__(self, data, gpu_memory=None, **options):
        spec = SearchSpec(data=data, **options)
        self.files, self.artifacts, self.candidates, self.cohorts = Search.prepare(spec), {}, [], []
        self.read, self.write, self.artifact = self.files.get, self.files.__setitem__, self.artifacts.get
        self.record_exchange = self.log = print
        search = Search(spec, self)
        self.workload = search.workload()
        while cohort := search.next_cohort(
            Allowance(None, spec.trials - len(self.candidates), 1, gpu_memory)
        ):
            self.cohorts.append(cohort)
            for index, outcome in enumerate(self.workload.run(cohort.tasks)):
                candidate = None
                if cohort.candidates:
                    ended = {"loss": outcome.loss, "details": outcome.details, "seconds": outcome.seconds}
                    self.candidates.append(candidate := replace(cohort.candidates[index], **ended))
                    self.artifacts[outcome.id] = outcome.artifact
                search.tell(outcome, candidate)
        self.best = json.loads(json.dumps(search.summary(), allow_nan=False))
        self.model = load_model(self.files["model.npz"])


@pytest.fixture(scope="session")
def search():
    return Searched


@pytest.fixture(scope="session")
def small():
    """One shape of network, so that the tests compile little."""
    return {"horizon": 6, "trials": 3, "epochs": 2, "space": {"network": "lstm", "units": 8}}


@pytest.fixture(scope="session")
def river():
    """A daily cycle, a driver that acts three hours later, and a column that is only noise."""
    rng = np.random.default_rng(0)
    hours = np.arange(1500)
    driver = pd.Series(rng.standard_normal(len(hours) + 3)).rolling(4, min_periods=1).mean().to_numpy()
    oxygen = 8 + 2 * np.sin(2 * np.pi * hours / 24) + driver[:-3] + rng.normal(0, 0.05, len(hours))
    time = pd.date_range("2024-03-01", periods=len(hours), freq="h")
    return pd.DataFrame(
        {"time": time, "oxygen": oxygen, "driver": driver[3:], "noise": rng.random(len(hours))}
    )


@pytest.fixture(scope="session")
def searched(search, river, small):
    return search(river, target="oxygen", **small)


@pytest.fixture(scope="session")
def paper(search, river):
    return search(river, target="oxygen", preset="paper", trials=2, epochs=2, space={"units": 8})
