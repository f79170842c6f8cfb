"""Search spaces as plain data, which a run can store and a spec file can state.

Under a name, a list holds options. An option is a value, a range, a mapping that is a space of its own, or a
list or tuple of such. {"fixed": value} is that value, whatever it looks like.
"""

import math
import re
from collections.abc import Iterator
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    FiniteFloat,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from .values import pack, plain, unpack

FIXED = "fixed"
# Steps that do not start at a multiple of the step are searched as a list, which must stay short.
_MAX_LISTED_STEPS = 1000
# The standard deviations from the middle of a normal range to each end, as in the searcher.
_NORMAL_REACH = 4
# How other tools write a range, and a list of options.
_FOREIGN_RANGES = ({"min", "max"}, {"lower", "upper"}, {"minimum", "maximum"}, {"lo", "hi"}, {"from", "to"})
_FOREIGN_KEYS = {"values", "choices", "choice", "options", "grid_search"}
_FOREIGN_CALL = re.compile(r"(\w+\.)*(q?(log_?)?(uniform|randint)|choice|range)\(.*\)")
_HOW = 'write {"low": 1, "high": 9} for a range, a list for options, or {"fixed": ...} for this very value'


class Range(BaseModel):
    """Numbers from `low` to `high`, both included: whole ones if the bounds and any step are written so."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    low: int | FiniteFloat
    high: int | FiniteFloat
    log: bool = False
    step: int | FiniteFloat | None = None
    # Densest in the middle, as from `tune.randn`.
    normal: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low}) must be below high ({self.high}); to fix it, give one value")
        if self.log and (self.low <= 0 or self.normal):
            raise ValueError(f"a log range starts above zero, not at {self.low}, and is not normal")
        if self.step is not None and not 0 < self.step <= (self.high - self.low) * (1 + 1e-9):
            raise ValueError(f"step ({self.step}) must be above zero, and fit between low and high")
        if self._offset and (self.log or self.normal or self._steps > _MAX_LISTED_STEPS):
            raise ValueError(f"in this range, low ({self.low}) must be a multiple of step ({self.step})")
        return self

    @property
    def whole(self) -> bool:
        numbers = self.low, self.high, self.step or 1
        return not self.normal and all(isinstance(number, int) for number in numbers)

    @property
    def _offset(self) -> bool:
        return bool(self.step and not self.normal and round(self.low / self.step, 9) % 1)

    @property
    def _steps(self) -> int:
        return math.floor(round((self.high - self.low) / (self.step or 1), 9))

    def holds(self, value: Any) -> bool:
        if isinstance(value, bool) or not (isinstance(value, int | float) and self.low <= value <= self.high):
            return False
        step = self.step or int(self.whole)
        return self.normal or not step or not round((value - self.low) / step, 6) % 1

    def domain(self) -> Any:
        from ray import tune

        low, high, step = self.low, self.high, self.step
        if step and self._offset:
            return tune.choice([round(low + count * step, 12) for count in range(self._steps + 1)])
        if self.normal:
            domain: Any = tune.randn((low + high) / 2, (high - low) / (2 * _NORMAL_REACH))
        elif self.whole:
            # Tune leaves the upper bound out, unless the step is above one.
            end = high + ((step or 1) == 1)
            domain = (tune.lograndint if self.log else tune.randint)(int(low), int(end))
        else:
            end = low + self._steps * step if step else high
            domain = (tune.loguniform if self.log else tune.uniform)(low, end)
        return domain.quantized(step) if step else domain


def is_range(entry: Any) -> bool:
    return isinstance(entry, dict) and not {"low", "high"}.isdisjoint(entry)


def is_fixed(entry: Any) -> bool:
    return isinstance(entry, dict) and entry.keys() == {FIXED}


def checked_space(space: dict[str, Any]) -> dict[str, Any]:
    """With Tune's domains as ranges and lists. Checking a checked space changes nothing."""
    return {name: _entry(name, unpack(entry)) for name, entry in space.items()}


