"""From the cheapest posterior to the dearest: method="auto", and the cure that a verdict names."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_linclass._dialect import option
from bayes_linclass.checks.agreement import Agreement, first_settled
from bayes_linclass.checks.reference import importance_references
from bayes_linclass.checks.tolerances import GOOD, Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import twin_rows
from bayes_linclass.methods import base as methods
from bayes_linclass.methods.trust import SAFE_ESS, describe_weights
from bayes_linclass.numerics.rows import Rows
from bayes_linclass.regression.fit import SMALL_MEAN_ERROR, SMALL_SD_ERROR, LogisticInference
from bayes_linclass.regression.importance import weight_problems
from bayes_linclass.regression.laplace_error import LaplaceError

UNCERTAIN_ROWS = 64
# A Gaussian can have the right moments and, where the posterior is skewed, the wrong intervals.
TAILS, END_ERROR = (0.025, 0.975), 0.15
# Stricter than the limit for a reference: one Pareto k is noisy, and NUTS is there to fall back on.
SAFE_K = 0.6
# Laplace errors within which the expansion about the mode can vouch for EP, and its largest gap.
NEAR_MEAN_ERROR, NEAR_SD_ERROR, NEAR_GAP = 0.25, 0.1, 0.03


def automatic(laplace: LogisticInference, design: Design, max_iter: int) -> LogisticInference:
    laplace = laplace.with_error(design)
    error, at_the_mode = laplace.laplace_error(design), laplace.diagnostics["converged"]
    finding = _estimated(error)
    if at_the_mode and laplace.laplace_will_do(design):
        return replace(laplace, trail=[f"laplace: kept; {finding}."])
    trail = [f"laplace: passed over; {finding if at_the_mode else 'it did not converge'}."]
    start = best = laplace

    if laplace.allows_ep(design):
        start = methods.by_ep(laplace, design, max_iter)
        good, finding = (at_the_mode and _confirmed_by_expansion(start, error)) or _check_ep(
            start, design, Tolerances(), END_ERROR
        )
        trail.append(f"ep: {'kept' if good else 'passed over'}; {finding}.")
        if good:
            return replace(start, trail=trail)
        best = start if start.diagnostics["converged"] else best

    weighted = methods.by_importance(start, design)
    problems = _unsafe(weighted)
    finding = "; ".join(problems) or describe_weights(weighted.diagnostics)
    trail.append(f"importance: {'passed over' if problems else 'kept'}; {finding}.")
    if not problems:
        return replace(weighted, trail=trail)

    try:
        twin_rows(design, len(laplace.names))
    except ValueError as obstacle:
        best = weighted if weighted.diagnostics["converged"] else best
        trail.append(f"nuts: not possible. {str(obstacle).partition('. ')[0]}.")
        return replace(best, trail=trail, diagnostics=best.diagnostics | {"confirmed": False})
    sampled = methods.by_nuts(laplace, design)
    found = sampled.diagnostics
    finding = (
        f"R-hat is {found['r_hat']:.3f}, the bulk ESS {found['ess_bulk']:,.0f}, and "
        f"{found['divergences']} transitions diverged"
    )
    return replace(sampled, trail=[*trail, f"nuts: kept; {finding}."])


def _estimated(error: LaplaceError) -> str:
    mean, sd = error.mean_error.max(), error.sd_error.max()
    means = f"its means are off by an estimated {mean:.2f} sd"
    # Of a skewed posterior, the estimate of the sds' error can be far too small.
    if mean > NEAR_MEAN_ERROR:
        return f"{means} (the limit is {SMALL_MEAN_ERROR})"
    return f"{means} and its sds by {sd:.0%} (limits {SMALL_MEAN_ERROR} and {SMALL_SD_ERROR:.0%})"


def _unsafe(weighted: LogisticInference) -> list[str]:
    return weight_problems(weighted.diagnostics, SAFE_K, SAFE_ESS)


def _confirmed_by_expansion(ep: LogisticInference, error: LaplaceError) -> tuple[bool, str] | None:
    """Near a Gaussian, the mode plus its estimated shift is a second answer."""
    laplace, posterior = ep.laplace, ep.posterior
    corrected = laplace.standardiser.to_raw(laplace.location + error.shift)
    gap = np.abs((posterior.mean - corrected) / posterior.sd).max()
    near = error.mean_error.max() <= NEAR_MEAN_ERROR and error.sd_error.max() <= NEAR_SD_ERROR
    near &= (np.abs(posterior.sd / laplace.sd - 1) <= error.sd_error + NEAR_GAP).all()
    if not (ep.diagnostics["converged"] and near and gap <= NEAR_GAP):
        return None
    return True, f"the corrected Laplace means agree within {gap:.3f} sd"


def _check_ep(
    ep: LogisticInference, design: Design, tolerances: Tolerances, end_error: float
) -> tuple[bool, str]:
    if not ep.diagnostics["converged"]:
        return False, "it did not converge"
    references = importance_references(ep, design, None, ep.seed)
    rows = _most_uncertain(ep, design)
    agreement = first_settled(ep, references, rows, tolerances, good_or_not=True)
    if agreement.reference.problems:
        return False, f"importance sampling could not check it: {agreement.reference.problems[0]}"
    mean, sd, probability = (
        np.abs(errors.value).max()
        for errors in (agreement.means, agreement.sds, agreement.probabilities)
    )
    _, own_sd, *own_ends = ep.marginals(TAILS)
    true_ends = [agreement.reference.quantile(tail)[0] for tail in TAILS]
    ends = np.abs(np.subtract(own_ends, true_ends) / own_sd).max()
    return agreement.band.worst == GOOD and ends <= end_error, (
        f"against importance sampling its means are within {mean:.2f} sd, its sds within {sd:.0%}, "
        f"its interval ends within {ends:.2f} sd and its probabilities within {probability:.3f}"
    )


def _most_uncertain(inference: LogisticInference, design: Design) -> Rows:
    """The rows whose probability the posterior leaves most open: its errors show there."""
    rows = design.rows.subsample(20_000)
    low, high = inference.intervals(rows, TAILS)[:, 1]
    return rows.take(np.argsort(low - high)[:UNCERTAIN_ROWS])


def _sound_alternatives(
    inference: LogisticInference, design: Design, tolerances: Tolerances
) -> Iterator[LogisticInference]:
    """Each must pass its own check too: draws enough to condemn one fit may not clear another."""
    if inference.method == "laplace" and inference.allows_ep(design):
        ep = methods.by_ep(inference, design)
        # A cure answers to the verdict's bands, and interval ends set none.
        if _check_ep(ep, design, tolerances, np.inf)[0]:
            yield ep
    if inference.method in ("laplace", "ep"):
        weighted = methods.by_importance(inference, design)
        if not _unsafe(weighted):
            yield weighted


def cure(agreement: Agreement, design: Design | None) -> str:
    """What to do about a fair or poor verdict. A method is named only after it has been tried."""
    inference = agreement.inference
    if not isinstance(inference, LogisticInference):
        return (
            "This posterior is exact, so the draws are of another model or of other data. "
            "Check where they came from."
        )
    if design is None:
        return f"Refit with {option('method', 'auto')}, which checks its own result."
    if inference.method == "laplace" and agreement.coefficient_band.worst == GOOD:
        integrated = np.exp(inference.log_predictive(agreement.rows, "quadrature"))
        if agreement.errors_of(integrated).within(agreement.tolerances.probability).worst == GOOD:
            return (
                "The posterior will do; the probit formula does not. Use "
                "predict_proba(X, method='quadrature'), which is good against the same draws."
            )
    for better in _sound_alternatives(inference, design, agreement.tolerances):
        band = agreement.of_another(better).band
        if band.worst == GOOD:
            return (
                f"Refit with {option('method', better.method)}: against the same draws it is good."
            )
        if band.best == GOOD:
            return (
                f"Refit with {option('method', better.method)}: it passes its own check, and these "
                "draws find no fault with it."
            )
    if inference.method == "nuts":
        return "Use a longer run from sample(draws=...) in place of the stored draws."
    return f"Refit with {option('method', 'nuts')}: no cheaper method is good against these draws."
