"""The networks as pure functions with Keras's arithmetic. Sequences are [step, member, row, channel]."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .networks import KERNEL_STEPS, POOL_STEPS, Network
from .tensors import Tensor, tf


def forward(network: Network, weights: Tensor, inputs: Tensor, context: Tensor, first: Tensor) -> Tensor:
    """Outputs [member, row, output]. Each member starts reading at its own `first` step."""
    members, rows = inputs.shape[1:3]
    shapes = network.shapes()
    parts = tf.split(weights, [math.prod(shape) for shape in shapes.values()], axis=1)
    named = dict(zip(shapes, parts, strict=True))

    def matrix(name: str, columns: int) -> Tensor:
        return tf.reshape(named[name], [members, -1, columns])

    signal = inputs
    for layer, units in enumerate(network.units):
        is_top = layer == len(network.units) - 1
        names = [f"{part}{layer}" for part in ("kernel", "recurrent", "bias")]
        if network.kind == "lstm":
            stacked = tf.concat([matrix(name, 4 * units) for name in names], axis=1)
            signal = _lstm(signal, stacked, first, network.hard_sigmoid, is_top)
        elif network.kind == "gru":
            signal = _gru(signal, [matrix(name, 3 * units) for name in names], first, is_top)
        else:
            if layer == 0:
                signal = tf.transpose(
                    signal * _started(tf.range(network.steps)[:, None], first), [1, 2, 0, 3]
                )
            signal = _convolve(signal, matrix(names[0], units), matrix(names[2], units))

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


def _started(step: Tensor, first: Tensor) -> Tensor:
    return tf.cast(step >= first, tf.float32)[..., None, None]


def _sigmoid(x: Tensor) -> Tensor:
    # XLA's tanh is a fast polynomial; its logistic needs an exponential.
    return 0.5 * tf.tanh(0.5 * x) + 0.5


def _hard_sigmoid(x: Tensor) -> Tensor:
    return tf.clip_by_value(0.2 * x + 0.5, 0.0, 1.0)


def _hard_sigmoid_slope(y: Tensor) -> Tensor:
    return tf.where((y > 0) & (y < 1), 0.2, 0.0)


def _at(sequence: Tensor, step: Tensor) -> Tensor:
    return tf.slice(sequence, [step, 0, 0, 0], [1, *sequence.shape[1:]])[0]


def _scan(
    advance: Callable[[Tensor, Any], tuple[Any, Sequence[Tensor]]],
    state: Any,
    shapes: Sequence[Sequence[int]],
    steps: int,
    first: Tensor,
    backwards: bool = False,
) -> tuple[Any, list[Tensor]]:
    """Carry `state` over the steps that some member reads, and stack what each step records."""
    start = tf.reduce_min(first)

    # The step is a loop variable. Derived from `first`, it would make XLA compile anew for every window.
    def body(step: Tensor, state: Any, records: list[Any]) -> tuple[Tensor, Any, list[Any]]:
        state, values = advance(step, state)
        written = [record.write(step, value) for record, value in zip(records, values, strict=True)]
        return step + (-1 if backwards else 1), state, written

    records = [tf.TensorArray(tf.float32, steps, element_shape=shape) for shape in shapes]
    _, state, records = tf.while_loop(
        lambda step, *_: step >= start if backwards else step < steps,
        body,
        (steps - 1 if backwards else start, state, records),
        maximum_iterations=steps,
    )
    return state, [tf.ensure_shape(r.stack(), [steps, *s]) for r, s in zip(records, shapes, strict=True)]


def _lstm(inputs: Tensor, weights: Tensor, first: Tensor, hard: bool, is_top: bool) -> Tensor:
    """`weights` stacks kernel, recurrent kernel and bias, so a step is one matrix product."""
    steps, members, rows, below = inputs.shape
    units = weights.shape[2] // 4
    cell = [members, rows, units]
    gate, gate_slope = (_hard_sigmoid, _hard_sigmoid_slope) if hard else (_sigmoid, lambda y: y * (1 - y))
    squash, squash_slope = (gate, gate_slope) if hard else (tf.tanh, lambda y: 1 - y * y)

    # The backward pass is written out so that the weights' gradient is one large product after the loop.
    @tf.custom_gradient
    def layer(inputs: Tensor, weights: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
        def advance(step: Tensor, state: Any) -> tuple[Any, list[Tensor]]:
            hidden, memory = state
            seen = tf.concat([_at(inputs, step), hidden, tf.ones([members, rows, 1])], axis=2)
            i, f, g, o = tf.split(seen @ weights, 4, axis=2)
            # Shut gates hold the state, and every gradient, at zero until a member's window starts.
            started = _started(step, first)
            i, f, g, o = gate(i) * started, gate(f), squash(g), gate(o) * started
            updated = f * memory + i * g
            shown = squash(updated)
            return (o * shown, updated), [seen, i, f, g, o, memory, shown]

        shapes = [[members, rows, below + units + 1]] + [cell] * 6
        (last, _), (seen, *saved) = _scan(advance, (tf.zeros(cell), tf.zeros(cell)), shapes, steps, first)

        def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
            recurrent = tf.linalg.matrix_transpose(weights[:, below:-1])

            def retreat(step: Tensor, state: Any) -> tuple[Any, list[Tensor]]:
                d_hidden, d_memory = state
                i, f, g, o, memory, shown = (_at(record, step) for record in saved)
                if not is_top:
                    d_hidden += _at(upstream, step)
                d_memory += d_hidden * o * squash_slope(shown)
                d_gates = tf.concat(
                    [
                        d_memory * g * gate_slope(i),
                        d_memory * memory * gate_slope(f),
                        d_memory * i * squash_slope(g),
                        d_hidden * shown * gate_slope(o),
                    ],
                    axis=2,
                )
                return (d_gates @ recurrent, d_memory * f), [d_gates]

            state = (upstream if is_top else tf.zeros(cell), tf.zeros(cell))
            _, (d_gates,) = _scan(retreat, state, [[members, rows, 4 * units]], steps, first, backwards=True)
            return (
                tf.einsum("tmrg,mig->tmri", d_gates, weights[:, :below]),
                tf.einsum("tmri,tmrg->mig", seen, d_gates),
            )

        return (last if is_top else saved[3] * saved[5]), gradient

    return layer(inputs, weights)


def _gru(inputs: Tensor, weights: Sequence[Tensor], first: Tensor, is_top: bool) -> Tensor:
    kernel, recurrent, bias = weights
    steps, members, rows, _ = inputs.shape
    cell = [members, rows, recurrent.shape[1]]
    # Read as a list: the gradient of a slice would add a whole sequence at every step.
    projected = tf.einsum("tmri,mig->tmrg", inputs, kernel) + bias[:, :1]
    arriving = tf.TensorArray(tf.float32, steps, element_shape=projected.shape[1:]).unstack(projected)

    def advance(step: Tensor, hidden: Tensor) -> tuple[Tensor, list[Tensor]]:
        x_update, x_reset, x_new = tf.split(arriving.read(step), 3, axis=2)
        h_update, h_reset, h_new = tf.split(hidden @ recurrent + bias[:, 1:], 3, axis=2)
        update = _sigmoid(x_update + h_update)
        new = tf.tanh(x_new + _sigmoid(x_reset + h_reset) * h_new)
        hidden = (update * hidden + (1 - update) * new) * _started(step, first)
        return hidden, [] if is_top else [hidden]

    last, sequence = _scan(advance, tf.zeros(cell), [] if is_top else [cell], steps, first)
    return last if is_top else sequence[0]


def _convolve(signal: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """Conv1D, ReLU and max pooling over [member, row, step, channel]. An odd step out is the oldest."""
    members, rows, steps, _ = signal.shape
    pooled = (steps - KERNEL_STEPS + 1) // POOL_STEPS
    oldest = steps - KERNEL_STEPS + 1 - pooled * POOL_STEPS
    taps = [signal[:, :, oldest + tap : oldest + tap + pooled * POOL_STEPS] for tap in range(KERNEL_STEPS)]
    patches = tf.reshape(tf.concat(taps, axis=3), [members, rows * pooled * POOL_STEPS, -1])
    filtered = tf.reshape(patches @ kernel + bias, [members, rows, pooled, -1])
    return tf.nn.relu(tf.maximum(*tf.split(filtered, POOL_STEPS, axis=3)))
