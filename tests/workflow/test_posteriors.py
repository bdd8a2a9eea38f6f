"""`compare_posteriors`: a verdict on our methods, on other fits, and on anyone's draws."""

import json
import pickle
from functools import cache

import numpy as np
import pymc as pm
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linclass as blc
from bayes_linclass.twins.arviz_adapter import container
from tests import tables
from tests.tables import fitted

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
HOSTILE = "<b>$x$</b>"


def as_draws(coords=None, dims=None, **variables):
    """One chain of each variable, in ArviZ's container."""

    def axes(name, values):
        return (dims or {}).get(name, [f"{name}_dim_{k}" for k in range(values.ndim - 1)])

    posterior = {n: (["chain", "draw", *axes(n, v)], v[None]) for n, v in variables.items()}
    return container({"posterior": posterior}, coords or {})


def judged(model, **given):
    rows = tables.table("wells")[:20]
    return blc.compare_posteriors(model, given, against="chains", methods=[], X=rows)


@cache
def of_pima():
    given = {"mine": fitted("pima", method="ep"), HOSTILE: fitted("pima").to_arviz(random_state=0)}
    return blc.compare_posteriors(fitted("pima"), given)


def test_every_method_is_set_against_one_run_of_nuts():
    result, model = of_pima(), fitted("pima")
    table, stan = result.table, tables.reference("pima")["stan"]
    assert list(table) == ["verdict", "mean_error", "sd_error", "probability_error", "seconds"]
    assert list(table.index) == [
        "laplace",
        "shifted",
        "ep",
        "importance",
        "chains",
        "mine",
        HOSTILE,
    ]
    assert table["verdict"].tolist() == ["fair", *["good"] * 5, "fair"]
    true = np.abs((model.summary()["mean"] - stan["mean"]) / stan["sd"]).max()
    assert_allclose(table.loc[["laplace", HOSTILE], "mean_error"], true, atol=0.05)
    assert table["seconds"].isna().tolist() == [False] * 6 + [True]
    means = [check.table["reference_mean"] for check in result.checks.values()]
    assert all(each.equals(means[0]) for each in means)
    assert_allclose(result.reference["posterior"]["w"].mean(["chain", "draw"]), means[0])
    assert "is good" in result.checks["laplace"].reasons[-1]
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_the_figures_show_the_table():
    result, axes = of_pima(), Figure().subplots(3)
    points = blc.plot.error_against_time(result, ax=axes[0]).collections
    (seconds, size), laplace = points[0].get_offsets()[0], result.table.loc["laplace"]
    assert (seconds, size) == pytest.approx((laplace["seconds"], laplace["mean_error"] / 0.1))
    dots = blc.plot.probabilities(result.checks, ax=axes[1]).collections[-7:]
    largest = [np.abs(each.get_offsets()[:, 1]).max() for each in dots]
    assert_allclose(largest, result.table["probability_error"])
    model, rows = fitted("pima"), tables.table("pima")
    gap = model.predict_proba(rows, "probit") - model.predict_proba(rows, "quadrature")
    formula = blc.plot.probabilities(result.checks["laplace"], split=True, ax=axes[2])
    assert_allclose(formula.collections[-1].get_offsets()[:, 1], gap[:, 1], atol=1e-12)


@pytest.mark.slow
def test_the_notebook_and_the_pages_show_names_as_text():
    result = of_pima()
    card, page, own = result._repr_html_(), result.to_html(), result.checks[HOSTILE].to_html()
    assert card.count("<img") == 4 and page.count("<img") == 6 and "bulk ESS" in page
    assert all(HOSTILE not in each and "&lt;b&gt;" in each for each in (card, page, own))
    assert json.loads(json.dumps(result.checks[HOSTILE].to_dict()))["verdict"] == "fair"


@pytest.fixture
def wells():
    model = fitted("wells")
    mean, sd, covariance = model.posterior_.mean, model.posterior_.sd, model.posterior_.cov
    return (
        model,
        mean,
        sd,
        np.random.default_rng(0).multivariate_normal(0 * mean, covariance, 12_000),
    )


