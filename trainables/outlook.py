"""What can be asked of a forecast's distribution. `predict` and an export both ask through here."""

from abc import ABC, abstractmethod

from .engine.tensors import Tensor, tf


class Outlook(ABC):
    """The distribution of what follows some origins. Tensors are float64, and [origin, step] unless said."""

    @property
    @abstractmethod
    def forecast(self) -> Tensor: ...

    @abstractmethod
    def quantiles(self, levels: Tensor) -> Tensor:
        """[origin, step, level]."""

    @abstractmethod
    def crossings(self, below: Tensor, above: Tensor) -> Tensor:
        """[path, origin, step]: where each of many equally likely paths is past either limit."""

    def interval(self, level: Tensor) -> dict[str, Tensor]:
        """Where outliers pull the forecast past a quantile, the bound is the forecast."""
        forecast = self.forecast
        lower, upper = tf.unstack(self.quantiles(tf.stack([1 - level, 1 + level]) / 2), 2, axis=2)
        return {
            "forecast": forecast,
            "lower": tf.minimum(lower, forecast),
            "upper": tf.maximum(upper, forecast),
        }

    def chances(self, below: Tensor, above: Tensor) -> dict[str, Tensor]:
        """Of being past a limit at each step, and at any step up to it. An infinite limit is none."""
        crossed = tf.cast(self.crossings(below, above), tf.float32)
        paths = {"chance": crossed, "chance_by": tf.sign(tf.cumsum(crossed, axis=2))}
        count = tf.cast(tf.shape(crossed)[0], tf.float64)
        return {name: tf.cast(tf.reduce_sum(past, 0), tf.float64) / count for name, past in paths.items()}


def interpolated(ordered: Tensor, levels: Tensor) -> Tensor:
    """[..., level]: the quantiles of values that are sorted along their last axis."""
    last = tf.shape(ordered)[-1] - 1
    places = tf.clip_by_value(levels, 0, 1) * tf.cast(last, tf.float64)
    before = tf.floor(places)
    low, high = (
        tf.gather(ordered, tf.minimum(tf.cast(before, tf.int32) + side, last), axis=-1) for side in (0, 1)
    )
    return low + (places - before) * (high - low)
