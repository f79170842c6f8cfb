"""What the CLI does without starting Ray."""

import csv
import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from evotune.service.cli.app import main
from evotune.service.cluster import launch
from evotune.service.experiments.kinds import KINDS
from evotune.service.records import Candidate
from evotune.service.specs.base import RunSpec
from evotune.service.store.runs import Order
from evotune.service.store.status import Counts
from evotune.service.store.writer import RunWriter

TUNE = ["tune", "train.py:objective", "--space", "{x: {low: 1e-3, high: 1.0}}"]


@pytest.fixture(autouse=True)
def workplace(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVOTUNE_STORAGE", client.storage)
    monkeypatch.setattr(launch, "spawn", lambda *_: pytest.fail("Ray was started"))
    Path("train.py").write_text("def objective(config):\n    return config['x']\n")
    Path("typo.yaml").write_text("budgit: 2m")
    Path("torn.py").write_text("def objective(")
    lease = client.store.begin(Order("old", RunSpec(kind="tune").model_dump()))
    writer = RunWriter(lease)
    config = {"=x": "=1+1", "y": -2.5}
    writer.record_candidates([Candidate("c1", config, status="failed", error="@SUM(A1)\x1b[2J")])
    writer.log("one \x1b[2J line")
    lease.renew(status="failed", counts=Counts(2))


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*TUNE, "--name", "old"], "The name old is taken"),
        ([*TUNE, "--name", "../up"], "cannot name a run"),
        ([*TUNE, "--budget", "soon"], "write it like 90s"),
        ([*TUNE, "--trials", "0"], "--trials cannot be '0'"),
        ([*TUNE, "--gpus-per-trial", "0.5"], "no node can ever offer"),
        ([*TUNE, "--cpus-per-trial", "64"], "no node can ever offer"),
        ([*TUNE, "--storage", "train.py/runs"], "Cannot write to"),
        ([*TUNE, "--storage", "nonsense://runs"], "is not a store"),
        ([*TUNE, "--spec", "typo.yaml"], "budgit is not an option"),
        ([*TUNE, "--spec", "absent.yaml"], "no spec file"),
        ([*TUNE, "--include", "absent.csv"], "no absent.csv to include"),
        ([*TUNE, "--include", ".."], "outside the code's folder"),
        ([*TUNE, "--warm-start", "absent"], "no run named absent"),
        ([*TUNE, "--warm-start", "old"], "no trained candidate"),
        ([*TUNE, "--frobnicate"], "frobnicate"),
        ([*TUNE[:3], "{x: {low: 2, high: 1}}"], "must be below high"),
        ([*TUNE[:3], "{x: "], "not valid YAML"),
        (TUNE[:2], "space is empty"),
        (["tune", "absent.py:objective", *TUNE[2:]], "Cannot read absent.py"),
        (["tune", "train.py:objectiv", *TUNE[2:]], "Its functions are: objective"),
        (["tune", "torn.py:objective", *TUNE[2:]], "syntax error on line 1"),
        (["search"], "FILE is required"),
        (["best", "absent"], "no run named absent"),
        (["resume", "old", "--budget", "-1"], "not a length of time"),
        (["resume", "old", "--trials", "1"], "already has 2 candidates"),
        (["resume", "old", "--gpus-per-trial", "2"], "one GPU at most"),
        (["resume", "old", "--cpus-per-trial", "64"], "no node can ever offer"),
        ([*TUNE, "--trial-timeout", "never"], "write it like 90s"),
        ([*TUNE, "--storage", "gs://bucket/runs"], "is not a store"),
        (["predict", "old", "history.csv"], "has no forecaster"),
        (["export", "old", "."], "not an empty folder"),
        (["list", "--address", "ray://127.0.0.1:10001"], "not a dashboard's address"),
    ],
)
def test_bad_input_is_refused_before_ray_starts_and_changes_nothing(arguments, message, tmp_path, capsys):
    capsys.readouterr()
    before = snapshot(tmp_path)
    assert main(arguments) == 2
    output = capsys.readouterr()
    assert message in output.err and not output.out
    assert snapshot(tmp_path) == before


def test_a_cluster_that_does_not_answer_is_not_bad_input(capsys):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        assert main([*TUNE, "--address", f"127.0.0.1:{reserved.getsockname()[1]}"]) == 1
    assert "No Ray dashboard answers" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b'{"ray_version": "2.9.0", "session_name": "s"}', "runs Ray 2.9.0"),
        (b"<html>", "not a Ray dashboard"),
    ],
)
def test_a_server_that_is_not_this_ray_is_refused(body, message, capsys):
    class Head(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Head) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert main([*TUNE, "--address", f"http://127.0.0.1:{server.server_port}"]) == 2
    assert message in capsys.readouterr().err


def test_options_override_a_spec_file(monkeypatch):
    submitted = []

    def submit(self, spec, began):
        submitted.append(spec)
        raise KeyboardInterrupt

    monkeypatch.setattr("evotune.service.Client.submit", submit)
    Path("spec.yaml").write_text(
        "data: river.csv\nfeature: [pH]\nhorizon: 3\nseed: 4\nsince: 2021-06-01\n"
        "space: {learning_rate: {low: 1e-4, high: 1e-2, log: true}}"
    )
    main(["search", "--spec", "spec.yaml", "--horizon", "5"])
    main(
        ["search", "lake.csv", "--spec", "spec.yaml", "--feature", "a b", "--feature", "[c]", "--tensorboard"]
    )
    first, second = submitted
    assert (first.data, first.features, first.horizon, first.seed) == ("river.csv", ("pH",), 5, 4)
    assert (first.space["learning_rate"]["low"], first.since) == (1e-4, "2021-06-01")
    assert (second.data, second.features, second.tensorboard) == ("lake.csv", ("a b", "[c]"), True)


def test_the_input_may_follow_a_list_option(monkeypatch):
    submitted = []

    def submit(self, spec, **options):
        submitted.append(spec)
        raise KeyboardInterrupt

    monkeypatch.setattr("evotune.service.Client.submit", submit)
    Path("river.csv").touch()
    main(["search", "--feature", "a", "b", "river.csv", "--horizon", "2"])
    main(["tune", "--include", "river.csv", "torn.py", *TUNE[1:]])
    search, tuning = submitted
    assert (search.data, search.features) == ("river.csv", ("a", "b"))
    assert (tuning.function, tuning.include) == ("train.py:objective", ("river.csv", "torn.py"))


def test_users_text_is_neither_a_formula_nor_a_terminal_command(capsys):
    capsys.readouterr()
    assert main(["trials", "old", "--output", "trials.csv"]) == main(["logs", "old"]) == 0
    [row] = csv.DictReader(Path("trials.csv").read_text().splitlines())
    assert (row["config.=x"], row["config.y"], row["error"][:2]) == ("'=1+1", "-2.5", "'@")
    assert capsys.readouterr().out.endswith("one  [2J line\n")


def test_delete_removes_the_run(capsys):
    assert main(["delete", "old"]) == 0
    capsys.readouterr()
    assert main(["list", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == []


def test_help_and_queries_import_nothing_heavy():
    commands = [["--help"], *([kind, "--help"] for kind in KINDS), ["list"]]
    commands += [[query, "old"] for query in ("status", "best", "trials", "logs")]
    script = (
        "import sys; from evotune.service.cli.app import main\n"
        f"assert not any(main(command) for command in {commands})\n"
        "heavy = {'ray', 'numpy', 'pandas', 'pyarrow', 'tensorflow'} & set(sys.modules)\n"
        "assert not heavy, heavy"
    )
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
