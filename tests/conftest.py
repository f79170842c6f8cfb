"""Fixtures that every part of the suite may use."""

import os

import pytest
from evotune.service import Client, embedded_ray
from evotune.service.cluster import standing


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keeps the tests away from the developer's own runs, clusters and cloud accounts."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("EVOTUNE_", "AWS_", "RAY_ADDRESS", "RAY_AUTH_")):
                patch.delenv(name)
        home = tmp_path_factory.mktemp("home")
        patch.setenv("EVOTUNE_HOME", str(home))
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
        client.get(run["name"]).stop(now=True)
