import os
import random
import statistics
from pathlib import Path

import pytest
from evotune.service import InputError
from evotune.service.cli.app import main
from evotune.service.report.importance import hyperparameter_importance

MODELS = {"model": [{"family": "tree", "depth": {"low": 1, "high": 40}}, {"family": "line", "C": [1, 2]}]}


def trade_off(config):
    depth = config["model"].get("depth", 0)
    Path(os.environ["EVOTUNE_TRIAL_DIR"], "depth.txt").write_text(str(depth))
    return {"error": 1 / (1 + depth) + 0.1 * (depth % 2), "size": depth, "cost": "high", "loss": 7}


def test_the_front_is_exact_and_its_files_come_back(search, capsys):
    options = {"metric": ["error", "size"], "constraints": {"size": {"high": 30}}}
    driver = search(trade_off, trials=12, space=MODELS, **options).attempt(30)
    run, trials = driver.run, driver.run.trials()
    points = {(row.error, row.size) for row in trials.itertuples() if row.size <= 30}
    optimal = sorted(p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points))
    front = run.front()
    assert sorted(set(zip(front.error, front["size"], strict=True))) == optimal and len(optimal) > 5
    assert set(trials.loss) == {7} and (trials["candidate.loss"] == trials.error).all()
    assert set(run.best().config.model) == {"family", "depth"} and run.best().id == front.id[0]

    run.export("out")
    assert Path("out/depth.txt").read_text() == str(run.best().config.model.depth)
    assert [int(Path("out/front", id, "depth.txt").read_text()) for id in front.id] == list(front["size"])
    assert main(["export", "run", "one", "--candidate", front.id[1], "--storage", driver.client.storage]) == 0
    assert [file.name for file in Path("one").iterdir()] == ["depth.txt"]

    page = run.report()
    assert "error against size" in page and "tree, line" in page and "its limit of candidates" in page
    assert set(hyperparameter_importance(run).shares) == {"model", "model.depth", "model.C"}
    assert main(["best", "run", "--storage", driver.client.storage]) == 0
    assert "Pareto front" in capsys.readouterr().out


def test_only_the_best_few_keep_their_files(search):
    driver = search(trade_off, trials=20, space=MODELS, metric="error")
    ranked = list(driver.run.trials().sort_values("error", kind="stable").id)
    kept = Path(driver.client.storage, "run", "artifacts").iterdir()
    assert {file.name.partition("@")[0] for file in kept} == set(ranked[:5])
    with pytest.raises(InputError, match=f"no files of {ranked[-1]}"):
        driver.run.export("out", ranked[-1])


def test_the_best_is_feasible_or_there_is_none(search):
    def objective(config):
        return {"loss": config["x"], "margin": config["x"]}

    driver = search(objective, trials=20, constraints={"margin": {"low": 0.5}}, target_loss=0.4)
    assert min(driver.losses.values()) < 0.4 < 0.5 <= driver.summary["score"] == driver.run.status().best_loss
    assert len(driver.candidates) == 20
    run = search(objective, constraints={"margin": {"low": 2}}).run
    assert run.best().config is None and run.front().empty and "None of 10 candidates met" in run.report()


def test_seconds_are_a_metric_of_any_candidate(search):
    front = search(lambda config: config["x"], metric=["loss", "seconds"]).run.front()
    assert (front.seconds > 0).all()


def test_a_noisy_winner_is_scored_by_its_repeats(search):
    def noisy(config):
        Path(os.environ["EVOTUNE_TRIAL_DIR"], "x").write_text(str(config["x"]))
        return config["x"] + random.gauss(0, 0.3)

    driver = search(noisy, trials=40, repeats=3)
    best = driver.run.best()
    repeats = [c for c in driver.candidates if c.config["x"] == best.config.x and c.origin["repeat"]]
    assert len({each.config["seed"] for each in repeats}) == len({each.loss for each in repeats}) == 3
    assert best.score == pytest.approx(statistics.mean(each.loss for each in repeats))
    assert best.score == driver.run.front().loss[0] == driver.run.status().best_loss
    driver.run.export("out")
    assert float(Path("out/x").read_text()) == best.config.x and set(best.config) == {"x"}
    assert driver.attempt(40).run.best() == best


def test_a_run_says_that_it_reached_its_target(search):
    driver = search(lambda config: config["x"], trials=50, mode="max", target_loss=0.9)
    assert driver.summary["ending"] == "it reached its target" and len(driver.candidates) < 50
