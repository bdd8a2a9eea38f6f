"""What the chains sample is the solvers' posterior, in other coordinates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import bayes_linclass as blc
from bayes_linclass import _limits
from bayes_linclass.methods.fitting import Fitter
from bayes_linclass.regression.chains import parts, rows
from bayes_linclass.regression.chains.density import Density
from bayes_linclass.regression.terms.base import ScaledTerm
from bayes_linclass.regression.terms.horseshoe import Horseshoe
from tests.contract.kinds import ORDER, Kind, over
from tests.contract.test_twin import GAUSSIAN, OF_GROUPS, OF_SLOPES


@pytest.fixture(autouse=True)
def first_fit_only(monkeypatch):
    monkeypatch.setattr(Fitter, "_finished", lambda self, start, design: start)


def solvers_log_density(problem, h, theta):
    model, objective = problem.model, problem.conditional.at(h)
    coefficients, given_h = theta[model.layout.n_effects :], model.coefficients_given(h)
    total = objective(theta, False).value + objective.prior.log_normaliser
    total -= given_h.log_kernel(coefficients) + given_h.log_normaliser
    return total + model.log_density(coefficients, model.hyper(h)) + stats.norm.logpdf(h).sum()


def assert_same_density(estimator, rng):
    problem = estimator._fit.inner.problem(estimator._fit.reduced(estimator._design))
    space = problem.coordinates
    given = space, problem.rows, problem.conditional.likelihood, 4
    density, n_hyper = Density(*given, np.float64), problem.model.n_hyper
    centre, sds = space.start
    points = centre[:, None] + sds[:, None] * rng.standard_normal((len(centre), 2))
    found, steps = density(points), 1e-6 * np.eye(len(centre))
    for k, point in enumerate(points.T):
        up, down = density(point[:, None] + steps), density(point[:, None] - steps)
        slopes = (up.log_density - down.log_density) / 2e-6
        assert_allclose(found.gradient[:, k], slopes, rtol=1e-4, atol=1e-5)
        log_jacobian = np.linalg.slogdet((up.theta - down.theta)[:, n_hyper:] / 2e-6)[1]
        expected = solvers_log_density(problem, point[:n_hyper], found.theta[space.position, k])
        assert found.log_density[k] == pytest.approx(expected + log_jacobian, abs=2e-3)
    with np.errstate(over="ignore"):
        assert_allclose(density(points, False).gradient, found.gradient, rtol=1e-9, atol=1e-9)
    h = points[:n_hyper].T
    assert_allclose(density.quantiles.hyper(h), problem.model.hyper(h), rtol=1e-4, atol=1e-4)
    single = Density(*given, np.float32)(points.astype(np.float32))
    assert single.gradient.dtype == np.float32
    assert_allclose(single.log_density, found.log_density, atol=1e-3)
    assert_allclose(single.gradient, found.gradient, rtol=1e-3, atol=1e-3)


@over(lambda kind: kind.regression and kind.bayesian)
def test_its_value_and_gradient_are_right_for_every_kind(kind, rng):
    assert_same_density(kind.fit(method="chains"), rng)


@pytest.mark.parametrize("many_levels", [False, True])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("two ~ 0 + x + z + (1 | g)", {"link": "probit", "prior": GAUSSIAN}),
        ("grade ~ x + offset(z + 1) + (1 + x | g)", {"order": ORDER, "prior": OF_SLOPES}),
        ("grade ~ (1 | g) + (1 | site)", {"order": ORDER, "link": "cloglog"}),
        ("arm ~ x + (1 | g)", {"order": ["b", "a"]}),
        ("two ~ 0 + (1 + x || g) + (0 + x + z | site) + o", {}),
        ("two ~ x + (1 | site) + (1 + x + z + o | g)", {"group_prior": OF_GROUPS}),
        ("three ~ x + site + (1 + x | g)", {"prior": blc.RidgePrior(exempt="x")}),
        ("three ~ x + site + (1 | g)", {"prior": blc.StudentTPrior(3), "reference": "mid"}),
        ("three ~ 0 + x + z + (1 | g)", {"prior": blc.HorseshoePrior(1)}),
        ("grade ~ x + z + site + (1 | g)", {"order": ORDER, "prior": blc.HorseshoePrior(1)}),
    ],
)
def test_so_they_are_with_weights_and_rarer_options(
    formula, options, many_levels, monkeypatch, rng
):
    if many_levels:
        monkeypatch.setattr(parts, "FEW_EFFECTS", 0)
        monkeypatch.setattr(rows, "CELLS", 64)
    kind = Kind("other", formula, method="chains", **options)
    assert_same_density(kind.fit(weights=rng.integers(1, 4, len(kind.data))), rng)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"order": True}])
def test_so_they_are_of_sparse_rows(options, large, monkeypatch, rng):
    if large:
        monkeypatch.setattr(_limits, "COEFFICIENTS", 10)
    X = sparse.random_array((200, 60), density=0.03, rng=rng, format="csr")
    model = blc.BayesianLogisticRegression(blc.RidgePrior(), method="chains", **options)
    assert_same_density(model.fit(X, rng.integers(3, size=200)), rng)


def test_a_terms_own_gradient_is_the_one_by_differences(rng):
    term, logs, gradient = (
        Horseshoe(np.arange(4), 0.3),
        rng.normal(size=(6, 5)),
        rng.normal(size=(4, 5)),
    )
    (scales, back), (expected, by_differences) = (
        kind.scales_with_gradient(term, logs) for kind in (Horseshoe, ScaledTerm)
    )
    assert_allclose(scales, expected)
    assert_allclose(back(gradient), by_differences(gradient), atol=1e-5)
