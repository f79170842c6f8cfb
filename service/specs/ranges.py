"""Search spaces as plain data, which a run can store and a spec file can state."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, FiniteFloat, ValidationError, model_validator


class Range(BaseModel):
    """Numbers from `low` to `high`, both included: whole ones if both bounds are written so."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    low: int | FiniteFloat
    high: int | FiniteFloat
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low}) must be below high ({self.high}); to fix it, give one value")
        if self.log and self.low <= 0:
            raise ValueError(f"a log range starts above zero, not at {self.low}")
        return self


def is_range(entry: Any) -> bool:
    return isinstance(entry, dict) and not {"low", "high"}.isdisjoint(entry)


def checked_space(space: dict[str, Any]) -> dict[str, Any]:
    """Each entry is a range, a list of options, a nested space or a fixed value."""
    return {name: _checked_entry(name, entry) for name, entry in space.items()}


def _checked_entry(name: str, entry: Any) -> Any:
    if isinstance(entry, Range) or is_range(entry):
        try:
            return Range.model_validate(entry).model_dump(exclude_unset=True)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join([name, *map(str, first["loc"][:1])])
            raise ValueError(f"{where}: {first['msg'].removeprefix('Value error, ')}") from None
    if isinstance(entry, dict):
        return checked_space(entry)
    if isinstance(entry, list | tuple):
        if not entry:
            raise ValueError(f"{name} has no options; list at least one")
        return list(entry)
    if not isinstance(entry, str | int | float | None):
        raise ValueError(
            f"{name} is a {type(entry).__name__}, which a run cannot store; "
            'write {"low": 1, "high": 9}, a list of options or a plain value'
        )
    return entry


Space = Annotated[dict[str, Any], AfterValidator(checked_space)]


def to_domains(space: dict[str, Any]) -> dict[str, Any]:
    """A checked space in Tune's terms."""
    from ray import tune

    def domain(entry: Any) -> Any:
        if not is_range(entry):
            if isinstance(entry, dict):
                return to_domains(entry)
            return tune.choice(entry) if isinstance(entry, list) else entry
        low, high, log = entry["low"], entry["high"], entry.get("log")
        if isinstance(low, int) and isinstance(high, int):
            return (tune.lograndint if log else tune.randint)(low, high + 1)
        return (tune.loguniform if log else tune.uniform)(low, high)

    return {name: domain(entry) for name, entry in space.items()}
