"""The equation is run from its text, and must give the plug-in prediction."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linclass as blc
from tests.questions import cases
from tests.questions.cases import ORDER

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(n, seed):
    dose = np.random.default_rng(seed).uniform(1, 9, n)
    return cases.trial(n, seed).assign(
        dose=dose,
        year=2000 + dose.round(),
        day=lambda t: 20240100 + t["age"] // 3,
        old=lambda t: t["age"] > 55,
    )


DATA = table(300, 0)
OTHER = table(40, 1).query("30 < age < 70 and 1.2 < dose < 8.8")
LAPLACE = {"method": "laplace"}
MODELS = [
    ("y ~ rx * sex + age + old", {}),
    ("y ~ C(ward, contr.sum) + np.log(dose) + I(age > 50) + scale(age) - 1", LAPLACE),
    ("y ~ bs(age, df=5) + rx:cr(dose, df=3)", LAPLACE),
    ("y ~ poly(year, 3) + offset(dose / 10)", LAPLACE | {"link": "cloglog"}),
    ("y ~ day + (day | ward)", LAPLACE),
    ("grade ~ day", LAPLACE | {"order": ORDER}),
    ("y ~ s(age) + rx", LAPLACE | {"link": "probit"}),
    ("y ~ age + (1 + age | site)", LAPLACE),
    ("grade ~ rx + age", LAPLACE | {"order": ORDER}),
    ("grade ~ rx + age", LAPLACE | {"reference": "mid"}),
    ("y ~ age + dose", {"model": blc.GaussianClassifier(covariance="per_class")}),
    ("grade ~ age + dose", {"model": blc.GaussianClassifier()}),
    ("grade ~ ward + rx", {"model": blc.NaiveBayes()}),
    pytest.param("y ~ rx + s(age, by=rx)", LAPLACE, marks=pytest.mark.slow),
    pytest.param("y ~ s(age, dose)", LAPLACE, marks=pytest.mark.slow),
    pytest.param(
        "grade ~ s(age) + (1 | ward/site)", {"order": ORDER} | LAPLACE, marks=pytest.mark.slow
    ),
    pytest.param("grade ~ age + (1 | site)", {}, marks=pytest.mark.slow),
    pytest.param("y ~ age + rx + dose", {"prior": blc.HorseshoePrior(1)}, marks=pytest.mark.slow),
]


def evaluated(text, rows, classes):
    exec(text, scope := {})
    predict = scope["predict"]
    names = predict.__code__.co_varnames[: predict.__code__.co_argcount]
    found = [predict(**row) for row in rows[list(names)].to_dict("records")]
    if isinstance(found[0], dict):
        return pd.DataFrame(found)[list(classes)].to_numpy()
    return np.column_stack([1 - np.array(found), found])


def plug_in(model, params, rows):
    if "model" not in params:
        return model.predict_proba(rows, method="plugin")
    if isinstance(model, blc.NaiveBayes):
        # Its posterior means give its averaged prediction exactly.
        return model.predict_proba(rows)
    X = rows[["age", "dose"]].to_numpy()
    covariances = np.broadcast_to(model.covariances_, (len(model.classes_), 2, 2))
    parts = zip(model.class_prior_, model.means_, covariances, strict=True)
    joint = np.column_stack([p * stats.multivariate_normal(m, c).pdf(X) for p, m, c in parts])
    return joint / joint.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("formula", "params"), MODELS)
def test_it_reproduces_the_plug_in_prediction(formula, params, tmp_path):
    model = blc.fit(formula, DATA, random_state=0, **params)
    model.save(tmp_path / "model.npz")
    text = blc.load(tmp_path / "model.npz").equation(OTHER)
    found = evaluated(text, OTHER, model.classes_)
    assert_allclose(found, plug_in(model, params, OTHER), atol=1e-6)
    stated = re.search(r"by (\S+) at most", " ".join(text.replace("#", "").split()))[1]
    assert_allclose(
        float(stated), np.abs(found - model.predict_proba(OTHER)).max(), rtol=0.06, atol=1e-9
    )


def test_a_smooth_goes_on_beyond_its_knots_as_the_model_does():
    model, rows = blc.fit("y ~ s(age)", DATA, **LAPLACE), pd.DataFrame({"age": [0.0, 120.0]})
    assert_allclose(
        evaluated(model.equation(), rows, []), model.predict_proba(rows, method="plugin"), atol=1e-6
    )


def test_a_users_text_stays_text():
    odd = "a'\nraise SystemExit #"
    rows = DATA.assign(rx=DATA["rx"].replace("drug", odd)).rename(
        columns={"age": "exp", "dose": "mg / kg"}
    )
    model = blc.fit("y ~ rx + exp + `mg / kg`", rows, **LAPLACE)
    exec(model.equation(), scope := {})
    expected = model.predict_proba(
        pd.DataFrame({"rx": [odd], "exp": 50, "mg / kg": 2}), method="plugin"
    )
    assert_allclose(scope["predict"](odd, 50, 2), expected[0, 1], atol=1e-6)
