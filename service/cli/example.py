"""`evotune example`."""

import tempfile
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from ...trainables.errors import InputError
from ..examples import write_example


def example(
    name: Annotated[
        Literal["oxygen", "weather"],
        Parameter(help="Simulated dissolved oxygen, or NOAA's daily weather in Seattle."),
    ],
    file: Annotated[Path | None, Parameter(help="Where to write it. By default, NAME.csv.")] = None,
    /,
) -> None:
    path = file or Path(f"{name}.csv")
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch) / path.name
        write_example(name, draft)
        content = draft.read_bytes()
    if path.exists() and path.read_bytes() != content:
        raise InputError(f"{path} exists and holds something else. Name another file.")
    path.write_bytes(content)
    print(path)
