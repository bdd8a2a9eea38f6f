"""Likelihoods and the objective against finite differences, quadrature and plain algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, sparse, special, stats
from threadpoolctl import threadpool_info, threadpool_limits

import bayes_linclass as blc
from bayes_linclass.numerics.rows import Rows
from bayes_linclass.numerics.standardise import column_statistics, standardiser_for
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.algebra.gaussian import default_prior
from bayes_linclass.regression.inference import newton
from bayes_linclass.regression.inference.objective import Objective
from bayes_linclass.regression.likelihoods.cloglog import ComplementaryLogLog
from bayes_linclass.regression.likelihoods.logit import Logit, log_mean_sigmoid
from bayes_linclass.regression.likelihoods.probit import Probit
from bayes_linclass.regression.likelihoods.softmax import Softmax
from tests.tables import simulated

LIKELIHOODS = [Logit(), Logit(event=0), Probit(), Probit(event=0), Softmax(4)]
LIKELIHOODS += [ComplementaryLogLog(), ComplementaryLogLog(event=0)]


def differences(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.array([(function(point + m) - function(point - m)) / (2 * step) for m in moves])


def objective_for(likelihood, rng, intercept=True, convert=np.asarray, weighted=True):
    X, y = simulated(60, 3, likelihood.n_predictors + 1)
    weights = rng.uniform(0.5, 3, 60) if weighted else None
    rows = Rows(convert(X * [1, 30, 0.1] + [0, 500, 0.2]), y, weights, rng.normal(size=60))
    standardiser = standardiser_for(*column_statistics(rows)[:2], intercept)
    prior = default_prior(standardiser.size, likelihood.n_predictors)
    columns = Columns(standardiser, likelihood.n_predictors)
    return Objective(rows, columns, likelihood, prior), rng.normal(0, 0.2, len(prior.mean))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_gradient_and_hessian_match_finite_differences(likelihood, intercept, convert, rng):
    objective, theta = objective_for(likelihood, rng, intercept, convert)
    here = objective(theta, True)
    assert_allclose(
        here.gradient, differences(lambda t: objective(t, False).value, theta), 1e-6, 1e-6
    )
    assert_allclose(-here.precision, differences(objective.gradient, theta), 1e-6, 1e-5)
    assert_allclose(objective.gradient(theta), here.gradient, 1e-11, 1e-11)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_many_draws_at_once_match_one_at_a_time(likelihood, weighted, rng):
    objective, theta = objective_for(likelihood, rng, weighted=weighted)
    draws = theta + rng.normal(size=(300, len(theta))) * np.geomspace(0.1, 300, 300)[:, None]
    expected = [objective(draw, False).value - objective.prior.log_kernel(draw) for draw in draws]
    assert_allclose(objective.log_likelihood(draws), expected, rtol=1e-11)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_third_derivatives_match_finite_differences(likelihood, rng):
    size = likelihood.n_predictors
    point, root, target = rng.normal(size=size), rng.normal(size=(size, size)), np.array([1])
    covariance = (root @ root.T)[..., None]
    expected = differences(
        lambda a: -np.sum(likelihood.curvature(a[:, None], target) * covariance), point
    )
    assert_allclose(likelihood.skew(point[:, None], target, covariance)[:, 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("likelihood", "exact"), [(Logit(), special.log_expit), (Probit(), special.log_ndtr)]
)
def test_extreme_predictors_stay_finite(likelihood, exact):
    predictor = np.array([[-800.0, -40, 0, 40, 800]])
    value, slope, curvature = likelihood.derivatives(predictor, np.ones(5, dtype=int))
    assert_allclose(value, exact(predictor[0]), atol=1e-15)
    assert np.isfinite(slope).all() and (curvature >= 0).all()


@pytest.mark.parametrize("sd", [0.01, 0.5, 1.0, 1.01, 3, 20, 100])
@pytest.mark.parametrize("mean", [-30.0, -4.0, 0.3, 9.0])
def test_logistic_normal_integral_matches_adaptive_quadrature(mean, sd):
    def integrand(z):
        return special.expit(mean + sd * z) * stats.norm.pdf(z)

    breaks = np.clip((np.array([-30, -5, 0, 5, 30]) - mean) / sd, -14, 14)
    expected = integrate.quad(integrand, -15, 15, points=breaks, epsabs=0, limit=400)[0]
    found = np.exp(log_mean_sigmoid(np.array([mean]), np.array([sd**2]))[0])
    assert_allclose(found, expected, rtol=1e-7)


def test_newton_converges_from_far_away(rng):
    objective, theta = objective_for(Logit(), rng)
    near, far = (newton.newton(objective, start, 100) for start in (theta, 200 + theta))
    assert far.stop == "converged"
    assert_allclose(far.point, near.point, atol=1e-9)


@pytest.mark.parametrize("trouble", ["none", "rare category", "rare event", "sorted", "softmax"])
def test_the_warm_start_never_changes_the_answer(trouble, monkeypatch):
    X, y = simulated(40_000, 6, 3 if trouble == "softmax" else 2)
    if trouble == "rare category":
        X[:, 0] = np.arange(len(X)) % 9_001 == 77
    elif trouble == "rare event":
        y = np.arange(len(X)) % 7_001 == 5
    elif trouble == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    tuned = blc.BayesianLogisticRegression(method="laplace").fit(X, y).posterior_
    monkeypatch.setattr(newton, "WARM_START_ROWS", 10**9)
    plain = blc.BayesianLogisticRegression(method="laplace").fit(X, y).posterior_
    assert_allclose(tuned.mean, plain.mean, atol=1e-9)
    assert_allclose((tuned.cov - plain.cov) / np.outer(plain.sd, plain.sd), 0, atol=1e-7)


@pytest.mark.parametrize("trouble", ["none", "huge", "tiny", "dependent"])
def test_steering_in_single_precision_never_changes_the_answer(trouble, monkeypatch):
    X, y = simulated(20_000, 32)
    X[:, 0] *= {"huge": 1e40, "tiny": 1e-40}.get(trouble, 1)
    X[:, 1] = X[:, 2] + X[:, 1] * (1e-5 if trouble == "dependent" else 1)
    tuned = blc.BayesianLogisticRegression().fit(X, y).posterior_
    monkeypatch.setattr(newton, "WARM_START_ROWS", 10**9)
    plain = blc.BayesianLogisticRegression().fit(X, y).posterior_
    assert_allclose((tuned.mean - plain.mean) / plain.sd, 0, atol=1e-7)
    assert_allclose((tuned.cov - plain.cov) / np.outer(plain.sd, plain.sd), 0, atol=1e-7)


def test_threads_change_no_bit_and_are_given_back():
    X, y = simulated(150_000, 20)
    means = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            before = threadpool_info()
            means.append(blc.BayesianLogisticRegression().fit(X, y).posterior_.mean)
            assert threadpool_info() == before
    assert np.array_equal(*means)
