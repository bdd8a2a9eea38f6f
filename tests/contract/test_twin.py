"""A regression's twin has the solver's log density, whatever its terms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linclass as blc
from bayes_linclass.methods.fitting import Fitter
from bayes_linclass.regression import names
from bayes_linclass.regression.twin_space import TwinSpace
from bayes_linclass.twins.density import initial_layout, interpreted_density
from tests.contract.kinds import ORDER, Kind, over
from tests.tables import slow


def solvers_log_density(problem, h, theta, variances):
    """`variances` are a Student-t's, which the twin has and the solver integrates out."""
    model, objective = problem.model, problem.conditional.at(h)
    coefficients, given_h = theta[model.layout.n_effects :], model.coefficients_given(h)
    total = objective(theta, False).value + objective.prior.log_normaliser
    # Newton's method sees the prior as a Gaussian given h, and sampling as a density.
    gap = model.log_density(coefficients, model.hyper(h))
    gap -= given_h.log_kernel(coefficients) + given_h.log_normaliser
    if not model.has_heavy_tails:
        assert gap == pytest.approx(0, abs=1e-8)
    else:
        term = model.scaled[-1]
        shape, rate = term.df + model.columns.n_sets, term.df + model.squares(theta)[term.columns]
        total += gap + stats.invgamma.logpdf(variances, shape / 2, scale=rate / 2).sum()
        total += np.log(variances).sum()
    return total + stats.norm.logpdf(h).sum()


def assert_same_density(estimator, rng):
    fit, design = estimator._fit.inner, estimator._fit.reduced(estimator._design)
    twin, model, problem = fit.twin(design), fit.model, fit.problem(design)
    layout, space = initial_layout(twin.model)[0], TwinSpace(model, fit.centring)
    density, mode = interpreted_density(layout), problem.guide.laplace.centre.gaussian
    assert layout.size == len(twin.whitening.centre)

    def parts(points):
        h, theta, logs = np.split(points, np.cumsum([model.n_hyper, model.layout.size]), axis=-1)
        return h, theta, np.exp(logs)

    def draws_at(points):
        h, theta, variances = parts(points)
        draws = names.named(model, theta, model.hyper(h), None)
        return draws | ({"local_variance": variances} if model.has_heavy_tails else {})

    def flat(points):
        h, theta, _ = parts(points)
        own = {
            name: v for name, v in draws_at(points).items() if name not in ("w", *names.OF_GROUPS)
        }
        own.pop("reference_effect", None)
        return space.flat(
            space.variables(theta, own, model.groups.roots(h) if model.groups else [])
        )

    points, steps = rng.normal(0, 0.5, (3, layout.size)), 1e-6 * np.eye(layout.size)
    theta = parts(points)[1]
    theta[:] = mode.location + mode.precision.spread(theta / 2)
    for point, image in zip(points, flat(points), strict=True):
        log_jacobian = np.linalg.slogdet((flat(point + steps) - flat(point - steps)) / 2e-6)[1]
        expected = solvers_log_density(problem, *parts(point))
        assert density(image)[0] + log_jacobian == pytest.approx(expected, abs=1e-5, rel=1e-8)
    draws = draws_at(points)
    found = layout.evaluate(list(draws), flat(points))
    for values, expected in zip(found, draws.values(), strict=True):
        assert_allclose(values, expected, atol=1e-9)
    users = fit.pymc_model(design)
    if model.groups is not None and space.has_plain_intercepts:
        # The user's twin then has other variables, with the same unconstrained values.
        own = interpreted_density(initial_layout(users)[0])
        assert own(image)[0] == pytest.approx(density(image)[0], rel=1e-10)
    # PyMC continues from our draws by way of these.
    free = draws | fit.further_variables(draws)
    assert {variable.name for variable in users.free_RVs} <= set(free)


@pytest.fixture(autouse=True)
def first_fit_only(monkeypatch):
    """The twin does not depend on the method, and NUTS would take long."""
    monkeypatch.setattr(Fitter, "_finished", lambda self, start, design: start)


@over(lambda kind: kind.regression and kind.bayesian, heavy=True)
def test_the_twin_has_the_solvers_log_density(kind, rng):
    assert_same_density(kind.fit(), rng)


GAUSSIAN = blc.GaussianPrior([1, 0], [[2, 1], [1, 3]])
OF_SLOPES = blc.GaussianPrior(mean={"x": 0.3}, cov={"x": 0.04})
OF_GROUPS = blc.GroupPrior(sd={"g": {"Intercept": 0.5, "x": 0.2}, "site": 2.0}, lkj=3.0)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("two ~ 0 + x + z", {"link": "probit", "prior": GAUSSIAN}),
        ("grade ~ x + offset(z + 1)", {"order": ORDER, "prior": OF_SLOPES, "prior_scale": 0.7}),
        ("grade ~ 1", {"order": ORDER, "link": "cloglog"}),
        ("two ~ x + (1 | site) + (1 + x + z | g)", {"group_prior": OF_GROUPS}),
        ("three ~ x + (1 + x | g)", {}),
        ("three ~ x + site", {"prior": blc.StudentTPrior(exempt="x"), "reference": "mid"}),
        ("grade ~ x + z + site + (1 | g)", {"order": ORDER, "prior": blc.HorseshoePrior(1)}),
        ("three ~ s(x, k=4, by=arm, sd=0.5) + s(z, k=3)", {"prior": blc.GaussianPrior(sd=2)}),
        slow("grade ~ s(x, z, k=6) + (1 | g)", {"order": ORDER, "prior": OF_SLOPES}),
        slow("two ~ 0 + s(z, k=4, period=3)", {}),
        slow("two ~ s(z, k=4) + x + site", {"prior": blc.HorseshoePrior(1)}),
        slow("two ~ s(z, k=4) + site + (1 | g)", {"prior": blc.StudentTPrior(exempt="z")}),
        slow("arm ~ x", {"order": ["b", "a"]}),
        slow("grade ~ x + offset(z) + (1 + x | g)", {"order": ORDER}),
        slow("grade ~ (1 | g) + (1 | site)", {"order": ORDER, "link": "cloglog"}),
        slow("two ~ 0 + x + (1 + x || g) + (0 + x + z | site)", {"link": "probit"}),
        slow("three ~ z + (1 | site) + (1 | g)", {"prior": blc.GaussianPrior(cov=[3.0, 0.5])}),
        slow("three ~ 0 + x + z + site", {"prior": blc.RidgePrior(standardise=False)}),
        slow("three ~ x + arm * site", {"prior": blc.HorseshoePrior(1, exempt="arm")}),
    ],
)
def test_so_it_has_with_weights_and_rarer_options(formula, options, rng):
    kind = Kind("other", formula, **options)
    assert_same_density(kind.fit(weights=rng.integers(1, 4, len(kind.data))), rng)
