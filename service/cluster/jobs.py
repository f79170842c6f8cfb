"""Ray's Jobs API. Spoken directly, since Ray's own client takes longer to import than a query may take."""

import hashlib
import os
import secrets
import time
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from ...trainables.bundles import bundle
from ...trainables.errors import InputError
from . import agent

# Ray refuses an upload over 100 MiB.
PART_BYTES = 64 * 2**20
_POLL_SECONDS = 0.1
_ANSWER_SECONDS = 600.0


def ray_token() -> str | None:
    """From where Ray's own clients take it."""
    if token := os.environ.get("RAY_AUTH_TOKEN"):
        return token.strip()
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    return path.read_text().strip() if path.is_file() else None


def _own_source() -> dict[str, bytes]:
    from ... import searchers, service, trainables

    # With an __init__.py it wins over any evotune that the cluster has installed.
    files = {"evotune/__init__.py": b""}
    for package in (searchers, service, trainables):
        root = Path(package.__path__[0])
        for path in root.rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                files[f"evotune/{root.name}/{path.relative_to(root).as_posix()}"] = path.read_bytes()
    return files


class Jobs:
    def __init__(self, address: str, token: str | None) -> None:
        self.address = address
        self._token = token
        self._http = requests.Session()
        # A proxy cannot reach this machine's loopback, and should not see its token.
        self._http.trust_env = urlsplit(address).hostname not in ("127.0.0.1", "localhost", "::1")
        self._http.auth = self._sign

    @cached_property
    def session(self) -> str:
        """Names this life of the cluster's head. Refuses a cluster that cannot serve this client."""
        response = self._request("GET", "/api/version", timeout=10, missing_ok=True)
        try:
            theirs, session = response.json()["ray_version"], response.json()["session_name"]
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.address} is not a Ray dashboard. Give the head's dashboard, usually on port 8265."
            ) from None
        if theirs.split(".")[:2] != version("ray").split(".")[:2]:
            raise InputError(
                f"The cluster at {self.address} runs Ray {theirs}, and evotune here has {version('ray')}. "
                "Install that version on the cluster."
            )
        return session

    def upload(self, content: bytes) -> list[str]:
        """Leave bytes with the head, in as many parts as it takes. It drops them after ten minutes."""
        parts = []
        for start in range(0, len(content), PART_BYTES):
            name = f"_ray_pkg_{secrets.token_hex(16)}.zip"
            parts.append(self._put(name, content[start : start + PART_BYTES]))
        return parts

    def ask(self, title: str, request: dict[str, Any], metadata: dict[str, str]) -> tuple[str, Any]:
        """Start a job that serves `request`. Returns its id and its answer; the job may go on after that."""
        job = f"evotune-{title.replace(' ', '-')}-{secrets.token_hex(3)}"
        environment = {
            "py_modules": [self._source],
            "worker_process_setup_hook": agent.HOOK,
            "env_vars": {
                agent.REQUEST: agent.pack({**request, "job": job, "session": self.session}),
                "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
                "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR": agent.HOOK,
            },
        }
        entrypoint = f'"${{{agent.PYTHON}:-python}}" -m {agent.__name__} {title}'
        body = {"entrypoint": entrypoint, "submission_id": job, "runtime_env": environment}
        self._request("POST", "/api/jobs/", json={**body, "metadata": metadata})
        deadline = time.monotonic() + _ANSWER_SECONDS
        try:
            while time.monotonic() < deadline:
                ended, output = self.has_ended(job), self.output(job)
                if (answer := agent.find_answer(output)) is not None:
                    if "refusal" in answer:
                        raise InputError(answer["refusal"])
                    return job, answer["value"]
                if ended:
                    reason = output[-2000:] or self._request("GET", f"/api/jobs/{job}").json()["message"]
                    raise InputError(
                        f"The cluster at {self.address} could not start evotune. Check that its Python has "
                        f"evotune's dependencies. It said:\n{reason.strip()}"
                    )
                time.sleep(_POLL_SECONDS)
        except KeyboardInterrupt:
            self.stop(job)
            raise
        self.stop(job)
        raise InputError(f"The cluster at {self.address} did not start the job. Check it in its dashboard.")

    def has_ended(self, job: str) -> bool:
        """A restarted head has forgotten its jobs."""
        response = self._request("GET", f"/api/jobs/{job}", missing_ok=True)
        return not response.ok or response.json()["status"] not in ("PENDING", "RUNNING")

    def output(self, job: str) -> str:
        response = self._request("GET", f"/api/jobs/{job}/logs", missing_ok=True)
        return response.json()["logs"] if response.ok else ""

    def stop(self, job: str) -> None:
        self._request("POST", f"/api/jobs/{job}/stop", missing_ok=True)

    def forget(self, job: str) -> None:
        """Take a job that has answered off the dashboard's list, which is for runs."""
        while not self.has_ended(job):
            time.sleep(_POLL_SECONDS / 2)
        self._request("DELETE", f"/api/jobs/{job}", missing_ok=True)

    @property
    def _source(self) -> str:
        content = bundle(_own_source())
        return self._put(f"_ray_pkg_{hashlib.sha256(content).hexdigest()[:32]}.zip", content)

    def _put(self, name: str, content: bytes) -> str:
        # Asking for a package is also what starts its expiry.
        if not self._request("GET", f"/api/packages/gcs/{name}", missing_ok=True).ok:
            self._request("PUT", f"/api/packages/gcs/{name}", data=content)
        return f"gcs://{name}"

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _request(
        self, method: str, path: str, timeout: float = 300, missing_ok: bool = False, **options: Any
    ) -> requests.Response:
        try:
            response = self._http.request(method, self.address + path, timeout=(5, timeout), **options)
        except requests.RequestException as error:
            raise InputError(
                f"No Ray dashboard answers at {self.address} ({type(error).__name__}). Check the address "
                "(usually http://HEAD:8265) and any tunnel. To read runs from a store that this machine "
                "can reach, give --storage without --address."
            ) from error
        if response.status_code in (401, 403):
            problem = "refused the token" if self._token else "needs a token"
            raise InputError(
                f"The cluster at {self.address} {problem}. Put the one that `ray get-auth-token` prints on "
                "its head into RAY_AUTH_TOKEN, or name its file in RAY_AUTH_TOKEN_PATH."
            )
        if not response.ok and not (missing_ok and response.status_code == 404):
            raise InputError(
                f"The cluster at {self.address} answered {response.status_code}: {response.text[-1000:]}"
            )
        return response
