"""A head without cores and a second node with a logical GPU, reached over HTTP with a token."""

import os
import select
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pytest
import requests
from evotune.service import Client, InputError, SearchSpec, TuneSpec
from evotune.service.cluster import agent, standing
from evotune.service.cluster.remote import JobStore

pytestmark = pytest.mark.services


def kill_family(pid):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture(scope="module")
def cluster(private_home, eventually):
    head = standing.up(cpus=0)
    token = (private_home / "token").read_text()

    def api(path):
        return requests.get(head.address + path, headers={"Authorization": f"Bearer {token}"}).json()

    @contextmanager
    def node(cpus, gpus):
        def alive():
            return sum(row["state"] == "ALIVE" for row in api("/api/v0/nodes")["data"]["result"]["result"])

        env = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token, "EVOTUNE_LOGICAL_GPU_MB": "8000"}
        env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        command = [sys.executable, Path(__file__).with_name("second_node.py"), head.gcs_address]
        before = alive()
        with subprocess.Popen([*command, str(cpus), str(gpus)], env=os.environ | env) as process:
            try:
                eventually(lambda: alive() > before or process.poll() is not None)
                assert process.poll() is None
                yield process
            finally:
                kill_family(process.pid)

    try:
        with node(cpus=2, gpus=1):
            yield SimpleNamespace(address=head.address, token=token, api=api, node=node)
    finally:
        standing.down()


@pytest.fixture
def distant(cluster, tmp_path, monkeypatch):
    """A client with the address and the token, and nothing else of the cluster's."""
    monkeypatch.setenv("EVOTUNE_HOME", str(tmp_path / "laptop"))
    monkeypatch.setenv("RAY_AUTH_TOKEN", cluster.token)
    client = Client(cluster.address)
    yield client
    monkeypatch.undo()
    for run in Client().list():
        Client().get(run["name"]).stop(now=True)


def test_a_missing_or_wrong_token_is_refused(distant, probe, monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "not-the-token")
    with pytest.raises(InputError, match="refused the token"):
        distant.submit(probe.spec())
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match="needs a token"):
        distant.submit(probe.spec())


def test_what_the_cluster_cannot_do_is_refused_before_a_run_exists(distant, probe, monkeypatch):
    with pytest.raises(InputError, match="no node can ever offer"):
        distant.submit(probe.spec(name="refused", cpus_per_trial=3))
    with pytest.raises(InputError, match="Cannot write to"):
        Client(distant.address, probe.spec_file() / "runs").submit(probe.spec())
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"this client Python 3\.99"):
        patch.setattr(agent, "python_version", lambda: "3.99")
        distant.submit(probe.spec(name="refused"))
    with pytest.raises(InputError, match="no run named refused"):
        distant.get("refused")


def test_a_client_with_no_shared_disk_has_the_whole_service(cluster, distant, probe, program, eventually):
    where = ("--address", cluster.address)
    probe.hold_after(45)
    spec = probe.spec_file(name="far", trials=1000, gpus_per_trial=0.5)
    assert program.json("tune", "--spec", spec, "--detach", *where)["name"] == "far"
    eventually(lambda: len(probe.held()) == 2)
    assert isinstance(distant.store, JobStore)
    status = program.json("status", "far", *where)
    assert (status["status"], status["slots"], status["actor_starts"]) == ("running", 2, 2)
    assert [call["gpus"] for call in probe.held()] == [[0], [0]]
    assert {call["home"] for call in probe.held()} == {str(Path.home())}

    job = cluster.api(f"/api/jobs/{status['job']}")
    assert (job["metadata"]["name"], job["metadata"]["kind"]) == ("far", "tune")
    story = cluster.api(f"/api/jobs/{status['job']}/logs")["logs"]
    assert "Generation 1: " in story and "Exchange 1: " in story
    actors = cluster.api("/api/v0/actors?detail=1&limit=1000")["data"]["result"]["result"]
    assert {"evotune far slot 1", "evotune far slot 2"} <= {actor["repr_name"] for actor in actors}

    follower = program.start("logs", "far", "--follow", *where)
    program("stop", "far", "--detach", *where)
    # The held trials may have timed out by the time that a job has answered.
    eventually(lambda: distant.get("far").status().status in ("stopping", "stopped"))
    probe.release()
    log = follower.communicate(timeout=300)[0].splitlines()
    assert "Stopped: " in log[-1] and len(log) == len(set(log))
    trials = program.json("trials", "far", *where)
    best = min((trial for trial in trials if trial["status"] == "finished"), key=lambda c: c["loss"])
    assert program.json("best", "far", *where)["config"] == best["config"]
    more = len(trials) + 3
    assert program.json("resume", "far", "--trials", more, *where)["candidates"] == more
    program("delete", "far", *where)
    assert "far" not in [run["name"] for run in distant.list()]
    assert not [
        job
        for job in cluster.api("/api/jobs/")
        if "query" in job["entrypoint"] and job["status"] == "SUCCEEDED"
    ]


