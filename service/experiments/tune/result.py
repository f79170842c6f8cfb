"""The result of tuning a user's own code."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, PlainSerializer

from ...listing import flattened
from ...specs.values import pack, unpack
from ..results import Result, ResultTable

# Beside those of the front, the files of this many of the best candidates are kept.
KEPT = 5

Config = Annotated[dict[str, Any], AfterValidator(unpack), PlainSerializer(pack)]


class FrontMember(BaseModel):
    id: str
    # Each objective and constrained metric; with repeats, their means.
    scores: dict[str, float]
    config: Config
    repeats: int = 0


class TuneResult(Result):
    config: Config | None = None
    # Of several objectives, the first.
    metric: str
    mode: str
    # Of the best candidate. `loss` is what the search minimised, and `score` the metric as reported.
    id: str | None = None
    epochs: int | None = None
    loss: float | None = None
    score: float | None = None
    # How many further runs `score` is the mean of.
    repeats: int = 0
    # Every number that it reported.
    validation: dict[str, float | None] | None = None
    # With several objectives: the candidates that no other beats in all, the best in the first one first.
    front: list[FrontMember] | None = None
    # While there is no best: how many candidates broke a constraint.
    infeasible: int = 0
    # Why the search ended, once it has.
    ending: str | None = None

    def headline(self) -> list[str]:
        lines = []
        if self.id:
            name = "score" if (self.metric, self.mode) == ("loss", "max") else self.metric
            trained = f" after {self.epochs} epochs" if self.epochs else ""
            mean = f" That is the mean of {self.repeats} runs under new seeds." if self.repeats else ""
            lines.append(f"Best {name} {self.score:.5g}, from candidate {self.id}{trained}.{mean}")
        elif self.infeasible:
            lines.append(f"None of {self.infeasible} candidates met the constraints, so there is no best.")
        if self.front:
            lines.append(f"The Pareto front holds {len(self.front)} of the candidates.")
        return lines + ([f"The search ended because {self.ending}."] if self.ending else [])

    def tables(self) -> list[ResultTable]:
        if not self.config:
            return []
        # As text, since JSON would change a tuple or infinity.
        rows = [(name, _shown(value)) for name, value in flattened(self.config).items()]
        tables = [ResultTable("Best config", ["name", "value"], rows)]
        if self.front:
            configs = [flattened(member.config) for member in self.front]
            names = list(dict.fromkeys(name for config in configs for name in config))
            rows = [
                [member.id, *member.scores.values(), *(_shown(config.get(name, "-")) for name in names)]
                for member, config in zip(self.front, configs, strict=True)
            ]
            tables.append(ResultTable("Pareto front", ["candidate", *self.front[0].scores, *names], rows))
        return tables


def _shown(value: Any) -> Any:
    return value if isinstance(value, int | float | str) and pack(value) is value else str(value)
