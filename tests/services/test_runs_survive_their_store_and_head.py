import resource
from pathlib import Path

import psutil
import pytest
from evotune.service import Client, InputError, RunFailed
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
    [gcs] = [child for child in psutil.Process(cluster.pid).children() if child.name() == "gcs_server"]
    gcs.suspend()
    try:
        with pytest.raises(RunFailed, match="interrupted"):
            run.wait()
    finally:
        gcs.kill()


def test_a_long_journal_on_s3_reads_back_in_order(s3):
    client = Client(storage=s3("lab/runs"))
    writer = RunWriter(client.store.files, client.store.begin(Order("long", {"kind": "tune"})))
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