def test_draws_fall_in_the_band_of_their_error(wells):
    model, mean, sd, noise = wells
    arsenic, association = np.eye(5)[[1, 4]] * sd
    result = judged(
        model,
        right=mean + noise,
        near=mean + noise + 0.2 * arsenic,
        off=mean + noise + 0.6 * arsenic,
        wide=mean + 1.18 * noise,
        narrow=mean + 0.7 * noise,
        changed=mean + noise - association,
        standardised=(mean + noise) / sd,
        few=(mean + noise)[:100],
    )
    checks = result.checks
    found = [check.coefficient_verdict for check in checks.values()][1:]
    assert found == ["good", "fair", "poor", "fair", "poor", "poor", "poor", "inconclusive"]
    assert checks["off"].table.loc["arsenic", "mean_error"] == pytest.approx(0.6, abs=0.06)
    assert result.table.loc["narrow", "sd_error"] == pytest.approx(0.3, abs=0.03)
    assert checks["changed"].table["conclusion_changes"].tolist() == [False] * 4 + [True]
    assert "not standardised" in str(checks["standardised"].reasons)
    assert "Its own 100 draws are too noisy" in str(result)


def test_labels_are_matched_and_a_function_is_timed(wells):
    model, mean, _, noise = wells
    names, dims = list(model.summary().index), {"w": ["coefficient"]}
    backwards = as_draws({"coefficient": names[::-1]}, dims, w=(mean + noise)[:, ::-1])
    result = judged(model, laplace=lambda: backwards, plain=as_draws(w=mean + noise, step=noise))
    table = result.table
    assert str(result).count("also has") == 1 and "'plain' also has 'step'" in str(result)
    assert list(table.index) == ["laplace (built in)", "laplace", "plain"]
    assert table["mean_error"]["laplace"] == pytest.approx(table["mean_error"]["plain"])
    assert table["seconds"].isna().tolist() == [False, False, True]


def test_the_references_own_method_is_cleared_only_along_with_another():
    model, options = (
        fitted("pima", method="chains", random_state=1),
        {"X": tables.table("pima")[:3]},
    )
    alone, seconded = (
        blc.compare_posteriors(model, against="chains", methods=methods, **options).table["verdict"]
        for methods in ([], ["ep"])
    )
    assert (alone["chains"], seconded["chains"]) == ("inconclusive", "good")


