"""A horizon, as steps or as a length of time."""

import math

from ..trainables.errors import InputError
from ..trainables.layout import DAY, DURATIONS, Step
from .reading.steps import parse_step


def to_steps(horizon: int | str, step: Step | None) -> int:
    """The fewest steps that cover it. Among working days, a day is one of them and a week is all five."""
    if not isinstance(horizon, str) or horizon.strip().lstrip("-").isdecimal():
        if int(horizon) < 1:
            raise InputError(f"The horizon counts steps ahead, so it must be at least 1, not {horizon}.")
        return int(horizon)
    try:
        span = parse_step(horizon)
    except InputError:
        raise InputError(
            f"{horizon!r} is not a horizon. Write a count of steps, or a time like 90min, 24h, 7d or 6months."
        ) from None
    if step is None:
        raise InputError(f"The data has no time, so give the horizon as a count of rows, not {horizon}.")
    steps = span.seconds / step.seconds
    if step.unit == "weekday" and (span.unit == "month" or span.length % DURATIONS["week"] == 0):
        steps *= step.weekmask.count("1") * DAY / DURATIONS["week"]
    if (span.unit == "month") != (step.unit == "month"):
        # Months differ in length, so 365 days are 12 of them.
        steps = round(steps)
    if steps < 1 - 1e-9:
        raise InputError(
            f"A horizon of {horizon} is shorter than the data's step of {step}. Give a longer one."
        )
    return math.ceil(steps - 1e-9)


def span_of(steps: int, step: Step | None) -> str:
    """That many steps in words, such as 6 hours."""
    if step is None:
        return f"{steps:,} step{'s' * (steps != 1)}"
    whole = step.model_copy(update={"count": step.count * steps})
    return (
        "24 hours" if step.count < DAY and whole.unit == "microsecond" and whole.count == DAY else str(whole)
    )
