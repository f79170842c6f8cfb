"""Ray on this machine: on loopback only, behind a token, and making no outbound request."""

import logging
import os
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from ..settings import Settings
from .autoscaling import FIXED_SIZE

_QUIET_AND_LOCAL = {
    FIXED_SIZE: "1",
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Workers use this interpreter. Under `uv run`, Ray would build each a new environment.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


@contextmanager
def embedded_ray(cpus: int | None = None, gpus: int | None = None, **options: Any) -> Iterator[str]:
    """Start a private Ray, connect this process to it, and give its dashboard's address.

    `options` go to `ray.init`. None of its processes outlives the block.
    """
    import ray
    from ray._private import parameter, ray_constants
    from ray._private.authentication_test_utils import reset_auth_token_state

    if ray.is_initialized():
        raise RuntimeError("This process is already connected to Ray.")
    settings = Settings()
    others = set(psutil.Process().children())
    with ExitStack() as stack:
        stack.callback(reset_auth_token_state)
        stack.enter_context(patch.dict(os.environ, _QUIET_AND_LOCAL))
        os.environ["RAY_AUTH_TOKEN_PATH"] = str(settings.token_file())
        # Jobs start with `python`, which is this one even if its environment was never activated.
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
        for foreign in ("RAY_AUTH_TOKEN", "RAY_ADDRESS"):
            os.environ.pop(foreign, None)
        # Ray read these settings when it was imported.
        stack.enter_context(
            patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)
        )
        reset_auth_token_state()
        # A second Ray on this machine would find the agent's usual port taken, and could run no job.
        any_port = partial(parameter.RayParams, dashboard_agent_listen_port=0)
        started: set[psutil.Process] = set()
        stack.callback(_shut_down, started)
        try:
            home = stack.enter_context(tempfile.TemporaryDirectory())
            with _without_cloud_detection(home), patch.object(parameter, "RayParams", any_port):
                context = ray.init(
                    address="local",
                    num_cpus=settings.cpus if cpus is None else cpus,
                    num_gpus=settings.gpus if gpus is None else gpus,
                    **{"logging_level": logging.ERROR, "include_dashboard": True, **options},
                )
        finally:
            started.update(set(psutil.Process().children()) - others)
        yield f"http://{context.dashboard_url}" if context.dashboard_url else ""


@contextmanager
def _without_cloud_detection(home: str) -> Iterator[None]:
    """A head asks the cloud metadata addresses where it runs, unless its home holds a cluster config.

    So its processes get a home that does. The raylet keeps the real one, or workers would lose ~/.aws.
    """
    from ray._private import ray_constants, services

    (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
    start = services.start_ray_process

    def start_elsewhere(command: list[str], process_type: str, **options: Any) -> Any:
        if process_type != ray_constants.PROCESS_TYPE_RAYLET:
            moved = {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
            options["env_updates"] = {**(options.get("env_updates") or {}), **moved}
        return start(command, process_type, **options)

    with patch.object(services, "start_ray_process", start_elsewhere):
        yield


def _shut_down(started: set[psutil.Process]) -> None:
    import ray
    from ray._private.node import Node

    family = set(started)
    for process in started:
        with suppress(psutil.NoSuchProcess):
            family.update(process.children(recursive=True))
    # Nothing of theirs needs saving, and Ray would wait a second for them to end gracefully.
    at_once = partial(Node.kill_all_processes, check_alive=False, allow_graceful=False)
    with patch.object(Node, "kill_all_processes", lambda node, **_: at_once(node)):
        ray.shutdown()
    # These very processes: psutil notices an id that has been reused.
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
