"""Code from where users write it, on one `evotune cluster up`."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from evotune.service import Client
from evotune.service.cluster import standing
from evotune.service.cluster.remote import Cluster, JobStore

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def cluster(private_home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STALE", "from the cluster's shell")
        started = standing.up()
    yield started
    standing.down()


def test_a_notebooks_closure_is_tuned_and_resumed_after_its_kernel_has_gone(cluster, client, write, tmp_path):
    from jupyter_client.manager import start_new_kernel

    write("helper.py", "def distance(a, b): return abs(a - b)")
    cell = f"""
import os, pathlib, pandas as pd
from evotune.service import Client, TuneSpec
from helper import distance

table = pd.DataFrame({{"a": [1, 2]}})

def objective(config):
    print(os.environ.get("STALE"), os.environ["GREETING"])
    pathlib.Path(os.environ["EVOTUNE_TRIAL_DIR"], "x").write_text(str(config["x"]))
    return distance(config["x"], table.a.sum())

options = dict(env={{"GREETING": "hello"}}, trials=1, slots=1, name="cell")
spec = TuneSpec(function=objective, space={{"x": [1, 3, 9]}}, **options)
Client(storage={client.storage!r}).submit(spec).wait()
"""
    manager, kernel = start_new_kernel(cwd=tmp_path, startup_timeout=240)
    try:
        reply = kernel.execute_interactive(cell, timeout=600)["content"]
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["status"] == "ok", reply
    Path("helper.py").unlink()
    run = client.resume("cell", trials=3).wait()
    assert (run.best().config, run.best().score) == ({"x": 3}, 0)
    assert list(run.logs(candidate="c00003")) == ["None hello"]

    distant = Client(cluster.address, client.storage)
    distant.store = JobStore(Cluster(cluster.address, client.storage))
    assert (
        distant.store.artifact("cell", run.best().id)
        == client.store.artifact("cell", run.best().id)
        is not None
    )


def test_a_module_run_with_m_submits_its_own_function_with_a_package(cluster, client, write, tmp_path):
    wheel = tmp_path / "offsets-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("offsets.py", "OFFSET = 40")
        archive.writestr(
            "offsets-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: offsets\nVersion: 1.0\n"
        )
        archive.writestr(
            "offsets-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr("offsets-1.0.dist-info/RECORD", "")
    write("project/__init__.py", "")
    write("project/units.py", "def double(x): return 2 * x")
    main = """
        import sys
        from evotune.service import Client, TuneSpec
        from .units import double

        def objective(config):
            import offsets
            return double(config["x"]) + offsets.OFFSET

        Client().submit(TuneSpec(function=objective, space={"x": [1]}, packages=sys.argv[1:], name="m"))
        """
    write("project/main.py", main)
    variables = os.environ | {"EVOTUNE_STORAGE": client.storage}
    subprocess.run(
        [sys.executable, "-m", "project.main", f"offsets @ {wheel.as_uri()}"], env=variables, check=True
    )
    assert client.get("m").wait().best().score == 42
