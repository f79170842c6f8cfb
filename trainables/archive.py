"""Arrays with a JSON header as bytes: a plain npz file, with no pickle in it."""

import io
import json
from typing import Any

import numpy as np


def pack(header: dict[str, Any], arrays: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(
        buffer, header=np.frombuffer(json.dumps(header).encode(), np.uint8), allow_pickle=False, **arrays
    )
    return buffer.getvalue()


def unpack(content: bytes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
    return json.loads(arrays.pop("header").tobytes()), arrays
