"""Each row's class probabilities with that row left out, without refitting."""

import numpy as np

from bayes_linclass.numerics.logs import log_normalise, log_sum, own_class
from bayes_linclass.numerics.rows import Array, HeldOut, Rows
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.inference.conditional import Conditional, Node
from bayes_linclass.regression.inference.ep import cavities, marginals
from bayes_linclass.regression.inference.nested import Nested
from bayes_linclass.regression.inference.objective import Objective, predictors_under
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.likelihoods.ordered_logit import OrderedLogit, ordered_logit
from bayes_linclass.regression.likelihoods.quadrature import log_average
from bayes_linclass.regression.sampling.importance import K_LIMIT
from bayes_linclass.twins.arviz_adapter import smooth_log_weights

# How far leaving a row out may move its predictor's posterior, as a Kullback-Leibler divergence.
# Past it, the answer rests on a tail that neither a Gaussian nor the draws describe.
INFLUENCE_LIMIT = 0.1
# Weights of which none is above this multiple of their average need no smoothing.
UNEVEN = 20.0
# How much averaging over the posterior may change a light row's log probability.
TAIL_GAIN = 0.5
# The range of a predictor over some draws, past which its row may truncate the posterior.
WIDE_RANGE = 10.0
# The share of h's posterior at which a row may be flagged, and still be relied on.
FLAGGED_SHARE = 0.1


def with_light_rows_checked(objective: Objective, location: Array, quick: HeldOut) -> HeldOut:
    """A light row hardly moves the posterior, yet its label's probability may rest on a tail."""
    centre, likelihood = predictors_under(objective.predictors, location), objective.likelihood

    def at_the_centre(block: Rows) -> Array:
        own = likelihood.log_likelihood(centre(block), block.target)
        return np.stack([own, block.target, block.frequencies])

    own, target, weights = objective.rows.collect(at_the_centre)
    gain = own_class(quick.log_probabilities, target.astype(np.intp)) - own
    return quick._replace(flagged=quick.flagged | ((weights < 1) & (np.abs(gain) > TAIL_GAIN)))


def from_nodes(conditional: Conditional, nested: Nested, sound: bool) -> HeldOut:
    """Without a row, each node's weight is divided by its probability of that row's label."""
    at_a_node = _from_cavities if conditional.allows_ep else _from_laplace
    parts = [at_a_node(conditional.at(node.h), node) for node in nested.nodes]
    target, share = conditional.rows.collect(lambda b: np.stack([b.target, b.left_out_share]))
    logs = np.array([part.log_probabilities for part in parts]).swapaxes(0, 1)
    of_labels = own_class(logs, target.astype(np.intp))
    log_weights = log_normalise(nested.log_masses[:, None] - share * of_labels)
    doubtful = (np.exp(log_weights) * [part.flagged for part in parts]).sum(axis=0)
    flagged = (doubtful > FLAGGED_SHARE) | (not (sound and nested.converged))
    return HeldOut(log_normalise(log_sum(logs + log_weights, axis=1)), flagged, parts[0].method)


def _from_cavities(objective: Objective, node: Node) -> HeldOut:
    rows, likelihood = objective.rows.in_memory("EP"), objective.likelihood
    marginal = marginals(objective, node.gaussian)
    cavity = cavities(marginal, node.state, rows.left_out_share)

    def predict(block: Rows) -> Array:
        mean, variance = cavity[:, block.span]
        return likelihood.integrated(mean[None], variance[None, None])

    (mean, variance), (cavity_mean, cavity_variance) = marginal, cavity
    scale = np.where(cavity_variance > 0, cavity_variance, np.inf)
    kept = np.where(cavity_variance > 0, variance / scale, 1.0)
    influence = (kept - 1 - np.log(kept) + (mean - cavity_mean) ** 2 / scale) / 2
    flagged = ~(influence <= INFLUENCE_LIMIT)
    return HeldOut(rows.collect(predict, 64), flagged, "the cavities of expectation propagation")


def _from_laplace(objective: Objective, node: Node) -> HeldOut:
    return from_laplace(objective, node.gaussian)


