"""The networks' shapes and first weights. Their arithmetic is in `layers.py`."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

Kind = Literal["lstm", "gru", "cnn"]

GATES = {"lstm": 4, "gru": 3}
KERNEL_STEPS = 3
POOL_STEPS = 2


@dataclass(frozen=True)
class Network:
    """A stack of layers of one kind, then a dense head. Its weights are one flat vector."""

    kind: Kind
    steps: int
    inputs: int
    units: tuple[int, ...]
    outputs: int = 1
    # Values that describe the whole window. They go to the head, and past its ReLU layer to the output.
    context: int = 0
    # Width of a ReLU layer before the output; 0 for none.
    hidden: int = 0
    # An LSTM with clip(0.2x + 0.5) for both its activations.
    hard_sigmoid: bool = False
    relu_output: bool = False
    # Whether it starts from another model's forecast, which follows the context.
    guided: bool = False

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every width has an axis of its own, so a narrow network is a corner of a wide one."""
        shapes: dict[str, tuple[int, ...]] = {}
        below, positions = self.inputs, self.steps
        for layer, units in enumerate(self.units):
            if self.kind == "cnn":
                shapes[f"kernel{layer}"] = (KERNEL_STEPS, below, units)
                shapes[f"bias{layer}"] = (units,)
                positions = (positions - KERNEL_STEPS + 1) // POOL_STEPS
            else:
                gates = GATES[self.kind]
                shapes[f"kernel{layer}"] = (below, gates, units)
                shapes[f"recurrent{layer}"] = (units, gates, units)
                shapes[f"bias{layer}"] = (gates, units) if self.kind == "lstm" else (2, gates, units)
                positions = 1
            below = units
        head = self.hidden or self.outputs
        shapes["head"] = (positions, below, head)
        if self.context:
            shapes["context"] = (self.context, head)
        shapes["head_bias"] = (head,)
        if self.hidden:
            shapes["output"] = (self.hidden, self.outputs)
            shapes["output_bias"] = (self.outputs,)
            if self.context:
                shapes["shortcut"] = (self.context, self.outputs)
        if self.guided:
            shapes["guide"] = (1,)
        return shapes

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes().values())

    def split(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Views of the flat vector by name."""
        shapes = self.shapes()
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
        parts = np.split(weights, ends[:-1])
        return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}

    def positions_in(self, envelope: "Network") -> np.ndarray:
        """Where this network's weights lie in the flat vector of a wider one."""
        wide = envelope.split(np.arange(envelope.size))
        corners = [wide[name][tuple(map(slice, shape))] for name, shape in self.shapes().items()]
        return np.concatenate([corner.ravel() for corner in corners])

    def widened(self, step: int, most: int | None = None) -> "Network":
        """The envelope with widths rounded up, so that few shapes need compiling."""
        units = tuple(max(width, min(-(-width // step) * step, most or math.inf)) for width in self.units)
        return replace(self, units=tuple(map(int, units)))

    def first_weights(self, rng: np.random.Generator, *, silent: bool = False) -> np.ndarray:
        """Keras's defaults. A `silent` network starts by putting out zero, or its guide."""
        weights = np.zeros(self.size, np.float32)
        for name, part in self.split(weights).items():
            if silent and name in (("output", "shortcut") if self.hidden else ("head", "context")):
                continue
            if name == "guide":
                part[:] = 1
            elif name.startswith("recurrent"):
                part[:] = _orthogonal(rng, part.shape[0], part[0].size).reshape(part.shape)
            elif "bias" not in name:
                limit = math.sqrt(6 / self._fans(name, part.shape))
                part[:] = rng.uniform(-limit, limit, part.shape)
            elif self.kind == "lstm" and name.startswith("bias"):
                part[1] = 1  # forget gate
        return weights

    def _fans(self, name: str, shape: tuple[int, ...]) -> int:
        if not name.startswith("kernel"):
            return math.prod(shape[:-1]) + shape[-1]
        if self.kind == "cnn":
            return KERNEL_STEPS * (shape[1] + shape[2])
        return shape[0] + shape[1] * shape[2]


def _orthogonal(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((columns, rows)))
    return (q * np.sign(np.diag(r))).T
