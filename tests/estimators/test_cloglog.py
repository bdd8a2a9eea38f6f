"""The complementary log-log link, against statsmodels, quadrature and exact posteriors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

import bayes_linclass as blc
from bayes_linclass import _limits
from bayes_linclass.regression.likelihoods.cloglog import ComplementaryLogLog
from benchmarks import exact, honesty
from tests import tables

CASES = {
    "pima": ("type ~ npreg + glu + bmi + ped + age", {}),
    "menarche": ("reached ~ age", {"weights": "girls"}),
    "wells": ("switch ~ distance + education + offset(-np.log(arsenic))", {"event": "no"}),
}
SMALL = exact.Problem(
    np.c_[[0.0, 0, 1, 1, 3, 3]], np.arange(6) % 2, np.array([30.0, 4, 20, 9, 5, 14]), "cloglog"
)


def by_maximum_likelihood(name, **params):
    formula, options = CASES[name]
    model = blc.LogisticRegression(link="cloglog", **params)
    return blc.fit(formula, tables.table(name), model=model, **options)


@pytest.mark.parametrize("name", CASES)
def test_maximum_likelihood_agrees_with_statsmodels(name):
    model, expected = by_maximum_likelihood(name), tables.reference("cloglog")[name]
    assert_allclose(model.summary()["estimate"], expected["estimate"], rtol=1e-8)
    assert_allclose(model.standard_errors_, expected["se"], rtol=1e-8)
    assert model.log_likelihood_ == pytest.approx(expected["log_likelihood"], abs=1e-8)
    found = model.predict_table(tables.table(name).head(3))[f"p_{model.event_}"]
    assert_allclose(found, expected["probability"], rtol=1e-7)


@pytest.mark.parametrize("solver", ["gradient", "sequential"])
def test_the_other_solvers_agree_too(solver):
    found = by_maximum_likelihood("pima", solver=solver).summary()["estimate"]
    assert_allclose(found, tables.reference("cloglog")["pima"]["estimate"], rtol=1e-6)


@pytest.mark.parametrize("event", ["no", "yes"])
def test_the_boundary_is_where_the_classes_are_equally_likely(event):
    data = tables.mixed()
    X, model = data[["x", "size"]], blc.LogisticRegression(link="cloglog", event=event)
    second = model.fit(X, data["y"]).predict_proba(X)[:, 1] > 0.5
    linear = X @ model.coef_[0] + model.intercept_
    assert ((np.log(np.log(2)) < linear) & (linear < 0)).any()
    assert np.array_equal(model.predict(X) == "yes", second)
    assert np.array_equal(model.decision_function(X) > 0, second)
    assert np.array_equal(model.signed_distance(X) > 0, second)
    drawn = blc.plot.discriminant_geometry(model, X, data["y"]).lines[0].get_xy1()
    assert_allclose(model.predict_proba(pd.DataFrame([drawn], columns=X.columns)), 0.5)


@pytest.mark.parametrize("happened", [0, 1])
@pytest.mark.parametrize("sd", [0.01, 0.15, 0.16, 1, 4, 30])
@pytest.mark.parametrize("mean", [-30.0, -3.0, 0.2, 2.0])
def test_the_average_over_a_gaussian_matches_adaptive_quadrature(mean, sd, happened):
    def moment(power):
        def integrand(z):
            hazard = np.exp(mean + sd * z)
            chance = -np.expm1(-hazard) if happened else np.exp(-hazard)
            return z**power * chance * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)

        breaks = np.clip((np.array([-30, -5, 0, 4]) - mean) / sd, -14, 14)
        return integrate.quad(integrand, -15, 15, points=[0, *breaks], epsabs=0, limit=200)[0]

    found = ComplementaryLogLog().log_mean(*np.array([[mean], [sd**2], [happened]]))
    mass, centre, square = map(moment, range(3))
    expected = np.log(mass), centre / mass, square / mass - (centre / mass) ** 2 - 1
    assert_allclose(np.ravel(found) * [1, sd, sd**2], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("method", "error"),
    [
        ("laplace", 0.15),
        ("ep", 0.01),
        ("importance", 0.04),
        ("auto", 0.04),
        tables.slow("nuts", 0.04),
    ],
)
def test_every_method_finds_the_exact_posterior(method, error, tmp_path):
    model = blc.BayesianLogisticRegression(link="cloglog", method=method, random_state=0)
    model.fit(SMALL.X, SMALL.y, SMALL.weights)
    truth = exact.solve(SMALL)
    errors = np.abs(model.posterior_.mean - truth.mean) / truth.sd
    assert errors.max() < error
    if method == "laplace":
        assert_allclose(model.laplace_error(), errors, atol=0.005)
    assert_allclose(model.posterior_.sd, truth.sd, rtol=0.03)
    assert model.log_evidence_ == pytest.approx(truth.log_evidences[0], abs=0.02)
    assert_allclose(model.loo().pointwise, truth.loo, atol=0.02)
    model.save(tmp_path / "model.blc")
    loaded = blc.load(tmp_path / "model.blc")
    assert np.array_equal(loaded.predict_proba(SMALL.X), model.predict_proba(SMALL.X))


def test_the_predictive_is_the_average_over_the_posterior():
    model = blc.fit(
        "y ~ x + g", tables.mixed(), link="cloglog", event="no", random_state=0, method="laplace"
    )
    rows = tables.mixed().head(20).assign(x=np.linspace(-15, 15, 20))
    expected = model.probability_draws(rows, 200_000).mean(axis=0)
    assert_allclose(model.predict_proba(rows), expected, atol=0.004)
    table = model.predict_table(rows.assign(x=rows["x"] / 10))
    assert table["p_no"].between(table["lower_no"], table["upper_no"]).all()


@pytest.mark.slow
def test_what_a_fit_says_of_itself_is_true(monkeypatch):
    monkeypatch.setattr(_limits, "TWIN_PARAMETERS", 0)
    counts = honesty.tally(honesty.outcomes(range(36), "cloglog", honesty.METHODS[:2]))
    assert counts["of those, called good"] >= 0.8 * counts["truly good"] > 2
    assert [n for name, n in counts.items() if "wrong" in name or "far off" in name] == [0] * 5


@pytest.mark.parametrize("kind", [blc.LogisticRegression, blc.BayesianLogisticRegression])
def test_a_change_of_the_exposures_unit_moves_only_the_intercept(kind):
    data = tables.mixed()
    first, second = (
        blc.fit(f"y ~ x + offset(np.log(size * {unit}))", data, model=kind(link="cloglog"))
        for unit in (1, 1e100)
    )
    assert_allclose(second.coef_, first.coef_, rtol=1e-7)
    assert_allclose(second.intercept_, first.intercept_ - np.log(1e100), rtol=1e-7)


def test_one_far_offset_does_not_stop_the_fit():
    data = tables.mixed().assign(t=0.0)
    data.loc[(data["y"] == "no").idxmax(), "t"] = 60
    model = blc.fit("y ~ 1 + offset(t)", data, link="cloglog")
    # Every event is then far in the lower tail, where its log likelihood is its predictor.
    events, w = (data["y"] == "yes").sum(), model.intercept_[0]
    assert events - np.exp(w + 60) - (w + 0.4) / 2.5**2 == pytest.approx(0, abs=1e-6)


def test_a_verdict_says_nothing_of_the_probit_formula():
    check = blc.fit(
        "y ~ x", tables.mixed(), link="cloglog", random_state=0, method="laplace"
    ).validate("importance")
    assert "probit" not in check.to_html() and "formula_error" not in check.probabilities


def test_what_does_not_apply_says_so():
    with pytest.raises(ValueError, match="Only binary.*link='cloglog'"):
        blc.fit("y ~ x", tables.mixed(classes=3), link="cloglog")
    with pytest.raises(ValueError, match="Cloglog coefficients are not log odds"):
        by_maximum_likelihood("pima").summary(odds_ratios=True)
    with pytest.warns(blc.SeparationWarning, match="Complete"):
        blc.LogisticRegression(link="cloglog").fit(np.c_[range(8)], np.arange(8) > 3)
