"""Leave-one-out against refits, and the scores that are made from it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn import metrics

import bayes_linclass as blc
from tests.contract import by_hand
from tests.contract.kinds import bayesian, over

# A refit is not exact, and a prior that follows the columns' spread moves with the rows.
# It moves most in a wide table, where loo() flags every row.
ROW, FLAGGED_ROW, GROUP = 0.03, 0.1, 0.05


def refitted(kind, left_out):
    """loo() is of the true posterior, which Laplace's method may miss."""
    changes = {"method": "auto"} if kind.params.get("method") == "laplace" else {}
    return kind.fit(kind.data[~left_out], **changes).predict_proba(kind.data[left_out])


@over(bayesian, heavy=True)
def test_leaving_out_a_row_is_a_refit(kind):
    loo = kind.model.loo()
    moved = abs(loo.probabilities - kind.model.predict_proba(kind.data)).max(axis=1)
    within = np.where(loo.flagged, FLAGGED_ROW, ROW)
    furthest = (moved / within).argmax()
    assert moved[furthest] > within[furthest]
    for row in [furthest] if kind.slow else [furthest, 0]:
        expected = refitted(kind, kind.data.index == row)
        assert_allclose(loo.probabilities[[row]], expected, atol=within[row])


@pytest.mark.filterwarnings("ignore:No label of")
@over(lambda kind: kind.groups, heavy=True)
def test_leaving_out_a_group_is_a_refit(kind):
    loo, members = kind.model.loo(groups="g"), (kind.data["g"] == "g1").to_numpy()
    expected = refitted(kind, members)
    assert abs(kind.model.loo().probabilities[members] - expected).max() > GROUP
    assert_allclose(loo.probabilities[members], expected, atol=GROUP)
    assert loo.elpd == pytest.approx(loo.pointwise.sum())
    sums = pd.Series(loo.pointwise - loo.pointwise.mean()).groupby(kind.data["g"]).sum()
    assert loo.se == pytest.approx(sums.std() * np.sqrt(len(sums)))


@over(bayesian, heavy=True)
def test_the_elpd_is_the_sum_over_the_rows(kind):
    loo = kind.model.loo()
    assert loo.index.equals(kind.data.index)
    assert kind.wide or loo.flagged.mean() < 0.03
    assert loo.elpd == pytest.approx(loo.pointwise.sum())
    assert loo.se == pytest.approx(loo.pointwise.std(ddof=1) * np.sqrt(len(kind.data)))
    # Several trials in a row share the coefficients, so they are not independent.
    single = by_hand.tallies(kind).sum(axis=1) == 1
    expected = by_hand.log_likelihood(kind, loo.probabilities)
    assert_allclose(loo.pointwise[single], expected[single], atol=1e-3)


def trials(kind):
    """The class of each trial, as its place in `classes_`, and its left-out probabilities."""
    seen = by_hand.tallies(kind)
    rows, classes = (np.repeat(each.ravel(), seen.ravel()) for each in np.indices(seen.shape))
    return classes, kind.model.loo().probabilities[rows]


@over(bayesian, heavy=True)
def test_calibration_is_of_the_left_out_probabilities(kind):
    (y, p), found = trials(kind), kind.model.calibration(1)
    assert found.log_loss == pytest.approx(metrics.log_loss(y, p))
    labels, places = by_hand.reported(kind)
    assert list(found.curve["class"]) == labels
    assert_allclose(found.curve["predicted"], p.mean(axis=0)[places])
    assert_allclose(found.curve["observed"], (np.bincount(y) / len(y))[places])


@pytest.mark.filterwarnings("ignore::bayes_linclass.SeparationWarning")
@over(bayesian, heavy=True)
def test_performance_is_of_the_left_out_probabilities(kind):
    (y, p), table = trials(kind), kind.model.performance()
    found, binary = table["estimate"], p.shape[1] == 2
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, p))
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(y, p[:, 1] if binary else p))
    # Our AUC leaves out a row's repeats with it. A wide model would know the row from them.
    if not kind.wide:
        plain = metrics.roc_auc_score(y, p[:, 1] if binary else p, multi_class="ovr")
        # Leaving a row out moves it against its own class, which our AUC allows for.
        assert plain - 0.02 < found["auc"] < plain + 0.1
    if binary:
        k = by_hand.reported(kind)[1][0]
        shifted = special.expit(special.logit(p[:, k]) + found["calibration_intercept"])
        assert shifted.sum() == pytest.approx((y == k).sum())
    scores = table.loc[["auc", "log_loss", "brier"]]
    assert scores["estimate"].between(scores["lower"], scores["upper"], "neither").all()


@over(bayesian, heavy=True)
def test_a_comparison_has_each_models_own_figures(kind):
    formula = kind.formula.split(" ~ ")[0] + " ~ o"
    models = {"own": kind.model, "noise": blc.fit(formula, kind.data, method="laplace")}
    table, loos = blc.compare(models), {name: model.loo() for name, model in models.items()}
    best, worst = sorted(loos, key=lambda name: -loos[name].elpd)
    assert list(table.index) == [best, worst]
    assert table.loc["own", "elpd"] == pytest.approx(loos["own"].elpd)
    gap = loos[worst].pointwise - loos[best].pointwise
    expected = [gap.sum(), gap.std(ddof=1) * np.sqrt(len(gap))]
    assert list(table.loc[worst, ["elpd_diff", "se_diff"]]) == pytest.approx(expected)
    # A generative model's evidence is of the features too, so it has no peer here.
    factor = models[worst].log_evidence_ - models[best].log_evidence_ if kind.regression else np.nan
    assert_allclose(table["log_bayes_factor"].diff().iloc[1], factor)
