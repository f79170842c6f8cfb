"""The published framing: windows of scaled levels in, the next levels out."""

from dataclasses import dataclass
from typing import ClassVar

from .tensors import Tensor, tf


@dataclass(frozen=True)
class Levels:
    """`data` is (inputs [row, channel], target [row] with NaN in gaps). Rows are origins."""

    noisy: ClassVar[bool] = False

    horizon: int = 1

    def inputs(self, data: tuple[Tensor, Tensor], rows: Tensor, steps: int) -> tuple[Tensor, None]:
        """The `steps` rows up to each origin, oldest first; before the series starts, its first row."""
        return tf.gather(data[0], tf.maximum(rows + tf.range(1 - steps, 1)[:, None, None], 0)), None

    def targets(self, data: tuple[Tensor, Tensor], rows: Tensor) -> tuple[Tensor, Tensor]:
        targets = tf.gather(data[1], rows[..., None] + tf.range(1, self.horizon + 1))
        observed = tf.math.is_finite(targets)
        return tf.where(observed, targets, 0.0), tf.cast(observed, tf.float32)
