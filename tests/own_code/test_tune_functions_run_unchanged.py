"""Functions that are written for Ray Tune, on a real Ray."""

import json
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from evotune.service import TuneSpec
from evotune.service.cluster.resources import Demand
from ray import tune

from ..in_process import InProcess

SPACE = {"rate": tune.loguniform(0.01, 0.5)}


def looping(loads=True):
    def train(config, rounds):
        assert threading.current_thread() is threading.main_thread()
        print("tensorflow" in sys.modules, tune.get_context().get_trial_id())
        state = {"weight": 1.0, "step": 0}
        if loads and (checkpoint := tune.get_checkpoint()):
            with checkpoint.as_directory() as folder:
                state = json.loads(Path(folder, "state.json").read_text())
        for trained in range(1, 1 + rounds - state["step"]):
            state = {"weight": state["weight"] * (1 - config["rate"]), "step": state["step"] + 1}
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "state.json").write_text(json.dumps(state))
                tune.report({**state, "trained": trained}, checkpoint=tune.Checkpoint.from_directory(folder))

    return train


# Before any Ray has started, as in a user's script.
WITH_DATA = tune.with_resources(tune.with_parameters(looping(), rounds=16), {"cpu": 2})
WITH_DATA_SPEC = TuneSpec(function=WITH_DATA, space=SPACE | {"weights": {0: 1}}, metric="weight", name="run")


@pytest.fixture(scope="module")
def prepared(private_home):
    return InProcess(WITH_DATA_SPEC)


def test_reports_are_pruned_on_workers_and_the_checkpoint_comes_back(prepared, ray_session):
    class Seen(tune.Callback):
        weights = {}

        def on_trial_result(self, iteration, trials, trial, result, **info):
            self.weights[str(trial)] = result["weight"]

    share = SimpleNamespace(demand=Demand(1, 0), slots=1, live_slots=1, granted=1, crowded=False)
    prepared.open(14).fit(share, [Seen()])
    run, trials = prepared.run, prepared.run.trials()
    assert prepared.spec.cpus_per_trial == 2 and prepared.tuner.workers.activity.actor_starts == 1
    assert set(trials.status) == {"finished", "pruned"} and Seen.weights == prepared.losses
    assert set(run.best().validation) == {"weight", "step", "trained"}
    assert list(run.logs(candidate="c00002")) == ["False c00002"]
    run.export("winner")
    assert json.loads(Path("winner/state.json").read_text()) == {"weight": run.best().score, "step": 16}


@pytest.mark.parametrize("loads", [True, False])
def test_a_trial_goes_on_from_its_parents_checkpoint_if_it_loads_one(prepared, ray_session, search, loads):
    options = {"space": SPACE, "metric": "weight", "epochs": 6, "population": 4, "nadam": 2}
    driver = search(lambda config: looping(loads)(config, 12), trials=15, **options).attempt(40)
    done = {each.id: each.details["metrics"]["step"] for each in driver.candidates}
    for each in driver.candidates:
        assert each.details["metrics"]["step"] == min(each.epochs, 12)
        assert each.loss == pytest.approx((1 - each.config["rate"]) ** done[each.id])
        if (left := done[each.id] - (done[each.parent] if each.parent and loads else 0)) > 0:
            assert each.details["metrics"]["trained"] == left
    assert any(each.population == "nadam" and each.epochs > 6 for each in driver.candidates)
    assert driver.run.exchanges()
