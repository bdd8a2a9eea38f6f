"""Inequalities between coefficients, and the probability of direction."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

import bayes_linclass as blc
from tests.questions import cases
from tests.questions.cases import DATA, IN_MEN

REGRESSIONS = [kind for kind in [*cases.KINDS, *cases.WIDE] if kind != "gaussian"]
FIGURES = ["mean", "sd", "lower", "upper"]


def test_a_gaussian_posterior_has_a_closed_form():
    model, factors = cases.model("ep"), np.array([0, 1, 0, 0, 1])
    law = norm(factors @ model.posterior_.mean, np.sqrt(factors @ model.posterior_.cov @ factors))
    found = model.hypothesis(f"{IN_MEN} < 0", level=0.9)
    assert list(found.index) == [f"{IN_MEN} < 0"] and list(found) == [*FIGURES, "probability"]
    assert_allclose(found.iloc[0], [law.mean(), law.std(), *law.interval(0.9), law.cdf(0)])


@pytest.mark.parametrize("kind", REGRESSIONS)
def test_sums_and_directions_are_those_of_many_draws(kind):
    model = cases.model(kind)
    summary, w = (
        model.summary(direction=True),
        cases.flat(model.to_arviz(20_000, 1, random_state=0))["w"],
    )
    positive = (w > 0).mean(axis=0)
    assert_allclose(summary["p_direction"], np.maximum(positive, 1 - positive), atol=0.03)
    first, second, last = summary.index[[0, 1, -1]]
    found = model.hypothesis([f"`{first}` + 2 * `{last}` > `{second}` - 0.1", f"`{last}` <= 0"])
    values = np.column_stack([w[:, 0] + 2 * w[:, -1] - w[:, 1] + 0.1, w[:, -1]])
    cases.assert_summarises(found, values, 0.04)
    assert_allclose(found["probability"], (values * [1, -1] > 0).mean(axis=0), atol=0.015)
    if kind != "wide draws":
        assert_allclose(found[FIGURES].iloc[1], summary[FIGURES].iloc[-1], rtol=1e-6)


def test_a_question_about_groups_leaves_the_others_exact():
    model = cases.model("grouped")
    texts = ["sd(Intercept | site) > 0.5", "`Intercept | site = 11` > `Intercept | site = 0`"]
    found = model.hypothesis([*texts, "age > 0"])
    draws = cases.flat(model.to_arviz(20_000, 1))
    values = np.column_stack([draws["group_sd"] - 0.5, np.diff(draws["group_effect"][:, [0, 11]])])
    cases.assert_summarises(found[:2], values, 0.04)
    assert_allclose(found[FIGURES].iloc[2], model.summary().loc["age"])


def test_a_generative_model_takes_its_own_parameters():
    model = cases.model("gaussian")
    means = cases.flat(model.to_arviz(20_000, 1))["mean"]
    found = model.hypothesis("mean[yes, age] - mean[no, age] > 3")
    cases.assert_summarises(found, means[:, 1, 2:] - means[:, 0, 2:] - 3, 0.04)
    assert model.summary(direction=True).loc["sd[age]", "p_direction"] == 1
    by_ml = blc.fit("y ~ age", DATA, model=blc.GaussianClassifier(method="ml"))
    for ask in (lambda: by_ml.hypothesis("sd[age] > 1"), lambda: by_ml.summary(direction=True)):
        with pytest.raises(ValueError, match="no posterior"):
            ask()


def test_without_moments_quantiles_stand_in_as_in_the_summary():
    data = DATA.assign(sure=(DATA["y"] == "yes") & (DATA["age"] > 60))
    with pytest.warns(UserWarning):
        model = blc.fit("y ~ sure", data, prior=blc.StudentTPrior(df=1), method="importance")
    assert model._fit.by_quantiles
    assert_allclose(model.hypothesis("sure > 0")[FIGURES].iloc[0], model.summary().loc["sure"])


def test_the_summary_keeps_its_columns_and_a_loaded_model_answers_alike(tmp_path):
    model = cases.model("importance")
    assert list(model.summary()) == FIGURES
    model.save(tmp_path / "m.blc")
    found = blc.load(tmp_path / "m.blc").hypothesis("age > 0.04")
    pd.testing.assert_frame_equal(found, model.hypothesis("age > 0.04"))


NAMES = [
    "a",
    "a b",
    "a-b",
    "b",
    "2",
    "1e3",
    "x`y",
    "p < 5%",
    "體重",
    "_0",
    "lambda",
    "__import__('os')",
]
AWKWARD = blc.BayesianLogisticRegression(method="laplace").fit(
    pd.DataFrame(np.random.default_rng(0).normal(size=(len(DATA), len(NAMES))), columns=NAMES),
    DATA["y"],
)
MEAN = AWKWARD.summary()["mean"]


@given(st.lists(st.tuples(st.sampled_from(NAMES), st.floats(0.01, 1e6)), min_size=1, max_size=4))
def test_any_name_can_be_given_in_backticks(parts):
    text = " + ".join(f"{factor!r} * `{name}`" for name, factor in parts) + " >= -1"
    expected = sum(factor * MEAN[name] for name, factor in parts) + 1
    assert_allclose(AWKWARD.hypothesis(text)["mean"], expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a-b>0", MEAN["a"] - MEAN["b"]),
        ("`a-b`>0", MEAN["a-b"]),
        ("a≥log(0.5)−b", MEAN["a"] - np.log(0.5) + MEAN["b"]),
        ("a b>2", MEAN["a b"] - 2),
        ("-(a - b) / 2 < 1e3*lambda", (MEAN["b"] - MEAN["a"]) / 2 - 1e3 * MEAN["lambda"]),
        (" 體重*.5\n> _0 ", MEAN["體重"] / 2 - MEAN["_0"]),
    ],
)
def test_a_name_without_backticks_is_never_taken_for_arithmetic_or_the_reverse(text, expected):
    assert_allclose(AWKWARD.hypothesis(text)["mean"], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age = 0", "is an equality"),
        ("age == 0", "is an equality"),
        ("age != 0", "is an equality"),
        ("age > 0 & age < 1", "joins two"),
        ("age", "exactly one < or >"),
        ("", "Cannot read"),
        ("-1 < age < 1", "exactly one < or >"),
        ("age * age > 0", "not linear"),
        ("1 / age > 0", "not linear"),
        ("age ** 2 > 0", "not linear"),
        ("age / 0 > 0", "divides by zero"),
        ("age - age > 0", "does not depend"),
        ("1 > 0", "does not depend"),
        ("age + > 0", "Cannot read"),
        ("rx > 0", r"no parameter 'rx'.*Did you mean 'rx\[T.drug\]'"),
        ("`agee` > 0", "no parameter 'agee'.*Did you mean 'age'"),
        ("exp(age) > 1", r"write 'x > log\(2\)'"),
        ("`age > 0", "no parameter"),
    ],
)
def test_what_cannot_be_read_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        cases.model("laplace").hypothesis(text)


@pytest.mark.parametrize("given", [None, [], [0.5], {"age": 1}])
def test_a_hypothesis_is_text(given):
    with pytest.raises(TypeError, match="is a text"):
        cases.model("laplace").hypothesis(given)
