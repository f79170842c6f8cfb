"""A cluster as its clients see it: somewhere to start runs, and a way to their store."""

import base64
import json
import re
import time
from contextlib import suppress
from typing import Any

from ...trainables.bundles import bundle
from ...trainables.errors import InputError
from ..settings import Settings
from ..store.runs import Order, RunStore
from ..store.status import Status
from ..text import without_credentials
from . import agent, standing
from .jobs import Jobs, ray_token

# Each status read through a job takes the cluster a few seconds.
_REFRESH_SECONDS = 20.0
_LOG_LINE = re.compile(r"^\d{4}-\d\d-\d\dT[\d:]{8}Z .*$", re.MULTILINE)


class Cluster:
    def __init__(self, address: str, storage: str | None) -> None:
        address = (address if "://" in address else f"http://{address}").rstrip("/")
        if not address.startswith(("http://", "https://")):
            raise InputError(f"{address} is not a dashboard's address. Give one like http://HEAD:8265.")
        local = standing.find()
        is_local = local and address.replace("//localhost:", "//127.0.0.1:") == local.address
        self._token_file = Settings().token_file() if is_local else None
        token = self._token_file.read_text() if self._token_file else ray_token()
        self.jobs = Jobs(address, token)
        self._storage = storage

    def store(self) -> "RunStore | JobStore":
        """The store itself if this machine sees the same one as the cluster, or else jobs that read it."""
        marker = agent.marker(self.jobs.session)
        with suppress(OSError):
            direct = RunStore(self._storage)
            if direct.files.read(marker) is not None:
                return direct
        return JobStore(self)

    def start(self, order: Order, kind: str, target: str | None) -> None:
        """Returns once the cluster has accepted the run."""
        terms = json.dumps({key: value for key, value in vars(order).items() if key != "inputs"})
        request = {
            "address": without_credentials(self.jobs.address),
            "token_file": self._token_file and str(self._token_file),
            "elapsed": time.time() - order.began,
        }
        # The dashboard's list of jobs shows job_name.
        metadata = {
            "job_name": order.name,
            "name": order.name,
            "kind": kind,
            **({"target": target} if target else {}),
        }
        inputs = bundle({**order.inputs, agent.ORDER: terms.encode()})
        self.jobs.ask([kind, order.name], self._signed(request), metadata, inputs)

    def query(self, query: str, *arguments: Any) -> Any:
        job, value = self.jobs.ask(["query"], self._signed({"query": query, "arguments": arguments}), {})
        self.jobs.forget(job)
        return value

    def _signed(self, request: dict[str, Any]) -> dict[str, Any]:
        return {**request, "storage": self._storage, "python": agent.python_version()}


class JobStore:
    """`RunStore`'s queries, each carried out by a short job."""

    poll_seconds = 1.0

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._watched: dict[str, tuple[float, dict[str, Any], list[tuple[int, str]]]] = {}

    def __getattr__(self, query: str) -> Any:
        if not hasattr(RunStore, query):
            raise AttributeError(query)
        return lambda *arguments: self._cluster.query(query, *arguments)

    def read(self, name: str, file: str) -> bytes | None:
        return self._bytes("read", name, file)

    def artifact(self, name: str, candidate: str) -> bytes | None:
        return self._bytes("artifact", name, candidate)

    def _bytes(self, *query: str) -> bytes | None:
        content = self._cluster.query(*query)
        return None if content is None else base64.b64decode(content)

    def watch(self, name: str) -> tuple[dict[str, Any], list[tuple[int, str]]]:
        """Between refreshes, new lines come from the run's own job, whose log costs the cluster nothing."""
        jobs = self._cluster.jobs
        fetched, status, lines = self._watched.get(name, (0.0, {}, []))
        job = status["job"] if status and Status.from_json(status).active else None
        if not job or time.time() - fetched > _REFRESH_SECONDS or jobs.has_ended(job):
            status, lines = self._cluster.query("watch", name)
            self._watched[name] = time.time(), status, lines
            return status, lines
        earlier = [(attempt, line) for attempt, line in lines if attempt < status["attempt"]]
        return status, earlier + [(status["attempt"], line) for line in _LOG_LINE.findall(jobs.output(job))]
