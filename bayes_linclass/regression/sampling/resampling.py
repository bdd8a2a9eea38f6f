"""From weighted draws to equally weighted ones that have the same moments."""

import numpy as np

from bayes_linclass.numerics.draws import room_for
from bayes_linclass.numerics.logs import log_normalise
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.dense import of_covariance
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.posterior import Sample, sample_of
from bayes_linclass.regression.sampling.importance import ImportanceSample, weighted_moments

# Numbers that are worked on at once, so that they stay in the cache.
CELLS = 2**17


def resampled(sample: ImportanceSample, size: int, seed: int) -> Sample:
    """The coefficients get the weighted mean and covariance, and effects the means and sds."""
    model, (_, hyper, rest, own), weights = sample.model, sample.values, sample.weights
    layout, rng = model.layout, np.random.default_rng(seed)

    def evenly(weights: Array, count: int) -> Array:
        """Each as often as its weight says, to within one. They are taken in the order of their
        scales, so that a long tail of those gets just its share."""
        order = np.argsort(np.linalg.norm(hyper[: len(weights)], axis=1), kind="stable")
        marks = (rng.random() + np.arange(count)) / count
        places = np.searchsorted(np.cumsum(weights[order]), marks).clip(max=len(order) - 1)
        return order[rng.permutation(places)]

    chosen, theta = np.empty(0, np.intp), None
    if layout.factors:
        of_own = np.exp(log_normalise(np.log(weights[: len(own)] + 1e-300)))
        chosen = evenly(of_own, min(size, room_for(layout.size)))
        theta = np.empty((layout.size, len(chosen))).T
        theta[:, layout.n_own :] = rest[chosen]
        if not model.lacks_moments:
            theta[:, layout.n_own :] = _with_moments(rest.T, chosen, weights).T
        for part in np.array_split(np.arange(layout.n_own), own.size // CELLS + 1):
            theta.T[part] = _with_moments(own.T[part], chosen, of_own)
    chosen = np.concatenate([chosen, evenly(weights, size - len(chosen))])
    draws = sample.coefficients[chosen]
    if model.lacks_moments:
        return sample_of(model, draws, hyper[chosen], draws if theta is None else theta)
    mean, covariance = weighted_moments(sample.coefficients, weights)
    # Untrustworthy weights may rest on fewer draws than there are coefficients.
    floor = 1e-12 * np.diag(sample.coefficients[:100].var(axis=0) + covariance.diagonal())
    precision = of_covariance(covariance + floor)
    draws -= draws.mean(axis=0)
    draws = mean + precision.spread(of_covariance(draws.T @ draws / size + floor).whiten(draws))
    moments = GaussianPosterior(model.columns, mean, precision)
    return Sample(layout, moments, draws, draws if theta is None else theta, hyper[chosen], False)


def _with_moments(source: Array, chosen: Array, weights: Array) -> Array:
    """The chosen of (P, S) draws, with the means and sds of the weighted whole."""
    mean = (source @ weights)[:, None]
    variance, draws = (source - mean) ** 2 @ weights, source.take(chosen, axis=1)
    draws -= draws.mean(axis=1, keepdims=True)
    own = np.einsum("ps,ps->p", draws, draws) / len(chosen)
    # Untrustworthy weights may rest on a single draw.
    return mean + draws * np.sqrt(variance / np.where(own > 0, own, 1.0))[:, None]
