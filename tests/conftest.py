"""Fixtures that every part of the suite may use."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from evotune.service import Client, TuneSpec, embedded_ray
from evotune.service.cluster import standing

OBJECTIVES = Path(__file__).parent / "service" / "objectives.py"


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keeps the tests away from the developer's own runs, clusters and cloud accounts."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("EVOTUNE_", "AWS_", "RAY_ADDRESS", "RAY_AUTH_")):
                patch.delenv(name)
        home = tmp_path_factory.mktemp("home")
        patch.setenv("EVOTUNE_HOME", str(home))
        patch.setenv("EVOTUNE_CACHE", str(home / "cache"))
        patch.setenv("EVOTUNE_CPUS", "2")
        patch.setenv("EVOTUNE_GPUS", "0")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield home


@pytest.fixture(scope="module")
def ray_session(private_home):
    """This process connected to a private Ray with two CPUs. Gives the dashboard's address."""
    with embedded_ray(cpus=2, gpus=0) as dashboard:
        yield dashboard


@pytest.fixture(scope="module")
def local_cluster(private_home):
    """`evotune cluster up` with two CPUs. While it is up, every `Client()` sends its runs there."""
    try:
        yield standing.up()
    finally:
        standing.down()


@pytest.fixture
def client(tmp_path):
    """A client with an empty store. Runs that a test leaves going are ended."""
    client = Client(storage=tmp_path / "runs")
    yield client
    for run in client.list():
        if run["status"] != "damaged":
            client.get(run["name"]).stop(now=True)


@pytest.fixture(scope="session")
def eventually():
    """Waits for a condition and gives its value. The deadline only keeps a broken test from hanging."""

    def wait(condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.1)
        return value

    return wait


class Program:
    """`evotune` as a process of its own."""

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-m", "evotune.service", *map(str, arguments)], **pipes | options
        )

    def __call__(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        output, errors = process.communicate(timeout=600)
        assert process.returncode == status, errors
        return subprocess.CompletedProcess(arguments, status, output, errors)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture(scope="session")
def program():
    return Program()


class Probe:
    """A cheap search whose candidates sign a register, and stop at a gate until the test opens it."""

    def __init__(self, folder):
        self.folder = folder

    def spec(self, function="bowl", **options):
        span = {"low": -3.0, "high": 3.0}
        space = {"x": span, "y": span, "folder": str(self.folder), **options.pop("space", {})}
        return TuneSpec(function=f"{OBJECTIVES}:{function}", space=space, **options)

    def spec_file(self, function="bowl", **options):
        path = self.folder / "spec.json"
        path.write_text(self.spec(function, **options).model_dump_json())
        return path

    def hold_after(self, calls):
        (self.folder / "gate").write_text(str(calls))

    def release(self):
        (self.folder / "gate").unlink()

    def calls(self):
        return self._lines("calls")

    def held(self):
        """The calls that have stopped at the gate, from workers that are alive."""
        return [call for call in self._lines("held") if self.living([call["pid"]])]

    @staticmethod
    def living(pids):
        def alive(pid):
            try:
                return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return False

        return list(filter(alive, pids))

    def assert_none_trained_again(self, before, run):
        """Every finished candidate in `before` is still there, and its function ran once."""
        finished = [candidate for candidate in before if candidate.status == "finished"]
        after = {candidate.id: candidate for candidate in run.candidates()}
        points = [call["point"] for call in self.calls()]
        assert finished
        for candidate in finished:
            assert after[candidate.id] == candidate
            assert points.count([candidate.config["x"], candidate.config["y"]]) == 1

    def _lines(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


@pytest.fixture(scope="session")
def new_probe(tmp_path_factory):
    return lambda: Probe(tmp_path_factory.mktemp("probe"))


@pytest.fixture
def probe(new_probe):
    return new_probe()
