"""Many short Hamiltonian chains (Bishop 11.5) as a method."""

from dataclasses import replace
from typing import Any

from bayes_linclass._dialect import option, spelled
from bayes_linclass._warnings import ApproximationWarning, warn
from bayes_linclass.checks.tolerances import Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import require_few_effects
from bayes_linclass.methods.base import Finding, SamplingMethod
from bayes_linclass.regression.chains.mixing import LEAST_ESS, mixing_problems, noise_problems
from bayes_linclass.regression.chains.posterior import sample_of_chains, trace_of
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.problem import Problem

ROUGH = "Such a figure rests on rare draws in a long tail, so prefer intervals to sds."


class HamiltonianChains(SamplingMethod):
    name, title = "chains", "Hamiltonian chains"
    is_mcmc, safe_ess = True, LEAST_ESS

    def require(self, problem: Problem, design: Design) -> None:
        super().require(problem, design)
        problem.rows.in_memory("A fit by chains")
        require_few_effects(design.schema)

    def takes_long(self, fit: RegressionFit, design: Design) -> bool:
        return not fit.problem(design).budget.allows_chains

    def run(self, earlier: RegressionFit, design: Design, max_iter: int) -> RegressionFit:
        chains = earlier.problem(design).chains(earlier.seed)
        earlier = earlier if earlier.model.terms else earlier.with_error(design)
        theta, hyper, statistics = chains.draws()
        posterior = sample_of_chains(earlier.model, theta, hyper)
        fit = self.found(earlier, posterior, None, converged=not chains.problems, **chains.figures)
        return replace(fit, trace=trace_of(fit.model, statistics))

    def check(self, fit: RegressionFit, design: Design, bands: Tolerances | None) -> Finding:
        problems = mixing_problems(fit.diagnostics) + self.too_noisy(fit.diagnostics)
        return not problems, "; ".join(problems) or self.figures(fit.diagnostics)[1]

    def figures(self, found: dict[str, Any]) -> tuple[float, str]:
        ess, mean = min(found["ess_bulk"], found["ess_tail"]), found["mean_mcse"]
        errors = f"{mean:.3f} sd in a mean and {found['sd_mcse']:.1%} in an sd"
        return ess, f"R-hat {found['r_hat']:.3f}, ESS {ess:,.0f}, Monte Carlo error up to {errors}"

    def too_noisy(self, found: dict[str, Any]) -> list[str]:
        return noise_problems(found)

    def warn_if_unsound(self, fit: RegressionFit) -> None:
        super().warn_if_unsound(fit)
        noisy = self.too_noisy(fit.diagnostics)
        if noisy and fit.diagnostics["converged"] and not fit.trail:
            warn(f"The chains have mixed, but {noisy[0]}. {ROUGH}", ApproximationWarning)

    def failure(self, fit: RegressionFit) -> str:
        problems = "; ".join(mixing_problems(fit.diagnostics))
        other = "fewer columns" if fit.model.is_large else option("method", "nuts")
        return (
            f"The chains are not shown to have mixed: {problems}. So this posterior cannot be "
            f"trusted. Use a narrower prior, or {other}."
        )


def require_time_for_chains(problem: Problem, design: Design) -> None:
    """Unasked, for a model that no approximation could stand in for."""
    HamiltonianChains().require(problem, design)
    if not problem.budget.allows_chains:
        (*_, term), ridge = problem.model.scaled, spelled("prior=blc.RidgePrior()", "--prior ridge")
        cure = "fewer rows or columns" if problem.model.is_large else ridge
        raise ValueError(
            f"On this table only sampling can fit {term.phrase}, and it may take "
            f"{problem.plan.seconds / 60:,.0f} minutes or more. To run it, pass "
            f"{option('method', 'chains')}. For a faster fit, use {cure}."
        )
