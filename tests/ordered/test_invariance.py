"""Fits that must agree: two classes and binary, mirrors, weights, containers and baselines."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import bayes_linclass as blc
from tests.grouped.cases import assert_agree, everything
from tests.ordered import cases
from tests.ordered.cases import GROUPED, NOISE, ORDER, PLAIN, by_ml, fit, simulated

pytestmark = pytest.mark.filterwarnings(cases.IGNORE_APPROXIMATION)

KINDS = {
    "laplace": blc.BayesianLogisticRegression(method="laplace"),
    "ml": blc.LogisticRegression(),
}
EACH_KIND = pytest.mark.parametrize("model", KINDS.values(), ids=KINDS)


def moments(model):
    return model.summary().to_numpy()[:, :2].T


def score(model):
    return model.log_evidence_ if hasattr(model, "loo") else model.log_likelihood_


def assert_same(found, expected, rows, within=1e-6):
    assert_allclose(moments(found), moments(expected), atol=within)
    assert score(found) == pytest.approx(score(expected), abs=within)
    assert_allclose(found.predict_proba(rows), expected.predict_proba(rows), atol=within)


def two_classes():
    data = simulated()
    return data.assign(y=np.where(data["y"].isin(ORDER[:2]), "low", "high"))


@EACH_KIND
@pytest.mark.parametrize("link", NOISE)
def test_two_ordered_classes_are_the_binary_model(link, model):
    """The cloglog link is not symmetric, so its binary model is that of the lower class."""
    data, options = two_classes(), {"model": model, "link": link, "weights": "w"}
    event, sign = ("low", -1) if link == "cloglog" else ("high", 1)
    ordered = fit(f"{PLAIN} + offset(z)", data, order=["low", "high"], **options)
    binary = fit(f"{PLAIN} + offset({sign} * z)", data, order=None, event=event, **options)
    assert list(ordered.summary().index) == ["low|high", "x", "arm[T.b]"]
    assert_allclose(moments(ordered)[0] * [-sign, sign, sign], moments(binary)[0], atol=1e-6)
    assert score(ordered) == pytest.approx(score(binary), abs=1e-6)
    assert_allclose(ordered.predict_proba(data), binary.predict_proba(data), atol=1e-6)
    assert_allclose(ordered.decision_function(data) > 0, binary.predict(data) == "low")
    # Only under the logit link is the observed information the expected one.
    if link == "logit" or hasattr(ordered, "loo"):
        assert_allclose(moments(ordered)[1], moments(binary)[1], atol=1e-6)


def test_two_ordered_classes_with_groups_are_the_binary_model():
    data = two_classes()
    ordered = fit(GROUPED, data, order=["low", "high"], method="laplace")
    binary = fit(GROUPED, data, order=None, event="high", method="laplace")
    found = everything(ordered)
    found.loc[0, "mean"] *= -1
    assert_agree(found, everything(binary), 1e-3)
    assert ordered.log_evidence_ == pytest.approx(binary.log_evidence_, abs=1e-4)
    for new in (False, True):
        chances = (m.predict_proba(data, new_groups=new) for m in (ordered, binary))
        assert_allclose(*chances, atol=1e-4)


@EACH_KIND
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_reversing_the_order_mirrors_the_fit(link, model):
    up, down = (fit(model=model, link=link, order=order) for order in (ORDER, ORDER[::-1]))
    assert list(down.summary().index[:3]) == ["fatal|severe", "severe|mild", "mild|none"]
    assert_allclose(moments(down)[:, [2, 1, 0, 3, 4]] * [[-1], [1]], moments(up), atol=1e-6)
    assert score(down) == pytest.approx(score(up), abs=1e-6)
    assert_allclose(down.predict_proba(simulated()), up.predict_proba(simulated()), atol=1e-7)


def test_reversing_the_order_mirrors_a_fit_with_groups():
    up, down = cases.shared(GROUPED, "laplace"), fit(GROUPED, method="laplace", order=ORDER[::-1])
    assert_allclose(moments(down)[:, [2, 1, 0, 3, 4]] * [[-1], [1]], moments(up), atol=1e-4)
    assert_allclose(down.group_summary(), up.group_summary(), atol=1e-3)
    assert_allclose(down.group_effects()["mean"], -up.group_effects()["mean"], atol=1e-4)


@EACH_KIND
@pytest.mark.parametrize("container", [sparse.csr_array, lambda X: da.from_array(X, (70, -1))])
def test_sparse_and_dask_matrices_give_the_dense_fit(container, model):
    data = simulated().sort_values("y")
    X, y = (
        np.column_stack([data["x"].clip(lower=3) - 3, data["arm"] == "b"]),
        data["y"].to_numpy(str),
    )
    found, expected = (
        type(model)(**model.get_params() | {"order": ORDER}).fit(each, y)
        for each in (container(X), X)
    )
    assert_same(found, expected, X)


@EACH_KIND
def test_a_dask_frame_whose_parts_lack_classes_keeps_its_categorical_order(model):
    data = simulated().sort_values("y", ignore_index=True)
    data["y"] = pd.Categorical(data["y"], ORDER, ordered=True)
    found = fit(PLAIN, dd.from_pandas(data, 4), model=model, order=True)
    assert_same(found, fit(model=model), data)


@given(
    labels=st.permutations([-2, 0, 1, 30]),
    shift=st.floats(-1e4, 1e4),
    scale=st.floats(1e-3, 1e3),
    link=st.sampled_from(list(NOISE)),
)
def test_the_names_of_classes_and_the_units_of_columns_do_not_matter(labels, shift, scale, link):
    data, expected = simulated(), cases.shared(PLAIN, "laplace", link)
    other = data.assign(
        x=(data["x"] + shift) * scale, y=data["y"].map(dict(zip(ORDER, labels, strict=True)))
    )
    found = fit(PLAIN, other, order=labels, method="laplace", link=link)
    assert list(found.classes_) == sorted(labels)
    assert found.log_evidence_ == pytest.approx(expected.log_evidence_, abs=1e-6)
    chances = found.predict_proba(other)[:, np.argsort(np.argsort(labels))]
    assert_allclose(chances, expected.predict_proba(data)[:, cases.RANKED], atol=1e-6)


@EACH_KIND
def test_a_reference_expresses_the_same_softmax_against_another_class(model):
    first, other = (fit(model=model, order=None, reference=name) for name in (None, "none"))
    assert score(other) == pytest.approx(score(first), abs=1e-6)
    assert_allclose(other.predict_proba(simulated()), first.predict_proba(simulated()), atol=1e-6)
    assert other.summary().columns.name == "against y = none"
    old, new = first.summary().iloc[:, 0], other.summary().iloc[:, 0]
    for term in ("Intercept", "x", "arm[T.b]"):
        for label in ("fatal", "mild", "severe"):
            expected = old.get(f"{label}: {term}", 0.0) - old[f"none: {term}"]
            assert new[f"{label}: {term}"] == pytest.approx(expected, abs=1e-6)
    assert_allclose(other.coef_ - other.coef_[0], first.coef_ - first.coef_[0], atol=1e-6)
    assert_allclose(other.summary().loc["fatal: x"].iloc[1], first.summary().loc["none: x"].iloc[1])


def test_a_reference_changes_no_prediction_with_groups():
    data = simulated().query("y != 'mild'")
    first, other = (
        fit("y ~ x + (1 | g)", data, order=None, reference=name, method="laplace")
        for name in (None, "severe")
    )
    assert other.log_evidence_ == pytest.approx(first.log_evidence_, abs=1e-4)
    assert_allclose(other.group_summary(), first.group_summary(), atol=1e-3)
    old, new = (model.group_effects()["mean"].unstack() for model in (first, other))
    assert_allclose(new["fatal: Intercept"], -old["severe: Intercept"], atol=1e-4)
    for unseen in (False, True):
        chances = (m.predict_proba(data, new_groups=unseen) for m in (first, other))
        assert_allclose(*chances, atol=0.005)


def test_with_two_classes_the_reference_is_the_class_that_is_not_the_event():
    data = two_classes()
    found, expected = (
        by_ml(PLAIN, data, order=None, **o) for o in ({"reference": "low"}, {"event": "high"})
    )
    assert_same(found, expected, data)


@pytest.mark.parametrize("solver", ["gradient", "sequential"])
def test_the_other_solvers_follow_a_reference(solver):
    data, options = simulated(), {"order": None, "reference": "severe"}
    assert_same(by_ml(solver=solver, **options), by_ml(**options), data, 1e-5)
