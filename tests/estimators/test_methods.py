"""Expectation propagation, importance sampling, NUTS and "auto", against Stan and exact values."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_linclass as blc
from bayes_linclass.methods import importance
from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.sampling.proposals import Proposal
from tests import tables
from tests.tables import SOFTMAX, TWO_CLASS, UNIT, fitted, mcmc_moments, reference, small_binary


def errors(model, name):
    mean, sd, _ = mcmc_moments(name)
    found = model.posterior_
    return np.abs((found.mean - mean) / sd).max(), np.abs(found.sd / sd - 1).max()


@pytest.mark.parametrize("name", TWO_CLASS)
def test_ep_agrees_with_stan(name):
    model = fitted(name, method="ep")
    assert np.less(errors(model, name), (0.05, 0.1)).all()
    assert model.log_evidence_ == pytest.approx(reference(name)["stan"]["log_evidence"], abs=0.15)


@pytest.mark.parametrize("name", [*TWO_CLASS[:-1], *map(tables.slow, ["sonar", *SOFTMAX])])
def test_auto_agrees_with_mcmc_for_any_seed(name):
    for seed in range(2 if name == "sonar" else 10):
        assert np.less(errors(fitted(name, method="auto", random_state=seed), name), 0.1).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", TWO_CLASS)
def test_importance_evidence_agrees_with_bridge_sampling(name):
    model, stan = fitted(name, method="importance", random_state=0), reference(name)["stan"]
    assert model.log_evidence_ == pytest.approx(stan["log_evidence"], abs=0.1)
    assert 0 < model.diagnostics_["log_evidence_se"] < 0.05
    rows = tables.table(name).iloc[reference(name)["rows_predicted"]]
    assert_allclose(model.predict_proba(rows)[:, 1], stan["probability"], atol=0.015)


@pytest.mark.parametrize("method", ["importance", "nuts"])
def test_sampling_finds_the_posterior_known_by_quadrature(method):
    model = blc.fit("y ~ x", small_binary(), prior=UNIT, method=method, random_state=0)
    sd = np.array([0.82363884, 0.17159406])
    assert_allclose((model.posterior_.mean - [-0.73193163, 0.20359560]) / sd, 0, atol=0.035)
    assert_allclose(model.posterior_.sd, sd, rtol=0.035)
    assert model.log_evidence_ == pytest.approx(-8.64042895, abs=0.015)
    assert model.predict_proba({"x": [30]})[0, 1] == pytest.approx(0.86680809, abs=0.01)
    assert model.loo().elpd == pytest.approx(-7.52585490, abs=0.06)


def test_auto_says_what_it_tried():
    def tried(model):
        return [step.split(";")[0] for step in model.diagnostics_["tried"]]

    assert tried(fitted("wells", method="auto")) == ["laplace: kept"]
    assert tried(fitted("pima", method="auto")) == ["laplace: passed over", "ep: kept"]
    separated = blc.fit(
        "y ~ x",
        {"x": range(12), "y": [0] * 6 + [1] * 6},
        method="auto",
        random_state=0,
    )
    assert tried(separated)[1:] == ["ep: passed over", "importance: kept"]
    assert "Tried importance: kept" in separated.describe()


@pytest.mark.slow
def test_auto_goes_on_to_chains_and_ends_at_nuts(monkeypatch):
    monkeypatch.setattr(importance, "SAFE_ESS", 10**9)
    assert fitted("iris_softmax", method="auto", random_state=0).method_ == "chains"
    monkeypatch.setattr("bayes_linclass.regression.chains.mixing.MOST_DIVERGENT", -1.0)
    monkeypatch.setattr("bayes_linclass.regression.chains.sampler.RETUNINGS", 0)
    model = fitted("iris_softmax", method="auto", random_state=0)
    assert model.method_ == "nuts" and np.less(errors(model, "iris_softmax"), 0.1).all()


def test_ep_reports_when_it_does_not_converge():
    with pytest.warns(blc.ConvergenceWarning) as caught:
        model = fitted("sonar", method="ep", max_iter=3)
    assert "Expectation propagation did not converge" in str(caught[-1].message)
    assert not model.diagnostics_["converged"]


@pytest.mark.slow
def test_useless_importance_weights_warn(rng):
    X = rng.normal(size=(40, 150))
    with pytest.warns(blc.ConvergenceWarning, match="Pareto k"):
        blc.BayesianLogisticRegression(method="importance", random_state=0).fit(
            X, np.arange(40) % 3
        )


def test_a_nearly_exact_proposal_is_trusted_and_a_heavy_tail_is_not(rng):
    def sample(log_density):
        sampler = tables.sampler_of(log_density, rng)
        return sampler.fresh(Proposal(np.zeros(1), DensePrecision(np.eye(1)), 30.0), 20_000)

    # A small bump in a tail: bounded weights, which Pareto k takes for a heavy tail.
    near = sample(lambda z: stats.t.logpdf(z[:, 0], 30) + 1.5 * np.exp(-((z[:, 0] - 3.5) ** 2) * 2))
    assert near.pareto_k > 0.7 and near.trustworthy
    assert_allclose(near.weights, special.softmax(near.log_ratios))
    heavy = sample(lambda z: -np.log1p(z[:, 0] ** 2 / 900))
    assert heavy.pareto_k > 0.7 and not heavy.trustworthy


def test_ep_counts_weights_as_repeated_rows(rng):
    (X, y), weights = tables.simulated(30), rng.integers(0, 4, 30)
    model = blc.BayesianLogisticRegression(method="ep")
    weighted = model.fit(X, y, weights).posterior_.cov, model.log_evidence_, model.loo().elpd
    model.fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted[0], model.posterior_.cov, rtol=1e-7)
    assert_allclose(weighted[1:], [model.log_evidence_, model.loo().elpd], rtol=1e-8)


@pytest.mark.parametrize("method", ["laplace", "ep", "importance", "nuts", "auto"])
def test_every_member_works_with_every_method(method, tmp_path):
    data = tables.mixed()
    model = blc.fit("y ~ x + g", data, method=method, event="no", random_state=0)
    usual = blc.fit("y ~ x + g", data, method="ep")
    for predictive in ("probit", "quadrature", "monte_carlo", "plugin"):
        assert_allclose(model.predict_proba(data, predictive), usual.predict_proba(data), atol=0.02)
    predictions = model.predict_table(data)
    assert predictions["p_no"].between(predictions["lower_no"], predictions["upper_no"]).all()
    draws = model.to_arviz()["posterior"]["w"].to_numpy()
    assert_allclose(draws.mean(axis=(0, 1)), -usual.posterior_.mean, atol=0.05)
    assert model.loo().elpd == pytest.approx(usual.loo().elpd, abs=0.3)
    assert model.validate("importance").verdict == "good"
    assert_allclose(model.laplace_error(), usual.laplace_error())
    model.save(tmp_path / "model.blc")
    pd.testing.assert_frame_equal(
        blc.load(tmp_path / "model.blc").predict_table(data), predictions, check_exact=True
    )


@pytest.mark.slow
def test_memory_does_not_grow_with_rows_times_draws():
    X, y = tables.simulated(20_000)
    model = blc.BayesianLogisticRegression(method="importance", random_state=0).fit(X[:50], y[:50])
    tracemalloc.start()
    model.fit(X, y).loo()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 20_000 * 4_000 * 8
