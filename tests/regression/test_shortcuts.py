"""What stands in for a costlier step, against that step."""

import numpy as np
import pytest

import bayes_linclass as blc
from bayes_linclass.regression.inference.sketch import sketch_error
from bayes_linclass.regression.left_out import shifted
from bayes_linclass.regression.likelihoods.softmax import Softmax
from tests.tables import simulated


def test_a_sketch_is_within_its_own_bound_of_the_exact_error(rng):
    X = rng.standard_t(5, (20_000, 40))
    y = X[:, :9].sum(axis=1) / 3 + rng.logistic(size=len(X)) > 2
    model = blc.BayesianLogisticRegression(method="laplace").fit(X, y)
    problem = model._fit.problem(model._design)
    missed = np.abs(problem.quick_error.mean_error - problem.error.mean_error).max()
    assert missed < sketch_error(problem.objective, problem.mode) < 0.05


@pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
def test_the_shifted_fit_leaves_rows_out_as_sampling_does(monkeypatch):
    X, y = simulated(500, 3, 3)
    sampled = blc.BayesianLogisticRegression(method="importance", random_state=0).fit(X, y).loo()
    monkeypatch.setattr(shifted, "SLOW_SAMPLE", 0.0)
    found = blc.BayesianLogisticRegression(method="laplace").fit(X, y).loo()
    assert "shifted" in found.method
    assert np.abs(found.pointwise - sampled.pointwise).max() < 0.03
    assert abs(found.elpd - sampled.elpd) < 0.3
    few = blc.BayesianLogisticRegression(method="laplace").fit(X[:40], y[:40])
    assert shifted.shifted_gaussian(few._fit.problem(few._design), 4_000) is None


def test_few_points_integrate_a_narrow_softmax(rng):
    mean, sds = rng.normal(size=(11, 1)), rng.uniform(0.1, 0.35, (11, 1))
    half = sds * rng.standard_normal((11, 100_000))
    odds = np.exp(np.pad(mean + np.hstack([half, -half]), ((1, 0), (0, 0))))
    found = Softmax(12).integrated(mean, np.diag(sds[:, 0] ** 2)[..., None])[:, 0]
    assert np.abs(found - np.log((odds / odds.sum(axis=0)).mean(axis=1))).max() < 1e-3
