import math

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
