"""Choosing a prior's scale by the evidence (Bishop 3.5, 4.4.1)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

from bayes_linclass import _checks
from bayes_linclass._warnings import ConvergenceWarning, warn
from bayes_linclass.numerics.logs import log_sum
from bayes_linclass.numerics.rows import Array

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


def by_bridge(
    log_joint: Callable[[Array], Array], draws: Array, at_draws: Array, rng: np.random.Generator
) -> tuple[float, float]:
    """Log evidence by Meng and Wong's bridge, and its standard error, from (chains, N, D) draws.

    Half of the chains fit the Gaussian at its other end. The draws are roughly whitened, so where
    they are too few for a covariance, their sds serve.
    """
    half, size = len(draws) // 2, draws.shape[2]
    fitting, held_out = (part.reshape(-1, size) for part in (draws[:half], draws[half:]))
    mean, sds = fitting.mean(axis=0), fitting.std(axis=0)
    normals, white = rng.standard_normal(held_out.shape), (held_out - mean) / sds
    log_height = -np.log(np.sqrt(2 * np.pi) * sds).sum()
    offsets = normals
    if 8 * size < len(fitting):
        root = np.linalg.cholesky(np.atleast_2d(np.corrcoef(fitting.T)))
        offsets, white = normals @ root.T, np.linalg.solve(root, white.T).T
        log_height -= np.log(root.diagonal()).sum()
    at_proposed = np.nan_to_num(log_joint(mean + sds * offsets), nan=-1e300, neginf=-1e300)
    proposed = at_proposed + (normals**2).sum(axis=1) / 2 - log_height
    posterior = at_draws[half:].ravel() + (white**2).sum(axis=1) / 2 - log_height
    estimate = float(log_sum(proposed) - np.log(len(proposed)))
    for _ in range(200):
        above, below = expit(proposed - estimate), expit(estimate - posterior)
        step = float(np.log(above.mean() / below.mean()))
        estimate += step
        if abs(step) < 1e-8:
            break
    by_chain = below.reshape(len(draws) - half, -1).mean(axis=1)
    variance = sum(each.var(ddof=1) / each.mean() ** 2 / len(each) for each in (above, by_chain))
    # With less than one draw's worth of overlap, the ends of the bridge do not meet.
    return estimate, float(np.sqrt(variance)) if above.sum() >= 1 else np.inf