def _entry(name: str, entry: Any) -> Any:
    """What stands under a name."""
    if isinstance(entry, list):
        options = _options(name, entry)
        if all(map(is_range, options)):
            raise ValueError(
                f"{name} is a list of ranges, but a list holds options. For one range, drop the brackets; "
                "for a list of several searched numbers, put the list inside another"
            )
        if _all_one_list(options):
            raise ValueError(
                f"each option of {name} holds only a list, which would be read as further options. "
                'To pass a list as it is, write {"fixed": [...]}'
            )
        return options
    if isinstance(entry, tuple) and any(map(_is_domain, entry)):
        return [_option(name, entry)]
    if isinstance(entry, tuple | range | set | frozenset) or getattr(entry, "ndim", 0) == 1:
        raise ValueError(f"{name} is a {type(entry).__name__}, which could mean several things; {_HOW}")
    return _option(name, entry)


def _options(name: str, listed: list[Any]) -> list[Any]:
    if not listed:
        raise ValueError(f"{name} has no options; list at least one")
    options = []
    for option in listed:
        # A choice among choices is one longer list.
        options += _option(name, option) if _is_choice(option) else [_option(name, option)]
    return options


def _option(name: str, option: Any) -> Any:
    if is_fixed(option):
        return plain(option)
    if isinstance(option, Range) or is_range(option):
        try:
            return Range.model_validate(option).model_dump(exclude_unset=True)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join([name, *map(str, first["loc"][:1])])
            raise ValueError(f"{where}: {first['msg'].removeprefix('Value error, ')}") from None
    if _is_domain(option):
        return _from_tune(name, option)
    if _is_foreign(option):
        raise ValueError(f"{name} is written as another tool would have it; {_HOW}")
    if isinstance(option, dict):
        return {plain(key): _entry(f"{name}.{key}", entry) for key, entry in option.items()}
    if type(option) in (list, tuple):
        return type(option)(_item(name, item) for item in option)
    try:
        return plain(option)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _item(name: str, item: Any) -> Any:
    """One place in a list that is itself an option, where a further list would be a value."""
    if _is_choice(item):
        raise ValueError(f"{name} has a tune.choice inside a list; give each choice a name, in a dict")
    return _option(name, item)


def _all_one_list(options: list[Any]) -> bool:
    """Such as [{"layers": [64, 32]}, {"layers": [16]}], which is hardly meant as 64, 32 or 16."""
    if not all(isinstance(option, dict) and len(option) == 1 for option in options):
        return False
    (key, *others), entries = {key for o in options for key in o}, [e for o in options for e in o.values()]
    return not others and key != FIXED and all(isinstance(entry, list) for entry in entries)


def _is_foreign(entry: Any) -> bool:
    if isinstance(entry, dict):
        numbers = {key for key, value in entry.items() if isinstance(value, Real)}
        lists = {key for key, value in entry.items() if isinstance(value, list)}
        listed = lists & _FOREIGN_KEYS and entry.keys() - lists <= {"type", "distribution"}
        return bool(listed) or "_type" in entry or any(keys <= numbers for keys in _FOREIGN_RANGES)
    if isinstance(entry, str):
        return bool(_FOREIGN_CALL.fullmatch(entry))
    return hasattr(entry, "rvs") or type(entry).__module__.startswith(("optuna.", "hyperopt.", "skopt."))


def _is_domain(entry: Any) -> bool:
    return any(base.__module__ == "ray.tune.search.sample" for base in type(entry).__mro__)


def _is_choice(entry: Any) -> bool:
    return _is_domain(entry) and hasattr(entry, "categories")


def _from_tune(name: str, domain: Any) -> Any:
    from ray.tune.search.sample import Categorical, Float, Integer, LogUniform, Normal, Quantized

    if isinstance(domain, Categorical):
        return _entry(name, list(map(_as_in_tune, domain.categories)))
    if not isinstance(domain, Float | Integer):
        raise ValueError(f"{name} is a sample_from, which cannot be searched; derive it inside the function")
    sampler, whole, entry = domain.get_sampler(), isinstance(domain, Integer), {}
    low, high, step = domain.lower, domain.upper, None
    if isinstance(sampler, Quantized):
        sampler, step = sampler.sampler, sampler.q
    if whole and (step or 1) == 1:
        high, step = high - 1, None
    if isinstance(sampler, Normal):
        reach = _NORMAL_REACH * sampler.sd
        low, high, entry = sampler.mean - reach, sampler.mean + reach, {"normal": True}
    elif step:
        low, high = math.ceil(round(low / step, 9)) * step, math.floor(round(high / step, 9)) * step
    number = int if whole else lambda value: float(f"{value:.15g}")
    entry |= {"log": True} if isinstance(sampler, LogUniform) else {}
    entry |= {"step": number(step)} if step else {}
    return number(low) if low == high else _option(name, {"low": number(low), "high": number(high), **entry})


