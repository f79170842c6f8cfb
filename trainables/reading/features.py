"""Which columns are real measurements."""

import re

import numpy as np

from ..series import Segment
from .names import bare, is_flag
from .timeline import part_named

# Columns are judged on early rows only, so that held-out rows cannot change the inputs of a model.
EARLY_SHARE = 0.7
MAX_CHOSEN = 64
_BY_NAME = {
    "ids": r"(^| )(id|code|serial|sn|lat|lon|latitude|longitude)$|^(station|site)( no| number)?$|station number$",
    "counters": r"^(|no|nr|row|record|rec|recno|record number|index|idx|unnamed \d+|seq|sequence|scan|sample)$",
    "parts of the time": r"^(date|time|timestamp|epoch|unix\w*|elapsed|weekday|day of week|dayofweek)( time\w*)?$",
    "instrument health": r"\b(v?batt?v?|battery|bv|wiper|cable pwr|rssi)\b",
}


def reason_in_name(name: str) -> str | None:
    """Why a column of this name is no measurement, if the name says so."""
    if is_flag(name):
        return "flags"
    if part_named(name) and bare(name) not in ("min", "mm"):
        return "parts of the time"
    return next((reason for reason, pattern in _BY_NAME.items() if re.search(pattern, bare(name))), None)


def early_rows(segments: tuple[Segment, ...]) -> np.ndarray:
    early = np.zeros(segments[-1].stop, dtype=bool)
    for _, start, stop in segments:
        early[start : start + max(3, int(EARLY_SHARE * (stop - start)))] = True
    return early


def reason_in_values(values: np.ndarray, target: np.ndarray | None = None) -> str | None:
    """Why these values, in order of time, are of no use beside the target's."""
    present = ~np.isnan(values)
    valid = values[present]
    if not len(valid):
        return "empty"
    if target is not None and np.mean(present[~np.isnan(target)]) < 0.5:
        return "mostly empty"
    if valid.min() == valid.max():
        return "constant"
    if target is not None and np.array_equal(values, target, equal_nan=True):
        return "copies of the target"
    if len(valid) >= 10 and np.all((valid == 0) | (valid == 1)):
        return "flags"
    # Mostly zero is usual for rain or sales; mostly anything else is a setting.
    if (level := np.median(valid[:10_000])) and np.mean(valid == level) > 0.99:
        return "constant"
    changes = np.diff(valid)
    usual = np.median(changes[:10_000])
    if len(valid) >= 4 and usual and np.mean(np.abs(changes - usual) <= 1e-6 * abs(usual)) > 0.9:
        return "counters"
    return None
