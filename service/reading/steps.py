"""The step of a series, and where on the clock its grid lies."""

import re

import numpy as np

from ...trainables.errors import InputError
from ...trainables.layout import DAY, DURATIONS, HOUR, MEAN_MONTH, MINUTE, SECOND, Step
from .table import spread

_SAMPLE = 200_000
_ROUND_UNITS = (DAY, HOUR, 5 * MINUTE, MINUTE, 5 * SECOND, SECOND, 100_000, 10_000, 1000, 100, 10, 1)
_MONTHS = {"month": 1, "mo": 1, "quarter": 3, "year": 12, "y": 12}
_SHORT = {"w": "week", "d": "day", "h": "hour", "hr": "hour", "m": "minute", "min": "minute", "s": "second"}
_SHORT |= {"sec": "second", "ms": "millisecond"}


def parse_step(text: str) -> Step:
    found = re.fullmatch(r"\s*(\d{1,6}(?:\.\d+)?)?\s*([A-Za-z]+)\s*", text)
    # A capital M is a month to some and a minute to others.
    if found and found[2] not in ("M", "MS"):
        count, unit = float(found[1] or 1), found[2].lower()
        unit = _SHORT.get(unit, unit.removesuffix("s"))
        if unit in DURATIONS and 1 <= count * DURATIONS[unit] <= 36500 * DAY:
            return Step(count=round(count * DURATIONS[unit]))
        if unit in _MONTHS and count.is_integer() and 1 <= count <= 100:
            return Step(count=int(count) * _MONTHS[unit], unit="month")
        if unit == "weekday" and count == 1:
            return Step(count=1, unit="weekday")
    raise InputError(f"--step {text!r} is not a step. Write it like 30s, 15min, 1h, 1d, 1weekday or 1month.")


def _rounded(value: float, slack: float) -> int:
    """The roundest duration within `slack` of `value`."""
    nearest = (round(value / unit) * unit for unit in _ROUND_UNITS)
    return next((each for each in nearest if abs(each - value) <= slack), round(value))


def _is_irregular(gaps: np.ndarray, length: float) -> bool:
    """Readings that come when something happens, or faster than the step: neither is jitter."""
    return len(gaps) >= 10 and bool(np.mean(gaps < length / 2) > 0.2)


