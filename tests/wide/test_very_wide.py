"""Far more columns than a covariance could have."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayes_linclass as blc
from tests.wide.cases import documents

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayes_linclass.ApproximationWarning", "ignore::bayes_linclass.DataWarning"
)
Model = blc.BayesianLogisticRegression
X, Y = documents(columns=8_000)
USED = np.unique(X.indices)


@pytest.fixture(scope="module")
def model():
    return Model(blc.RidgePrior(), method="ep", random_state=0).fit(X, Y)


def test_columns_that_no_row_has_keep_their_prior_and_change_nothing_else():
    prior = blc.GaussianPrior(sd=0.5)
    wide, used = (Model(prior, method="laplace").fit(rows, Y).summary() for rows in (X, X[:, USED]))
    assert_allclose(wide.iloc[np.append(0, USED + 1)], used, atol=1e-8)
    assert_allclose(wide.drop(wide.index[np.append(0, USED + 1)])[["mean", "sd"]] - [0, 0.5], 0)


@pytest.mark.slow
def test_memory_is_far_below_that_of_the_dense_rows(tmp_path):
    rows, y = documents(200, 100_000)
    tracemalloc.start()
    try:
        model = Model(method="laplace").fit(rows, y)
        model.predict_table(rows), model.summary()
        model.save(tmp_path / "model.blc", include_data=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * 100_000 * 8


def test_displays_show_the_strongest_and_count_the_rest(model):
    assert len(model.summary()) == 8_001
    for text in (model.describe(), model._repr_html_()):
        assert "x7" in text and "There are 7,9" in text and len(text) < 12_000
    names = [label.get_text() for label in blc.plot.coefficients(model).get_yticklabels()]
    assert "x7" in names and len(names) <= 60


def test_effects_are_of_the_strongest_columns_and_a_contrast_reaches_any(model):
    table = model.marginal_effects()
    assert len(table) == 100 and "strongest 100 of 8,000 columns" in table.columns.name
    assert (table.index[0], table["change"].iloc[0]) == ("x7", "1 vs 0")
    on, off = X.tolil(), X.tolil()
    on[:, 7], off[:, 7] = 1, 0
    expected = (model.predict_proba(on) - model.predict_proba(off))[:, 1].mean()
    assert table["mean"].iloc[0] == pytest.approx(expected, abs=0.01)
    unseen = model.contrast({"x0": 1}, {"x0": 0}, X[:30]).iloc[0]
    assert unseen["lower"] < 0 < unseen["upper"]


def test_a_predictive_check_takes_the_strongest_columns_or_those_named(model):
    assert model.posterior_predictive_check().index.nunique() == 11
    table = model.posterior_predictive_check("C(x7)").loc["x7"]
    has = X[:, [7]].toarray()[:, 0] == 1
    assert table["observed"].tolist() == [Y[~has].sum(), Y[has].sum()]
    chances = model.predict_proba(X)[:, 1]
    assert_allclose(table["expected"], [chances[~has].sum(), chances[has].sum()], atol=0.4)


@pytest.mark.slow
def test_a_report_says_which_coefficients_it_checked(model):
    check = model.validate("importance")
    page = check.to_html()
    assert len(check.table) == 501 and "x7" in check.table.index
    assert "7,500" in " ".join(check.reasons) and "strongest 20 of 8,000 columns" in page


def test_a_sparse_matrix_survives_saving(model, tmp_path):
    model.save(tmp_path / "model.blc", include_data=True)
    new = documents(columns=8_000, seed=1)[0]
    for other in (blc.load(tmp_path / "model.blc"), pickle.loads(pickle.dumps(model))):
        assert other.describe() == model.describe()
        pd.testing.assert_frame_equal(other.predict_table(new), model.predict_table(new))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (
            lambda m: Model().fit(sparse.eye_array(5_001, 10**6), [0, 1] * 2_500 + [1]),
            "a sample of the rows",
        ),
        (lambda m: Model(blc.StudentTPrior()).fit(X, Y), "no such limit under.*RidgePrior"),
        (lambda m: Model(blc.HorseshoePrior()).fit(X, Y), "no such limit under.*RidgePrior"),
        (lambda m: blc.LogisticRegression().fit(X, Y), "Use fewer columns"),
        (lambda m: Model(method="laplace").fit(X, Y).partial_fit(X, Y), "all of the rows at once"),
        (lambda m: m.posterior_.cov, "Use the sds"),
        (lambda m: m.to_pymc(), "Too many parameters"),
        (lambda m: m.contrast({"x7": np.nan}, {}), "finite numbers"),
        (lambda m: m.contrast({"x7": "many"}, {}), "must hold numbers"),
        (lambda m: m.contrast({"word": 1}, {}), "no column 'word'"),
        (lambda m: m.posterior_predictive_check("word"), "no column 'word'"),
        (lambda m: m.marginal_effects(X[:0]), "no rows"),
        (
            lambda m: (
                Model(order=True, method="laplace").fit(X, np.arange(80) % 3).proportional_odds()
            ),
            "more rows than columns",
        ),
    ],
)
def test_what_would_need_every_pair_of_columns_or_is_wrong_is_refused(model, attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt(model)
