"""A formula's matrix is formulaic's, and whether it is held sparse changes no answer."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import bayes_linclass as blc
from bayes_linclass.data.formulas import matrix as formula_matrix

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass._warnings.Remark")

RNG = np.random.default_rng(0)
ROWS = 600
DATA = pd.DataFrame(
    {
        "x": RNG.normal(size=ROWS),
        "far": RNG.normal(1e4, 1, ROWS),
        "f": RNG.choice([f"f{j:02}" for j in range(12)], ROWS),
        "g": RNG.choice(list("uvw"), ROWS),
        "h": RNG.choice(list("pq"), ROWS),
        "w": RNG.integers(1, 3, ROWS),
    }
)
DATA["three"] = np.digitize(DATA["x"] + RNG.logistic(size=ROWS), [-1, 1])
DATA["y"] = RNG.random(ROWS) < special.expit(DATA["x"])
FACTORS = ["x", "f", "g", "h", "C(g, contr.sum)", "C(f, contr.treatment('f03'))", "poly(far, 2)"]
TERMS = st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3, unique=True).map(":".join)


def held_as(patch, is_sparse):
    patch.setattr(formula_matrix, "_is_sparse", lambda width, filled: is_sparse)


@settings(max_examples=40)
@given(st.lists(TERMS, min_size=1, max_size=3), st.sampled_from("01"), st.booleans())
def test_the_matrix_is_formulaics(terms, intercept, is_sparse):
    right = " + ".join([intercept, *terms])
    expected = formulaic.model_matrix(right, DATA).drop(columns="Intercept", errors="ignore")
    with pytest.MonkeyPatch.context() as patch:
        held_as(patch, is_sparse)
        model = blc.fit(f"y ~ {right}", DATA, model=blc.GaussianClassifier(covariance="diagonal"))
    for part in (slice(None), slice(7, 8)):
        rows = model._rows(DATA[part])
        assert rows.is_sparse == is_sparse
        assert_allclose(rows.dense(), expected[part], atol=1e-12)


def both_ways(formula, **options):
    models = []
    for is_sparse in (True, False):
        with pytest.MonkeyPatch.context() as patch:
            held_as(patch, is_sparse)
            models.append(blc.fit(formula, DATA, weights="w", **options))
    return models


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ far + f * x + g:f + offset(x / 4)", {"method": "laplace"}),
        ("y ~ 0 + f + x", {"method": "ep"}),
        ("three ~ x + f * g", {"method": "laplace"}),
        ("three ~ x + f", {"order": True, "method": "laplace"}),
        ("y ~ x + f", {"prior": blc.RidgePrior(), "method": "ep"}),
        ("y ~ x + f + (1 + h | g)", {"method": "laplace"}),
    ],
)
def test_sparse_rows_give_the_same_posterior(formula, options, tmp_path):
    thin, full = both_ways(formula, random_state=0, **options)
    assert_allclose(thin.summary(), full.summary(), rtol=1e-6, atol=1e-7)
    assert thin.describe() == full.describe()
    expected = full.predict_proba(DATA)
    assert_allclose(thin.predict_proba(DATA), expected, atol=1e-7)
    thin.save(tmp_path / "model.blc", include_data=True)
    assert_allclose(blc.load(tmp_path / "model.blc").predict_proba(DATA), expected, atol=1e-7)
    assert thin.predict_proba(DATA[:0]).shape == (0, len(thin.classes_))
    for question in (lambda m: m.marginal_effects(DATA[:30]), lambda m: m.contrast({"x": 1}, {})):
        assert_allclose(question(thin)["mean"], question(full)["mean"], atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        blc.LogisticRegression(),
        blc.GaussianClassifier(),
        blc.FisherDiscriminant(),
        blc.LeastSquaresClassifier(),
    ],
)
def test_every_estimator_takes_sparse_rows(model):
    thin, full = both_ways("three ~ x + far + f", model=model)
    assert_allclose(thin.decision_function(DATA), full.decision_function(DATA), atol=1e-6)


def test_only_a_matrix_of_many_indicators_is_sparse():
    data = DATA.assign(many=(np.arange(ROWS) // 5).astype(str))
    assert blc.fit("y ~ x + C(many)", data, method="laplace")._design.rows.is_sparse
    assert not blc.fit("y ~ x + f * g", data, method="laplace")._design.rows.is_sparse
