"""Heads started from what the Dockerfile installs, which tests/deploy/stage_image.py must stage first."""

import ipaddress
import json
import os
import secrets
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import requests
from evotune.service import Client
from ruamel.yaml import YAML

pytestmark = pytest.mark.services

CHECKOUT = Path(__file__).parents[2]
TOKEN = secrets.token_hex(32)


@pytest.fixture
def image(tmp_path):
    """The environment of a container, with a volume of its own."""
    record = CHECKOUT / ".venv-image" / "image.json"
    if not record.exists():
        pytest.skip("needs the image's files: run `python tests/deploy/stage_image.py`")
    return json.loads(record.read_text()) | {
        "EVOTUNE_STORAGE": str(tmp_path / "runs"),
        "RAY_AUTH_TOKEN": TOKEN,
    }


def shipped(name):
    return YAML(typ="safe").load(CHECKOUT / "deploy" / name)


def free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def ask(address, path):
    """With no token. Gives the status, or None if nothing listens."""
    with suppress(requests.ConnectionError), requests.Session() as http:
        http.trust_env = False
        return http.get(address + path).status_code


@pytest.fixture
def start_head(eventually):
    """Runs a deployment's command for its head, moved to loopback. Gives the dashboard's address."""

    @contextmanager
    def start(command, env, gcs_port):
        # Checked before Ray starts, so that a broken image fails the test instead of calling out.
        assert (Path(env["HOME"]) / "ray_bootstrap_config.yaml").is_file()
        assert env["RAY_USAGE_STATS_ENABLED"] == "0" and "//" not in env["RAY_USAGE_STATS_REPORT_URL"]
        dashboard, metrics, ray_client = free_ports(3)
        with tempfile.TemporaryDirectory() as scratch:
            command += (
                f" --dashboard-host=127.0.0.1 --dashboard-port={dashboard} --port={gcs_port}"
                f" --metrics-export-port={metrics} --ray-client-server-port={ray_client}"
                f" --dashboard-agent-listen-port=0 --object-store-memory=200000000 --temp-dir={scratch}"
            )
            env = env | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
            head = psutil.Popen(command.split(), env=env, cwd=env["HOME"], start_new_session=True)
            address = f"http://127.0.0.1:{dashboard}"
            try:
                eventually(lambda: head.poll() is not None or ask(address, "/api/gcs_healthz") == 200)
                assert head.poll() is None
                yield address
                family = {process.pid for process in head.children(recursive=True)}
                ends = [
                    ipaddress.ip_address(end.ip.removeprefix("::ffff:"))
                    for connection in psutil.net_connections("tcp")
                    for end in (connection.laddr, connection.raddr)
                    if end and connection.pid in family
                ]
                assert ends and all(end.is_loopback for end in ends)
            finally:
                with suppress(psutil.NoSuchProcess):
                    for process in head.children(recursive=True):
                        with suppress(psutil.NoSuchProcess):
                            process.kill()
                with suppress(ProcessLookupError):
                    os.killpg(head.pid, signal.SIGKILL)
                head.wait()

    return start


def test_the_image_holds_the_package_and_nothing_else_of_the_checkout(image):
    copied = {path.name for path in (CHECKOUT / ".venv-image/opt/evotune").iterdir()}
    packages, documents = {"searchers", "service", "trainables"}, {"README.md", "constraints.txt"}
    assert copied - {"build", "evotune.egg-info"} == {*packages, *documents, "pyproject.toml"}


def test_composes_head_takes_a_token_and_keeps_a_search_on_its_volume(image, start_head, tmp_path):
    def evotune(arguments):
        laptop = {"PATH": image["PATH"], "HOME": str(tmp_path), "RAY_AUTH_TOKEN": TOKEN}
        command = ["evotune", *arguments.split()]
        return subprocess.run(command, env=laptop, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout

    # `ray start` adds no worker to a head on loopback, so this head trains too.
    command = shipped("compose.yaml")["services"]["head"]["command"] + " --num-cpus=1"
    with start_head(command, image, *free_ports(1)) as address:
        assert ask(address, "/api/jobs/") == 401
        evotune("example weather weather.csv")
        options = f"--target temp_max --trials 2 --epochs 1 --lookback 8 --address {address} --json"
        result = json.loads(evotune(f"search weather.csv --name boxed {options}"))
    run = Client(storage=image["EVOTUNE_STORAGE"]).get("boxed")
    assert run.status().status == "finished"
    assert run.best().config == result["config"] and result["test"]["rmse"] > 0


def test_the_launchers_gpu_group_scales_from_zero_for_a_run(
    image, start_head, probe, eventually, tmp_path, monkeypatch
):
    """On Ray's real autoscaler, with its provider of nodes on one machine in place of EC2."""
    from ray.autoscaler._private.fake_multi_node import node_provider as local
    from ray.autoscaler._private.util import prepare_config

    config, [port] = prepare_config(shipped("aws.yaml")), free_ports(1)
    # As an external provider, since Ray's wheel lacks the defaults that its own name would load.
    config["provider"] = {
        "type": "external",
        "module": f"{local.__name__}.FakeMultiNodeProvider",
        "gcs_address": f"127.0.0.1:{port}",
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
    }
    config["available_node_types"][local.FAKE_HEAD_NODE_TYPE] = config["available_node_types"].pop("head")
    config["head_node_type"] = local.FAKE_HEAD_NODE_TYPE
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    env = image | {"HOME": str(tmp_path), "RAY_FAKE_CLUSTER": "1", "EVOTUNE_LOGICAL_GPU_MB": "8000"}
    env |= dict.fromkeys(
        ["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], local.FAKE_HEAD_NODE_ID
    )
    env |= {"RAY_enable_autoscaler_v2": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)

    [command] = config["head_start_ray_commands"]
    with start_head(f"{command} --block --num-cpus=0", env, port) as address:
        probe.hold_after(0)
        Client(address).submit(probe.spec(name="scaled", trials=4, slots=2, gpus_per_trial=1))
        eventually(lambda: len(probe.held()) == 2)
        probe.release()
        run = Client(storage=image["EVOTUNE_STORAGE"]).get("scaled").wait()
    assert list(run.trials().status) == ["finished"] * 4
    assert len({call["node"] for call in probe.calls()}) == 2
    assert all(call["gpus"] == [0] for call in probe.calls())
