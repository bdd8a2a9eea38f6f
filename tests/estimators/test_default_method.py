"""What "auto" does as the default: on large tables, out of time, in batches, and at prediction."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.special import digamma, expit, polygamma

import bayes_linclass as blc
from bayes_linclass._patience import unasked
from bayes_linclass.methods import ladder
from bayes_linclass.regression import predictive
from bayes_linclass.regression.averaging import few_draws
from bayes_linclass.regression.inference.objective import Objective
from tests import tables

Model = blc.BayesianLogisticRegression


def slightly_off(classes=2, rows=20_000, columns=40):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    scores = X @ rng.normal(0, 0.1, (columns, classes)) - np.arange(classes)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def errors(model, other):
    (mean, sd), (true_mean, true_sd) = (
        (m.posterior_.mean, m.posterior_.sd) for m in (model, other)
    )
    return np.abs((mean - true_mean) / true_sd).max(), np.abs(sd / true_sd - 1).max()


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.setattr(Objective, "log_likelihood", lambda *_: pytest.fail("It drew samples."))


@pytest.mark.parametrize("name", ["pima", "penguins", "womenlf_softmax"])
def test_the_default_agrees_with_stan(name):
    model, (mean, sd, _) = tables.fitted(name, Model()), tables.mcmc_moments(name)
    assert model.method == "auto"
    assert np.abs((model.posterior_.mean - mean) / sd).max() < 0.1
    assert np.abs(model.posterior_.sd / sd - 1).max() < 0.1


def test_a_large_table_that_is_slightly_off_has_its_means_shifted(no_sampling, tmp_path):
    X, y = slightly_off()
    model, laplace, ep = (Model(method=m).fit(X, y) for m in ("auto", "laplace", "ep"))
    assert model.method_ == "shifted" and errors(laplace, ep)[0] > 0.1
    assert max(errors(model, ep)) < 0.01
    lazy = Model().fit(da.from_array(X, (5_000, -1)), da.from_array(y, 5_000))
    assert lazy.method_ == "shifted" and max(errors(lazy, ep)) < 0.01
    model.save(tmp_path / "model.blc")
    assert blc.load(tmp_path / "model.blc").describe() == model.describe()


@pytest.mark.slow
def test_so_has_one_of_several_classes():
    X, y = slightly_off(classes=3)
    model, laplace, drawn = (Model(method=m).fit(X, y) for m in ("auto", "laplace", "importance"))
    assert model.method_ == "shifted" and errors(laplace, drawn)[0] > 0.1
    assert max(errors(model, drawn)) < 0.03


@pytest.mark.parametrize("events", [tables.slow(2), 6, 15, 300])
def test_a_rare_level_among_many_rows_is_not_missed(events):
    """Under a flat prior, a level's log odds is the difference of two log-gamma variables."""
    rare, y = np.arange(20_000) < 1_000, np.arange(20_000) % 2
    y[rare] = np.arange(1_000) < events
    X, prior = np.column_stack([rare, ~rare]) * 1.0, blc.GaussianPrior(sd=1e3)
    model = Model(prior, fit_intercept=False).fit(X, y)
    mean, variance = digamma(events) - digamma(1_000 - events), polygamma(1, [events, 1_000]).sum()
    assert abs(model.posterior_.mean[0] - mean) < 0.08 * variance**0.5
    assert model.posterior_.sd[0] == pytest.approx(variance**0.5, rel=0.06)
    assert (model.method_ == "laplace") == (events == 300)


