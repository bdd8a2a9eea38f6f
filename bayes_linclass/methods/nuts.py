"""NUTS on the twin as a method: the last resort."""

from dataclasses import replace
from typing import Any

from bayes_linclass._patience import affordable, is_limited
from bayes_linclass.checks.reference import from_run
from bayes_linclass.checks.tolerances import Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.fits import sampling
from bayes_linclass.fits.bayesian import require_few_effects, twin_rows
from bayes_linclass.methods.base import Finding, SamplingMethod
from bayes_linclass.regression.chains.posterior import sample_of_chains, trace_of
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.names import unnamed
from bayes_linclass.regression.problem import Problem

FEWEST_DRAWS, TERM_DRAWS = 4_000, 8_000
# Gradients in a transition, for the posteriors that no cheaper method can fit.
STEPS = 40
COMPILING_SECONDS = 10
# Unasked, it may take this many times as long as another step: nothing comes after it.
PATIENCE = 3
# Past this many coefficients, "auto" does not wait for it to learn their scale.
MOST_UNASKED = 100


class Nuts(SamplingMethod):
    name, title = "nuts", "NUTS"
    last_resort, is_mcmc, most_noise = True, True, 0.05

    def require(self, problem: Problem, design: Design) -> None:
        super().require(problem, design)
        twin_rows(design, len(design.schema.coefficient_names))
        require_few_effects(design.schema)

    def is_worth_trying(self, fit: RegressionFit, design: Design) -> bool:
        """Where chains have mixed but leave a figure rough, its far fewer draws would not help."""
        return not (fit.method.name == "chains" and fit.diagnostics["converged"])

    def takes_long(self, fit: RegressionFit, design: Design) -> bool:
        model, size = fit.model, fit.model.n_raw
        # With no more rows than coefficients, the posterior is the prior, truncated by the rows.
        # NUTS then takes many small steps, and a narrower prior is the better cure.
        truncated = not model.terms and size >= fit.schema.total_weight and is_limited()
        learns_a_scale = model.n_hyper > model.layout.n_variation
        slow = truncated or (learns_a_scale and size > MOST_UNASKED)
        return slow or affordable_draws(design, FEWEST_DRAWS) < FEWEST_DRAWS

    def run(self, earlier: RegressionFit, design: Design, max_iter: int) -> RegressionFit:
        model, problem = earlier.model, earlier.problem(design)
        earlier = earlier if model.terms else earlier.with_error(design)
        run = self._sampled(earlier, design, TERM_DRAWS if model.terms else problem.wanted_ess)
        reference = replace(from_run(self.title, run, True), by_quantiles=model.lacks_moments)
        figures = {"converged": not run.problems, **run.summary, **reference.moments.noise}
        posterior = sample_of_chains(model, *unnamed(model, run.draws))
        fit = self.found(earlier, posterior, None, **figures)
        return replace(fit, trace=trace_of(model, run.statistics))

    def _sampled(self, fit: RegressionFit, design: Design, draws: int) -> sampling.Run:
        """Again with smaller steps, if the first run fails its diagnostics and there is time."""
        twin, chains = sampling.twin_of(fit, design), sampling.CHAINS
        time_for = affordable_draws(design, 2 * draws)
        draws = min(draws, max(time_for, FEWEST_DRAWS))
        for accept in (sampling.TARGET_ACCEPT, sampling.CAUTIOUS_ACCEPT):
            settings = draws // chains, chains, fit.seed, accept
            run = sampling.run_twin(fit, twin, *settings)
            if not run.problems or time_for < 2 * draws:
                break
        return run

    def check(self, fit: RegressionFit, design: Design, bands: Tolerances | None) -> Finding:
        found = fit.diagnostics
        if found["converged"] and (noisy := self.too_noisy(found)):
            return False, noisy[0]
        return found["converged"], (
            f"R-hat is {found['r_hat']:.3f}, the bulk ESS {found['ess_bulk']:,.0f}, and "
            f"{found['divergences']} transitions diverged"
        )

    def figures(self, found: dict[str, Any]) -> tuple[float, str]:
        ess, divergences = min(found["ess_bulk"], found["ess_tail"]), found["divergences"]
        return ess, f"R-hat {found['r_hat']:.3f}, ESS {ess:,.0f}, {divergences} divergences"

    def failure(self, fit: RegressionFit) -> str:
        return (
            f"{super().failure(fit)} Use a narrower prior, or examine a longer run from sample()."
        )


def seconds_per_transition(design: Design) -> float:
    """Roughly, on two cores. The twin holds its rows in full, and its whitening nearly so."""
    schema = design.schema
    size, n_predictors = len(schema.coefficient_names), len(schema.classes) - 1
    slopes = schema.n_sets * sum(len(group.terms) for group in schema.groups)
    per_row = 25 * n_predictors + size / 4 + 5 * slopes
    return 1e-9 * STEPS * (3_000 + design.rows.n_rows * per_row + size**2 / 2) / 2


def affordable_draws(design: Design, most: int) -> int:
    tuning = sampling.CHAINS * sampling.TUNE
    each, setup = seconds_per_transition(design) / PATIENCE, COMPILING_SECONDS / PATIENCE
    return affordable(each, most + tuning, setup) - tuning
