import json
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass.checks.tolerances import GOOD, Errors
from tests import tables
from tests.tables import fitted


@pytest.mark.parametrize(
    ("name", "verdict"), [("wells", "good"), ("pima", "fair"), tables.slow("sonar", "poor")]
)
def test_verdicts_against_nuts(name, verdict):
    model = fitted(name)
    assert {model.validate(random_state=seed).verdict for seed in range(2)} == {verdict}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "verdict"), [("wells", "good"), ("pima", "fair"), ("iris_softmax", "poor")]
)
def test_verdicts_against_importance_sampling(name, verdict):
    model = fitted(name)
    assert {model.validate("importance", random_state=seed).verdict for seed in range(3)} == {
        verdict
    }


@pytest.mark.parametrize(
    ("name", "cure"), [("pima", "ep"), tables.slow("iris_softmax", "importance")]
)
def test_the_named_cure_works(name, cure):
    assert f"method={cure!r}" in fitted(name).validate("importance", random_state=0).reasons[-1]
    assert fitted(name, method=cure, random_state=0).validate(random_state=0).verdict == "good"


@pytest.fixture
def wells():
    model = fitted("wells")
    posterior = model.posterior_
    noise = np.random.default_rng(0).multivariate_normal(
        0 * posterior.mean, posterior.cov, (4, 3000)
    )
    return model, posterior.mean, posterior.sd, noise


def test_given_draws_that_are_not_from_the_posterior_give_no_verdict(wells):
    model, mean, sd, noise = wells
    rows = tables.table("wells")[:50]
    assert model.validate(mean + noise, X=rows).verdict == "good"
    independent = mean + sd * np.random.default_rng(1).normal(size=noise.shape)
    for draws, fault in [
        (mean + noise + [0, 0.2 * sd[1], 0, 0, 0], r"mean of 'arsenic' is off by 0.1[3-9]"),
        (mean + 0.7 * noise, r"sd of .* is 0.(6[7-9]|7[0-3]) times"),
    ]:
        check = model.validate(draws, X=rows)
        assert check.verdict == check.coefficient_verdict == "inconclusive"
        assert re.search(f"not from this posterior.*{fault}", check.reasons[1])
        assert "blc.compare_posteriors" in check.reasons[2] and "Refit" not in str(check)
    far = rows.assign(arsenic=10.0, distance=300.0)
    assert "their probabilities are off" in model.validate(independent, X=far).reasons[1]


def test_an_approximation_cannot_be_cleared_by_its_own_draws_and_true_ones_condemn_it():
    model = fitted("pima")
    assert (
        "not from this posterior"
        in model.validate(model.to_arviz(4_000, random_state=0)).reasons[1]
    )
    true = fitted("pima", method="chains", random_state=1).to_arviz(random_state=0)
    assert model.validate(true, X=tables.table("pima")[:3]).coefficient_verdict == "fair"


def test_draws_that_an_exact_posterior_contradicts_give_no_verdict():
    data = tables.small_binary()
    model, other = (blc.fit("y ~ x", d, model=blc.GaussianClassifier()) for d in (data, data[3:]))
    check = model.validate(other.to_arviz(random_state=0))
    assert check.verdict == "inconclusive" and "against the exact one" in check.reasons[1]


def test_without_rows_only_mcmc_is_taken_on_trust():
    model, rows = fitted("pima", method="ep", keep_data=False), tables.table("pima")[:3]
    check = model.validate(model.to_arviz(4_000, random_state=0), X=rows)
    assert check.verdict == "inconclusive" and "no sign of MCMC" in check.reasons[1]
    true = fitted("pima", method="chains", random_state=1).to_arviz(random_state=0)
    loose = blc.Tolerances(mean=(0.2, 0.35), sd=((0.8, 1.2), (0.7, 1.3)))
    check = model.validate(true, X=rows, tolerances=loose)
    assert check.verdict == "good" and "taken on trust" in check.reasons[-1]


def test_a_close_call_against_given_draws_is_never_good():
    model, rows = fitted("pima"), tables.table("pima")[:3]
    true, limits = fitted("pima", method="chains", random_state=1), blc.Tolerances(mean=(0.19, 0.9))
    checks = [
        model.validate(true.to_arviz(400, random_state=seed), X=rows, tolerances=limits)
        for seed in range(5)
    ]
    assert "good" not in {check.verdict for check in checks}
    assert any("too noisy to tell good from fair" in str(check.reasons) for check in checks)


@pytest.mark.slow
def test_a_close_call_gets_the_worse_band_once_drawing_more_has_failed():
    model = fitted("pima")
    error = model.validate("importance", draws=200_000, X=tables.table("pima")[:2], random_state=1)
    limit = error.table["mean_error"].abs().max() + 0.001
    check = model.validate(
        "importance",
        X=tables.table("pima")[:2],
        tolerances=blc.Tolerances(mean=(limit, 0.9), probability=(0.1, 0.2)),
        random_state=0,
    )
    assert (check.verdict, check.diagnostics["draws"]) == ("fair", 128_000)
    assert "not shown to be good" in check.reasons[0]


