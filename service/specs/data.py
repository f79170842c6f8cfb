"""The options of every run on a time series."""

from os import PathLike, fspath
from typing import Any

from pydantic import field_serializer, field_validator

from ..reading.options import ReadOptions
from ..text import without_credentials
from .base import RunSpec


class DataSpec(RunSpec, ReadOptions):
    data: Any
    """The file, as a path or a storage URI. In Python, a DataFrame too."""

    @field_validator("data")
    @classmethod
    def _file_or_table(cls, data: Any) -> Any:
        if isinstance(data, str | PathLike):
            return fspath(data)
        if not hasattr(data, "columns"):
            raise ValueError(f"give a path, a storage URI or a pandas DataFrame, not a {type(data).__name__}")
        return data

    @field_serializer("data", when_used="json")
    def _label(self, data: Any) -> str:
        """A run stores the series itself, so its spec only says where that came from."""
        return without_credentials(data) if isinstance(data, str) else "DataFrame"
