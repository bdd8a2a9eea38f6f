"""The shrinkage priors with groups, with exempt terms, and with factors."""

from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linclass as blc
from bayes_linclass import _limits
from bayes_linclass.methods.fitting import Fitter
from tests.contract.kinds import ORDER, simulated
from tests.grouped.cases import assert_agree, everything
from tests.grouped.cases import table as grouped_table
from tests.grouped.test_reference import assert_matches_the_reference
from tests.shrinkage.cases import RIDGE, T7, fit
from tests.tables import reference, slow

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
HORSESHOE = blc.HorseshoePrior(1)
DATA = simulated()[["x", "z", "arm", "site", "g", "two", "three", "grade"]]


@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 3))])
def test_a_ridge_with_groups_agrees_with_stan(seed):
    case = reference("respiratory_ridge")
    model = fit(case["formula"], grouped_table("respiratory"), RIDGE, random_state=seed)
    assert_matches_the_reference(model, "respiratory_ridge")
    mean, sd = model._fit.learned_scale
    assert_agree({"mean": [mean], "sd": [sd]}, case["prior_scale"], 0.1)


@pytest.mark.slow
@pytest.mark.parametrize(("prior", "label", "order"), [(RIDGE, "grade", ORDER), (T7, "two", None)])
def test_with_groups_nuts_agrees_with_importance_sampling(prior, label, order):
    formula = f"{label} ~ x + z + site + (1 | g)"
    model, other = (
        fit(formula, DATA, prior, method=m, order=order) for m in ("nuts", "importance")
    )
    assert model.diagnostics_["converged"] and other.diagnostics_["converged"]
    assert_agree(everything(model), everything(other), 0.12)
    assert_allclose(model.predict_proba(DATA), other.predict_proba(DATA), atol=0.015)


def test_the_horseshoe_with_groups_and_ordered_classes_is_its_prior_times_the_likelihood():
    data = DATA[:14]
    model = fit("grade ~ x + z + (1 | site)", data, HORSESHOE, order=ORDER)
    drawn = model.prior_predictive(draws=300_000)
    chances = drawn["prior_predictive"]["probability"].sel({"class": ORDER}).to_numpy()[0]
    weights = chances[:, range(14), data["grade"].map(ORDER.index)].prod(axis=1)
    assert model.log_evidence_ == pytest.approx(np.log(weights.mean()), abs=0.15)
    values = np.hstack([drawn["prior"][name].to_numpy()[0] for name in ("w", "group_sd")])
    mean = np.average(values, 0, weights)
    expected = {"mean": mean, "sd": np.sqrt(np.average((values - mean) ** 2, 0, weights))}
    assert_agree(pd.concat([model.summary(), model.group_summary()]), expected, 0.15)


def assert_same_predictions(formula, prior, data=DATA, within=1e-6, **options):
    """With the first level of each factor as its reference, and then with another."""
    renamed = data.replace({"site": {"e": "z"}, "arm": {"a": "c"}})
    as_given = options.pop("as_given", lambda rows: rows)
    first, other = (fit(formula, as_given(rows), prior, **options) for rows in (data, renamed))
    assert list(first.summary().index) != list(other.summary().index)
    found, expected = first.predict_proba(data), other.predict_proba(renamed)
    assert_allclose(found, expected, atol=within)
    assert first.log_evidence_ == pytest.approx(other.log_evidence_, abs=10 * within)


@pytest.mark.parametrize("prior", [RIDGE, T7], ids=["ridge", "student"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("two ~ x + site", {}),
        ("two ~ x * site + arm", {}),
        ("two ~ arm * site", {}),
        ("two ~ 0 + arm + site", {}),
        ("three ~ x + site", {}),
        ("grade ~ x + site", {"order": ORDER}),
        ("two ~ x + site + (1 | g)", {}),
        slow("two ~ x + site", {"as_given": lambda rows: dd.from_pandas(rows, 2)}),
    ],
)
def test_no_prediction_depends_on_a_reference_level(formula, options, prior):
    assert_same_predictions(formula, prior, method="laplace", **options)


