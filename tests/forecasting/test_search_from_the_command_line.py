import json

import pytest


@pytest.fixture(scope="module")
def searches(program, tmp_path_factory):
    """The same small search, twice, on one slot each."""
    folder = tmp_path_factory.mktemp("searches")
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
    started = [program.start("search", file, *options, *store, "--name", name, "--json") for name in "ab"]
    outputs = [process.communicate(timeout=600) for process in started]
    assert [process.returncode for process in started] == [0, 0], outputs
    return file, store, outputs


def test_a_search_reports_its_result_and_its_exchange_without_noise(program, searches):
    _, store, [(output, progress), _] = searches
    best = json.loads(output)
    assert best == program.json("best", "a", *store)
    assert (best["name"], best["exchanges"], best["candidates"]) == ("a", 1, 18)
    assert set(best["config"]) == {"units", "learning_rate", "lookback"}
    assert 1 < best["test"]["rmse"] < 8
    assert "xchange" in progress
    assert not any(noise in progress.lower() for noise in ("tensorflow", "warning", "pid="))


def test_nadam_members_go_on_training_and_the_same_seed_repeats_the_search(program, searches):
    first, second = (program.json("trials", name, *searches[1]) for name in "ab")
    keys = ("id", "population", "generation", "epochs", "loss", "config")
    assert [[trial[key] for key in keys] for trial in first] == [
        [trial[key] for key in keys] for trial in second
    ]
    assert {trial["epochs"] for trial in first if trial["population"] == "de"} == {1}
    assert max(trial["epochs"] for trial in first if trial["population"] == "nadam") == 3


def test_the_winner_forecasts_the_day_after_the_file_ends(program, searches):
    file, store, _ = searches
    ended = program.start("predict", "a", file, *store, "--below", 20, "--alert", 0.5, "--json")
    output, errors = ended.communicate(timeout=300)
    assert (ended.returncode, errors) == (3, "")
    (step,) = json.loads(output)
    assert step["time"].startswith("2016-01-01")
    assert -15 < step["lower"] < step["forecast"] < step["upper"] < 25
    assert (step["run"], step["target"]) == ("a", "temp_max")
    assert step["last_reading"] == {"time": "2015-12-31T00:00:00", "value": 5.6}
