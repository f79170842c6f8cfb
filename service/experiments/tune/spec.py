"""A search over the user's own function, command or Keras model."""

import inspect
import os
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    SecretStr,
    field_validator,
    model_validator,
)

from ...specs.evolution import EvolutionSpec
from ...specs.ranges import misfits
from ...specs.values import Opaque, opaques, pack, plain, unpack
from .commands import check_command

if TYPE_CHECKING:
    from ....searchers import Goal

DEFAULT_TRIALS = 100
KERAS_EPOCHS = 9

Mode = Literal["min", "max"]


def _reference(value: Any) -> Any:
    """A callable becomes a label, and is pickled when the run is submitted."""
    if inspect.isclass(value) and any(base.__name__ == "Trainable" for base in value.__mro__):
        raise ValueError("a Trainable class cannot be tuned; write a function that calls ray.tune.report")
    if callable(value):
        named = getattr(value, "func", value)
        name = getattr(named, "__name__", type(named).__name__)
        return Opaque.of(value, f"<{name.strip('<>')}>")
    if not isinstance(value, str) or not re.fullmatch(r"(.+\.py|[\w.]+):\w+|<.+>", value):
        raise ValueError(f"{value!r} does not name a function; write it like train.py:objective")
    return value


def _variables(given: Any) -> Any:
    """From a mapping, or from "NAME=VALUE" and "NAME", which takes this process's value."""
    if isinstance(given, list | tuple):
        parts = [str(item).partition("=") for item in given]
        given = {name: value if equals else None for name, equals, value in parts}
    if not isinstance(given, dict):
        raise ValueError("give NAME=VALUE, or NAME to pass on the value that it has here")
    for name, value in given.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", str(name)):
            raise ValueError("a variable's name has letters, digits and underscores; write NAME=VALUE")
        if value is None and name not in os.environ:
            raise ValueError(f"{name} is not set here; set it, or write {name}=VALUE")
    values = {name: os.environ[name] if value is None else value for name, value in given.items()}
    return {name: value if isinstance(value, SecretStr) else str(value) for name, value in values.items()}


def _package(requirement: str) -> str:
    if not re.match(r"[A-Za-z0-9]", requirement) or re.search(r"://[^/]*@|\n", requirement):
        raise ValueError('name a package as pip does, like "xgboost>=2", with no option or password')
    return requirement


def _one_or_more(value: Any) -> Any:
    return value[0] if isinstance(value, list | tuple) and len(value) == 1 else value


Reference = Annotated[Any, BeforeValidator(_reference)]
Point = Annotated[
    dict[str, Any],
    AfterValidator(lambda point: plain(unpack(point))),
    PlainSerializer(pack, when_used="json"),
]


