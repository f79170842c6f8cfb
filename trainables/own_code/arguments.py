"""A command's arguments, with a config's values in place of their names."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

PLACEHOLDER = re.compile(r"(?<![{$])\{([A-Za-z_][\w.\-]*)\}")
# With doubled braces, a name stays as it is.
_TOKEN = re.compile(rf"\{{(\{{[\w.\-]+\}})\}}|{PLACEHOLDER.pattern}")
# The whole config as JSON, the whole config as --name=value, and the folder whose files are kept.
CONFIG, FLAGS, TRIAL_DIR = "config", "flags", "trial_dir"


def by_name(config: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Every value and every nested mapping, by dotted names."""
    named = {}
    for key, value in config.items():
        named[f"{prefix}{key}"] = value
        if isinstance(value, dict):
            named |= by_name(value, f"{prefix}{key}.")
    return named


def filled(template: Sequence[str], config: Mapping[str, Any], trial_dir: str) -> list[str]:
    """An argument that names an inactive hyperparameter is left out, and so is the flag before it."""
    values = {CONFIG: config, TRIAL_DIR: trial_dir} | by_name(config)
    arguments: list[str] = []
    for before, argument in zip(["", *template], template, strict=False):
        alone = PLACEHOLDER.fullmatch(argument)
        if alone and alone[1] == FLAGS and FLAGS not in values:
            leaves = {name: value for name, value in by_name(config).items() if not isinstance(value, dict)}
            for name, value in leaves.items():
                several = isinstance(value, list | tuple)
                arguments += [f"--{name}", *map(_text, value)] if several else [f"--{name}={_text(value)}"]
        elif not values.keys() >= set(PLACEHOLDER.findall(argument)):
            if alone and re.fullmatch(r"--?[A-Za-z][\w.\-]*", before):
                arguments.pop()
        elif alone and isinstance(values[alone[1]], list | tuple):
            arguments += map(_text, values[alone[1]])
        else:
            arguments.append(_TOKEN.sub(lambda found: found[1] or _text(values[found[2]]), argument))
    return arguments


def _text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, dict | list | tuple) else str(value)
