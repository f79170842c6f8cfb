"""What every kind of run can be told."""

import math
import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainSerializer

from .trackers import checked_uri, shown_uri

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d+)?)\s*([smhd])"
# One path component that means the same on every file system and in an S3 key.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def to_seconds(duration: str | float) -> float:
    """Read "90s", "2m", "1h30m" or a number of seconds."""
    text = str(duration).strip().lower()
    if re.fullmatch(rf"({_PART}\s*)+", text):
        seconds = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
    else:
        try:
            seconds = float(text)
        except ValueError:
            seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError(f"{duration!r} is not a length of time; write it like 90s, 2m or 1h30m")
    return seconds


def checked_name(name: str) -> str:
    """A run's name, which cannot reach outside the store."""
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} cannot name a run; use up to 100 letters, digits, dots, dashes and underscores, "
            "starting with a letter or a digit"
        )
    return name


def _checked_duration(duration: str | float) -> str | float:
    to_seconds(duration)
    return duration


def _checked_share(gpus: float) -> float:
    if gpus > 1:
        raise ValueError("a trial trains on one GPU at most; give a share between 0 and 1")
    return gpus


# JSON is what the store keeps, so it has no credentials.
_Uri = Annotated[str, AfterValidator(checked_uri), PlainSerializer(shown_uri, when_used="json")]


class RunSpec(BaseModel):
    """The options of every run. The docstrings of a spec's fields are its command's help."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)

    kind: str

    name: Annotated[str, AfterValidator(checked_name)] | None = None
    """What to call the run. By default, its kind and the time."""

    seed: int = Field(default=0, ge=0, lt=2**32)
    """The same seed on one slot repeats a run."""

    budget: Annotated[str | float, AfterValidator(_checked_duration)] | None = None
    """Wall-clock time for the whole run, such as 90s, 2m or 1h30m."""

    trials: int | None = Field(default=None, ge=1)
    """How many candidates to train at most."""

    trial_timeout: Annotated[str | float, AfterValidator(_checked_duration)] | None = None
    """End a candidate that trains for longer than this, such as 10m."""

    gpus_per_trial: Annotated[float, Field(ge=0), AfterValidator(_checked_share)] | None = None
    """The share of a GPU that a trial takes; 0 trains on the CPU. By default, chosen from the cluster."""

    cpus_per_trial: int = Field(default=1, ge=1)
    """The cores that a trial takes."""

    slots: int | None = Field(default=None, ge=1)
    """How many trials may run at once. By default, as many as fit."""

    tensorboard: bool = False
    """Also write TensorBoard events into the run's folder."""

    mlflow: _Uri | None = Field(default=None, repr=False)
    """Also log each candidate to MLflow at this tracking URI, such as sqlite:///mlflow.db."""

    @property
    def max_candidates(self) -> int | None:
        """The limit that the user has set, if any."""
        return self.trials

    @property
    def budget_seconds(self) -> float | None:
        """The budget, or None if time does not end the run."""
        return None if self.budget is None else to_seconds(self.budget)
