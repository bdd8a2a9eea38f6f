"""Choosing a prior's scale by the evidence (Bishop 3.5, 4.4.1)."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

LOG_SCALES = np.log(10) * np.linspace(-3, 3, 7)


def best_scale(log_evidence: Callable[[float], float]) -> tuple[float, bool]:
    """The scale with the most evidence, and whether it lies inside the range searched."""

    def loss(log_scale: float) -> float:
        return -log_evidence(float(np.exp(log_scale)))

    # The evidence is flat for very narrow priors, which would strand a local search.
    coarse = int(np.argmin([loss(log_scale) for log_scale in LOG_SCALES]))
    bounds = LOG_SCALES[np.clip([coarse - 1, coarse + 1], 0, len(LOG_SCALES) - 1)]
    best = minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-3}).x
    return float(np.exp(best)), bool(abs(best) < LOG_SCALES[-1] - 0.05)
