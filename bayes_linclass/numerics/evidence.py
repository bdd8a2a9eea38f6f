"""Choosing a prior's scale by the evidence (Bishop 3.5, 4.4.1)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from bayes_linclass import _checks
from bayes_linclass._warnings import ConvergenceWarning, warn

LOG_SCALES = np.log(10) * np.linspace(-3, 3, 7)


def check_scale(name: str, value: Any) -> None:
    if not (isinstance(value, str) and value == "evidence"):
        _checks.positive(f"{name}, unless it is 'evidence',", value)


def scale_by_evidence(log_evidence: Callable[[float], float]) -> float:
    def loss(log_scale: float) -> float:
        return -log_evidence(float(np.exp(log_scale)))

    # The evidence is flat for very narrow priors, which would strand a local search.
    coarse = int(np.argmin([loss(log_scale) for log_scale in LOG_SCALES]))
    bounds = LOG_SCALES[np.clip([coarse - 1, coarse + 1], 0, len(LOG_SCALES) - 1)]
    best = minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-3}).x
    scale = float(np.exp(best))
    if not abs(best) < LOG_SCALES[-1] - 0.05:
        cause = "says nothing of the label" if scale < 1 else "cannot bound the parameters"
        warn(
            f"The evidence still rises at a prior scale of {scale:.3g}, the end of the search: the "
            f"data {cause}. That scale is used; a fixed one may serve better.",
            ConvergenceWarning,
        )
    return scale
