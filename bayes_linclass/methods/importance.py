"""Importance sampling (Bishop 11.1.4) as a method, and as the check of the approximations."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linclass._dialect import option
from bayes_linclass.checks.agreement import first_settled
from bayes_linclass.checks.candidates import Fitted
from bayes_linclass.checks.reference import Reference, from_sample
from bayes_linclass.checks.tables import largest_errors
from bayes_linclass.checks.tolerances import GOOD, Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.methods.base import SAFE_ESS, Finding, SamplingMethod
from bayes_linclass.numerics.batches import Moments
from bayes_linclass.numerics.rows import Rows, spread_positions
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.parameters import variation
from bayes_linclass.regression.posterior import Sample
from bayes_linclass.regression.problem import Problem
from bayes_linclass.regression.sampling.importance import (
    MOST_NOISE,
    QUADRATURE_LIMIT,
    ImportanceSample,
    nearly_equal,
    weight_problems,
)
from bayes_linclass.regression.sampling.resampling import resampled

# Stricter than the limit for a reference: one Pareto k is noisy, and chains come next.
SAFE_K = 0.6
# The draws that are kept under scaled terms, and the fewest with groups.
SCALED_DRAWS, GROUP_DRAWS = 16_000, 4_000
# Those kept where the groups' sds have a long tail, and the numbers that they may hold.
TAIL_DRAWS, TAIL_CELLS = 40_000, 1_000_000
# The rows whose probabilities are checked: the most uncertain, or with groups an even sample.
UNCERTAIN_ROWS, SAMPLED_ROWS = 64, 128
# A Gaussian can have the right moments and, where the posterior is skewed, the wrong intervals.
TAILS, END_ERROR = (0.025, 0.975), 0.15
DRAWS_ARE_BETTER = "draws are needed to judge it, and are better"


class Importance(SamplingMethod):
    name, title = "importance", "importance sampling"
    most_noise = MOST_NOISE

    def title_for(self, model: Model) -> str:
        return f"collapsed {self.title}" if model.groups else self.title

    def takes_long(self, fit: RegressionFit, design: Design) -> bool:
        problem = fit.problem(design)
        return problem.can_sample and not problem.has_time_to_sample

    def ruled_out(self, fit: RegressionFit, design: Design) -> str | None:
        problem = fit.problem(design)
        if not problem.can_sample:
            return "there are too many rows, or effects of each level, to sum them out"
        if not fit.model.terms:
            return None
        obstacle = problem.target().obstacle
        return obstacle or "; ".join(weight_problems(problem.sample(fit.seed).figures))

    def run(self, earlier: RegressionFit, design: Design, max_iter: int) -> RegressionFit:
        problem = earlier.problem(design)
        earlier = earlier if earlier.model.terms else earlier.with_error(design)
        sample = problem.sample(earlier.seed, earlier.proposal)
        posterior, evidence, figures = equally_weighted(earlier, problem, sample)
        return self.found(earlier, posterior, evidence, **figures)

    def check(self, fit: RegressionFit, design: Design, bands: Tolerances | None) -> Finding:
        problems = weight_problems(fit.diagnostics, SAFE_K, SAFE_ESS)
        problems = problems or self.too_noisy(fit.diagnostics)
        return not problems, "; ".join(problems) or self.figures(fit.diagnostics)[1]

    def figures(self, found: dict[str, Any]) -> tuple[float, str]:
        text = f"Pareto k {found['pareto_k']:.2f}, ESS {found['ess']:,.0f}"
        if nearly_equal(found):
            most = f"{found['largest_weight']:.1f} times the average"
            text += f", and the weights are nearly equal: none is above {most}"
        if found.get("quadrature_error", 0.0) > QUADRATURE_LIMIT:
            text += f"; but summing out the groups errs by {found['quadrature_error']:.2f}"
        return found["ess"], text

    def failure(self, fit: RegressionFit) -> str:
        return f"{super().failure(fit)} Use {option('method', 'chains')}."


def equally_weighted(
    earlier: RegressionFit, problem: Problem, sample: ImportanceSample
) -> tuple[Sample, float, dict[str, Any]]:
    """The posterior, with its log evidence and its diagnostics."""
    posterior = resampled(sample, _draws_to_keep(problem, sample), earlier.seed)
    # Equally weighted draws cannot hold a tail that is rarer than one of them.
    moments, first = _leading_moments(sample), earlier.n_coefficients
    own, lost = slice(first, first + earlier.n_variation), np.zeros(len(moments.sd))
    lost[own] = variation(earlier.model, posterior).values.std(axis=0)
    lost[own] -= sample.leading_moments.sd[own]
    noise = moments._replace(sd_error=np.hypot(moments.sd_error, lost)).noise
    evidence, error = sample.log_evidence()
    figures = {"converged": sample.trustworthy, **sample.figures, "log_evidence_se": error}
    return posterior, evidence, figures | noise


def _draws_to_keep(problem: Problem, sample: ImportanceSample) -> int:
    if problem.most_ess is not None:
        return 2 * problem.most_ess
    if problem.model.groups is None:
        return SCALED_DRAWS if problem.model.terms else problem.wanted_ess
    has_tails = problem.collapsed.has_a_long_tail or problem.model.lacks_moments
    for_tails = min(TAIL_DRAWS, TAIL_CELLS // problem.model.layout.size) * has_tails
    return max(GROUP_DRAWS, int(sample.ess), for_tails)


def _leading_moments(sample: ImportanceSample) -> Moments:
    if not sample.model.lacks_moments:
        return sample.leading_moments
    return Reference("", {}, sample.leading, sample.weights, {}, [], by_quantiles=True).moments


def against_the_sample(fit: RegressionFit, design: Design, bands: Tolerances | None) -> Finding:
    """The sample is the one that importance sampling would keep, so a failure costs no more."""
    problem = fit.problem(design)
    if problem.can_sample and not problem.has_time_to_sample:
        return False, "importance sampling would take too long to check it"
    if reason := Importance().ruled_out(fit, design):
        return False, f"importance sampling could not check it: {reason.partition(';')[0]}"
    # The leading means alone often settle it, for a small part of the work.
    sample, (names, (mean, sd)) = problem.sample(fit.seed), fit.leading(())
    errors = np.abs(_leading_moments(sample).mean - mean) / sd
    if errors.max() > 1.5 * (bands or Tolerances()).mean[0]:
        where = f"{errors.max():.2f} sd, in {names[errors.argmax()]!r}"
        return False, f"against importance sampling its means are off by {where}"
    if len(sample.values.own) < sample.size:
        return False, "there are too many levels to check it against draws"
    return against_draws(fit, [from_sample(fit, sample)], most_uncertain(fit, design), bands)


def against_draws(
    ep: RegressionFit, references: Iterable[Reference], rows: Rows, bands: Tolerances | None
) -> Finding:
    """Without `bands`, by the standard of "auto". Interval ends set no band."""
    tolerances, end_error = (Tolerances(), END_ERROR) if bands is None else (bands, np.inf)
    (agreement,) = first_settled([Fitted(ep)], references, rows, tolerances, good_or_not=True)
    if agreement.reference.problems:
        return False, f"importance sampling could not check it: {agreement.reference.problems[0]}"
    mean, sd, probability = largest_errors(agreement).values()
    moments = f"its means are within {mean:.2f} sd, its sds within {sd:.0%}"
    finding = f"against importance sampling {moments}"
    last = f"and its probabilities within {probability:.3f}"
    if agreement.band.worst != GOOD:
        return False, f"{finding} {last}"
    _, own_sd, *own_ends = ep.leading(TAILS)[1]
    leading = replace(agreement.reference, values=agreement.reference.values[:, : len(own_sd)])
    true_ends = [end for end, _ in leading.quantiles(TAILS)]
    ends = np.abs(np.subtract(own_ends, true_ends) / own_sd).max()
    return ends <= end_error, f"{finding}, its interval ends within {ends:.2f} sd {last}"


def most_uncertain(fit: RegressionFit, design: Design) -> Rows:
    """The rows whose probability the posterior leaves most open: its errors show there."""
    if fit.schema.groups:
        rows = design.rows.in_memory("A group-level term")
        return rows.take(spread_positions(rows.n_rows, SAMPLED_ROWS))
    rows = design.rows.subsample(20_000)
    low, high = fit.intervals(rows, TAILS)
    return rows.take(np.argsort((low - high).min(axis=0))[:UNCERTAIN_ROWS])
