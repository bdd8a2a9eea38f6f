"""A fit in the rows' space is the fit of the columns."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass import _limits
from bayes_linclass.workflow.effects import averaging
from bayes_linclass.workflow.effects import changes as effects
from bayes_linclass.workflow.outcomes import outcomes_of
from tests.wide.cases import both, fit, simulated

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayes_linclass.ApproximationWarning", "ignore::bayes_linclass.DataWarning"
)
RIDGE = blc.RidgePrior()


def assert_same(dual, dense, new, within=1e-8):
    assert_allclose(dual.summary(), dense.summary(), atol=within)
    assert_allclose(dual.posterior_.cov, dense.posterior_.cov, atol=within, rtol=within)
    assert dual.log_evidence_ == pytest.approx(dense.log_evidence_, abs=within)
    for method in ("plugin", "probit"):
        found, expected = (each.predict_proba(new, method) for each in (dual, dense))
        assert_allclose(found, expected, atol=within)


@pytest.mark.slow
@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize(
    ("classes", "params"),
    [
        (2, {}),
        (2, {"link": "cloglog", "prior_scale": 0.2}),
        (2, {"link": "probit", "fit_intercept": False}),
        (2, {"prior": blc.GaussianPrior(sd=np.linspace(0.1, 2, 46))}),
        (2, {"prior": RIDGE}),
        (3, {}),
        (3, {"prior": RIDGE, "reference": 2}),
        (3, {"order": [2, 1, 0]}),
        (3, {"order": True, "prior": RIDGE}),
    ],
)
def test_the_dual_and_the_dense_form_agree(classes, params, thin):
    X, y, new = simulated(classes=classes, thin=thin)
    assert_same(*both(X, y, 1 + np.arange(len(y)) % 3, **params), new)


@given(seed=st.integers(0, 1_000), rows=st.integers(4, 15), copies=st.integers(0, 3))
def test_they_agree_with_repeated_rows_and_constant_columns(seed, rows, copies):
    X, y, new = simulated(rows, 25, seed=seed)
    X[:, 3], X[:, 4] = 7.0, X[:, 5]
    X, y = np.vstack([X, X[:copies]]), np.append(y, 1 - y[:copies])
    assert_same(*both(X, y), new)


@pytest.mark.parametrize("prior", [None, RIDGE])
def test_they_agree_by_ep_in_intervals_and_left_out_rows_too(prior):
    X, y, new = simulated()
    dual, dense = both(X, y, prior=prior, method="ep")
    assert_same(dual, dense, new)
    found, expected = (each.predict_table(new).drop(columns="class") for each in (dual, dense))
    assert_allclose(found, expected, atol=1e-8)


def test_they_agree_for_a_formula_with_a_factor_and_an_offset():
    X, y, _ = simulated(24, 30)
    data = pd.DataFrame(X).add_prefix("x").assign(y=y, g=list("abc") * 8, o=X[:, 0] / 9)
    dense = blc.fit(formula := "y ~ . - o + offset(o)", data, method="laplace")
    with patch.object(_limits, "FEW_COLUMNS", 0):
        dual = blc.fit(formula, data, method="laplace")
    assert type(dual._fit) is not type(dense._fit)
    assert_same(dual, dense, data.assign(x1=data["x2"]))


def test_the_evidence_chooses_the_same_scale_and_a_batch_gives_the_same_update():
    X, y, new = simulated()
    dual, dense = both(X, y, prior_scale="evidence")
    assert dual.prior_scale_ == pytest.approx(dense.prior_scale_, rel=1e-5)
    dual, dense = (each.partial_fit(new, [0, 1] * 3) for each in both(X, y))
    assert_same(dual, dense, X, 1e-6)


@pytest.mark.parametrize(("classes", "params"), [(3, {}), (2, {"prior": RIDGE, "method": "ep"})])
def test_draws_have_the_dense_forms_moments(classes, params):
    X, y, new = simulated(classes=classes)
    dual, dense = both(X, y, **params)
    draws, sd = dual.to_arviz(20_000, 1)["posterior"]["w"].to_numpy()[0], dense.posterior_.sd
    assert_allclose((draws.mean(axis=0) - dense.posterior_.mean) / sd, 0, atol=0.04)
    assert_allclose((np.cov(draws.T) - dense.posterior_.cov) / np.outer(sd, sd), 0, atol=0.08)
    found, expected = (each.predict_table(new).drop(columns="class") for each in (dual, dense))
    assert_allclose(found, expected, atol=0.04)


@pytest.mark.parametrize(
    ("classes", "params"), [(2, {"link": "probit"}), (3, {"reference": 1}), (3, {"order": True})]
)
def test_an_effect_by_shifting_is_the_effect_by_encoding_the_rows_again(classes, params):
    X, y, new = simulated(classes=classes)
    X[:, 0], new[:, 0] = X[:, 0] > 1, new[:, 0] > 1
    model, weights = fit(X, y, prior_scale=0.1, **params), np.arange(1, 7)
    rows = averaging.given_rows(model._fit, new, weights)
    changes = {"x0": 1, "x2": lambda column: column + 2}, {"x0": 0}
    pairs = [
        (
            model.marginal_effects(new, weights=weights),
            effects.marginal_effects(model._fit, rows, rows).table(0.95),
        ),
        (
            model.contrast(*changes, new, weights=weights),
            effects.contrast(model._fit, *changes, rows, outcomes_of(model._schema)).table(0.95),
        ),
    ]
    for found, expected in pairs:
        pd.testing.assert_frame_equal(found[["change", "class"]], expected[["change", "class"]])
        assert_allclose((found["mean"] - expected["mean"]) / expected["sd"], 0, atol=0.15)
        assert_allclose(found["sd"], expected["sd"], rtol=0.15)


@pytest.mark.slow
def test_nuts_on_every_column_agrees_with_the_default_fit_in_the_rows_space():
    X, y, new = simulated(15, 25)
    dual = fit(X, y, prior=RIDGE, prior_scale=0.1, method=None)
    dense = fit(X, y, dual=False, prior=RIDGE, prior_scale=0.1, method="nuts")
    errors = (dual.summary() - dense.summary())[["mean", "sd"]].T / dense.summary()["sd"]
    assert dense.diagnostics_["converged"] and errors.abs().max(axis=None) < 0.1
    assert_allclose(dual.predict_proba(new), dense.predict_proba(new), atol=0.02)
    # NUTS's noise in a probability is a sixth of the limit, so "good" can be a close call.
    check = dual.validate()
    assert check.verdict == "good" or "too noisy to tell good from fair" in str(check.reasons)
    assert check.table["mean_error"].abs().max() < 0.05
    assert_allclose(check.table["sd_ratio"], 1, atol=0.1)
    assert_allclose(check.probabilities["error"], 0, atol=0.01)
