"""The twins of the three priors against the solvers."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linclass as blc
from bayes_linclass.methods.fitting import Fitter
from tests.shrinkage.cases import CAUCHY, RIDGE, T7, fit, separated, simulated

ALL = "y ~ x0 + x1 + x2"


def test_draws_of_the_priors_follow_their_definitions(rng, monkeypatch):
    monkeypatch.setattr(Fitter, "_finished", lambda self, start, design: start)
    data = simulated(100, 12)
    formula, sds = "y ~ . - w - o", data.filter(like="x").std(ddof=0).to_numpy()

    def slopes(prior):
        return fit(formula, data, prior)._fit.draw(4_000, rng, prior=True)["w"][:, 3] * sds[2]

    normals = rng.standard_normal(40_000)
    free = np.abs(rng.standard_cauchy((2, 40_000))).prod(axis=0) * 3 / (12 - 3) * 2 / np.sqrt(100)
    slab = 2.5**2 * stats.invgamma.rvs(2, scale=2, size=40_000, random_state=rng)
    expected = [
        (RIDGE, normals * rng.exponential(2.5, 40_000)),
        (blc.StudentTPrior(3, 0.5), stats.t(3, scale=0.5).cdf),
        (blc.HorseshoePrior(3), normals * np.sqrt(slab * free**2 / (slab + free**2))),
    ]
    for prior, other in expected:
        assert stats.kstest(slopes(prior), other).pvalue > 0.001


@pytest.mark.slow
@pytest.mark.parametrize(("prior", "classes", "order"), [(RIDGE, 2, False), (T7, 3, False)])
def test_nuts_agrees_with_importance_sampling(prior, classes, order):
    data = simulated(classes=classes)
    model, other = (fit(ALL, data, prior, method=m, order=order) for m in ("nuts", "importance"))
    assert model.diagnostics_["converged"]
    errors = (model.summary() - other.summary())[["mean", "sd"]].T / other.summary()["sd"]
    assert errors.abs().max(axis=None) < 0.1
    assert model.log_evidence_ == pytest.approx(other.log_evidence_, abs=0.15)
    assert other.validate().verdict == "good"


@pytest.mark.slow
def test_nuts_follows_a_cauchy_tail_and_pymc_continues_from_our_draws():
    model = fit("y ~ x", separated(), CAUCHY)
    check = model.validate()
    # A spread between quantiles has a Monte Carlo error of 3%, so "good" can be a close call.
    assert check.verdict in ("good", "fair") and "Quantiles stand in" in check.to_html()
    assert check.table["mean_error"].abs().max() < 0.1
    assert_allclose(check.table["sd_ratio"], 1, atol=0.12)
    options = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}, "random_seed": 0}
    with model.to_pymc():
        found = pm.sample_posterior_predictive(model.to_arviz(800, 1), **options)
    shares = found["posterior_predictive"]["y"].mean(["chain", "draw"])
    assert_allclose(shares, model.predict_proba(separated())[:, 1], atol=0.07)


@pytest.mark.slow
def test_the_horseshoe_keeps_large_slopes_shrinks_the_others_and_answers_everything(tmp_path):
    data, formula = simulated(400, 8), "y ~ . - w - o"
    model, plain = fit(formula, data, blc.HorseshoePrior(2)), fit(formula, data, None, method="ep")
    ratios = np.abs(model.coef_[0] / plain.coef_[0])
    assert model.method_ == "chains" and model._card().band == "good"
    assert ratios[0] > 0.9 and np.median(ratios[1:-1]) < 0.6
    # Under the prior, the likelihood's mean is the evidence. With few rows that can be summed.
    few = fit(formula, data[:8], blc.HorseshoePrior(2))
    chances = few.prior_predictive(draws=200_000)["prior_predictive"]["probability"].to_numpy()[0]
    expected = np.log(chances[:, range(8), data["y"][:8]].prod(axis=1).mean())
    assert few.log_evidence_ == pytest.approx(expected, abs=0.15)
    assert blc.compare({"horseshoe": model, "plain": plain})["elpd_diff"].min() > -5
    model.save(tmp_path / "model.blc")
    assert blc.load(tmp_path / "model.blc").describe() == model.describe()
    with pytest.raises(ValueError, match="against='nuts'"):
        model.validate("importance")
    check = model.validate(draws=500)
    assert (check.table["mean_error"].abs() < 0.05 + 4 * check.table["mean_error_mcse"]).all()
