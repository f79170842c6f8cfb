"""A ridge forecast with one penalty for each group of features, chosen on blocks of the training rows."""

from collections.abc import Iterator, Sequence

import numpy as np

# The folds of the cross-validation, each a stretch of time.
BLOCKS = 6
# As fractions of a feature's own sum of squares.
PENALTIES = 10.0 ** np.arange(-5, 2.1)
# Penalties are tried on this many of the steps ahead.
PROBED_STEPS = 4


def fit_ridge(
    groups: Sequence[np.ndarray], stepwise: np.ndarray, changes: np.ndarray, weights: np.ndarray, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients [feature, step] for the groups and [step, feature] for `stepwise`.

    Origins come in time order, and `changes` [origin, step] is NaN where it was not observed. They were
    taken from `rows` readings.
    """
    shared = np.concatenate(groups, axis=1)
    width, horizon = shared.shape[1], changes.shape[1]
    group_of = np.repeat(np.arange(len(groups) + 1), [part.shape[-1] for part in (*groups, stepwise)])
    observed = np.isfinite(changes)
    roots = np.sqrt(weights[:, None] * observed).astype(float)
    changes = np.nan_to_num(changes)
    # In a series only a few horizons long, stronger penalties are preferred.
    scarcity = horizon / rows
    pooled_penalty, tolerance = 0.02 + 0.6 * scarcity, 0.001 + 25 * scarcity**2

    # Each step's coefficients shrink toward those of all steps together, which a short series can afford.
    pooled = (stepwise * roots[..., None]).reshape(changes.size, -1)
    gram = pooled.T @ pooled
    prior = _solve(gram, pooled.T @ (changes * roots).ravel(), pooled_penalty * np.diag(gram))
    left = changes - stepwise @ prior

    own = np.concatenate([stepwise, left[..., None]], axis=2)
    ends = np.linspace(0, len(shared), BLOCKS + 1).astype(int)
    probed = np.unique(np.linspace(0, horizon - 1, PROBED_STEPS + 1).round().astype(int)[1:])
    blocks = np.array(
        [
            list(_moments(shared[part], own[part, probed], weights[part], observed[part, probed]))
            for part in map(slice, ends, ends[1:])
        ]
    )
    sizes = np.diagonal(blocks.sum(0).mean(0))[:-1].copy()
    # The first group shares one unit, so its small features need no more freedom than its large ones.
    sizes[group_of == 0] = np.median(sizes[group_of == 0])
    # Fitting on all other blocks suits a short series, and on earlier ones a drifting one. Average both.
    schemes = (blocks.sum(0) - blocks, blocks), (blocks.cumsum(0)[1:-1], blocks[2:])
    penalties = [_choose_penalties(*scheme, sizes, group_of, tolerance) for scheme in schemes]

    errors = np.mean((left * roots) ** 2, axis=0)
    noise = errors / max(errors[probed].mean(), 1e-30)
    solved = np.array(
        [
            np.mean([_solve(m[:-1, :-1], m[:-1, -1], penalty * noise[step]) for penalty in penalties], axis=0)
            for step, m in enumerate(_moments(shared, own, weights, observed))
        ]
    )
    return solved[:, :width].T.astype(np.float32), (solved[:, width:] + prior).astype(np.float32)


def _moments(
    shared: np.ndarray, own: np.ndarray, weights: np.ndarray, observed: np.ndarray
) -> Iterator[np.ndarray]:
    """For each step, the weighted products of the shared columns and its `own`, over its observed rows."""
    roots = np.sqrt(weights, dtype=float)[:, None]
    shared = shared * roots
    # The large part is the same for all steps, but for the few rows that each one lacks.
    whole = shared.T @ shared
    for step, seen in enumerate(observed.T):
        rest, lacking = own[:, step] * (roots * seen[:, None]), shared[~seen]
        cross = rest.T @ shared
        yield np.block([[whole - lacking.T @ lacking, cross.T], [cross, rest.T @ rest]])


def _solve(gram: np.ndarray, product: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    # The floor keeps a feature that is always zero from making the system singular.
    return np.linalg.solve(gram + np.diag(penalties + 1e-9), product[..., None])[..., 0]


def _choose_penalties(
    fitted: np.ndarray, held: np.ndarray, sizes: np.ndarray, group_of: np.ndarray, tolerance: float
) -> np.ndarray:
    """Each feature's penalty, by coordinate descent on the error in the held blocks.

    The strongest is taken that costs no more than `tolerance`, as a fraction of that error.
    """

    def error(penalties: np.ndarray) -> float:
        solved = _solve(fitted[..., :-1, :-1], fitted[..., :-1, -1], penalties * sizes)
        residual = np.concatenate([solved, -np.ones((*solved.shape[:2], 1))], axis=2)[..., None]
        return abs(float(np.sum(residual * (held @ residual))))

    chosen = np.full(len(group_of), 0.01)
    for group in [*np.unique(group_of), 0]:
        errors = np.array([error(np.where(group_of == group, penalty, chosen)) for penalty in PENALTIES])
        chosen[group_of == group] = PENALTIES[errors <= errors.min() * (1 + tolerance)].max()
    return chosen * sizes
