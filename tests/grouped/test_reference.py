"""Published tables, against long runs of NUTS outside this package."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from benchmarks.tables import GROUPED
from tests.grouped import cases
from tests.grouped.cases import assert_agree
from tests.tables import reference

NAMES = [*GROUPED, "contraception_slopes"]


def assert_matches_the_reference(model, name, chances_within=0.01):
    case, summary, variation = reference(name), model.summary(), model.group_summary()
    assert model.method_ != "nuts" and model.diagnostics_.get("confirmed", True)
    assert list(summary.index) == case["coefficients"]
    assert_agree(summary, case["nuts"], 0.1)
    for end in ("lower", "upper"):
        assert (np.abs(summary[end] - case["nuts"][end]) < 0.35 * summary["sd"]).all()
    for group, expected in case["groups"].items():
        terms = expected["terms"]
        assert_agree(variation.loc[[f"sd({t} | {group})" for t in terms]], expected["sd"], 0.1)
        if "correlation" in expected:
            row = f"cor({', '.join(terms)} | {group})"
            assert_agree(variation.loc[[row]], expected["correlation"], 0.1)
        rows = [(level, term) for level in expected["levels"] for term in terms]
        assert_agree(model.group_effects(group).loc[rows], expected["effects"], 0.15)
    rows = cases.table(name).iloc[case["rows_predicted"]]
    assert_allclose(model.predict_proba(rows)[:, 1], case["probability"], atol=chances_within)


@pytest.mark.filterwarnings("error::bayes_linclass.ApproximationWarning")
@pytest.mark.parametrize("name", NAMES)
def test_the_default_fit_matches_the_reference_without_nuts(name):
    assert_matches_the_reference(cases.published(name), name)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::bayes_linclass.ApproximationWarning")
@pytest.mark.parametrize("seed", range(1, 3))
@pytest.mark.parametrize("name", NAMES)
def test_the_default_fit_matches_the_reference_under_other_seeds(name, seed):
    model = blc.fit(reference(name)["formula"], cases.table(name), random_state=seed)
    assert_matches_the_reference(model, name)


@pytest.mark.parametrize(("name", "group"), [("respiratory", "patient"), ("guimmun", "mom")])
def test_nested_laplace_warns_where_it_is_poor(name, group):
    case = reference(name)
    with pytest.warns(blc.ApproximationWarning, match="poor"):
        model = cases.fit(case["formula"], cases.table(name), "laplace")
    row, expected = f"sd(Intercept | {group})", case["groups"][group]["sd"]
    error = abs(model.group_summary().loc[row, "mean"] - expected["mean"][0]) / expected["sd"][0]
    assert error > 0.35
    errors = np.abs(model.summary()["mean"] - case["nuts"]["mean"]) / case["nuts"]["sd"]
    assert model.laplace_error()[errors.index].max() == pytest.approx(errors.max(), rel=0.3)
    assert "poor" in model.describe()


@pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
def test_importance_sampling_calls_nested_laplace_poor_and_names_a_cure():
    check = cases.published("respiratory", "laplace").validate("importance")
    assert check.verdict == "poor" and "method='importance'" in check.reasons[-1]
    assert_agree(
        check.table[:5][["reference_mean", "reference_sd"]].set_axis(["mean", "sd"], axis=1),
        reference("respiratory")["nuts"],
        0.15,
    )


@pytest.mark.slow
def test_importance_sampling_calls_the_default_fit_good_in_every_parameter():
    model = cases.published("respiratory")
    check, patients = model.validate("importance"), cases.table("respiratory")["patient"]
    assert check.verdict == "good"
    effects = [f"Intercept | patient = {level}" for level in sorted(set(patients))]
    leading = [*reference("respiratory")["coefficients"], "sd(Intercept | patient)"]
    assert list(check.table.index) == leading + effects
    assert_allclose(check.table[["mean", "sd", "lower", "upper"]], cases.everything(model))
    assert len(check.probabilities) == len(patients)
