"""Whether chains have mixed, and the Monte Carlo error of what they say.

ArviZ's diagnostics of every figure would take longer than the chains. So all figures are screened
by how far the chains disagree and how slowly they move, and ArviZ judges those that look worst.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_linclass._checks import counted
from bayes_linclass.numerics.draws import ONE_SD, R_HAT_LIMIT, by_quantiles
from bayes_linclass.numerics.rows import Array
from bayes_linclass.twins.arviz_adapter import monte_carlo_error, short_chain_diagnostics

# Chains that share one of these overdispersed starts are a group of the nested R-hat.
STARTS = 8
# Of a mean, in sd; of an sd, as a share of it; and of a probability. The good bands are 0.1, 0.1
# and 0.01.
MOST_ERROR = {"mean_mcse": 0.035, "sd_mcse": 0.05, "probability_mcse": 0.008}
LEAST_ESS = 800
# Metropolis refuses a divergent path, so one does no harm. But their share bounds the mass that the
# chains may be unable to enter.
MOST_DIVERGENT = 0.005
# How many figures ArviZ is shown, for each way of looking bad.
SUSPECTS = 3
# Numbers that are screened at once.
STRIP_CELLS = 2**19


def suspects(values: Array, count: int = SUSPECTS) -> Array:
    """Of (chains, draws, F) figures, the worst as (F, chains, draws)."""
    step = max(STRIP_CELLS // values[..., 0].size, 16)
    strips = (values[..., first : first + step] for first in range(0, values.shape[2], step))
    signs = np.hstack([_signs_of_trouble(strip) for strip in strips])
    worst = np.unique(np.argsort(-signs, axis=1)[:, :count])
    return np.moveaxis(values[..., worst], 2, 0).astype(np.float64, order="C")


def _signs_of_trouble(values: Array) -> Array:
    """For the figures and for their squares: the spread between half chains, and the covariance of
    one draw with the next. A figure that never moved has the worst of each."""
    n_chains, length = values.shape[0], values.shape[1] // 2 * 2
    z = (values[:, :length] - values[0, 0]).astype(np.float32)
    with np.errstate(all="ignore"):
        z /= np.abs(z[:, -1]).max(axis=0)
        z -= z.mean(axis=(0, 1))
        z /= np.sqrt(np.einsum("ctf,ctf->f", z, z) / (n_chains * length))
        found = []
        for each in (z, z * z - 1):
            found.append(each.reshape(2 * n_chains, length // 2, -1).mean(axis=1).var(axis=0))
            found.append(np.einsum("ctf,ctf->f", each[:, 1:], each[:, :-1]))
    return np.nan_to_num(np.array(found), nan=np.inf)


def errors_of(worst: Array, robust: bool) -> dict[str, float]:
    """The largest among (F, chains, draws) values. If `robust`, of what stands for the moments."""
    flat = worst.reshape(len(worst), -1).T
    with np.errstate(all="ignore"):
        unit = worst / (by_quantiles(flat)[1] if robust else flat.std(axis=0))[:, None, None]
    if robust:
        low, mean, high = (monte_carlo_error(unit, level) for level in (ONE_SD[0], 0.5, ONE_SD[1]))
        sd = np.hypot(low, high) / 2
    else:
        mean, sd = monte_carlo_error(unit, "mean"), monte_carlo_error(unit, "sd")
    return {"mean_mcse": float(mean.max()), "sd_mcse": float(sd.max())}


def error_of_probabilities(chances: Array) -> dict[str, float]:
    """The largest among (chains, draws, F) values. One that is always 0 or 1 has none."""
    worst = np.argsort(-chances.mean(axis=1).std(axis=0))[: 2 * SUSPECTS]
    errors = monte_carlo_error(np.moveaxis(chances[..., worst], 2, 0), "mean")
    return {"probability_mcse": float(np.nan_to_num(errors).max())}


def convergence_of(worst: Array) -> dict[str, float]:
    found = short_chain_diagnostics(worst, STARTS)
    return {name: float(v.max() if name == "r_hat" else v.min()) for name, v in found.items()}


def mixing_problems(figures: Mapping[str, Any]) -> list[str]:
    """Why chains with these figures cannot be trusted. Written so that NaN fails."""
    found, divergences = [], figures["divergences"]
    if not figures["r_hat"] <= R_HAT_LIMIT:
        found.append(f"R-hat reaches {figures['r_hat']:.3f} (the limit is {R_HAT_LIMIT})")
    for kind in ("bulk", "tail"):
        if not (size := figures[f"ess_{kind}"]) >= LEAST_ESS:
            found.append(f"the {kind} ESS falls to {size:.0f} (at least {LEAST_ESS} is needed)")
    if divergences > MOST_DIVERGENT * figures["transitions"]:
        share = f"{divergences / figures['transitions']:.1%} (the limit is {MOST_DIVERGENT:.1%})"
        found.append(f"{counted(divergences, 'transition')} diverged, which is {share}")
    return found


def noise_problems(figures: Mapping[str, Any]) -> list[str]:
    """Chains that have mixed can leave a figure too rough, as where it rests on rare draws."""
    found = []
    phrases = "{:.3f} sd in a mean", "{:.1%} in an sd", "{:.4f} in a probability"
    for (name, most), phrase in zip(MOST_ERROR.items(), phrases, strict=True):
        if not figures[name] <= most:
            error, limit = phrase.format(figures[name]), phrase.format(most).partition(" ")[0]
            found.append(f"Monte Carlo error reaches {error} (the limit is {limit})")
    return found
