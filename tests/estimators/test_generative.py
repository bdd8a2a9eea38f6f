from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

import bayes_linclass as blc
from bayes_linclass import GaussianClassifier, NaiveBayes
from bayes_linclass.generative import wishart
from bayes_linclass.numerics.class_moments import class_moments
from bayes_linclass.numerics.rows import Rows
from bayes_linclass.numerics.standardise import Standardiser
from tests import tables
from tests.tables import reference, simulated, small_gaussian

FORMS = ["shared", "per_class", "diagonal"]


@pytest.mark.parametrize("form", FORMS[:2])
def test_maximum_likelihood_agrees_with_mass(form):
    data, expected = tables.table("iris"), reference("iris_gaussian")
    model = blc.fit("species ~ .", data, model=GaussianClassifier(form, method="ml"))
    assert_allclose(model.predict_proba(data.iloc[expected["rows"]]), expected[form], 1e-6, 1e-12)


def test_diagonal_agrees_with_scikit_learn():
    X, y = simulated(classes=3)
    found = GaussianClassifier("diagonal", method="ml").fit(X, y).predict_proba(X)
    assert_allclose(found, GaussianNB(var_smoothing=0).fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    ("third", "form", "at", "expected"),
    [
        (((0, 4), (1, 6), (2, 5)), "shared", (2, 3), (0.40099385, 0.57584958, 0.02315657)),
        (((0, 4), (1, 6), (2, 5)), "per_class", (2, 3), (0.33376712, 0.65756144, 0.00867143)),
        (((0, 4), (1, 5), (2, 6)), "shared", (2, 3), (0.47610635, 0.51805175, 0.00584190)),
        (((0, 4),), "shared", (1, 3), (0.58957555, 0.00527541, 0.40514904)),
    ],
)
def test_small_cases(third, form, at, expected):
    model = GaussianClassifier(form, method="ml").fit(*small_gaussian(third))
    assert_allclose(model.predict_proba([at])[0], expected, atol=1e-8)


@pytest.mark.parametrize("third", [((0, 4), (1, 5), (2, 6)), ((0, 4),)])
def test_a_singular_class_is_named_and_bayes_just_works(third):
    X, y = small_gaussian(third)
    with pytest.raises(ValueError, match="class 2 .*'x0', 'x1'.*method='bayes'"):
        GaussianClassifier("per_class", method="ml").fit(X, y)
    model = GaussianClassifier("per_class").fit(X, y)
    assert model.predict([(0, 4)]) == [2] and np.isfinite(model.summary()).all(axis=None)


def test_shared_maximum_likelihood_names_a_perfect_feature():
    with pytest.raises(ValueError, match="columns 'x0' are"):
        GaussianClassifier(method="ml").fit([(2, 1), (2, 3), (7, 2), (7, 4)], [0, 0, 1, 1])


@pytest.mark.parametrize("form", FORMS)
def test_evidence_and_leave_one_out_follow_from_the_predictive(form):
    X, y = small_gaussian()
    prior, units = (
        wishart.weakest_prior(form, np.ones(2)).in_full(form, 3),
        Standardiser(np.zeros(2), np.ones(2), True),
    )

    def moments(kept):
        return class_moments(Rows(X, y, 1.0 * kept), units, 3, form)

    order = np.arange(len(y))
    chain = [prior.updated(moments(order < n)).log_predictive(X[[n]])[y[n], 0] for n in order]
    assert wishart.log_evidence(prior, moments(order >= 0)) == pytest.approx(sum(chain))
    refits = np.hstack([prior.updated(moments(order != n)).log_predictive(X[[n]]) for n in order])
    whole = prior.updated(moments(order >= 0))
    assert_allclose(whole.log_predictive_without(X, y, np.ones(len(y))), refits)


def test_the_predictive_is_a_student_t():
    X, y = small_gaussian()
    model = GaussianClassifier("per_class", class_prior=[0.2, 0.3, 0.5]).fit(X, y)
    densities = []
    for n, mean, covariance in zip(np.bincount(y), model.means_, model.covariances_, strict=True):
        shape = covariance * (n + 1) / (n + 3) * (n + 1.01) / (n + 0.01)
        densities.append(stats.multivariate_t(mean, shape, df=n + 3).logpdf(X))
    expected = special.softmax(np.transpose(densities) + np.log([0.2, 0.3, 0.5]), axis=1)
    assert_allclose(model.predict_proba(X), expected)


