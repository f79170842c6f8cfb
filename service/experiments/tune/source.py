"""Collects the user's code for a run, without running any of it."""

import ast
import inspect
import os
import pickletools
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....trainables.errors import InputError
from ...specs.values import Opaque, opaques, pickled
from .commands import split
from .spec import TuneSpec

# The code is held in the memory of the client, the driver and every worker.
MAX_BYTES = 2**30
_SCRIPTS = {".py", ".sh", ".r", ".jl", ".js", ".mjs", ".rb", ".pl", ".lua"}
# Where a command's script lies in a run if it is not under the current folder.
_OUTSIDE = "_script"


@dataclass(frozen=True)
class Source:
    # By path, relative to the folder that the code runs in.
    files: dict[str, bytes]
    # A pickled dict of the objects that labels stand for, or nothing.
    objects: bytes
    # As a worker names them: the function; the builder and the dataset; or the command's arguments.
    entry: list[str]


def importable(reference: str) -> str:
    """How a worker names it, with the collected files on its path."""
    place, _, name = reference.rpartition(":")
    return f"{Path(place).name}:{name}" if place.endswith(".py") else reference


def collect(spec: TuneSpec) -> Source:
    """What the spec names, the user's modules that this imports, and `include`."""
    callables = [_storable(name) for name in (spec.function, spec.builder, spec.dataset) if name]
    if lost := [name for name in callables if name.startswith("<") and not isinstance(name, Opaque)]:
        raise InputError(f"{lost[0]} only stands for a Python object. Pass that object itself.")
    named = [name.rpartition(":")[::2] for name in callables if not isinstance(name, Opaque)]
    root, files = _root(callables), {}
    for place, name in named:
        if place.endswith(".py"):
            _check_defines(Path(place), name)
        files |= _with_imports(
            root, [Path(place).absolute()] if place.endswith(".py") else _module(root, place)
        )
    labelled = {label: label.value for label in opaques([callables, spec.space, spec.points_to_evaluate])}
    try:
        objects = pickled({str(label): value for label, value in labelled.items()}) if labelled else b""
    except ValueError as error:
        raise InputError(f"{next(iter(labelled))}: {error}.") from None
    for folder, module in _pickled_modules(objects, root):
        with suppress(InputError):  # A string that only looks like a module may name any file.
            files |= _with_imports(folder, _module(folder, module))
    entry = _command(spec.command, files) if spec.command else list(map(importable, callables))
    if spec.function and spec.epochs and not objects and files:
        _check_has_rounds(list(files.values()))
    for name in spec.include:
        files |= {file.relative_to(root).as_posix(): file for file in _included(root, name)}
    if (size := len(objects) + sum(file.stat().st_size for file in files.values())) > MAX_BYTES:
        raise InputError(
            f"The code and its included files hold {size / 2**30:.1f} GiB, and the limit is 1 GiB. "
            "Put large data on storage that the workers can reach, and read it from there."
        )
    return Source({name: file.read_bytes() for name, file in files.items()}, objects, entry)


def _file_of(name: str) -> Path | None:
    """Of a "file.py:name", or of a function that stands in a file of its own, outside any package."""
    if not isinstance(name, Opaque):
        return Path(place).absolute() if (place := name.rpartition(":")[0]).endswith(".py") else None
    module = inspect.getmodule(name.value) if inspect.isfunction(name.value) else None
    alone = module and not module.__package__ and _is_users(module)
    return Path(str(module.__file__)).absolute() if module and alone else None


def _storable(name: str) -> str:
    """A script's function is read from its file if a pickle would lose `__file__`, or cannot be made."""
    if not (isinstance(name, Opaque) and (file := _file_of(name)) and name.value.__module__ == "__main__"):
        return name
    text, function = file.read_text(errors="replace"), name.value
    if "__main__" not in text or function.__globals__.get(function.__qualname__) is not function:
        return name
    with suppress(ValueError):
        if "__file__" not in text and pickled(function):
            return name
    return f"{file}:{function.__name__}"


def _root(callables: list[str]) -> Path:
    """The folder that the code runs in a copy of."""
    folders = {file.parent for file in map(_file_of, callables) if file}
    if len(folders) > 1:
        raise InputError("The builder and the dataset are in different folders. Put their files in one.")
    return folders.pop() if folders else Path.cwd()


def _is_users(module: Any) -> bool:
    file = Path(getattr(module, "__file__", None) or "")
    installed = {"site-packages", "dist-packages"}.intersection(file.parts)
    return file.suffix == ".py" and not (installed or file.is_relative_to(sysconfig.get_path("stdlib")))


