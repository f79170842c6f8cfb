"""How much device memory training takes. Needs no TensorFlow, since the driver sizes the cohorts."""

from itertools import pairwise

from .networks import Network

# The training steps and the forecast rows in one call of a compiled program.
STEPS_A_CALL = 512
ROWS_A_FORECAST = 128
# Weights, their average, moments, mask and gradient come to a dozen; XLA may hold each twice.
_COPIES = 24
# What the two passes keep of each unit at each step and row, with the same allowance.
_ACTIVATIONS = 40


def member_bytes(network: Network, batch: int, extra_values: int = 0) -> int:
    """A generous bound for one member of a stack, whichever kind of network has these widths."""
    widths = (network.inputs, *network.units)
    # No layer has more weights than an LSTM, and no head more inputs than every step of the top layer.
    weights = sum(4 * units * (below + units + 2) for below, units in pairwise(widths))
    weights += (network.steps * widths[-1] + network.context + 1) * (network.hidden or network.outputs)
    weights += (network.hidden + network.context + 1) * network.outputs
    activations = _ACTIVATIONS * network.steps * batch * sum(widths)
    return 4 * (_COPIES * weights + activations + 2 * (STEPS_A_CALL * batch + extra_values))