@pytest.mark.parametrize(
    ("formula", "classes", "kept", "calls"),
    [
        ("y ~ x + size + g", 2, "ep", ["importance", "chains", "nuts"]),
        ("y ~ x + size + g", 3, "laplace", ["importance", "chains", "nuts"]),
        ("y ~ x + (1 | g)", 2, "ep", ["importance", "chains", "nuts"]),
    ],
)
def test_out_of_time_it_keeps_its_best_fit_and_names_the_call(formula, classes, kept, calls):
    data = tables.mixed(40, classes)
    with unasked(1e-3), pytest.warns(blc.ApproximationWarning) as caught:
        model = blc.fit(formula, data)
    assert (model.method_, model.diagnostics_["not_run"]) == (kept, calls)
    for text in (str(caught[-1].message), " ".join(model.describe().split())):
        assert "unconfirmed" in text and "fit with method='importance' or method='chains'" in text
    with pytest.warns(blc.ApproximationWarning, match="unconfirmed: not for figures to report"):
        blc.manuscript_table(model)
    assert blc.fit(formula, data, method="importance").diagnostics_["converged"]


def test_a_long_horseshoe_must_be_asked_for(rng):
    X = rng.standard_normal((5_000, 200))
    with unasked(1.0), pytest.raises(ValueError, match="or more. To run it, pass method='chains'"):
        Model(blc.HorseshoePrior()).fit(X, X[:, 0] > 0)


def test_draws_overrule_a_fit_only_beyond_their_own_noise():
    data = tables.mixed(40)
    laplace, ep, drawn = (
        blc.fit("y ~ x + size", data, method=m)._fit for m in ("laplace", "ep", "importance")
    )
    assert ladder._overrules(drawn, laplace)
    drawn.diagnostics.update(mean_mcse=0.06, sd_mcse=0.06)
    assert not drawn.method.check(drawn, None, None)[0]
    assert not ladder._overrules(drawn, ep)


def test_small_errors_do_not_add_up_over_batches():
    X, y = tables.simulated(6_000, 12)
    whole, models = Model(method="ep").fit(X, y), [Model(), Model(method="laplace")]
    for model in models:
        for rows in np.split(np.arange(len(y)), 12):
            model.partial_fit(X[rows], y[rows])
    default, laplace = (errors(model, whole)[0] for model in models)
    assert default < 0.1 < laplace


def awkward(rows, columns, classes, strength):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((rows, columns))
    scores = X @ rng.normal(0, strength, (columns, classes)) + rng.gumbel(size=(rows, classes))
    return X, scores.argmax(axis=1), 1.5 * rng.standard_normal((300, columns))


@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ((100, 6, 2, 0.7), {}),
        ((25, 2, 2, 9.0), {}),
        ((60, 3, 2, 1.0), {"link": "cloglog", "event": 0}),
        ((25, 2, 2, 9.0), {"prior": blc.StudentTPrior(df=1)}),
        ((80, 2, 3, 1.0), {}),
        ((80, 2, 3, 1.0), {"order": True, "link": "probit"}),
    ],
)
def test_few_draws_give_the_average_of_them_all(shape, params):
    X, y, new = awkward(*shape)
    model = Model(method="importance", **params).fit(X, y)
    found = model.predict_proba(new)
    assert np.abs(found - model.predict_proba(new, method="monte_carlo")).max() < 0.002
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(new[5:6]), found[5:6], atol=1e-7)
    assert np.isfinite(model.predict_log_proba(100 * new[:5])).all()


def test_ordinary_rows_need_no_draws(monkeypatch):
    X, y, _ = awkward(100, 6, 2, 0.4)
    model = Model(method="importance").fit(X, y)
    draws = model.to_arviz(16_000, 1)["posterior"]["w"].to_numpy()[0]
    monkeypatch.setattr(few_draws, "THINNED_DRAWS", ())
    monkeypatch.setattr(
        predictive.Predictive, "_over_draws", lambda *_: pytest.fail("It took every draw.")
    )
    chances = expit(draws[:, :1] + draws[:, 1:] @ X.T)
    assert np.abs(model.predict_proba(X)[:, 1] - chances.mean(axis=0)).max() < 0.001
    ends = model.predict_table(pd.DataFrame(X))[["lower_1", "upper_1"]].to_numpy().T
    assert np.abs(ends - np.quantile(chances, [0.025, 0.975], axis=0)).max() < 0.03