def test_nor_in_a_wide_table():
    formula = "two ~ site * (x + z + arm)"
    with patch.object(_limits, "FEW_COLUMNS", 0):
        assert fit(formula, DATA[:14], RIDGE, method="ep")._fit.is_wide
        assert_same_predictions(formula, RIDGE, DATA[:14], method="ep")


@pytest.mark.slow
def test_nor_under_the_horseshoe():
    assert_same_predictions("two ~ x + z + site", HORSESHOE, within=0.02)


def prior_draws(formula, prior, monkeypatch):
    monkeypatch.setattr(Fitter, "_finished", lambda self, start, design: start)
    found = fit(formula, DATA, prior).prior_predictive(DATA[:1], 8_000).prior["w"]
    return pd.DataFrame(found.to_numpy()[0], columns=found["coefficient"].to_numpy())


@pytest.mark.parametrize("prior", [RIDGE, T7, HORSESHOE], ids=["ridge", "student", "horseshoe"])
def test_any_two_levels_differ_alike_under_the_prior(prior, monkeypatch):
    w = prior_draws("two ~ x + site", prior, monkeypatch)
    against_the_reference, between_others = w["site[T.n]"], w["site[T.s]"] - w["site[T.w]"]
    assert stats.ks_2samp(against_the_reference, between_others).pvalue > 0.001


@pytest.mark.parametrize("kind", [blc.RidgePrior, blc.StudentTPrior, blc.HorseshoePrior])
def test_an_exempt_term_has_the_default_prior(kind, monkeypatch):
    options = {"expected": 1} if kind is blc.HorseshoePrior else {}
    formula, exempt = "two ~ x + z + arm + site", ["x", "arm"]
    w = prior_draws(formula, kind(exempt=exempt, **options), monkeypatch)
    sds = {"x": DATA["x"].std(ddof=0), "arm[T.b]": (DATA["arm"] == "b").std(ddof=0)}
    for name, sd in sds.items():
        assert stats.kstest(w[name] * sd, stats.norm(0, 2.5).cdf).pvalue > 0.001
    assert stats.kurtosis(w["z"]) > 1


@pytest.mark.parametrize("n_noise", [30, 400], ids=["narrow", "wide"])
def test_an_exempt_treatment_is_not_shrunk_with_the_noise(n_noise, rng):
    rx = np.arange(200) % 2
    data = pd.DataFrame(rng.standard_normal((200, n_noise))).add_prefix("v")
    data = data.assign(rx=rx, y=1.5 * rx + rng.logistic(size=200) > 0.75)
    alone = fit("y ~ rx", data, None, method="ep").summary().loc["rx", "mean"]
    shrunk, exempt = (
        fit("y ~ .", data, blc.RidgePrior(exempt=names), method="ep") for names in ([], ["rx"])
    )
    assert shrunk.summary().loc["rx", "mean"] < 0.7 * alone
    assert alone < exempt.summary().loc["rx", "mean"] < 1.5 * alone
    assert "the default for 'rx'" in exempt.describe()


def test_a_wide_fit_with_exempt_terms_and_factors_is_the_fit_of_its_columns():
    formula, prior = "two ~ arm + site * (x + z) + g", blc.RidgePrior(exempt=["arm", "x"])
    dense = fit(formula, DATA[:14], prior, method="ep")
    with patch.object(_limits, "FEW_COLUMNS", 0):
        dual = fit(formula, DATA[:14], prior, method="ep")
    assert dual._fit.is_wide and not dense._fit.is_wide
    assert_allclose(dual.summary(), dense.summary(), atol=1e-6)
    assert_allclose(dual.predict_proba(DATA), dense.predict_proba(DATA), atol=1e-6)


@pytest.mark.parametrize(
    ("exempt", "message"),
    [
        (["ram"], "'ram', which is no term with a slope.*'arm"),
        (["Intercept"], "no term with a slope"),
        (["site[T.n]"], "not the other levels.*whole term"),
        (["x", "arm", "site"], "none left to shrink"),
        ([0], "must list names"),
    ],
)
def test_what_cannot_be_exempt_says_why(exempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit("two ~ x + arm + site", DATA, blc.RidgePrior(exempt=exempt))
