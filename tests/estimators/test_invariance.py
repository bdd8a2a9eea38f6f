"""What must change no prediction, for every estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import bayes_linclass as blc
from tests.tables import every_estimator, scores, simulated

pytestmark = [
    pytest.mark.filterwarnings("ignore:The perceptron", "ignore:One class's Gaussian"),
    pytest.mark.parametrize("model", every_estimator(), ids=repr),
]
cases = given(seed=st.integers(0, 10_000), classes=st.integers(2, 4))


def data_for(model, seed, classes):
    X, y = simulated(80, 3, classes, seed)
    X = np.digitize(X, [-0.5, 0.5]).astype(float) if isinstance(model, blc.NaiveBayes) else X
    return X, y, np.random.default_rng(seed)


def same(first, second):
    assert_allclose(first, second, rtol=1e-6, atol=1e-7)


@cases
def test_units_and_origin(model, seed, classes):
    X, y, rng = data_for(model, seed, classes)
    unit = 10 ** rng.uniform(-8, 8, 3)
    moved = (X + rng.choice([0, -7, 3000], 3)) * unit
    first, second = clone(model).fit(X, y), clone(model).fit(moved, y)
    assert np.array_equal(first.predict(X), second.predict(moved))
    if hasattr(model, "predict_proba"):
        same(first.predict_proba(X), second.predict_proba(moved))


@cases
def test_row_and_column_order(model, seed, classes):
    X, y, rng = data_for(model, seed, classes)
    rows, columns = rng.permutation(len(y)), rng.permutation(3)
    shuffled = clone(model).fit(X[rows][:, columns], y[rows])
    same(scores(clone(model).fit(X, y), X), scores(shuffled, X[:, columns]))


@cases
def test_class_names(model, seed, classes):
    X, y, rng = data_for(model, seed, classes)
    names = rng.permutation(list("abcd"))[:classes]
    first, second = clone(model).fit(X, y), clone(model).fit(X, names[y])
    assert np.array_equal(names[first.predict(X)], second.predict(X))
    if hasattr(model, "predict_proba"):
        same(first.predict_proba(X)[:, np.argsort(names)], second.predict_proba(X))


@cases
def test_weight_two_is_a_repeated_row(model, seed, classes):
    X, y, rng = data_for(model, seed, classes)
    weights = np.where(
        np.arange(len(y)) < 40, rng.integers(1, 3, len(y)), rng.integers(0, 4, len(y))
    )
    weighted = clone(model).fit(X, y, weights)
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    same(scores(weighted, X), scores(repeated, X))
    same(getattr(weighted, "log_evidence_", 0), getattr(repeated, "log_evidence_", 0))


def test_the_choice_of_event(model):
    X, y, _ = data_for(model, 0, 2)
    usual, other = clone(model).fit(X, y), clone(model).set_params(event=0).fit(X, y)
    same(scores(usual, X), scores(other, X))
    assert (usual.event_, other.event_) == (1, 0) and "The event is y = 0" in other.describe()
    if hasattr(usual, "coef_"):
        same(usual.coef_, -other.coef_)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        pd.DataFrame,
        lambda X: X.astype(np.float32),
        lambda X: pd.DataFrame(X, columns=list("abc")).convert_dtypes(),
        lambda X: pl.DataFrame(X, schema=list("abc")),
    ],
)
def test_the_container(model, convert):
    X, y, _ = data_for(model, 0, 3)
    X = X.astype(np.float32).astype(float)
    X.flags.writeable = y.flags.writeable = False
    same(scores(clone(model).fit(convert(X), y), convert(X)), scores(clone(model).fit(X, y), X))
