"""Starts evotune's own long-lived processes on this machine."""

import json
import subprocess
import sys
import threading
import time
from typing import Any

from ..settings import Settings
from ..store.runs import Order, RunStore
from .resources import Demand, this_machine


def spawn(module: str, log: str) -> subprocess.Popen[bytes]:
    """In a session of its own, so that it outlives the caller and the terminal's signals pass it by."""
    with Settings().path(log).open("ab") as errors:
        process = subprocess.Popen(
            # -P keeps the user's files in the current folder from shadowing modules.
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def instruct(process: subprocess.Popen[bytes], instructions: dict[str, Any]) -> None:
    assert process.stdin
    with process.stdin as pipe:
        pipe.write(json.dumps(instructions).encode())


def start_embedded(store: RunStore, order: Order) -> None:
    demand = Demand.stated_by(order.spec or store.describe(order.name)["spec"])
    if demand != Demand(1, 0):
        demand.require([this_machine()])
    lease = store.begin(order)
    driver = spawn("evotune.service.driver", "driver.log")
    lease.renew(pid=driver.pid, token_file=str(Settings().token_file()))
    run = {"storage": store.location, "name": order.name, "claim": lease.claim}
    instruct(driver, {**run, "began": order.began, "elapsed": time.time() - order.began})
