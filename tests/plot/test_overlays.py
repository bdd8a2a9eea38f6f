"""ROC and calibration curves, and the other figures that several models can share."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from tests.plot.cases import QUIET, SMALL, entries, fitted, look, series
from tests.tables import simulated

pytestmark = pytest.mark.filterwarnings(*QUIET)
X, Y = simulated(d=2)


@pytest.mark.parametrize(("label", "classes"), [("y", ["yes"]), ("grade", ["high", "low", "mid"])])
def test_the_area_under_each_roc_curve_is_that_of_the_performance_table(label, classes):
    model = fitted(f"{label} ~ age + sex")
    ax, areas = blc.plot.roc(model), model.performance()["estimate"].filter(like="auc")
    for name, line, text, auc in zip(
        classes, series(ax), entries(ax), areas[-len(classes) :], strict=True
    ):
        assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(auc)
        assert text == f"{name} (AUC {auc:.3f})"
    assert "leave-one-out" in ax.get_legend().get_title().get_text() and ax.get_aspect() == 1


@pytest.mark.parametrize(
    "estimator", [blc.LogisticRegression(), blc.GaussianClassifier(method="ml")]
)
def test_a_roc_curve_needs_a_posterior(estimator):
    with pytest.raises(ValueError, match="posterior"):
        blc.plot.roc(estimator.fit(X, Y))


@pytest.mark.parametrize(
    ("figure", "results"),
    [
        (blc.plot.roc, lambda: [fitted(), fitted(SMALL).loo()]),
        (blc.plot.calibration, lambda: [fitted().calibration(), fitted(SMALL).calibration()]),
        (
            blc.plot.convergence,
            lambda: [blc.LogisticRegression(keep_path=True).fit(x, Y) for x in (X[:, :1], X)],
        ),
    ],
)
def test_successive_calls_draw_what_one_call_does(figure, results, ax):
    first, second = results()
    together = figure({"model 1": first, "model 2": second})
    figure(first, ax=ax)
    ax.axhline(0.5, color="#777777", label="mine")
    figure(second, ax=ax)
    assert entries(ax) == ["mine", *entries(together)] and len(ax.lines) == len(together.lines) + 1
    for ours, theirs in zip(series(ax), series(together), strict=True):
        assert_allclose(ours.get_xydata(), theirs.get_xydata())
    one, other = look(series(ax)[0]), look(series(ax)[-1])
    assert one[0] != other[0] and one[1] != other[1]


def test_a_name_that_comes_again_is_told_apart(ax):
    for _ in range(2):
        blc.plot.calibration({"a": fitted().calibration()}, ax=ax)
    assert entries(ax) == ["a: yes", "a (2): yes"]


@pytest.mark.parametrize("common", [False, True])
def test_calibration_covers_the_range_of_extreme_probabilities(common):
    values = np.array([[0.002, 0.0, 0.0, 0.006], [0.03, 0.04, 0.015, 0.05]])
    values = 1 - values if common else values
    bins = pd.DataFrame(values, columns=["predicted", "observed", "lower", "upper"])
    ax = blc.plot.calibration(bins.assign(**{"class": "yes"}))
    for low, high in (ax.get_xlim(), ax.get_ylim()):
        assert low < values.min() and values.max() < high < low + 0.06


def test_each_model_has_a_boundary_of_its_own_colour_over_one_set_of_points(ax):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y})
    models = [
        blc.fit("y ~ a + b", frame, method="laplace"),
        blc.fit("y ~ b + I(a**2) + a", frame, method="laplace"),
    ]
    for model in models:
        blc.plot.decision_regions(model, frame, ax=ax)
    boundaries = [each for each in ax.collections if hasattr(each, "levels")]
    keys = ax.get_legend().legend_handles
    for model, boundary, key in zip(models, boundaries, keys, strict=False):
        points = pd.DataFrame(boundary.get_paths()[0].vertices, columns=["a", "b"])
        assert_allclose(model.predict_proba(points), 0.5, atol=0.003)
        assert boundary.colors == key.get_color()
    assert entries(ax) == ["model 1", "model 2", "0", "1"] and len(ax.collections) == 4
    assert keys[0].get_color() != keys[1].get_color() and not ax.texts


def test_each_model_gives_its_distance_to_one_point():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y})
    other = blc.fit("y ~ b + a", frame, model=blc.LeastSquaresClassifier())
    models = {"logistic": blc.fit("y ~ a + b", frame, method="laplace"), "squares": other}
    ax = blc.plot.discriminant_geometry(models, frame, point=[1, 2])
    for name, model in models.items():
        distance = model.signed_distance({"a": 1, "b": 2})[0]
        assert f"{name}: y(x) / ‖w‖ = {distance:.3g}" in entries(ax)
