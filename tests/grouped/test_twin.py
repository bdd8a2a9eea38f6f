"""The twin against the solver: its whitening, and the same posterior by NUTS."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import bayes_linclass as blc
from tests.grouped import cases
from tests.grouped.cases import FORMS, SLOPES, assert_agree, everything, simulated

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")

UNCONSTRAINED = {"standardised_sd": np.log, "partial_share": logit}


def flat(fit, twin, draws):
    """Draws as points of the twin's unconstrained space."""
    free = draws | fit._twin._free(draws)
    return np.hstack([UNCONSTRAINED.get(v.name, np.array)(free[v.name]) for v in twin.free_RVs])


@pytest.mark.parametrize(
    ("formula", "method", "classes"),
    [(SLOPES, "ep", 2), (cases.CROSSED, "ep", 2), ("y ~ x + (1 | g)", "importance", 3)],
)
def test_the_whitening_roughly_whitens(formula, method, classes, rng):
    model = cases.shared(formula, method, classes)
    fit, twin = model._fit, model._fit.twin(model._design)
    centre = twin.whitening.centre
    root = twin.whitening.spread(np.eye(len(centre)))
    points = flat(fit, twin.model, fit.draw(4_000, rng))
    assert points.shape[1] == sum(twin.lengths)
    white = np.linalg.solve(root.T, (points - centre).T)
    lower, middle, upper = np.quantile(white, [0.16, 0.5, 0.84], axis=1)
    assert np.abs(middle).max() < 0.6
    assert np.abs(np.log((upper - lower) / 2)).max() < np.log(2)


@pytest.mark.slow
@pytest.mark.parametrize(("formula", "classes"), [(SLOPES, 2), ("y ~ x + (1 | g)", 3)])
def test_nuts_on_the_twin_agrees_with_importance_sampling(formula, classes, tmp_path):
    data, sampled = simulated(classes=classes), cases.shared(formula, "importance", classes)
    model = cases.fit(formula, data, "nuts")
    assert model.method_ == "nuts" and model.diagnostics_["converged"]
    assert_agree(everything(model), everything(sampled), 0.18)
    assert model.log_evidence_ == pytest.approx(sampled.log_evidence_, abs=0.15)
    rows = pd.concat([data.head(30), data.head(5).assign(g="unseen")])
    assert_allclose(model.predict_proba(rows), sampled.predict_proba(rows), atol=0.025)
    assert model.loo().elpd == pytest.approx(sampled.loo().elpd, abs=1.0)
    model.save(tmp_path / "model.blc")
    assert_allclose(blc.load(tmp_path / "model.blc").predict_proba(rows), model.predict_proba(rows))


@pytest.mark.slow
@pytest.mark.parametrize(("formula", "classes"), [(SLOPES, 2), ("y ~ x + (1 | g)", 3)])
def test_validation_against_nuts_finds_no_fault_in_the_default_fit(formula, classes):
    model = cases.fit(formula, simulated(classes=classes), None)
    check = model.validate()
    assert model.method_ != "nuts" and check.verdict in ("good", "fair")
    assert len(check.table) == len(everything(model)) and check.table["r_hat"].max() < 1.02
    assert check.table["mean_error"].abs().max() < 0.2
    assert "<h2>Groups</h2>" in check.to_html()


@pytest.mark.slow
def test_validation_against_nuts_calls_nested_laplace_poor_with_small_groups():
    check = cases.published("respiratory", "laplace").validate()
    assert check.verdict == "poor"
    assert check.table.loc["sd(Intercept | patient)", "reference_mean"] == pytest.approx(
        2.2, abs=0.1
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", FORMS)
def test_pymc_replicates_labels_from_our_draws_and_not_from_the_prior(method):
    model = cases.shared(SLOPES, method)
    options = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}, "random_seed": 0}
    with model.to_pymc():
        found = pm.sample_posterior_predictive(model.to_arviz(800, 1), **options)
    shares = found["posterior_predictive"]["y"].mean(["chain", "draw"])
    assert_allclose(shares, model.predict_proba(simulated())[:, 1], atol=0.1)
