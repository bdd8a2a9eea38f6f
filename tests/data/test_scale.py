"""Sparse and Dask data give the in-memory answer, without becoming dense or whole."""

import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import bayes_linclass as blc
from bayes_linclass import _progress
from tests import tables

ESTIMATORS = [model for model in tables.every_estimator() if not isinstance(model, blc.Perceptron)]


def peak_of(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_fit_makes_no_copy_of_x(dtype):
    X, y = tables.simulated(600_000, 40)
    X = (X + 100).astype(dtype)
    assert (
        peak_of(lambda: blc.BayesianLogisticRegression(method="laplace").fit(X, y)) < X.size * 8 / 4
    )


@pytest.mark.parametrize(
    "model",
    [
        blc.BayesianLogisticRegression(method="laplace"),
        blc.GaussianClassifier("diagonal"),
        blc.NaiveBayes(),
    ],
    ids=repr,
)
def test_sparse_input_stays_sparse(model, rng):
    X = sparse.random_array((120_000, 300), density=0.01, format="csr", rng=0).ceil()
    y = rng.integers(2, size=120_000)
    assert peak_of(lambda: model.fit(X, y).predict_proba(X)) < 120_000 * 300 * 8 / 4


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_dask_arrays(model, rng):
    (X, y), weights = tables.simulated(900, classes=3), rng.integers(0, 3, 900)
    X = np.digitize(X, [0, 1]) if isinstance(model, blc.NaiveBayes) else X
    lazy = da.from_array(X, chunks=(200, 2))
    found = clone(model).fit(lazy, da.from_array(y, chunks=333), weights)
    assert_allclose(
        tables.scores(found, lazy), tables.scores(model.fit(X, y, weights), X), atol=1e-8
    )


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_dask_frames_with_a_formula(scheduler):
    data = tables.table("penguins")
    formula, lazy = (
        "sex ~ species + np.log(body_mass_g) + C(year)",
        dd.from_pandas(data, npartitions=7),
    )
    with dask.config.set(scheduler=scheduler):
        found, expected = (
            blc.fit(formula, each, missing="drop", method="laplace") for each in (lazy, data)
        )
        assert_allclose(found.posterior_.cov, expected.posterior_.cov, rtol=1e-8)
        assert found.describe() == expected.describe()
        check = found.validate("importance", draws=4000, random_state=0)
        assert check.verdict == "fair" and "need the training rows in memory" in check.to_html()
        with pytest.raises(ValueError, match="Dask"):
            found.to_pymc()
        with pytest.raises(ValueError, match="all rows at once"):
            blc.fit("sex ~ scale(body_mass_g)", lazy, missing="drop")


def test_a_distributed_cluster(tmp_path):
    data = tables.mixed(30_000)
    dd.from_pandas(data, npartitions=4).to_parquet(tmp_path)
    with Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None):
        found = blc.fit("y ~ .", dd.read_parquet(tmp_path), method="laplace").posterior_
    expected = blc.fit("y ~ .", data, method="laplace").posterior_
    assert_allclose(found.mean, expected.mean, atol=1e-8)
    assert_allclose(found.sd, expected.sd, rtol=1e-8)


@pytest.mark.slow
def test_labels_partitioned_otherwise_than_the_features(tmp_path):
    X, y = tables.simulated(2_000, 30)
    data = pd.DataFrame(X).add_prefix("x").assign(y=y)
    dd.from_pandas(data, npartitions=20).to_parquet(tmp_path)
    lazy, model = dd.read_parquet(tmp_path), blc.BayesianLogisticRegression(method="laplace")
    expected = model.fit(X, y).coef_
    for labels in (lazy["y"], dd.from_pandas(data["y"], npartitions=3), y):
        assert_allclose(model.fit(lazy.drop(columns="y"), labels).coef_, expected, atol=1e-9)
    with pytest.raises(ValueError, match="2,000 rows and y has 1,999"):
        model.fit(lazy.drop(columns="y"), y[1:])


def test_only_a_long_fit_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", np.inf)
    tables.fitted("pima")
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    tables.fitted("pima")
    assert "Finding the mode" in capsys.readouterr().err


