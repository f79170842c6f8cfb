"""What the experiments on one series have in common."""

from dataclasses import replace

from ...trainables.errors import InputError
from ...trainables.reading.options import ReadOptions
from ...trainables.reading.reader import read_series
from ...trainables.reading.table import listed
from ...trainables.series import Segment, Series
from ..specs.single import SingleSeriesSpec

SERIES_FILE = "series.npz"
REPORT_FILE = "report.json"


def read_single(spec: SingleSeriesSpec, options: ReadOptions, rows: int) -> Series:
    """The latest `rows` of the series that the spec names."""
    whole = read_series(spec.data, options)
    if spec.series is not None and not whole.layout.id:
        raise InputError("--series picks from a file that stacks several. Name their column with --id.")
    matching = [segment for segment in whole.segments if spec.series in (None, segment.id)]
    if len(matching) != 1:
        names = listed([str(segment.id) for segment in whole.segments])
        raise InputError(f"This run takes one series. Choose it with --series, from {names}.")
    name, first, stop = matching[0]
    start, notes = max(first, stop - rows), whole.notes
    if start > first:
        notes += (f"Used the latest {rows:,} of {stop - first:,} rows; --rows changes that.",)
    segments = (Segment(name, 0, stop - start),)
    return replace(
        whole, values=whole.values[start:stop], times=whole.times[start:stop], segments=segments, notes=notes
    )
