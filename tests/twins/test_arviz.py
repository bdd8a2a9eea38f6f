"""Known answers from the adapter, and ArviZ's own functions on our containers."""

import arviz as az
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass.twins import arviz_adapter
from tests import tables
from tests.tables import fitted, reference
from tests.twins.generations import sensitivity


def test_smoothed_weights_have_the_right_sign_and_tail(rng):
    x = rng.normal(size=20_000)
    log_weights, shape = arviz_adapter.smooth_log_weights(0.5 * x)
    assert np.exp(log_weights) @ x == pytest.approx(0.5, abs=0.03) and shape < 0.4
    assert arviz_adapter.smooth_log_weights(0.9 * rng.exponential(size=20_000))[1] == pytest.approx(
        0.9, abs=0.2
    )
    assert_allclose(np.exp(arviz_adapter.smooth_log_weights(np.zeros(100))[0]), 0.01)


def test_diagnostics_of_independent_and_of_separated_chains(rng):
    draws = rng.normal(size=(4, 1000, 2)) * 1e-20
    draws[0, :, 1] += 2e-20
    found = arviz_adapter.chain_diagnostics(draws)
    assert found["r_hat"][0] < 1.005 and found["r_hat"][1] > 1.2
    assert_allclose([found["ess_bulk"][0], found["ess_tail"][0]], 4000, rtol=0.25)
    assert found["mcse_mean"][0] * 1e20 == pytest.approx(4000**-0.5, rel=0.15)
    assert_allclose(arviz_adapter.bfmi(rng.normal(size=(4, 4000))), 2, rtol=0.1)


@pytest.mark.parametrize(("name", "source"), [("pima", "sample"), ("menarche", "to_arviz")])
def test_arviz_works_on_our_draws_unchanged(name, source):
    model = fitted(name)
    draws = getattr(model, source)(log_likelihood=True, posterior_predictive=True, random_state=0)
    assert list(az.summary(draws).index) == [f"w[{n}]" for n in model.summary().index]
    loo = az.loo(draws)
    elpd = loo.elpd if arviz_adapter.NEW_GENERATION else loo.elpd_loo
    assert elpd == pytest.approx(reference(name)["stan"]["elpd_loo"], abs=0.6)
    observed, replicated = draws["observed_data"]["y"], draws["posterior_predictive"]["y"]
    assert float(replicated.mean()) == pytest.approx(float(observed.mean()), abs=0.01)
    az.plot_forest(draws)
    assert pyplot.get_fignums()
    pyplot.close("all")


def test_values_per_row_are_built_only_on_request_and_within_a_limit():
    model = blc.BayesianLogisticRegression().fit(*tables.simulated(200_000, 1))
    assert arviz_adapter.group_of(model.to_arviz(), "log_likelihood") is None
    assert not model.to_pymc().deterministics
    with pytest.raises(ValueError, match="rows times draws.*loo"):
        model.sample(log_likelihood=True)


def test_prior_predictive_draws_follow_the_prior():
    model = blc.fit("y ~ x", tables.small_binary(), prior=blc.GaussianPrior([1, 0], [4, 0.01]))
    draws = model.prior_predictive({"x": [0, 5]}, 8_000, random_state=0)
    assert_allclose(draws["prior"]["w"].std(["chain", "draw"]), [2, 0.1], rtol=0.05)
    predictive = draws["prior_predictive"].mean(["chain", "draw"])
    # The integral of sigmoid(a) N(a | 1, 4), by quadrature.
    assert float(predictive["probability"][0, 1]) == pytest.approx(0.6477, abs=0.015)
    assert float(predictive["y"][0]) == pytest.approx(0.6477, abs=0.02)


def test_a_power_of_the_log_prior_gives_the_posterior_under_that_prior():
    data, options = tables.small_binary(), {"method": "importance", "random_state": 0}
    model = blc.fit("y ~ x", data, prior=tables.UNIT, **options)
    draws = model.to_arviz(4_000, log_likelihood=True)
    w, logs = (draws[group]["w"].to_numpy() for group in ("posterior", "log_prior"))
    weights = np.exp(logs.ravel())
    narrower = blc.fit("y ~ x", data, prior=tables.UNIT, prior_scale=2**-0.5, **options).summary()
    assert abs(narrower["mean"] - model.summary()["mean"]).max() > 0.1
    assert_allclose(weights @ w.reshape(-1, 2) / weights.sum(), narrower["mean"], atol=0.02)
    weak = blc.fit("y ~ x", data, prior=blc.GaussianPrior(sd=30), **options).to_arviz()
    assert sensitivity(weak, "w", "prior").max() < 0.05 < sensitivity(draws, "w", "prior").max()


@pytest.mark.parametrize("method", ["chains", "nuts"])
def test_a_fit_by_mcmc_hands_over_its_chains_as_they_ran(method, tmp_path):
    model = fitted("pima", method=method, random_state=0)
    model.save(tmp_path / "model.blc")
    draws, again = (m.to_arviz(random_state=0) for m in (model, blc.load(tmp_path / "model.blc")))
    stats, w = draws["sample_stats"], draws["posterior"]["w"].to_numpy()
    assert_allclose(again["sample_stats"]["energy"], stats["energy"])
    assert stats["diverging"].dtype == bool and draws.attrs["divergences"] == 0
    # The energy is a draw's negative log density, and a kinetic part that is independent of it.
    z = (w - model.posterior_.mean) @ np.linalg.cholesky(np.linalg.inv(model.posterior_.cov))
    kinetic = stats["energy"].to_numpy() - (z**2).sum(axis=2) / 2
    assert kinetic.var() == pytest.approx(w.shape[2] / 2, rel=0.3)
    # In a shuffled order it would be 2.
    assert_allclose(arviz_adapter.bfmi(stats["energy"].to_numpy()), 1.05, atol=0.3)
    az.plot_energy(draws)
    pyplot.close("all")
    assert "energy" not in model.to_arviz(50)["sample_stats"]
    with pytest.warns(blc.DataWarning, match="repeated"):
        repeated = model.to_arviz(40_000)["posterior"]["w"]
    assert az.ess(repeated.to_dataset())["w"].max() < 0.5 * repeated[..., 0].size


def test_a_model_fitted_in_batches_offers_no_prior_that_is_not_its_own():
    X, y = tables.simulated(200, 2)
    model = blc.BayesianLogisticRegression().partial_fit(X[:100], y[:100])
    assert arviz_adapter.group_of(model.to_arviz(), "prior") is not None
    assert arviz_adapter.group_of(model.partial_fit(X[100:], y[100:]).to_arviz(), "prior") is None


def test_any_name_of_a_grouping_can_be_written_to_a_file(tmp_path):
    data = tables.small_binary().assign(**{"a/b": list("uv") * 5, "chain": list("pqrpqrpqrp")})
    model = blc.fit("y ~ x + (1 | `a/b`) + (1 | chain)", data, method="ep")
    model.to_arviz(10).to_netcdf(tmp_path / "draws.nc")
    assert az.from_netcdf(tmp_path / "draws.nc")["posterior"]["effect_chain"].shape == (4, 10, 3)
    assert {"effect_a_b", "effect_chain"} <= set(model.to_pymc().named_vars)
