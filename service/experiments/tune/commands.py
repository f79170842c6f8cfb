"""Checks a user's command against the space, before anything runs."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from ....trainables.own_code.arguments import CONFIG, FLAGS, PLACEHOLDER, TRIAL_DIR
from ...specs.ranges import FIXED, is_fixed, is_range

_SHELL_WORD = re.compile(r"\|\|?|&&?|;|\d?[<>]{1,2}(&\d|[\w./]+)?|\$\{?[A-Za-z_]\w*\}?(/.*)?")


def split(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise ValueError(f"the command cannot be split into arguments: {str(error).lower()}") from None


def check_command(command: str, pattern: str | None, space: dict[str, Any], seeded: bool) -> None:
    if not (arguments := split(command)):
        raise ValueError("the command is empty")
    if re.match(r"\w+=", arguments[0]):
        raise ValueError("no shell runs the command; give its variables with --env NAME=VALUE")
    # Quotes are kept here, since a quoted ">" is meant as text.
    if word := next(filter(_SHELL_WORD.fullmatch, re.sub(r"'.*?'|\".*?\"", "_", command).split()), None):
        raise ValueError(f"no shell runs the command, so {word} would be an argument; put that in a script")
    leaves = [leaf for name, entry in space.items() for leaf in _leaves(name, entry)]
    names = {leaf.rsplit(".", dots)[0] for leaf in leaves for dots in range(leaf.count(".") + 1)}
    used = {name for word in arguments for name in PLACEHOLDER.findall(word)}
    if unknown := used - names - {CONFIG, FLAGS, TRIAL_DIR, *["seed"] * seeded}:
        raise ValueError(f"the command has {{{min(unknown)}}}, and the space has {', '.join(sorted(names))}")
    if FLAGS in used - names and f"{{{FLAGS}}}" not in arguments:
        raise ValueError("{flags} stands for several arguments; write it by itself")
    if not (used - names) & {CONFIG, FLAGS}:
        for leaf in leaves:
            if not any(f"{leaf}.".startswith(f"{name}.") for name in used):
                raise ValueError(f"the command never gets {leaf}; add {{{leaf}}} or {{flags}} to it")
    try:
        if pattern is not None and not (found := re.compile(pattern)).groupindex and found.groups != 1:
            raise ValueError(
                r"metric_pattern needs one group around the number, like loss=(\S+), or named ones"
            )
    except re.error as error:
        raise ValueError(f"metric_pattern is not a regular expression: {error}") from None


def _leaves(name: str, entry: Any) -> Iterator[str]:
    """The dotted names that a config can have under an entry."""
    for option in entry if isinstance(entry, list) else [entry]:
        mapping = option[FIXED] if is_fixed(option) else None if is_range(option) else option
        if isinstance(mapping, dict) and mapping:
            for key, inner in mapping.items():
                yield from _leaves(f"{name}.{key}", inner)
        else:
            yield name
