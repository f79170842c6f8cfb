"""A search for the best forecaster of a series."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from ...specs.data import DataSpec
from ...specs.evolution import EvolutionSpec
from ...specs.ranges import is_range

DEFAULT_BUDGET_SECONDS = 120
MOST_HORIZON = 1000
MOST_LOOKBACK = 10_000

Share = Annotated[float, Field(ge=0, le=1)]


class Hyperparameters(BaseModel):
    """The values that each hyperparameter can take."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    network: Literal["lstm", "gru", "cnn"] | None = None
    units: Annotated[int, Field(ge=1, le=1024)] | None = None
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    lookback: Annotated[int, Field(ge=1, le=MOST_LOOKBACK)] | None = None
    inputs: Literal["target", "calendar", "all"] | None = None
    optimizer: Literal["sgd", "rmsprop", "adagrad", "adadelta", "adam", "adamax", "nadam"] | None = None
    weight_decay: Annotated[float, Field(ge=0)] | None = None
    huber: Annotated[float, Field(gt=0)] | None = None
    averaging: Share | None = None
    start: Literal["last value", "ridge"] | None = None
    noise: Annotated[float, Field(ge=0)] | None = None
    mirroring: Share | None = None


def _typed(name: str, value: Any) -> Any:
    if name not in Hyperparameters.model_fields:
        raise ValueError(
            f"{name!r} cannot be searched; choose from {', '.join(Hyperparameters.model_fields)}"
        )
    try:
        return getattr(Hyperparameters.model_validate({name: "" if value is None else value}), name)
    except ValidationError as error:
        raise ValueError(f"{name} cannot be {value!r}: {error.errors()[0]['msg'].lower()}") from None


class SearchSpec(DataSpec, EvolutionSpec):
    kind: Literal["search"] = "search"  # pyright: ignore[reportIncompatibleVariableOverride]

    horizon: int = Field(default=1, ge=1, le=MOST_HORIZON)
    """How many steps ahead to forecast."""

    lookback: int | None = Field(default=None, ge=1, le=MOST_LOOKBACK)
    """How many rows the network reads. By default, searched; 24 in the paper preset."""

    epochs: int | None = Field(default=None, ge=1, le=10_000)
    """The base amount of training for a candidate."""

    preset: Literal["default", "paper"] = "default"
    """The paper preset is the published Nadam–DE: one LSTM on scaled levels, for 20 generations."""

    @field_validator("space")
    @classmethod
    def _within_limits(cls, space: dict[str, Any]) -> dict[str, Any]:
        def typed(name: str, entry: Any) -> Any:
            if is_range(entry):
                return entry | {bound: _typed(name, entry[bound]) for bound in ("low", "high")}
            return [_typed(name, item) for item in entry] if isinstance(entry, list) else _typed(name, entry)

        return {name: typed(name, entry) for name, entry in space.items()}

    @model_validator(mode="after")
    def _fits_the_preset(self) -> Self:
        if self.preset == "paper" and (foreign := {"start", "noise", "mirroring"} & self.space.keys()):
            raise ValueError(f"the paper preset has no {min(foreign)}; take it out of space")
        return self

    @model_validator(mode="after")
    def _one_lookback(self) -> Self:
        if self.lookback and "lookback" in self.space:
            raise ValueError("lookback is given both by itself and in space; keep one")
        return self

    @property
    def budget_seconds(self) -> float | None:
        endless = self.preset == "default" and not (self.budget or self.trials or self.generations)
        return DEFAULT_BUDGET_SECONDS if endless else super().budget_seconds
