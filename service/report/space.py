"""A stored search space as a flat list of hyperparameters. In a conditional space, a config has only some."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

from ..specs.ranges import FIXED, holds, is_fixed, is_range
from .blocks import spelled


@dataclass(frozen=True)
class Dimension:
    path: tuple[Any, ...]
    # A range, a list of options or a fixed value.
    entry: Any

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def options(self) -> list[Any] | None:
        return self.entry if isinstance(self.entry, list) else None

    @property
    def searched(self) -> bool:
        return is_range(self.entry) or len(self.options or ()) > 1

    def position(self, config: Mapping[str, Any]) -> float | None:
        """A number itself, or an option's place in the list. None where it is inactive."""
        try:
            value: Any = reduce(getitem, self.path, config)
        except (LookupError, TypeError):
            return None
        if self.options:
            return next((place for place, option in enumerate(self.options) if holds(option, value)), None)
        if is_range(self.entry):
            return value if isinstance(value, int | float) else None
        return 0

    def value(self, config: Mapping[str, Any]) -> Any:
        """As tables show it: a branch by its name, and None where it is inactive."""
        if (position := self.position(config)) is None:
            return None
        if self.options and _is_branch(option := self.options[int(position)]):
            return option_name(option)
        value: Any = reduce(getitem, self.path, config)
        return "None" if value is None else value

    def describe(self) -> str:
        if is_range(entry := self.entry):
            step = f", in steps of {spelled(entry['step'])}" if entry.get("step") else ""
            scale = ", log scale" if entry.get("log") else ", normal" if entry.get("normal") else ""
            return f"{spelled(entry['low'])} to {spelled(entry['high'])}{step}{scale}"
        return ", ".join(map(option_name, self.options or ())) if self.searched else "fixed"


def option_name(option: Any) -> str:
    """A branch goes by its fixed values, such as its family."""
    if is_range(option):
        return Dimension((), option).describe()
    if _is_branch(option) and isinstance(option, dict):
        fixed = [item for item in option.values() if not any(d.searched for d in _walk(item, ("",)))]
        return " ".join(option_name(item[0] if isinstance(item, list) else item) for item in fixed or option)
    if _is_branch(option):
        return f"list of {len(option)}"
    return "None" if option is None else spelled(option[FIXED] if is_fixed(option) else option)


def dimensions(space: Mapping[str, Any]) -> list[Dimension]:
    """A name that several branches share is one dimension, which spans them all."""
    merged: dict[tuple[Any, bool], Dimension] = {}
    for new in (each for name, entry in space.items() for each in _walk(entry, (name,))):
        old = merged.setdefault(key := (new.path, is_range(new.entry)), new)
        if old.entry == new.entry:
            continue
        if is_range(new.entry):
            both = old.entry, new.entry
            ends = {"low": min(each["low"] for each in both), "high": max(each["high"] for each in both)}
            merged[key] = Dimension(new.path, ends | {"log": all(each.get("log") for each in both)})
        else:
            merged[key] = Dimension(
                new.path, old.entry + [each for each in new.entry if each not in old.entry]
            )
    return list(merged.values())


def _walk(entry: Any, path: tuple[Any, ...]) -> Iterator[Dimension]:
    if isinstance(entry, dict) and entry and not (is_range(entry) or is_fixed(entry)):
        for key, item in entry.items():
            yield from _walk(item, (*path, key))
        return
    yield Dimension(path, entry)
    for option in entry if isinstance(entry, list) else ():
        yield from _inside(option, path)


def _inside(option: Any, path: tuple[Any, ...]) -> Iterator[Dimension]:
    """What is searched within one option."""
    if isinstance(option, list | tuple):
        for place, item in enumerate(option):
            yield from _inside(item, (*path, place))
    elif isinstance(option, dict):
        yield from (each for each in _walk(option, path) if each.searched)


def _is_branch(option: Any) -> bool:
    return not is_range(option) and any(_inside(option, ()))


def searched_space(spec: Mapping[str, Any], result: Mapping[str, Any]) -> dict[str, Any]:
    """A forecasting search adds ranges of its own to the spec's, and states them in its result."""
    return result.get("space") or spec.get("space", {})
