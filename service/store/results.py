"""A run's result, with the model and other files that belong to it.

One document holds the result and names its files, so writing it replaces them all in one step. Every path
has its attempt's number, so a write that outlasts its lease cannot land on a later attempt's.
"""

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from .files import Files


@dataclass(frozen=True)
class StoredResult:
    result: dict[str, Any] = field(default_factory=dict)
    # By name, each file's path inside the run.
    files: dict[str, str] = field(default_factory=dict)


_STORED = TypeAdapter(StoredResult)


def read_result(files: Files, run: str) -> StoredResult:
    if documents := files.numbered(f"{run}/results"):
        return files.read_json(f"{run}/results/{documents[-1]}", _STORED.validate_python) or StoredResult()
    # Format 1 had one place for each.
    outputs = {"model.npz", "model.keras", "report.json"}.intersection(files.names(f"{run}/files"))
    return StoredResult(
        files.read_json(f"{run}/summary.json") or {}, {name: f"files/{name}" for name in outputs}
    )
