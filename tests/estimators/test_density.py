import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_linclass as blc
from tests.tables import small_binary


@pytest.mark.parametrize("derivatives", range(3))
def test_a_gamma_density_gives_stirlings_formula(derivatives):
    given = [("gradient", lambda z: 9 / z - 1), ("hessian", lambda z: -9 / z**2)][:derivatives]
    found = blc.laplace(lambda z: 9 * math.log(z) - z, 0.5, **dict(given))
    assert_allclose(
        [found.mean[0], found.cov[0, 0], found.precision[0, 0]], [9, 9, 1 / 9], rtol=1e-6
    )
    assert found.log_normaliser == pytest.approx(9 * np.log(9) - 9 + np.log(18 * np.pi) / 2)


@pytest.mark.parametrize("scale", [1, [1e-4, 1, 1e5]])
def test_a_gaussian_is_recovered_in_any_units(scale, rng):
    root = rng.normal(size=(3, 3))
    gaussian = stats.multivariate_normal([1, -2, 3], root @ root.T + 0.1 * np.eye(3))
    scale = np.ones(3) * scale
    found = blc.laplace(lambda z: gaussian.logpdf(z / scale), np.zeros(3))
    assert_allclose(found.mean / scale, gaussian.mean, rtol=1e-6)
    assert_allclose(found.cov / np.outer(scale, scale), gaussian.cov, rtol=1e-6)
    assert found.log_normaliser == pytest.approx(np.log(scale).sum(), abs=1e-6)


@pytest.mark.parametrize(
    ("density", "start"),
    [
        (lambda z: z**2, 0.0),
        (lambda z: z, 0.0),
        (lambda z: -(z**4), 1.0),
        (lambda z: -abs(z), 1.0),
        (lambda z: 0.0, 1.0),
        (lambda z: -z if z > 0 else -np.inf, 1.0),
        (special.log_expit, 0.0),
        (lambda z: z[0] ** 2 - z[1] ** 2, [0.0, 0.0]),
        (lambda z: -((z[0] - z[1]) ** 2), [1.0, 0.0]),
    ],
)
def test_a_point_that_is_no_maximum_is_refused(density, start):
    with pytest.raises(ValueError, match="no Laplace approximation"):
        blc.laplace(density, start)


def test_a_pymc_model_gives_the_exact_hessian():
    import pymc as pm

    data = small_binary()
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Bernoulli("y", logit_p=a + b * data["x"].to_numpy(), observed=data["y"])
    found = blc.laplace(model)
    assert found.names == ["a", "b"] and "Log normaliser -8.6926" in str(found)
    assert_allclose(found.mean, [-0.69335092, 0.18014966], rtol=1e-6)
    assert_allclose(
        found.precision, [[3.30271591, 12.20207552], [12.20207552, 83.67448272]], rtol=1e-6
    )


def test_a_bounded_pymc_variable_is_transformed_with_its_jacobian():
    import pymc as pm

    with pm.Model() as model:
        pm.Gamma("rate", 50, 2)
    found = blc.laplace(model, {"rate": 3.0})
    assert_allclose([found.mean[0], found.cov[0, 0]], [np.log(25), 1 / 50], rtol=1e-6)
    assert found.names == ["rate_log__"] and abs(found.log_normaliser) < 0.002


def test_it_estimates_its_own_error_and_warns_if_that_is_poor():
    # The mode of a gamma density of this shape lies 1 / sqrt(shape) sd below its mean.
    def of_gamma(shape):
        return blc.laplace(lambda z: (shape - 1) * math.log(z) - z, 1.0)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        good, fair = of_gamma(400), of_gamma(25)
    with pytest.warns(blc.ApproximationWarning, match="looks poor"):
        poor = of_gamma(4)
    errors = [each.laplace_error()["z"] for each in (good, fair, poor)]
    assert_allclose(errors, [0.05, 0.2, 0.5], rtol=0.12)
    assert "looks good" in str(good) and "looks fair" in str(fair)
    assert good.draws(20_000, random_state=0)["z"].std() == pytest.approx(399**0.5, rel=0.02)


def test_a_funnel_is_not_passed_over_in_silence():
    def funnel(z):
        return (
            stats.norm.logpdf(z[0], 0, 1.5) - (z[1:] ** 2).sum() / np.exp(2 * z[0]) / 2 - 9 * z[0]
        )

    with pytest.warns(blc.ApproximationWarning, match="cannot measure its error"):
        found = blc.laplace(funnel, np.zeros(10))
    with pytest.warns(blc.ApproximationWarning):
        found.laplace_error()


def test_draws_are_in_the_models_own_variables():
    import pymc as pm

    with pm.Model(coords={"site": ["north", "south"]}) as model:
        rate = pm.LogNormal("rate", [0.0, 1.0], 0.5, dims="site")
        pm.Deterministic("ratio", rate[1] / rate[0])
    found = blc.laplace(model)
    posterior = found.to_arviz(random_state=0)["posterior"]
    south = posterior["rate"].sel(site="south")
    assert south.shape == (4, 1000) and "looks good" in str(found)
    assert float(south.mean()) == pytest.approx(np.exp(1.125), rel=0.03)
    assert_allclose(posterior["ratio"], south / posterior["rate"].sel(site="north"))
    assert list(found.laplace_error().index) == ["rate[north]", "rate[south]", "ratio"]
