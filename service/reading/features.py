"""Which columns are real measurements."""

import math
import re

import numpy as np

from ...trainables.series import Segment
from .measurements import Measurements, UnreadableError
from .names import bare, is_flag, part_named
from .timeline import is_time_stamp

# Columns are judged on early rows only, so that held-out rows cannot change the inputs of a model.
EARLY_SHARE = 0.7
MAX_CHOSEN = 64
_BY_NAME = {
    "ids": r"(^| )(id|code|serial|sn|lat|lon|latitude|longitude)$|^(station|site)( no| number)?$"
    r"|station number$",
    "counters": r"^(|no|nr|row|record|rec|recno|record number|index|idx|unnamed \d+|seq|scan|sample)$",
    "parts of the time": r"^(decimal )?(year|date|time|timestamp|epoch|unix\w*|elapsed)( time\w*)?$"
    r"|^(weekday|day ?of ?week)$",
    "instrument health": r"\b(v?batt?v?|battery|bv|wiper|cable pwr|rssi)\b",
}


def reason_in_column(measurements: Measurements, name: str) -> str | None:
    """Why a column's name or cells show it to be no measurement."""
    if is_flag(name):
        return "flags"
    # The short names have other meanings: HR, Mn, SS, min.
    if part_named(name) and bare(name) not in ("min", "mm", "mn", "mo", "mi", "hr", "ss", "dd"):
        return "parts of the time"
    for reason, pattern in _BY_NAME.items():
        if re.search(pattern, bare(name)):
            return reason
    if not measurements.holds_numbers(name):
        return "not numbers" if measurements.table.sample(name) else "empty"
    try:
        measurements[name]
    except UnreadableError:
        return "not numbers"
    return "parts of the time" if is_time_stamp(measurements.table, name) else None


def early_rows(segments: tuple[Segment, ...], latest: float = 1.0) -> np.ndarray | slice:
    """Of the `latest` fraction of each series."""
    kept = [(end - math.ceil(latest * (end - start)), end) for _, start, end in segments]
    spans = [(start, min(end, start + max(3, int(EARLY_SHARE * (end - start))))) for start, end in kept]
    return slice(*spans[0]) if len(spans) == 1 else np.concatenate([np.arange(*span) for span in spans])


def reason_in_values(values: np.ndarray, target: np.ndarray | None = None) -> str | None:
    """Why these values, in order of time, are of no use beside the target's."""
    present = ~np.isnan(values)
    valid = values if present.all() else values[present]
    if not len(valid):
        return "empty"
    if target is not None and np.mean(present[~np.isnan(target)]) < 0.5:
        return "mostly empty"
    if valid.min() == valid.max():
        return "constant"
    if target is not None and np.all((values == target) | ~present):
        return "copies of the target"
    if len(valid) >= 10 and np.all((valid == 0) | (valid == 1)):
        return "flags"
    # Mostly zero is usual for rain or sales; mostly anything else is a setting.
    if (level := np.median(valid[:10_000])) and np.mean(valid == level) > 0.99:
        return "constant"
    changes = np.diff(valid[:10_000])
    usual = np.median(changes) if len(changes) else 0
    if len(valid) >= 4 and usual and np.mean(np.abs(changes - usual) <= 0.01 * abs(usual)) > 0.9:
        return "counters"
    return None
