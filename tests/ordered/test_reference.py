"""Published tables against `ordinal::clm` and long runs of NUTS, and small ones exactly."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linclass as blc
from benchmarks import exact, honesty
from tests.grouped.cases import assert_agree, everything
from tests.ordered import cases
from tests.tables import reference, slow

# From ordinal 2022.11.16, with gradTol = 1e-11: estimates, standard errors and log likelihood.
OFFSET = "rating ~ temp + contact + offset(bottle / 4)"
CLM = {
    ("housing", None, "cloglog"): (
        "-1.513611258 -0.662027225 -0.915374791 -0.533327809 0.126669351 -0.335257708 0.407197035 "
        "-0.209225284",
        "0.095622921 0.089910923 0.092560421 0.093306709 0.096988750 0.085668286 0.086071091 "
        "0.065105581",
        -1742.02658518,
    ),
    ("wine", None, "cloglog"): (
        "-1.740082382 0.296329098 1.728855343 2.596797049 1.605760091 0.859713657",
        "0.462849702 0.248113479 0.310523096 0.379395736 0.324566268 0.282731915",
        -86.63407921,
    ),
    ("wine", OFFSET, "logit"): (
        "-0.974271869 1.628310489 3.850228425 5.385986373 1.500009149 1.021877985",
        "0.517171399 0.437240503 0.598040058 0.730141829 0.528994897 0.476702152",
        -86.52969720,
    ),
    ("wine", OFFSET, "cloglog"): (
        "-1.358483722 0.682772222 2.118537972 2.979870451 0.610053658 0.385265983",
        "0.462711378 0.248340856 0.310717980 0.378930940 0.324703720 0.282889190",
        -87.20400020,
    ),
}


def assert_is_clm(model, estimates, errors, log_likelihood):
    assert model.converged_
    assert_allclose(model.summary()["estimate"], np.array(estimates, float), atol=1e-6, rtol=0)
    assert_allclose(model.summary()["se"], np.array(errors, float), atol=1e-6, rtol=0)
    assert model.log_likelihood_ == pytest.approx(log_likelihood, abs=1e-6)
    assert model.aic_ == pytest.approx(2 * len(errors) - 2 * log_likelihood, abs=2e-6)


@pytest.mark.parametrize("solver", ["newton", "gradient"])
@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("name", ["housing", "wine"])
def test_maximum_likelihood_is_clm(name, link, solver):
    model = cases.published(name, model=blc.LogisticRegression(link=link, solver=solver))
    case = reference("ordinal_clm")[name][link]
    assert list(model.summary().index) == reference(name)["coefficients"]
    assert_is_clm(model, case["coef"], case["se"], case["log_likelihood"])


@pytest.mark.parametrize(("name", "formula", "link"), CLM)
def test_cloglog_and_offsets_are_those_of_clm(name, formula, link):
    estimates, errors, log_likelihood = CLM[name, formula, link]
    model = cases.published(name, formula, model=blc.LogisticRegression(link=link))
    assert_is_clm(model, estimates.split(), errors.split(), log_likelihood)


@pytest.mark.filterwarnings("error::bayes_linclass.ApproximationWarning")
@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 8))])
@pytest.mark.parametrize("name", ["housing", "wine", "wine_judges"])
def test_the_default_fit_matches_the_reference_without_nuts(name, seed):
    model, case = cases.published(name, random_state=seed), reference(name)
    summary = model.summary()
    assert model.method_ != "nuts" and model.diagnostics_.get("confirmed", True)
    assert list(summary.index) == case["coefficients"]
    assert_agree(summary, case["nuts"], 0.1)
    for end in ("lower", "upper"):
        assert (np.abs(summary[end] - case["nuts"][end]) < 0.35 * summary["sd"]).all()
    for expected in case.get("groups", {}).values():
        assert_agree(model.group_summary(), expected["sd"], 0.1)
        assert_agree(model.group_effects(), expected["effects"], 0.15)
    table = model.predict_table(cases.table(name).iloc[case["rows_predicted"]])
    assert_allclose(table[[f"p_{k}" for k in case["order"]]], case["probability"], atol=0.015)


def test_laplace_knows_how_far_off_it_is_on_wine():
    model, nuts = cases.published("wine", method="laplace"), reference("wine")["nuts"]
    errors = np.abs(model.summary()["mean"] - nuts["mean"]) / nuts["sd"]
    assert errors.max() > 0.25 and "looks good" not in model.describe()
    assert_allclose(model.laplace_error(), errors, atol=0.05)


@pytest.mark.parametrize(("link", "scale"), [("logit", 1.0), ("probit", 0.4), ("cloglog", 2.0)])
def test_the_posterior_evidence_and_loo_are_the_exact_ones(link, scale, rng):
    X, weights = rng.normal(2, 3, (24, 1)), rng.integers(1, 3, 24)
    y = np.digitize(0.4 * X[:, 0] + rng.logistic(size=24), [0, 1.5])
    truth = exact.solve(exact.Problem(X, y, weights, link, scale, ordered=True))
    order = np.array(["low", "mid", "high"])
    model = blc.BayesianLogisticRegression(
        order=order, link=link, prior_scale=scale, method="importance", random_state=0
    ).fit(X, order[y], weights)
    assert_agree(model.summary(), {"mean": truth.mean, "sd": truth.sd}, 0.05)
    assert model.log_evidence_ == pytest.approx(truth.log_evidences[0], abs=0.03)
    assert_allclose(model.loo().pointwise, truth.loo, atol=0.06)


COUNTS = np.array([[5, 2, 1], [1, 3, 4], [2, 4, 2], [0, 1, 6], [4, 3, 0], [2, 2, 3]])


def by_brute_force(link):
    """The evidence and moments of two cutpoints and an sd. Axes are those, and a level's effect."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    grid, sd, z = np.linspace(-6, 6, 81), 3 * (nodes + 1), np.linspace(-5, 5, 61)
    below = cases.NOISE[link].cdf(grid[:, None, None] - sd[:, None] * z)
    chances = below[:, None], np.maximum(below - below[:, None], 0.0), 1 - below
    prior = 0.15 * stats.norm.pdf(grid, 0, 2.5)
    joint = 2 * np.outer(prior, prior)[..., None] * 3 * weights * stats.expon.pdf(sd)
    for a, b, c in COUNTS:
        joint *= (chances[0] ** a * chances[1] ** b * chances[2] ** c) @ stats.norm.pdf(z) / 6
    values = np.reshape(np.meshgrid(grid, grid, sd, indexing="ij"), (3, -1))
    mean, second = (values**k @ joint.ravel() / joint.sum() for k in (1, 2))
    return np.log(joint.sum()), {"mean": mean, "sd": np.sqrt(second - mean**2)}


@pytest.mark.parametrize("link", ["logit", slow("probit"), slow("cloglog")])
def test_with_groups_the_posterior_and_the_evidence_are_the_exact_ones(link):
    level, rank = np.indices(COUNTS.shape).reshape(2, -1)
    data = pd.DataFrame({"g": level, "y": rank, "n": COUNTS.ravel()}).query("n > 0")
    model = cases.fit("y ~ (1 | g)", data, order=True, weights="n", link=link, method="importance")
    evidence, moments = by_brute_force(link)
    assert_agree(everything(model)[:3], moments, 0.1)
    assert model.log_evidence_ == pytest.approx(evidence, abs=0.05)


@pytest.mark.slow
def test_what_a_fit_says_of_itself_is_true_on_awkward_problems():
    counts = honesty.tally(honesty.outcomes(range(60), "ordered", honesty.METHODS[:2]))
    wrong = ["wrong, called good", "far off, no warning", "wrong, kept by auto"]
    assert counts["problems"] >= 8
    assert [counts[name] for name in [*wrong, "wrong unflagged loo"]] == [0] * 4
