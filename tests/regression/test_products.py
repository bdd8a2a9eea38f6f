"""The fast sums over sparse rows and pairs of classes, against the sums written out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import bayes_linclass as blc
from bayes_linclass.numerics import standardise
from bayes_linclass.numerics.rows import Rows
from bayes_linclass.numerics.standardise import column_statistics, standardiser_for
from bayes_linclass.regression.algebra import dense
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.inference import newton
from bayes_linclass.regression.likelihoods.softmax import Softmax
from tests.tables import simulated

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")


@settings(max_examples=60)
@given(
    *(st.integers(1, 9), st.integers(1, 12), st.booleans(), st.booleans()),
    *(st.sampled_from([8, 2**15]), st.integers(0, 99)),
)
def test_sums_over_rows_and_classes(count, columns, intercept, is_sparse, strip, seed):
    rng, n = np.random.default_rng(seed), 50
    filled = rng.random((n, columns)) < rng.choice([0.04, 0.08, 1.0], columns)
    X = filled * rng.normal(rng.choice([0, 2, 50], columns), 1, (n, columns))
    rows = Rows(sparse.csr_array(X) if is_sparse else X, None, rng.uniform(0.5, 2, n))
    standardiser = standardiser_for(*column_statistics(rows)[:2], intercept)
    block, phi = Columns(standardiser, count).at(rows), standardiser.dense(rows)
    predictor, likelihood = rng.normal(0, 2, (count, n)), Softmax(count + 1)
    bend, size = likelihood.curvature(predictor, None), count * phi.shape[1]
    expected = np.einsum("kjn,na,nb->kajb", bend * rows.weights, phi, phi).reshape(size, size)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(standardise, "STRIP_CELLS", strip)
        for form in (bend, likelihood.compact_curvature(predictor, None)):
            assert_allclose(block.curvature(form), expected, rtol=1e-8, atol=1e-9)
    root = rng.normal(size=(size, size))
    of_theta = root @ root.T
    expected = np.einsum(
        "kajb,na,nb->kjn", of_theta.reshape((count, -1, count, phi.shape[1])), phi, phi
    )
    assert_allclose(block.covariance(of_theta), expected, rtol=1e-8, atol=1e-8)
    assert_allclose(block.basis.squares(), (phi**2).sum(axis=1), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"reference": 4}, {"order": [3, 0, 1, 2, 4, 5]}])
def test_draws_of_many_classes_are_weighed_as_one_at_a_time(options, rng):
    X, y = simulated(200, 2, 6)
    model = blc.BayesianLogisticRegression(method="laplace", **options)
    model.fit(X, y, rng.uniform(0.5, 2, 200))
    objective, draws = (
        model._fit.problem(model._design).objective,
        model._fit.posterior.draw(300, rng)[0],
    )
    draws = objective.predictors.admissible(draws)
    expected = [objective(draw, False).value - objective.prior.log_kernel(draw) for draw in draws]
    assert_allclose(objective.log_likelihood(draws), expected, rtol=1e-11)


@pytest.mark.parametrize("shape", [(400, 40, 2), (600, 4, 12)])
def test_gradient_steps_end_where_newtons_method_does(shape):
    model = blc.BayesianLogisticRegression(method="laplace").fit(*simulated(*shape))
    objective, found = model._fit.problem(model._design).objective, model._fit.posterior.nodes[0]
    plain = newton.newton(objective, objective.origin(), 100)
    assert model.n_iter_ < plain.n_iter
    assert_allclose(found.location, plain.point, atol=1e-12)
    assert_allclose(found.precision.covariance, plain.precision.covariance, atol=1e-10)


def test_the_shorter_products_of_large_matrices(rng):
    root = np.diag(rng.uniform(1, 2, size := dense.LARGE + 1))
    root[0], root[7, 3] = rng.normal(size=size), 0.5
    root[0, 0] = 3.0
    curvature = dense.DensePrecision(root=root).curvature
    assert_allclose(curvature, root.T @ root, atol=1e-12)
    assert_allclose(dense.factorised(curvature).covariance @ curvature, np.eye(size), atol=1e-9)


@pytest.mark.parametrize("cut", [slice(0, 4), slice(3, 99), slice(9, 9), slice(None, None, 2)])
def test_a_block_of_sparse_rows(cut, rng):
    X = rng.normal(size=(9, 4)) * (rng.random((9, 4)) < 0.4)
    assert np.array_equal(Rows(sparse.csr_array(X)).take(cut).dense(), X[cut])
