"""A search over the user's own function or Keras model."""

import inspect
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ...specs.evolution import EvolutionSpec

DEFAULT_TRIALS = 100


def _reference(value: Any) -> Any:
    """A run stores source, never a pickle, so a function is kept as the place where it is written."""
    if callable(value):
        name, module = getattr(value, "__qualname__", ""), inspect.getmodule(value)
        file = getattr(module, "__file__", None)
        if not (module and file and Path(file).is_file() and name.isidentifier()):
            raise ValueError("define the function at the top level of a .py file, so that a run can store it")
        value = f"{module.__name__ if module.__package__ else file}:{name}"
    if not isinstance(value, str) or not re.fullmatch(r"(.+\.py|[\w.]+):\w+", value):
        raise ValueError(f"{value!r} does not name a function; write it like train.py:objective")
    return value


Reference = Annotated[Any, BeforeValidator(_reference)]


class TuneSpec(EvolutionSpec):
    kind: Literal["tune"] = "tune"  # pyright: ignore[reportIncompatibleVariableOverride]

    function: Reference | None = None
    """Takes a config and returns a number or a dict of numbers. Written file.py:name or module:name."""

    builder: Reference | None = None
    """In place of a function: takes a config and returns a compiled Keras model."""

    dataset: Reference | None = None
    """For a builder: returns the training and the validation data, each (x, y) or a tf.data.Dataset."""

    epochs: int = Field(default=9, ge=1, le=10_000)
    """For a builder: the base amount of training. Poor candidates get less, the best up to triple."""

    metric: str = "loss"
    """The key of the result to optimise."""

    mode: Literal["min", "max"] = "min"
    """Whether lower or higher is better."""

    include: tuple[str, ...] = ()
    """Files and folders that the code reads, inside its own folder. They travel with the run."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.function) == bool(self.builder):
            raise ValueError("give either a function, like train.py:objective, or a Keras builder")
        if bool(self.builder) != bool(self.dataset):
            raise ValueError("builder and dataset go together; give both or neither")
        if not self.space:
            raise ValueError('space is empty; give what to search, like {"x": {"low": 0.0, "high": 1.0}}')
        if self.builder and not {"epochs", "parent"}.isdisjoint(self.space):
            raise ValueError(
                "with a builder, the search itself sets epochs and parent; take them out of space"
            )
        return self