def test_a_long_pass_over_the_rows_and_a_long_check_show_progress(monkeypatch, capsys):
    model = blc.BayesianLogisticRegression(random_state=0, method="laplace").fit(
        *tables.simulated(500, 2)
    )
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    model.predict_proba(np.zeros((70_000, 2)))
    assert "Working through the rows" in capsys.readouterr().err
    model.validate("importance", draws=200)
    assert "Comparing probabilities" in capsys.readouterr().err


def test_each_prediction_of_a_dask_frame_carries_its_own_rows_index():
    data = tables.table("penguins").dropna()
    model, lazy = (
        blc.fit("sex ~ species + body_mass_g", data, method="laplace"),
        dd.from_pandas(data, npartitions=5),
    )
    # No two passes give the second frame's rows in one order.
    unsteady = lazy.map_partitions(lambda part: part.sample(frac=1))
    for moved in (lazy.sort_values("body_mass_g"), unsteady, lazy[lazy["species"] == "Gentoo"]):
        for method in (model.predict_table, model.decide):
            found = method(moved).sort_index()
            assert len(found) == len(moved)
            pd.testing.assert_frame_equal(found, method(data.loc[found.index]), check_dtype=False)


def test_an_error_names_the_row_of_a_shuffled_dask_frame():
    data = pd.DataFrame({"a": [0, 1] * 500, "b": [0, 1] * 500})
    model = blc.NaiveBayes(method="ml").fit(data, data["a"])
    data.loc[2, "b"] = 1
    lazy = dd.from_pandas(data, npartitions=2).map_partitions(lambda part: part.sample(frac=1))
    with pytest.raises(ValueError, match="Row 2 has probability zero"):
        model.predict_proba(lazy)


@pytest.mark.parametrize("model", ESTIMATORS[:2] + ESTIMATORS[-3:], ids=repr)
def test_a_dask_frame_may_have_empty_partitions(model):
    data = tables.mixed().assign(place=range(150))
    model, lazy = blc.fit("y ~ g + flag", data, model=model), dd.from_pandas(data, npartitions=3)
    found = model.predict_table(lazy[lazy["place"] > 110])
    pd.testing.assert_frame_equal(found, model.predict_table(data[111:]))
    assert_allclose(model.predict_proba(lazy[lazy["place"] > 110])[:, 1], found["p_yes"])


def test_a_column_may_have_the_name_of_an_attribute():
    names = ["chunks", "index", "columns", "nnz", "name", "divisions", "shape", "iloc", "dtype"]
    X, y = tables.simulated(300, len(names))
    data = pd.DataFrame(X, columns=names).assign(y=y)
    expected = blc.BayesianLogisticRegression(method="laplace").fit(X, y).predict_table(X)
    for each in (data, dd.from_pandas(data, npartitions=2)):
        for model in (
            blc.fit("y ~ .", each, method="laplace"),
            blc.BayesianLogisticRegression(method="laplace").fit(each[names], y),
        ):
            pd.testing.assert_frame_equal(model.predict_table(each), expected)


@pytest.mark.parametrize(
    "formula", ["y ~ I(x - x.mean())", "y ~ x + offset(size / size.max())", "I(x > x.mean()) ~ g"]
)
def test_what_differs_from_partition_to_partition_is_refused(formula):
    with pytest.raises(ValueError, match="depends on the other rows"):
        blc.fit(formula, dd.from_pandas(tables.mixed(), npartitions=3))


def test_a_check_of_shuffled_dask_rows_labels_each_by_its_own_index():
    data = tables.table("penguins").dropna()
    model, lazy = (
        blc.fit("sex ~ body_mass_g + bill_depth_mm", data, method="laplace"),
        dd.from_pandas(data, 7),
    )
    found = model.validate("importance", X=lazy.sort_values("year"), draws=2_000).probabilities
    assert_allclose(found["probability"], model.predict_proba(data.loc[found.index])[:, 1])


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_short_fit_leaves_the_streams_alone(stream, monkeypatch, tmp_path):
    with open(tmp_path / "log", "w") as closed:
        pass
    with monkeypatch.context() as patch:
        patch.setattr(_progress, "QUIET_SECONDS", np.inf)
        patch.setattr(f"sys.{stream}", closed)
        model = tables.fitted("pima")
    assert model.diagnostics_["converged"]