def _usual(gaps: np.ndarray) -> int:
    """The most common gap, allowing for jitter."""
    ordered = np.sort(gaps)
    guesses = np.unique(spread(ordered, 50))
    support = np.searchsorted(ordered, guesses * 1.2, "right") - np.searchsorted(ordered, guesses * 0.8)
    guess = guesses[np.argmax(support)]

    def around(gap: float | np.floating) -> np.ndarray:
        return ordered[(ordered > 0.55 * gap) & (ordered < 1.45 * gap)]

    near = around(np.median(around(guess)))
    guess = near[len(near) // 2]
    if np.mean(near == guess) > 0.6:
        # A spreadsheet's times may be filled with a rounded share of a day, such as 0.0416666 for an hour.
        minutes = round(guess / MINUTE) * MINUTE
        return minutes if guess % SECOND and abs(guess - minutes) < 0.002 * guess else int(guess)
    if _is_irregular(ordered, guess):
        return max(1, _rounded(ordered[: int(0.99 * len(ordered))].mean(), 0.3 * guess))
    return max(1, _rounded(near.mean(), 0.02 * guess + 2 * near.std() / np.sqrt(len(near))))


def _coarser_part(gaps: np.ndarray, usual: int) -> int | None:
    """A longer step that the logger kept for a good part of the time, or had settled on at the end."""
    longer = gaps > int(1.45 * usual)
    if not longer.any():
        return None
    steady = np.abs(np.diff(gaps)) < 0.1 * gaps[1:]
    # Three equal gaps in a row, unless dropouts are so common that this happens by chance.
    kept = np.flatnonzero(steady[1:] & steady[:-1] & longer[1:-1]) + 1
    if len(kept) < 8:
        return None
    coarse = _usual(gaps[kept])
    alike = np.abs(gaps - coarse) < 0.1 * coarse
    if alike[kept].sum() < 0.7 * alike.sum():
        return None
    share = gaps[alike].sum() / gaps[gaps < 1.1 * coarse].sum()
    return coarse if share >= (0.1 if alike[-8:].mean() > 0.7 else 0.25) else None


def find_step(ticks: np.ndarray, gaps: np.ndarray, dated: bool, notes: list[str]) -> Step:
    """`gaps` are the positive distances between neighbouring `ticks` of the same series."""
    usual = _usual(spread(gaps, _SAMPLE))
    step = _on_calendar(usual, ticks, gaps) if dated else Step(count=usual)
    while coarse := _coarser_part(gaps, usual):
        finer, usual = step, coarse
        step = _on_calendar(usual, ticks, gaps) if dated else Step(count=usual)
        notes.append(f"The step changes between {finer} and {step}; took the longer. --step sets another.")
    return step


def _on_calendar(usual: int, ticks: np.ndarray, gaps: np.ndarray) -> Step:
    months = round(usual / MEAN_MONTH)
    if months and abs(usual - months * MEAN_MONTH) < 3 * DAY:
        near = gaps[np.abs(gaps - usual) < 4 * DAY]
        # Every 28 or 30 days exactly is not a calendar month.
        if len(near) < 5 or np.mean(near == usual) < 0.9 or months >= 12 > usual // DAY - 354 > 10:
            return fit_month_end(Step(count=months, unit="month"), ticks)
    if usual == DAY and len(ticks) >= 10:
        weekdays = np.bincount((ticks // DAY + 3) % 7, minlength=7)
        worked = weekdays > 0.1 * weekdays.max()
        if 3 <= worked.sum() < 7 and weekdays.max() >= (2 if list(worked) == [1] * 5 + [0] * 2 else 4):
            return Step(count=1, unit="weekday", weekmask="".join(str(int(day)) for day in worked))
    return Step(count=usual)


def fit_month_end(step: Step, ticks: np.ndarray) -> Step:
    """Say of a step in months whether these times mark the ends of months, and keep to working days."""
    if step.unit != "month":
        return step
    days = (ticks // DAY).view("datetime64[D]")
    months = days.astype("datetime64[M]")
    first, last = months.astype(days.dtype), (months + 1).astype(days.dtype) - 1
    for month_end, edges in ((True, last), (False, first)):
        roll = "backward" if month_end else "forward"
        # Public holidays move a few more.
        working = np.is_busday(days).all() and np.mean(days == np.busday_offset(edges, 0, roll=roll)) > 0.7
        if working and (step.business or not np.is_busday(edges).all()):
            return step.model_copy(update={"month_end": month_end, "business": True})
    return step.model_copy(update={"month_end": bool(np.mean(days == last) > 0.5), "business": False})


def find_tolerance(gaps: np.ndarray, length: int) -> int:
    """How long after its grid time a reading may be stamped and still be that time's reading."""
    gaps = spread(gaps, _SAMPLE)
    errors = np.abs(gaps - length)
    errors = errors[errors < length / 2]
    jittery = len(errors) >= 10 and not _is_irregular(gaps[gaps > 0], length)
    jitter = np.sort(errors)[int(0.8 * len(errors))] if jittery else 0
    return int(min(max(2 * jitter, 0.1 * length), 0.45 * length))


def find_phase(even: np.ndarray, length: int) -> int:
    """Where within a step most readings fall: 37 s for a logger that stamps 12:00:37, 12:15:37 and so on."""
    # The latest readings, in one piece: a stride could beat against the step.
    within = even[-_SAMPLE:] % length
    # Times that creep one way, as a spreadsheet's rounded hours do, began at a round time nearby.
    drift = (np.diff(within) + length // 2) % length - length // 2
    one_way = drift.any() and not drift.min() < 0 < drift.max()
    if one_way and np.abs(drift).max() <= min(SECOND, 0.002 * length):
        return _rounded(within[0], 0.02 * min(length, HOUR)) % length
    phases, counts = np.unique(within, return_counts=True)
    if counts.max() > len(within) / 2:
        return int(phases[np.argmax(counts)])
    if counts.max() <= 2 and _is_irregular(np.diff(even[-_SAMPLE:]), length):
        return 0
    if len(even) > 1 and np.median(np.diff(even[-_SAMPLE:])) < 0.6 * length:
        # Readings finer than the grid: of the equally common phases, the earliest.
        return int(phases[np.argmax(counts >= 0.9 * counts.max() - 1)])
    angle = np.angle(np.exp(2j * np.pi * within / length).mean())
    centre = round(angle / (2 * np.pi) * length)
    offsets = (within - centre + length // 2) % length - length // 2
    middle = np.median(offsets)
    slack = min(float(np.median(np.abs(offsets - middle))), 0.05 * length)
    return _rounded(centre + middle, slack) % length
