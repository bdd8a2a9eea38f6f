import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import linear_model

import bayes_linclass as blc
from tests import tables
from tests.tables import reference, simulated


def iris():
    data = tables.table("iris")
    return data, data.iloc[reference("iris_gaussian")["rows"]]


def test_least_squares_agrees_with_r():
    data, rows = iris()
    model = blc.fit("species ~ .", data, model=blc.LeastSquaresClassifier())
    assert_allclose(
        model.decision_function(rows), reference("iris_gaussian")["least_squares"], atol=1e-9
    )
    assert not hasattr(model, "predict_proba")


def test_least_squares_is_right_for_a_rank_deficient_design():
    X, y = simulated(classes=3)
    X = np.column_stack([X, X[:, 0] - X[:, 1], np.full(len(X), 7.0)])
    design, model = np.c_[np.ones(len(X)), X], blc.LeastSquaresClassifier().fit(X, y)
    assert_allclose(model.outputs(X), design @ np.linalg.lstsq(design, np.eye(3)[y])[0], atol=1e-10)
    assert model.rank_ == 4


def test_fisher_directions_agree_with_r():
    model = blc.fit("species ~ .", iris()[0], model=blc.FisherDiscriminant())
    cosines = np.sum(model.directions_ * reference("iris_gaussian")["fisher_directions"], axis=1)
    assert_allclose(np.abs(cosines), 1, atol=1e-11)
    assert_allclose(model.transform(iris()[0]), iris()[0].iloc[:, :4] @ model.directions_.T)


def test_fisher_is_least_squares_with_the_targets_of_section_4_1_5():
    X, y = simulated()
    targets = np.where(y == 1, len(y) / y.sum(), -len(y) / (1 - y).sum())
    slopes = np.linalg.lstsq(np.c_[np.ones(len(y)), X], targets)[0][1:]
    model = blc.FisherDiscriminant().fit(X, y)
    assert_allclose(model.direction_, slopes / np.linalg.norm(slopes))
    low, high = (X[y == k] @ model.direction_ for k in (0, 1))
    scatter = len(low) * low.var() + len(high) * high.var()
    assert model.criterion_ == pytest.approx((high.mean() - low.mean()) ** 2 / scatter)
    heights = [len(v) * stats.norm.pdf(model.threshold_, v.mean(), v.std()) for v in (low, high)]
    assert heights[0] == pytest.approx(heights[1])
    midpoint = blc.FisherDiscriminant("midpoint").fit(X, y).threshold_
    assert midpoint == pytest.approx((low.mean() + high.mean()) / 2)
    assert_allclose(blc.FisherDiscriminant(0.7).fit(X, y).predict(X), X @ model.direction_ > 0.7)


def test_gaussians_that_never_cross_warn(rng):
    x = np.append(rng.normal(0, 3, 400), rng.normal(0.5, 2, 6))
    with pytest.warns(blc.DataWarning, match="midpoint"):
        blc.FisherDiscriminant().fit(x[:, None], np.arange(406) >= 400)


@pytest.mark.parametrize("model", [blc.FisherDiscriminant(), blc.GaussianClassifier()])
def test_a_perfect_feature_is_not_dropped(model):
    model.fit([(2, 1), (2, 3), (7, 2), (7, 4)], [0, 0, 1, 1])
    assert model.predict([(2, 4), (7, 1)]).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_the_perceptron_keeps_to_its_mistake_bound(seed):
    rng = np.random.default_rng(seed)
    phi, truth = np.c_[np.ones(300), rng.normal(size=(300, 3))], rng.normal(size=4) * [0.3, 1, 1, 1]
    margins = phi @ truth / np.linalg.norm(truth)
    phi, margins = phi[np.abs(margins) > 0.2], margins[np.abs(margins) > 0.2]
    model = blc.Perceptron(standardize=False, keep_path=True).fit(phi[:, 1:], margins > 0)
    assert model.converged_ and model.score(phi[:, 1:], margins > 0) == 1
    assert 0 < model.mistakes_.sum() <= (phi**2).sum(axis=1).max() / np.abs(margins).min() ** 2
    assert len(model.path_) == model.mistakes_.sum() + 1
    assert_allclose(model.path_[-1], [*model.intercept_, *model.coef_[0]])


@pytest.mark.filterwarnings("ignore::bayes_linclass.ConvergenceWarning")
def test_one_epoch_is_rosenblatts_rule():
    X, y = simulated()
    ours = blc.Perceptron(max_iter=1, shuffle=False, standardize=False).fit(X, y)
    assert_allclose(
        ours.coef_, linear_model.Perceptron(max_iter=1, shuffle=False, tol=None).fit(X, y).coef_
    )


@pytest.mark.parametrize("standardize", [True, False])
def test_the_perceptron_does_not_stop_while_mistakes_remain(standardize):
    X, y = np.c_[10:14], [0, 0, 1, 1]
    assert blc.Perceptron(standardize=standardize).fit(X, y).predict(X).tolist() == y


def test_without_separability_the_perceptron_warns_and_keeps_its_best():
    X, y = simulated()
    with pytest.warns(blc.ConvergenceWarning, match="best weights"):
        model = blc.Perceptron(max_iter=30, keep_path=True).fit(X, y)
    ends = model.path_[np.cumsum(model.mistakes_)]
    accuracies = ((ends[:, :1] + ends[:, 1:] @ X.T > 0) == y).mean(axis=1)
    assert not model.converged_ and model.score(X, y) == accuracies.max() > accuracies.min()


@pytest.mark.parametrize("event", [0, 1])
@pytest.mark.parametrize(
    "kind",
    [
        blc.LeastSquaresClassifier,
        blc.FisherDiscriminant,
        blc.LogisticRegression,
        blc.BayesianLogisticRegression,
        blc.GaussianClassifier,
    ],
)
def test_a_step_of_the_signed_distance_reaches_the_boundary(kind, event):
    X, y = simulated()
    model = kind(event=event).fit(X, y)
    towards_second = (2 * event - 1) * model.coef_[0] / np.linalg.norm(model.coef_)
    feet = X - model.signed_distance(X)[:, None] * towards_second
    assert_allclose(feet @ model.coef_[0] + model.intercept_, 0, atol=1e-10)
    assert ((model.signed_distance(X) > 0) == model.predict(X)).mean() > 0.98


def test_with_more_classes_only_the_winner_is_inside_its_region():
    X, y = simulated(classes=4)
    model = blc.LogisticRegression().fit(X, y)
    assert np.array_equal(model.signed_distance(X) > 0, np.eye(4)[model.predict(X)])
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_)
