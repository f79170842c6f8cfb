import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
from evotune.service import TuneSpec
from evotune.service.listing import Metric
from evotune.service.records import Candidate
from evotune.service.report.progress import gains
from evotune.service.store.runs import Order
from evotune.service.store.writer import RunWriter

from ..in_process import InProcess

SPACE = {"model": {"depth": {"low": 1, "high": 200}, "family": ["svc", "forest"]}}


@pytest.fixture
def forests(runs):
    """The deeper the better, except that the deepest was pruned."""
    configs = [{"model": {"depth": n, "family": "svc" if n % 2 else "forest"}} for n in range(1, 121)]
    history = [
        replace(each, details={"metrics": {"accuracy": -each.loss, "size": n % 7}})
        for n, each in enumerate(runs.candidates(configs, lambda c: -c["model"]["depth"] / 200), 1)
    ]
    history[-1] = replace(history[-1], status="pruned")
    history[0] = replace(history[0], status="timed_out", loss=None, error="It ran too long.", details={})
    return runs.tune(SPACE, history, "accuracy", "max")


def ids(visitor, **query):
    [(_, *rows)] = visitor.read("/runs/run0/candidates", **query).tables.values()
    return [int(row[0][1:]) for row in rows]


def test_candidates_are_ranked_paged_sorted_and_filtered(forests, visitor):
    assert ids(visitor) == list(range(119, 69, -1))
    assert ids(visitor, page=99) == [*range(19, 1, -1), 120, 1]
    assert ids(visitor, sort="model.depth")[:3] == [1, 2, 3]
    assert ids(visitor, sort="accuracy", descending=1, page=3)[-2:] == [2, 1]
    assert ids(visitor, filter="model.family = svc, accuracy >= 0.5, size<2") == [119, 113, 105]
    assert ids(visitor, filter="PRUNED") == [120]


@pytest.mark.parametrize(
    ("text", "message"), [("depth < 3", "no column depth"), ("size > big", "needs a number")]
)
def test_a_bad_filter_is_explained(forests, visitor, text, message):
    assert message in visitor.read("/runs/run0/candidates", filter=text).text


def test_parallel_coordinates_follow_the_filter(forests, visitor):
    drawn = visitor.read("/runs/run0/candidates", filter="model.depth <= 40").drawn["Parallel coordinates"]
    assert {"model.depth", "accuracy", "svc", "forest", "40", "0.2"} <= set(drawn)
    assert "119" not in drawn


def test_a_candidate_has_its_config_metrics_and_log(forests, runs, visitor):
    lease = runs.client.store.begin(Order("run0"))
    RunWriter(lease).keep_output("c00010", "fitting <tree> 1\n")
    lease.renew(status="finished")
    page = visitor.read("/runs/run0/candidates/c00010")
    assert dict(page.tables["Config"][1:]) == {"model.depth": "10", "model.family": "forest"}
    assert page.tables["Result"][1:3] == [["accuracy", "0.05"], ["size", "3"]]
    assert "fitting <tree> 1" in page.text


def test_a_training_loops_curve_and_odd_values_are_shown_as_they_were(runs, visitor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("loop.py").write_text("def fit(config):\n    yield from ({'f1': 50 + n / 100} for n in range(3000))")
    space = {"limit": [*range(9), float("inf")], "layers": [(8,), (8, 8)]}
    spec = TuneSpec(function="loop.py:fit", space=space, metric="f1", mode="max", prune=False)
    InProcess(spec, runs.client.storage).attempt(trials=20)
    drawn = visitor.read("/runs/run/candidates/c00001").drawn["f1 by round"]
    assert {"3000", "50", "80"} <= set(drawn)
    assert "inf" in visitor.read("/runs/run/candidates", sort="layers").drawn["Parallel coordinates"]
    assert "f1 79.99" in visitor.read("/compare", run="run").text


def test_a_comparison_draws_like_scores_together_and_lists_what_differs(forests, runs, visitor):
    shallow = {"model": SPACE["model"] | {"depth": {"low": 1, "high": 5}}}
    runs.tune(shallow, forests.candidates()[:5], "accuracy", "max")
    runs.search()
    page = visitor.read("/compare", run=["run0", "run1"])
    assert page.tables["Specs"] == [["name", "run0", "run1"], ["space.model.depth.high", "200", "5"]]
    assert set(visitor.read("/compare", run=["run0", "run1", "run2"]).drawn) == {
        f"Best {score} over {axis}"
        for score in ("accuracy", "validation RMSE of oxygen")
        for axis in ("candidates", "time")
    }


def test_the_best_so_far_is_timed_without_the_pause_before_a_resume():
    def ended(loss, began, ended, status="finished"):
        times = [datetime.fromtimestamp(time, UTC).isoformat() for time in (began, ended)]
        return Candidate("c", {}, status=status, loss=loss, started=times[0], finished=times[1])

    history = [
        ended(9, 0, 2),
        ended(1, 0, 3, "pruned"),
        ended(4, 4, 6),
        ended(1, 900, 901),
        ended(2, 901, 903),
    ]
    assert gains(history, Metric("RMSE", rooted=True)).tolist() == [
        [1, 2, 3],
        [3, 6, 2],
        [4, 7, 1],
        [5, 9, 1],
    ]


def test_only_a_run_that_goes_on_keeps_its_page_live(runs, visitor):
    runs.tune(SPACE, [], status="running")
    runs.tune(SPACE, [], status="failed")
    scripts = [("script", {"src": "/live.js"}) in visitor.read(f"/runs/run{n}").tags for n in (0, 1)]
    assert scripts == [True, False]


def test_every_kind_of_released_run_opens(visitor, runs, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "format1.tar.xz", tmp_path)
    for kind in ("search", "ensemble", "optimizers", "keras"):
        run = runs.client.get(f"{kind}-finished")
        best = min(run.candidates(), key=lambda candidate: candidate.rank)
        assert run.status().best in visitor.read("/").text
        assert visitor.read(f"/runs/{run.name}").column("The best candidates", "id")[0] == best.id
        assert "Parallel coordinates" in visitor.read(f"/runs/{run.name}/candidates").drawn
        page = visitor.read(f"/runs/{run.name}/candidates/{best.id}")
        assert bool(page.drawn) == (kind in ("search", "optimizers"))
