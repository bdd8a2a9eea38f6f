"""The ridge and Student-t priors against quadrature, and against NumPyro on sonar."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_linclass as blc
from tests import tables
from tests.shrinkage import cases
from tests.shrinkage.cases import CAUCHY, RIDGE, T7, Exact, fit, separated, simulated, t_density

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.DataWarning")


def assert_matches(model, mean, sd, within=0.1):
    table = model.summary()
    assert np.abs((table["mean"] - mean) / sd).max() < within
    assert np.abs(table["sd"] / sd - 1).max() < within


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("rows", [12, 50])
@pytest.mark.parametrize(("prior", "density"), [(RIDGE, cases.ridge_density), (T7, t_density(7))])
def test_the_default_fit_its_evidence_and_its_loo_are_the_exact_ones(prior, density, rows, link):
    data = simulated(rows, 1, seed=rows)
    cdf = special.log_expit if link == "logit" else special.log_ndtr
    exact = Exact(data["x0"], data["y"], density, log_cdf=cdf)
    model = fit("y ~ x0", data, prior, link=link)
    assert model.method_ != "nuts" and model.diagnostics_.get("confirmed", True)
    assert_matches(model, exact.mean, exact.sd)
    assert model.log_evidence_ == pytest.approx(exact.log_evidence, abs=0.06)
    loo = model.loo()
    assert not loo.flagged.any()
    assert_allclose(loo.pointwise, exact.loo, atol=0.1)


def test_nested_ep_is_near_the_exact_posterior_even_where_the_scale_may_be_zero():
    data = simulated(50, 1).assign(x0=np.random.default_rng(5).normal(size=50))
    exact = Exact(data["x0"], data["y"], cases.ridge_density)
    model = fit("y ~ x0", data, RIDGE, method="ep")
    assert_matches(model, exact.mean, exact.sd, 0.03)
    ends = model.summary().loc["x0", ["lower", "upper"]]
    assert_allclose(ends, exact.slope_quantiles([0.025, 0.975]), atol=0.1 * exact.sd[1])
    assert model.log_evidence_ == pytest.approx(exact.log_evidence, abs=0.02)


def test_separation_under_a_student_t_prior_has_the_exact_moments():
    data = separated()
    exact = Exact(data["x"], data["y"], t_density(7))
    model = fit("y ~ x", data, T7)
    assert_matches(model, exact.mean, exact.sd)
    assert "Quantiles" not in model.describe()
    with pytest.warns(blc.ApproximationWarning, match="looks poor"):
        fit("y ~ x", data, T7, method="laplace")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_separation_under_a_cauchy_prior_is_summarised_by_quantiles_and_says_so(seed):
    data = separated()
    exact = Exact(data["x"], data["y"], t_density(1), reach=14)
    low, median, high, end = exact.slope_quantiles([0.158655, 0.5, 0.841345, 0.975])
    model = fit("y ~ x", data, CAUCHY, random_state=seed)
    row = model.summary().loc["x"]
    assert model.method_ == "importance"
    assert row["mean"] == pytest.approx(median, rel=0.05) == model.coef_[0, 0]
    assert row["sd"] == pytest.approx((high - low) / 2, rel=0.1)
    assert row["upper"] == pytest.approx(end, rel=0.15)
    assert "median" in model.describe() and "median" in model.summary().columns.name
    check = model.validate("importance")
    assert check.coefficient_verdict == "good" and "Medians are good" in " ".join(check.reasons)
    assert check.table.loc["x", "reference_mean"] == pytest.approx(median, rel=0.05)


def test_a_cauchy_prior_keeps_its_moments_where_the_rows_bound_every_direction():
    data = simulated(50, 1)
    model, exact = fit("y ~ x0", data, CAUCHY), Exact(data["x0"], data["y"], t_density(1))
    assert_matches(model, exact.mean, exact.sd)
    assert "median" not in model.describe()
    assert "median" in fit("y ~ x0 + copy", data.assign(copy=2 * data["x0"]), CAUCHY).describe()


def test_the_laplace_fit_is_at_the_mode_with_the_true_curvature():
    data = simulated(40, 2)
    X = data[["x0", "x1"]].to_numpy()
    z = np.column_stack([np.ones(40), (X - X.mean(axis=0)) / X.std(axis=0)])

    def log_joint(theta):
        prior = stats.norm.logpdf(theta[0], 0, 2.5) + stats.t.logpdf(theta[1:], 3, 0, 0.5).sum()
        return special.log_expit((2 * data["y"] - 1) * (z @ theta)).sum() + prior

    expected = blc.laplace(log_joint, np.zeros(3))
    model = fit("y ~ x0 + x1", data, blc.StudentTPrior(3, 0.5), method="laplace")
    assert_allclose(model.coef_[0] * X.std(axis=0), expected.mean[1:], atol=1e-5)
    assert_allclose(model.posterior_.sd[1:] * X.std(axis=0), expected.sd[1:], rtol=1e-4)
    assert model.log_evidence_ == pytest.approx(expected.log_normaliser, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_ridge_on_sonar_matches_numpyro_without_nuts(seed):
    case = tables.reference("sonar_learned")
    model = tables.fitted("sonar_learned", prior=RIDGE, random_state=seed)
    assert model.method_ in ("ep", "importance") and model.diagnostics_.get("confirmed", True)
    assert_matches(model, *tables.mcmc_moments("sonar_learned")[:2])
    (mean,), (sd,) = case["prior_scale"]["mean"], case["prior_scale"]["sd"]
    assert model.prior_scale_ == pytest.approx(mean, abs=0.1 * sd)
    rows = tables.table("sonar").iloc[case["rows_predicted"]]
    assert_allclose(model.predict_proba(rows)[:, 1], case["probability"], atol=0.012)
