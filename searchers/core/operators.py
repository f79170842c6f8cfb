"""The steps of differential evolution, on points of the unit cube with one point a row.

Storn and Price, Journal of Global Optimization 11, 1997 (rand/1/bin); Zhang and Sanderson, IEEE
Transactions on Evolutionary Computation 13, 2009 (current-to-pbest/1 and the rule at the bounds).
"""

import numpy as np


def mutate(base: np.ndarray, plus: np.ndarray, minus: np.ndarray, weight: float | np.ndarray) -> np.ndarray:
    return base + weight * (plus - minus)


def cross(targets: np.ndarray, mutants: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """The mutant's coordinates where `taken`. One past a bound lands halfway from the target to it."""
    inside = np.where(mutants < 0, targets / 2, np.where(mutants > 1, (targets + 1) / 2, mutants))
    return np.where(taken, inside, targets)


def binomial(rng: np.random.Generator, shape: tuple[int, ...], rate: float | np.ndarray) -> np.ndarray:
    """Which coordinates cross over: each with probability `rate`, and one a row for certain."""
    taken = rng.random(shape) < rate
    taken[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] = True
    return taken


def offspring(
    rng: np.random.Generator,
    targets: np.ndarray,
    base: np.ndarray,
    plus: np.ndarray,
    minus: np.ndarray,
    weight: float | np.ndarray,
    rate: float | np.ndarray,
    unordered: np.ndarray,
) -> np.ndarray:
    """Mutation, then crossover."""
    mutants = mutate(base, plus, minus, weight)
    if unordered.any():
        # Options have no distance, so a difference between the donors is a chance to draw a new one.
        redrawn = (plus != minus) & (rng.random(targets.shape) < weight)
        mutants = np.where(unordered, np.where(redrawn, rng.random(targets.shape), base), mutants)
    return cross(targets, mutants, binomial(rng, targets.shape, rate))


def small_steps(
    rng: np.random.Generator, centres: np.ndarray, spread: float | np.ndarray, unordered: np.ndarray
) -> np.ndarray:
    """Gaussian steps. An option is drawn again with probability `spread`."""
    redrawn = np.where(rng.random(centres.shape) < spread, rng.random(centres.shape), centres)
    moved = np.where(unordered, redrawn, centres + spread * rng.standard_normal(centres.shape))
    return cross(centres, moved, np.array(True))


def latin_hypercube(rng: np.random.Generator, count: int, dimensions: int) -> np.ndarray:
    cells = rng.random((count, dimensions)).argsort(axis=0)
    return (cells + rng.random(cells.shape)) / count
