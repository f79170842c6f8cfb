"""How much of each term goes into the delivered forecast, chosen on the validation rows."""

import numpy as np
from scipy.optimize import lsq_linear

from .design import Terms

BASELINES = {
    "ridge": (0.0, 0.0, 0.0, 0.0),
    "seasonal_naive": (0.0, 0.0, 1.0, 0.0),
    "persistence": (0.0, 0.0, 0.0, 1.0),
}
# How far each share is expected to lie from its default, before any validation.
DOUBT = np.array([0.3, 0.4, 0.3, 0.1])


def choose_shares(
    terms: Terms, outputs: np.ndarray, truth: np.ndarray, usual: tuple[float, ...], evidence: float
) -> tuple[str, tuple[float, ...]]:
    """The forecaster that validation favours, by name, and its shares.

    The least-squares shares are drawn toward the `usual` ones, less so the more `evidence` (independent
    windows) there is.
    """
    observed = np.isfinite(truth)
    parts = np.concatenate([(terms.unit[:, None] * outputs)[..., None], terms.corrections], axis=2)[observed]
    left = (truth - terms.base)[observed]

    def error(option: tuple[str, tuple[float, ...]]) -> float:
        return float(np.sum((left - parts @ option[1]) ** 2))

    baseline = min(BASELINES.items(), key=error)
    # Where a naive forecast beats the ridge, the mean of the two is a safer start than either.
    centre = np.array(usual) if baseline[0] == "ridge" else (np.array(usual) + baseline[1]) / 2
    rounding = 1e-12 * max(map(error, BASELINES.items())) + 1e-200
    weight = np.sqrt(evidence / (error(baseline) + rounding))
    rows = np.concatenate([parts * weight, np.diag(1 / DOUBT)])
    shares = lsq_linear(rows, np.concatenate([left * weight, centre / DOUBT]), bounds=(0, 1.2)).x
    blend = "blend", tuple(shares.tolist())
    return blend if error(blend) + rounding < error(baseline) else baseline
