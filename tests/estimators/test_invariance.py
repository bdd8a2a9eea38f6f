"""The names of classes and the container of the rows change no prediction."""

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
def test_class_names(model, seed, classes):
    X, y, rng = data_for(model, seed, classes)
    names = rng.permutation(list("abcd"))[:classes]
    first, second = clone(model).fit(X, y), clone(model).fit(X, names[y])
    assert np.array_equal(names[first.predict(X)], second.predict(X))
    if hasattr(model, "predict_proba"):
        same(first.predict_proba(X)[:, np.argsort(names)], second.predict_proba(X))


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