def test_what_is_of_another_model_is_explained(wells):
    model, mean, _, noise = wells
    data, w = tables.table("wells"), mean + noise
    formula = model._schema.formula.text
    for given, message in [
        (as_draws(beta=w), "no variable 'w', only 'beta'"),
        (as_draws(w_log__=w), "transformed scale"),
        (as_draws(w=w[:, :4]), r"shape \(1, 12000, 4\).*\(5,\)"),
        (as_draws({"k": list("abcde")}, {"w": ["k"]}, w=w), "another model"),
        (as_draws(w=w * np.nan), "NaN"),
        ({"w": w}, "posterior group"),
        (blc.fit("switch ~ arsenic", data), "its parameters are"),
        (blc.fit(formula, data, link="probit", method="laplace"), "probit"),
        (blc.fit(formula, data, event="no", method="laplace"), "classes differ"),
        (blc.fit(formula, data[:500], method="laplace"), "500 rows"),
        (blc.fit(formula, data, prior_scale=2, method="laplace"), "prior differs"),
        (blc.fit(formula, data, model=blc.LogisticRegression()), "no posterior"),
    ]:
        with pytest.raises((ValueError, TypeError), match=f"'mine' cannot be compared.*{message}"):
            judged(model, mine=given)
    for options, message in [
        ({"methods": ["advi"]}, "Each method"),
        ({"against": "importance"}, "'nuts', 'chains'"),
        ({"variables": ["w"]}, "is for a pm.Model"),
        ({"approximations": [w]}, "by name"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            blc.compare_posteriors(model, **options)


def test_methods_that_do_not_apply_are_named_and_an_sd_below_zero_is_refused():
    model = blc.fit(
        "y ~ x + (1 | g)", tables.small_binary().assign(g=list("abcabcabca")), method="ep"
    )
    result = blc.compare_posteriors(model, against="chains", methods=["shifted"], draws=500)
    assert list(result.table.index) == ["ep"] and "Not run: shifted" in str(result)
    draws = model.to_arviz(100)
    draws["posterior"]["group_sd"][:] = np.log(draws["posterior"]["group_sd"])
    with pytest.raises(ValueError, match="'group_sd' run from.*transformed scale"):
        blc.compare_posteriors(model, {"mine": draws}, against="chains")


def test_any_pymc_model_is_judged_against_its_own_nuts(rng):
    covariance = [[1, 0.9], [0.9, 1]]
    with pm.Model(coords={"side": ["left", "right"]}) as model:
        pair = pm.MvNormal("pair", [0, 0], covariance, dims="side")
        rate = pm.Gamma("rate", 2, 1)
        pm.Deterministic("parts", pm.math.stack([pair.sum(), 1.0]))
        pm.Deterministic("by_row", rate * np.arange(1_000))
    pairs, rates = rng.multivariate_normal([0, 0], covariance, 20_000), rng.gamma(2, 1, 20_000)

    def draws(pairs, rates):
        parts = np.column_stack([pairs.sum(axis=1), np.ones(len(pairs))])
        return as_draws(pair=pairs, rate=rates, parts=parts)

    with pytest.raises(ValueError, match="'rate' hold values that its prior rules out"):
        blc.compare_posteriors(model, {"logs": draws(pairs, np.log(rates))})
    # The best product of two normals has the conditional sds.
    mean_field = rng.normal(0, np.sqrt(1 - 0.9**2), pairs.shape)
    given = {"exact": draws(pairs, rates), "mean field": draws(mean_field, rates)}
    result = blc.compare_posteriors(model, given | {"laplace": blc.laplace(model)}, draws=5_000)
    assert result.table["verdict"].tolist() == ["good", "poor", "poor"]
    ratios = result.checks["mean field"].table["sd_ratio"]
    assert list(ratios.index) == ["pair[left]", "pair[right]", "rate", "parts[0]"]
    assert_allclose(ratios, [0.19**0.5, 0.19**0.5, 1, 0.1**0.5], rtol=0.06)
    lognormal, own = stats.lognorm(2**-0.5, scale=2), result.checks["laplace"].table.loc["rate"]
    assert own["mean_error"] == pytest.approx((lognormal.mean() - 2) / 2**0.5, abs=0.05)
    assert result.table["probability_error"].isna().all() and "Not compared: 'by_row'" in str(
        result
    )


@pytest.mark.slow
def test_mean_field_advi_is_poor_on_a_correlated_posterior_and_a_long_run_of_nuts_is_good(rng):
    x = rng.normal(size=300)
    data = {"a": x, "b": x + 0.3 * rng.normal(size=300), "y": x + rng.logistic(size=300) > 0}
    model = blc.fit("y ~ a + b", data, method="ep")
    advi = pm.fit(30_000, model=model.to_pymc(), random_seed=0, progressbar=False)
    with pytest.raises(TypeError, match="Call its sample"):
        blc.compare_posteriors(model, {"advi": advi})
    given = {"advi": advi.sample(4_000, random_seed=0), "nuts": model.sample(5_000, random_state=1)}
    result = blc.compare_posteriors(model, given, methods=[])
    assert result.table["verdict"].tolist() == ["good", "poor", "good"]
    conditional = np.linalg.inv(model.posterior_.cov).diagonal() ** -0.5
    assert_allclose(result.checks["advi"].table["sd"], conditional, rtol=0.15)
    assert model.validate(given["advi"]).verdict == "inconclusive"
