import runpy
import sys
from pathlib import Path

import pytest
from evotune.service import Client, RunFailed, TuneSpec
from evotune.service.experiments.tune.source import collect
from evotune.trainables.bundles import bundle
from evotune.trainables.own_code.rounds import Aim, Leg
from evotune.trainables.own_code.workload import OwnKerasModel
from evotune.trainables.work import Task

OBJECTIVES = Path(__file__).with_name("objectives.py")


def test_a_function_travels_with_the_modules_it_imports_and_nothing_else(tmp_path):
    files = {
        "train.py": "import numpy, features\ndef objective(config): ...",
        "features.py": "from scaling.robust import scale",
        "scaling/robust.py": "",
        "data/rows.csv": "1",
        "secrets.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    spec = TuneSpec(function=f"{tmp_path}/train.py:objective", space={"x": [1]}, include=["data"])
    assert set(collect(spec).files) == set(files) - {"secrets.py"}


@pytest.fixture(scope="module")
def dome(local_cluster, new_probe):
    probe = new_probe()
    client = Client(storage=probe.folder / "runs")
    options = {"function": "rough_dome", "metric": "height", "mode": "max", "slots": 1}
    # Side by side on the cluster's two cores.
    twins = [client.submit(probe.spec(trials=40, **options)) for _ in range(2)]
    return client, [run.wait() for run in twins], lambda **more: probe.spec(**options, **more)


def test_a_score_is_maximised_past_candidates_that_fail_or_diverge(dome):
    run = dome[1][0]
    trials, best = run.trials(), run.best()
    assert set(trials.status) == {"finished", "failed", "diverged"}
    assert best.score == best.validation.height == -trials.loss.min() > -0.1
    assert "x is too low (objectives.py, line" in trials.error.dropna().iloc[0]


def test_the_same_seed_on_one_slot_repeats_a_search(dome):
    first, second = ([(c.id, c.config, c.loss) for c in run.candidates()] for run in dome[1])
    assert first == second


def test_a_warm_start_begins_with_the_earlier_best_and_a_budget_extends_it(dome, eventually):
    client, (earlier, _), spec = dome
    run = client.submit(spec(warm_start=earlier.name, seed=1, trials=2)).wait()
    assert run.candidates()[0].config == pytest.approx(earlier.best().config)

    run.resume(budget="1h")
    eventually(lambda: run.status().candidates > 5)
    best = run.stop().wait().best()
    assert (best.status, best.candidates) == ("stopped", len(run.candidates()))


def test_if_every_candidate_fails_the_user_sees_why(local_cluster, client, probe):
    run = client.submit(probe.spec("broken", budget="1h", slots=1))
    with pytest.raises(RunFailed, match=r"(?s)missing\.csv.*--include"):
        run.wait()
    assert (run.status().status, run.status().candidates) == ("failed", 10)


def test_a_keras_candidate_continues_exactly_where_its_parent_stopped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    code = bundle({"keras_objectives.py": OBJECTIVES.read_bytes()})
    workload = OwnKerasModel(code, Aim(("loss",)), 0, "keras_objectives:build", "keras_objectives:dataset")
    config = {"rate": 0.1, "batch_size": 64}
    whole, parent = workload.run([Task("whole", config, Leg(0, 6, None)), Task("a", config, Leg(0, 2, None))])
    [child] = workload.run([Task("b", config, Leg(2, 6, parent.artifact))])
    assert child.loss == pytest.approx(whole.loss, rel=1e-5) and child.loss < parent.loss
    # Or the searcher would weigh candidates by their seconds, and a seed would not repeat a run.
    assert whole.details["cost"] == 3 * parent.details["cost"] == 1.5 * child.details["cost"]


def test_a_keras_builders_winner_is_kept(local_cluster, client, tmp_path):
    import keras

    space = {"rate": {"low": 1e-3, "high": 0.5, "log": True}}
    code = {"builder": f"{OBJECTIVES}:build", "dataset": f"{OBJECTIVES}:dataset"}
    run = client.submit(TuneSpec(**code, space=space, epochs=3, trials=8, population=4, nadam=1, slots=1))
    run.wait().export(tmp_path / "winner")
    _, validation = runpy.run_path(OBJECTIVES)["dataset"]()
    model = keras.models.load_model(tmp_path / "winner" / "model.keras")
    assert model.evaluate(*validation, verbose=0) == pytest.approx(run.best().score, rel=1e-5)
    assert any(candidate.parent for candidate in run.candidates())
