"""The likelihood against SciPy and finite differences, and its matrices against dense ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import bayes_linclass as blc
from bayes_linclass.regression.algebra.blocked import factorised
from bayes_linclass.regression.algebra.ordered_matrix import OrderedMatrix
from bayes_linclass.regression.likelihoods import likelihood_for
from bayes_linclass.regression.parts import columns_of
from tests.grouped.cases import design_of, force_sparse_coupling, layout_of
from tests.ordered.cases import NOISE, ORDER, simulated

LINKS = pytest.mark.parametrize("link", NOISE)
ORDERS = st.integers(2, 6).flatmap(lambda size: st.permutations(range(size)))
SEEDS = st.integers(0, 2**16)


def predictors(count, rng, n=30):
    return rng.normal(0, 1.5, n) - (np.cumsum(rng.uniform(0.1, 1, count)) - count / 4)[:, None]


def differences(function, predictor, step=1e-5):
    moves = step * np.eye(len(predictor))[..., None]
    return np.array([function(predictor + m) - function(predictor - m) for m in moves]) / (2 * step)


@LINKS
@given(order=ORDERS, seed=SEEDS)
def test_probabilities_are_differences_of_the_distribution_function(link, order, seed):
    likelihood, rng = likelihood_for(link, order, True), np.random.default_rng(seed)
    predictor, target = predictors(len(order) - 1, rng), rng.integers(len(order), size=30)
    expected = np.diff(NOISE[link].cdf(-predictor), axis=0, prepend=0.0, append=1.0)
    assert_allclose(likelihood.probabilities(predictor)[order], expected, atol=1e-12)
    logs = likelihood.log_probabilities(predictor)
    assert_allclose(np.exp(logs)[order], expected, atol=1e-12)
    own = logs[target, np.arange(30)]
    assert_allclose(likelihood.log_likelihood(predictor, target), own, atol=1e-12)
    at_draws = likelihood.log_likelihood(np.stack([predictor + 1, predictor], axis=1), target)
    assert_allclose(at_draws[1], own, atol=1e-12)


@LINKS
@given(order=ORDERS, seed=SEEDS)
def test_slope_curvature_and_skew_are_finite_differences(link, order, seed):
    likelihood, rng = likelihood_for(link, order, True), np.random.default_rng(seed)
    predictor, y = predictors(len(order) - 1, rng), rng.integers(len(order), size=30)
    value, slope, bend = likelihood.derivatives(predictor, y)
    close = {"rtol": 1e-5, "atol": 1e-5}
    assert_allclose(value, likelihood.log_likelihood(predictor, y))
    assert_allclose(
        slope, differences(lambda a: likelihood.log_likelihood(a, y), predictor), **close
    )
    assert_allclose(bend, -differences(lambda a: likelihood.slope(a, y), predictor), **close)
    half = rng.normal(size=bend.shape)
    covariance = np.einsum("kan,jan->kjn", half, half)
    third = -differences(lambda a: likelihood.curvature(a, y), predictor)
    expected = np.einsum("lkjn,kjn->ln", third, covariance)
    assert_allclose(likelihood.skew(predictor, y, covariance), expected, **close)


@pytest.mark.parametrize(
    ("link", "far"), [("logit", 40), ("logit", 900), ("probit", 35), ("cloglog", 6)]
)
def test_a_middle_class_keeps_its_digits_far_out_in_either_tail(link, far):
    likelihood, noise, y = likelihood_for(link, range(3), True), NOISE[link], np.array([1, 1])
    predictor = np.array([[far + 0.5, -far], [far, -far - 0.5]])
    wide = np.array([noise.logcdf(-far), noise.logsf(far)])
    narrow = np.array([noise.logcdf(-far - 0.5), noise.logsf(far + 0.5)])
    expected = wide + np.log1p(-np.exp(narrow - wide))
    assert_allclose(likelihood.log_likelihood(predictor, y), expected, rtol=1e-10)
    assert_allclose(likelihood.log_probabilities(predictor)[1], expected, rtol=1e-10)
    slope = differences(lambda a: likelihood.log_likelihood(a, y), predictor)
    assert_allclose(likelihood.slope(predictor, y), slope, rtol=1e-5, atol=1e-6)


@LINKS
@pytest.mark.parametrize("far", [-1e8, -1e3, 1e3, 1e8])
def test_nothing_is_nan_at_absurd_predictors(link, far):
    likelihood, y = likelihood_for(link, range(4), True), np.arange(4)
    predictor = far - np.tile([[-1.0], [0.0], [1.0]], 4)
    for part in likelihood.derivatives(predictor, y):
        assert np.isfinite(part).all()
    chances = np.exp(likelihood.log_probabilities(predictor))
    assert_allclose(chances[:, 0], np.eye(4)[3 * (far > 0)], atol=1e-12)


@LINKS
def test_cutpoints_out_of_order_rule_out_the_class_between_them_alone(link):
    likelihood = likelihood_for(link, range(3), True)
    value, slope, bend = likelihood.derivatives(np.tile([[0.0], [0.5]], 3), np.arange(3))
    assert value[1] < -1e6 and (value[[0, 2]] > -3).all()
    assert np.isfinite(slope).all() and np.isfinite(bend).all()


@LINKS
def test_averaged_probabilities_are_those_of_draws(link, rng):
    likelihood, mean = likelihood_for(link, [2, 0, 1], True), np.array([[1.5], [-0.5]])
    covariance = np.array([[1.0, 0.9], [0.9, 0.95]])
    draws = rng.multivariate_normal(mean[:, 0], covariance, 200_000).T
    found = np.exp(likelihood.integrated(mean, covariance[..., None]))[:, 0]
    assert_allclose(found, likelihood.probabilities(draws).mean(axis=1), atol=0.003)


def dense_coefficients(design):
    """(C, n, P): a shared row of slopes, less one cutpoint each."""
    phi, n = design.standardiser.dense(design.rows)[:, 1:], design.rows.n_rows
    return np.concatenate([-np.repeat(np.eye(3)[:, None], n, axis=1), np.tile(phi, (3, 1, 1))], 2)


def random_bend(design, rng):
    half = rng.normal(0, 0.5, (3, 3, design.rows.n_rows))
    return np.einsum("kan,jan->kjn", half, half)


def gram(dense, bend, rows):
    return np.einsum("knp,kjn,jnq->pq", dense, bend * rows.frequencies, dense, optimize=True)


def test_cutpoints_and_slopes_are_the_dense_matrix(rng):
    design = design_of("y ~ x + arm + offset(z)", simulated(40), order=ORDER, weights="w")
    columns, rows = columns_of(design.schema, design.standardiser), design.rows
    dense, block, bend = dense_coefficients(design), columns.at(rows), random_bend(design, rng)
    theta, slope = rng.normal(size=5), rng.normal(size=(3, 40))
    assert_allclose(block.predictors(columns.function(theta)), dense @ theta + rows.offset)
    assert_allclose(block.gradient(slope), np.einsum("knp,kn,n->p", dense, slope, rows.frequencies))
    assert_allclose(block.curvature(bend), gram(dense, bend, rows))
    covariance = np.linalg.inv(gram(dense, bend, rows))
    expected = np.einsum("knp,jnp->kjn", dense @ covariance, dense)
    assert_allclose(block.covariance(covariance), expected)
    assert_allclose(columns.from_raw(columns.to_raw(theta)), theta)


@pytest.mark.parametrize("coupling", ["dense", "sparse"])
@pytest.mark.parametrize(
    "terms",
    ["(1 | g)", "x + arm + (1 + x | g)", "x + (1 + x | site) + (0 + z | arm) + (1 + x + z || g)"],
)
def test_the_grouped_matrix_is_the_dense_one(terms, coupling, rng, monkeypatch):
    if coupling == "sparse":
        force_sparse_coupling(monkeypatch)
    design = design_of(f"y ~ offset(z) + {terms}", simulated(60, 6), order=ORDER, weights="w")
    layout, rows = layout_of(design), design.rows
    columns = np.split(rows.slopes, np.cumsum([f.width for f in layout.factors])[:-1], axis=1)
    parts = []
    for f in layout.order:
        member = np.eye(layout.factors[f].n_levels)[rows.levels[:, f]]
        effects = member[..., None] * (columns[f] @ layout.factors[f].to_raw)[:, None]
        parts.append(np.tile(effects.reshape(60, -1), (3, 1, 1)))
    dense = np.concatenate([*parts, dense_coefficients(design)], axis=2)
    matrix, bend = OrderedMatrix(layout, rows), random_bend(design, rng)
    thetas, slope = rng.normal(size=(layout.size, 4)), rng.normal(size=(3, 60))
    assert_allclose(matrix.predictors(thetas[:, 0].copy()), dense @ thetas[:, 0] + rows.offset)
    assert_allclose(matrix.at_draws(thetas), dense @ thetas + rows.offset[:, None])
    assert_allclose(
        matrix.gradient(slope), np.einsum("knp,kn,n->p", dense, slope, rows.frequencies)
    )

    own, joint, rest = blocks = matrix.curvature(bend)
    joint, whole = (
        joint if isinstance(joint, np.ndarray) else joint.toarray(),
        gram(dense, bend, rows),
    )
    assert_allclose(np.block([[block_diag(*own), joint], [joint.T, rest]]), whole, atol=1e-9)
    ridge = {"own": own + np.eye(own.shape[1]), "rest": rest + np.eye(len(rest))}
    covariance = np.linalg.inv(whole + np.eye(layout.size))
    found = matrix.covariance(factorised(blocks._replace(**ridge)))
    assert_allclose(found, np.einsum("knp,jnp->kjn", dense @ covariance, dense), atol=1e-9)


def test_the_gradient_solver_keeps_the_cutpoints_in_order_at_every_step():
    options = {"order": ORDER, "solver": "gradient", "keep_path": True}
    model = blc.fit("y ~ x", simulated(), model=blc.LogisticRegression(**options))
    assert (np.diff(model.path_[:, :3]) > 0).all() and (np.diff(model.loss_path_) < 1e-9).all()
