"""With counts, the table's row is the unit that is left out."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import bayes_linclass as blc

NOISE = "cbind(k, f) ~ " + " + ".join(f"x{j}" for j in range(8))


def overdispersed(rows=30, trials=200, sd=0.7, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.standard_normal((rows, 8))).add_prefix("x")
    k = rng.binomial(trials, expit(rng.normal(0, sd, rows)))
    return data.assign(k=k, f=trials - k, g=np.arange(rows) % 6, row=np.arange(rows))


def by_quadrature(data, chance, sd=2.0):
    """Each row's left-out log probability, on a grid of an intercept and a slope."""
    axis = np.linspace(-2.5, 2.5, 401)
    a, b = (each.ravel()[:, None] for each in np.meshgrid(axis, axis))
    p = chance(a + b * data["x0"].to_numpy()).clip(1e-300, 1 - 1e-16)
    logs = stats.binom.logpmf(data["k"], data["k"] + data["f"], p)
    joint = logs @ data.get("w", np.ones(len(data))) - (a**2 + b**2)[:, 0] / (2 * sd**2)
    return logsumexp(joint) - logsumexp(joint[:, None] - logs, axis=0)


LINKS = {"logit": expit, "probit": stats.norm.cdf, "cloglog": lambda a: -np.expm1(-np.exp(a))}


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("trials", [3, 200])
def test_a_row_of_counts_is_left_out_whole(link, trials):
    data = overdispersed(12, trials)
    model = blc.fit("cbind(k, f) ~ x0", data, link=link, prior=blc.GaussianPrior(sd=2))
    loo = model.loo()
    assert loo.index.equals(data.index) and not loo.flagged.any()
    np.testing.assert_allclose(loo.pointwise, by_quadrature(data, LINKS[link]), atol=0.05)


def test_a_weight_repeats_the_row_and_one_repeat_is_left_out():
    data = overdispersed(8, 20).assign(w=[1, 2, 3, 1] * 2)
    options = {"prior": blc.GaussianPrior(sd=2), "method": "ep"}
    loo = blc.fit("cbind(k, f) ~ x0", data, weights="w", **options).loo()
    np.testing.assert_allclose(loo.pointwise, by_quadrature(data, expit), atol=0.02)
    repeated = blc.fit("p(k, 20) ~ x0", data.loc[data.index.repeat(data["w"])], **options).loo()
    assert (loo.elpd, loo.se) == pytest.approx((repeated.elpd, repeated.se), abs=0.02)


def test_columns_of_noise_do_not_win_on_overdispersed_counts():
    data = overdispersed()
    models = {"none": blc.fit("cbind(k, f) ~ 1", data), "noise": blc.fit(NOISE, data)}
    ranking = blc.compare(models)
    assert ranking.index[0] == "none" and ranking.loc["noise", "se_diff"] > 40
    assert "30 rows used, with 6,000 trials" in models["noise"].describe()


@pytest.mark.parametrize("prior", [None, blc.RidgePrior(), blc.StudentTPrior()], ids=str)
def test_other_priors_agree_with_refits(prior):
    data = overdispersed(20, 30, 0.3)
    formula = "cbind(k, f) ~ x0 + x1 + x2"
    loo = blc.fit(formula, data, prior=prior).loo()
    for row in (0, 7):
        p = blc.fit(formula, data.drop(row), prior=prior).probability_draws(data.loc[[row]], 4_000)
        expected = np.log(stats.binom.pmf(data["k"][row], 30, p[:, 0, 1]).mean())
        assert loo.pointwise[row] == pytest.approx(expected, abs=0.08)


@pytest.mark.slow
@pytest.mark.parametrize(("grouping", "whole"), [("g", False), ("g", True), ("row", False)])
def test_groups_agree_with_refits(grouping, whole):
    data, formula = overdispersed(18, 30), f"cbind(k, f) ~ x0 + (1 | {grouping})"
    loo = blc.fit(formula, data).loo(groups=grouping if whole else None)
    rest = data[data["g"] != 0] if whole else data.drop(0)
    p = blc.fit(formula, rest).probability_draws(data.iloc[:1], 8_000)[:, 0, 1]
    assert len(loo.pointwise) == 18
    expected = np.log(stats.binom.pmf(data["k"][0], 30, p).mean())
    assert loo.pointwise[0] == pytest.approx(expected, abs=0.1)


def test_naive_bayes_without_columns_that_vary_is_the_beta_binomial():
    data = overdispersed(10, 20).assign(same="a")
    loo = blc.fit("cbind(k, f) ~ same", data, model=blc.NaiveBayes()).loo()
    others = data[["k", "f"]].sum() - data[["k", "f"]]
    expected = stats.betabinom.logpmf(data["k"], 20, others["k"] + 1, others["f"] + 1)
    np.testing.assert_allclose(loo.pointwise, expected, atol=0.01)


def test_arviz_and_the_twin_get_a_binomial_for_each_row():
    data = overdispersed(40, 5, 0.0)
    model = blc.fit("cbind(k, f) ~ x0", data)
    draws = model.to_arviz(log_likelihood=True)
    w = draws["posterior"]["w"].to_numpy()[0, 0]
    expected = stats.binom.logpmf(data["k"], 5, expit(w[0] + w[1] * data["x0"]))
    np.testing.assert_allclose(draws["log_likelihood"]["y"][0, 0], expected)
    np.testing.assert_array_equal(draws["observed_data"]["y"], data["k"])
    theirs = az.loo(draws)
    assert (theirs.elpd if hasattr(theirs, "elpd") else theirs.elpd_loo) == pytest.approx(
        model.loo().elpd, abs=0.3
    )
    assert model.to_pymc()["y"].owner.op.name == "binomial"


def test_the_counts_survive_saving_and_dask(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    data = overdispersed(12, 3)
    model = blc.fit("cbind(k, f) ~ x0", data, method="laplace")
    model.save(tmp_path / "m.blc", include_data=True)
    parted = blc.fit("cbind(k, f) ~ x0", dd.from_pandas(data, 3), method="laplace")
    for other in (blc.load(tmp_path / "m.blc"), parted):
        np.testing.assert_allclose(other.loo().pointwise, model.loo().pointwise, atol=1e-4)


def test_the_counts_of_a_released_file_are_recovered(request):
    """The file was written by release 0.5.0, from these rows."""
    loo = blc.load(request.path.parents[1] / "storage" / "counts_0.5.0.blc").loo()
    np.testing.assert_allclose(loo.pointwise, by_quadrature(overdispersed(12, 3), expit), atol=0.05)
