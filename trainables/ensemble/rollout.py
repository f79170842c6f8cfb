"""What a member reads, and its forecast step by step."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar

from ..engine.compiling import compiled
from ..engine.networks import Network
from ..engine.networks.forward import forward
from ..engine.tensors import Tensor, tf


@dataclass(frozen=True)
class Lagged:
    """`data` is (points, lags [step, input]). A row is the point to predict; lags count back from it."""

    noisy: ClassVar[bool] = False

    def inputs(self, data: tuple[Tensor, Tensor], rows: Tensor, steps: int) -> tuple[Tensor, None]:
        points, lags = data
        return tf.gather(points, tf.maximum(rows[..., None] - lags[:, None, None], 0)), None

    def targets(self, data: tuple[Tensor, Tensor], rows: Tensor) -> tuple[Tensor, Tensor]:
        targets = tf.gather(data[0], rows)[..., None]
        return targets, tf.ones_like(targets)


def roll(
    network: Network, weights: Tensor, first: Tensor, lags: Tensor, paths: Tensor, start: Tensor, stop: Tensor
) -> Tensor:
    """Fill `start:stop` of `paths` [point, member, origin], each point from those before it."""

    def body(point: Tensor, paths: Tensor) -> tuple[Tensor, Tensor]:
        inputs = tf.transpose(tf.gather(paths, point - lags), [0, 2, 3, 1])
        following = forward(network, weights, inputs, None, first)[None, ..., 0]
        return point + 1, tf.tensor_scatter_nd_update(paths, [[point]], following)

    return tf.while_loop(lambda point, _: point < stop, body, (start, paths))[1]


@cache
def rollout_program(network: Network) -> Any:
    """`roll` for one shape of network, compiled."""
    return compiled("roll", partial(roll, network), network)
