"""The Laplace approximation (Bishop 4.5.1), with which every other method begins."""

from dataclasses import replace

import numpy as np

from bayes_linclass._dialect import option, spelled
from bayes_linclass._warnings import ApproximationWarning, warn
from bayes_linclass.checks.tolerances import BANDS, GOOD, POOR, Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.methods.base import (
    Finding,
    RegressionMethod,
    Trust,
    error_band,
    how_to_check,
    ridge_advice,
)
from bayes_linclass.methods.importance import DRAWS_ARE_BETTER, against_the_sample
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.inference.laplace_error import SMALL_MEAN_ERROR, SMALL_SD_ERROR
from bayes_linclass.regression.inference.sketch import sketch_error
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.problem import Problem

# A rough estimate clears a fit of being poor only if it could be this many times larger.
ROUGH_MARGIN = 1.4
# Laplace errors within which the expansion about the mode is itself near the truth.
NEAR_MEAN_ERROR, NEAR_SD_ERROR = 0.25, 0.1
# In sd, between the shifted means and a second answer that confirms them.
NEAR_GAP = 0.03


class Laplace(RegressionMethod):
    """With terms, its error comes from comparing it with a better method, which may fail."""

    name, title, estimates_error = "laplace", "the Laplace approximation", True

    def title_for(self, model: Model) -> str:
        return "the nested Laplace approximation" if model.n_hyper else self.title

    def predictive_for(self, model: Model) -> str:
        return "quadrature" if model.terms else "probit"

    def ruled_out(self, fit: RegressionFit, design: Design) -> str | None:
        problem = fit.problem(design)
        if problem.is_better_drawn:
            return DRAWS_ARE_BETTER
        if not (fit.model.terms and problem.allows_ep):
            return None
        if fit.model.groups is None:
            return "EP is needed to judge it, and is better"
        if (shift := _shift_in_h(problem)) > SMALL_MEAN_ERROR:
            finding = f"the groups' variation is off by roughly {shift:.2f} posterior sd"
            return f"{finding} (the limit is {SMALL_MEAN_ERROR})"
        return None

    def run(self, earlier: RegressionFit, design: Design, max_iter: int) -> RegressionFit:
        if not earlier.model.terms:
            return earlier
        nested = earlier.problem(design).laplace
        return self.approximated(earlier.with_error(design), design, nested)

    def check(self, fit: RegressionFit, design: Design, bands: Tolerances | None) -> Finding:
        if not fit.diagnostics["converged"]:
            return False, "it did not converge"
        error = fit.error if fit.model.terms else fit.problem(design).quick_error
        if error is None or (fit.model.terms and error.worst_mean <= SMALL_MEAN_ERROR):
            return against_the_sample(fit, design, bands)
        finding = f"its means are off by an estimated {error.worst_mean:.2f} sd"
        # Of a skewed posterior, the estimate of the sds' error can be far too small.
        if fit.model.terms or error.worst_mean > NEAR_MEAN_ERROR:
            return False, f"{finding} (the limit is {SMALL_MEAN_ERROR})"
        limits = f"limits {SMALL_MEAN_ERROR} and {SMALL_SD_ERROR:.0%}"
        return error.is_small, f"{finding} and its sds by {error.sd_error.max():.0%} ({limits})"

    def failure(self, fit: RegressionFit) -> str:
        return (
            f"Newton's method did not converge in {fit.n_iter} steps, so this posterior cannot be "
            "trusted. Raise max_iter, or use a narrower prior."
        )

    def warn_if_unsound(self, fit: RegressionFit) -> None:
        super().warn_if_unsound(fit)
        doubtful = error_band(fit.error) == POOR if fit.error else fit.model.terms and not fit.trail
        if fit.diagnostics["converged"] and doubtful:
            warn(self.unchecked(fit)[1], ApproximationWarning)

    def unchecked(self, fit: RegressionFit) -> Trust:
        error, names, title = fit.error, fit.names, fit.method_title
        if error is None and not fit.model.terms:
            cause = "the training rows have changed"
            return None, f"The Laplace error is unknown, because {cause}. Refit."
        if error is None:
            return None, (
                f"The error of {title} could not be estimated here, and it can be large. Use "
                f"{option('method', 'chains')}, or {spelled('validate()', 'the report command')}."
            )
        if fit.model.n_hyper > 1 and error_band(error) == GOOD:
            return None, (
                f"T{title[1:]} shows no fault, but with more than one sd that is no proof of "
                f"accuracy: {how_to_check()} checks it."
            )
        band, means, sds = error_band(error), error.mean_error, error.sd_error
        place = repr(names[means.argmax()])
        if error.worst_mean > means.max():
            place = "a gap between two cutpoints"
        text = (
            f"T{title[1:]} looks {BANDS[band]}: its largest estimated error is "
            f"{error.worst_mean:.2f} sd, in {place}."
        )
        if 1 + sds.max() > Tolerances().sd[0][1]:
            text += f" The sd of {names[sds.argmax()]!r} may be off by {sds.max():.0%}."
        if fit.trail:
            # "auto" has been tried, and its own warning gives the cure.
            return BANDS[band], text
        if band != GOOD:
            cure = f"Refit with {option('method', 'auto')} for a better posterior."
            return BANDS[band], f"{text} {cure}{ridge_advice(fit)}"
        return BANDS[band], f"{text} validate() checks that against MCMC."


def _shift_in_h(problem: Problem) -> float:
    """How far Laplace's mode of h lies from nested EP's, in sd: a hint from a single fit."""
    centre, axes = problem.ep().centre, problem.ep().to_h.axes
    own = problem.conditional.by_laplace(centre.h, centre.gaussian.location, with_gradient=True)
    shift = axes @ axes.T @ (own.gradient - centre.gradient)
    return float(np.abs(shift / np.linalg.norm(axes, axis=1)).max())


def screened(laplace: RegressionFit, design: Design) -> RegressionFit:
    """Of many rows: with its error, unless a rough look shows that it is not poor."""
    problem = laplace.problem(design)
    rough = problem.quick_error
    cleared = error_band(rough, ROUGH_MARGIN) != POOR
    if not cleared and error_band(rough) != POOR:
        # So near the limit, measuring the margin of the means costs far less than the exact error.
        means = rough.mean_error + sketch_error(problem.objective, problem.mode)
        worst = replace(rough, mean_error=means, sd_error=ROUGH_MARGIN * rough.sd_error)
        cleared = error_band(worst) != POOR
    return laplace if cleared else laplace.with_error(design)
