"""ArviZ and PyMC get all that they ask for, from every kind of model, and the values are right."""

import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import bayes_linclass as blc
from bayes_linclass.twins.arviz_adapter import NEW_GENERATION, group_of
from bayes_linclass.twins.evaluation import IN_NUMPY, without_c
from tests.contract.agreement import parameters
from tests.contract.kinds import bayesian, one_of_each, over
from tests.twins.generations import sensitivity

SAMPLES = ["chain", "draw"]
UNCOMPILED = {"compile_kwargs": {"mode": IN_NUMPY}, "progressbar": False}


def twin_layout(kind):
    """What decides the variables of a twin."""
    kinds = type(kind.estimator), type(kind.prior), kind.params.get("covariance")
    return kinds, kind.label, kind.formula.count("|"), "x |" in kind.formula, kind.wide


each_twin = over(one_of_each(twin_layout, bayesian), heavy=True)


def of_the_rows(logs):
    """A twin's log likelihood of each row. A generative one has the features' apart."""
    total = logs["y"].to_numpy()
    for name in set(logs.data_vars) - {"y"}:
        own = logs[name].to_numpy()
        total = total + own.reshape(*total.shape, -1).sum(axis=-1)
    return total


@pytest.fixture(autouse=True)
def no_compiler():
    with without_c():
        yield


@each_twin
def test_pymc_finds_our_log_likelihood_and_log_prior_on_a_copy(kind):
    draws = kind.model.to_arviz(3, 2, log_likelihood=True, random_state=0)
    options = {"model": kind.model.to_pymc().copy(), "extend_inferencedata": False, **UNCOMPILED}
    theirs = pm.compute_log_likelihood(draws, **options)
    assert_allclose(of_the_rows(theirs), draws["log_likelihood"]["y"], rtol=1e-6, atol=1e-9)
    theirs, ours = pm.stats.compute_log_prior(draws, **options), group_of(draws, "log_prior")
    assert set(theirs.data_vars) == set(ours.data_vars)
    for name in theirs.data_vars:
        assert_allclose(ours[name], theirs[name], rtol=1e-6, atol=1e-9, err_msg=name)


@each_twin
def test_pm_do_sets_the_reported_variables(kind):
    draws = kind.model.to_arviz(2, 1, log_likelihood=True, random_state=0)
    posterior = group_of(draws, "posterior")
    names = {"w", "group_effect", "mean", "variance", "state_probability", "class_probability"}
    if "covariance" in posterior:
        names |= {"bartlett_diagonal", "bartlett_below"}
    first = {name: posterior[name].to_numpy()[0, 0] for name in names if name in posterior}
    fixed = pm.do(kind.model.to_pymc(), first)
    plain = pm.model.transform.conditioning.remove_value_transforms(fixed)
    log_likelihood = plain.compile_fn(
        plain.observedlogp, inputs=plain.value_vars, mode=IN_NUMPY, on_unused_input="ignore"
    )
    # What is left free is taken from the second draw, and must have no effect.
    found = log_likelihood({v.name: posterior[v.name].to_numpy()[0, 1] for v in plain.free_RVs})
    assert found == pytest.approx(float(draws["log_likelihood"]["y"][0, 0].sum()), rel=1e-6)


@over(bayesian, heavy=True)
def test_a_container_names_its_method_and_claims_no_more_precision_than_it_has(kind):
    model = kind.model
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The fit holds")
        draws = model.to_arviz(500 if kind.wide else 10_000, random_state=0)
    posterior = group_of(draws, "posterior")
    assert draws.attrs["method"] == posterior.attrs["method"] == model._fit.method.name
    figures = getattr(model._fit, "diagnostics", {})
    size = posterior.sizes["chain"] * posterior.sizes["draw"]
    assert draws.attrs["ess"] <= min(figures.get("ess", figures.get("ess_bulk", size)), size)
    if "ess" in figures and not kind.wide:
        seen = az.ess(posterior[["w"]], method="mean")["w"].to_numpy()
        assert_allclose(seen, draws.attrs["ess"], rtol=0.35)
    assert (group_of(draws, "sample_stats") is not None) == ("r_hat" in figures)
    assert set(group_of(draws, "prior").data_vars) == set(posterior.data_vars)
    assert all(np.isfinite(v).all() for v in group_of(draws, "log_prior").data_vars.values())


@over(lambda kind: kind.groups)
def test_each_grouping_has_its_own_variable_and_dimension(kind):
    posterior = group_of(kind.model.to_arviz(random_state=0), "posterior")
    for name in kind.groups:
        own, table = posterior[f"effect_{name}"], kind.model.group_effects(name)
        assert list(own[f"{name}_level"].to_numpy()) == list(table.index.unique(0))
        errors = (own.mean(SAMPLES).to_numpy().ravel() - table["mean"]) / table["sd"]
        assert_allclose(errors, 0, atol=0.12)
    if kind.label == "two" and kind.prior is None and "x |" not in kind.formula:
        reported = {"w", "group_sd", "group_effect", *(f"effect_{g}" for g in kind.groups)}
        assert set(posterior.data_vars) == reported


@over(one_of_each(lambda kind: (type(kind.estimator), bool(kind.groups)), bayesian), slow=bayesian)
def test_arviz_sets_the_prior_against_the_posterior_and_scales_it(kind):
    # Naive Bayes's default prior is flat, and a power of that changes nothing.
    model = kind.fit(alpha=2.0) if isinstance(kind.estimator, blc.NaiveBayes) else kind.model
    draws = model.to_arviz(1_000, log_likelihood=True, random_state=0)
    name = "w" if kind.regression else "class_probability"
    overlay = az.plot_prior_posterior if NEW_GENERATION else az.plot_dist_comparison
    overlay(draws, var_names=[name])
    assert pyplot.get_fignums()
    pyplot.close("all")
    # A power of the likelihood is like more rows, which these small tables feel more than a prior.
    assert (
        sensitivity(draws, name, "likelihood").max() > sensitivity(draws, name, "prior").min() > 0
    )


@over(one_of_each(lambda kind: type(kind.estimator), bayesian), slow=bayesian)
def test_a_comparison_has_the_fit_itself_and_clears_it_where_it_is_right(kind):
    result = blc.compare_posteriors(kind.model, methods=[])
    ((name, check),) = result.checks.items()
    assert_array_equal(
        check.table["mean"], parameters(kind, kind.model).loc[check.table.index, "mean"]
    )
    assert result.table.loc[name, "mean_error"] == check.table["mean_error"].abs().max()
    assert (check.verdict == "good") == (name == "exact")
