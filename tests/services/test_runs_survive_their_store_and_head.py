import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from evotune.service import Client, InputError, RunFailed, SearchSpec
from evotune.service.cluster import standing
from evotune.service.records import Candidate
from evotune.service.store.runs import Order
from evotune.service.store.writer import RunWriter
from pyarrow import fs

pytestmark = pytest.mark.services


@pytest.fixture
def s3(monkeypatch):
    """Makes URIs on an S3-compatible server that has the bucket `lab`."""
    # Here, since the first tier collects this file without the `dev` extra.
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "testing")
    options = f"?scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}&region=us-east-1"
    system, _ = fs.FileSystem.from_uri(f"s3://lab{options}&allow_bucket_creation=true")
    system.create_dir("lab")
    yield lambda path: f"s3://{path}{options}"
    system.delete_dir_contents("lab")
    server.stop()


@pytest.fixture
def head():
    yield standing
    standing.down()


def test_a_run_on_s3_survives_a_restart_of_the_head(s3, head, probe, eventually):
    cluster = head.up()
    client = Client(cluster.address, s3("lab/runs"))
    probe.hold_after(12)
    run = client.submit(probe.spec(name="cloud", trials=25))
    eventually(lambda: len(probe.held()) == 2 and run.status().candidates >= 11)
    before = run.candidates()
    psutil.Process(cluster.pid).kill()

    without_cluster = Client(storage=s3("lab/runs"))
    eventually(lambda: without_cluster.get("cloud").status().status == "interrupted")
    probe.release()
    run = Client(head.up().address, s3("lab/runs")).resume("cloud").wait()
    probe.assert_none_trained_again(before, run)
    assert list(run.trials().status) == ["finished"] * 25
    assert without_cluster.get("cloud").best().config == run.best().config
    run.delete()
    assert without_cluster.list() == []


def test_a_driver_whose_head_hangs_ends_as_interrupted(head, client, probe, eventually):
    cluster = head.up()
    probe.hold_after(3)
    run = client.submit(probe.spec())
    eventually(probe.held)
    [gcs] = [
        child
        for child in psutil.Process(cluster.pid).children(recursive=True)
        if child.name() == "gcs_server"
    ]
    gcs.suspend()
    try:
        with pytest.raises(RunFailed, match="interrupted"):
            run.wait()
    finally:
        gcs.kill()


def test_a_long_journal_on_s3_reads_back_in_order(s3):
    client = Client(storage=s3("lab/runs"))
    writer = RunWriter(client.store.begin(Order("long", {"kind": "tune"})))
    rows = [Candidate(f"c{n}", {"padding": "x" * 5000}, status="finished", loss=1.0) for n in range(40)]
    for row in rows:
        writer.record_candidates([row])
    assert len(client.store.files.names("long/journal")) > 2
    assert client.get("long").candidates() == rows


def test_a_bucket_that_cannot_be_written_is_refused(s3, probe):
    with pytest.raises(InputError, match="Cannot write to s3://absent"):
        Client(storage=s3("absent/runs")).submit(probe.spec())


def test_a_store_that_fills_up_mid_row_loses_nothing(client, probe, eventually):
    probe.hold_after(8)
    run = client.submit(probe.spec(name="full", trials=20, slots=1))
    eventually(probe.held)
    before = run.candidates()
    [journal] = Path(client.storage).glob("full/journal/*")
    # The kernel now writes only part of the next row and refuses the rest, as a full disk does.
    room = journal.stat().st_size + 100
    psutil.Process(run.status().pid).rlimit(resource.RLIMIT_FSIZE, (room, room))
    probe.release()
    with pytest.raises(RunFailed, match="free space"):
        run.wait()
    assert not journal.read_bytes().endswith(b"\n")

    assert list(run.resume().wait().trials().status) == ["finished"] * 20
    probe.assert_none_trained_again(before, run)


WRITER = """
import sys
from evotune.service.records import Candidate
from evotune.service.store.runs import Order, RunStore
from evotune.service.store.writer import RunWriter

writer = RunWriter(RunStore(sys.argv[1]).begin(Order(sys.argv[2], {"kind": "tune"})))
for n in range(10**6):
    writer.record_candidates([Candidate(f"c{n}", {"x": "x" * 999}, status="finished", loss=1.0)])
    writer.write("model.bin", str(n).encode() * 9999)
    writer.publish({"number": n})
    print(n, flush=True)
"""


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_an_interrupt_or_a_kill_at_any_moment_loses_nothing(place, s3, tmp_path):
    client, moments = Client(storage=s3("lab/runs") if place == "s3" else tmp_path), random.Random(0)
    for number in range(16):
        name = f"run{number}"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, "-c", WRITER, client.storage, name], **pipes) as writer:
            acknowledged = int(writer.stdout.readline())
            time.sleep(moments.uniform(0, 0.1))
            writer.send_signal(signal.SIGINT if number % 4 else signal.SIGKILL)
            acknowledged = max([acknowledged, *map(int, writer.stdout.read().split())])
        run = client.get(name)
        assert [c.id for c in run.candidates()][: acknowledged + 1] == [
            f"c{n}" for n in range(acknowledged + 1)
        ]
        assert run.best().number >= acknowledged
        assert run.read("model.bin") == str(run.best().number).encode() * 9999


def test_a_gpu_that_tensorflow_cannot_use_is_passed_over_unless_it_was_asked_for(
    client, program, tmp_path, monkeypatch
):
    monkeypatch.setenv("EVOTUNE_GPUS", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "9")
    program("example", "weather", tmp_path / "weather.csv")
    spec = SearchSpec(
        data=tmp_path / "weather.csv", target="temp_max", preset="paper", trials=1, epochs=1, slots=1
    )
    run = client.submit(spec).wait()
    assert sum("Training on the CPU" in line for line in run.logs()) == 1
    assert [candidate.status for candidate in run.candidates()] == ["finished"]
    with pytest.raises(RunFailed, match="--gpus-per-trial 0"):
        run.resume(trials=2, gpus_per_trial=0.5).wait()
    assert run.resume(gpus_per_trial=0).wait().status().candidates == 2


def test_stop_ends_a_trial_that_hangs_and_delivers_the_best_so_far(client, probe, eventually):
    probe.hold_after(3)
    run = client.submit(probe.spec(slots=1))
    eventually(probe.held)
    best = run.stop().best()
    assert [candidate.status for candidate in run.candidates()] == ["finished"] * 3 + ["timed_out"]
    assert (best.status, best.loss) == ("stopped", run.trials().loss.min())
