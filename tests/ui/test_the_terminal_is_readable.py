import csv
from dataclasses import replace

import pytest
from evotune.service.cli.app import main
from evotune.service.cli.output import print_table
from evotune.service.driver import progress
from evotune.service.driver.budget import Budget
from evotune.service.store.runs import Order
from evotune.service.store.status import Limits
from evotune.service.store.writer import RunWriter


@pytest.fixture
def evotune(runs, capsys, monkeypatch):
    monkeypatch.setenv("EVOTUNE_STORAGE", runs.client.storage)
    monkeypatch.delenv("COLUMNS", raising=False)

    def printed(*arguments):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == 0
        return capsys.readouterr()

    return printed


@pytest.fixture
def history(runs):
    configs = [{"net": {"learning_rate": n / 7, "units": n}, "regularisation": "l2"} for n in (1, 3, 2, 4)]
    first, *others = [
        replace(each, seconds=2.5, details={"metrics": {"accuracy": -each.loss, "seconds": 60, "size": -1.5}})
        for each in runs.candidates(configs, lambda config: -config["net"]["units"] / 10)
    ]
    others[-1] = replace(others[-1], status="pruned")
    return [replace(first, status="timed_out", loss=None, details={}), *others]


def test_trials_are_ranked_with_each_metric_under_its_own_name_and_sign(runs, history, evotune, tmp_path):
    runs.tune({"regularisation": ["l1", "l2"]}, history, "accuracy", "max")
    header, *rows = map(str.split, evotune("trials", "run0").out.splitlines())
    assert header[:6] == ["id", "status", "accuracy", "metrics.seconds", "size", "net.learning_rate"]
    assert [row[:5] for row in rows] == [
        ["c00002", "finished", "0.3", "60", "-1.5"],
        ["c00003", "finished", "0.2", "60", "-1.5"],
        ["c00004", "pruned", "0.4", "60", "-1.5"],
        ["c00001", "timed_out", "-", "-", "-"],
    ]
    evotune("trials", "run0", "--top", 1, "--output", tmp_path / "trials.csv")
    [row] = csv.DictReader((tmp_path / "trials.csv").read_text().splitlines())
    keys = ("loss", "accuracy", "seconds", "metrics.seconds", "size", "config.net.units")
    assert [row[key] for key in keys] == ["-0.3", "0.3", "2.5", "60", "-1.5", "3"]


def test_a_candidate_that_broke_a_constraint_says_so_and_ranks_below_the_others(runs, history, evotune):
    history[1].details["feasible"] = False
    runs.tune({"regularisation": ["l1", "l2"]}, history, "accuracy", "max")
    rows = [row.split()[:2] for row in evotune("trials", "run0").out.splitlines()[1:3]]
    assert rows == [["c00003", "finished"], ["c00002", "infeasible"]]


def test_a_candidates_log_is_what_it_printed(runs, history, evotune):
    runs.tune({"regularisation": ["l1", "l2"]}, history)
    lease = runs.client.store.begin(Order("run0"))
    RunWriter(lease).keep_output("c00002", "round 1\x1b[2J\n")
    assert evotune("logs", "run0", "--candidate", "c00002").out == "round 1 [2J\n"


def test_a_search_lists_its_rmse_and_a_maximised_number_is_no_loss(runs, history, evotune):
    runs.search()
    assert evotune("trials", "run0").out.split("\n")[1].split()[:3] == ["c00001", "finished", "2"]
    runs.tune({"regularisation": ["l1", "l2"]}, history, mode="max")
    assert evotune("trials", "run1").out.split()[2] == "score"


@pytest.mark.parametrize("command", [["trials", "run0"], ["list"], ["best", "run1"], ["status", "run1"]])
@pytest.mark.parametrize("width", [50, 80])
def test_no_word_or_number_is_broken(runs, history, evotune, monkeypatch, command, width):
    runs.tune({"regularisation": ["l1", "l2"]}, history, "accuracy", "max")
    runs.search(status="interrupted", message="the store could not be written, since its disk is full")
    whole = evotune(*command).out
    monkeypatch.setenv("COLUMNS", str(width))
    fitted = evotune(*command)
    assert max(map(len, (fitted.out + fitted.err).splitlines())) <= width
    assert set(fitted.out.split()) <= set(whole.split())
    assert set(fitted.out.split()) == set(whole.split()) or "No room for" in fitted.err


def test_a_wide_result_goes_on_below(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "16")
    print_table(["name", "RMSE", "MAE"], [["adam", 0.12345, 0.54321]])
    assert capsys.readouterr().out == "name  RMSE\nadam  0.12345\n\nname  MAE\nadam  0.54321\n"


def test_cluster_status_says_when_there_is_none(evotune):
    assert "No local cluster is up" in evotune("cluster", "status").out


def test_the_log_has_each_new_best_and_a_leaderboard_at_a_steady_pace(history, monkeypatch):
    lines = []
    story = progress.Progress([], Budget(Limits(planned=4), 0), lines.append, lambda loss: f"F1 {-loss}")
    story.started(history)
    for candidate in reversed(history[1:3]):
        story.ended(candidate)
        story.tick()
    best = "c00002, F1 0.3, with net.learning_rate=0.42857 net.units=3 regularisation=l2"
    assert [line[:16] for line in lines] == ["New best: c00003", "New best: c00002"]
    assert lines[-1] == f"New best: {best}" and story.seconds_left() > 0
    for candidate in (history[0], history[3]):
        story.ended(candidate)
    monkeypatch.setattr(progress, "LEADERBOARD_SECONDS", 0)
    story.tick()
    story.tick()
    [board] = lines[2:]
    # No time left is claimed for what follows the last candidate.
    assert board.split("\n")[:2] == [
        "Leaderboard: 4 of 4 candidates, 1 failed or diverged, best F1 0.3",
        f"  1. {best}",
    ]
    assert [row[:11] for row in board.split("\n")[2:]] == ["  2. c00003"]
