"""Between Tune's search spaces and configs, and the core's dimensions and values."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from ray.tune.search.sample import Categorical, Domain, Float, Integer, LogUniform, Normal, Quantized, Uniform
from ray.tune.search.variant_generator import parse_spec_vars

from .core.space import Branch, Dimension, Space, Values

# A normal domain has no bounds, so it is searched this many standard deviations to each side.
NORMAL_REACH = 4
# In a `param_space`, Tune replaces whatever is not a plain value with a pair of this and a hash.
PLACEHOLDER = "__ref_ph"
PLACEHOLDER_REMEDY = (
    "Tune hides options that are not plain values, such as NumPy integers and functions, from a searcher. "
    "Use plain values, as from .tolist(), or give the space to the searcher as space=..., not to the Tuner."
)
_ABSENT = object()


@dataclass(eq=False)
class Parameter:
    """One searched entry of a config."""

    path: tuple[Any, ...]
    dimension: Dimension
    cast: Callable[[float], Any] = float
    options: list[Any] | None = None
    # By position, the parameters inside each option that has some.
    inside: dict[int, list["Parameter"]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return _name(self.path)

    def setting(self, value: float) -> Any:
        return self.cast(value) if self.options is None else self.options[int(value)]

    def read(self, config: Mapping[str, Any]) -> "Reading":
        """The values nearest to the config's settings, for this parameter and the active ones inside it."""
        setting = _lookup(config, self.path)
        if self.options is None:
            if not _is_number(setting):
                return {self: self.dimension.middle}, [self.name]
            value = self.dimension.tidy(np.array([setting], float))[0]
            return {self: value}, [] if math.isclose(value, setting) else [self.name]
        readings = [
            self._read_option(position, config)
            for position, option in enumerate(self.options)
            if _matches(option, config, self.path)
        ]
        if readings:
            return min(readings, key=lambda reading: len(reading[1]))
        if setting is not _ABSENT and _holds_placeholder(self.options):
            raise ValueError(
                f"Cannot tell which option of {self.name!r} is {setting!r}. {PLACEHOLDER_REMEDY}"
            )
        near = self.dimension.ordered and _is_number(setting)
        position = int(np.abs(np.array(self.options) - setting).argmin()) if near else 0
        values, misfits = self._read_option(position, config)
        return values, [self.name, *misfits]

    def _read_option(self, position: int, config: Mapping[str, Any]) -> "Reading":
        values, misfits = _read(self.inside.get(position, []), config)
        return {self: float(position)} | values, misfits


# Values, and the names that a config lacks or sets outside the space.
Reading = tuple[dict[Parameter, float], list[str]]


class Encoder:
    """A Tune search space, with its constants and nesting."""

    def __init__(self, template: dict[str, Any]) -> None:
        self.template = template
        self._levels: list[list[Parameter]] = []
        self._roots = self._find(template, (), 0)
        self.parameters = [parameter for level in self._levels for parameter in level]
        branches: dict[Parameter, list[Branch]] = {parameter: [] for parameter in self.parameters}
        for i, choice in enumerate(self.parameters):
            for position, inside in choice.inside.items():
                for parameter in inside:
                    branches[parameter].append((i, position))
        self.space = Space([p.dimension for p in self.parameters], list(branches.values()))
        self.signature = [f"{p.name}: {p.dimension}{held or ''}" for p, held in branches.items()]
        # The choices whose options Tune has replaced.
        self.hidden = [p.name for p in self.parameters if _holds_placeholder(p.options)]

    def config(self, values: Values) -> dict[str, Any]:
        config, waiting = _copy_containers(self.template), list(self._roots)
        value_of = dict(zip(self.parameters, values, strict=True))
        while waiting:
            parameter = waiting.pop()
            config = _assigned(config, parameter.path, parameter.setting(value_of[parameter]))
            waiting += parameter.inside.get(int(value_of[parameter]), [])
        return config

    def values(self, config: Mapping[str, Any]) -> tuple[Values, list[str]]:
        """The nearest values to a config, and the names that it lacks or sets outside the space."""
        values, misfits = _read(self._roots, config)
        return tuple(values.get(p, p.dimension.middle) for p in self.parameters), misfits

    def _find(self, item: Any, prefix: tuple[Any, ...], depth: int) -> list[Parameter]:
        """The parameters in a space or an option, which lies inside `depth` choices."""
        _, domains, grids = parse_spec_vars({"": item})
        if grids:
            name = _name(prefix + grids[0][0][1:])
            raise ValueError(f"Cannot search {name!r}: use tune.choice, not tune.grid_search.")
        if len(self._levels) == depth:
            self._levels.append([])
        level, found = self._levels[depth], []
        # Sorted, so that the order of a dict's keys changes nothing.
        for path, domain in sorted(domains, key=lambda entry: _name(entry[0])):
            new = _parameter(prefix + path[1:], domain)
            # The same domain under the same name in several options is one parameter, so that all inform it.
            twins = (p for p in level if (p.path, p.dimension, p.cast) == (new.path, new.dimension, new.cast))
            found.append(next((twin for twin in twins if _same(twin.options, new.options)), new))
            if found[-1] is new:
                level.append(new)
                for position, option in enumerate(new.options or []):
                    if inside := self._find(option, new.path, depth + 1):
                        new.inside[position] = inside
        return found


