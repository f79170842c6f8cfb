from pathlib import Path

import pytest
from dockerfile_parse import DockerfileParser
from ruamel.yaml import YAML


@pytest.fixture(scope="session")
def deploy():
    return Path(__file__).parents[2] / "deploy"


@pytest.fixture(scope="session")
def image_env(deploy):
    return DockerfileParser(str(deploy / "Dockerfile")).envs


@pytest.fixture
def load(deploy):
    """Gives a file's YAML documents, fresh for each test to alter."""
    return lambda name: list(YAML(typ="safe").load_all(deploy / name))


@pytest.fixture(scope="session")
def ray_start():
    """Reads a `ray start` command with Ray's own parser, without running it. Gives its options."""
    from ray.scripts.scripts import start

    def parse(command):
        program, verb, *arguments = command.split()
        assert (program, verb) == ("ray", "start")
        return start.make_context("start", arguments).params

    return parse
