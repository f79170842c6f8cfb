"""The driver's Tuner on a real Ray, in this process."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import ray
from evotune.service.cluster.resources import Demand
from evotune.service.driver import workers
from evotune.trainables.output import MAX_LOG_BYTES
from ray.tune.logger import JsonLoggerCallback

from ..in_process import InProcess


def fit(spec, trials, callbacks=(), crowded=False):
    driver = InProcess(spec.model_copy(update={"name": "run"}))
    slots = spec.slots or 2
    share = SimpleNamespace(
        demand=Demand(1, 0), slots=slots, live_slots=slots, granted=slots, crowded=crowded
    )
    driver.open(trials).fit(share, callbacks)
    return driver


class StockLogger(JsonLoggerCallback):
    """Reads back the files that Tune's logger has written."""

    def __init__(self):
        super().__init__()
        self.seen = {}

    def log_trial_end(self, trial, failed=False):
        super().log_trial_end(trial, failed)
        files = (Path(trial.local_path, name).read_text() for name in ("params.json", "result.json"))
        self.seen[str(trial)] = list(map(json.loads, files))


def test_a_stock_logger_sees_each_candidates_config_and_loss(ray_session, probe, eventually):
    logger = StockLogger()
    driver = fit(probe.spec(), 45, [logger])
    assert {c.id: (c.config, c.config, c.loss) for c in driver.candidates} == {
        id: (config, result["config"], result["loss"]) for id, (config, result) in logger.seen.items()
    }
    assert not [key for _, result in logger.seen.values() for key in result if key.startswith("_")]
    assert (len(driver.candidates), len(driver.run.exchanges())) == (45, 1)
    assert len({call["pid"] for call in probe.calls()}) == driver.tuner.workers.activity.actor_starts <= 2
    eventually(lambda: ray.available_resources().get("CPU") == 2)


def test_on_a_crowded_cluster_a_slot_is_given_up_after_its_turn(ray_session, probe, monkeypatch):
    monkeypatch.setattr(workers, "TURN_SECONDS", -1)
    monkeypatch.setattr(workers, "STAND_BACK_SECONDS", 0.5)
    fit(probe.spec(slots=1), 2, crowded=True)
    assert len({call["pid"] for call in probe.calls()}) == 2


def test_a_trial_that_hangs_is_timed_out_and_the_rest_are_delivered(ray_session, probe):
    space = {"x": 0, "y": 0, "mood": ["calm", "stuck", "cheerful"]}
    driver = fit(probe.spec("crashing", space=space, trial_timeout="3s", slots=1), 3)
    statuses = {candidate.config["mood"]: candidate.status for candidate in driver.candidates}
    assert statuses == {"calm": "finished", "stuck": "timed_out", "cheerful": "finished"}
    assert driver.summary["score"] == 1
    stuck = next(candidate.id for candidate in driver.candidates if candidate.status == "timed_out")
    assert next(driver.run.logs(candidate=stuck)) == "in a stuck mood"


def test_a_worker_that_ran_out_of_memory_is_replaced(ray_session, probe):
    driver = fit(probe.spec("leaking", slots=1), 4)
    assert [candidate.status for candidate in driver.candidates] == ["finished"] * 4
    assert len({call["pid"] for call in probe.calls()}) == 2


def test_a_running_trials_output_is_capped(ray_session, probe):
    assert fit(probe.spec("chatty", slots=1), 1).summary["score"] < MAX_LOG_BYTES


def test_a_workers_log_is_capped(tmp_path, eventually):
    script = (
        "import os, sys; from evotune.trainables.output import cap_worker_logs; cap_worker_logs(); "
        f"os.write(1, bytes({MAX_LOG_BYTES + 1})); sys.stdin.read()"
    )
    log = tmp_path / "log"
    with (
        log.open("wb") as file,
        subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=file),
    ):
        eventually(lambda: 0 < log.stat().st_size < 100)
