"""How much of each term goes into the delivered forecast, chosen on the validation rows."""

import numpy as np
from scipy.optimize import lsq_linear

from .design import Terms

BASELINES = {
    "ridge": (0.0, 0.0, 0.0, 0.0),
    "seasonal_naive": (0.0, 0.0, 1.0, 0.0),
    "persistence": (0.0, 0.0, 0.0, 1.0),
}
# How far each share is expected to lie from its default, before any validation. Little for the first
# two: validation judges lucky networks, fitted on fewer rows than those that are delivered.
DOUBT = np.array([0.08, 0.15, 0.3, 0.05])
# A long series soon shows that it needs none of this; a short one cannot, and is safer with it.
LEANING = np.array([0.05, 0.0, 0.2, 0.0])
WAYS = (1.0, 0.7, 0.4)


def choose_shares(
    terms: Terms, outputs: np.ndarray, truth: np.ndarray, usual: tuple[float, ...], evidence: float
) -> tuple[str, tuple[float, ...]]:
    """The forecaster that validation favours, by name, and its shares.

    The least-squares shares are drawn toward the `usual` ones, less so the more `evidence` (independent
    windows) there is.
    """
    observed = np.isfinite(truth)
    parts = np.stack(terms.ways(outputs), axis=2)[observed]
    left = (truth - terms.base)[observed]

    def error(option: tuple[str, tuple[float, ...]]) -> float:
        return float(np.sum((left - parts @ option[1]) ** 2))

    baseline = min(BASELINES.items(), key=error)
    # Where a naive forecast beats the ridge, the mean of the two is a safer start than either.
    centre = usual + LEANING if baseline[0] == "ridge" else (usual + LEANING + baseline[1]) / 2
    rounding = 1e-12 * max(map(error, BASELINES.items())) + 1e-200
    weight = np.sqrt(evidence / (error(baseline) + rounding))
    rows = np.concatenate([parts * weight, np.diag(1 / DOUBT)])
    shares = lsq_linear(rows, np.concatenate([left * weight, centre / DOUBT]), bounds=(0, 1.2)).x
    # A blend that loses to the baseline may still win nearer to it.
    blends = [("blend", tuple((way * shares + (1 - way) * np.array(baseline[1])).tolist())) for way in WAYS]
    return next((blend for blend in blends if error(blend) + rounding < error(baseline)), baseline)
