"""What a run's trackers need and the store must not hold: credentials, and pickled callbacks.

They go from the caller to the driver with the order for one attempt.
"""

import base64
import os
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...trainables.errors import InputError
from ..text import without_credentials

_SQLITE = "sqlite:///"
# Passed on from the caller, since a cluster's driver has another environment.
_MLFLOW_VARIABLES = ("TRACKING_USERNAME", "TRACKING_PASSWORD", "TRACKING_TOKEN", "EXPERIMENT_NAME")


def checked_uri(uri: str) -> str:
    """A database file's path is made absolute, since the driver works in another folder."""
    if uri.startswith(_SQLITE):
        return f"{_SQLITE}{Path(uri.removeprefix(_SQLITE)).expanduser().absolute()}"
    if "://" not in uri and uri != "databricks":
        raise ValueError("give MLflow's tracking URI, such as http://host:5000 or sqlite:///mlflow.db")
    if "@" in uri.partition("?")[2]:
        # There would be no telling where a password ends.
        raise ValueError("write a ? in the URI's password as %3F, and an @ in its query as %40")
    return uri


def shown_uri(uri: str) -> str:
    return uri if uri.startswith(_SQLITE) else without_credentials(uri)


def pack_trackers(uri: str | None, callbacks: Sequence[Any], local: bool) -> dict[str, Any]:
    """As JSON. `local` says that the driver will have this interpreter's packages."""
    packed: dict[str, Any] = {"callbacks": _pickled(callbacks)} if callbacks else {}
    if not uri:
        return packed
    if local and not find_spec("mlflow"):
        raise InputError('--mlflow needs MLflow. Install it with `pip install "evotune[mlflow]"`.')
    # A resumed run has only the stored URI, so this is where its credentials come from.
    if shown_uri(own := os.environ.get("MLFLOW_TRACKING_URI", "")) == uri:
        uri = own
    names = os.environ.keys() & {f"MLFLOW_{name}" for name in _MLFLOW_VARIABLES}
    return packed | {"mlflow": uri, "variables": {name: os.environ[name] for name in names}}


def _pickled(callbacks: Sequence[Any]) -> str:
    from ray import cloudpickle
    from ray.tune import Callback

    if strangers := [each for each in callbacks if not isinstance(each, Callback)]:
        raise InputError(f"callbacks takes instances of ray.tune.Callback, and {strangers[0]!r} is not one.")
    modules = {sys.modules.get(base.__module__) for each in callbacks for base in type(each).__mro__}
    with ExitStack() as stack:
        # The driver cannot import the user's own files, so their classes travel whole.
        for module in filter(_is_users, modules):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            pickled = cloudpickle.dumps(list(callbacks))  # pyright: ignore[reportPrivateImportUsage]
        except Exception as error:
            raise InputError(
                f"A callback cannot be sent to the run's driver: {error}. Open files and connections in its "
                "setup method."
            ) from None
    return base64.b64encode(pickled).decode()


def _is_users(module: Any) -> bool:
    file = Path(getattr(module, "__file__", None) or sysconfig.get_path("stdlib"))
    installed = {"site-packages", "dist-packages"}.intersection(file.parts)
    return not (installed or file.is_relative_to(sysconfig.get_path("stdlib")))
