"""Smooths with every other part of a model, by every method."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayes_linclass as blc
from benchmarks import smooths
from benchmarks.calibration import departures, penalised_splines
from tests.smooths.cases import GRADES, fitted, simulated
from tests.tables import ROOT, slow

FEW = simulated(30)


@cache
def by_brute_force(size=600_000):
    """The model from its definition: draws of the prior, weighted by the likelihood."""
    rng, x, z = np.random.default_rng(0), FEW["x"].to_numpy(), FEW["z"].to_numpy()
    lines = np.c_[x**0, (x - x.mean()) / x.std(), (z - z.mean()) / z.std()]
    predictor, sds = rng.normal(0, 2.5, (size, 3)) @ lines.T, rng.exponential([1, 0.3], (size, 2))
    for column, sd in zip((x, z), sds.T, strict=True):
        basis = departures(penalised_splines(column, 5), np.c_[x**0, column], x**0)
        predictor += sd[:, None] * rng.standard_normal((size, 3)) @ basis.T
    logs = special.log_expit((2 * FEW["y"].to_numpy() - 1) * predictor).sum(axis=1)
    weights = special.softmax(logs)
    assert 1 / (weights @ weights) > 2_000
    mean, chances = weights @ sds, weights @ special.expit(predictor)
    return (
        mean,
        np.sqrt(weights @ (sds - mean) ** 2),
        chances,
        special.logsumexp(logs) - np.log(size),
    )


@pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
@pytest.mark.parametrize(
    ("method", "within"), [("laplace", 0.4), ("ep", 0.15), ("importance", 0.1), ("chains", 0.1)]
)
def test_every_method_finds_the_posterior_of_the_definition(method, within):
    model = blc.fit("y ~ s(x, k=5) + s(z, k=5, sd=0.3)", FEW, method=method, random_state=0)
    (mean, sd, chances, log_evidence), table = by_brute_force(), model.smooth_summary()
    assert_allclose((table["mean"] - mean) / sd, 0, atol=within)
    assert_allclose(table["sd"], sd, rtol=within)
    assert_allclose(model.predict_proba(FEW)[:, 1], chances, atol=within / 5)
    assert model.log_evidence_ == pytest.approx(log_evidence, abs=within)
    assert "mean 1 for s(x) and 0.3 for s(z)" in " ".join(model.describe().split())


STATED = blc.GaussianPrior(mean={"z": 0.3}, cov={"z": 0.01, "Intercept": 4.0})


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(x, by=sex) + s(hour, period=24) + z", {"link": "cloglog", "prior": STATED}),
        slow("y ~ s(x, z, k=12) + (1 + z | site)", {"link": "probit"}),
        slow("grade ~ s(x, k=6) + z + (1 | site)", {"order": GRADES}),
        slow("grade ~ s(x, k=6) + s(z, k=4)", {"reference": "mid"}),
        slow("y ~ s(x) + z + arm", {"prior": blc.RidgePrior(exempt="x"), "weights": "site"}),
        slow("y ~ s(x) + z + arm + offset(z)", {"prior": blc.StudentTPrior()}),
        slow("y ~ 0 + s(hour, period=24)", {}),
    ],
)
@pytest.mark.slow
def test_importance_sampling_and_chains_agree(formula, options):
    model = blc.fit(formula, simulated(), method="importance", random_state=0, **options)
    check = model.validate("chains")
    assert check.verdict in ("good", "fair")
    assert check.table["mean_error"].abs().max() < 0.12
    assert sum(name.startswith("sd(s(") for name in check.table.index) == formula.count("s(")
    assert not any(name.endswith("[1]") for name in check.table.index)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::bayes_linclass.ConvergenceWarning")
def test_nuts_does_not_diverge_where_an_sd_may_be_zero():
    trial = pd.read_csv(ROOT / "examples" / "indomethacin.csv")
    model = blc.fit("pancreatitis ~ s(age) + s(risk) + rx", trial, random_state=0)
    check = model.validate(model.sample())
    assert check.table["mean_error"].abs().max() < 0.1


def test_under_the_horseshoe_the_smooth_keeps_its_own_sd():
    rows, formula = simulated(), "y ~ s(x) + z + arm + sex"
    shrunk = blc.fit(formula, rows, prior=blc.HorseshoePrior(2), random_state=0)
    ours, plain = shrunk.smooth_summary().iloc[0], fitted(formula).smooth_summary().iloc[0]
    assert shrunk.method_ == "chains"
    assert abs(ours["mean"] - plain["mean"]) < 0.25 * plain["sd"]
    assert ours["edf"] == pytest.approx(plain["edf"], abs=0.3)
    assert list(shrunk.to_arviz(5).posterior["slope"])[:2] == ["x", "z"]


def test_a_stated_prior_is_of_the_rows_of_the_summary():
    model = blc.fit(
        "y ~ s(x) + z", simulated(), prior=blc.GaussianPrior([1, 2, 3], sd=[1, 1e-3, 2])
    )
    draws = model.prior_predictive(draws=4_000, random_state=0).prior["w"].values[0]
    assert_allclose(draws.mean(axis=0)[:3], [1, 2, 3], atol=0.1)
    # An exponential sd with mean 1 has a mean square of 2.
    assert_allclose(draws.std(axis=0), [1, 1e-3, 2, *[np.sqrt(2)] * 8], rtol=0.15)


def test_a_wider_prior_widens_that_of_the_sd():
    model, rows = fitted("y ~ s(x) + z"), simulated()
    narrow = blc.fit("y ~ s(x, sd=0.25) + z", rows, method="ep", prior_scale=0.25).smooth_summary()
    own, shifts = model.smooth_summary(), model.prior_sensitivity([0.25])["shift_at_0.25"]
    assert shifts["sd(s(x))"] == pytest.approx(((narrow["mean"] - own["mean"]) / own["sd"]).item())


@pytest.mark.parametrize("term", ["s(x, by=sex)", slow("s(x, z, k=10)")])
def test_units_and_origins_change_no_prediction_of_the_default_fit(term):
    rows = simulated()
    other = rows.assign(x=rows["x"] * 1e-6 + 0.3, z=rows["z"] * 5e7, hour=rows["hour"] * 60 + 7)
    first = blc.fit(f"y ~ {term} + s(hour, period=24)", rows)
    second = blc.fit(f"y ~ {term} + s(hour, period=1440)", other)
    assert_allclose(second.predict_proba(other), first.predict_proba(rows), atol=1e-5)


def test_no_unordered_class_is_special():
    first, second = (fitted("grade ~ s(x, k=5)", "laplace", reference=r) for r in ("low", "mid"))
    rows = simulated(20, seed=1).assign(x=np.linspace(1, 8, 20))
    assert_allclose(*(m.predict_proba(rows, "plugin") for m in (first, second)), atol=1e-4)
    assert_allclose(*(m.smooth_summary()["edf"] for m in (first, second)), atol=1e-3)


def test_beside_a_factor_of_many_levels_the_matrix_stays_sparse():
    rows = simulated(1_200).assign(f=np.arange(1_200) % 110)
    model = blc.fit("y ~ s(x, k=5) + C(f)", rows, method="ep")
    assert model._design.rows.is_sparse
    dense = rows.join(pd.get_dummies(rows["f"], prefix="f", drop_first=True, dtype=float))
    formula = "y ~ s(x, k=5) + " + " + ".join(dense.filter(like="f_"))
    assert_allclose(model.curve("x"), blc.fit(formula, dense, method="ep").curve("x"), atol=1e-6)


@pytest.mark.filterwarnings("ignore::bayes_linclass.DataWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ s(x0, k=5) + s(x3, k=5)", {}), slow("y ~ x0 + x1 + x3", {"prior": blc.RidgePrior()})],
)
def test_with_many_rows_one_expansion_gives_the_exact_posterior(formula, options):
    rows = smooths.simulated(20_000, np.random.default_rng(0))
    model = blc.fit(formula, rows, **options)
    assert model.method_ == "shifted" and model.diagnostics_["expansion_error"] < 0.05
    exact = blc.fit(formula, rows, method="importance", random_state=1, **options)
    (mean, sd), (true_mean, true_sd) = model._fit.marginals(()), exact._fit.marginals(())
    assert_allclose((mean - true_mean) / true_sd, 0, atol=0.06)
    assert_allclose(sd, true_sd, rtol=0.1)
    assert model.log_evidence_ == pytest.approx(exact.log_evidence_, abs=0.05)


def test_with_few_rows_the_expansion_says_that_it_is_off():
    with pytest.warns(blc.ApproximationWarning, match="not shown to be good"):
        model = blc.fit("y ~ s(x, k=5) + s(z, k=5, sd=0.3)", FEW, method="shifted")
    assert model.diagnostics_["expansion_error"] > 0.1


def waves(n, cycles, size=1.0, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.random(n), "z": rng.random(n)})
    latent = size * np.sin(2 * np.pi * cycles * rows["x"]) + rng.logistic(size=n)
    return rows.assign(y=latent > 0, grade=np.digitize(latent, [-1, 1]))


@pytest.mark.parametrize(
    ("label", "options"), [("y", {}), ("grade", {"order": True}), slow("grade", {})]
)
def test_too_few_knots_are_pointed_out(label, options):
    rows = waves(1_500, 9)
    with pytest.warns(blc.DataWarning, match=r"k=5 looks too small for s\(x\).*k=10") as caught:
        model = blc.fit(f"{label} ~ s(x, k=5) + s(z, k=5)", rows, **options)
    table = model.smooth_summary()
    assert len(caught) == 1 and list(table["k_too_small"]) == [True, False]
    assert "looks too small" in model.describe()
    finer = blc.fit(f"{label} ~ s(x, k=30, sd=5)", rows, **options)
    assert not finer.smooth_summary()["k_too_small"].any()


def sd_by_a_fine_grid(model):
    """Laplace's evidence at each of many sds, with no search for a mode."""
    given, h = model._fit.problem(model._design).conditional, np.arange(-3, 11, 0.4)
    weights = special.softmax([given.by_laplace(each).log_density for each in h[:, None]])
    sds = -special.log_ndtr(-h)
    return weights @ sds, np.sqrt(weights @ (sds - weights @ sds) ** 2)


