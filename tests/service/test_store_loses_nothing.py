import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from evotune.service import InputError
from evotune.service.records import Candidate
from evotune.service.store import lease as leases
from evotune.service.store.lease import LeaseLost
from evotune.service.store.runs import Order, RunStore
from evotune.service.store.status import Counts, Driver
from evotune.service.store.writer import RunWriter

SPEC = {"kind": "tune"}


@pytest.fixture
def store(client):
    yield client.store
    for name in client.store.files.names(""):
        client.store.files.remove_folder(name)


def begin(store, **order):
    lease = store.begin(Order("run", **order))
    return lease, RunWriter(lease)


def finished(number):
    return Candidate(f"c{number}", {"x": number}, status="finished", loss=float(number))


def test_a_journal_cut_at_any_byte_keeps_its_whole_rows(client, store):
    _, writer = begin(store, spec=SPEC)
    writer.record_candidates([finished(1), finished(2)])
    [journal] = Path(store.location).glob("run/journal/*")
    content = journal.read_bytes()
    for length in range(len(content) + 1):
        journal.write_bytes(content[:length])
        assert client.get("run").candidates() == [finished(1), finished(2)][: content[:length].count(b"\n")]


def test_the_next_attempt_goes_on_after_a_torn_row(client, store):
    lease, writer = begin(store, spec=SPEC)
    writer.record_candidates([finished(1)])
    writer.record_exchange({"generation": 2})
    writer.record_candidates([Candidate("c2", {"x": 0}), Candidate("c3", {"x": 0})])
    store.files.append("run/journal/0001-000000.jsonl", b'{"candidate": {"id": "c2", "lo', True)
    lease.renew(status="interrupted")
    assert [c.status for c in client.get("run").candidates()] == ["finished", "interrupted", "interrupted"]

    _, writer = begin(store)
    assert writer.history() == [finished(1), {"generation": 2}]
    writer.record_candidates([finished(2)])
    assert client.get("run").candidates() == [finished(1), finished(2)]


def test_rows_are_strict_json(store):
    _, writer = begin(store, spec=SPEC)
    details = {"curve": np.array([1.0, np.nan]), "rows": np.int64(3)}
    writer.record_candidates([Candidate("c1", {}, status="diverged", details=details)])
    row = json.loads(store.files.read("run/journal/0001-000000.jsonl"), parse_constant=pytest.fail)
    assert row["candidate"]["details"] == {"curve": [1.0, None], "rows": 3}


@pytest.mark.parametrize("existing", [False, True])
def test_of_many_claimants_exactly_one_gets_the_run(store, existing):
    if existing:
        begin(store, spec=SPEC)[0].renew(status="interrupted")
    line = threading.Barrier(8)

    def claim(number):
        line.wait()
        order = Order("run") if existing else Order("run", SPEC, {"owner": bytes([number])})
        try:
            return RunStore(store.location).begin(order)
        except InputError:
            return None

    with ThreadPoolExecutor(8) as pool:
        [(number, winner)] = [(n, lease) for n, lease in enumerate(pool.map(claim, range(8))) if lease]
    winner.renew()
    assert store.read("run", "owner") == (None if existing else bytes([number]))


def test_a_silent_driver_is_taken_for_dead_and_then_cannot_write(client, store, monkeypatch):
    _, sleeper = begin(store, spec=SPEC)
    with pytest.raises(InputError, match="is starting"):
        begin(store)
    later = leases.time.time() + 29
    monkeypatch.setattr(leases.time, "time", lambda: later)
    assert store.status("run")["status"] == "interrupted"

    begin(store)
    for write in (lambda: sleeper.record_candidates([finished(1)]), lambda: sleeper.publish({"a": 1})):
        with pytest.raises(LeaseLost):
            write()
    assert client.get("run").candidates() == []


def test_a_dead_driver_on_this_machine_shows_at_once(store):
    lease, _ = begin(store, spec=SPEC)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as driver:
        lease.renew(status="running", driver=Driver(pid=driver.pid))
        assert store.status("run")["status"] == "running"
        driver.kill()
    assert store.status("run")["status"] == "interrupted"


@pytest.mark.parametrize("name", ["..", "../other", "/etc", "a/b", "a\\b", ".hidden", "", "a\n", "x" * 101])
def test_a_name_cannot_reach_outside_the_store(store, name):
    for act in (store.status, store.delete, lambda name: store.begin(Order(name, SPEC))):
        with pytest.raises(InputError, match="cannot name a run"):
            act(name)


def test_a_file_name_cannot_reach_outside_its_run(store):
    begin(store, spec=SPEC)
    assert store.read("run", "../run.json") is None


def test_a_folder_that_is_not_a_run_is_never_taken_or_deleted(store):
    store.files.write("run/thesis.txt", b"three years")
    with pytest.raises(InputError, match="is taken"):
        begin(store, spec=SPEC)
    with pytest.raises(InputError, match="no run named"):
        store.delete("run")
    assert store.files.names("run") == ["thesis.txt"]
    assert store.statuses() == []


def test_only_a_run_that_has_ended_can_be_deleted(store):
    lease, _ = begin(store, spec=SPEC)
    with pytest.raises(InputError, match="evotune stop run"):
        store.delete("run")
    lease.renew(status="finished")
    store.delete("run")
    assert store.files.names("") == []


def test_a_store_of_another_version_is_refused(store):
    store.files.write("run/run.json", b'{"format": 3}')
    with pytest.raises(InputError, match="format 3"):
        store.status("run")


@pytest.mark.parametrize(
    ("status", "done", "order", "limits"),
    [
        ("interrupted", 5, {}, (60, 20)),
        ("interrupted", 5, {"budget": 30}, (70, 20)),
        ("finished", 20, {"budget": 30}, (70, None)),
        ("finished", 10, {"trials": 50}, (None, 50)),
        ("finished", 20, {"budget": 30, "trials": 50}, (70, 50)),
    ],
)
def test_resume_raises_one_limit_and_lifts_a_spent_one(store, status, done, order, limits):
    lease, _ = begin(store, spec=SPEC, budget=60, trials=20)
    lease.renew(status=status, spent=40, counts=Counts(done))
    state = begin(store, **order)[0].status.limits
    assert (state.budget, state.planned) == limits
