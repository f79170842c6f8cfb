from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from evotune.service.experiments.search import Search
from evotune.service.specs.search import SearchSpec
from evotune.trainables.errors import InputError
from evotune.trainables.forecasting.rhythm import Rhythm
from evotune.trainables.forecasting.workload import Train
from evotune.trainables.series import Layout
from evotune.trainables.work import Task
from pydantic import ValidationError


def test_a_continued_candidate_ends_as_one_trained_at_one_go(searched):
    config = searched.summary["config"]
    (first,) = searched.workload.run([Task("a", config, Train(1, seed=7))])
    (continued,) = searched.workload.run([Task("b", config, Train(3, 7, first.artifact))])
    (whole,) = searched.workload.run([Task("c", config, Train(3, seed=7))])
    assert continued.loss == whole.loss != first.loss
    assert [epoch for epoch, _ in continued.details["training_loss"]] == [2, 3]


def test_a_diverged_candidate_has_no_loss(paper):
    (outcome,) = paper.workload.run([Task("a", {"units": 8, "learning_rate": 1e30}, Train(1, seed=0))])
    assert (outcome.loss, outcome.error, outcome.artifact) == (None, None, None)


def test_on_a_gpu_candidates_share_a_trial_and_get_the_results_they_would_alone(search, river, small):
    options = small | {"trials": 6, "space": {"network": "lstm", "units": {"low": 4, "high": 8}}}
    run = search(river, gpu_memory=2**30, target="oxygen", **options)
    tasks = run.cohorts[0].tasks
    assert len(tasks) == 6
    tasks = [replace(task, payload=Train(1 + index % 3, index)) for index, task in enumerate(tasks)]
    together = [outcome.loss for outcome in run.workload.run(tasks)]
    alone = [run.workload.run([task])[0].loss for task in tasks]
    assert len(set(together)) == 6
    np.testing.assert_allclose(together, alone, rtol=1e-4)


def test_a_narrowed_range_keeps_its_scale(search, river, small):
    space = small["space"] | {"learning_rate": {"low": "1e-3", "high": 0.002}}
    run = search(river, target="oxygen", lookback=12, **small | {"space": space, "trials": 1})
    assert run.summary["space"]["learning_rate"] == {"low": 0.001, "high": 0.002, "log": True}
    assert 0.001 <= run.summary["config"]["learning_rate"] <= 0.002
    assert run.summary["config"]["lookback"] == 12


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"units": {"low": 50, "high": 10}}, "must be below high"),
        ({"units": {"low": 0, "high": 10}}, "units cannot be 0"),
        ({"learning_rate": {"low": 0.1}}, "learning_rate.high"),
        ({"network": ["lstm", "transformer"]}, "network cannot be 'transformer'"),
        ({"unit": 3}, "choose from network, units"),
    ],
)
def test_impossible_spaces_are_refused(space, message):
    with pytest.raises(ValidationError, match=message):
        SearchSpec(data="river.csv", space=space)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (20, {}, "readings at 20 times.* needs 30"),
        (60, {"horizon": 24}, "needs 96.* shorter --horizon"),
        (40, {"preset": "paper"}, "windows of 24 rows.* shorter --lookback"),
        (500, {"lookback": 400}, "0 windows of 400 rows"),
    ],
)
def test_too_few_rows_are_refused(river, rows, options, message):
    with pytest.raises(InputError, match=message):
        Search.prepare(SearchSpec(data=river[:rows], target="oxygen", **options))


def test_without_a_clock_the_season_comes_from_the_values():
    rng = np.random.default_rng(0)
    wave = np.sin(np.arange(600) * 2 * np.pi / 17) + rng.normal(0, 0.3, 600)
    assert Rhythm.of(Layout(target="y"), wave, 1, None).season == 17
    assert Rhythm.of(Layout(target="y"), rng.standard_normal(600), 1, None).season == 1


def test_the_shortest_series_without_time_or_season_is_searched(search):
    walk = pd.DataFrame({"y": np.random.default_rng(0).standard_normal(30).cumsum()})
    run = search(walk, trials=1, epochs=1, space={"network": "cnn"})
    forecast = run.model.predict(walk)
    assert list(forecast.time) == [30]
    assert forecast.lower[0] < walk.y.iloc[-1] < forecast.upper[0]
