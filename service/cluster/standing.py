"""The local cluster of `evotune cluster up`: a process that does nothing but hold an embedded Ray."""

import fcntl
import json
import os
import signal
import sys
import time
from dataclasses import dataclass

import psutil

from ..errors import RunFailed
from ..settings import Settings
from .launch import instruct, instructions, spawn

# Locked for as long as its process lives, so a stale id in it is never believed.
_RECORD = "cluster.json"


@dataclass(frozen=True)
class StandingCluster:
    pid: int
    # The dashboard's, which also takes jobs, and the one that further nodes join.
    address: str
    gcs_address: str


def find() -> StandingCluster | None:
    path = Settings().path(_RECORD)
    if not path.exists():
        return None
    with path.open() as record:
        try:
            fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            content = record.read()
            return StandingCluster(**json.loads(content)) if content else None
    return None


def up(cpus: int | None = None, gpus: int | None = None) -> StandingCluster:
    """Start it, unless it is up already."""
    if cluster := find():
        return cluster
    host = spawn("evotune.service.cluster.standing", "cluster.log")
    instruct(host, {"cpus": cpus, "gpus": gpus})
    try:
        while not (cluster := find()):
            if host.poll() is not None:
                raise RunFailed(
                    f"The local cluster did not start; {Settings().path('cluster.log')} says why."
                )
            time.sleep(0.1)
    except KeyboardInterrupt:
        host.terminate()
        raise
    return cluster


def down() -> bool:
    """End it, with any runs on it. Returns whether it was up."""
    cluster = find()
    if cluster:
        host = psutil.Process(cluster.pid)
        host.terminate()
        while find():
            time.sleep(0.05)
    return cluster is not None


def _host() -> None:
    import ray

    from .embedded import embedded_ray

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    size = instructions()
    with Settings().path(_RECORD).open("a") as record:
        # Waits only for a reader, or behind a host that started at the same moment and makes this one spare.
        while True:
            try:
                fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if find():
                    return
                time.sleep(0.05)
        record.truncate(0)
        with embedded_ray(size["cpus"], size["gpus"], log_to_driver=False) as address:
            gcs_address = ray.get_runtime_context().gcs_address
            record.write(json.dumps({"pid": os.getpid(), "address": address, "gcs_address": gcs_address}))
            record.flush()
            while True:
                time.sleep(3600)


if __name__ == "__main__":
    _host()