def _read(parameters: list[Parameter], config: Mapping[str, Any]) -> Reading:
    readings = [parameter.read(config) for parameter in parameters]
    values = {parameter: value for found, _ in readings for parameter, value in found.items()}
    return values, [name for _, misfits in readings for name in misfits]


def _matches(option: Any, config: Mapping[str, Any], path: tuple[Any, ...]) -> bool:
    """Whether a config has the shape and the constants of an option, whatever it gives its domains."""
    setting = _lookup(config, path)
    if isinstance(option, Domain):
        return True
    if not any(parse_spec_vars({"": option})[1:]) and setting is not _ABSENT:
        return _same(option, setting)
    if isinstance(option, dict):
        fits = setting is _ABSENT or (isinstance(setting, dict) and setting.keys() <= option.keys())
        return (
            fits
            and bool(option)
            and all(_matches(item, config, (*path, key)) for key, item in option.items())
        )
    if isinstance(option, list | tuple):
        fits = setting is _ABSENT or (isinstance(setting, list | tuple) and len(setting) == len(option))
        return (
            fits and bool(option) and all(_matches(item, config, (*path, i)) for i, item in enumerate(option))
        )
    return False


def _holds_placeholder(item: Any) -> bool:
    if isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) and item[0] == PLACEHOLDER:
        return True
    inside = item.values() if isinstance(item, dict) else item if isinstance(item, list | tuple) else ()
    return any(map(_holds_placeholder, inside))


def _parameter(path: tuple[Any, ...], domain: Domain) -> Parameter:
    try:
        if isinstance(domain, Categorical):
            options, ordered = _options(domain.categories)
            dimension = Dimension(0, len(options) - 1, step=1, ordered=ordered, choice=True)
            return Parameter(path, dimension, options=options)
        if isinstance(domain, Float | Integer):
            return Parameter(path, _range(domain), int if isinstance(domain, Integer) else float)
        raise ValueError("only ranges and choices can be searched. Derive this value inside the trainable.")
    except ValueError as error:
        raise ValueError(f"Cannot search {_name(path)!r}: {error}") from None


def _options(listed: list[Any]) -> tuple[list[Any], bool]:
    if not listed:
        raise ValueError("tune.choice needs at least one option.")
    if all(_is_number(option) for option in listed):
        # The type is part of an option: scikit-learn reads 1 as a count and 1.0 as a share.
        return sorted({(type(option), option): option for option in listed}.values()), True
    return [o for i, o in enumerate(listed) if not any(_same(o, other) for other in listed[:i])], False


def _range(domain: Float | Integer) -> Dimension:
    sampler, step = domain.get_sampler(), 1 if isinstance(domain, Integer) else None
    if isinstance(sampler, Quantized):
        sampler, step = sampler.sampler, sampler.q
    if not isinstance(sampler, Uniform | LogUniform | Normal):
        raise ValueError(f"its sampler {type(sampler).__name__} is unknown. Use one of Tune's own.")
    if step is not None and step <= 0:
        raise ValueError(f"its step is {step}. Give a positive one.")
    low, high, normal = domain.lower, domain.upper, None
    if isinstance(sampler, Normal):
        normal = (float(sampler.mean), float(sampler.sd))
        reach = max(NORMAL_REACH * sampler.sd, (step or 0) / 2)
        low, high = sampler.mean - reach, sampler.mean + reach
    if not math.isfinite(high - low):
        raise ValueError("its range has no end. Give finite bounds.")
    if step == 1 and isinstance(domain, Integer):
        high -= 1  # Tune leaves the upper bound out, unless the step is larger.
    if step:
        low, high = math.ceil(round(low / step, 9)) * step, math.floor(round(high / step, 9)) * step
    if low > high:
        raise ValueError(f"no value lies in {domain.domain_str}. Widen the range, lower bound first.")
    return Dimension(float(low), float(high), step and float(step), isinstance(sampler, LogUniform), normal)


def _name(path: tuple[Any, ...]) -> str:
    return "/".join(map(str, path))


def _lookup(config: Any, path: tuple[Any, ...]) -> Any:
    """A setting by its flat name, such as "net/width", or by its path."""
    if _name(path) in config:
        return config[_name(path)]
    try:
        for key in path:
            config = config[key]
    except (LookupError, TypeError):
        return _ABSENT
    return config


def _assigned(holder: Any, path: tuple[Any, ...], setting: Any) -> Any:
    if not path:
        return _copy_containers(setting)
    items: Any = list(holder) if isinstance(holder, tuple) else holder
    items[path[0]] = _assigned(items[path[0]], path[1:], setting)
    return tuple(items) if isinstance(holder, tuple) else items


def _is_number(setting: Any) -> bool:
    return isinstance(setting, Real) and not isinstance(setting, bool) and math.isfinite(setting)


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, str) and isinstance(b, str):
        return a == b
    if isinstance(a, Domain) or isinstance(b, Domain):
        return a is b
    # A tuple comes back from JSON as a list.
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, dict) or isinstance(a, bool) != isinstance(b, bool):
        return False
    return a is b or np.array_equal(a, b)


def _copy_containers(item: Any) -> Any:
    """Constants may be large or impossible to copy, so only what holds them is new."""
    if isinstance(item, dict):
        duplicate = copy.copy(item)
        duplicate.update({key: _copy_containers(value) for key, value in item.items()})
        return duplicate
    return type(item)(map(_copy_containers, item)) if type(item) in (list, tuple) else item