def _as_in_tune(item: Any, named: bool = False) -> Any:
    """Inside `tune.choice`, only domains are searched."""
    if not any(map(_is_domain, _leaves(item))):
        return literal(item, named)
    if isinstance(item, dict):
        return {key: _as_in_tune(inner, True) for key, inner in item.items()}
    if isinstance(item, list | tuple):
        sequence = type(item)(map(_as_in_tune, item))
        return [sequence] if named else sequence
    return item


def literal(value: Any, named: bool = False) -> Any:
    """The option, or if `named` the entry, that stands for exactly this value."""

    def is_misread(item: Any, named: bool) -> bool:
        if isinstance(item, dict):
            special = is_range(item) or is_fixed(item) or _is_foreign(item)
            return special or any(is_misread(inner, True) for inner in item.values())
        if isinstance(item, list | tuple):
            return named or any(is_misread(inner, False) for inner in item)
        return _is_foreign(item)

    return {FIXED: value} if is_misread(value, named) else value


def from_format_1(space: dict[str, Any]) -> dict[str, Any]:
    """In store format 1, an option was always a value, and so was whatever only looked like a range."""

    def entry(old: Any) -> Any:
        if isinstance(old, list):
            return list(map(literal, old))
        if is_range(old):
            return old
        if not isinstance(old, dict) or all(isinstance(value, Real) for value in old.values()):
            return literal(old)
        return from_format_1(old)

    return {name: entry(old) for name, old in space.items()}


def _leaves(item: Any) -> Iterator[Any]:
    if isinstance(item, dict | list | tuple):
        for inner in item.values() if isinstance(item, dict) else item:
            yield from _leaves(inner)
    else:
        yield item


Space = Annotated[dict[str, Any], AfterValidator(checked_space), PlainSerializer(pack, when_used="json")]


def holds(option: Any, value: Any, partly: bool = False) -> bool:
    """Whether a checked option can take a value. With `partly`, a mapping may lack names."""
    if is_fixed(option):
        return pack(option[FIXED]) == pack(value)
    if is_range(option):
        return Range.model_construct(**option).holds(value)
    if isinstance(option, dict):
        return isinstance(value, dict) and not misfits(option, value, partly)
    if isinstance(option, list | tuple):
        alike = isinstance(value, list | tuple) and len(value) == len(option)
        return alike and all(holds(*pair, partly) for pair in zip(option, value, strict=True))
    return isinstance(option, bool) == isinstance(value, bool) and pack(option) == pack(value)


def misfits(space: dict[Any, Any], config: dict[Any, Any], partly: bool = False) -> list[Any]:
    """The names under which a config leaves a checked space."""

    def fits(name: Any) -> bool:
        options = space[name] if isinstance(space[name], list) else [space[name]]
        return any(holds(option, config[name], partly) for option in options)

    absent = [] if partly else [name for name in space if name not in config]
    return absent + [name for name in config if name not in space or not fits(name)]


def to_domains(space: dict[Any, Any]) -> dict[Any, Any]:
    """A checked space in Tune's terms."""
    from ray import tune

    def domain(option: Any) -> Any:
        if is_fixed(option):
            return option[FIXED]
        if is_range(option):
            return Range(**option).domain()
        if isinstance(option, dict):
            return to_domains(option)
        return type(option)(map(domain, option)) if isinstance(option, list | tuple) else option

    return {
        name: tune.choice(list(map(domain, entry))) if isinstance(entry, list) else domain(entry)
        for name, entry in space.items()
    }
