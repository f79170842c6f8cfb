import warnings

import numpy as np
import pytest
from evotune.service import EnsembleSpec, OptimizerBenchmarkSpec, SearchSpec

UNIT = {"low": 0.0, "high": 1.0}


@pytest.fixture(autouse=True)
def no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("error", UserWarning)
        yield


@pytest.mark.parametrize("spec", [SearchSpec, EnsembleSpec, OptimizerBenchmarkSpec])
@pytest.mark.parametrize(
    ("status", "message", "notice"),
    [
        ("waiting", "no node has 1 GPU free", "still waiting: no node has 1 GPU free. So far: no candidate"),
        ("stopped", None, "stopped early"),
        ("interrupted", "the disk is full", "interrupted: the disk is full"),
        ("failed", "Bad <input>.", "This run failed: Bad <input>."),
    ],
)
def test_a_run_with_no_candidate_says_how_it_stands(runs, read, spec, status, message, notice):
    page = read(runs.store(spec(data="pond.csv"), status=status, message=message))
    assert notice in page.text
    assert page.sections == ["Run"]


def test_failures_are_grouped_by_message(runs, read):
    def failed(count, first, error):
        return runs.candidates([{"x": 0.5}] * count, lambda _: None, first, status="failed", error=error)

    history = failed(1, 1, "ValueError: " + "long " * 10_000 + "end") + failed(20, 2, "KeyError: '<b>'")
    page = read(runs.tune({"x": UNIT}, history, status="failed", message="Every candidate failed."))
    common, rare = page.tables["Why candidates failed"][1:]
    assert common == ["KeyError: '<b>'", "20"]
    assert rare[0].endswith("long end")
    assert len(rare[0]) <= 600
    assert page.tables["The searched space"] == [["name", "range"], ["x", "0 to 1"]]


def test_a_maximised_score_and_a_nested_space_are_shown_as_the_user_wrote_them(runs, read):
    kinds = ["$a$", "_b", None, {"depth": 2}]
    space = {"opt": {"lr": {"low": 1e-5, "high": 1.0, "log": True}}, "kind": kinds, "jobs": 4}
    configs = [
        {"opt": {"lr": lr}, "kind": kind, "jobs": 4} for lr, kind in zip([1e-4, 0.1], kinds, strict=False)
    ]
    history = runs.candidates(configs, lambda config: -0.5 - config["opt"]["lr"])
    page = read(runs.tune(space, history, "_top$1$", "max"))
    assert page.column("The best candidates", "_top$1$") == ["0.6000", "0.5001"]
    assert page.tables["The searched space"][1:] == [
        ["opt.lr", "1e-05 to 1, log scale", "0.1"],
        ["kind", '$a$, _b, None, {"depth": 2}', "_b"],
        ["jobs", "fixed", "4"],
    ]
    assert {"$a$", "_b", "None", '{"depth": 2}'} <= set(page.drawn["kind"])
    assert {"_top$1$", "0.60"} <= set(page.drawn["Candidates over the generations"])
    assert "Higher is better" in page.text
    assert "Learning curves" not in page.sections


@pytest.mark.parametrize(
    "losses", [[0.0], [2.0, 2.0], [1e-300, 1.0, 1.7e308], [-1.7e308, 1.7e308, None], [1e200, 1e250]]
)
def test_any_losses_can_be_drawn(runs, read, losses):
    history = runs.candidates([{"x": x} for x in range(len(losses))], lambda config: losses[config["x"]])
    assert "Candidates over the generations" in read(runs.tune({"x": {"low": 0, "high": 2}}, history)).drawn


def test_one_disaster_does_not_flatten_the_chart(runs, read):
    losses = [1.0, 1.2, 1.4, 1.6, 1e9]
    history = runs.candidates([{"x": x} for x in range(5)], lambda config: losses[config["x"]])
    page = read(runs.tune({"x": {"low": 0, "high": 4}}, history))
    assert {"1.00", "2.00"} <= set(page.drawn["Candidates over the generations"])
    assert "Triangles are worse than the axis shows" in page.text


def test_ten_thousand_candidates_make_a_small_page_that_keeps_the_best(runs, read):
    configs = [{"x": x, "y": y} for x, y in np.random.default_rng(0).random((10_000, 2)).tolist()]
    configs[7776]["x"] = 0.0
    history = runs.candidates(configs, lambda config: config["x"], epochs=3)
    page = read(runs.tune({"x": UNIT, "y": UNIT}, history + [runs.exchange(n) for n in range(2, 500, 2)]))
    assert len(page.html) < 500_000
    assert page.column("The best candidates", "candidate")[0] == "c07777"
    assert "a sample of the 10,000" in page.text
    assert "249 exchanges" in page.text
