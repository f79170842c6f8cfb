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
    weight = np.sqrt(evidence / max(np.sum(left**2), 1e-300))
    system = (
        np.concatenate([parts * weight, np.diag(1 / DOUBT)]),
        np.concatenate([left * weight, usual / DOUBT]),
    )
    options = BASELINES | {"blend": tuple(lsq_linear(*system, bounds=(0, 1.2)).x.tolist())}
    return min(options.items(), key=lambda option: np.sum((left - parts @ option[1]) ** 2))
