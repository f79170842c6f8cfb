"""Keras's Conv1D with ReLU, then max pooling. Between layers a signal is [member, row, step, channel]."""

import numpy as np

from ..tensors import Tensor, tf
from . import Network, glorot
from .sequences import matrices, started

KERNEL_STEPS = 3
POOL_STEPS = 2


def shapes(inputs: int, units: int) -> dict[str, tuple[int, ...]]:
    return {"kernel": (KERNEL_STEPS, inputs, units), "bias": (units,)}


def output_steps(steps: int) -> int:
    return (steps - KERNEL_STEPS + 1) // POOL_STEPS


def initialise(weights: dict[str, np.ndarray], rng: np.random.Generator) -> None:
    glorot(weights["kernel"], rng, KERNEL_STEPS * sum(weights["kernel"].shape[1:]))


def apply(network: Network, depth: int, weights: dict[str, Tensor], signal: Tensor, first: Tensor) -> Tensor:
    kernel, bias = matrices(weights, network.units[depth])
    if depth == 0:
        signal = tf.transpose(signal * started(tf.range(network.steps)[:, None], first), [1, 2, 0, 3])
    members, rows, steps, _ = signal.shape
    pooled = output_steps(steps)
    # If the steps do not pool evenly, the oldest is dropped.
    oldest = steps - KERNEL_STEPS + 1 - pooled * POOL_STEPS
    taps = [signal[:, :, oldest + tap : oldest + tap + pooled * POOL_STEPS] for tap in range(KERNEL_STEPS)]
    patches = tf.reshape(tf.concat(taps, axis=3), [members, rows * pooled * POOL_STEPS, -1])
    filtered = tf.reshape(patches @ kernel + bias, [members, rows, pooled, -1])
    return tf.nn.relu(tf.maximum(*tf.split(filtered, POOL_STEPS, axis=3)))
