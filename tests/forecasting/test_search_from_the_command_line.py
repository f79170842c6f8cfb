import json

import pytest
from evotune.service import Client


@pytest.fixture(scope="module")
def finished(program, tmp_path_factory):
    """A small search on one slot."""
    folder = tmp_path_factory.mktemp("finished")
    program("example", "weather", file := folder / "weather.csv")
    store = ["--storage", folder / "runs"]
    options = ["--target", "temp_max", "--preset", "paper", "--epochs", 1, "--lookback", 7, "--slots", 1]
    options += [
        "--population",
        4,
        "--nadam",
        2,
        "--generations",
        3,
        "--space",
        '{"units": {"low": 4, "high": 16}}',
    ]
    ended = program("search", file, *options, *store, "--name", "a", "--json")
    return file, store, (ended.stdout, ended.stderr)


def test_a_search_reports_its_result_and_its_exchange_without_noise(program, finished):
    _, store, (output, progress) = finished
    best = json.loads(output)
    assert best == program.json("best", "a", *store)
    assert (best["name"], best["exchanges"], best["candidates"]) == ("a", 1, 18)
    assert set(best["config"]) == {"units", "learning_rate", "lookback"}
    assert 1 < best["test"]["rmse"] < 8
    assert "xchange" in progress
    assert not any(noise in progress.lower() for noise in ("tensorflow", "warning", "pid="))


def test_nadam_members_go_on_training_and_the_same_seed_repeats_the_search(program, finished, search):
    first = program.json("trials", "a", *finished[1])
    spec = Client(storage=finished[1][1]).get("a").spec()
    second = [vars(candidate) for candidate in search(**spec | {"trials": len(first)}).candidates]
    # A worker compiles with other flags than this process, so losses differ by rounding.
    assert [trial["loss"] for trial in first] == pytest.approx([trial["loss"] for trial in second], rel=1e-4)
    keys = ("id", "population", "generation", "epochs", "config")
    assert [[trial[key] for key in keys] for trial in first] == [
        [trial[key] for key in keys] for trial in second
    ]
    assert {trial["epochs"] for trial in first if trial["population"] == "de"} == {1}
    assert max(trial["epochs"] for trial in first if trial["population"] == "nadam") == 3


def test_the_winner_forecasts_the_day_after_the_file_ends(program, finished):
    file, store, _ = finished
    ended = program.start("predict", "a", file, *store, "--below", 20, "--alert", 0.5, "--json")
    output, errors = ended.communicate(timeout=300)
    assert (ended.returncode, errors) == (3, "")
    (step,) = json.loads(output)
    assert step["time"].startswith("2016-01-01")
    assert -15 < step["lower"] < step["forecast"] < step["upper"] < 25
    assert (step["run"], step["target"]) == ("a", "temp_max")
    assert step["last_reading"] == {"time": "2015-12-31T00:00:00", "value": 5.6}
