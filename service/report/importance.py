"""Which hyperparameters decide a candidate's loss.

A forest learns to rank the candidates from their configs. A hyperparameter's importance is how much worse
it ranks candidates that it has not seen when that hyperparameter is shuffled among them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...trainables.errors import InputError
from ..records import Candidate
from .space import Dimension, dimensions, searched_space

if TYPE_CHECKING:
    from ..run import Run

FEWEST = 15
# The earliest are used: they cover the space, where later ones crowd around the optimum.
MOST = 1000
_FOLDS, _TREES, _SHUFFLES, _MAX_OPTIONS = 5, 30, 5, 20


@dataclass(frozen=True)
class Importance:
    # By name, the largest first: the share of the variance in rank that it decides, and its standard error.
    shares: dict[str, float]
    errors: dict[str, float]
    # The share of the variance in rank that the forest predicts for unseen candidates.
    explained: float
    # How many candidates were compared, and the training that each had; None if the search sets none.
    candidates: int
    epochs: int | None


def hyperparameter_importance(run: "Run") -> Importance:
    """How much each hyperparameter of a `search` or `tune` run matters, from its candidates so far."""
    spec = run.spec()
    if spec["kind"] not in ("search", "tune"):
        raise InputError(f"Run {run.name} is of kind {spec['kind']}. Name a search or a tune run.")
    candidates = run.candidates()
    if found := importance_among(candidates, searched_space(spec, run.best())):
        return found
    raise InputError(
        f"Importance needs {FEWEST} equally trained candidates that differ in config and loss, and run "
        f"{run.name} has {len(equally_trained(candidates))}. Wait for more, or resume it with more --trials."
    )


def equally_trained(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The largest group that ended at the same total of epochs.

    Only good configs train on, so across groups they would also be credited with what training brings.
    """
    groups: dict[int, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        if candidate.status in ("finished", "pruned", "diverged", "failed"):
            groups[candidate.epochs or 0].append(candidate)
    return max(groups.items(), key=lambda group: (len(group[1]), group[0]), default=(0, []))[1]


def importance_among(candidates: Sequence[Candidate], space: Mapping[str, Any]) -> Importance | None:
    """None if too few candidates can be compared. Those that failed or diverged rank last."""
    peers = equally_trained(candidates)[:MOST]
    searched = [dimension for dimension in dimensions(space) if dimension.searched]
    losses = [np.inf if peer.loss is None else peer.loss for peer in peers]
    if len(peers) < FEWEST or len(set(losses)) < 2 or not searched:
        return None
    # One that was pruned ranks behind all that trained for longer.
    rounds = [
        -peer.details["rounds"] if peer.status == "pruned" else -np.inf if peer.loss is not None else 0
        for peer in peers
    ]
    ranks = _ranks(_ranks(rounds) * (2 * len(peers) + 2) + _ranks(losses))
    misses = _shuffle_each([_encode(dimension, peers) for dimension in searched], ranks) / ranks.var()
    # A shuffle takes the right value away and puts a wrong one in, so it adds an input's variance twice.
    rises = (misses[1:] - misses[0]) / 2
    order = np.argsort(-rises.mean(axis=1), kind="stable")
    return Importance(
        {searched[i].name: float(rises[i].mean().clip(0, 1)) for i in order},
        {searched[i].name: float(rises[i].std(ddof=1) / np.sqrt(len(peers))) for i in order},
        max(1 - float(misses[0].mean()), 0.0),
        len(peers),
        peers[0].epochs,
    )


def _ranks(values: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Ranks make the scale of a loss or a range irrelevant, and one huge loss harmless."""
    from scipy.stats import rankdata

    return rankdata(np.array(values, float))


def _encode(dimension: Dimension, peers: Sequence[Candidate]) -> np.ndarray:
    """[candidate, column]: one column of ranks for numbers, and one for each common option otherwise."""
    numeric = all(isinstance(option, int | float) for option in dimension.options or ())
    found = [(dimension.value if numeric else dimension.position)(peer.config) for peer in peers]
    # Where it is inactive it takes random active values, or it would get the credit for its branch.
    stand_ins = np.random.default_rng(0).choice(
        [each for each in found if each is not None] or [0], len(found)
    )
    values = [stand_in if each is None else each for each, stand_in in zip(found, stand_ins, strict=True)]
    if numeric:
        return _ranks(values)[:, None]
    places = np.array(values, int)
    return places[:, None] == np.argsort(-np.bincount(places), kind="stable")[:_MAX_OPTIONS]


def _shuffle_each(inputs: Sequence[np.ndarray], ranks: np.ndarray) -> np.ndarray:
    """[1 + input, candidate]: cross-validated squared errors, as they are and with each input shuffled."""
    from sklearn.ensemble import ExtraTreesRegressor

    rng, table = np.random.default_rng(0), np.hstack(inputs).astype(np.float32)
    owner = np.repeat(np.arange(len(inputs)), [columns.shape[1] for columns in inputs])
    folds = rng.permutation(len(ranks)) % _FOLDS
    misses = np.zeros((1 + len(inputs), len(ranks)))
    for fold in range(_FOLDS):
        forest = ExtraTreesRegressor(_TREES, min_samples_leaf=2, random_state=fold)
        forest.fit(table[folds != fold], ranks[folds != fold])
        unseen = np.tile(np.flatnonzero(folds == fold), _SHUFFLES)
        donors = table[rng.integers(len(ranks), size=len(unseen))]
        # No column belongs to input -1, so the first error is that of the configs as they are.
        for shuffled in range(-1, len(inputs)):
            predicted = forest.predict(np.where(owner == shuffled, donors, table[unseen]))
            np.add.at(misses[1 + shuffled], unseen, (predicted - ranks[unseen]) ** 2 / _SHUFFLES)
    return misses
