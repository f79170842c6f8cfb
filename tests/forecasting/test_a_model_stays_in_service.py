import json
import shutil
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from evotune.service import Client, RunFailed, SearchSpec
from evotune.service.cli.app import main
from evotune.service.cluster.remote import JobStore
from evotune.service.experiments.search import experiment
from evotune.service.store.runs import Order, RunStore
from evotune.trainables.errors import InputError
from evotune.trainables.series import Series

LABEL = "Pond <b>3</b>"


@pytest.fixture(scope="module")
def river_then(river):
    """The driver's effect is reversed after the searched rows."""
    later = pd.concat([river, river], ignore_index=True)[:1500].assign(
        time=river.time + pd.Timedelta("1500h")
    )
    return pd.concat([river, later.assign(driver=-later.driver)], ignore_index=True)


@pytest.fixture(scope="module")
def served(searched, river_then, tmp_path_factory):
    """A copy of the run, since a refit changes it."""
    folder = tmp_path_factory.mktemp("service")
    shutil.copytree(searched.client.storage, folder / "runs")
    river_then.to_csv(folder / "all.csv", index=False)
    return Client(storage=folder / "runs").get("pond"), folder


@pytest.fixture
def command(served, capsys, monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "TF_CPP_MIN_LOG_LEVEL", "TF_ENABLE_ONEDNN_OPTS"):
        monkeypatch.setenv(name, "")

    def run(name, *options):
        capsys.readouterr()
        status = main(
            [
                name,
                "pond",
                str(served[1] / "all.csv"),
                *map(str, options),
                "--storage",
                str(served[1] / "runs"),
            ]
        )
        return status, capsys.readouterr()

    return run


def test_the_page_has_the_label_the_limit_and_the_chance(command, served):
    status, printed = command(
        "predict", "--above", 30, "--alert", 0.2, "--output", file := served[1] / "outlook.html"
    )
    assert status == 0
    assert printed.out.startswith("pond: oxygen, the next 6 hours\nLast reading: ")
    page = file.read_text()
    assert "<h1>Pond &lt;b&gt;3&lt;/b&gt;</h1>" in page and LABEL not in page
    assert "The chance of being above 30 at some time by 2024-07-04 05:00 is under 1%." in page


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--alert", 0.3], "needs a limit"),
        (["--below", 4, "--alert", 30], "such as 0.3"),
        (["--max-age", "1h"], "ago"),
    ],
)
def test_a_guard_that_cannot_work_or_that_trips_is_bad_input(command, options, words):
    status, printed = command("predict", *options)
    assert (status, printed.out) == (2, "") and words in printed.err


def test_a_backtest_scores_the_rows_that_the_run_has_not_seen(command, river_then):
    found = json.loads(command("backtest", "--json")[1].out)
    assert (found["start"], found["unseen"]) == (river_then.time[1500].isoformat(), True)
    assert set(found["baselines"]) == {"persistence", "seasonal_naive"}
    assert "flatter" in command("backtest", "--since", "2024-04-01")[1].out


def test_a_refit_that_fails_keeps_the_model(served, river):
    run = served[0]
    before = run.read("model.npz"), run.best()
    with pytest.raises(InputError, match="needs 30"):
        run.refit(river[:20])
    with pytest.raises(RunFailed, match="keeps its model"):
        run.refit(river.assign(oxygen=river.oxygen * np.where(river.index > 1400, 1e25, 1)))
    assert (run.read("model.npz"), run.best()) == before


def test_a_refit_learns_the_new_rows_under_the_same_name(served, river_then, command):
    run, since = served[0], river_then.time[2700]
    old, scores = run.model(), run.best().test
    # As for a distant client, whose every query is a job's JSON.
    near, distant = RunStore(str(served[1] / "runs")), Client()
    cluster = SimpleNamespace(query=lambda name, *given: getattr(near, name)(*json.loads(json.dumps(given))))
    distant.store = JobStore(cluster)
    distant.store.read = near.read
    distant.get("pond").refit(river_then[1500:2700])
    new = run.model()
    assert len(new.members) == len(old.members) > 0
    assert new.score(river_then, since).model["mse"] < 0.7 * old.score(river_then, since).model["mse"]
    assert (run.status().status, run.best().test) == ("finished", scores)
    assert json.loads(command("backtest", "--json")[1].out)["start"] == since.isoformat()

    refitted = run.read("model.npz")
    with pytest.raises(InputError, match="--warm-start pond"):
        near.begin(Order("pond", trials=5))
    assert (run.status().status, run.read("model.npz")) == ("finished", refitted)


def test_a_warm_start_keeps_the_earlier_question_unless_told_otherwise(served, river):
    earlier = served[0].spec() | {"min": 1.0}
    same = SearchSpec(data=river, warm_start="pond").following(earlier)
    assert (same.horizon, same.target, same.min, same.label) == ("6h", "oxygen", 1, LABEL)
    other = SearchSpec(data=river, warm_start="pond", horizon=1, target="driver").following(earlier)
    assert (other.horizon, other.target, other.min) == (1, "driver", None)


@pytest.mark.parametrize("layout", ["dated", "undated", "stacked"])
def test_features_are_chosen_on_the_rows_that_are_kept(river, monkeypatch, layout):
    monkeypatch.setattr(experiment, "MAX_ROWS", 400)
    table = river.assign(
        driver=river.driver.where(river.index > 1000), noise=river.noise.where(river.index < 1000)
    )
    if layout == "undated":
        table = table.drop(columns="time")
    if layout == "stacked":
        table = pd.concat([table.assign(site="a"), table.assign(site="b", time=river.time - timedelta(90))])
    spec = SearchSpec(data=table, target="oxygen", id="site" if layout == "stacked" else None)
    series = Series.from_bytes(experiment.Search.prepare(spec)["series.npz"])
    assert (series.layout.features, len(series.values)) == (("driver",), 400)