def test_unconverged_chains_give_no_verdict(wells):
    model, mean, sd, noise = wells
    apart = model.validate(mean + noise + np.arange(4)[:, None, None] * sd)
    assert apart.verdict == "inconclusive" and "R-hat" in apart.reasons[1]
    assert model.validate(draws=20, random_state=0).verdict == "inconclusive"
    stuck = model.validate(np.ones((4, 100, 5)))
    assert stuck.verdict == "inconclusive" and "Verdict: inconclusive" in stuck.to_html()


def test_divergences_give_no_verdict():
    model = fitted("wells")
    draws = model.sample(random_state=0)
    assert model.validate(draws).verdict == "good"
    draws["sample_stats"]["diverging"][0, :3] = True
    assert "3 transitions diverged" in model.validate(draws).reasons[1]


@pytest.mark.slow
def test_bad_importance_weights_give_no_verdict(rng):
    model = blc.BayesianLogisticRegression().fit(rng.normal(size=(40, 150)), np.arange(40) % 3)
    check = model.validate("importance", random_state=0)
    assert check.verdict == "inconclusive" and "against='nuts'" in check.reasons[-1]


def test_the_probit_formula_is_judged_apart():
    model = blc.fit("y ~ x", tables.small_binary(), prior=tables.UNIT, method="laplace")
    check = model.validate("importance", X={"x": [30]}, draws=200_000, random_state=0)
    row = check.probabilities.iloc[0]
    assert row["formula_error"] == pytest.approx(0.83878679 - 0.84558164, abs=1e-7)
    assert row["posterior_error"] == pytest.approx(0.84558164 - 0.86680809, abs=4 * row["mcse"])


@pytest.mark.slow
def test_where_only_the_formula_errs_quadrature_is_the_cure():
    far = {"arsenic": [150.0], "distance": [7000.0], "education": [0], "association": ["no"]}
    check = fitted("wells").validate(
        "importance", X=far, tolerances=blc.Tolerances(probability=(0.004, 0.03)), random_state=0
    )
    assert check.coefficient_verdict == "good" and "quadrature" in check.reasons[-1]


@pytest.mark.slow
def test_monte_carlo_errors_match_the_spread_over_seeds():
    model = fitted("pima")
    checks = [model.validate("importance", draws=2000, random_state=seed) for seed in range(30)]
    for column in ("mean_error", "sd_ratio", "reference_lower"):
        values, errors = (
            np.array([c.table[name] for c in checks]) for name in (column, f"{column}_mcse")
        )
        assert np.mean(values.std(axis=0) / errors.mean(axis=0)) == pytest.approx(1, abs=0.25)
    values, errors = (
        np.array([c.probabilities[name] for c in checks]) for name in ("reference", "mcse")
    )
    assert np.mean(values.std(axis=0) / errors.mean(axis=0)) == pytest.approx(1, abs=0.25)
    values, errors = (
        np.array([c.correlations.sort_values(["first", "second"])[n] for c in checks])
        for n in ("reference", "mcse")
    )
    assert np.mean(values.std(axis=0) / errors.mean(axis=0)) == pytest.approx(1, abs=0.25)


def test_the_largest_of_many_noisy_errors_does_not_condemn(rng):
    noise = rng.normal(0, 0.04, 1_000)
    assert np.abs(noise).max() > 0.1
    band = Errors(noise, np.full(1_000, 0.04)).within((0.1, 0.35))
    assert band.best == GOOD and not band.settled


def test_a_close_call_draws_more_and_tolerances_are_the_users():
    model, lenient = fitted("pima"), {"sd": ((0.5, 2), (0.5, 2)), "probability": (0.1, 0.2)}
    clear, close = (
        model.validate(
            "importance", tolerances=blc.Tolerances(mean=(limit, 0.9), **lenient), random_state=0
        )
        for limit in (0.5, 0.21)
    )
    assert close.diagnostics["draws"] > clear.diagnostics["draws"]
    assert clear.coefficient_verdict == "good"
    with pytest.raises(ValueError, match="good <= fair"):
        blc.Tolerances(mean=(0.5, 0.1))


def test_draws_of_another_model_are_refused():
    model = fitted("wells")
    with pytest.raises(ValueError, match="another model"):
        model.validate(fitted("penguins").to_arviz())
    with pytest.raises(TypeError, match="posterior group"):
        model.validate([1, 2])
    with pytest.raises(ValueError, match="'nuts', 'chains', 'importance'"):
        model.validate("mcmc")


def test_a_validation_is_plain_data():
    check = fitted("penguins").validate("importance", random_state=3)
    record = json.loads(json.dumps(check.to_dict(), allow_nan=False))
    assert (record["seed"], record["model"]["event"], record["model"]["rows_dropped"]) == (
        3,
        "male",
        11,
    )
    assert_allclose(
        [row["mean_error"] for row in record["coefficients"]], check.table["mean_error"]
    )
    assert str(pickle.loads(pickle.dumps(check))) == str(check)
    assert_allclose(
        check.reference["posterior"]["w"].mean(["chain", "draw"]),
        check.table["reference_mean"],
        rtol=0.05,
    )