class TuneSpec(EvolutionSpec):
    """A search over your own code.

    Example:
        space = {"x": {"low": -3.0, "high": 3.0}, "sign": [1, -1]}
        run = Client().submit(TuneSpec(function=lambda config: config["x"] ** 2, space=space, trials=20))
    """

    # An error would otherwise quote `env`.
    model_config = ConfigDict(hide_input_in_errors=True)

    kind: Literal["tune"] = "tune"  # pyright: ignore[reportIncompatibleVariableOverride]

    function: Reference | None = None
    """Takes a config, and returns, yields or reports metrics. Written file.py:name or module:name."""

    command: str | None = None
    """In place of a function: a program that prints metrics, like 'python train.py --lr {lr}'."""

    metric_pattern: str | None = None
    """For a command that prints no JSON: a regular expression, like 'loss=(\\S+)' or '(?P<acc>\\S+)%'."""

    builder: Reference | None = None
    """In place of a function: takes a config and returns a compiled Keras model."""

    dataset: Reference | None = None
    """For a builder: returns the training and the validation data, each (x, y) or a tf.data.Dataset."""

    epochs: int | None = Field(default=None, ge=1, le=10_000)
    """The base amount of training: poor candidates get less, the best up to triple. 9 for a builder."""

    prune: bool = True
    """Stop poor candidates early, if they report in rounds."""

    metric: Annotated[str | tuple[str, ...], BeforeValidator(_one_or_more)] = "loss"
    """The key of the result to optimise. Give up to four for a Pareto front."""

    mode: Annotated[Mode | tuple[Mode, ...], BeforeValidator(_one_or_more)] = "min"
    """Whether lower or higher is better, for all metrics or for each."""

    constraints: dict[str, dict[Literal["low", "high"], Annotated[float, Field(allow_inf_nan=False)]]] = {}
    """Bounds that the best must keep, on any reported numbers, like {megabytes: {high: 50}}."""

    repeats: int = Field(default=0, ge=0, le=1000)
    """For a noisy score: how often the leaders are run again, each time with a new `seed` in the config."""

    points_to_evaluate: tuple[Point, ...] = ()
    """Configs to try first."""

    include: tuple[str, ...] = ()
    """Files and folders that the code reads, inside its own folder. They travel with the run."""

    packages: tuple[Annotated[str, AfterValidator(_package)], ...] = ()
    """Packages for pip to install for the workers, like xgboost==3.0.0."""

    env: Annotated[tuple[str, ...] | dict[str, SecretStr], BeforeValidator(_variables)] = {}
    """Environment variables for the code: NAME=VALUE, or NAME for the value that it has here."""

    @property
    def metrics(self) -> tuple[str, ...]:
        return (self.metric,) if isinstance(self.metric, str) else self.metric

    @property
    def modes(self) -> tuple[str, ...]:
        return (self.mode,) * len(self.metrics) if isinstance(self.mode, str) else self.mode

    @property
    def goal(self) -> "Goal":
        from ....searchers import Goal  # It needs NumPy, which --help does not.

        return Goal(self.metrics, self.modes, self.constraints)  # pyright: ignore[reportArgumentType]

    @model_validator(mode="before")
    @classmethod
    def _with_its_resources(cls, given: Any) -> Any:
        """Those of `tune.with_resources`, unless the spec states its own."""
        if not (isinstance(given, dict) and callable(given.get("function")) and "ray.tune" in sys.modules):
            return given
        from ray.tune.trainable import wrap_function

        with suppress(ValueError, TypeError, KeyError):
            if request := wrap_function(given["function"]).default_resource_request({}):
                needs = request.required_resources
                cpus, gpus = max(1, round(needs.get("CPU", 1))), needs.get("GPU")
                return {"cpus_per_trial": cpus, "gpus_per_trial": gpus} | given
        return given

    @field_validator("dataset")
    @classmethod
    def _unlike_the_builder(cls, dataset: Any) -> Any:
        """Two lambdas would have one label."""
        return Opaque.of(dataset.value, f"{dataset[:-1]} data>") if isinstance(dataset, Opaque) else dataset

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if sum(map(bool, (self.function, self.command, self.builder))) != 1:
            raise ValueError(
                "give either a function, like train.py:objective, a --command or a Keras builder"
            )
        if bool(self.builder) != bool(self.dataset):
            raise ValueError("builder and dataset go together; give both or neither")
        if not self.space:
            raise ValueError('space is empty; give what to search, like {"x": {"low": 0.0, "high": 1.0}}')
        if (self.builder or self.epochs) and not {"epochs", "parent"}.isdisjoint(self.space):
            raise ValueError("this search itself sets epochs and parent; take them out of space")
        if self.repeats and "seed" in self.space:
            raise ValueError("with repeats, the search itself sets seed; take it out of space")
        for point in self.points_to_evaluate:
            if outside := misfits(self.space, point, partly=True):
                raise ValueError(f"in points_to_evaluate, {outside[0]} of {point} is not in the space")
        return self

    @model_validator(mode="after")
    def _has_a_goal(self) -> Self:
        try:
            several = self.goal.objectives > 1
        except ValueError as error:
            raise ValueError(str(error).rstrip(".")) from None
        if several and self.target_loss is not None:
            raise ValueError("target_loss is for one metric; with several, state it under constraints")
        return self

    @model_validator(mode="after")
    def _fits_its_command(self) -> Self:
        if not self.command:
            if self.metric_pattern:
                raise ValueError("metric_pattern reads a command's output; give --command, or drop it")
            return self
        if self.epochs:
            raise ValueError("a command cannot be continued, so it has no epochs; put them in the command")
        if found := next(opaques(self.space), None):
            raise ValueError(f"a command takes text and numbers, and space holds {found}")
        check_command(self.command, self.metric_pattern, self.space, self.repeats > 0)
        return self
