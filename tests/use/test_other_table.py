"""Predictions judged on another table, against scikit-learn and sums by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn import metrics

import bayes_linclass as blc
from tests.questions import cases
from tests.questions.cases import DATA
from tests.tables import slow

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
OTHER = cases.trial(400, seed=1)
EVENTS = (OTHER["y"] == "yes").to_numpy(int)
SCORES = metrics.roc_auc_score, metrics.log_loss, metrics.brier_score_loss


@pytest.mark.parametrize("kind", ["laplace", "gaussian", "grouped", slow("student"), slow("ridge")])
def test_performance_is_that_of_scikit_learn(kind):
    model = cases.model(kind)
    table, p = model.performance(data=OTHER), model.predict_proba(OTHER)[:, 1]
    assert_allclose(table["estimate"][:3], [score(EVENTS, p) for score in SCORES], rtol=1e-9)
    assert_allclose(table.loc["observed_to_expected", "estimate"], EVENTS.sum() / p.sum())
    odds, ones = special.logit(p), np.ones((len(p), 1))
    assert_allclose(table.loc["calibration_slope"], wald(np.c_[ones, odds], 0), atol=1e-4)
    assert_allclose(table.loc["calibration_intercept"], wald(ones, odds), atol=1e-4)


def wald(X, offset):
    """The last coefficient of a logistic regression, with its interval."""
    start = np.zeros(X.shape[1])
    found = optimize.fsolve(lambda b: (EVENTS - special.expit(X @ b + offset)) @ X, start)
    p = special.expit(X @ found + offset)
    sd = np.sqrt(np.linalg.inv(X.T * p * (1 - p) @ X)[-1, -1])
    return found[-1] + sd * stats.norm.ppf([0.5, 0.025, 0.975])


@pytest.mark.parametrize("kind", ["softmax", "ordered"])
def test_more_classes(kind):
    model = cases.model(kind)
    table, p = model.performance(data=OTHER)["estimate"], model.predict_proba(OTHER)
    codes = pd.Index(model.classes_).get_indexer(OTHER["grade"])
    assert_allclose(table["auc"], metrics.roc_auc_score(codes, p, multi_class="ovr"))
    assert_allclose(table["log_loss"], metrics.log_loss(codes, p))
    assert_allclose(
        table["observed_to_expected[high]"],
        (OTHER["grade"] == "high").sum() / p[:, list(model.classes_).index("high")].sum(),
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0.2, 0.6), st.booleans())
def test_thresholds_are_those_of_the_confusion_matrix(threshold, left_out):
    model = cases.model("laplace")
    row = model.thresholds([threshold], data=None if left_out else OTHER).iloc[0]
    p = (model.loo().probabilities if left_out else model.predict_proba(OTHER))[:, 1]
    y = DATA["y"] == "yes" if left_out else EVENTS == 1
    tn, fp, fn, tp = metrics.confusion_matrix(y, p >= threshold).ravel()
    shares = {"sensitivity": (tp, fn), "specificity": (tn, fp), "ppv": (tp, fp), "npv": (tn, fn)}
    for name, (right, wrong) in shares.items():
        ends = stats.binomtest(right, right + wrong).proportion_ci(method="wilson")
        found = row[[name, f"{name}_lower", f"{name}_upper"]].astype(float)
        assert_allclose(found, [right / (right + wrong), *ends], atol=1e-9)
    odds = threshold / (1 - threshold)
    assert_allclose(row["net_benefit"], (tp - odds * fp) / len(y))
    assert_allclose(row["net_benefit_all"], (tp + fn - odds * (tn + fp)) / len(y))
    margin = 1.96 * stats.sem((p >= threshold) * np.where(y, 1, -odds))
    assert_allclose(row["net_benefit_upper"] - row["net_benefit"], margin, rtol=0.01)


def test_a_threshold_for_a_class_and_those_above_it():
    model = cases.model("ordered")
    p = 1 - model.predict_table(OTHER)["p_low"]
    row = model.thresholds([0.6], data=OTHER, at_least="mid").iloc[0]
    assert_allclose(row["sensitivity"], metrics.recall_score(OTHER["grade"] != "low", p >= 0.6))
    assert row["class"] == "at least mid"


def test_the_smooth_curve_follows_a_known_miscalibration():
    model, rows = cases.model("laplace"), cases.trial(20_000, seed=2)

    def truth(p):
        return special.expit(0.5 + 0.7 * special.logit(p) + 0.15 * special.logit(p) ** 2)

    draws = np.random.default_rng(0).random(len(rows))
    rows["y"] = np.where(draws < truth(model.predict_proba(rows)[:, 1]), "yes", "no")
    smooth = model.calibration(data=rows).smooth
    assert_allclose(smooth["observed"], truth(smooth["predicted"]), atol=0.04)
    assert truth(smooth["predicted"]).between(smooth["lower"], smooth["upper"]).mean() > 0.8


def test_known_and_new_groups_are_reported_apart():
    model, rows = cases.model("grouped"), OTHER.assign(site=OTHER["site"] + 6)
    table, p = model.performance(data=rows)["estimate"], model.predict_proba(rows)[:, 1]
    is_new = (rows["site"] >= 12).to_numpy()
    for part, which in [("known groups", ~is_new), ("new groups", is_new)]:
        assert_allclose(table[f"auc[{part}]"], metrics.roc_auc_score(EVENTS[which], p[which]))
    assert list(model.thresholds([0.4], data=rows)["groups"]) == [
        "all",
        "known groups",
        "new groups",
    ]
    as_new = metrics.log_loss(EVENTS, model.predict_proba(OTHER, new_groups=True))
    assert_allclose(
        model.performance(data=OTHER).loc["log_loss[as new groups]", "estimate"], as_new
    )
    assert_allclose(
        model.performance(data=OTHER.drop(columns="site")).loc["log_loss", "estimate"], as_new
    )


def test_weights_are_repeats_and_a_surveys_are_not():
    model, counts = cases.model("laplace"), np.arange(len(OTHER)) % 4
    repeated = model.performance(data=OTHER.loc[OTHER.index.repeat(counts)])
    assert_allclose(model.performance(data=OTHER, weights=counts), repeated, rtol=1e-3)
    survey = model.performance(data=OTHER.assign(w=counts * 100.0), weights=blc.Survey("w"))
    assert_allclose(survey["estimate"], repeated["estimate"], rtol=1e-6)
    assert (survey["upper"] - survey["lower"] > 1.3 * (repeated["upper"] - repeated["lower"])).all()


def test_a_loaded_model_and_a_model_of_arrays(tmp_path):
    model = cases.model("laplace")
    model.save(tmp_path / "m.npz")
    assert_allclose(
        blc.load(tmp_path / "m.npz").performance(data=OTHER), model.performance(data=OTHER)
    )
    X = OTHER[["age"]].to_numpy()
    plain = blc.BayesianLogisticRegression().fit(DATA[["age"]].to_numpy(), DATA["y"])
    found = plain.performance(data=(X, OTHER["y"])).loc["auc", "estimate"]
    assert_allclose(found, metrics.roc_auc_score(EVENTS, plain.predict_proba(X)[:, 1]))


def test_counts_are_judged_as_their_trials():
    cells = OTHER.assign(k=EVENTS, age=OTHER["age"].round(-1)).groupby(["age", "rx"])["k"]
    cells = cells.agg(k="sum", n="size").reset_index()
    model = blc.fit("cbind(k, n - k) ~ age + rx", cells)
    p = model.predict_proba(OTHER.assign(age=OTHER["age"].round(-1)))[:, 1]
    assert_allclose(model.performance(data=cells)["estimate"][:3], [f(EVENTS, p) for f in SCORES])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"data": OTHER.drop(columns="y")}, "needs the labels"),
        ({"data": OTHER.assign(y="maybe")}, "maybe"),
        ({"data": OTHER.assign(y="yes")}, "only one class"),
        ({"data": OTHER.assign(y=OTHER["y"].shift())}, "without its label"),
        ({"data": OTHER, "weights": np.full(400, 0.5)}, "Survey"),
        ({"data": OTHER, "weights": blc.Survey(clusters="rx")}, "only 2 clusters"),
        ({"weights": "age"}, "go with data"),
        ({"at": [10, 20]}, "probabilities"),
        ({"at_least": "yes"}, "ordered"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValueError, match=words):
        cases.model("laplace").thresholds(**options)


def test_validate_says_that_it_ignores_labels():
    model, flipped = cases.model("ep"), OTHER.assign(y=np.where(EVENTS, "no", "yes"))
    check = model.validate("importance", X=flipped)
    assert check.verdict == "good" and "performance(data=" in " ".join(str(check).split())
    assert model.performance(data=flipped).loc["auc", "upper"] < 0.5
    with pytest.raises(TypeError, match=r"performance\(data="):
        model.validate(flipped)


def test_the_figures_draw_those_numbers():
    model = cases.model("laplace")
    p = model.predict_proba(OTHER)[:, 1]
    line = blc.plot.roc(model, data=OTHER).lines[-1]
    assert_allclose(metrics.auc(*line.get_data()), metrics.roc_auc_score(EVENTS, p))
    at, benefits = blc.plot.decision_curve(model, data=OTHER).lines[0].get_data()
    by_hand = [np.mean((p >= t) * np.where(EVENTS, 1, -t / (1 - t))) for t in at]
    assert_allclose(benefits, by_hand, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ep", "ordered", "grouped", "gaussian"])
def test_the_report_gains_a_section(kind):
    page = cases.model(kind).to_html(data=OTHER.assign(site=OTHER["site"] + 6))
    assert "On another table" in page and page.count('<figure class="other_') == 3
    assert ("AUC: new groups" in page) == (kind == "grouped")


def test_a_class_that_the_table_lacks_is_pointed_out():
    with pytest.warns(blc.DataWarning, match="no row of 'high'"):
        cases.model("ordered").thresholds([0.3], data=OTHER.query("grade != 'high'"))
    with pytest.raises(TypeError, match="not a str"):
        cases.model("ordered").performance(data="other.csv")
