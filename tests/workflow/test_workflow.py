"""Leave-one-out, comparison, calibration, effects, decisions and updating."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn import metrics

import bayes_linclass as blc
from bayes_linclass.workflow.prediction.ranking import stacking_weights
from benchmarks import calibration as study
from tests import tables
from tests.tables import fitted, reference, simulated


@pytest.mark.parametrize("method", ["laplace", "importance"])
@pytest.mark.parametrize("name", tables.TWO_CLASS[:-1])
def test_loo_agrees_with_r(name, method):
    loo = fitted(name, method=method, random_state=0).loo()
    assert not loo.flagged.any()
    assert loo.elpd == pytest.approx(reference(name)["stan"]["elpd_loo"], abs=0.5)


@pytest.mark.parametrize("name", tables.TWO_CLASS)
def test_loo_flags_rows_where_r_does(name):
    loo, in_r = fitted(name).loo(), reference(name)["stan"]["rows_with_k_above_0.7"]
    assert 0.7 * in_r <= loo.flagged.sum() <= 1.3 * in_r
    assert ("Unreliable in" in str(loo)) == (in_r > 0)


def test_loo_survives_confident_rows():
    x = np.append(np.linspace(-3, 3, 60), 400.0)
    y = x + np.sin(7 * np.arange(61)) > 0
    model = blc.BayesianLogisticRegression(tables.UNIT, method="importance", random_state=0)
    loo = model.fit(x[:, None], y).loo()
    assert np.isfinite(loo.elpd) and loo.pointwise[-1] == pytest.approx(0) and not loo.flagged[-1]


@pytest.mark.slow
def test_softmax_loo_from_cavities_matches_importance_sampling():
    X, y = simulated(4_000, 2, 3)
    quick, sampled = (
        blc.BayesianLogisticRegression(method=m, random_state=0).fit(X, y).loo()
        for m in ("laplace", "importance")
    )
    assert "cavities" in quick.method and quick.elpd == pytest.approx(sampled.elpd, abs=0.3)


@pytest.mark.parametrize("shift", [0, -800])
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_stacking_weights(order, shift):
    logs = np.log([[0.9, 0.9, 0.9, 0.2], [0.4, 0.4, 0.4, 0.6]]) + shift
    assert_allclose(
        stacking_weights(logs[order], np.ones(4)), np.array([0.925, 0.075])[order], atol=1e-5
    )


def test_compare_ranks_generative_and_discriminative_together():
    data = tables.table("pima")
    models = {
        "weak": blc.fit("type ~ bp", data),
        "full": blc.fit("type ~ .", data, method="laplace"),
        "gaussian": blc.fit("type ~ glu + bmi", data, model=blc.GaussianClassifier()),
    }
    table = blc.compare(models)
    assert list(table.index) == ["full", "gaussian", "weak"]
    gap = models["weak"].loo().pointwise - models["full"].loo().pointwise
    assert_allclose(
        table.loc["weak", ["elpd_diff", "se_diff"]].astype(float),
        [gap.sum(), gap.std(ddof=1) * len(gap) ** 0.5],
    )
    factor = models["weak"].log_evidence_ - models["full"].log_evidence_
    assert_allclose(table["log_bayes_factor"], [0, np.nan, factor])


def test_generative_evidence_is_compared_only_on_the_same_features():
    data = tables.table("iris")
    specs = {"a": (".", "shared"), "b": (".", "per_class"), "c": ("sepal_width", "shared")}
    table = blc.compare(
        {
            k: blc.fit(f"species ~ {f}", data, model=blc.GaussianClassifier(c))
            for k, (f, c) in specs.items()
        }
    )
    assert table["log_evidence"].isna().to_dict() == {"a": False, "b": False, "c": True}


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.iloc[1:],
        lambda d: d.iloc[::-1],
        lambda d: d.assign(w=2),
        lambda d: d.set_axis(d.index + 1),
    ],
)
def test_models_of_different_rows_are_refused(change):
    data = tables.mixed().assign(w=1)
    with pytest.raises(ValueError, match="different rows"):
        blc.compare(
            {
                "a": blc.fit("y ~ x", data, weights="w"),
                "b": blc.fit("y ~ x", change(data), weights="w"),
            }
        )


def test_calibration_scores_match_scikit_learn_and_the_band_can_fail(rng):
    X, y = simulated(3_000)
    model = blc.BayesianLogisticRegression().fit(X, y)
    found, held_out = model.calibration(), model.loo().probabilities[:, 1]
    assert found.log_loss == pytest.approx(metrics.log_loss(y, held_out))
    assert found.brier == pytest.approx(metrics.brier_score_loss(y, held_out))

    def inside(curve):
        held = curve["observed"].between(curve["lower"], curve["upper"])
        return np.average(held, weights=curve["rows"])

    overconfident = blc.NaiveBayes().fit(np.tile(np.digitize(X, [-0.5, 0.5]), 6), y)
    assert inside(found.curve) >= 0.8 and inside(overconfident.calibration().curve) <= 0.4


def test_the_predictive_check_finds_a_missing_curve(rng):
    data = pd.DataFrame({"x": rng.normal(size=800)})
    data["y"] = data["x"] ** 2 - 1 + rng.logistic(size=800) > 0
    wrong, right = (
        blc.fit(f, data, method="laplace").posterior_predictive_check(random_state=0)
        for f in ("y ~ x", "y ~ x + I(x**2)")
    )
    assert wrong.loc["x", "p_value"].max() < 0.01 < right["p_value"].min()
    assert right.loc["(all)", "observed"] == data["y"].sum() == right.loc["x", "observed"].sum()


def test_effects_match_the_chain_rule():
    data = tables.mixed(400)
    model = blc.fit("y ~ x + np.log(size) + g + flag", data, random_state=0, method="laplace")
    w = model.to_arviz(5000, 4)["posterior"]["w"].to_numpy().reshape(-1, 6)
    design = np.c_[
        np.ones(400),
        data["x"],
        np.log(data["size"]),
        data["g"] == "b",
        data["g"] == "c",
        data["flag"],
    ]
    p = special.expit(w @ design.T)
    base = w[:, :3] @ design[:, :3].T + w[:, 5:] * design[:, 5]
    expected = [
        (p * (1 - p)).mean(axis=1) * w[:, 1],
        (p * (1 - p) / data["size"].to_numpy()).mean(axis=1) * w[:, 2],
        (special.expit(base + w[:, 3:4]) - special.expit(base)).mean(axis=1),
    ]
    effects = model.marginal_effects()
    assert effects["change"].tolist() == [
        "per unit",
        "per unit",
        "b vs a",
        "c vs a",
        "True vs False",
    ]
    assert_allclose(effects["mean"][:3], np.mean(expected, axis=1), atol=0.002)
    assert_allclose(effects["upper"][:3], np.quantile(expected, 0.975, axis=1), atol=0.008)
    assert model.contrast({"g": "b"}, {"g": "a"})["mean"].item() == pytest.approx(
        effects["mean"].iloc[2]
    )
    with pytest.raises(ValueError, match="no column 'h'"):
        model.contrast({"h": 1}, {})


@pytest.mark.parametrize("term", ["I(x > 4)", "C(x // 4)", "np.sqrt(10 - x)"])
def test_a_column_with_no_slope_goes_from_quartile_to_quartile(term):
    model = blc.fit(f"y ~ {term}", tables.small_binary(), random_state=0, method="laplace")
    low, high = model.predict_proba({"x": [3, 8]}, "quadrature")[:, 1]
    effects = model.marginal_effects()
    assert effects["change"].item() == "8 vs 3"
    assert effects["mean"].item() == pytest.approx(high - low, abs=0.01)


def test_a_report_survives_effects_that_cannot_be_computed():
    data = tables.small_binary().assign(start=lambda d: d["x"] - d["z"])
    page = (
        blc.fit("y ~ np.sqrt(x - start) + I(x > 4)", data, method="laplace")
        .validate("importance")
        .to_html()
    )
    assert "one column changed alone" in page and "Brier" in page


@pytest.mark.parametrize(
    "model",
    [
        blc.BayesianLogisticRegression(method="laplace"),
        blc.GaussianClassifier("per_class"),
        blc.NaiveBayes(),
    ],
    ids=repr,
)
def test_effects_on_all_classes_cancel(model):
    X, y = simulated(classes=3)
    X = np.digitize(X, [0]) if isinstance(model, blc.NaiveBayes) else X
    effects = model.fit(X, y).marginal_effects()
    assert_allclose(effects.groupby("column")["mean"].sum(), 0, atol=1e-7)
    assert effects["mean"].abs().max() > 0.05
    assert_allclose(model.marginal_effects(X)["mean"], effects["mean"])
    assert model.posterior_predictive_check().loc["(all)", "p_value"].min() > 0.3
    assert model.prior_predictive(draws=7)["prior_predictive"]["y"].shape == (1, 7, 200)
    assert not model.prior_sensitivity()["sensitive"].all()


def test_prior_sensitivity_marks_what_the_data_leaves_open():
    assert not fitted("wells").prior_sensitivity()["sensitive"].any()
    data = {"x": range(12), "y": [0] * 6 + [1] * 6}
    model, wide = (
        blc.fit("y ~ x", data, method="laplace"),
        blc.fit("y ~ x", data, prior_scale=2, method="laplace"),
    )
    found = model.prior_sensitivity()
    assert found["sensitive"].all()
    assert_allclose(
        found["shift_at_2"], (wide.posterior_.mean - model.posterior_.mean) / model.posterior_.sd
    )


def test_decisions_follow_the_loss_and_reject_the_doubtful():
    model, data = fitted("pima"), tables.table("pima")
    p = model.predict_proba(data)[:, 1]
    assert np.array_equal(model.decide(data, [[0, 1], [4, 0]])["decision"] == "Yes", p > 0.2)
    labelled = pd.DataFrame({"Yes": {"Yes": 0, "No": 1}, "No": {"Yes": 4, "No": 0}})
    assert np.array_equal(model.decide(data, labelled)["decision"] == "Yes", p > 0.2)
    cautious = model.decide(data, reject_cost=0.25)
    assert np.array_equal(cautious["rejected"], np.abs(p - 0.5) < 0.25)
    assert cautious["decision"].isna().equals(cautious["rejected"])
    with pytest.raises(ValueError, match="2 by 2"):
        model.decide(data, [0, 1])


def test_partial_fit_takes_the_last_posterior_as_its_prior():
    data = tables.table("wells").sample(frac=1, random_state=0)
    formula, first, second = "switch ~ arsenic + association", data[:1000], data[1000:]
    model = blc.fit(formula, first, method="laplace")
    prior = blc.GaussianPrior(model.posterior_.mean, model.posterior_.cov)
    by_hand = blc.fit(formula, second, prior=prior, method="laplace")
    whole = blc.fit(formula, data)
    model.partial_fit(second)
    assert_allclose(model.posterior_.cov, by_hand.posterior_.cov)
    assert_allclose(
        (model.posterior_.mean - whole.posterior_.mean) / whole.posterior_.sd, 0, atol=0.1
    )
    assert model.log_evidence_ == pytest.approx(whole.log_evidence_, abs=0.3)
    assert "3,020 rows used" in model.describe() and "2 batches" in model.describe()


def test_a_first_batch_may_lack_a_class():
    X, y = simulated()
    model = blc.BayesianLogisticRegression(method="laplace").partial_fit(
        X[y == 0], y[y == 0], classes=[0, 1]
    )
    assert model.predict_proba(X)[:, 0].mean() > 0.9
    with pytest.raises(ValueError, match="not among the classes"):
        model.partial_fit(X, y + 1)


# The other studies take minutes.
QUICK = [name for name in study.STUDIES if "auto" not in name and "chains" not in name]


@pytest.mark.parametrize("name", QUICK)
@pytest.mark.slow
def test_simulation_based_calibration_clears_exact_posteriors_and_catches_laplace(name):
    assert (study.uniformity(study.STUDIES[name], 400) > study.LEVEL) == ("laplace" not in name)
