"""The Laplace approximation with its means moved by their estimated error, for large tables.

With a learned scale, that Gaussian stands for the likelihood, and the scale is sampled.
"""

import numpy as np

from bayes_linclass._dialect import option
from bayes_linclass._warnings import ApproximationWarning, warn
from bayes_linclass.checks.tolerances import Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.methods.base import Finding, RegressionMethod, Trust
from bayes_linclass.methods.importance import Importance, equally_weighted
from bayes_linclass.methods.laplace import NEAR_GAP, NEAR_SD_ERROR, Laplace
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.inference.costs import seconds_per_draw
from bayes_linclass.regression.inference.laplace_error import SMALL_SD_ERROR
from bayes_linclass.regression.inference.newton import WARM_START_ROWS
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.posterior import one_gaussian
from bayes_linclass.regression.predictive import THINNED
from bayes_linclass.regression.problem import Problem
from bayes_linclass.regression.sampling.importance import weight_problems

# For one draw. Below it importance sampling takes under a second, and gives the skew too.
QUICK_DRAW = 5e-5
# From here it comes before EP, which is slower where rows weigh less than one.
SURVEY_ROWS = 2_000
# The error of an expansion of the log likelihood that is half of the good band.
SMALL_ERROR = 0.05


class Shifted(RegressionMethod):
    name, title = "shifted", "the shifted Laplace approximation"
    proposes = True

    def predictive_for(self, model: Model) -> str:
        return THINNED if model.terms else Laplace().predictive_for(model)

    def require(self, problem: Problem, design: Design) -> None:
        if problem.model.terms and not problem.can_expand:
            raise ValueError(
                f"{option('method', self.name)} needs a Gaussian or ridge prior and no group-level "
                f"terms. Use {option('method', 'auto')}."
            )

    def is_worth_trying(self, fit: RegressionFit, design: Design) -> bool:
        problem = fit.problem(design)
        if fit.model.terms:
            return problem.has_many_rows
        slow = not problem.allows_ep and seconds_per_draw(problem.objective) > QUICK_DRAW
        return slow or fit.schema.n_rows >= (SURVEY_ROWS if fit.schema.survey else WARM_START_ROWS)

    def ruled_out(self, fit: RegressionFit, design: Design) -> str | None:
        if fit.model.terms:
            problem = fit.problem(design)
            return None if problem.is_expanded else _of_the_expansion(problem.expansion.error)
        sd = fit.problem(design).quick_error.sd_error.max()
        return None if sd <= NEAR_SD_ERROR else _of_the_sds(sd)

    def run(self, earlier: RegressionFit, design: Design, max_iter: int) -> RegressionFit:
        problem, converged = earlier.problem(design), earlier.diagnostics["converged"]
        if earlier.model.terms:
            found, sample = problem.expansion, problem.sample_of_expansion(earlier.seed)
            draws, evidence, figures = equally_weighted(earlier, problem, sample)
            figures["converged"] &= found.converged
            return self.found(earlier, draws, evidence, **figures, expansion_error=found.error)
        posterior = one_gaussian(problem.mode.moved(problem.quick_error.shift))
        return self.found(earlier, posterior, earlier.evidence, converged=converged)

    def check(self, fit: RegressionFit, design: Design, bands: Tolerances | None) -> Finding:
        """The shift is the first term of a series, and the next shows what it leaves."""
        if not fit.diagnostics["converged"]:
            return False, "it did not converge"
        if fit.model.terms:
            error = fit.diagnostics["expansion_error"]
            are_enough, of_draws = Importance().check(fit, design, bands)
            return are_enough and error <= SMALL_ERROR, f"{_of_the_expansion(error)}; {of_draws}"
        problem = fit.problem(design)
        left = problem.error_of(fit.posterior.gaussians.nodes[0])
        mean, sd = left.worst_mean, np.maximum(left.sd_error, problem.quick_error.sd_error).max()
        if not sd <= SMALL_SD_ERROR:
            return False, _of_the_sds(sd)
        finding = f"a second step would move its means by {mean:.3f} sd (the limit is {NEAR_GAP})"
        return mean <= NEAR_GAP, finding

    def unchecked(self, fit: RegressionFit) -> Trust:
        if (error := fit.diagnostics.get("expansion_error", 0.0)) <= SMALL_ERROR:
            return super().unchecked(fit)
        finding = f"It is not shown to be good: {_of_the_expansion(error)}."
        return None, f"{finding} Refit with {option('method', 'auto')}."

    def warn_if_unsound(self, fit: RegressionFit) -> None:
        super().warn_if_unsound(fit)
        if not (fit.trail or fit.diagnostics.get("expansion_error", 0.0) <= SMALL_ERROR):
            warn(self.unchecked(fit)[1], ApproximationWarning)

    def failure(self, fit: RegressionFit) -> str:
        has_failed_draws = "pareto_k" in fit.diagnostics and weight_problems(fit.diagnostics)
        return (Importance() if has_failed_draws else Laplace()).failure(fit)


def _of_the_expansion(error: float) -> str:
    return f"its means are off by at most about {error:.3f} sd (the limit is {SMALL_ERROR})"


def _of_the_sds(error: float) -> str:
    return f"its sds may be off by {error:.0%} (the limit is {SMALL_SD_ERROR:.0%})"
