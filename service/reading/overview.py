"""What the reader understood of a file, as plain data."""

from contextlib import suppress
from typing import Any

import numpy as np

from ...trainables.errors import InputError
from ...trainables.layout import iso
from ...trainables.series import Series
from .options import ReadOptions
from .reader import Reading
from .source import Source


def overview(source: Source, options: ReadOptions) -> dict[str, Any]:
    """Counts and means are over the rows as written; `grid` is the series after its repairs.

    With no target among several measurements, the grid is that of the fullest one.
    """
    reading = Reading.of(source, options)
    measured = [] if options.target else reading.measured()
    counts = {name: np.isfinite(reading.measurements[name].values).sum() for name in measured}
    stand_in = max(counts, key=counts.__getitem__) if len(counts) > 1 else None
    series = reading.series(stand_in)
    layout, times = series.layout, reading.times
    columns = [_column(reading, series, name, targeted=not stand_in) for name in reading.table.columns]
    dated = layout.step is not None
    notes = [note for note in series.notes if not (stand_in and note.startswith("Features: "))]
    return {
        "rows": len(reading.rows),
        "start": iso(reading.written.min()) if dated else None,
        "end": iso(reading.written.max()) if dated else None,
        "time": times and {"columns": list(times.columns), "format": times.format},
        "step": str(layout.step) if dated else None,
        "step_seconds": layout.step_seconds,
        "repeats": reading.repeats,
        "grid": _grid(series),
        "series": [segment.id for segment in series.segments] if layout.id else None,
        "target": next((column for column in columns if column["role"] == "target"), None),
        "features": None if stand_in else list(layout.features),
        "columns": columns,
        "separator": reading.table.separator,
        "sheet": reading.table.sheet,
        "notes": notes,
    }


def _grid(series: Series) -> dict[str, Any]:
    missing = np.isnan(series.values[:, 0])
    edges = np.flatnonzero(np.diff(missing, prepend=False, append=False))
    starts, lengths = edges[::2], edges[1::2] - edges[::2]
    show = iso if series.layout.step else int
    longest = np.argsort(-lengths, kind="stable")[:3]
    gaps = [{"start": show(series.times[starts[at]]), "rows": int(lengths[at])} for at in longest]
    return {
        "rows": len(missing),
        "start": show(series.times.min()),
        "end": show(series.times.max()),
        "missing": int(missing.sum()),
        "gaps": len(starts),
        "longest_gaps": gaps,
    }


def _column(reading: Reading, series: Series, name: str, targeted: bool) -> dict[str, Any]:
    layout, measurements = series.layout, reading.measurements
    roles = dict.fromkeys(layout.time, "time") | {layout.id: "id"}
    roles |= dict.fromkeys(layout.known_in_file, "known")
    roles |= dict.fromkeys(layout.features, "feature" if targeted else "measurement")
    roles[layout.target] = "target" if targeted else "measurement"
    reason = None if name in roles else reading.left_out.get(name, "not chosen")
    about: dict[str, Any] = {"name": name, "role": roles.get(name, "unused"), "reason": reason}
    about |= dict.fromkeys(("unit", "valid", "mean", "min", "max"))
    # A column that is not used need not be readable.
    with suppress(InputError):
        if name in layout.columns or (name not in roles and measurements.holds_numbers(name)):
            values = measurements[name].values[~np.isnan(measurements[name].values)]
            about |= {"unit": measurements.unit(name), "valid": len(values)}
            about |= {key: float(getattr(values, key)()) for key in ("mean", "min", "max") if len(values)}
    return about
