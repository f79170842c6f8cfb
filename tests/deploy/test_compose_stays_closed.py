import json
import os
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest

FILES = ["compose.yaml", "compose.monitoring.yaml"]
SECRETS = {"RAY_AUTH_TOKEN": "a-token", "GRAFANA_PASSWORD": "a-password"}


@pytest.fixture
def services(load):
    return {name: service for file in FILES for name, service in load(file)[0]["services"].items()}


@pytest.fixture
def nodes(services):
    return [service for service in services.values() if "build" in service]


@pytest.fixture(scope="module")
def compose_config(deploy):
    """Compose's own reading of the files, which needs no engine."""
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(program[0]) or subprocess.run([*program, "version"], capture_output=True).returncode:
        pytest.skip("needs Docker Compose")
    command = [*program, *(f"--file={deploy / file}" for file in FILES), "--profile=gpu"]
    others = {name: value for name, value in os.environ.items() if name not in SECRETS}
    return lambda secrets: subprocess.run(
        [*command, f"--env-file={os.devnull}", "config", "--format=json"],
        env=others | secrets,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("file", FILES)
def test_it_fits_the_compose_schema_until_a_key_is_misspelt(load, file):
    schema = json.loads((files("check_jsonschema") / "builtin_schemas/vendor/compose-spec.json").read_text())
    validator, [document] = jsonschema.validators.validator_for(schema)(schema), load(file)
    validator.validate(document)
    service = next(iter(document["services"].values()))
    service["volume"] = service.pop("volumes")
    assert not validator.is_valid(document)


def test_compose_resolves_it_to_files_that_exist(compose_config):
    result = compose_config(SECRETS)
    assert (result.returncode, result.stderr) == (0, "")
    resolved = json.loads(result.stdout)["services"]
    mounts = [m["source"] for s in resolved.values() for m in s["volumes"] if m["type"] == "bind"]
    builds = [
        Path(s["build"]["context"], s["build"]["dockerfile"]) for s in resolved.values() if "build" in s
    ]
    assert mounts and builds and all(Path(path).is_file() for path in [*mounts, *builds])
    assert resolved["gpu-worker"]["environment"]["RAY_AUTH_TOKEN"] == "a-token"


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_refuses_to_go_on_without_a_secret(compose_config, missing):
    result = compose_config(SECRETS | {missing: ""})
    assert result.returncode and missing in result.stderr


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ports == ["127.0.0.1:8265:8265", "127.0.0.1:3000:3000"]


def test_every_node_has_the_token_and_the_store(nodes, image_env):
    assert len(nodes) == 3 and image_env["RAY_AUTH_MODE"] == "token"
    for node in nodes:
        assert node["environment"]["RAY_AUTH_TOKEN"].startswith("${RAY_AUTH_TOKEN:?")
        assert node["volumes"] == [f"runs:{image_env['EVOTUNE_STORAGE']}"]


def test_workers_and_prometheus_find_the_head(services, load, ray_start):
    head = ray_start(services["head"]["command"])
    for worker in ("worker", "gpu-worker"):
        assert ray_start(services[worker]["command"])["address"] == f"head:{head['port']}"
    [job] = load("monitoring/prometheus.yaml")[0]["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"head:{head['metrics_export_port']}"]}]
    [secret] = services["prometheus"]["secrets"]
    assert job["authorization"] == {"credentials_file": f"/run/secrets/{secret}"}


def test_a_worker_that_down_passes_by_does_not_restart_for_ever(services):
    optional = [service["restart"] for service in services.values() if "profiles" in service]
    assert optional == ["on-failure:2"]
