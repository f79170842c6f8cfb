"""A forecast's distribution, fitted to errors on rows that the model was not trained on.

At each step it has a centre, a scale below it and a scale above it. All three follow from the conditions at
the origin, by quantile regression. One table of standardised errors gives its shape, and a copula joins the
steps into paths.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..engine.tensors import Tensor, tf
from ..outlook import Outlook, interpolated
from .conditions import Conditions, relative

# The table of standardised errors resolves an interval's level to a thousandth.
TABLE = 2001
PATHS = 2000
# The copula is a Student's t, since a forecast that is far off at one step tends to be so at others.
COPULA_FREEDOM = 4
# Cues are cut off here, and so is their sum, so that conditions unlike any before cannot run away.
MAX_CUE, MAX_EFFECT = 4.0, 3.0


class Marginals(NamedTuple):
    """[origin, step], in the target's units."""

    forecast: Tensor
    centre: Tensor
    down: Tensor
    up: Tensor
    low: Tensor
    high: Tensor


def all_cues(forecast: Tensor, conditions: Conditions, low: Tensor) -> dict[str, Tensor]:
    """The design's cues, and those that depend on the forecast and its lower bound."""
    spread, change = conditions.spread, forecast - conditions.last
    floor = tf.maximum(conditions.last - low, 0) + spread
    cues = {
        "constant": tf.ones([1, 1]),
        "change": tf.cast(tf.asinh(change / spread / 2), tf.float32),
        "distance": relative(tf.abs(change) + spread, spread),
        "room below": relative(tf.nn.relu(forecast - conditions.lowest) + spread, 3 * spread),
        "room above": relative(tf.nn.relu(conditions.highest - forecast) + spread, 3 * spread),
        "growth": relative(tf.nn.relu(forecast - low) + spread, floor),
        "near bound": relative(tf.minimum(tf.nn.relu(forecast - low), 3 * spread), 3 * spread),
    }
    return {name: tf.clip_by_value(cue, -MAX_CUE, MAX_CUE) for name, cue in (conditions.cues | cues).items()}


def lateness(horizon: int) -> np.ndarray:
    """[2, step]: how much each step counts as the first, and as a late one. A cue has a weight for each."""
    late = np.log(np.arange(1, horizon + 1)) / np.log(max(horizon, 24))
    return np.stack([1 - late, late]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Distribution:
    # For each cue, [first and late step, 3]: its effect on the centre and on the logarithm of each scale.
    weights: dict[str, np.ndarray]
    # The typical error at each step ahead, in units of an origin's spread.
    growth: np.ndarray
    # Evenly spaced quantiles of the standardised errors.
    table: np.ndarray
    # [factor, step]: the errors of all steps are correlated as these columns are.
    factors: np.ndarray
    # What a scale grows by for each unit of the way to a doubted forecast's fallback.
    widening: float

    def marginals(self, forecast: Tensor, conditions: Conditions, low: Tensor, high: Tensor) -> Marginals:
        """`low` and `high` are the target's bounds."""
        forecast = tf.clip_by_value(forecast, low, high)
        cues, mixing = all_cues(forecast, conditions, low), lateness(len(self.growth)).T
        effects = tf.zeros([1, 1, 3])
        for name, weights in self.weights.items():
            effects += cues[name][..., None] * (mixing @ weights)
        effects = tf.cast(tf.clip_by_value(effects, -MAX_EFFECT, MAX_EFFECT), tf.float64)
        shift, down, up = tf.unstack(effects, 3, axis=2)
        down, up = (conditions.spread * self.growth * tf.exp(side) for side in (down, up))
        centre = forecast + shift * (down + up) / 2
        way = self.widening * conditions.doubt * (conditions.fallback - centre)
        zeros = tf.zeros_like(forecast)
        return Marginals(
            forecast, centre, down + tf.nn.relu(-way), up + tf.nn.relu(way), low + zeros, high + zeros
        )

    @cached_property
    def paths(self) -> np.ndarray:
        """[path, step] of standardised errors. At each step they are the table's, evenly spread."""
        rng, factors = np.random.default_rng(0), self.factors.astype(float)
        draws = rng.standard_normal((PATHS, len(factors))) @ factors
        # Few factors overstate the correlation, so each step has one factor's worth of noise of its own.
        draws += rng.standard_normal(draws.shape) * np.sqrt(np.mean(factors**2, axis=0) + 1e-12)
        draws /= np.sqrt(rng.chisquare(COPULA_FREEDOM, (PATHS, 1)))
        return np.quantile(self.table, (np.arange(PATHS) + 0.5) / PATHS)[draws.argsort(0).argsort(0)]

    def parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        weights = {name: each.tolist() for name, each in self.weights.items()}
        arrays = {"growth": self.growth, "table": self.table, "factors": self.factors}
        return {"cues": weights, "widening": self.widening}, arrays

    @classmethod
    def from_parts(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        if "table" not in arrays:
            return cls._symmetric(arrays["growth"], arrays["scores"], float(arrays["origins"]))
        weights = {name: np.array(each, np.float32) for name, each in header["cues"].items()}
        return cls(weights, arrays["growth"], arrays["table"], arrays["factors"], header["widening"])

    @classmethod
    def _symmetric(cls, growth: np.ndarray, sizes: np.ndarray, origins: float) -> Self:
        """Format 1 holds only the quantiles of the errors' sizes. Its paths are taken as random walks."""
        ranks = np.minimum(np.arange(len(sizes)) * (1 + 1 / origins), len(sizes) - 1)
        half = sizes[np.ceil(ranks).astype(int)]
        steps = np.sqrt(np.diff(np.maximum.accumulate(growth) ** 2, prepend=0))
        factors = np.triu(steps[:, None] * np.ones(len(growth)))
        return cls({}, growth, np.concatenate([-half[:0:-1], [0], half[1:]]), factors, 0.0)


@dataclass(frozen=True)
class Fan(Outlook):
    """A distribution at some origins."""

    distribution: Distribution
    marginals: Marginals

    @property
    def forecast(self) -> Tensor:
        return self.marginals.forecast

    def quantiles(self, levels: Tensor) -> Tensor:
        errors = interpolated(tf.constant(self.distribution.table), levels)
        return _values(Marginals(*(part[..., None] for part in self.marginals)), errors)

    def crossings(self, below: Tensor, above: Tensor) -> Tensor:
        steps = tf.shape(self.forecast)[1]
        paths = _values(self.marginals, tf.constant(self.distribution.paths)[:, None, :steps])
        return (paths < below) | (paths > above)


def _values(marginals: Marginals, errors: Tensor) -> Tensor:
    """In the target's units, from standardised errors."""
    values = marginals.centre + errors * tf.where(errors < 0, marginals.down, marginals.up)
    return tf.minimum(tf.maximum(values, marginals.low), marginals.high)
