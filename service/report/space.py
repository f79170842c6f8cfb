"""A stored search space as a flat list of hyperparameters."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

from ..specs.ranges import is_range
from .blocks import spelled


@dataclass(frozen=True)
class Dimension:
    path: tuple[str, ...]
    # A range, a list of options or a fixed value.
    entry: Any

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def options(self) -> list[Any] | None:
        return self.entry if isinstance(self.entry, list) else None

    @property
    def searched(self) -> bool:
        return is_range(self.entry) or len(self.options or ()) > 1

    def value(self, config: Mapping[str, Any]) -> Any:
        return reduce(getitem, self.path, config)

    def position(self, config: Mapping[str, Any]) -> float:
        """A number itself, or an option's place in the list."""
        value = self.value(config)
        return self.options.index(value) if self.options else value

    def describe(self) -> str:
        if is_range(self.entry):
            scale = ", log scale" if self.entry.get("log") else ""
            return f"{spelled(self.entry['low'])} to {spelled(self.entry['high'])}{scale}"
        return ", ".join(map(option_name, self.options or ())) if self.searched else "fixed"


def option_name(value: Any) -> str:
    return "None" if value is None else spelled(value)


def dimensions(space: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[Dimension]:
    for name, entry in space.items():
        if isinstance(entry, dict) and not is_range(entry):
            yield from dimensions(entry, (*path, name))
        else:
            yield Dimension((*path, name), entry)


def searched_space(spec: Mapping[str, Any], result: Mapping[str, Any]) -> dict[str, Any]:
    """A forecasting search adds ranges of its own to the spec's, and states them in its result."""
    return result.get("space") or spec.get("space", {})
