"""The commands that start a run. Each one's options are the fields of its kind's spec."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import Group, Parameter
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from ...trainables.errors import InputError
from ..experiments.kinds import KINDS, Kind
from ..reading.options import ReadOptions
from ..specs.base import RunSpec
from . import BEGAN
from .following import see_through
from .options import HERE, Detach, Json, Place

_POSITIONAL = {"data": "FILE", "function": "FUNCTION"}
_GROUPS = {title: Group(title, sort_key=i) for i, title in enumerate(("Input", "Data", "Method", "Run"))}
_SPELLINGS = {"features": "--feature"}
_SpecFile = Annotated[
    Path | None, Parameter(help="A YAML or JSON file of these options. Options override it.")
]


def __getattr__(name: str) -> Callable[..., None]:
    if name not in KINDS:
        raise AttributeError(name)
    return _command(KINDS[name])


def _command(kind: Kind) -> Callable[..., None]:
    model = kind.spec()
    fields = {name: field for name, field in model.model_fields.items() if name != "kind"}

    def command(
        *source: str | None,
        spec: _SpecFile = None,
        detach: Detach = False,
        json: Json = False,
        place: Place = HERE,
        **options: Any,
    ) -> None:
        options |= dict(zip((name for name in _POSITIONAL if name in fields), source, strict=False))
        values = _read_spec_file(spec) if spec else {}
        for name, value in options.items():
            if value is not None and _shape(fields[name]) is dict:
                value = _parse_yaml(value, _flag(name))
            elif value is not None and name == "points_to_evaluate":
                value = [_parse_yaml(point, _flag(name)) for point in value]
            if value is not None:
                values[name] = value
        run = place.client().submit(_validated(model, values), began=BEGAN)
        see_through(run, place, detach, json)

    own = [p for p in inspect.signature(command).parameters.values() if p.kind is p.KEYWORD_ONLY]
    derived = sorted((_parameter(name, field) for name, field in fields.items()), key=lambda p: p.kind)
    command.__signature__ = inspect.Signature([*derived, *own])  # pyright: ignore[reportFunctionMemberAccess]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*derived, *own)}
    command.__doc__ = kind.purpose
    return command


def _flag(name: str) -> str:
    return _POSITIONAL.get(name) or _SPELLINGS.get(name) or f"--{name.replace('_', '-')}"


def _types(annotation: Any) -> Iterator[Any]:
    yield annotation
    if get_origin(annotation) not in (Literal, dict):
        for argument in get_args(annotation):
            yield from _types(argument)


def _shape(field: FieldInfo) -> type:
    """How a field is typed at the command line. Values stay text, for the spec to convert and check."""
    for annotation in _types(field.annotation):
        origin = get_origin(annotation) or annotation
        if origin is dict or (isinstance(origin, type) and issubclass(origin, BaseModel)):
            return dict
        if origin in (tuple, list):
            return list
    return bool if bool in _types(field.annotation) else str


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    shape, text = _shape(field), field.description or ""
    if choices := [str(c) for t in _types(field.annotation) if get_origin(t) is Literal for c in get_args(t)]:
        text += f" [choices: {', '.join(dict.fromkeys(choices))}]"
    if shape is list:
        text += " [repeatable]"
    if shape is not bool and not field.is_required() and isinstance(field.default, str | int | float):
        text += f" [default: {field.default}]"
    title = (
        "Run" if name in RunSpec.model_fields else "Data" if name in ReadOptions.model_fields else "Method"
    )
    settings = Parameter(
        name=_flag(name),
        help=text,
        group=_GROUPS["Input" if name in _POSITIONAL else title],
        metavar=_flag(name) if name in _POSITIONAL else "VALUE",
        negative=None if shape is bool and field.default else (),
        json_list=False,
        # A field that is usually one word would swallow the FUNCTION after it.
        consume_multiple=shape is list and not isinstance(field.default, str),
    )
    typed = {list: list[str], bool: bool}.get(shape, str)
    kind = inspect.Parameter.POSITIONAL_ONLY if name in _POSITIONAL else inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=None, annotation=Annotated[typed | None, settings])


def _parse_yaml(text: str | Path, origin: str) -> dict[str, Any]:
    # YAML 1.2, which holds all of JSON and reads 1e-3 as a number.
    from ruamel.yaml import YAML, YAMLError

    try:
        document = YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        raise InputError(f"{origin} is not valid YAML or JSON: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{origin} must hold names and their values, like {{x: 1, y: 2}}.")
    return document


def _read_spec_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no spec file {path}. Check its path.")
    fields = {flag.lstrip("-"): name for name, flag in _SPELLINGS.items()}
    return {
        fields.get(key, str(key).replace("-", "_")): value.isoformat()
        if hasattr(value, "isoformat")
        else value
        for key, value in _parse_yaml(path, str(path)).items()
    }


def _validated(model: type[RunSpec], values: dict[str, Any]) -> RunSpec:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = {}
        for problem in error.errors():
            name, text = str(problem["loc"][0]) if problem["loc"] else "", problem["msg"]
            if problem["type"] == "extra_forbidden":
                text = f"{'.'.join(map(str, problem['loc']))} is not an option; --help lists them"
            elif problem["type"] == "missing":
                text = f"{_flag(name)} is required; give it here or in the --spec file"
            elif problem["type"] == "value_error":
                text = (f"{_flag(name)}: " if name else "") + text.removeprefix("Value error, ")
            else:
                text = f"{_flag(name)} cannot be {problem['input']!r}: {text[0].lower()}{text[1:]}"
            problems.setdefault(name, f"{text}.")
        raise InputError("\n".join(problems.values())) from None
