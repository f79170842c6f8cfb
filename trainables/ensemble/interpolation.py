"""Linear and fractal interpolation."""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from .complexity import hurst

# As published: the pieces that a series is cut into, and the vertical scalings tried for each.
PIECES = 10
DRAWS = 500
# A shorter piece has no usable Hurst exponent.
_MIN_GAPS = 5


class Setting(NamedTuple):
    """Written "none", "linear:3" or "fractal:3"."""

    method: str
    # New points in each gap.
    points: int

    @classmethod
    def parse(cls, text: str) -> Self:
        method, _, points = text.partition(":")
        return cls(method, int(points or 0))

    @property
    def density(self) -> int:
        """Points for each row."""
        return self.points + 1


def refine(pieces: Any, bend: np.ndarray) -> Any:
    """[piece, gap, point] for pieces [piece, row], as arrays or tensors. Each gap ends on its real row."""
    along = np.arange(1, bend.shape[1] + 1) / bend.shape[1]
    return pieces[:, :-1, None] * (1 - along) + pieces[:, 1:, None] * along + (pieces @ bend)[:, None]


def bend_for(piece: np.ndarray, setting: Setting, rng: np.random.Generator) -> np.ndarray:
    """[row, point]: the piece's rows times this is how far the new points leave the straight line.

    The paper's map sends the whole piece into each gap. Written out, the image is the gap's straight line
    plus `s` times the piece's own departure from its chord, which is linear in the rows.
    """
    gaps = len(piece) - 1
    if setting.method != "fractal" or gaps < _MIN_GAPS - 1:
        return np.zeros((gaps + 1, setting.density))
    along = np.arange(1, setting.density + 1) / setting.density
    departure = np.maximum(0, 1 - np.abs(np.arange(gaps + 1)[:, None] - along * gaps))
    departure[0] -= 1 - along
    departure[-1] -= along
    scales = rng.uniform(-1, 1, DRAWS)
    straight = refine(piece[None], 0 * departure)
    drawn = (straight + scales[:, None, None] * (piece @ departure)).reshape(DRAWS, -1)
    misses = np.abs(hurst(np.insert(drawn, 0, piece[0], axis=1)) - hurst(piece))
    return departure * (scales[np.nanargmin(misses)] if np.isfinite(misses).any() else 0)


def interpolate(values: np.ndarray, setting: Setting, rng: np.random.Generator) -> np.ndarray:
    """Row `n` becomes point `n * setting.density`."""
    gaps = len(values) - 1
    edges = np.linspace(0, gaps, np.clip(gaps // _MIN_GAPS, 1, PIECES) + 1).round().astype(int)
    pieces = [values[start : stop + 1] for start, stop in pairwise(edges)]
    refined = [refine(piece[None], bend_for(piece, setting, rng)).ravel() for piece in pieces]
    return np.concatenate([values[:1], *refined])
