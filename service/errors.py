"""The errors of runs and clusters. Bad input raises `InputError`."""

from ..trainables.errors import InputError


class RunFailed(RuntimeError):
    """A run failed or was interrupted. The message says why."""


class ClusterError(RuntimeError):
    """A cluster did not answer or could not start. Trying again later may help."""


class DamagedRun(InputError):
    """A file of a stored run cannot be read. The message names it."""

    def __init__(self, path: str, reason: object) -> None:
        run = path.partition("/")[0]
        super().__init__(
            f"Run {run} is damaged: {path} cannot be read ({reason}). "
            f"Restore that file, or remove the run with `evotune delete {run}`."
        )
