"""From the draws of any chains, ours or the twin's, to a posterior."""

import numpy as np

from bayes_linclass.numerics.draws import KEPT_DRAWS, room_for
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.held_draws import Statistic, Trace
from bayes_linclass.regression.many_draws import ManyDraws
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.posterior import Posterior, sample_of


def sample_of_chains(model: Model, theta: Array, hyper: Array) -> Posterior:
    if model.is_large:
        return ManyDraws(model.layout, theta.astype(np.float32, copy=False), hyper)
    order = _stored_order(model, len(theta))
    draws = whole = theta[order, model.layout.n_effects :].astype(np.float64, copy=False)
    if model.groups is not None:
        kept = order[: max(room_for(theta.shape[1]), KEPT_DRAWS)]
        whole = np.asfortranarray(theta[kept], np.float64)
    return sample_of(model, draws, hyper[order], whole)


def trace_of(model: Model, statistics: dict[str, Array]) -> Trace:
    order = _stored_order(model, statistics["energy"].size)
    return Trace(order, tuple(Statistic(n, v.ravel()[order]) for n, v in statistics.items()))


def _stored_order(model: Model, size: int) -> Array:
    """Shuffled, so that the first draws can stand for all, unless a copy would be too large."""
    return np.arange(size) if model.is_large else np.random.default_rng(0).permutation(size)