@pytest.mark.parametrize("method", ["auto", "ep", slow("chains")])
def test_a_higher_mode_beyond_a_deep_valley_is_found(method):
    model = blc.fit("y ~ s(x, k=40)", waves(2_000, 14), method=method)
    (mean, sd), found = sd_by_a_fine_grid(model), model.smooth_summary().iloc[0]
    assert mean > 20 and found["mean"] == pytest.approx(mean, abs=0.2 * sd)
    assert found["sd"] == pytest.approx(sd, rel=0.1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayes_linclass.DataWarning")
def test_two_modes_are_weighed_and_mcmc_is_not_trusted_to():
    rows = waves(3_000, 20)
    model = blc.fit("y ~ s(x, k=60)", rows)
    assert model.smooth_summary()["sd"].item() == pytest.approx(
        sd_by_a_fine_grid(model)[1], rel=0.3
    )
    with pytest.warns(blc.ApproximationWarning, match="unconfirmed.*swing fast"):
        blc.fit("y ~ s(x, k=60)", rows, method="chains")


def test_knots_that_are_all_in_use_but_enough_are_not():
    table = blc.fit("y ~ s(x, k=7)", waves(6_000, 1, size=3), method="ep").smooth_summary()
    assert table["edf"].item() > 5.7 and not table["k_too_small"].item()
