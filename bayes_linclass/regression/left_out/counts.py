"""Leave-one-out for a regression of counts, where a row is left out with all of its trials.

Such a row can move the posterior by many sds, which no reweighting of draws can follow. Dividing
its site out of a Gaussian can, and errs only as far as the other rows' sites would change.
"""

from dataclasses import replace

import numpy as np

from bayes_linclass._checks import counted
from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.logs import log_normalise, log_sum
from bayes_linclass.numerics.rows import Array, HeldOut, Rows
from bayes_linclass.regression.inference.ep import cavities
from bayes_linclass.regression.left_out.count_nodes import Nodes, Refittable
from bayes_linclass.regression.likelihoods.binomial import Binomial

# Estimated errors of a log probability: one that is worth a refit, and one that is flagged without.
SLIGHT_ERROR, LARGE_ERROR = 0.02, 0.2
REFIT_SECONDS = 10.0
# A probability below this, of a predictor whose variance is above that, rests on a tail.
RARE, WIDE = 0.1, 0.5


def without_each_row(likelihood: Binomial, rows: Rows, mixture: Refittable) -> HeldOut:
    """`rows` are as in the table. The worst are refitted, while there is time."""
    logs, of_counts, errors, strayed = _from_cavities(likelihood, rows, mixture)
    flagged = ~(errors <= LARGE_ERROR) | strayed | (not mixture.nodes.converged)
    # A refit at the same nodes cannot reach further than they do.
    errors = np.where(strayed & (not mixture.fixed), np.inf, errors)
    worst = np.argsort(-errors, kind="stable")[: int(REFIT_SECONDS / mixture.seconds)]
    worst, mended = worst[errors[worst] > SLIGHT_ERROR], 0
    with progress_bar("Refitting without a row", "rows", len(worst)) as progress:
        for row in worst:
            if (found := _refitted(likelihood, rows, mixture, row)) is not None:
                (logs[:, row], of_counts[row], flagged[row]), mended = found, mended + 1
            progress.update()
    refits = f", and by refitting for {counted(mended, 'row')}" if mended else ""
    return HeldOut(logs, flagged, f"the cavities of expectation propagation{refits}", of_counts)


def _from_cavities(
    likelihood: Binomial, rows: Rows, mixture: Refittable
) -> tuple[Array, Array, Array, Array]:
    """Log probabilities of a trial and of the counts, their error, and if the nodes fall short."""
    nodes, share = mixture.nodes, rows.left_out_share
    (mean, variance), (tau, nu) = nodes.marginal, nodes.sites * share
    kept = np.maximum(1 - tau * variance, 1e-12)
    cavity = cavities(nodes.marginal, nodes.sites, share)
    own = np.array([likelihood.log_mean(m, v, rows.target)[0] for m, v in cavity.swapaxes(0, 1)])
    before = log_normalise(nodes.log_masses)[:, None]
    after = log_normalise(before - share * own)
    # The other rows feel only the move of what they share with this one. Their curvature changes
    # by about that move, as a fraction of itself.
    shared = np.maximum(cavity[1] - nodes.private, 0.0)
    slope, leverage = np.abs(nu - tau * mean), shared * tau * kept
    move = shared * slope
    errors = move * (move * slope / 6 + leverage / 2) + (move**2 + shared * leverage) / 4
    return (
        _of_a_trial(likelihood, cavity, after),
        log_sum(own + after),
        (np.exp(after) * errors).sum(axis=0),
        _strays(before, after, mixture.reach),
    )


def _refitted(
    likelihood: Binomial, rows: Rows, mixture: Refittable, row: int
) -> tuple[Array, float, bool] | None:
    """An outcome may owe its probability to a far tail, so that is a ratio of two evidences."""

    def refit(weight: float, counts: Array) -> Nodes:
        weights, target = rows.frequencies.copy(), rows.target.copy()
        weights[row], target[row] = weight, counts
        return mixture.refit(replace(rows, weights=weights, target=target))

    def log_ratio(including: Nodes) -> float:
        made.append(including)
        return float(log_sum(including.log_masses) - log_sum(without.log_masses))

    weight, counts = rows.frequencies[row], rows.target[row]
    try:
        made = [without := refit(max(weight - 1, 0.0), counts)]
        of_counts = log_ratio(mixture.nodes if weight >= 1 else refit(1.0, counts))
        after, moments = log_normalise(without.log_masses)[:, None], without.marginal[..., [row]]
        logs = _of_a_trial(likelihood, moments, after)[:, 0]
        if weight <= 1 and logs.min() < np.log(RARE) and np.vdot(np.exp(after), moments[1]) > WIDE:
            rare = logs == logs.min()
            chance = min(log_ratio(refit(1.0, rare)), np.log(0.5))
            logs = np.where(rare, chance, np.log1p(-np.exp(chance)))
    except ValueError:
        # Without the row, a very wide prior can leave the precision singular.
        return None
    before = log_normalise(mixture.nodes.log_masses)[:, None]
    strayed = mixture.fixed and bool(_strays(before, after, mixture.reach)[0])
    return (logs, of_counts, strayed) if all(each.converged for each in made) else None


def _of_a_trial(likelihood: Binomial, moments: Array, log_weights: Array) -> Array:
    """(2, n) log probabilities, from (2, J, n) moments of the predictors."""
    logs = [likelihood.integrated(m[None], v[None, None]) for m, v in moments.swapaxes(0, 1)]
    return log_normalise(log_sum(np.array(logs) + log_weights[:, None]))


def _strays(before: Array, after: Array, reach: float) -> Array:
    return log_sum(2 * after - before) > np.log1p(reach)
