"""Rare classes, many classes, separation and aliasing, and input that is refused."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logit
from sklearn.exceptions import DataConversionWarning

import bayes_linclass as blc
from benchmarks import exact
from tests.grouped.cases import assert_agree
from tests.ordered import cases
from tests.ordered.cases import CUTPOINTS, NOISE, ORDER, PLAIN, by_ml, fit, simulated
from tests.tables import slow


def categorical(categories=ORDER):
    data = simulated()
    return data.assign(y=pd.Categorical(data["y"], categories, ordered=True))


def test_with_no_slope_the_cutpoints_are_the_cumulative_shares():
    shares = simulated()["y"].value_counts(normalize=True)[ORDER].cumsum()[:3]
    assert_allclose(by_ml("y ~ 1").summary()["estimate"], logit(shares), atol=1e-8)


def rare_middle(rng):
    """Two rows of 30,000 are of the middle class. Also the likeliest gap between its cutpoints."""
    X = rng.standard_normal((30_000, 1))
    y = 2 * (X[:, 0] + rng.logistic(size=len(X)) > 0)
    y[np.argsort(np.abs(X[:, 0]))[:2]] = 1
    return X, y, 2 / stats.logistic.pdf(X).sum()


@pytest.mark.slow
def test_a_very_rare_middle_class_leaves_the_binary_fit_and_has_a_gamma_gap(rng):
    """The likelihood of a narrow gap d with m rows is d^m exp(-rate d)."""
    X, y, gap = rare_middle(rng)
    likeliest = blc.LogisticRegression(order=True).fit(X, y)
    assert -np.diff(likeliest.intercept_)[0] == pytest.approx(gap, rel=0.02)
    model = blc.BayesianLogisticRegression(order=True, random_state=0).fit(X, y)
    binary = blc.BayesianLogisticRegression().fit(X[y != 1], y[y != 1]).summary().iloc[[0, 0, 1]]
    assert model.method_ != "nuts"
    # Each cutpoint is half the gap, or 0.02 sd, from the binary one. The rest is Monte Carlo error.
    in_mean, in_sd = (3 * model.diagnostics_[name] for name in ("mean_mcse", "sd_mcse"))
    expected = binary.assign(mean=binary["mean"] * [-1, -1, 1])
    assert_agree(model.summary(), expected, min(0.02 + in_mean, 0.1), min(in_sd, 0.1))
    gaps = np.diff(cases.coefficient_draws(model)[:, :2])
    assert gaps.min() > 0
    assert_allclose([gaps.mean(), gaps.std()], np.array([3, 3**0.5]) * gap / 2, rtol=0.1)
    assert model.predict_proba(X[:5_000])[:, 1].mean() * len(X) == pytest.approx(3, rel=0.1)
    with pytest.warns(blc.ApproximationWarning, match="a gap between two cutpoints"):
        model.set_params(method="laplace").fit(X, y)


@pytest.mark.parametrize("lone", [0, slow(1)])
def test_a_class_with_one_row_has_the_exact_posterior_and_loo(lone, rng):
    """In the middle, its gap has a long tail, for which the default fit may need NUTS."""
    X = rng.standard_normal((25, 1))
    y = np.delete([0, 1, 2], lone)[(X[:, 0] + rng.logistic(size=25) > 0).astype(int)]
    y[0] = lone
    truth = exact.solve(exact.Problem(X, y, np.ones(25), ordered=True))
    model = blc.BayesianLogisticRegression(order=True, random_state=0).fit(X, y)
    assert_agree(model.summary(), {"mean": truth.mean, "sd": truth.sd}, 0.1)
    loo = model.loo()
    assert not loo.flagged[1:].any()
    assert_allclose(loo.pointwise[~loo.flagged], truth.loo[~loo.flagged], atol=0.15)


@pytest.mark.filterwarnings(cases.IGNORE_APPROXIMATION)
@pytest.mark.parametrize(("label", "method"), [("none", None), ("mild", "laplace")])
def test_with_groups_a_class_with_one_row_is_harder_to_predict_without_it(label, method):
    data = simulated(80, 5)
    data = data[(data["y"] != label) | ~data["y"].duplicated()]
    model, alone = fit(cases.GROUPED, data, method=method), (data["y"] == label).to_numpy()
    assert (np.diff(cases.coefficient_draws(model)[:, :3]) > 0).all()
    loo, fitted = model.loo(), model.predict_proba(data)[alone, sorted(ORDER).index(label)]
    assert np.isfinite(loo.pointwise).all() and loo.pointwise[alone] < np.log(fitted)


@pytest.mark.slow
def test_twenty_five_classes_recover_their_cutpoints(rng):
    X, cutpoints = rng.standard_normal((1_500, 2)), np.linspace(-3, 3, 24)
    y = np.digitize(X @ [1, -0.5] + rng.logistic(size=len(X)), cutpoints)
    model = blc.BayesianLogisticRegression(order=True, random_state=0).fit(X, y)
    table = model.summary()
    assert model.method_ != "nuts" and table.index[9] == "9|10"
    assert (np.abs(table["mean"] - [*cutpoints, 1, -0.5]) < 3.5 * table["sd"]).all()
    likeliest = blc.LogisticRegression(order=True).fit(X, y).summary()
    assert_agree(table, {"mean": likeliest["estimate"], "sd": likeliest["se"]}, 0.5, 0.1)
    assert_allclose(model.predict_proba(X[:50]).sum(axis=1), 1)
    assert model.proportional_odds().differing == []


@pytest.mark.parametrize("link", NOISE)
def test_complete_separation_is_named_and_still_classifies(link):
    data = simulated()
    data["y"] = np.array(ORDER)[np.digitize(data["x"], [1.5, 3, 4.5])]
    with pytest.warns(blc.SeparationWarning, match="Complete separation by 'x'"):
        model = by_ml("y ~ x", data, link=link)
    assert not model.converged_ and np.isnan(model.standard_errors_).all()
    assert model.score(data, data["y"]) > 0.98


@pytest.mark.parametrize("link", NOISE)
@pytest.mark.parametrize("label", ["none", "fatal"])
def test_a_level_with_only_an_outer_class_leaves_the_other_estimates_alone(label, link):
    data = simulated()
    data["only"] = (data["y"] == label) & (data.index < 40)
    with pytest.warns(blc.SeparationWarning, match="Quasi-complete separation by 'only"):
        table = by_ml(f"{PLAIN} + only", data, link=link).summary()
    assert np.isnan(table["se"].iloc[-1])
    assert_allclose(table[:-1], by_ml(PLAIN, data[~data["only"]], link=link).summary(), atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_a_level_with_only_a_middle_class_is_no_separation():
    data = simulated()
    model = by_ml(f"{PLAIN} + only", data.assign(only=(data["y"] == "mild") & (data.index < 40)))
    assert model.converged_ and np.isfinite(model.standard_errors_).all()


@pytest.mark.parametrize("link", NOISE)
def test_a_column_that_splits_the_classes_at_one_cutpoint_is_separation(link):
    data = simulated()
    data["late"] = data["y"].isin(ORDER[2:]).astype(int)
    with pytest.warns(blc.SeparationWarning, match="by 'late'"):
        errors = by_ml("y ~ x + late", data, link=link).summary()["se"]
    assert list(errors.index[errors.isna()]) == [*CUTPOINTS[1:], "late"]


@pytest.mark.parametrize(
    ("extra", "unknown"), [("I(2 * x)", ["x"]), ("I(2 * x + 1)", [*CUTPOINTS, "x"])]
)
def test_aliased_columns_have_no_standard_errors_and_change_no_prediction(extra, unknown):
    with pytest.warns(blc.AliasingWarning, match="aliased"):
        model = by_ml(f"{PLAIN} + {extra}")
    errors, plain = model.summary()["se"], by_ml()
    assert list(errors.index[errors.isna()]) == [*unknown, extra]
    assert errors["arm[T.b]"] == pytest.approx(plain.summary()["se"]["arm[T.b]"])
    assert model.aic_ == pytest.approx(plain.aic_)
    assert_allclose(model.predict_proba(simulated()), plain.predict_proba(simulated()), atol=1e-8)


@pytest.mark.filterwarnings("ignore::bayes_linclass.DataWarning")
@pytest.mark.parametrize("link", NOISE)
@pytest.mark.parametrize("shift", [-50.0, 300.0])
def test_a_constant_offset_moves_the_cutpoints_and_nothing_else(shift, link):
    data = simulated().assign(shift=shift)
    for fitter in (by_ml, lambda *given, **more: fit(*given, method="laplace", **more)):
        plain, moved = (fitter(f, data, link=link) for f in (PLAIN, f"{PLAIN} + offset(shift)"))
        assert_allclose(moved.intercept_, plain.intercept_ - shift, atol=1e-6)
        assert_allclose(moved.coef_, plain.coef_, atol=1e-6)


def test_true_takes_the_order_of_a_categorical_or_of_numbers():
    data = simulated()
    numbers = data.assign(y=data["y"].map(dict(zip(ORDER, [-1, 2, 10, 11], strict=True))))
    for table in (categorical(), numbers, numbers.assign(y=(numbers["y"] * 1.5).astype(str))):
        assert_allclose(by_ml(PLAIN, table, order=True).summary(), by_ml().summary())
    X, y = data[["x"]], categorical()["y"]
    for labels in (y, y.array):
        model = blc.LogisticRegression(order=True).fit(X, labels)
        assert list(model.summary().index[:3]) == CUTPOINTS


@pytest.mark.parametrize("kind", [tuple, np.array, pd.Series, pd.Index])
def test_a_list_of_any_kind_overrides_the_categorical(kind):
    model = by_ml(PLAIN, categorical(sorted(ORDER)), order=kind(ORDER))
    assert list(model.summary().index[:3]) == CUTPOINTS


def test_an_ordered_categorical_stays_unordered_with_a_warning_that_names_the_option():
    with pytest.warns(blc.DataWarning, match="'y' is an ordered categorical.*order=True"):
        model = by_ml(PLAIN, categorical(), order=None)
    assert_allclose(model.summary(), by_ml(order=None, reference=ORDER[0]).summary())
    with warnings.catch_warnings(action="error"):
        assert_allclose(by_ml(PLAIN, categorical(), order=False).summary(), model.summary())
        blc.fit("y ~ x", categorical(), model=blc.GaussianClassifier())


def test_a_frame_of_one_column_keeps_the_order_of_its_categorical():
    data, model = categorical(), blc.BayesianLogisticRegression(order=True, method="laplace")
    expected = model.fit(data[["x"]], data["y"]).summary()
    with pytest.warns(DataConversionWarning):
        pd.testing.assert_frame_equal(model.fit(data[["x"]], data[["y"]]).summary(), expected)


@pytest.mark.parametrize("declared", ["list", "categorical", "weights"])
def test_a_class_that_never_occurs_is_left_out_with_a_warning(declared):
    longer = [*ORDER[:2], "moderate", *ORDER[2:]]
    unweighted = pd.concat([simulated().assign(w=1), simulated()[:1].assign(y="moderate", w=0)])
    data, options = {
        "list": (simulated(), {"order": longer}),
        "categorical": (categorical(longer), {"order": True}),
        "weights": (unweighted, {"order": longer, "weights": "w"}),
    }[declared]
    with pytest.warns(blc.DataWarning, match="'moderate' is in the order.*left out"):
        model = by_ml(PLAIN, data, **options)
    pd.testing.assert_frame_equal(model.summary(), by_ml().summary())


@pytest.mark.parametrize("fitter", [fit, by_ml])
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"order": ORDER[:3]}, ValueError, "the class 'fatal', which is not in the order"),
        ({"order": [*ORDER[:3], "Fatal"]}, ValueError, "'fatal'.*Did you mean 'Fatal'"),
        ({"order": [*ORDER, "mild"]}, ValueError, "'mild' twice"),
        ({"order": []}, ValueError, "must list every class.*has none"),
        ({"order": True}, ValueError, r"text with no order.*order=\[...\]"),
        ({"order": "none,mild"}, TypeError, "order must be True, or a list"),
        ({"order": set(ORDER)}, TypeError, "order must be True, or a list"),
        ({"order": np.array(3)}, TypeError, "order must be True, or a list"),
        ({"order": 1}, TypeError, "order must be True, or a list"),
        ({"event": "mild"}, ValueError, "event does not go with order"),
        ({"reference": "mild"}, ValueError, "reference does not go with order"),
        ({"fit_intercept": False}, ValueError, "cutpoints take the place of the intercept"),
        ({"order": None, "link": "probit"}, ValueError, "give it with order="),
        ({"order": None, "reference": "mld"}, ValueError, "'mld' is not a class. Choose one of"),
        ({"order": None, "reference": np.array(ORDER)}, ValueError, "is not a class"),
    ],
)
def test_bad_arguments_are_explained(fitter, options, error, message):
    with pytest.raises(error, match=message):
        fitter(**options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit("y ~ 0 + x"), r"Remove '0 \+'"),
        (lambda: fit(method="ep"), "Use method='importance' or 'auto'"),
        (lambda: fit(cases.GROUPED, method="ep"), "Use method='importance' or 'auto'"),
        (lambda: by_ml(solver="sequential"), "Use 'newton' or 'gradient'"),
        (lambda: fit(prior=blc.GaussianPrior(cov=np.eye(5))), "there are 2 coefficients"),
        (lambda: fit(prior=blc.GaussianPrior(cov={"none|mild": 1})), "of the slopes alone"),
        (lambda: cases.shared().partial_fit(simulated()), "cannot update ordered classes"),
        (lambda: fit("w ~ x", order=[1, "1.0", 2, 3]), "has a class twice"),
        (lambda: fit("arm ~ x", order=None, event="a", reference="a"), "cannot be both"),
        (lambda: fit(PLAIN, simulated().assign(y="mild")), "class"),
    ],
)
def test_what_does_not_apply_is_refused_with_a_cure(call, message):
    with pytest.raises(ValueError, match=message):
        call()
