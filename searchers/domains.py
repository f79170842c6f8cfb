"""Between Tune's search spaces and configs, and the core's dimensions and values."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from ray.tune.search.sample import Categorical, Domain, Float, Integer, LogUniform, Normal, Quantized, Uniform
from ray.tune.search.variant_generator import assign_value, parse_spec_vars

from .core.space import Dimension, Space, Values

# A normal domain has no bounds, so it is searched this many standard deviations to each side.
NORMAL_REACH = 4
_ABSENT = object()


@dataclass(frozen=True)
class Parameter:
    """One searched entry of a config."""

    path: tuple[Any, ...]
    dimension: Dimension
    cast: Callable[[float], Any] = float
    options: list[Any] | None = None

    @property
    def name(self) -> str:
        return _name(self.path)

    def setting(self, value: float) -> Any:
        return self.cast(value) if self.options is None else self.options[int(value)]

    def read(self, config: Mapping[str, Any]) -> tuple[float, bool]:
        """The value nearest to the config's setting, and whether the space holds that very setting."""
        setting = config.get(self.name, _ABSENT)
        if setting is _ABSENT:
            setting = _follow(config, self.path)
        if self.options is not None:
            position = next((i for i, option in enumerate(self.options) if _same(option, setting)), None)
            if position is not None:
                return float(position), True
            if self.dimension.ordered and _is_number(setting):
                return float(np.abs(np.array(self.options) - setting).argmin()), False
            return 0.0, False
        if not _is_number(setting):
            return self.dimension.tidy(self.dimension.decode(np.array([0.5])))[0], False
        value = self.dimension.tidy(np.array([setting], float))[0]
        return value, math.isclose(value, setting)


class Encoder:
    """A Tune search space, with its constants and nesting."""

    def __init__(self, template: dict[str, Any]) -> None:
        _, domains, grids = parse_spec_vars(template)
        if grids:
            raise ValueError(f"Cannot search {_name(grids[0][0])!r}: use tune.choice, not tune.grid_search.")
        self.template = template
        # Sorted, so that the order of a dict's keys changes nothing.
        self.parameters = sorted((_parameter(*entry) for entry in domains), key=lambda p: p.name)
        self.space = Space([p.dimension for p in self.parameters])
        self.signature = [f"{p.name}: {p.dimension}" for p in self.parameters]

    def config(self, values: Values) -> dict[str, Any]:
        config = _copy_containers(self.template)
        for parameter, value in zip(self.parameters, values, strict=True):
            assign_value(config, parameter.path, _copy_containers(parameter.setting(value)))
        return config

    def values(self, config: Mapping[str, Any]) -> tuple[Values, list[str]]:
        """The nearest values to a config, and the names that it lacks or sets outside the space."""
        read = [parameter.read(config) for parameter in self.parameters]
        misfits = [p.name for p, (_, fits) in zip(self.parameters, read, strict=True) if not fits]
        return tuple(value for value, _ in read), misfits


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
    if any(parse_spec_vars({"options": listed})[1:]):
        raise ValueError("an option of tune.choice holds a domain. Give that domain a key of its own.")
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


def _follow(config: Any, path: tuple[Any, ...]) -> Any:
    try:
        for key in path:
            config = config[key]
    except (LookupError, TypeError):
        return _ABSENT
    return config


def _is_number(setting: Any) -> bool:
    return isinstance(setting, Real) and not isinstance(setting, bool) and math.isfinite(setting)


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, str) and isinstance(b, str):
        return a == b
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
