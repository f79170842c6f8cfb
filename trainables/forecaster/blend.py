"""The terms of a forecast, and their weights, chosen on the validation rows."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from ..engine.tensors import Tensor
from ..names import PERSISTENCE, RIDGE, SEASONAL_NAIVE
from .conditions import Conditions


class Blend(NamedTuple):
    """The weight of each term. With all at zero, the forecast is `Terms.base`."""

    networks: float = 0.0
    adapting: float = 0.0
    seasonal_naive: float = 0.0
    persistence: float = 0.0


class Terms(NamedTuple):
    """The parts of the forecasts from some origins, in the target's units."""

    # [origin, step]: the ridge's forecast, a correction for its recent errors, and each naive one minus it.
    base: Tensor
    adapting: Tensor
    seasonal_naive: Tensor
    persistence: Tensor
    # [origin]: what one unit of a network's output adds.
    unit: Tensor
    conditions: Conditions

    def forecast(self, outputs: Tensor, blend: Blend) -> Tensor:
        """`outputs` is the mean of the networks' outputs."""
        return self.base + sum(getattr(blend, name) * term for name, term in self.by_name(outputs).items())

    def by_name(self, outputs: Tensor) -> dict[str, Tensor]:
        """What a weight of one adds to `base`. Networks forecast the change from the last value."""
        networks = self.persistence + self.unit[:, None] * outputs
        return {name: networks if name == "networks" else getattr(self, name) for name in Blend._fields}


BASELINE_BLENDS = {
    RIDGE: Blend(),
    SEASONAL_NAIVE: Blend(seasonal_naive=1.0),
    PERSISTENCE: Blend(persistence=1.0),
}
# Added to a design's default blend. A long series soon outweighs it; a short one is safer with it.
PRIOR_MEAN_SHIFT = Blend(networks=0.05, seasonal_naive=0.2)
# Small for the first two: validation judges lucky networks, fitted on fewer rows than the final ones.
PRIOR_STD = Blend(networks=0.08, adapting=0.15, seasonal_naive=0.3, persistence=0.05)
# A little over one, since regularised terms tend to fall short.
MAX_WEIGHT = 1.2
# Tried in turn: the fraction of the fitted blend that is kept, the rest going to the best baseline.
SHRINKAGE = (1.0, 0.7, 0.4)
# Validation cannot tell networks apart whose errors differ by less than this fraction, over the root of
# its evidence. All of those are averaged.
TIED = 1.5


def choose_networks(forecasts: np.ndarray, truth: np.ndarray, evidence: float) -> list[int]:
    """Which of [network, origin, step] to average: the best, those tied with it, and any other that helps."""

    def error(places: list[int]) -> float:
        return float(np.nanmean((forecasts[places].mean(axis=0) - truth) ** 2))

    alone, chosen = [error([place]) for place in range(len(forecasts))], []
    for place in np.argsort(alone).tolist():
        if alone[place] <= (1 + TIED / evidence**0.5) * min(alone) or error([*chosen, place]) < error(chosen):
            chosen.append(place)
    return sorted(chosen)


def choose_blend(
    terms: Terms,
    outputs: np.ndarray | None,
    truth: np.ndarray,
    weights: np.ndarray,
    default: Blend,
    evidence: float,
) -> tuple[str, Blend]:
    """The forecaster that validation favours, by name, and its weights. Without networks, `outputs` is None.

    The least-squares weights are drawn toward `default`, less so the more `evidence` (independent windows)
    there is. `weights` multiply each origin's errors.
    """
    observed = np.isfinite(truth)
    columns = np.stack(list(terms.by_name(0.0 if outputs is None else outputs).values()), axis=2)
    columns, residual = (weights[..., None] * columns)[observed], (weights * (truth - terms.base))[observed]

    def error(blend: Blend) -> float:
        return float(np.sum((residual - columns @ blend) ** 2))

    name, baseline = min(BASELINE_BLENDS.items(), key=lambda item: error(item[1]))
    mean, std = np.add(default, PRIOR_MEAN_SHIFT), np.array(PRIOR_STD)
    if name != RIDGE:
        # Where a naive forecast beats the ridge, the mean of the two is a safer start than either.
        mean = (mean + baseline) / 2
    rounding = 1e-12 * max(map(error, BASELINE_BLENDS.values())) + 1e-200
    precision = np.sqrt(evidence / (error(baseline) + rounding))
    rows = np.concatenate([columns * precision, np.diag(1 / std)])
    wanted = np.concatenate([residual * precision, mean / std])
    free, fitted = [outputs is not None or term != "networks" for term in Blend._fields], np.zeros(len(std))
    fitted[free] = lsq_linear(rows.compress(free, axis=1), wanted, bounds=(0, MAX_WEIGHT)).x
    # A blend that loses to the baseline may still win nearer to it.
    blends = (Blend(*(kept * fitted + (1 - kept) * np.array(baseline)).tolist()) for kept in SHRINKAGE)
    return next(
        (("blend", one) for one in blends if error(one) + rounding < error(baseline)), (name, baseline)
    )
