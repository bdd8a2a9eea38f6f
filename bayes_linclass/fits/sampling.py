"""Chains of draws from the twin, and ArviZ's judgement of them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linclass import _limits
from bayes_linclass._checks import counted
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.draws import ESS_FLOOR, R_HAT_LIMIT, Draws
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.threads import borrowed_threads
from bayes_linclass.twins.arviz_adapter import bfmi, chain_diagnostics
from bayes_linclass.twins.loading import in_pymc
from bayes_linclass.twins.twin import Twin

CHAINS = 4
TUNE = 250
TARGET_ACCEPT = 0.8
CAUTIOUS_ACCEPT = 0.95


@dataclass(frozen=True, eq=False)
class Run:
    """`draws` and `values` have the chains end to end; `statistics` are (chain, draw)."""

    draws: Draws
    values: Array
    n_chains: int
    statistics: dict[str, Array]
    # ArviZ's, if the draws came in one.
    container: Any = field(default=None, repr=False)

    @property
    def chains(self) -> Array:
        return self.values.reshape(self.n_chains, -1, self.values.shape[1])

    @cached_property
    def by_parameter(self) -> dict[str, Array]:
        return chain_diagnostics(self.chains)

    @cached_property
    def summary(self) -> dict[str, Any]:
        summary = {
            "chains": self.n_chains,
            "draws": len(self.values),
            "r_hat": float(self.by_parameter["r_hat"].max()),
            "ess_bulk": float(self.by_parameter["ess_bulk"].min()),
            "ess_tail": float(self.by_parameter["ess_tail"].min()),
        }
        if "diverging" in self.statistics:
            summary["divergences"] = int(self.statistics["diverging"].sum())
        if "energy" in self.statistics:
            summary["bfmi"] = float(bfmi(self.statistics["energy"]).min())
        return summary

    @property
    def problems(self) -> list[str]:
        found, summary = [], self.summary
        # Written so that NaN, from a chain that never moved, fails.
        if not summary["r_hat"] <= R_HAT_LIMIT:
            found.append(f"R-hat reaches {summary['r_hat']:.3f} (the limit is {R_HAT_LIMIT})")
        for kind in ("bulk", "tail"):
            size = summary[f"ess_{kind}"]
            if not size >= ESS_FLOOR:
                found.append(f"the {kind} ESS falls to {size:.0f} (at least {ESS_FLOOR} is needed)")
        if summary.get("divergences"):
            found.append(f"{counted(summary['divergences'], 'transition')} diverged")
        return found


def twin_of(fit: BayesianFit, design: Design) -> Twin:
    """BLAS's threads would change the whitening's last digits, and with them a seed's chains."""
    with borrowed_threads(), in_pymc():
        return fit.twin(design)


def pymc_model_of(fit: BayesianFit, design: Design) -> Any:
    with in_pymc():
        return fit.pymc_model(design)


def run_twin(
    fit: BayesianFit,
    twin: Twin,
    draws: int,
    chains: int,
    seed: int,
    target_accept: float,
    tune: int = TUNE,
) -> Run:
    from bayes_linclass.twins.nuts import run_nuts

    require_room(fit, (tune + draws) * chains)
    if target_accept in (TARGET_ACCEPT, CAUTIOUS_ACCEPT) and twin.least_accept:
        # The cautious setting stays as much more cautious as it was.
        target_accept = 1 - (1 - twin.least_accept) * (1 - target_accept) / (1 - TARGET_ACCEPT)
    tune = max(tune, twin.least_tune) if tune == TUNE else tune
    with borrowed_threads() as threads:
        sampled, statistics = run_nuts(twin, draws, chains, tune, target_accept, seed, threads)
        if twin.lifted is not None:
            sampled = twin.lifted(sampled, np.random.default_rng(seed))
    return Run(sampled, fit.flatten(sampled), chains, statistics)


def require_room(fit: BayesianFit, n_draws: int) -> None:
    size = n_draws * fit.draw_size
    _limits.require(size, _limits.CELLS, "numbers in the draws", "Ask for fewer draws.")
