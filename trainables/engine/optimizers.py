"""Keras's optimizers at their default settings, as pure functions.

Each maps a gradient, its state and the step number (from 1) to the move at a rate of one, and its new state.
"""

from typing import NamedTuple

from ..names import DEFAULT_RATES
from .tensors import Tensor, tf

BETA_1, BETA_2 = 0.9, 0.999
EPSILON = 1e-7
NADAM_EPSILON = 1e-8  # Jun et al. (2025)


class Moments(NamedTuple):
    first: Tensor
    second: Tensor
    # The running product of Nadam's momentum schedule.
    product: Tensor


Update = tuple[Tensor, Moments]


def _toward(mean: Tensor, value: Tensor, keep: float) -> Tensor:
    return mean + (value - mean) * (1 - keep)


def sgd(gradient: Tensor, state: Moments, step: Tensor) -> Update:
    return gradient, state


def rmsprop(gradient: Tensor, state: Moments, step: Tensor) -> Update:
    second = _toward(state.second, gradient * gradient, 0.9)
    return gradient / tf.sqrt(second + EPSILON), state._replace(second=second)


def adagrad(gradient: Tensor, state: Moments, step: Tensor) -> Update:
    second = state.second + gradient * gradient
    return gradient / tf.sqrt(0.1 + second + EPSILON), state._replace(second=second)


def adadelta(gradient: Tensor, state: Moments, step: Tensor) -> Update:
    second = _toward(state.second, gradient * gradient, 0.95)
    move = tf.sqrt(state.first + EPSILON) * gradient / tf.sqrt(second + EPSILON)
    return move, Moments(_toward(state.first, move * move, 0.95), second, state.product)


def adam(gradient: Tensor, state: Moments, step: Tensor) -> Update:
    first, second = _toward(state.first, gradient, BETA_1), _toward(state.second, gradient * gradient, BETA_2)
    correction = tf.sqrt(1 - BETA_2**step) / (1 - BETA_1**step)
    return first * correction / (tf.sqrt(second) + EPSILON), Moments(first, second, state.product)


def adamax(gradient: Tensor, state: Moments, step: Tensor) -> Update:
    first, peak = _toward(state.first, gradient, BETA_1), tf.maximum(BETA_2 * state.second, tf.abs(gradient))
    return first / ((1 - BETA_1**step) * (peak + EPSILON)), Moments(first, peak, state.product)


def nadam(gradient: Tensor, state: Moments, step: Tensor) -> Update:
    first, second = _toward(state.first, gradient, BETA_1), _toward(state.second, gradient * gradient, BETA_2)
    now, ahead = (BETA_1 * (1 - 0.5 * 0.96 ** (step + offset)) for offset in (0, 1))
    product = state.product * now
    lookahead = first * (ahead / (1 - product * ahead)) + gradient * ((1 - now) / (1 - product))
    move = lookahead / (tf.sqrt(second * (1 / (1 - BETA_2**step))) + NADAM_EPSILON)
    return move, Moments(first, second, product)


OPTIMIZERS = {name: globals()[name] for name in DEFAULT_RATES}
