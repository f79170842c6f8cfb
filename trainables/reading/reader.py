"""From a file or a DataFrame to a series on a regular grid."""

from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError
from ..series import Segment, Series
from .layout import DAY, Layout, Step
from .options import ReadOptions


def read_series(source: str | Path | pd.DataFrame, options: ReadOptions) -> Series:
    """Read a comma- or tab-separated table with one time column."""
    return _read(source, options, None)


def read_history(source: str | Path | pd.DataFrame, layout: Layout) -> Series:
    """Read new rows with the columns and step of an earlier series."""
    options = ReadOptions(target=layout.target, features=layout.features, known=layout.known, id=layout.id)
    return _read(source, options, layout)


def _read(source: str | Path | pd.DataFrame, options: ReadOptions, layout: Layout | None) -> Series:
    if isinstance(source, pd.DataFrame):
        frame = source.reset_index(names="time") if isinstance(source.index, pd.DatetimeIndex) else source
    elif not Path(source).is_file():
        raise InputError(f"There is no file {source}. Check the path.")
    else:
        tabs = "\t" in Path(source).read_text()[:9999]
        frame = pd.read_csv(source, sep="\t" if tabs else ",", comment="#", low_memory=False)
    time = next(name for name in frame if any(word in name.lower() for word in ("date", "time", "month")))
    frame = frame[frame[time] != "20d"] if frame[time].dtype == "str" else frame
    numbers = frame.drop(columns=time).apply(pd.to_numeric, errors="coerce")
    real = [name for name in numbers if numbers[name].nunique() > 2]
    target = options.target or real[0]
    features = options.features
    if features is None:
        features = tuple(name for name in real if name not in (target, options.id, *options.known))
    names = [target, *features, *options.known]
    if absent := [name for name in names if name not in numbers]:
        raise InputError(f"There is no column {absent[0]!r}. The columns are {', '.join(frame)}.")
    numbers = numbers[names].set_index(pd.to_datetime(frame[time]).dt.as_unit("us"))
    groups = numbers.groupby(frame[options.id].to_numpy()) if options.id else [(None, numbers)]
    parts, segments, start = [], [], 0
    for name, part in groups:
        part = part.groupby(level=0).mean()
        part = part if layout else part.loc[part[target].first_valid_index() : part[target].last_valid_index()]
        gap = int(np.median(np.diff(part.index.asi8)))
        step = layout.step if layout else Step(count=1, unit="month") if gap > 27 * DAY else Step(count=gap)
        parts.append(part.asfreq("MS" if step.unit == "month" else f"{step.count}us"))
        segments.append(Segment(name, start, start := start + len(parts[-1])))
    whole = pd.concat(parts)
    layout = layout or Layout(
        target=target, features=features, known=options.known, id=options.id, time=(time,), step=step
    )
    return Series(whole.to_numpy(dtype=float), whole.index.to_numpy(), tuple(segments), layout)
