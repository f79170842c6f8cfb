"""The pages of an ensemble and of an optimizer benchmark, from what those experiments really write."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from evotune.service import EnsembleSpec, OptimizerBenchmarkSpec

from ..in_process import InProcess

# With a gap among the test rows, and no time column.
LEVEL = 5 + np.sin(np.arange(120) * np.pi / 6) + np.random.default_rng(0).normal(0, 0.1, 120)
DATA = {"data": pd.DataFrame({"level": np.where(np.arange(120) == 110, np.nan, LEVEL)}), "time": ()}


@pytest.fixture(scope="module")
def ensemble():
    return InProcess(
        EnsembleSpec(**DATA, members=12, layers=1, units=4, epochs=8, interpolation=["none"])
    ).attempt()


@pytest.fixture(scope="module")
def benchmark():
    return InProcess(
        OptimizerBenchmarkSpec(**DATA, optimizers=["sgd", "adam"], units=4, epochs=3, seeds=2)
    ).attempt()


def numbers(cells):
    return pytest.approx([float(cell.split(" ±")[0].replace(",", "")) for cell in cells], rel=0.01)


def test_an_ensemble_shows_its_fan_its_filter_and_its_measures(ensemble, runs, read):
    summary = ensemble.summary
    page = read(runs.store(ensemble.spec, (), summary, ensemble.report))
    expected = [summary["test"], summary["unfiltered"], *summary["baselines"].values()]
    assert [scores["rmse"] for scores in expected] == numbers(page.column("Test rows", "RMSE"))
    assert f"{summary['kept']} of {summary['alive']} living members kept" in page.text
    assert page.column("Members by depth", "dead") == [str(summary["dead"])]
    assert {"level", "row"} <= set(page.drawn["The kept members"])
    assert "filtered unfiltered persistence seasonal naive" in page.text
    assert {"Hurst exponent", "Lyapunov exponent", "Shannon entropy", "Fisher information"} < set(page.drawn)


def test_an_ensemble_that_has_not_delivered_shows_only_its_choices_so_far(ensemble, runs, read):
    tuner = ensemble.open()
    ensemble.lease.renew(status="finished")
    page = read(runs.store(ensemble.spec, (), tuner.experiment.result().to_json(), None, "running"))
    assert page.sections == ["Verdict", "Choices", "Data", "Run"]
    assert not page.drawn


@pytest.mark.parametrize(("key", "rates"), [("results", "default"), ("tuned", "tuned")])
def test_optimizers_are_ranked_with_their_spread_and_curves(benchmark, runs, read, key, rates):
    rows = benchmark.summary[key]
    page = read(runs.store(benchmark.spec, (), benchmark.summary, benchmark.report))
    ranking, figures = (
        f"Ranking at {rates} rates",
        f"At {rates} rates, mean ± standard deviation over 2 seeds",
    )
    assert page.column(ranking, "optimizer") == [row["optimizer"] for row in rows]
    assert [row["learning_rate"] for row in rows] == numbers(page.column(ranking, "rate"))
    assert [row["mae"] for row in rows] == numbers(page.column(figures, "MAE"))
    assert all("±" in cell for row in page.tables[figures] if row[0] != "optimizer" for cell in row[1:])
    assert sum(len(row) - 1 for row in page.tables[figures] if row[0] == "optimizer") == 8
    assert {f"Validation loss at {rates} rates", "Validation loss against the rate"} < set(page.drawn)


def republished(benchmark, candidates):
    """A new run whose journal holds these."""
    other = InProcess(benchmark.spec)
    experiment = other.open().experiment
    experiment.replay(candidates)
    experiment.publish()
    return other.run


def test_a_benchmark_under_way_shows_the_curves_of_its_own_results(benchmark, read):
    page = read(republished(benchmark, benchmark.candidates[:2]))
    assert page.column("Ranking at default rates", "lead over the next") == ["cannot tell", "–"]
    assert "Validation loss at default rates" in page.drawn
    assert "Validation loss at tuned rates" not in page.drawn


@pytest.mark.parametrize("diverged", [{"sgd"}, {"sgd", "adam"}])
def test_optimizers_that_diverged_are_named(benchmark, read, diverged):
    candidates = [replace(c, loss=None) if c.population in diverged else c for c in benchmark.candidates]
    page = read(republished(benchmark, candidates))
    assert {f"{name} (2 diverged)" for name in diverged} <= set(
        page.column("Ranking at default rates", "optimizer")
    )
    assert page.column("At default rates, mean ± standard deviation over 2 seeds", "RMSE").count(
        "undefined"
    ) == len(diverged)
