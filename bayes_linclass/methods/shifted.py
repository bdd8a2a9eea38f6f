"""The Laplace approximation with its means moved by their estimated error, for large tables."""

import numpy as np

from bayes_linclass._dialect import option
from bayes_linclass.checks.tolerances import Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.methods.base import Finding, RegressionMethod
from bayes_linclass.methods.laplace import NEAR_GAP, NEAR_SD_ERROR, Laplace
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.inference.costs import seconds_per_draw
from bayes_linclass.regression.inference.laplace_error import SMALL_SD_ERROR
from bayes_linclass.regression.inference.newton import WARM_START_ROWS
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.posterior import one_gaussian
from bayes_linclass.regression.problem import Problem

# For one draw. Below it importance sampling takes under a second, and gives the skew too.
QUICK_DRAW = 5e-5


class Shifted(RegressionMethod):
    name, title = "shifted", "the shifted Laplace approximation"
    proposes = True

    def predictive_for(self, model: Model) -> str:
        return Laplace().predictive_for(model)

    def require(self, problem: Problem, design: Design) -> None:
        if problem.model.terms:
            raise ValueError(
                f"{option('method', self.name)} needs a Gaussian prior and no group-level terms. "
                f"Use {option('method', 'auto')}."
            )

    def is_worth_trying(self, fit: RegressionFit, design: Design) -> bool:
        if fit.model.terms:
            return False
        problem = fit.problem(design)
        slow = not problem.allows_ep and seconds_per_draw(problem.objective) > QUICK_DRAW
        return slow or fit.schema.n_rows >= WARM_START_ROWS

    def ruled_out(self, fit: RegressionFit, design: Design) -> str | None:
        sd = fit.problem(design).quick_error.sd_error.max()
        return None if sd <= NEAR_SD_ERROR else _of_the_sds(sd)

    def run(self, earlier: RegressionFit, design: Design, max_iter: int) -> RegressionFit:
        problem, converged = earlier.problem(design), earlier.diagnostics["converged"]
        posterior = one_gaussian(problem.mode.moved(problem.quick_error.shift))
        return self.found(earlier, posterior, earlier.evidence, converged=converged)

    def check(self, fit: RegressionFit, design: Design, bands: Tolerances | None) -> Finding:
        """The shift is the first term of a series, and the next shows what it leaves."""
        if not fit.diagnostics["converged"]:
            return False, "it did not converge"
        problem = fit.problem(design)
        left = problem.error_of(fit.posterior.gaussians.nodes[0])
        mean, sd = left.worst_mean, np.maximum(left.sd_error, problem.quick_error.sd_error).max()
        if not sd <= SMALL_SD_ERROR:
            return False, _of_the_sds(sd)
        finding = f"a second step would move its means by {mean:.3f} sd (the limit is {NEAR_GAP})"
        return mean <= NEAR_GAP, finding

    def failure(self, fit: RegressionFit) -> str:
        return Laplace().failure(fit)


def _of_the_sds(error: float) -> str:
    return f"its sds may be off by {error:.0%} (the limit is {SMALL_SD_ERROR:.0%})"
