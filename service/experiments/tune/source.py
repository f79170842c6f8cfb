"""Collects the user's code for a run, without running any of it."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from ....trainables.errors import InputError

# The code is held in the memory of the client, the driver and every worker.
MOST_BYTES = 2**30


def importable(reference: str) -> str:
    """How a worker names it, with the collected files on its path."""
    place, _, name = reference.rpartition(":")
    return f"{Path(place).stem}:{name}" if place.endswith(".py") else reference


def collect(references: Sequence[str], include: Sequence[str]) -> dict[str, bytes]:
    """The named files, the modules beside them that they import, and `include`, by relative path."""
    named = [reference.rpartition(":")[::2] for reference in references]
    folders = {Path(place).absolute().parent if place.endswith(".py") else None for place, _ in named} - {
        None
    }
    if len(folders) > 1:
        raise InputError("The builder and the dataset are in different folders. Put their files in one.")
    root = folders.pop() if folders else None
    root = root or Path.cwd()
    pending: list[Path] = []
    for place, name in named:
        if place.endswith(".py"):
            _check_defines(Path(place), name)
            pending.append(Path(place).absolute())
        else:
            pending += _local_module(root, place)
    found: set[Path] = set()
    while pending:
        if (file := pending.pop()) not in found:
            found.add(file)
            pending += [path for module in _imports(file) for path in _local_module(root, module)]
    for name in include:
        found.update(_included(root, name))
    if (size := sum(file.stat().st_size for file in found)) > MOST_BYTES:
        raise InputError(
            f"The code and its included files hold {size / 2**30:.1f} GiB, and the limit is 1 GiB. "
            "Put large data on storage that the workers can reach, and read it from there."
        )
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in found}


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


def _local_module(root: Path, module: str) -> list[Path]:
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
