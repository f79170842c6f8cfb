"""The options of every run that differential evolution drives."""

from typing import Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from .base import RunSpec
from .ranges import Space

# An input file: a JSON list of configs to try first.
WARM_START_FILE = "warm_start.json"


class EvolutionSpec(RunSpec):
    space: Space = Field(default_factory=dict)
    """What to search, by name: {"low": 1, "high": 9, "log": true}, a list of options or a fixed value."""

    strategy: Literal["screened", "textbook"] | None = None
    """Screened trains only the offspring that a surrogate favours; textbook is DE/rand/1/bin."""

    population: int = Field(default=15, ge=0, le=1000)
    """Members of the DE population; 0 for none."""

    nadam: int = Field(default=5, ge=0, le=1000)
    """Members of the Nadam population; 0 for none."""

    steps: int = Field(default=1, ge=1)
    """DE steps in a generation."""

    generations: int | None = Field(default=None, ge=1)
    """How many generations to run at most."""

    exchange_every: int = Field(default=2, ge=1)
    """Generations between elite exchanges."""

    target_loss: FiniteFloat | None = None
    """Stop once a candidate's loss is this good."""

    warm_start: str | None = None
    """An earlier run in the same store, whose best configs are tried first."""

    @model_validator(mode="after")
    def _populated(self) -> Self:
        if self.population in (1, 2, 3):
            raise ValueError("population must be 0 or at least 4: a mutation takes three other members")
        if not self.population and not self.nadam:
            raise ValueError("population and nadam are both 0; give at least one of them members")
        return self

    @property
    def generation_size(self) -> int:
        return self.population * self.steps + self.nadam

    @property
    def max_candidates(self) -> int | None:
        limits = self.trials, self.generations and self.generations * self.generation_size
        return min(filter(None, limits), default=None)
