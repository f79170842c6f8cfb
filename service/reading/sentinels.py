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
_SPELLINGS = np.union1d(_CODES, _CODES.astype(np.float32))
# Fill values of scientific formats (1e20, 9.97e36, 3.4e38), and infinity.
_HUGE = 9.9e19


def _equal(values: np.ndarray, code: float) -> np.ndarray:
    """Equal, also after a trip through float32."""
    return (values == code) | (values == float(np.float32(code)))


def find_codes(values: np.ndarray, real: Collection[float] = (), *, only_loud: bool = False) -> list[float]:
    """The codes in a column. A reading inside or near the range of the others is never one."""
    least, most = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if max(most, -least) < _HUGE and not np.any((least <= _SPELLINGS) & (most >= _SPELLINGS)):
        return []
    large = np.unique(values[(values >= 99) | (values <= -99)])
    seen = np.intersect1d(large, _SPELLINGS, assume_unique=True)
    suspects = [float(code) for code in _CODES if _equal(seen, code).any()] if len(seen) else []
    suspects = [code for code in suspects if code not in real and (code in _LOUD or not only_loud)]
    huge = large[np.abs(large) >= _HUGE]
    codes = [float(code) for code in huge[np.isfinite(huge)] if code not in real]
    if len(codes) > 3:
        codes = []
    if not suspects:
        return codes
    others = values[np.isfinite(values) & ~is_code(values, suspects + codes)]
    if not len(others):
        return codes + [code for code in suspects if code in _LOUD]
    # Quantiles, so that a few late spikes cannot change what earlier rows mean.
    low, high = np.quantile(others, [0.002, 0.998], method="nearest")
    for code in suspects:
        count = int(np.count_nonzero(_equal(values, code)))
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
    found = np.zeros(len(values), dtype=bool)
    with np.errstate(over="ignore"):
        for code in codes:
            found |= _equal(values, code)
    return found
