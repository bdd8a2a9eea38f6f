"""Chains among the other methods: as a reference, in "auto", and for the largest tables."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

import bayes_linclass as blc
from bayes_linclass import _limits
from bayes_linclass.regression.chains import plan
from bayes_linclass.regression.problem import Problem
from bayes_linclass.regression.sampling.importance import Sampler
from tests import tables
from tests.grouped import cases

Model = blc.BayesianLogisticRegression


def test_draws_do_not_depend_on_the_threads(monkeypatch, two_blas_threads):
    monkeypatch.setattr(plan, "WORTH_A_THREAD", 0.0)
    two = cases.fit("y ~ x + (1 | g)", cases.simulated(), "chains")
    with threadpool_limits(1, "blas"):
        one = cases.fit("y ~ x + (1 | g)", cases.simulated(), "chains")
    assert_array_equal(one._fit.posterior.theta, two._fit.posterior.theta)


@pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
def test_as_a_reference_they_condemn_laplace_and_clear_ep():
    check = tables.fitted("iris_softmax").validate("chains", draws=2_000)
    assert check.verdict == "poor" and check.diagnostics["draws"] == 2_048
    check = tables.fitted("pima", method="ep").validate("chains")
    assert check.verdict == "good" and "agrees with Hamiltonian chains" in check.reasons[0]
    assert check.reference["posterior"].sizes["chain"] == 4 and check.table["r_hat"].max() < 1.01
    with pytest.raises(ValueError, match="exact, so chains"):
        blc.GaussianClassifier().fit(*tables.simulated()).validate("chains")


def test_no_method_is_cleared_by_a_second_run_of_itself(monkeypatch):
    by_chains, weighted = (tables.fitted("pima", method=name) for name in ("chains", "importance"))
    check = by_chains.validate("chains")
    assert (
        check.verdict == "inconclusive"
        and "cannot clear it. Use against='nuts'" in check.reasons[-1]
    )
    assert "with importance sampling:" in by_chains.validate("auto").reasons[0]
    assert "with Hamiltonian chains:" in weighted.validate("auto").reasons[0]
    check = weighted.validate("importance")
    assert check.verdict == "good" and "itself and with Hamiltonian chains" in check.reasons[0]
    # A fault that both runs of importance sampling share.
    monkeypatch.setattr(
        type(weighted._fit.model), "log_density", lambda _, w, h: -50 * w[:, 1] ** 2
    )
    assert tables.fitted("pima", method="importance").validate("importance").verdict == "poor"


@pytest.mark.slow
def test_a_report_under_the_horseshoe_runs_no_nuts_and_says_so(recwarn):
    page = blc.fit("y ~ x + size", tables.mixed(), prior=blc.HorseshoePrior(1)).to_html()
    assert "no other method has checked it" in page and "against=&#39;nuts&#39;" in page
    assert not [each for each in recwarn if each.category is blc.ApproximationWarning]


def test_the_evidence_waits_until_it_is_wanted_and_is_not_lost(monkeypatch):
    def fail(*_):
        raise AssertionError("Nobody asked for this.")

    with monkeypatch.context() as patch:
        patch.setattr(Problem, "evidence", fail)
        patch.setattr(Sampler, "fresh", fail)
        model = cases.fit("y ~ x + (1 | g)", cases.simulated(), "chains")
        (
            model.summary(),
            model.predict_table(cases.simulated()),
            model.probability_draws(cases.simulated()),
        )
    expected = cases.shared("y ~ x + (1 | g)", "importance").log_evidence_
    assert pickle.loads(pickle.dumps(model)).log_evidence_ == model.log_evidence_
    assert model.log_evidence_ == pytest.approx(expected, abs=0.05)
    without_rows = cases.fit("y ~ x + (1 | g)", cases.simulated(), "chains", keep_data=False)
    assert without_rows.log_evidence_ == model.log_evidence_


def test_weights_and_the_order_of_rows_change_no_draw(rng):
    (X, y), weights, order = (
        tables.simulated(30, 2, 3),
        rng.integers(3, size=30),
        rng.permutation(30),
    )
    repeated = Model(method="chains").fit(X.repeat(weights, axis=0), y.repeat(weights))
    weighted = Model(method="chains").fit(X[order], y[order], weights[order])
    assert_allclose(weighted.summary(), repeated.summary(), rtol=1e-6)


def documents(rng, rows=300, columns=120):
    X = sparse.random_array((rows, columns), density=0.05, rng=rng, format="csr")
    return X, X @ rng.normal(0, 2, columns) + rng.logistic(size=rows) > 0


@pytest.mark.slow
def test_a_table_that_is_large_both_ways(monkeypatch, tmp_path, rng):
    X, y = documents(rng)
    usual = Model(blc.RidgePrior(), method="importance", random_state=0).fit(X, y)
    monkeypatch.setattr(_limits, "COEFFICIENTS", 100)
    model = Model(blc.RidgePrior(), random_state=0).fit(X, y)
    assert model.method_ == "chains" and model._card().band == "good"
    cases.assert_agree(model.summary(), usual.summary(), 0.12)
    assert model.prior_scale_ == pytest.approx(usual.prior_scale_, rel=0.03)
    columns = ["p_True", "lower_True", "upper_True"]
    assert_allclose(
        model.predict_table(X[:9])[columns], usual.predict_table(X[:9])[columns], atol=0.04
    )
    assert model.loo().elpd == pytest.approx(usual.loo().elpd, abs=1.5)
    model.save(tmp_path / "model.blc")
    loaded = blc.load(tmp_path / "model.blc")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded._design is None and loaded.describe() == model.describe()
    with pytest.raises(ValueError, match="no other can check"):
        model.validate()
    with pytest.raises(ValueError, match="Too many coefficients for a covariance"):
        model.posterior_.cov  # noqa: B018
    with pytest.raises(AttributeError, match="cannot be measured"):
        model.log_evidence_  # noqa: B018


@pytest.mark.parametrize(
    ("options", "dense", "message"),
    [
        ({"prior": blc.RidgePrior()}, True, "A sparse matrix under RidgePrior may have 110"),
        ({}, False, "A sparse matrix under RidgePrior may have 110"),
        ({"prior": blc.RidgePrior()}, False, "121, and the limit is 110"),
    ],
)
def test_other_such_tables_are_refused(options, dense, message, monkeypatch, rng):
    monkeypatch.setattr(_limits, "COEFFICIENTS", 100)
    monkeypatch.setattr(_limits, "SPARSE_COEFFICIENTS", 110)
    X, y = documents(rng)
    with pytest.raises(ValueError, match=message):
        Model(**options).fit(X.toarray() if dense else X, y)
    with pytest.raises(ValueError, match="every pair.*method='chains'"):
        Model(blc.RidgePrior(), method="ep").fit(X[:, :105], np.asarray(y))
