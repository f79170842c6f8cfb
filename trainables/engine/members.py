"""A member: one network of a stack or a model, with its optimizer's settings and state."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .networks import Network


@dataclass(frozen=True)
class OptimizerSettings:
    """Members of one cohort share the optimizer and may differ in the rest."""

    learning_rate: float
    optimizer: str = "nadam"
    # Decoupled, as Keras's `weight_decay`.
    weight_decay: float = 0.0
    # Errors past this count linearly (Huber); None is the mean squared error.
    huber: float | None = None
    # Forecasts use the weights averaged over about this fraction of the latest steps.
    averaging: float = 0.0
    # How many of the network's steps it reads, counted from the last; None for all.
    window: int | None = None
    # The standard deviation of what training adds to the inputs, if the framing is `noisy`.
    noise: float = 0.0


@dataclass(frozen=True)
class Member:
    network: Network
    settings: OptimizerSettings
    # Rows: weights, their running average, and the optimizer's two moments.
    state: np.ndarray
    steps: int = 0
    momentum_product: float = 1.0

    @classmethod
    def untrained(cls, network: Network, settings: OptimizerSettings, weights: np.ndarray) -> "Member":
        return cls(network, settings, np.stack([weights, weights, 0 * weights, 0 * weights]))

    @property
    def weights(self) -> np.ndarray:
        """The weights that it forecasts with."""
        return self.state[1]

    def describe(self) -> dict[str, Any]:
        """All but `state`, as JSON."""
        plain = {"steps": self.steps, "momentum_product": self.momentum_product}
        return {"network": asdict(self.network), "recipe": asdict(self.settings), **plain}

    @classmethod
    def restore(cls, description: dict[str, Any], state: np.ndarray) -> "Member":
        """The inverse of `describe`. Given `weights` alone, the member can forecast but not train on."""
        network = Network(**{**description["network"], "units": tuple(description["network"]["units"])})
        settings = OptimizerSettings(**description["recipe"])
        if state.ndim == 1:
            return cls.untrained(network, settings, state)
        return cls(network, settings, state, description["steps"], description["momentum_product"])


def in_batches(rows: np.ndarray, size: int) -> np.ndarray:
    """[batch, size], with -1 filling a short last batch."""
    filled = np.full(math.ceil(len(rows) / size) * size, -1, np.int32)
    filled[: len(rows)] = rows
    return filled.reshape(-1, size)


def shuffled_epochs(rows: np.ndarray, size: int, seed: int, epochs: range) -> np.ndarray:
    """Each epoch has its own seed, so continued training sees the batches of training at one go."""
    orders = (np.random.default_rng([seed, epoch]).permutation(rows) for epoch in epochs)
    return np.concatenate([in_batches(order, size) for order in orders])
