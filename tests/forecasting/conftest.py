import numpy as np
import pandas as pd
import pytest
from evotune.service import SearchSpec

from ..in_process import InProcess


@pytest.fixture(scope="session")
def search():
    def run(data, trials, gpu_memory=None, **options):
        return InProcess(SearchSpec(data=data, **options)).attempt(trials, gpu_memory=gpu_memory)

    return run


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