def from_laplace(
    objective: Objective, laplace: GaussianPosterior, is_shifted: bool = False
) -> HeldOut:
    """Divide each row's quadratic out of the Gaussian: right where Laplace's method is."""
    likelihood = objective.likelihood
    moments = laplace.predictor_moments(objective.rows)
    identity = np.eye(likelihood.n_predictors)

    def predict(block: Rows) -> Array:
        (mean, covariance), share = moments(block), block.left_out_share
        slope = share * likelihood.value_and_slope(mean, block.target)[1]
        curvature = (share * likelihood.curvature(mean, block.target)).T
        kept = identity - covariance.T @ curvature
        cavity = np.linalg.solve(kept, covariance.T).T
        move = np.einsum("kjn,jn->kn", cavity, slope)
        logs = likelihood.moderated(mean - move, cavity)
        # The closed form is close in probability, but not in the logarithm of a small one.
        # Nor is it as close as the shifted fit, which stands in for sampling.
        unlikely = np.flatnonzero(
            is_shifted | (-own_class(logs, block.target) * cavity.trace() > 0.5)
        )
        for part in np.array_split(unlikely, len(unlikely) // 64 + 1):
            logs[:, part] = likelihood.integrated((mean - move)[:, part], cavity[..., part])
        narrowing = (kept - identity).trace(axis1=1, axis2=2) - np.linalg.slogdet(kept)[1]
        return np.vstack([logs, (narrowing + (slope * move).sum(axis=0)) / 2])

    values = objective.rows.collect(predict, laplace.width(objective.rows.is_sparse))
    method = f"the cavities of the {'shifted ' * is_shifted}Laplace fit"
    return HeldOut(values[:-1], ~(values[-1] <= INFLUENCE_LIMIT), method)


def from_draws(objective: Objective, draws: Array, sound: bool) -> HeldOut:
    """Importance sampling, a few rows at a time. Only uneven weights need smoothing."""
    likelihood, draws = objective.likelihood, objective.predictors.admissible(draws)
    function, ordered = objective.predictors.function(draws), ordered_logit(likelihood, draws.T)

    def predict(block: Rows) -> Array:
        at = objective.predictors.at(block)
        if ordered and (found := _of_ordered(ordered, at.shared(function), block)) is not None:
            return found
        predictor = at.predictors(function)
        own = likelihood.log_likelihood(predictor, block.target)
        log_weights = log_normalise(-block.left_out_share * own)
        influence = -log_weights.mean(axis=0) - np.log(len(draws))
        flagged = ~(influence <= INFLUENCE_LIMIT)
        for row in np.flatnonzero(np.exp(log_weights.max(axis=0)) * len(draws) > UNEVEN):
            log_weights[:, row], shape = smooth_log_weights(log_weights[:, row])
            flagged[row] |= shape > K_LIMIT
        flagged |= _cuts_off_unseen_mass(likelihood, predictor, own, block)
        return np.vstack([log_average(likelihood, predictor, log_weights), flagged])

    values = objective.rows.collect(predict, len(draws) * likelihood.n_predictors)
    flagged = (values[-1] > 0) | (not sound)
    return HeldOut(values[:-1], flagged, "Pareto-smoothed importance sampling")


def _of_ordered(ordered: OrderedLogit, shared: Array, block: Rows) -> Array | None:
    """The same with no logarithm for each class. None if a row is far, or might cut off mass."""
    if (
        np.ptp(shared[:, :64], axis=1).max(initial=0)
        + np.ptp(ordered.cutpoints[:, :64], axis=1).max()
        > WIDE_RANGE
    ):
        return None
    if (chances := ordered.probabilities(shared)) is None:
        return None
    weights = freed_of(chances, block.target, block.left_out_share)
    weights /= weights.mean(axis=1, keepdims=True, dtype=np.float64)
    flagged = ~(-np.log(weights).mean(axis=1, dtype=np.float64) <= INFLUENCE_LIMIT)
    for row in np.flatnonzero(weights.max(axis=1) > UNEVEN):
        smoothed, shape = smooth_log_weights(np.log(weights[row], dtype=np.float64))
        weights[row] = np.exp(smoothed - smoothed.max())
        flagged[row] |= shape > K_LIMIT
    joint = np.multiply(chances, weights, out=chances).sum(axis=2)
    return np.vstack([log_normalise(np.log(joint, dtype=np.float64)), flagged])


def freed_of(chances: Array, target: Array, share: Array) -> Array:
    """From (K, n, ...) probabilities, the weights that take that share of each row out."""
    own = np.maximum(chances[target, np.arange(len(target))], np.finfo(chances.dtype).tiny * 1e6)
    if (share == 1).all():
        return np.reciprocal(own, out=own)
    return own ** -np.expand_dims(share, tuple(range(1, own.ndim))).astype(own.dtype)


def _cuts_off_unseen_mass(
    likelihood: Likelihood, predictor: Array, own: Array, block: Rows
) -> Array:
    """A far row truncates the posterior, and no weight can show the mass that it keeps out.

    A Gaussian with the draws' moments does reach beyond it, and gives the label less probability.
    """
    found = np.zeros(block.n_rows, dtype=bool)
    wide = np.flatnonzero(np.ptp(predictor[:, :64], axis=1).max(axis=0) > WIDE_RANGE)
    mean = predictor[..., wide].mean(axis=1)
    centred = predictor[..., wide] - mean[:, None]
    covariance = np.einsum("ksn,jsn->kjn", centred, centred) / len(own)
    gaussian = own_class(likelihood.moderated(mean, covariance), block.target[wide])
    found[wide] = np.log(np.exp(own[:, wide]).mean(axis=0) + 1e-300) - gaussian > 0.05
    return found
