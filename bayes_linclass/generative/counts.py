"""Leave-one-out for a generative model of counts, from its evidence in closed form.

Moving s copies of a row from one class to the other multiplies the posterior by exp(s a), where a
is the row's log odds. So the evidence gives the cumulants of a, also far in its tails.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayes_linclass.numerics.logs import log_normalise, own_class
from bayes_linclass.numerics.rows import Array, HeldOut, Rows
from bayes_linclass.regression.likelihoods.binomial import Binomial, log_orders
from bayes_linclass.regression.likelihoods.logit import Logit

# The change of the log evidence when each row is added (2, n) times to each class.
Gain = Callable[[Rows, Array], Array]

MOST_STEPS = 60
# Steps in s, as multiples of one over the sd of a: for differences, and at which the search ends.
STEP, SETTLED = 0.2, 0.02
LARGE_ERROR = 0.1


def without_each_row(log_gain: Gain, rows: Rows, width: int) -> HeldOut:
    """`rows` are as in the table. A row's features count once, whatever its trials."""
    values = rows.collect(partial(_without, log_gain), 8 * width)
    method = "an exact formula, and a saddlepoint approximation for the counts"
    return HeldOut(values[:2], values[3] > 0, method, values[2])


def _without(log_gain: Gain, block: Rows) -> Array:
    counts, one = block.target, np.eye(2)[..., None]
    removed = -counts.T * block.left_out_share
    logs = log_normalise(np.array([log_gain(block, removed + each) for each in one]))
    # One trial brings the features in, and the others are averaged over the posterior after it.
    first = counts.argmax(axis=1)
    added = removed + (trial := np.eye(2)[first]).T
    others, errors = _log_mean(lambda s: log_gain(block, added + np.array([-s, s])), counts - trial)
    others += log_orders(counts) - log_orders(counts - trial)
    return np.vstack([logs, own_class(logs, first) + others, ~(errors <= LARGE_ERROR)])


def _log_mean(cumulants: Callable[[Array], Array], counts: Array) -> tuple[Array, Array]:
    """The counts' log probability and its error, with a Gaussian for a where they put it."""
    binomial, tilt = Binomial(Logit()), np.zeros(len(counts))
    base, step = cumulants(tilt), np.full(len(counts), 1e-3)
    for _ in range(MOST_STEPS):
        values = np.array([cumulants(tilt + k * step) for k in range(-2, 3)]) - base
        second, third, fourth = (np.diff(values, k, axis=0).mean(axis=0) for k in (2, 3, 4))
        known = second > 0
        mean = np.where(known, (values[3] - values[1] - third / 3) / (2 * step), 0.0)
        variance = np.where(known, second - fourth * 5 / 12, 1.0).clip(1e-20) / step**2
        logs, slope, bend = binomial.log_mean(mean - tilt * variance, variance, counts)
        logs += values[2] - tilt * mean + tilt**2 * variance / 2
        sd, move = np.sqrt(variance), np.where(known, slope - tilt, 0.0)
        settled = known & (np.abs(move) * sd < SETTLED) & (np.abs(np.log(step * sd / STEP)) < 0.5)
        if settled.all():
            break
        # Too near an improper posterior, or lost in rounding.
        step = np.where(
            known, np.minimum(STEP / sd, 30 * step), step * np.where(second <= 0, 30, 0.2)
        )
        for _ in range(MOST_STEPS):
            if not (far := np.isnan(cumulants(tilt + 1.5 * move))).any():
                break
            move[far] /= 2
        tilt = tilt + move
    # The first terms of Edgeworth's series, as far as the counts narrow the Gaussian.
    narrowed, unit = -bend * variance, step * sd
    errors = (
        np.abs(fourth) / unit**4 * narrowed**2 / 8 + (third / unit**3) ** 2 * narrowed**3 * 5 / 24
    )
    found = np.where(counts.any(axis=1), [logs, np.where(settled, errors, np.inf)], 0.0)
    return found[0], found[1]
