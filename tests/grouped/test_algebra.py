"""The blocked algebra against dense matrices, and derivatives against finite differences."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.linalg import block_diag
from scipy.special import log_softmax

from bayes_linclass.numerics.mixtures import of_mixture
from bayes_linclass.regression.algebra import blocked as precision
from bayes_linclass.regression.algebra import many_class_matrix
from bayes_linclass.regression.algebra.blocked import factorised
from bayes_linclass.regression.algebra.gaussian import default_prior
from bayes_linclass.regression.inference import conditional
from bayes_linclass.regression.inference.conditional import Conditional
from bayes_linclass.regression.likelihoods import likelihood_for
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.sampling.level_rule import level_rules
from bayes_linclass.regression.terms.groups import Groups
from tests.grouped import cases

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.DataWarning")

TERMS = ["1 |", "1 + x |", "0 + x |", "1 + x ||", "1 + x + z |"]
ROWS = 48


class Case(NamedTuple):
    factors: list[tuple[str, int]]
    classes: int = 2
    weighted: bool = False
    offset: bool = False
    seed: int = 0


CASES = st.builds(
    Case,
    st.lists(st.tuples(st.sampled_from(TERMS), st.integers(2, 8)), min_size=1, max_size=3),
    st.sampled_from([2, 3]),
    st.booleans(),
    st.booleans(),
    st.integers(0, 2**16),
)
LARGEST_LAST = Case([("1 + x |", 3), ("0 + x |", 4), ("1 + x + z |", 7)], 3, True)


class AtFixedSds:
    def __init__(self, fits, h):
        self.fits, self.h, self.objective = fits, h, fits.at(h)
        self.layout, self.matrix = fits.model.layout, fits.matrix

    def with_prior(self, bend):
        return self.matrix.curvature(bend) + self.objective.prior.curvature


def model_of(case, link="logit"):
    rng = np.random.default_rng(case.seed)
    data = pd.DataFrame({"x": rng.normal(2, 3, ROWS), "z": rng.normal(size=ROWS)})
    data = data.assign(o=rng.normal(size=ROWS), y=rng.permutation(ROWS) % case.classes)
    formula = "y ~ x + z" + (" + offset(o)" if case.offset and case.classes == 2 else "")
    for f, (terms, levels) in enumerate(case.factors):
        data[f"g{f}"] = rng.permutation(ROWS) % levels
        formula += f" + ({terms} g{f})"
    weights = rng.uniform(0.3, 3, ROWS) if case.weighted else None
    design = cases.design_of(formula, data, weights=weights)
    layout = cases.layout_of(design)
    shapes = rng.uniform(0.5, 2, layout.n_sds), rng.uniform(1, 3, len(case.factors))
    prior = Model(layout.columns, default_prior(3, case.classes - 1), (), Groups(layout, *shapes))
    likelihood = likelihood_for(link, design.schema.contrast_order, False)
    h = rng.normal(0, 0.6, layout.n_variation)
    return AtFixedSds(Conditional(design.rows, likelihood, prior, 200), h)


def dense_rows(model):
    """(C, n, P): the matrix that is never formed."""
    layout, rows, classes = model.layout, model.matrix.rows, model.layout.n_sets
    columns = np.split(rows.slopes, np.cumsum([f.width for f in layout.factors])[:-1], axis=1)
    parts = []
    for f in layout.order:
        factor = layout.factors[f]
        member = np.eye(factor.n_levels)[rows.levels[:, f]]
        parts.append(
            np.einsum("ng,kl,nq->knglq", member, np.eye(classes), columns[f] @ factor.to_raw)
        )
    parts.append(np.einsum("kl,nm->knlm", np.eye(classes), layout.standardiser.dense(rows)))
    return np.concatenate([part.reshape(classes, ROWS, -1) for part in parts], axis=2)


def prior_covariance(model):
    layout, roots = model.layout, model.fits.model.groups.roots(model.h)
    between = (np.eye(layout.n_sets) + 1) / 2
    blocks = [
        np.kron(np.eye(layout.factors[f].n_levels), np.kron(between, roots[f] @ roots[f].T))
        for f in layout.order
    ]
    return block_diag(*blocks, np.kron(between, 2.5**2 * np.eye(3)))


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=1e-7, atol=1e-8)


@settings(max_examples=25)
@given(CASES)
@example(LARGEST_LAST)
def test_predictors_gradient_and_log_density_are_those_of_the_dense_matrix(case):
    model, rng = model_of(case), np.random.default_rng(case.seed)
    matrix, rows, dense = model.matrix, model.matrix.rows, dense_rows(model)
    offset = np.zeros(ROWS) if rows.offset is None else rows.offset
    thetas, slope = rng.normal(size=(dense.shape[2], 4)), rng.normal(size=dense.shape[:2])
    theta = thetas[:, 0].copy()
    assert_close(matrix.predictors(theta), dense @ theta + offset)
    assert_close(matrix.at_draws(thetas), dense @ thetas + offset[:, None])
    assert_close(matrix.gradient(slope), np.einsum("knp,kn,n->p", dense, slope, rows.frequencies))

    logs = log_softmax(np.vstack([np.zeros(ROWS), dense @ theta + offset]), axis=0)
    covariance, found = prior_covariance(model), model.objective(theta, False)
    expected = rows.frequencies @ logs[rows.target, np.arange(ROWS)]
    expected += stats.multivariate_normal(cov=covariance).logpdf(theta)
    assert_close(found[0] + model.objective.prior.log_normaliser, expected)
    residuals = (np.eye(case.classes)[rows.target].T - np.exp(logs))[1:] * rows.frequencies
    pull = np.einsum("knp,kn->p", dense, residuals)
    assert_close(found[1], pull - np.linalg.solve(covariance, theta))


@pytest.mark.parametrize("chunked", [False, True], ids=["whole", "chunked"])
@pytest.mark.parametrize("coupling", ["dense", "sparse"])
@settings(max_examples=20)
@given(case=CASES)
@example(case=LARGEST_LAST)
@example(case=Case([("1 |", 8), ("1 |", 5)], 2, True, True))
def test_the_blocked_precision_is_the_dense_one(coupling, chunked, case):
    model, rng = model_of(case), np.random.default_rng(case.seed)
    layout, matrix, dense = model.layout, model.matrix, dense_rows(model)
    half = rng.normal(0, 0.5, (len(dense), len(dense), ROWS))
    bend = np.einsum("kan,jan->kjn", half, half)
    whole = np.einsum(
        "knp,kjn,jnq->pq", dense, bend * matrix.rows.frequencies, dense, optimize=True
    )
    covariance = np.linalg.inv(whole + np.linalg.inv(prior_covariance(model)))
    with pytest.MonkeyPatch.context() as patch:
        if coupling == "sparse":
            cases.force_sparse_coupling(patch)
        if chunked:
            patch.setattr(precision, "CROSS_CELLS", 3 * (layout.size - layout.n_own) - 1)
        own, joint, rest = matrix.curvature(bend)
        assert sparse.issparse(joint) == (coupling == "sparse" and len(case.factors) > 1)
        joint = joint.toarray() if sparse.issparse(joint) else joint
        assert_close(np.block([[block_diag(*own), joint], [joint.T, rest]]), whole)

        found, vector = factorised(model.with_prior(bend)), rng.normal(size=layout.size)
        assert_close(found.solve(vector), covariance @ vector)
        assert_close(found.log_determinant, -np.linalg.slogdet(covariance)[1])
        root = found.spread(np.eye(layout.size))
        assert_close(root.T @ root, covariance)
        assert_close(found.loadings(vector), root @ vector)
        assert_close(matrix.covariance(found), np.einsum("knp,jnp->kjn", dense @ covariance, dense))
        for f, span in enumerate(layout.spans):
            blocks = covariance[span, span].reshape(*layout.shape(f), *layout.shape(f))
            assert_close(found.level_covariance(layout, f), np.einsum("gagb->gab", blocks))


@pytest.mark.parametrize("part", ["own", "rest"])
def test_an_indefinite_precision_is_not_factorised(part):
    blocks = model_of(Case([("1 + x |", 5), ("1 |", 3)])).with_prior(np.ones((1, 1, ROWS)))
    assert factorised(blocks) is not None
    assert factorised(blocks._replace(**{part: -getattr(blocks, part)})) is None


@given(CASES)
def test_raw_effects_give_the_same_predictors_and_map_back(case):
    model = model_of(case._replace(offset=False))
    layout, rows = model.layout, model.matrix.rows
    theta = np.random.default_rng(case.seed).normal(size=layout.size)
    effects, w = layout.raw_effects(theta), layout.columns.to_raw(theta[layout.n_effects :])
    assert_close(layout.standardised_effects(effects), theta[: layout.n_effects])
    expected = w.reshape(-1, 3) @ np.c_[np.ones(ROWS), rows.dense()].T
    slopes = rows.slopes
    for f, factor in enumerate(layout.factors):
        own, effects = np.split(effects, [np.prod(layout.shape(f))])
        columns, slopes = np.split(slopes, [factor.width], axis=1)
        by_row = own.reshape(factor.n_levels, -1, factor.width)[rows.levels[:, f]]
        expected += np.einsum("nkq,nq->kn", by_row, columns)
    assert_close(model.matrix.predictors(theta), expected)


TWO_FACTORS = Case([("1 |", 4), ("1 + x |", 6)], 2, True, True)


@pytest.mark.parametrize(
    ("method", "link", "case"),
    [
        *((m, link, TWO_FACTORS) for m in ("by_laplace", "by_ep") for link in ("logit", "probit")),
        ("by_laplace", "cloglog", TWO_FACTORS),
        ("by_ep", "cloglog", TWO_FACTORS),
        ("by_laplace", "logit", Case([("1 + x + z |", 5), ("1 + x ||", 3)], 3, True)),
        ("by_ep", "logit", Case([("1 + x + z |", 5)])),
    ],
)
def test_the_gradient_in_h_is_that_of_finite_differences(method, link, case, monkeypatch):
    monkeypatch.setattr(conditional, "NESTED_EP_TOLERANCE", 1e-6)
    monkeypatch.setattr(conditional, "NESTED_NEWTON_TOLERANCE", 1e-10)
    model = model_of(case, link)

    def at(h):
        return getattr(model.fits, method)(h, with_gradient=True)

    steps = 0.01 * np.eye(len(model.h))
    expected = [(at(model.h + s).log_density - at(model.h - s).log_density) / 0.02 for s in steps]
    assert_allclose(at(model.h).gradient, expected, atol=5e-3)


@pytest.mark.parametrize("dimension", [1, 2, 3, 4, 8])
def test_every_level_rule_integrates_a_shifted_gaussian_without_bias(dimension, rng):
    for rule in level_rules(dimension):
        nodes, log_volume = rule.nodes(400, rng)
        totals = np.exp(stats.norm.logpdf(nodes, 0.2, 0.9).sum(axis=0) + log_volume).sum(axis=0)
        assert totals.mean() == pytest.approx(1, abs=0.02) and totals.std() < 0.2


def test_the_finest_level_rule_reaches_a_long_tail(rng):
    nodes, log_volume = level_rules(1)[-1].nodes(20, rng)
    totals = (stats.gumbel_r.pdf(nodes[0].clip(-30)) * np.exp(log_volume)).sum(axis=0)
    assert_allclose(totals, 1, atol=1e-4)


@given(st.integers(1, 6), st.sampled_from([0.1, 1.0, 30.0]), st.integers(0, 2**16))
def test_a_mixtures_marginals_have_its_moments_and_quantiles(count, apart, seed):
    rng = np.random.default_rng(seed)
    weights, means = rng.dirichlet(np.ones(count)), rng.normal(0, apart, (count, 7))
    sds, tails = rng.lognormal(0, 1.5, (count, 7)), (0.001, 0.025, 0.5, 0.975)
    mean, sd, *quantiles = of_mixture(weights, means, sds**2, tails)
    assert_close(mean, weights @ means)
    assert_close(sd**2 + mean**2, weights @ (sds**2 + means**2))
    for tail, quantile in zip(tails, quantiles, strict=True):
        assert_allclose(weights @ stats.norm.cdf(quantile, means, sds), tail, atol=1e-8)


@settings(max_examples=15)
@given(CASES)
@example(LARGEST_LAST)
def test_many_classes_level_by_level_give_the_same_fit(case):
    plain = model_of(case._replace(classes=4))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(many_class_matrix, "CELLS", 0)
        matrix = many_class_matrix.ManyClassMatrix(plain.layout, plain.matrix.rows)
        vars(other := replace(plain.fits))["matrix"] = matrix
        found = other.by_laplace(plain.h, with_gradient=True)
    expected = plain.fits.by_laplace(plain.h, with_gradient=True)
    for name in ("state", "log_density", "gradient"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-6, atol=1e-7)
    spread = expected.gaussian.precision
    assert_close(matrix.covariance(spread), plain.matrix.covariance(spread))