@pytest.mark.parametrize("model", [*map(GaussianClassifier, FORMS), NaiveBayes()])
def test_the_summary_matches_draws(model):
    X, y = simulated(40, 2)
    model.fit(np.digitize(X, [0, 1]) if isinstance(model, NaiveBayes) else 5 + 3 * X, y)
    inference, summary = model._fit, model.summary(level=0.8)
    draws = inference.flatten(inference.draw(40_000, np.random.default_rng(0)))
    found = np.transpose(
        [draws.mean(axis=0), draws.std(axis=0), *np.quantile(draws, [0.1, 0.9], axis=0)]
    )
    assert_allclose((found - summary).div(summary["sd"], axis=0), 0, atol=0.05)


@pytest.mark.parametrize("method", ["ml", "bayes"])
def test_class_priors_move_only_the_bias_without_a_refit(method):
    X, y = simulated()
    model = GaussianClassifier(method=method, class_prior=[0.5, 0.5]).fit(X, y)
    slopes, bias, odds = model.coef_, model.intercept_, model.decision_function(X)
    model.set_params(class_prior={1: 0.9, 0: 0.1})
    assert_allclose(model.coef_, slopes)
    assert_allclose(model.intercept_ - bias, np.log(9))
    assert_allclose(model.decision_function(X) - odds, np.log(9))
    assert not hasattr(GaussianClassifier("per_class").fit(X, y), "coef_")
    with pytest.raises(ValueError, match="sum to 1"):
        model.set_params(class_prior=[0.5, 0.6]).predict(X)


@pytest.mark.parametrize("method", ["ml", "bayes"])
@pytest.mark.parametrize("form", FORMS)
def test_simulated_rows_give_the_model_back(form, method):
    model = blc.fit(
        "species ~ .", tables.table("iris"), model=GaussianClassifier(form, method=method)
    )
    again = GaussianClassifier(form, method="ml").fit(*model.simulate(60_000, random_state=0))
    assert_allclose(again.means_, model.means_, atol=0.02)
    assert_allclose(again.covariances_, model.covariances_, rtol=0.06, atol=0.005)


@pytest.mark.parametrize(
    "model", [*map(GaussianClassifier, FORMS), GaussianClassifier(method="ml"), NaiveBayes()]
)
def test_batches_lose_nothing(model):
    X, y = simulated(90, classes=3)
    X = np.digitize(X, [0, 1]) if isinstance(model, NaiveBayes) else X + 100
    batched = clone(model)
    for part in (slice(30), slice(30, 31), slice(31, None)):
        batched.partial_fit(X[part], y[part])
    assert_allclose(batched.predict_proba(X), model.fit(X, y).predict_proba(X), rtol=1e-8)
    assert batched.describe() == model.describe()


@pytest.mark.parametrize(
    ("model", "name"), [(GaussianClassifier("per_class"), "prior_scale"), (NaiveBayes(), "alpha")]
)
def test_a_scale_chosen_by_evidence_beats_its_neighbours(model, name):
    formula, data = ("Class ~ .", "votes") if name == "alpha" else ("species ~ .", "iris")

    def under(value):
        return blc.fit(formula, tables.table(data), model=model, **{name: value})

    best = under("evidence")
    assert all(
        best.log_evidence_ > under(getattr(best, name + "_") * k).log_evidence_ for k in (0.9, 1.1)
    )


def test_naive_bayes_agrees_with_e1071():
    data, expected = tables.table("votes"), reference("votes_naive_bayes")
    model = blc.fit("Class ~ .", data, model=NaiveBayes(method="ml"))
    assert_allclose(
        model.predict_proba(data.iloc[expected["rows"]]), expected["probability"], rtol=1e-6
    )


