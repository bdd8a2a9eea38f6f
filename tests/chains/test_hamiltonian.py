"""One transition, on densities whose moments are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayes_linclass.regression.chains.hamiltonian import Point, transition
from bayes_linclass.regression.chains.metric import Metric, diagonal_metric


@pytest.mark.parametrize("step", [0.1, 0.7, 1.4])
@pytest.mark.parametrize("n_steps", [1, 5])
def test_the_gaussian_of_the_metric_keeps_its_energy_at_any_step(step, n_steps, rng):
    axes = np.linalg.qr(rng.standard_normal((6, 2)))[0]
    metric = Metric(rng.uniform(0.1, 9, (6, 1)), axes, np.array([[0.3], [4.0]]))
    root = metric.spread(np.eye(6))
    precision = np.linalg.inv(root @ root.T)

    def density(x, with_value):
        return Point(x, -(x * (precision @ x)).sum(axis=0) / 2, -precision @ x, x.copy())

    start = density(root @ rng.standard_normal((6, 50)), True)
    move = transition(density, start, metric, step, n_steps, rng)
    assert_allclose(move.acceptance, 1, atol=1e-9)
    assert (move.point.scores != start.scores).all()


def test_draws_of_a_skewed_density_stay_so_under_a_poor_metric(rng):
    def density(x, with_value):
        return Point(x, (2 * x - np.exp(x)).sum(axis=0), 2 - np.exp(x), x.copy())

    point = start = density(np.log(rng.gamma(2, size=(1, 20_000))), True)
    for _ in range(10):
        move = transition(density, point, diagonal_metric(np.ones(1), float), 1.3, 2, rng)
        point = move.point
    assert 0.3 < move.acceptance.mean() < 0.9
    assert abs(np.corrcoef(start.scores, point.scores)[0, 1]) < 0.2
    assert stats.kstest(point.scores[0], stats.loggamma(2).cdf).pvalue > 0.01
