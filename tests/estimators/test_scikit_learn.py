import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils.estimator_checks import check_estimator

import bayes_linclass as blc
from tests import tables

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::bayes_linclass.ConvergenceWarning"
)

BASES = [
    blc.basis.GaussianBasis(),
    blc.basis.SigmoidalBasis(),
    blc.basis.PolynomialBasis(),
    blc.basis.SplineBasis(),
]
# Those that tests/contract does not check.
OTHERS = [
    blc.BayesianLogisticRegression(link="cloglog", method="laplace"),
    tables.slow(blc.BayesianLogisticRegression()),
]


@pytest.mark.slow
@pytest.mark.parametrize("model", OTHERS + BASES, ids=repr)
def test_check_estimator(model):
    assert "failed" not in {each["status"] for each in check_estimator(model, on_fail=None)}


def test_check_estimator_of_cloglog_by_maximum_likelihood():
    reason = "It takes the log of probabilities that underflow, and predict_log_proba's do not."
    declared = {"check_classifiers_train": reason}
    found = check_estimator(blc.LogisticRegression(link="cloglog"), expected_failed_checks=declared)
    assert "failed" not in {each["status"] for each in found}


@pytest.mark.parametrize("basis", BASES, ids=repr)
@pytest.mark.parametrize("model", tables.every_estimator()[:6], ids=repr)
def test_a_basis_lets_every_model_separate_circles(model, basis):
    X, y = make_circles(150, noise=0.08, factor=0.4, random_state=0)
    assert cross_val_score(make_pipeline(basis, model), X, y, cv=3).mean() > 0.9


def test_bases_follow_their_formulas():
    X = np.array([[0.0, 1.0], [2.0, 3.0]])
    bumps = blc.basis.GaussianBasis([[0, 0]], width=2).fit_transform(X)
    np.testing.assert_allclose(bumps[:, 0], np.exp(-np.array([1, 13]) / 8))
    steps = blc.basis.SigmoidalBasis([1.0], width=0.5).fit_transform(X)
    np.testing.assert_allclose(steps, 1 / (1 + np.exp(-2 * (X - 1))))


def test_grid_search_prefers_the_sound_setting():
    X, y = tables.simulated(300, classes=3)
    search = GridSearchCV(
        blc.BayesianLogisticRegression(), {"prior_scale": [1e-3, 1.0]}, scoring="neg_log_loss"
    )
    assert search.fit(X, y).best_params_ == {"prior_scale": 1.0}
    binned = make_pipeline(
        KBinsDiscretizer(3, encode="ordinal", strategy="kmeans"), blc.NaiveBayes()
    )
    search = GridSearchCV(binned, {"naivebayes__alpha": [1.0, 1e6]}, scoring="neg_log_loss")
    assert search.fit(X, y).best_params_ == {"naivebayes__alpha": 1.0}
