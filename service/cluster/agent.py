"""What a Ray job runs: it answers one query about the store, or accepts a run and becomes its driver.

Ray Jobs has no results, so the answer is a line of the job's log. Every worker imports this module, and it
must be able to refuse on a cluster with another Python, so at first it needs only the standard library.
"""

import base64
import json
import os
import re
import sys
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ...trainables.bundles import unbundle
from ...trainables.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..store.runs import RunStore

REQUEST = "EVOTUNE_REQUEST"
PYTHON = "EVOTUNE_PYTHON"
HOOK = "evotune.service.cluster.agent.leave_directions"
_CLUSTER = "EVOTUNE_GCS_ADDRESS"
# Travels beside the input files.
ORDER = ".order.json"
_ANSWER = "evotune-answer "


def leave_directions() -> None:
    """Runs in the process that starts the job, and tells the job two things that Ray only guesses.

    The `python` on its PATH may be another, and with several clusters on a machine Ray picks any of them.
    """
    import ray

    os.environ[PYTHON] = sys.executable
    os.environ[_CLUSTER] = ray.get_runtime_context().gcs_address


def pack(document: Any) -> str:
    """As plain ASCII, which neither a shell nor Ray's expansion of variables will alter."""
    return base64.b64encode(json.dumps(document).encode()).decode()


def find_answer(output: str) -> "dict[str, Any] | None":
    found = re.search(rf"^{_ANSWER}(.*)\n", output, re.MULTILINE)
    return json.loads(found[1]) if found else None


def python_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def marker(session: str) -> str:
    """A client that finds this file is looking at the store that the cluster uses."""
    return f".clusters/{session}"


def _answer(**document: Any) -> None:
    print(_ANSWER + json.dumps(document), flush=True)


def _query(store: "RunStore", request: "dict[str, Any]") -> None:
    value = getattr(store, request["query"])(*request["arguments"])
    with suppress(OSError):
        if store.files.names(""):
            store.files.write(marker(request["session"]), b"")
    _answer(value=base64.b64encode(value).decode() if isinstance(value, bytes) else value)


def _drive(store: "RunStore", request: "dict[str, Any]") -> bool:
    import logging

    import ray
    from ray.experimental.internal_kv import _internal_kv_del, _internal_kv_get

    from ..driver.attempt import Attempt, seconds_since
    from ..store.runs import Order
    from .resources import Demand, possible_nodes

    os.environ["RAY_ADDRESS"] = os.environ[_CLUSTER]
    ray.init(logging_level=logging.ERROR, log_to_driver=False)
    inputs = unbundle(b"".join(_internal_kv_get(part) or b"" for part in request["parts"]))
    for part in request["parts"]:
        _internal_kv_del(part)
    order = Order(**json.loads(inputs.pop(ORDER)), inputs=inputs)
    Demand.stated_by(order.spec or store.describe(order.name)["spec"]).require(possible_nodes())
    lease = store.begin(order)
    lease.renew(job=request["job"], token_file=request["token_file"])
    store.files.write(marker(request["session"]), b"")
    attempt = Attempt(store, lease, seconds_since(order.began, request["elapsed"]))
    del inputs, order
    _answer(value=None)

    @contextmanager
    def session() -> "Iterator[str]":
        yield request["address"]
        ray.shutdown()

    return attempt.carry_out(session())


def main() -> None:
    request = json.loads(base64.b64decode(os.environ[REQUEST]))
    try:
        if request["python"] != python_version():
            raise InputError(
                f"The cluster runs Python {python_version()}, and this client Python {request['python']}. "
                f"Install evotune here under Python {python_version()}."
            )
        from ..store.runs import RunStore

        store = RunStore(request["storage"])
        if "query" in request:
            _query(store, request)
        else:
            os._exit(0 if _drive(store, request) else 1)
    except (InputError, OSError) as error:
        _answer(refusal=str(error))
        sys.exit(2)


if __name__ == "__main__":
    main()
