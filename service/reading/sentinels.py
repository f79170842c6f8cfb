"""Codes such as -9999 that stand for 'no reading', told apart from readings that happen to equal them."""

from collections.abc import Collection

import numpy as np

# Seldom real, so it is enough that they stand apart from the readings.
_LOUD = (
    *(-(10**digits - 1) - tail for digits in range(3, 10) for tail in (0, 0.9, 0.99, 0.999)),
    *(10**digits - 1 + tail for digits in range(4, 10) for tail in (0, 0.9, 0.99)),
    *(-6999, -7999, 6999, 7999, -8888, -888.88, -888.9, -32768, -32767, 32767, 65535),
    *(-2147483648, 2147483647, 4294967295),
)
# Often real, so they need more evidence.
_QUIET = (-200, -127, -99, -99.9, -99.99, -888, -777, 99, 99.9, 99.99, 999, 999.9, 999.99)
_CODES = np.array(sorted(_LOUD + _QUIET))
# Fill values of scientific formats (1e20, 9.97e36, 3.4e38), and infinity.
_HUGE = 9.9e19


def find_codes(values: np.ndarray, real: Collection[float] = (), *, only_loud: bool = False) -> list[float]:
    """The codes in a column. A reading inside or near the range of the others is never one."""
    # Most columns span no code, which is much quicker to see than whether they hold one.
    least, most = np.fmin.reduce(values, initial=_HUGE), np.fmax.reduce(values, initial=-_HUGE)
    spanned = _CODES[np.abs(_CODES - _CODES.clip(least, most)) <= 1e-7 * np.abs(_CODES)].tolist()
    usual = [code for code in spanned if code not in real and (code in _LOUD or not only_loud)]
    suspects = [code for code in usual if is_code(values, [code]).any()]
    huge = set(values[np.abs(values) >= _HUGE].tolist() if max(most, -least) >= _HUGE else [])
    # Many different huge values are readings.
    codes = [code for code in sorted(huge - {np.inf, -np.inf, *real}) if len(huge) <= 4]
    if not suspects:
        return codes
    others = values[np.isfinite(values) & ~is_code(values, suspects + codes)]
    if not len(others):
        return codes + suspects
    # Quantiles, so that a few late spikes cannot change what earlier rows mean.
    low, high = np.quantile(others, [0.002, 0.998], method="nearest")
    for code in suspects:
        count = int(np.count_nonzero(is_code(values, [code])))
        gap = max(low - code, code - high)
        neighbours = np.count_nonzero(np.abs(others - code) < gap / 2)
        if gap > abs(code) / 2 and count > 5 * neighbours and _stands_apart(code, count, gap, low, high):
            codes.append(code)
    return codes


def _stands_apart(code: float, count: int, gap: float, low: float, high: float) -> bool:
    span = high - low
    wrong_sign = code < 0 and low > code / 10
    if code in _LOUD:
        return wrong_sign or gap > span * (1 if code < 0 or count >= 3 else 3)
    if not span:
        # A switch between two levels.
        return False
    if code < 0:
        return gap > 3 * span or (count >= 3 and (wrong_sign or gap > span))
    if code < 100:
        return count >= 3 and gap > 2 * span
    return gap > span * (1 if count >= 3 else 5)


def is_code(values: np.ndarray, codes: Collection[float]) -> np.ndarray:
    """Which values equal one of the codes, also after a trip through float32."""
    with np.errstate(over="ignore"):
        return np.isin(values, [*codes, *np.array(list(codes), np.float32).tolist()])
