"""The error of a run that was accepted and then went wrong."""


class RunFailed(RuntimeError):
    """A run failed or was interrupted. The message says why."""