def test_a_new_state_is_an_error_unless_declared():
    X, y = pd.DataFrame({"f": [0, 0, 1, 1, 1]}), [0, 0, 0, 1, 1]
    with pytest.raises(ValueError, match="'f' has the level 2"):
        NaiveBayes().fit(X, y).predict({"f": [2]})
    declared = NaiveBayes(categories={"f": [0, 1, 2]}, class_prior=[0.6, 0.4]).fit(X, y)
    typed = NaiveBayes(class_prior=[0.6, 0.4]).fit(X.astype(pd.CategoricalDtype([0, 1, 2])), y)
    for model in (declared, typed):
        assert_allclose(model.predict_proba({"f": [2]}), [[5 / 9, 4 / 9]])


def test_a_new_measurement_takes_the_nearest_state_with_a_warning():
    model = NaiveBayes().fit([[0.5], [0.5], [1.5], [2.5]], [0, 0, 1, 1])
    with pytest.warns(blc.DataWarning, match="nearest"):
        assert np.array_equal(model.predict_proba([[1.4]]), model.predict_proba([[1.5]]))


@pytest.mark.parametrize(
    ("method", "expected"), [("bayes", [54 / 89, 15 / 89, 20 / 89]), ("ml", [2 / 3, 0, 1 / 3])]
)
def test_smoothing_with_three_classes(method, expected):
    model = NaiveBayes(method=method, class_prior=np.array([3, 2, 1]) / 6)
    model.fit(np.c_[[1, 1, 0, 0, 0, 1]], [0, 0, 0, 1, 1, 2])
    assert_allclose(model.predict_proba([[1]])[0], expected)


def test_a_row_that_no_class_allows_is_an_error():
    model = NaiveBayes(method="ml").fit([["a", "x"], ["b", "y"]], [0, 1])
    with pytest.raises(ValueError, match="Row 1 has probability zero"):
        model.predict_proba([["a", "x"], ["a", "y"]])


def test_a_missing_feature_is_summed_out():
    data = tables.table("votes")
    both, one = (blc.fit(f, data, model=NaiveBayes()) for f in ("Class ~ V3 + V4", "Class ~ V4"))
    assert_allclose(both.predict_proba(data.assign(V3=None)), one.predict_proba(data))


def test_naive_bayes_evidence_by_hand():
    # Labels 0, 0, 1 by Polya's urn, then the states a, b in class 0 and a in class 1.
    exact = Fraction(1, 2) * Fraction(2, 3) * Fraction(1, 4) * Fraction(1, 2) * Fraction(1, 3) / 2
    model = NaiveBayes().fit([["a"], ["b"], ["a"]], [0, 0, 1])
    assert model.log_evidence_ == pytest.approx(np.log(float(exact)))


def test_naive_bayes_leave_one_out_matches_refits_and_its_slopes_are_linear():
    data = tables.table("votes").head(30)
    X, y = data.drop(columns="Class"), data["Class"]
    model = NaiveBayes(categories=dict.fromkeys(X, ["n", "y"]))
    refits = [clone(model).fit(X.drop(n), y.drop(n)).predict_proba(X.loc[[n]])[0] for n in X.index]
    assert_allclose(model.fit(X, y).loo().probabilities, refits)
    whole = X.dropna()
    linear = (whole == "y").to_numpy(float) @ model.coef_[0] + model.intercept_
    assert_allclose(model.decision_function(whole), linear)


def test_maximum_likelihood_has_no_posterior():
    model = GaussianClassifier(method="ml").fit(*simulated())
    assert not hasattr(model, "log_evidence_") and "lower_1" not in model.predict_table(
        np.zeros((1, 3))
    )
    with pytest.raises(ValueError, match="method='bayes'"):
        model.validate()


def test_more_covariances_than_memory_holds_are_refused_at_once(rng):
    X, y = rng.normal(size=(400, 1_000)), np.arange(400) % 200
    with pytest.raises(ValueError, match="200,000,000.*covariance='diagonal'"):
        blc.GaussianClassifier("per_class").fit(X, y)
    assert blc.GaussianClassifier("diagonal").fit(X, y).means_.shape == (200, 1_000)
    with pytest.raises(ValueError, match="classes times states"):
        blc.NaiveBayes(categories=dict.fromkeys(range(200), range(2_000))).fit(X[:, :200] > 0, y)
