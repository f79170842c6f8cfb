import numpy as np
import pandas as pd
import pytest
from evotune.service import InputError, OptimizerBenchmarkSpec
from evotune.trainables.optimizer_benchmark.ranking import FIGURES
from pydantic import ValidationError

from ..in_process import InProcess

DAYS = np.arange(900)
WARMTH = 15 + 8 * np.sin(DAYS / 9) + np.random.default_rng(0).normal(0, 1, len(DAYS))
WEATHER = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=len(DAYS)), "warmth": WARMTH})
SMALL = {"optimizers": ["adadelta", "adam"], "units": 8, "lookback": 12, "epochs": 6, "seeds": 3}


def benchmark(data=WEATHER, **options):
    return InProcess(OptimizerBenchmarkSpec(data=data, **SMALL | options))


@pytest.fixture(scope="module")
def done():
    return benchmark().attempt()


def by_name(rows):
    return {row["optimizer"]: row for row in rows}


def test_a_poor_default_rate_loses_and_tuning_repairs_it(done):
    default, tuned = by_name(done.summary["results"]), by_name(done.summary["tuned"])
    assert list(default) == ["adam", "adadelta"]
    assert default["adadelta"]["converged"] == 0 and default["adadelta"]["seconds_to_converge"] is None
    assert tuned["adadelta"]["learning_rate"] >= 0.3
    assert tuned["adadelta"]["rmse"] < default["adadelta"]["rmse"] / 3
    for name, ladder in done.report["rates"].items():
        assert len(ladder) == 7
        assert (
            min(ladder, key=lambda rung: rung["validation_loss"])["learning_rate"]
            == tuned[name]["learning_rate"]
        )


def test_the_eight_figures_are_means_over_the_seeds(done):
    row = by_name(done.summary["results"])["adam"]
    runs = [c.details for c in done.candidates if c.id.startswith("adam-0.001-")]
    errors = [run["test"]["rmse"] for run in runs]
    assert len(runs) == row["seeds"] == 3
    assert (row["rmse"], row["spread"]["rmse"]) == pytest.approx((np.mean(errors), np.std(errors, ddof=1)))
    assert all(row[name] is not None and row["spread"][name] > 0 for name in FIGURES)
    assert done.report["curves"]["results"]["adam"]["training"]["mean"][-1] == pytest.approx(
        row["train_loss"]
    )


def test_a_network_that_stands_still_has_like_losses_everywhere_in_the_targets_units(done):
    row = by_name(done.summary["results"])["adadelta"]
    assert row["train_loss"] == pytest.approx(row["test_loss"], rel=0.3)


def test_a_seed_gives_every_optimizer_the_same_weights_and_batches(done):
    runs, configs = done.workload.runs, {c.id: c.config for c in done.candidates}
    adam, adadelta, other = (configs[id] for id in ("adam-0.001-0", "adadelta-1-0", "adam-0.001-1"))
    for made in (lambda config: runs.member(config).weights, lambda config: runs.batches(config, 2)):
        np.testing.assert_array_equal(made(adam), made(adadelta))
        assert not np.array_equal(made(adam), made(other))


def test_test_rows_change_no_rate_and_not_the_model(done):
    other = benchmark(WEATHER.assign(warmth=WARMTH - 15 * (DAYS >= 720))).attempt()
    assert other.losses == done.losses
    assert other.summary["config"] == done.summary["config"]
    assert other.summary["test"]["rmse"] > done.summary["test"]["rmse"]
    assert all(row["mape"] is None for row in other.summary["results"])


def test_the_delivered_model_earns_its_test_score(done):
    errors = done.model.backtest(WEATHER).query("time >= @WEATHER.date[720]").eval("forecast - truth")
    assert np.nanmean(errors**2) == pytest.approx(done.summary["test"]["mse"], rel=1e-4)


def test_runs_stacked_for_a_gpu_end_as_they_do_alone(done):
    stacked = benchmark(optimizers="adam", tune=False).attempt(gpu_memory=2**30)
    assert [len(cohort.tasks) for cohort in stacked.cohorts] == [3]
    assert stacked.losses == pytest.approx({id: done.losses[id] for id in stacked.losses}, rel=1e-3)


def test_a_run_cut_short_compares_equal_seeds_and_resumes(done):
    run = benchmark().attempt(trials=3)
    assert [row["seeds"] for row in run.summary["results"]] == [1, 1]
    assert run.summary["results"][0]["versus_next"]["verdict"] == "unknown"
    assert run.summary["tuned"] == []
    assert run.attempt().losses == done.losses
    assert len(run.candidates) == len(done.candidates)
    assert len(benchmark().attempt(seconds=0.0).candidates) == 1


def test_another_network_can_be_compared():
    run = benchmark(optimizers="adam", network="gru", tune=False, seeds=1).attempt()
    assert run.model.members[0].network.kind == "gru"


def test_bad_input_is_refused():
    with pytest.raises(ValidationError, match="no optimizer 'lion'"):
        benchmark(optimizers="lion")
    with pytest.raises(ValidationError, match="at least 4 rows"):
        benchmark(lookback=3)
    with pytest.raises(InputError, match="shorter --lookback"):
        benchmark(lookback=800)


def test_it_runs_and_resumes_on_ray(client):
    spec = OptimizerBenchmarkSpec(data=WEATHER, **SMALL | {"optimizers": "adam"}, trials=4, slots=1)
    run = client.submit(spec).wait()
    first = run.candidates()
    assert len(first) == 4 and run.best().tuned == []
    run.resume(trials=100).wait()
    assert run.candidates()[:4] == first
    assert len({candidate.id for candidate in run.candidates()}) == len(run.candidates()) >= 9
    assert run.best().tuned[0]["seeds"] == 3
    assert len(run.model().predict(WEATHER)) == 1
