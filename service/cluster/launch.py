"""Starts evotune's own long-lived processes on this machine."""

import json
import os
import subprocess
import sys
import threading
import time
from typing import Any

from ..settings import Settings
from ..store.runs import Order, RunStore
from ..store.status import Driver
from .head import local_settings
from .resources import Demand, this_machine


def spawn(module: str, log: str) -> subprocess.Popen[bytes]:
    """In a session of its own, so that it outlives the caller and the terminal's signals pass it by."""
    errors_file = Settings().path(log)
    variables = {**os.environ, **local_settings(), "EVOTUNE_HOME": str(errors_file.parent)}
    with errors_file.open("ab") as errors:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            # Ray puts the current folder on its workers' path, where the user's files would shadow modules.
            cwd=errors_file.parent,
            env={name: value for name, value in variables.items() if value is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def instruct(process: subprocess.Popen[bytes], what: dict[str, Any]) -> None:
    assert process.stdin
    with process.stdin as pipe:
        pipe.write(json.dumps(what).encode())


def instructions() -> dict[str, Any]:
    """The spawned process's side."""
    return json.load(sys.stdin)


def start_embedded(store: RunStore, order: Order) -> None:
    demand = Demand.stated_by(store.spec_for(order))
    if demand != Demand(1, 0):
        demand.require([this_machine()])
    lease = store.begin(order)
    driver = spawn("evotune.service.driver", "driver.log")
    lease.renew(driver=Driver(pid=driver.pid, token_file=str(Settings().token_file())))
    run = {"storage": store.location, "name": order.name, "claim": lease.claim, "trackers": order.trackers}
    instruct(driver, {**run, "began": order.began, "elapsed": time.time() - order.began})