def _pickled_modules(objects: bytes, root: Path) -> Iterator[tuple[Path, str]]:
    """The user's modules that a pickle names, each with the folder that it is imported from."""
    texts = {text for code, text, _ in pickletools.genops(objects or b".") if code.name == "SHORT_BINUNICODE"}
    nearby = {path.stem for path in root.iterdir()} if objects else set()
    for name in sorted(map(str, texts)):
        module, top = sys.modules.get(name), name.partition(".")[0]
        if top in ("__main__", "evotune"):
            continue
        if module and _is_users(module):
            file = Path(str(module.__file__)).absolute()
            yield file.parents[min(name.count(".") + (file.stem == "__init__"), len(file.parents) - 1)], name
        elif not module and top in nearby and ((root / f"{top}.py").is_file() or _is_package(root / top)):
            yield root, name  # The function may import it when it is called.


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _command(command: str, files: dict[str, Path]) -> list[str]:
    """Adds the files that the arguments name, and gives the arguments as they are inside the run."""
    root, arguments = Path.cwd(), split(command)
    for place, argument in enumerate(arguments):
        flag, equals, text = argument.rpartition("=") if argument.startswith("-") else ("", "", argument)
        if place and arguments[place - 1] == "-m" and all(map(str.isidentifier, text.split("."))):
            files |= _with_imports(root, _module(root, text))
        file = Path(os.path.normpath(root / text))
        first = not (files or flag) and "{" not in text and not re.search(r"\s", text)
        script = first and file.suffix.lower() in _SCRIPTS and (place < 2 or os.path.isfile(file))  # noqa: PTH113
        if not os.path.isfile(file) or (place == 0 and "/" not in text):  # noqa: PTH113  Path raises on long names.
            if script and not Path(text).is_absolute() and (place or "/" in text):
                raise InputError(f"The command's script {text} is not in {root}. Check its path.")
            continue
        if not (script or not Path(text).is_absolute()):
            continue  # Every node is expected to have it.
        if not (inside := file.is_relative_to(root)) and not script:
            raise InputError(f"{text} is outside {root}. Move or link it there, or give its absolute path.")
        folder = file.parent.relative_to(root) if inside else Path(_OUTSIDE)
        found = _with_imports(file.parent, [file]) if file.suffix == ".py" else {file.name: file}
        files |= {(folder / name).as_posix(): path for name, path in found.items()}
        if not inside or Path(text).is_absolute():
            arguments[place] = f"{flag}{equals}./{(folder / file.name).as_posix()}"
    return arguments


def _check_has_rounds(files: list[Path]) -> None:
    if not any(re.search(rb"(?i)yield|report|\bray\b", file.read_bytes()) for file in files):
        raise InputError(
            "--epochs counts the rounds that a function yields or reports, and this one only returns. "
            "Drop --epochs, or yield the metrics after each epoch."
        )


def _with_imports(root: Path, pending: list[Path]) -> dict[str, Path]:
    found: set[Path] = set()
    while pending:
        if (file := pending.pop()) not in found:
            found.add(file)
            pending += [path for module in _imports(file) for path in _module(root, module)]
    return {file.relative_to(root).as_posix(): file for file in found}


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes(), str(file))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check its path.") from None
    except SyntaxError as error:
        raise InputError(f"{file} has a syntax error on line {error.lineno}: {error.msg}.") from None


def _check_defines(file: Path, name: str) -> None:
    nodes = list(ast.walk(_parse(file)))
    if "." in file.stem:
        raise InputError(f"Python cannot import {file.name}. Rename it without the extra dot.")
    functions = [node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    others = [node.asname or node.name for node in nodes if isinstance(node, ast.alias)]
    others += [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    if name not in functions + others and "*" not in others:
        raise InputError(f"{file} defines no {name}. Its functions are: {', '.join(functions) or 'none'}.")


def _imports(file: Path) -> Iterator[str]:
    for node in ast.walk(_parse(file)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def _module(root: Path, module: str) -> list[Path]:
    """A module's file, or all of its package; nothing if it is not the user's."""
    top = root / module.partition(".")[0]
    return [top.with_suffix(".py")] if top.with_suffix(".py").is_file() else list(top.glob("**/*.py"))


def _included(root: Path, name: str) -> list[Path]:
    path = next((place for place in (root / name, Path(name).absolute()) if place.exists()), None)
    if path is None:
        raise InputError(f"There is no {name} to include in {root}. Check its path.")
    if ".." in path.parts[len(root.parts) :] or not path.is_relative_to(root):
        raise InputError(f"{name} is outside the code's folder, {root}. Move or link it there.")
    return [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
