import json

import numpy as np
import pandas as pd
import pytest
from evotune.service import RunFailed, SearchSpec
from evotune.service.cli.app import main
from evotune.service.experiments.search import experiment
from evotune.trainables.errors import InputError
from evotune.trainables.series import Series

from ..in_process import InProcess

LABEL = "Pond <b>3</b>"


@pytest.fixture(scope="module")
def river_then(river):
    """The driver's effect is reversed after the searched rows."""
    later = pd.concat([river, river], ignore_index=True)[:1500].assign(
        time=river.time + pd.Timedelta("1500h")
    )
    return pd.concat([river, later.assign(driver=-later.driver)], ignore_index=True)


@pytest.fixture(scope="module")
def served(river, river_then, small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    options = small | {"horizon": "6h", "trials": 2}
    spec = SearchSpec(data=river, target="oxygen", name="pond", label=LABEL, **options)
    river_then.to_csv(folder / "all.csv", index=False)
    return InProcess(spec, folder / "runs").attempt(2).run, folder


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
    new = run.refit(river_then[1500:2700]).model()
    assert len(new.members) == len(old.members) > 0
    assert new.score(river_then, since).model["mse"] < 0.7 * old.score(river_then, since).model["mse"]
    assert (run.status().status, run.best().test) == ("finished", scores)
    assert json.loads(command("backtest", "--json")[1].out)["start"] == since.isoformat()


def test_a_warm_start_keeps_the_earlier_question_unless_told_otherwise(served, river):
    earlier = served[0].spec() | {"min": 1.0}
    same = SearchSpec(data=river, warm_start="pond").following(earlier)
    assert (same.horizon, same.target, same.min, same.label) == ("6h", "oxygen", 1, LABEL)
    other = SearchSpec(data=river, warm_start="pond", horizon=1, target="driver").following(earlier)
    assert (other.horizon, other.target, other.min) == (1, "driver", None)


def test_features_are_chosen_on_the_rows_that_are_kept(river, monkeypatch):
    monkeypatch.setattr(experiment, "MAX_ROWS", 400)
    table = river.assign(
        driver=river.driver.where(river.index > 1000), noise=river.noise.where(river.index < 1000)
    )
    files = experiment.Search.prepare(SearchSpec(data=table, target="oxygen"))
    assert Series.from_bytes(files["series.npz"]).layout.features == ("driver",)
