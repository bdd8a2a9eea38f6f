"""Leave-one-out by refitting, for the few rows on which a shortcut cannot be relied."""

import numpy as np

from bayes_linclass._checks import counted
from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.draws import ESS_FLOOR
from bayes_linclass.numerics.logs import log_normalise, log_sum
from bayes_linclass.numerics.rows import Array, HeldOut, Rows
from bayes_linclass.regression.inference.objective import predictors_under
from bayes_linclass.regression.problem import Problem
from bayes_linclass.regression.sampling.importance import ImportanceSample, Sampler

MOST_REFITS = 30
MOST_COEFFICIENTS = 60
# Refits times rows times predictors: some seconds of work.
EFFORT = 500_000
REFIT_ESS = 4_000


def with_refits(problem: Problem, quick: HeldOut) -> HeldOut:
    """The flagged rows made right, if they are few. One whose refit fails stays flagged."""
    objective, rows, flagged = problem.objective, problem.rows, np.flatnonzero(quick.flagged)
    if (
        not (isinstance(rows, Rows) and problem.can_sample)
        or problem.model.columns.size > MOST_COEFFICIENTS
    ):
        return quick
    most = min(MOST_REFITS, EFFORT // (rows.n_rows * objective.likelihood.n_predictors))
    # Copies of a row need one refit.
    doubtful = rows.take(flagged)
    kinds, first = doubtful.kinds(doubtful.left_out_share)
    if not 0 < len(first) <= most:
        return quick
    logs, still = quick.log_probabilities.copy(), quick.flagged.copy()
    whole = _refitted(problem)
    with progress_bar("Refitting without a row", "rows", len(first)) as progress:
        for kind, row in enumerate(flagged[first]):
            found = _left_out(problem, rows, row, whole)
            if found is not None:
                copies = flagged[kinds == kind]
                logs[:, copies], still[copies] = found[:, None], False
            progress.update()
    mended = len(flagged) - still.sum()
    refits = f", and by refitting for {counted(mended, 'row')}" if mended else ""
    return HeldOut(logs, still, quick.method + refits)


def _left_out(
    problem: Problem, rows: Rows, row: int, whole: ImportanceSample | None
) -> Array | None:
    """The (K,) log probabilities of one row, under the posterior without it."""
    objective, weights, own = problem.objective, rows.frequencies.copy(), rows.target[row]
    share = min(weights[row], 1.0)
    weights[row] -= share
    if objective.likelihood.ordered and not weights[rows.target == own].any():
        # With no row left in the class, nothing would keep its cutpoints in order.
        return None
    without = _refitted(problem, weights)
    if without is None:
        return None
    predictor = predictors_under(objective.predictors, without.coefficients)(
        rows.take(np.array([row]))
    )
    logs = objective.likelihood.log_probabilities(predictor)[..., 0]
    logs = log_normalise(log_sum(logs + without.log_ratios, axis=1))
    if logs[own] > np.log(0.5):
        return logs
    # An unlikely label owes its probability to a tail that the draws miss. A ratio of evidences,
    # with a copy of the row and without, does not.
    weights[row] += 1
    including = whole if share == 1 else _refitted(problem, weights)
    if including is None:
        return None
    chance = min(including.log_evidence()[0] - without.log_evidence()[0], np.log(0.75))
    others = np.arange(len(logs)) != own
    logs[others], logs[own] = log_normalise(logs[others]) + np.log1p(-np.exp(chance)), chance
    return logs


def _refitted(problem: Problem, weights: Array | None = None) -> ImportanceSample | None:
    """Draws under those weights of the rows, or None if too few of them are effective."""
    if weights is not None:
        problem = Problem(problem.conditional.reweighted(weights), weights.sum())
    try:
        target = problem.target(None if problem.model.terms else problem.matched)
        # The same numbers every time: a fit that draws none itself must always score alike.
        pilot = target.start(sampler := Sampler(target, None, np.random.default_rng(0)))
    except ValueError:
        # Without the row, a very wide prior can leave the precision singular.
        return None
    if pilot.ess < 0.05 * pilot.size:
        return None
    sample = sampler.grow(pilot, REFIT_ESS)
    return sample if sample.ess >= ESS_FLOOR else None
