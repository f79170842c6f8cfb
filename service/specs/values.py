"""The values of a config, stored as JSON and read back as they were written."""

import hashlib
import math
import re
from collections.abc import Iterator
from typing import Any, Self

# A label quotes no more of its object than this.
_LABEL_LENGTH = 60


class Opaque(str):
    """The label that stands for a Python object everywhere but in a worker, which alone unpickles it."""

    value: Any

    @classmethod
    def of(cls, value: Any, label: str | None = None) -> Self:
        labelled = cls(label or _label(value))
        labelled.value = value
        return labelled


def pickled(value: Any) -> bytes:
    from ray import cloudpickle

    try:
        return cloudpickle.dumps(value)  # pyright: ignore[reportPrivateImportUsage]
    except Exception as error:
        raise ValueError(
            f"it cannot be sent to workers ({error}); open files, locks and connections inside the function"
        ) from error


def _label(value: Any) -> str:
    name = getattr(value, "__qualname__", "<")
    if "<" not in name and not hasattr(value, "__self__"):
        return f"<{value.__module__}.{name}>"
    # Different objects can look alike, so a hash tells them apart.
    shown = re.sub(r"\s+", " ", re.sub(r" at 0x\w+|[<>]", "", repr(value)))[:_LABEL_LENGTH]
    return f"<{shown} #{hashlib.sha256(pickled(value)).hexdigest()[:6]}>"


def plain(value: Any) -> Any:
    """With NumPy's scalars as Python's, and every object that is not plain data as an `Opaque`."""
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    if type(value).__module__ == "numpy" and getattr(value, "ndim", 1) == 0 and value.dtype.kind in "biufU":
        return value.item()
    return value if value is None or type(value) in (bool, int, float, str, Opaque) else Opaque.of(value)


def opaques(value: Any) -> Iterator[Opaque]:
    if isinstance(value, Opaque):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from opaques(item)


def pack(value: Any) -> Any:
    """What JSON would change becomes an object with one key: "$float", "$tuple" or "$dict"."""
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if isinstance(value, list | tuple):
        items = list(map(pack, value))
        return items if isinstance(value, list) else {"$tuple": items}
    if not isinstance(value, dict):
        return value
    if all(isinstance(key, str) and key not in _UNPACKERS for key in value):
        return {key: pack(item) for key, item in value.items()}
    return {"$dict": [[pack(key), pack(item)] for key, item in value.items()]}


_UNPACKERS = {"$float": float, "$tuple": tuple, "$dict": dict}


def unpack(value: Any) -> Any:
    if type(value) is list:
        return list(map(unpack, value))
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and (tag := next(iter(value))) in _UNPACKERS:
        return _UNPACKERS[tag](unpack(value[tag]))
    return {key: unpack(item) for key, item in value.items()}
