"""Expectation propagation (Bishop 10.7) as a method: when it applies, and how it is checked."""

import numpy as np

from bayes_linclass import _limits
from bayes_linclass._dialect import option
from bayes_linclass._patience import affordable
from bayes_linclass.checks.reference import importance_references
from bayes_linclass.checks.tolerances import Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.methods.base import Finding, RegressionMethod, Trust
from bayes_linclass.methods.importance import (
    DRAWS_ARE_BETTER,
    against_draws,
    against_the_sample,
    most_uncertain,
)
from bayes_linclass.methods.laplace import NEAR_GAP, NEAR_MEAN_ERROR, NEAR_SD_ERROR
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.inference.costs import seconds_per_sweep
from bayes_linclass.regression.inference.ep import require_two_classes
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.problem import Problem

# Where Laplace is near, and where it is far off.
FEW_SWEEPS, MANY_SWEEPS = 6, 20


class ExpectationPropagation(RegressionMethod):
    name, title = "ep", "expectation propagation"
    multi_class, proposes = False, True

    def title_for(self, model: Model) -> str:
        return f"nested {self.title}" if model.n_hyper else self.title

    def predictive_for(self, model: Model) -> str:
        return "quadrature"

    def require(self, problem: Problem, design: Design) -> None:
        super().require(problem, design)
        require_two_classes(problem.conditional.likelihood)
        problem.rows.in_memory("Expectation propagation")

    def takes_long(self, fit: RegressionFit, design: Design) -> bool:
        """With terms it is the first fit, and so has been run, or else is ruled out."""
        if fit.model.terms:
            return False
        problem = fit.problem(design)
        sweeps = FEW_SWEEPS if problem.quick_error.worst_mean <= NEAR_MEAN_ERROR else MANY_SWEEPS
        return affordable(seconds_per_sweep(problem.objective), sweeps) < sweeps

    def ruled_out(self, fit: RegressionFit, design: Design) -> str | None:
        return DRAWS_ARE_BETTER if fit.problem(design).is_better_drawn else None

    def run(self, earlier: RegressionFit, design: Design, max_iter: int) -> RegressionFit:
        problem = earlier.problem(design)
        if not earlier.model.terms:
            # Once begun, it may take twice the time that was expected.
            max_iter = affordable(seconds_per_sweep(problem.objective) / 2, max_iter)
        return self.approximated(earlier, design, problem.ep(max_iter))

    def check(self, fit: RegressionFit, design: Design, bands: Tolerances | None) -> Finding:
        if not fit.diagnostics["converged"]:
            return False, "it did not converge"
        if fit.model.terms:
            return against_the_sample(fit, design, bands)
        if bands is None and (finding := _by_expansion(fit, design)):
            return finding
        if not fit.problem(design).has_time_to_sample:
            return False, "importance sampling would take too long to check it"
        references, rows = importance_references(fit, design, None), most_uncertain(fit, design)
        with fit.problem(design).budget.for_importance():
            return against_draws(fit, references, rows, bands)

    def unchecked(self, fit: RegressionFit) -> Trust:
        if fit.model.layout.n_effects <= _limits.LEVEL_EFFECTS:
            return super().unchecked(fit)
        return None, (
            "It converged, which is no proof of accuracy: with this many levels, even a small bias "
            f"can exceed an sd's own uncertainty. {option('method', 'importance')} corrects it."
        )

    def failure(self, fit: RegressionFit) -> str:
        return (
            f"Expectation propagation did not converge in {fit.n_iter} sweeps, so this posterior "
            f"cannot be trusted. Raise max_iter, or use {option('method', 'auto')}."
        )


def _by_expansion(ep: RegressionFit, design: Design) -> Finding | None:
    """Near a Gaussian, the mode plus its estimated shift is a second answer."""
    problem, posterior = ep.problem(design), ep.posterior
    laplace, error = problem.mode, problem.error
    shifted = laplace.moved(error.shift).mean
    gap = np.abs((posterior.mean - shifted) / posterior.sd).max()
    near = error.mean_error.max() <= NEAR_MEAN_ERROR and error.sd_error.max() <= NEAR_SD_ERROR
    near &= (np.abs(posterior.sd / laplace.sd - 1) <= error.sd_error + NEAR_GAP).all()
    if not (problem.laplace.converged and near and gap <= NEAR_GAP):
        return None
    return True, f"the shifted Laplace means agree within {gap:.3f} sd"
