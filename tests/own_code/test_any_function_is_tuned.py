import functools
import importlib
import os
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from evotune.service import InputError, RunFailed, TuneSpec
from evotune.service.experiments.tune.experiment import Tuning
from evotune.service.experiments.tune.source import collect
from evotune.trainables.output import HEAD_BYTES, TAIL_BYTES
from evotune.trainables.own_code.workplace import SHELL_VARIABLES
from pydantic import ValidationError

from ..in_process import InProcess


def callables():
    table = pd.DataFrame({"a": [1.0, 2.0]})

    class Objective:
        def __call__(self, config, offset=3):
            return config["x"] + offset

    async def awaited(config):
        return np.float32(config["x"] + 3)

    return [
        lambda config: config["x"] + table.a.sum(),
        functools.partial(lambda config, offset: config["x"] + offset, offset=3),
        Objective(),
        Objective().__call__,
        awaited,
    ]


@pytest.mark.parametrize("function", callables())
def test_any_callable_is_stored_and_resumed(search, function):
    driver = search(function, trials=1, space={"x": [1, 2]}).attempt(2)
    assert sorted(driver.losses.values()) == [4, 5]


def test_only_a_worker_unpickles(search, monkeypatch):
    driver = search(lambda config: config["x"], trials=3)
    monkeypatch.setattr(pickle, "loads", lambda *_: pytest.fail("stored code was loaded"))
    assert driver.run.best().id in driver.run.report() and len(driver.run.front()) == 1
    driver.open(trials=4).cohorts.suggest("next")


def test_what_cannot_be_pickled_is_refused_at_once():
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent to workers"):
        Tuning.prepare(TuneSpec(function=lambda config: lock, space={"x": [1]}))


def test_the_modules_that_a_pickle_names_travel_with_it(write, monkeypatch):
    write("src/lib/__init__.py", "")
    write("src/lib/scores.py", "import units\ndef score(x): return x")
    write("src/units.py", "")
    write("late.py", "")
    write("unused.py", "")
    monkeypatch.syspath_prepend("src")
    score = importlib.import_module("lib.scores").score

    def objective(config):
        import late  # noqa: F401

        return score(config["x"])

    files = collect(TuneSpec(function=objective, space={"x": [1]})).files
    assert {"lib/__init__.py", "lib/scores.py", "units.py", "late.py"} <= set(
        files
    ) and "unused.py" not in files


def test_files_named_like_standard_modules_are_the_users(search, write):
    write("code.py", "import statistics\ndef f(config): return statistics.MINE")
    write("statistics.py", "MINE = 7")
    assert search("code.py:f", trials=1).summary["score"] == 7


def test_output_and_the_whole_traceback_are_stored_within_a_limit(search):
    def inner():
        raise ValueError("deep down")

    def noisy(config):
        print("first")
        os.write(2, b"native\n" * 100_000)
        return inner() if config["x"] else 1

    driver = search(noisy, space={"x": [0, 1]})
    failed = next(each.id for each in driver.candidates if each.error)
    text = "\n".join(driver.run.logs(candidate=failed))
    assert text.startswith("first\nnative") and "in inner" in text and text.endswith("ValueError: deep down")
    assert "evotune dropped" in text and len(text) < HEAD_BYTES + TAIL_BYTES + 100
    with pytest.raises(InputError, match="no candidate c9"):
        driver.run.logs(candidate="c9")


def test_code_sees_the_runs_variables_and_not_the_clusters_shell(search, monkeypatch):
    monkeypatch.setenv("STALE", "1")
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    monkeypatch.setenv(SHELL_VARIABLES, "STALE TOKEN PATH")

    def objective(config):
        if config["x"]:
            raise ValueError(f"refused {os.environ['TOKEN']}")
        return {"loss": float(os.environ["N"]), "stale": "STALE" in os.environ, "path": "PATH" in os.environ}

    run = search(objective, space={"x": [0, 1]}, env=["TOKEN", "N=3"]).run
    assert run.best().validation == {"loss": 3, "stale": 0, "path": 1}
    shown = f"{run.spec()} {run.report()} {run.candidates()} {list(run.logs())}"
    assert "refused $TOKEN" in shown and "hunter2" not in shown
    with pytest.raises(ValidationError) as error:
        TuneSpec(env={"TOKEN": "hunter2"})
    assert "hunter2" not in str(error.value)


def curve(config):
    for step in range(1, 33):
        yield {"accuracy": config["x"] - 1 / step, "step": step}
    return {"size": 5}


def test_poor_trials_are_pruned_and_never_win(search):
    driver = search(curve, trials=15, metric="accuracy", mode="max").attempt(30)
    trials, best = driver.run.trials(), driver.run.best()
    pruned, finished = trials[trials.status == "pruned"], trials[trials.status == "finished"]
    assert len(pruned) > 2 and set(pruned.step) <= {2, 4, 8, 16} and set(finished.step) == {32}
    assert best.score == trials.accuracy.max() > 0.95 and best.validation.size == 5
    assert all(len(each.details["curve"]) == each.details["metrics"]["step"] for each in driver.candidates)
    assert f"{len(pruned)} of 30 candidates were pruned" in driver.run.report()
    assert set(search(curve, metric="accuracy", mode="max", prune=False).run.trials().status) == {"finished"}


def test_a_candidate_that_has_passed_the_best_result_goes_on(search):
    def overfits(config):
        yield from [config["x"]] * 7 + [config["x"] + 10]

    assert set(search(overfits, trials=8).run.trials().status) == {"finished"}


def test_a_slow_starter_is_not_pruned_where_fast_ones_end_worse(search):
    def overfits(config):
        yield from [1 - config["x"]] * 7 + [config["x"] - 1]

    points = [{"x": x} for x in (0.9, 0.8, 0.7, 0.1)]
    assert search(overfits, trials=4, points_to_evaluate=points).summary["score"] == pytest.approx(-0.9)


def test_epochs_end_an_endless_loop_and_are_refused_where_there_is_none(search, write):
    def endless(config):
        step = 0
        while step := step + 1:
            yield {"loss": config["x"] + 1 / step, "step": step}

    trials = search(endless, trials=20, epochs=9).run.trials()
    assert (trials.step == trials.epochs).all() and {3, 9} <= set(trials.epochs)
    write("plain.py", "def f(config): return 1")
    with pytest.raises(InputError, match="--epochs counts the rounds"):
        InProcess(TuneSpec(function="plain.py:f", space={"x": [1]}, epochs=3))
    with pytest.raises(RunFailed, match="--epochs counts the rounds"):
        search(lambda config: 1, epochs=3)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "reported nothing"),
        ("0.3", "loss is '0.3'"),
        ({"acc": 1}, r"one of \['acc'\]"),
        ((1, 2), "a number"),
    ],
)
def test_a_result_that_is_no_score_says_so(search, result, message):
    with pytest.raises(RunFailed, match=message):
        search(lambda config: result, trials=1)
