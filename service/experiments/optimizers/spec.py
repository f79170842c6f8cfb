"""One network under several optimizers, at their default rates and at tuned ones."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from ....trainables.names import DEFAULT_RATES, NetworkKind
from ...reading.options import Texts
from ...specs.data import DataSpec
from ..search.spec import MAX_HORIZON, MAX_LOOKBACK

# Keras's.


class OptimizerBenchmarkSpec(DataSpec):
    kind: Literal["optimizers"] = "optimizers"  # pyright: ignore[reportIncompatibleVariableOverride]

    optimizers: Texts = Field(default=tuple(DEFAULT_RATES), min_length=1)
    """An optimizer to compare: sgd, rmsprop, adagrad, adadelta, adam, adamax or nadam. By default, all."""

    network: NetworkKind = "cnn"
    """The network that every optimizer trains."""

    units: int = Field(default=32, ge=1, le=1024)
    """Its filters or units."""

    lookback: int | None = Field(default=None, ge=1, le=MAX_LOOKBACK)
    """How many rows it reads. By default 30, or an eighth of a short series."""

    horizon: int = Field(default=1, ge=1, le=MAX_HORIZON)
    """How many steps ahead to forecast."""

    epochs: int = Field(default=20, ge=1, le=1000)
    """Epochs of every run."""

    seeds: int = Field(default=5, ge=1, le=100)
    """Runs of each optimizer at each reported rate. Telling a difference from noise takes at least two."""

    tune: bool = True
    """Also compare each optimizer at its own rate, tuned on the validation rows."""

    rows: int = Field(default=30_000, ge=30, le=1_000_000)
    """How many of the latest rows to use."""

    @field_validator("optimizers")
    @classmethod
    def _known_optimizers(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [name for name in names if name.lower() not in DEFAULT_RATES]:
            raise ValueError(f"there is no optimizer {unknown[0]!r}; choose from {', '.join(DEFAULT_RATES)}")
        return tuple(dict.fromkeys(name.lower() for name in names))

    @model_validator(mode="after")
    def _room_to_convolve(self) -> Self:
        if self.network == "cnn" and self.lookback and self.lookback < 4:
            raise ValueError(f"a CNN reads at least 4 rows, not {self.lookback}; give a longer lookback")
        return self
