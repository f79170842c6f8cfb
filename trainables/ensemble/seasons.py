"""The season that matters to a long forecast: for daily temperatures the year, not the week."""

import numpy as np

from .scaling import detrended

_CALENDAR_SECONDS = (86_400, 7 * 86_400, 365.2425 * 86_400)
# Working days have a step of a day and a week of five or six.
_WORKING_WEEKS = (5, 6)


def find_season(values: np.ndarray, step_seconds: float | None) -> int:
    """The lag whose autocorrelation stands out most, among those that fit three times. 1 if none does."""
    longest = len(values) // 3
    power = np.abs(np.fft.rfft(detrended(values), 2 * len(values))) ** 2
    correlation = np.fft.irfft(power)[: len(values)]
    correlation /= correlation[0]

    def prominence(lag: int) -> float:
        return correlation[lag] - correlation[lag - lag // 2 : lag + (lag + 1) // 2].mean()

    calendar = [round(period / step_seconds) for period in _CALENDAR_SECONDS] if step_seconds else []
    calendar += _WORKING_WEEKS if step_seconds == _CALENDAR_SECONDS[0] else ()
    # A lag that the calendar does not suggest is one of many, so chance alone lifts it further.
    chance = len(values) ** -0.5
    for lags, least in ((calendar, max(0.1, 2 * chance)), (range(2, longest + 1), max(0.3, 4 * chance))):
        if marked := [lag for lag in lags if 2 <= lag <= longest and prominence(lag) > least]:
            return max(marked, key=prominence)
    return 1
