"""A cluster's Ray Jobs, through which a client starts runs and asks about the store."""

import json
import logging
import os
import secrets
import shlex
import shutil
import tempfile
import time
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from ...trainables.errors import InputError
from ..errors import ClusterError
from ..text import without_credentials
from . import agent
from .environment import environment
from .ray_internals import SETUP_HOOK_VARIABLE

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


class Jobs:
    def __init__(self, address: str, token: str | None) -> None:
        self.address, self._token = address, token
        self._shown = without_credentials(address)
        # Ray's client prefers these to the address that it is given.
        self._environment: dict[str, str | None] = dict.fromkeys(("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"))
        # A proxy cannot reach this machine's loopback, and should not see its token.
        if urlsplit(address).hostname in ("127.0.0.1", "localhost", "::1"):
            self._environment["no_proxy"] = "*"

    @cached_property
    def session(self) -> str:
        """Names this life of the cluster's head. Refuses a cluster that cannot serve this client."""
        response = self._get("/api/version", self._token)
        # With authentication off, a head refuses any request that carries a token.
        if response.status_code == 401 and self._token and (without := self._get("/api/version", None)).ok:
            response, self._token = without, None
        if response.status_code in (401, 403):
            raise InputError(
                f"The cluster at {self._shown} {'refused the token' if self._token else 'needs a token'}. "
                "Put the one that `ray get-auth-token` prints on its head into RAY_AUTH_TOKEN, or name its "
                "file in RAY_AUTH_TOKEN_PATH."
            )
        if response.status_code >= 500:
            raise ClusterError(
                f"The cluster at {self._shown} answered {response.status_code}. Try again later."
            )
        try:
            theirs, session = response.json()["ray_version"], response.json()["session_name"]
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self._shown} is not a Ray dashboard. Give the head's dashboard, usually on port 8265."
            ) from None
        if theirs.split(".")[:2] != version("ray").split(".")[:2]:
            raise InputError(
                f"The cluster at {self._shown} runs Ray {theirs}, and evotune here has {version('ray')}. "
                f"Install the cluster's here, with `pip install ray=={theirs}`."
            )
        return session

    def ask(
        self, title: list[str], request: dict[str, Any], metadata: dict[str, str], inputs: bytes = b""
    ) -> tuple[str, Any]:
        """Start a job that serves `request`. Returns its id and its answer; the job may go on after that."""
        job = "-".join(["evotune", *title, secrets.token_hex(3)])
        variables = {**agent.VARIABLES, SETUP_HOOK_VARIABLE: agent.HOOK}
        with tempfile.TemporaryDirectory() as scratch:
            parts = [inputs[start : start + PART_BYTES] for start in range(0, len(inputs), PART_BYTES)]
            request = {**request, "job": job, "session": self.session, "parts": len(parts)}
            # Modules are the one thing that a job can bring several of, each as an upload of its own.
            modules = [_staged_source(Path(scratch))]
            for number, content in enumerate([json.dumps(request).encode(), *parts]):
                modules.append(Path(scratch, agent.part_name(number)))
                modules[-1].mkdir()
                (modules[-1] / job).write_bytes(content)
            self._call(
                "submit_job",
                entrypoint=f'"${{{agent.PYTHON}:-python}}" -m {agent.__name__} {shlex.join([*title, job])}',
                submission_id=job,
                metadata=metadata,
                runtime_env={
                    "py_modules": list(map(str, modules)),
                    "worker_process_setup_hook": agent.HOOK,
                    "env_vars": variables,
                },
            )
        try:
            return job, self._answer(job)
        except KeyboardInterrupt:
            self._call("stop_job", job)
            raise

    def read(self, path: str) -> Any:
        """A document of the dashboard's REST API."""
        self.session  # noqa: B018  Settles whether to send the token.
        if not (response := self._get(path, self._token)).ok:
            raise ClusterError(f"The cluster at {self._shown} answered {response.status_code}.")
        return response.json()

    def has_ended(self, job: str) -> bool:
        """A restarted head has forgotten its jobs."""
        status = self._call("get_job_status", job)
        return status is None or status.is_terminal()

    def output(self, job: str) -> str:
        return self._call("get_job_logs", job) or ""

    def forget(self, job: str) -> None:
        """Take a job that has answered off the dashboard's list, which is for runs."""
        while not self.has_ended(job):
            time.sleep(_POLL_SECONDS / 2)
        self._call("delete_job", job)

    def _answer(self, job: str) -> Any:
        deadline = time.monotonic() + _ANSWER_SECONDS
        while time.monotonic() < deadline:
            ended, output = self.has_ended(job), self.output(job)
            if (answer := agent.find_answer(output)) is not None:
                if "refusal" in answer:
                    raise InputError(answer["refusal"])
                return answer["value"]
            if ended:
                reason = output[-2000:] or getattr(self._call("get_job_info", job), "message", "")
                raise ClusterError(
                    f"The cluster at {self._shown} could not start evotune. Check that its Python has "
                    f"evotune's dependencies. It said:\n{reason.strip()}"
                )
            time.sleep(_POLL_SECONDS)
        self._call("stop_job", job)
        raise ClusterError(f"The cluster at {self._shown} did not start the job. Check it in its dashboard.")

    def _get(self, path: str, token: str | None) -> requests.Response:
        """Not through Ray's client, which has no timeout and takes longer to import than a query may take."""
        try:
            with environment(self._environment):
                return requests.get(f"{self.address}{path}", headers=_headers(token), timeout=(5, 10))
        except requests.RequestException as error:
            raise self._silent(error) from error

    @cached_property
    def _client(self) -> Any:
        from ray.job_submission import JobSubmissionClient

        self.session  # noqa: B018  Settles whether to send the token.
        logging.getLogger("ray").setLevel(logging.ERROR)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        return JobSubmissionClient(self.address, headers=_headers(self._token))

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        """None if there is no such job."""
        from ray.exceptions import RayError

        try:
            with environment(self._environment):
                return getattr(self._client, method)(*arguments, **options)
        except (ConnectionError, requests.RequestException) as error:
            raise self._silent(error) from error
        except (ClusterError, InputError):
            raise
        except (RuntimeError, RayError) as error:
            if "status code 404" in str(error):
                return None
            raise ClusterError(f"The cluster at {self._shown} answered: {str(error)[-1000:]}") from error

    def _silent(self, error: Exception) -> ClusterError:
        return ClusterError(
            f"No Ray dashboard answers at {self._shown} ({type(error).__name__}). Check the address "
            "(usually http://HEAD:8265) and any tunnel. To read runs from a store that this machine "
            "can reach, give --storage without --address."
        )


def _headers(token: str | None) -> dict[str, Any]:
    """None keeps Ray's client from adding a token of its own, and is not sent."""
    return {"Authorization": token and f"Bearer {token}"}


def _staged_source(scratch: Path) -> Path:
    """A copy, since a checkout holds much else, and Ray leaves out whatever a .gitignore names."""
    from ... import searchers, service, trainables

    root = scratch / "evotune"
    for package in (searchers, service, trainables):
        folder = Path(package.__path__[0])
        shutil.copytree(folder, root / folder.name, ignore=shutil.ignore_patterns("__pycache__"))
    # With this it wins over any evotune that the cluster has installed.
    (root / "__init__.py").touch()
    return root
