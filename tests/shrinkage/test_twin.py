"""The twins of the three priors against the solvers."""

import numpy as np
import pymc as pm
import pytest
from bayes_linclass.methods.shrunk import shrunk_start
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linclass as blc
from bayes_linclass.regression.parts import columns_of
from bayes_linclass.twins.density import initial_layout, interpreted_density
from tests.grouped.cases import design_of
from tests.shrinkage.cases import CAUCHY, RIDGE, T7, fit, separated, simulated
from tests.tables import slow

HORSESHOE, ALL = blc.HorseshoePrior(1), "y ~ x0 + x1 + x2"


def started(formula, data, prior, link="logit", **options):
    design = design_of(formula, data, link=link, **options)
    space = columns_of(design.schema, design.standardiser)
    return shrunk_start(design, link, space, prior._resolved(design)[0], 0, 100), design


@pytest.mark.parametrize(
    ("prior", "formula", "classes", "options"),
    [
        (RIDGE, f"{ALL} + offset(o)", 2, {"weights": "w", "link": "cloglog"}),
        (T7, ALL, 3, {"reference": 1}),
        (HORSESHOE, f"{ALL} + offset(o)", 3, {"order": [2, 0, 1]}),
        slow(blc.RidgePrior(standardise=False), f"{ALL} - 1", 3, {}),
        slow(HORSESHOE, ALL, 2, {}),
    ],
)
def test_the_twin_has_the_solvers_log_density(prior, formula, classes, options, rng):
    start, design = started(formula, simulated(classes=classes), prior, **options)
    twin, space, problem = start.twin(design), start.twin_space, start.problem(design)
    layout = initial_layout(twin.model)[0]
    density, mode = interpreted_density(layout), problem.typical.gaussian.location

    def flat(points):
        return space.flat(points[:, : len(mode)], np.exp(points[:, len(mode) :]))

    steps = 1e-6 * np.eye(layout.size)
    for _ in range(3):
        theta, logs = (
            mode + rng.normal(0, 0.03, len(mode)),
            rng.normal(size=layout.size - len(mode)),
        )
        point = np.append(theta, logs)
        log_jacobian = np.linalg.slogdet((flat(point + steps) - flat(point - steps)) / 2e-6)[1]
        expected = problem.objective.log_likelihood(theta[None])[0]
        expected += start.prior.log_density(theta, np.exp(logs))
        assert density(flat(point[None])[0])[0] + log_jacobian == pytest.approx(expected, abs=1e-5)
        (raw,) = layout.evaluate(["w"], flat(point[None]))
        assert_allclose(raw[0], start.predictors.to_raw(theta), atol=1e-9)
    assert np.linalg.matrix_rank(twin.whitening.moves) == layout.size == sum(twin.lengths)


def test_draws_of_the_priors_follow_their_definitions(rng):
    data = simulated(100, 12)
    formula, sds = "y ~ . - w - o", data.filter(like="x").std(ddof=0).to_numpy()

    def slopes(prior):
        return started(formula, data, prior)[0].draw(4_000, rng, prior=True)["w"][:, 3] * sds[2]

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
@pytest.mark.parametrize(("prior", "classes", "order"), [(RIDGE, 3, True), (T7, 3, False)])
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
    assert model.diagnostics_["converged"] and ratios[0] > 0.9 and np.median(ratios[1:-1]) < 0.6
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
    assert "horseshoe" in model.validate(draws=500).to_html()
