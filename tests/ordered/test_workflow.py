"""What a fitted model offers, against the same quantities worked out from its draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.model_selection import cross_val_score

import bayes_linclass as blc
from tests.grouped.cases import assert_agree, draws_of, everything
from tests.ordered import cases
from tests.ordered.cases import GROUPED, ORDER, PLAIN, RANKED, chances, fit, simulated
from tests.tables import slow

pytestmark = pytest.mark.filterwarnings(cases.IGNORE_APPROXIMATION)

DATA = simulated()
SLOPES, CROSSED = "y ~ x + arm + (1 + x | g)", "y ~ x + arm + (1 | g) + (1 | site)"


def test_the_scikit_learn_attributes_give_the_chance_of_passing_each_cutpoint():
    model = cases.by_ml()
    above = expit(
        np.column_stack([DATA["x"], DATA["arm"] == "b"]) @ model.coef_.T + model.intercept_
    )
    assert_allclose(1 - model.predict_proba(DATA)[:, RANKED].cumsum(axis=1)[:, :3], above)
    assert (
        model.classes_[model.decision_function(DATA).argmax(axis=1)] == model.predict(DATA)
    ).all()


def test_compare_prefers_the_true_order_to_none_and_none_to_a_wrong_one():
    models = {"true": cases.shared(), "none": fit(order=None), "wrong": fit(order=sorted(ORDER))}
    table = blc.compare(models)
    assert list(table.index) == list(models) and table["log_evidence"].is_monotonic_decreasing


def test_the_prior_is_ordered_normals_at_the_column_means():
    model = fit(method="laplace", prior_scale=0.5, prior=blc.GaussianPrior([1, 0], [0.04, 4]))
    found = model.prior_predictive(DATA[:5], 20_000)
    w = found["prior"]["w"].values[0]
    centred = w[:, :3] - (w[:, 3:] @ [DATA["x"].mean(), 0.5])[:, None]
    assert (np.diff(centred) > 0).all()
    assert stats.kstest(centred.ravel(), stats.norm(0, 1.25).cdf).pvalue > 0.001
    assert_allclose([w[:, 3:].mean(axis=0), w[:, 3:].std(axis=0)], [[1, 0], [0.1, 1]], atol=0.02)
    drawn = found["prior_predictive"]["probability"].sel({"class": ORDER}).values[0]
    assert_allclose(drawn, chances(w, DATA[:5]), atol=1e-9)


@pytest.mark.parametrize("formula", [PLAIN, GROUPED])
def test_a_tight_prior_on_a_slope_is_an_offset(formula):
    held = fit(formula, method="laplace", prior=blc.GaussianPrior({"x": 0.4}, {"x": 1e-12}))
    offset = fit(formula.replace("x", "offset(0.4 * x)"), method="laplace")
    assert_agree(held.summary().drop("x"), offset.summary(), 1e-3)
    assert held.log_evidence_ == pytest.approx(offset.log_evidence_, abs=1e-3)


def test_the_evidence_chooses_its_best_scale():
    best = fit(method="laplace", prior_scale="evidence")
    for factor in (0.9, 1.1):
        other = fit(method="laplace", prior_scale=factor * best.prior_scale_)
        assert other.log_evidence_ < best.log_evidence_


def test_cross_validation_keeps_the_order_of_a_categorical():
    y, options = pd.Series(pd.Categorical(DATA["y"], ORDER, True)), {"scoring": "neg_log_loss"}
    found, expected = (
        cross_val_score(blc.LogisticRegression(order=order), DATA[["x"]], y, **options)
        for order in (True, ORDER)
    )
    assert np.isfinite(found).all() and (found == expected).all()


def by_draws(draws, rows, effects):
    w = draws.to_numpy()[:, :5]
    scores = w[:, 3:] @ np.array([rows["x"], rows["arm"] == "b"], dtype=float) + effects
    return np.diff(expit(w[:, None, :3] - scores[..., None]), prepend=0.0, append=1.0)


@pytest.mark.parametrize("method", [slow("laplace"), "importance"])
def test_known_and_unseen_levels_predict_as_the_draws_do(method, rng):
    model, rows = cases.shared(SLOPES, method), DATA[:10]
    draws, x = draws_of(model, 8_000), rows["x"].to_numpy()
    first, second = (
        draws[[f"{t} | g = {g}" for g in rows["g"]]].values for t in ("Intercept", "x")
    )
    a, b, cor = draws.to_numpy()[:, 5:8].T[..., None]
    spread = np.sqrt(a**2 + 2 * cor * a * b * x + (b * x) ** 2)
    unseen = rows.assign(g="elsewhere")
    for given, effects in [
        (rows, first + second * x),
        (unseen, spread * rng.normal(size=spread.shape)),
    ]:
        drawn, table = by_draws(draws, rows, effects), model.predict_table(given)
        assert table.pop("new_g").all() == (given is unseen)
        assert_allclose(table.iloc[:, 1::3], drawn.mean(axis=0), atol=0.012)
        assert_allclose(table.iloc[:, 2::3], np.quantile(drawn, 0.025, axis=0), atol=0.04)
        assert_allclose(table.iloc[:, 3::3], np.quantile(drawn, 0.975, axis=0), atol=0.04)
    anywhere = model.predict_proba(rows.drop(columns="g"), new_groups=True)
    assert_allclose(anywhere, model.predict_proba(unseen))


@pytest.mark.parametrize(
    ("formula", "link"), [slow(SLOPES, "logit"), (CROSSED, "probit"), ("y ~ (1 | g)", "cloglog")]
)
def test_nested_laplace_is_near_importance_sampling(formula, link):
    nested, sampled = (cases.shared(formula, method, link) for method in ("laplace", "importance"))
    assert_agree(everything(nested), everything(sampled), 0.35, 0.15)


def test_the_verdict_on_laplace_follows_its_estimated_error():
    model = cases.published("wine", method="laplace")
    check = model.validate("importance")
    assert (
        check.verdict != "good"
        and cases.published("housing").validate("importance").verdict == "good"
    )
    assert_allclose(check.table["mean_error"].abs(), model.laplace_error(), atol=0.05)
