"""Every use of a private part of Ray. Each does nothing if that part is gone."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Ray runs a job's setup hook in the process that starts the job only if this variable names it too.
# Without that, a job starts with whichever `python` is on the head's PATH.
SETUP_HOOK_VARIABLE = "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR"


@contextmanager
def loopback_settings_reread() -> Iterator[None]:
    """Ray reads two settings once, on import. This serves a process that imported it before `embedded_ray`.

    evotune's own processes set them first, and take the plain path.
    """
    constants = sys.modules.get("ray._private.ray_constants")
    names = [
        name
        for name in ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV")
        if getattr(constants, name, 0)
    ]
    for name in names:
        setattr(constants, name, False)
    try:
        yield
    finally:
        for name in names:
            setattr(constants, name, True)


def reread_token() -> None:
    """Ray keeps the first token that it loads, and has no public way to load another."""
    if "ray" in sys.modules:
        with suppress(ImportError):
            from ray._private.authentication_test_utils import reset_auth_token_state

            reset_auth_token_state()
