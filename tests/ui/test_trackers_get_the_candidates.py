import socket
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from evotune.service import Client, InputError, TuneSpec
from evotune.service.driver import trackers
from evotune.service.specs.trackers import pack_trackers
from ray.tune import Callback

from ..in_process import InProcess

CODE = """
def objective(config):
    if config["net"]["depth"] == 2:
        raise ValueError("too shallow")
    return {"top@1": config["net"]["depth"] / 10, "size": 7}
"""


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tracked.py").write_text(CODE)
    space = {"net": {"depth": [1, 2, 3, 4, 5]}}
    return lambda **options: TuneSpec(
        function="tracked.py:objective", space=space, metric="top@1", mode="max", name="run", **options
    )


def attempt(driver, trials, uri):
    tuner = driver.open(trials)
    run = driver.client.store.describe("run")
    with trackers.tracking(pack_trackers(uri, [], local=True), tuner, run, driver.store):
        while driver.step():
            pass
    driver.lease.renew(status="finished", counts=tuner.progress.counts)
    return "\n".join(driver.run.logs())


@pytest.mark.services
def test_a_dead_mlflow_stops_nothing_and_a_resume_fills_a_real_store(spec, tmp_path):
    uri = spec(mlflow="sqlite:///mlflow.db").mlflow
    assert uri == f"sqlite:///{tmp_path}/mlflow.db"
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        dead = f"http://me:hunter2@127.0.0.1:{reserved.getsockname()[1]}"
        driver = InProcess(spec(mlflow=dead), tmp_path / "runs")
        log = attempt(driver, 2, dead)
    assert len(driver.candidates) == 2
    assert "The run goes on" in log and "Up to 2 candidates did not reach MLflow" in log
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]

    attempt(driver, 3, uri)
    attempt(driver, 5, uri)
    from mlflow import MlflowClient
    from mlflow.telemetry import get_telemetry_client

    assert get_telemetry_client() is None
    mlflow = MlflowClient(uri)
    logged = mlflow.search_runs([mlflow.get_experiment_by_name("run").experiment_id])
    assert sorted(
        (run.info.run_name, run.data.params["net.depth"], run.info.status, run.data.metrics.get("top_1"))
        for run in logged
    ) == [
        (c.id, str(depth), *(("FAILED", None) if depth == 2 else ("FINISHED", depth / 10)))
        for c in driver.candidates
        for depth in [c.config["net"]["depth"]]
    ]
    assert {run.data.metrics.get("size") for run in logged} == {7, None}


def test_credentials_reach_the_driver_and_not_the_spec(spec, monkeypatch):
    uri, shown = "postgresql://me:hunter2@db/mlflow?password=hunter2", "postgresql://db/mlflow"
    given = spec(mlflow=uri)
    assert "hunter2" not in f"{given!r} {given} {given.model_dump_json()}"
    assert pack_trackers(given.mlflow, [], local=False)["mlflow"] == uri
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert pack_trackers(shown, [], local=False)["mlflow"] == uri
    assert pack_trackers("http://other", [], local=False)["mlflow"] == "http://other"


def test_bad_trackers_are_refused_before_the_run_exists(spec, tmp_path):
    client, locked = Client(storage=tmp_path / "runs"), Callback()
    locked.lock = threading.Lock()
    with pytest.raises(ValueError, match="tracking URI"):
        spec(mlflow="localhost:5000")
    with pytest.raises(ValueError, match="%3F"):
        spec(mlflow="postgresql://me:why?not@db/mlflow")
    with pytest.raises(InputError, match=r"instances of ray\.tune\.Callback"):
        client.submit(spec(), callbacks=[print])
    with pytest.raises(InputError, match="cannot be sent"):
        client.submit(spec(), callbacks=[locked])
    assert client.list() == []


def test_a_callback_sees_only_candidates_and_is_dropped_if_it_keeps_failing():
    class Flaky(Callback):
        def on_trial_complete(self, iteration, trials, trial, **info):
            seen.append(trial.trial_id)
            raise ConnectionError("no answer from https://me:hunter2@tracker/")

    seen, log = [], []
    cohorts = {"closing": SimpleNamespace(candidates=())} | {
        n: SimpleNamespace(candidates=[n]) for n in range(20)
    }
    guarded = trackers.Guarded(Flaky(), SimpleNamespace(open=cohorts), log.append)
    guarded.on_trial_complete(iteration=0, trials=[], trial=SimpleNamespace(trial_id="withdrawn"))
    for id in cohorts:
        for hook in (guarded.on_trial_start, guarded.on_trial_complete):
            hook(iteration=0, trials=[], trial=SimpleNamespace(trial_id=id))
    assert seen == list(range(trackers.MAX_FAILURES))
    assert log[-1].endswith("no answer from https://tracker/. The run goes on without it.")
