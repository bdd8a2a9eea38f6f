"""The quick ways to average over draws, against SciPy on the draws themselves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayes_linclass as blc
from bayes_linclass.numerics.logs import is_possible
from bayes_linclass.regression.averaging.drawn_moments import powers_of, shape_of
from bayes_linclass.regression.averaging.ordered_ends import ordered_ends
from bayes_linclass.regression.likelihoods.ordered_logit import OrderedLogit

RANKS = np.array([2, 0, 3, 1])


def drawn(rng, scale=1.0):
    return np.sort(rng.normal(size=(3, 501)), axis=0), scale * rng.uniform(-1, 1, (6, 501))


def chances_of(cutpoints, shared):
    """As products, which keep the digits of both tails."""
    edges = np.pad(cutpoints, ((1, 1), (0, 0)))
    edges[0], edges[-1] = -np.inf, np.inf
    low, high = edges[:-1, None], edges[1:, None]
    return (expit(high - shared) * expit(shared - low) * -np.expm1(low - high))[RANKS]


@pytest.mark.parametrize("scale", [2, 25, 200])
def test_one_exponential_gives_every_class_with_its_digits(rng, scale):
    cutpoints, shared = drawn(rng, scale)
    ordered, expected = OrderedLogit(cutpoints, RANKS), chances_of(cutpoints, shared)
    assert_allclose(ordered.probabilities(shared), expected, rtol=1e-5)
    target = np.arange(6) % 4
    own = np.log(expected[target, np.arange(6)])
    assert_allclose(ordered.log_likelihood(shared, target), own, atol=1e-11)
    ends = ordered_ends(ordered, shared, (0.025, 0.9))
    assert_allclose(ends, np.quantile(expected, [0.025, 0.9], axis=2), rtol=1e-5)


def test_crossed_cutpoints_are_impossible_and_far_rows_are_declined():
    ordered = OrderedLogit(np.array([[1.0], [0.0]]), np.arange(3))
    logs = ordered.log_likelihood(np.zeros((3, 1)), np.arange(3))
    assert np.isfinite(logs).all() and is_possible(logs[:, 0]).tolist() == [True, False, True]
    assert ordered.probabilities(np.array([[1e4]])) is None


def test_the_powers_of_one_predictor_give_the_moments_of_all(rng):
    cutpoints, shared = drawn(rng)
    shared = np.exp(shared) + cutpoints[0]
    parts = [
        (lambda _, cut=cut: shared[:, cut].astype(np.float32), powers_of(cutpoints.T)[cut])
        for cut in (slice(300), slice(300, None))
    ]
    each = shared - (cutpoints - cutpoints.mean(axis=1, keepdims=True))[:, None]
    expected = each.mean(2), each.std(2), stats.skew(each, 2), stats.kurtosis(each, 2)
    assert_allclose(shape_of(parts, None), expected, atol=2e-3)


def test_with_groups_the_series_gives_the_average_of_all_draws(rng):
    data = pd.DataFrame({"x": rng.normal(size=90), "g": np.arange(90) % 9})
    data["y"] = np.digitize(data["x"] + data["g"] / 4 + rng.logistic(size=90), [0, 1, 2])
    model = blc.fit("y ~ x + (1 | g)", data, order=True, method="importance", random_state=0)
    new = data.assign(x=2 * data["x"], g=np.arange(90) % 10)
    found, exact = model.predict_proba(new), model.predict_proba(new, method="monte_carlo")
    assert 1e-9 < np.abs(found - exact).max() < 0.002
    assert_allclose(model.predict_proba(new[5:6]), found[5:6], atol=1e-6)
