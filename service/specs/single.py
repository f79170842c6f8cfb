"""The options of runs that take one series, and only its latest rows."""

from .data import DataSpec


class SingleSeriesSpec(DataSpec):
    series: str | None = None
    """In a file that stacks several series, the one to use: a value of the id column."""
