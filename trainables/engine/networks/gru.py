"""Keras's GRU, with its reset gate applied after the recurrent product."""

import numpy as np

from ..tensors import Tensor, tf
from . import Network, glorot, orthogonal
from .sequences import matrices, scan, sigmoid, started


def shapes(inputs: int, units: int) -> dict[str, tuple[int, ...]]:
    return {"kernel": (inputs, 3, units), "recurrent": (units, 3, units), "bias": (2, 3, units)}


def output_steps(steps: int) -> int:
    return 1


def initialise(weights: dict[str, np.ndarray], rng: np.random.Generator) -> None:
    glorot(weights["kernel"], rng, len(weights["kernel"]) + weights["kernel"][0].size)
    orthogonal(weights["recurrent"], rng)


def apply(network: Network, depth: int, weights: dict[str, Tensor], inputs: Tensor, first: Tensor) -> Tensor:
    kernel, recurrent, bias = matrices(weights, 3 * network.units[depth])
    is_top = depth == len(network.units) - 1
    steps, members, rows, _ = inputs.shape
    cell = [members, rows, recurrent.shape[1]]
    # Read as a list: the gradient of a slice would add a whole sequence at every step.
    projected = tf.einsum("tmri,mig->tmrg", inputs, kernel) + bias[:, :1]
    arriving = tf.TensorArray(tf.float32, steps, element_shape=projected.shape[1:]).unstack(projected)

    def advance(step: Tensor, hidden: Tensor) -> tuple[Tensor, list[Tensor]]:
        x_update, x_reset, x_new = tf.split(arriving.read(step), 3, axis=2)
        h_update, h_reset, h_new = tf.split(hidden @ recurrent + bias[:, 1:], 3, axis=2)
        update = sigmoid(x_update + h_update)
        new = tf.tanh(x_new + sigmoid(x_reset + h_reset) * h_new)
        hidden = (update * hidden + (1 - update) * new) * started(step, first)
        return hidden, [] if is_top else [hidden]

    last, sequence = scan(advance, tf.zeros(cell), [] if is_top else [cell], steps, first)
    return last if is_top else sequence[0]