def test_a_forecaster_trains_on_gpu_shares_and_comes_back_over_http(cluster, distant, program, tmp_path):
    program("example", "weather", tmp_path / "weather.csv")
    space = {"network": "lstm", "units": 8, "lookback": 8}
    spec = SearchSpec(
        data=tmp_path / "weather.csv", target="temp_max", horizon=2, trials=4, epochs=1, space=space
    )
    run = distant.submit(spec).wait()
    assert "0.5 of a GPU" in next(run.logs())
    assert cluster.api(f"/api/jobs/{run.status().job}")["metadata"]["target"] == "temp_max"
    assert run.model().predict(tmp_path / "weather.csv").forecast.notna().tolist() == [True, True]


def test_data_over_rays_upload_limit_travels_with_the_job_over_a_slow_link(distant, tmp_path):
    size = 130 * 2**20
    (tmp_path / "large.bin").write_bytes(os.urandom(size))
    (tmp_path / ".gitignore").write_text("*.bin")
    (tmp_path / "weigh.py").write_text("import os\ndef weigh(config): return os.path.getsize('large.bin')")
    spec = TuneSpec(
        function=f"{tmp_path}/weigh.py:weigh", space={"x": [1, 2]}, include=["large.bin"], trials=1
    )
    with slow_link(distant.address, seconds=5.5) as address:
        run = distant.get(Client(address).submit(spec).name)
    (tmp_path / "large.bin").unlink()
    assert run.wait().best().loss == size
    run.delete()


@contextmanager
def slow_link(address, seconds):
    """A relay to the dashboard that stops reading for that long in the middle of a large upload."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", urlsplit(address).port)) as head, suppress(OSError):
                sent, ends = 0, {self.request: head, head: self.request}
                while chunk := (source := select.select(list(ends), [], [])[0][0]).recv(65536):
                    ends[source].sendall(chunk)
                    if sent < 4 * 2**20 <= (sent := sent + len(chunk)):
                        time.sleep(seconds)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def test_a_newcomer_says_what_it_waits_for_and_then_gets_its_share(cluster, client, new_probe, eventually):
    first, second = new_probe(), new_probe()
    first.hold_after(4)
    hog = client.submit(first.spec(budget="1h"))
    eventually(lambda: len(first.held()) == 2)
    newcomer = client.submit(second.spec(trials=5))
    eventually(lambda: newcomer.status().status == "waiting")
    queued = newcomer.status()
    assert "1 CPU" in queued.message
    later = eventually(lambda: (status := newcomer.status()).heartbeat > queued.heartbeat + 2 and status)
    assert later.spent == queued.spent
    first.release()
    assert newcomer.wait().status().candidates == 5
    eventually(lambda: hog.status().slots == 2)
    assert hog.stop().status().status == "stopped"


def test_a_killed_worker_or_node_costs_no_candidate(cluster, client, probe, eventually):
    with cluster.node(cpus=1, gpus=0) as extra:
        probe.hold_after(10)
        run = client.submit(probe.spec(trials=30))
        eventually(lambda: len(probe.held()) == 3)
        before = run.candidates()
        doomed = {process.pid for process in psutil.Process(extra.pid).children(recursive=True)}
        psutil.Process(next(call["pid"] for call in probe.held() if call["pid"] not in doomed)).kill()
    probe.release()
    assert list(run.wait().trials().status) == ["finished"] * 30
    probe.assert_none_trained_again(before, run)
    assert sum("A worker died" in line for line in run.logs()) == 2


def test_a_candidate_that_crashes_its_worker_fails_alone(cluster, client, probe):
    space = {"x": 0, "y": 0, "mood": ["calm", "fatal", "cheerful"]}
    run = client.submit(probe.spec("crashing", space=space, slots=1)).wait()
    statuses = {candidate.config["mood"]: candidate.status for candidate in run.candidates()}
    assert statuses == {"calm": "finished", "fatal": "failed", "cheerful": "finished"}
