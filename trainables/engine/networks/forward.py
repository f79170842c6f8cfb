"""A network's forward pass, as a pure function with Keras's arithmetic."""

import math

from ..tensors import Tensor, tf
from . import Network


def forward(network: Network, weights: Tensor, inputs: Tensor, context: Tensor, first: Tensor) -> Tensor:
    """From [step, member, row, channel] to [member, row, output]. A member reads from its `first` step on."""
    members, rows = inputs.shape[1:3]
    shapes = network.shapes()
    parts = tf.split(weights, [math.prod(shape) for shape in shapes.values()], axis=1)
    named = dict(zip(shapes, parts, strict=True))

    def matrix(name: str, columns: int) -> Tensor:
        return tf.reshape(named[name], [members, -1, columns])

    signal = inputs
    for depth in range(len(network.units)):
        signal = network.layer.apply(network, depth, network.of_layer(named, depth), signal, first)

    width = network.hidden or network.outputs
    outputs = tf.reshape(signal, [members, rows, -1]) @ matrix("head", width) + matrix("head_bias", width)
    if network.context:
        outputs += context[..., : network.context] @ matrix("context", width)
    if network.hidden:
        outputs = tf.nn.relu(outputs) @ matrix("output", network.outputs)
        outputs += matrix("output_bias", network.outputs)
        if network.context:
            outputs += context[..., : network.context] @ matrix("shortcut", network.outputs)
    if network.guided:
        outputs += context[..., network.context :] * matrix("guide", 1)
    return tf.nn.relu(outputs) if network.relu_output else outputs
