"""Damage to one run is named, and touches no other."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from evotune.service import SearchSpec
from evotune.service.cli.app import main
from evotune.service.records import Candidate
from evotune.service.store import lease as leases
from evotune.service.store import status as statuses
from evotune.service.store.runs import Order
from evotune.service.store.status import Driver
from evotune.service.store.writer import RunWriter

SPEC = {"kind": "tune", "cpus_per_trial": 1, "gpus_per_trial": None}


def begin(client, name="run", spec=SPEC):
    lease = client.store.begin(Order(name, spec))
    return lease, RunWriter(lease)


@pytest.fixture
def runs(client, monkeypatch):
    monkeypatch.setenv("EVOTUNE_STORAGE", client.storage)
    for name in ("hurt", "sound"):
        lease, writer = begin(client, name)
        writer.record_candidates([Candidate("c1", {"x": 1}, status="finished", loss=1.0)])
        writer.log("a line")
        writer.publish({"config": {"x": 1}})
        lease.renew(status="finished")
    return Path(client.storage)


def listed(capsys):
    capsys.readouterr()
    assert main(["list", "--json"]) == 0
    return {run["name"]: run["status"] for run in json.loads(capsys.readouterr().out)}


@pytest.mark.parametrize(
    "content", [b"", b'{"for', b"[]", b"null", b'{"status": 3, "result": 3}', b"\xff\xfe"]
)
@pytest.mark.parametrize("pattern", ["run.json", "attempts/*", "results/*"])
def test_a_damaged_run_is_listed_named_and_can_be_deleted(runs, pattern, content, capsys):
    [file] = (runs / "hurt").glob(pattern)
    file.write_bytes(content)
    assert listed(capsys) == {"hurt": "damaged", "sound": "finished"}
    assert main(["list"]) == 0
    capsys.readouterr()
    assert main(["best", "hurt"]) == 2
    assert file.name in capsys.readouterr().err
    assert main(["delete", "hurt"]) == 0
    assert listed(capsys) == {"sound": "finished"}


def test_what_a_file_manager_adds_changes_nothing(runs, client, capsys):
    run = client.get("hurt")
    before = run.best(), run.candidates(), list(run.logs())
    for folder in [runs, *runs.rglob("*/")]:
        for name in ("Thumbs.db", ".DS_Store", "desktop.ini"):
            (folder / name).write_bytes(b"\x00\xff\n")
    assert (run.best(), run.candidates(), list(run.logs())) == before
    assert listed(capsys) == {"hurt": "finished", "sound": "finished"}


def test_a_run_that_may_not_be_read_is_listed_as_damaged(runs, capsys, monkeypatch):
    read = Path.read_bytes

    def forbidden(path):
        # Permissions do not bind root, who runs CI.
        if "hurt" in path.parts:
            raise PermissionError(13, "Permission denied", str(path))
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", forbidden)
    assert listed(capsys) == {"hurt": "damaged", "sound": "finished"}
    assert main(["status", "hurt"]) == 2
    assert "hurt/run.json cannot be read (Permission denied)" in capsys.readouterr().err


def test_a_kind_from_the_store_never_reaches_a_shell(runs, capsys):
    file = runs / "hurt" / "run.json"
    file.write_text(file.read_text().replace('"tune"', '"tune; touch pwned"'))
    assert main(["resume", "hurt"]) == 2
    assert "is damaged" in capsys.readouterr().err


def test_a_write_that_stalls_past_its_lease_cannot_replace_the_next_drivers_model(client, monkeypatch):
    stalled, writer = begin(client)
    later = time.time() + 60
    monkeypatch.setattr(leases.time, "time", lambda: later)
    lease, successor = begin(client, spec=None)
    successor.write("model.bin", b"new")
    successor.publish({"test": "new"})
    lease.renew(status="finished")
    # The stalled driver had checked its lease before it stalled.
    monkeypatch.setattr(stalled, "check", lambda: None)
    writer.write("model.bin", b"old")
    writer.publish({"test": "old"})
    assert (client.get("run").read("model.bin"), client.get("run").best().test) == (b"new", "new")


def test_a_live_run_on_another_machine_of_the_same_name_is_not_taken_for_dead(client):
    lease, _ = begin(client)
    name = statuses.socket.gethostname()
    with subprocess.Popen([sys.executable, "-c", ""]) as gone:
        pass
    lease.renew(status="running", driver=Driver(f"{name} another-boot", gone.pid))
    assert client.get("run").status().status == "running"
    lease.renew(status="finished")


@pytest.mark.parametrize("driver", [Driver(), Driver("elsewhere", 1)], ids=["here", "elsewhere"])
def test_wait_outlasts_a_pause_of_the_driver(client, monkeypatch, driver):
    lease, _ = begin(client)
    lease.renew(status="running", driver=driver)
    watching = client.get("run").watch()
    next(watching)
    later = time.time() + 40
    monkeypatch.setattr(leases.time, "time", lambda: later)
    assert [next(watching)[0].status for _ in range(2)] == ["waiting"] * 2
    lease.renew(status="finished")
    assert [status.status for status, _ in watching] == ["finished"]


def test_a_stored_spec_holds_no_credentials():
    spec = SearchSpec(data="s3://key:se/cr@t@lab/pond.csv?session_token=abc")
    assert spec.model_dump(mode="json")["data"] == "s3://lab/pond.csv"


def test_a_failed_runs_last_line_holds_no_terminal_escapes(client, runs, capsys, monkeypatch):
    lease, _ = begin(client)
    lease.renew(status="failed", message="ValueError: \x1b[2J\x1b]0;title\x07")
    monkeypatch.setattr("evotune.service.Client.resume", lambda self, name, *_, **__: self.get(name))
    handler = signal.getsignal(signal.SIGTERM)
    assert main(["resume", "run"]) == 1
    signal.signal(signal.SIGTERM, handler)
    assert capsys.readouterr().err.rstrip("\n").isprintable()


def test_a_client_of_a_remote_cluster_needs_no_fcntl():
    script = (
        "import sys; sys.modules['fcntl'] = None\n"
        "from evotune.service import Client, cluster\n"
        "from evotune.service.cluster import remote, standing\n"
        "assert standing.find() is None and remote.Cluster('http://head:8265', None)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
