"""Two ways to state one model give one posterior."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.grouped import cases
from tests.grouped.cases import FORMS, SLOPES, assert_agree, everything, fit, simulated

# In sd. Nested EP stops at a tolerance, and two samples each have their Monte Carlo error.
WITHIN = {"ep": 0.03, "importance": 0.2}


def assert_same(first, second):
    within = WITHIN[first.method_]
    assert_agree(everything(first), everything(second), within)
    assert first.log_evidence_ == pytest.approx(second.log_evidence_, abs=within)


def test_counts_are_their_rows():
    data = simulated().assign(x=lambda d: np.sign(d["x"]), y=lambda d: (d["y"] == "yes") * 1)
    counts = data.groupby(["x", "g"], as_index=False)["y"].agg(["sum", "size"])
    counts = counts.rename(columns={"sum": "events", "size": "trials"})
    assert_same(fit("cbind(events, trials - events) ~ x + (1 + x | g)", counts), fit(SLOPES, data))


def test_a_constant_offset_moves_only_the_intercept():
    data, plain = simulated().assign(o=3.0), cases.shared(SLOPES)
    moved, expected = fit(f"{SLOPES} + offset(o)", data), everything(plain)
    expected.loc[0, "mean"] -= 3
    assert_agree(everything(moved), expected, 0.03)
    assert_allclose(moved.predict_proba(data), plain.predict_proba(data), atol=0.003)


@pytest.mark.parametrize("method", FORMS)
def test_the_other_event_flips_coefficients_and_effects_but_not_the_variation(method):
    data, plain = simulated(), cases.shared(SLOPES, method)
    flipped, expected = fit(SLOPES, data, method, event="no"), everything(plain)
    expected.loc[~expected.index.isin([2, 3, 4]), "mean"] *= -1
    assert_agree(everything(flipped), expected, WITHIN[method])
    assert_allclose(flipped.predict_proba(data), plain.predict_proba(data), atol=WITHIN[method] / 7)


def test_the_event_of_an_asymmetric_link_is_the_class_that_it_names():
    data = simulated().assign(o=lambda d: d["z"] / 2)
    formula = "y ~ x + offset(o) + (1 | g)"
    named = fit(formula, data, link="cloglog", event="no")
    recoded = fit(formula, data.assign(y=data["y"] == "no"), link="cloglog")
    assert_same(named, recoded)
    assert_allclose(named.predict_proba(data), recoded.predict_proba(data)[:, ::-1], atol=0.003)


def test_effects_follow_their_levels_when_labels_sort_otherwise():
    data = simulated()
    numbers = {label: 100 - k for k, label in enumerate(sorted(set(data["g"])))}
    renamed = fit(SLOPES, data.assign(g=data["g"].map(numbers))).group_effects()
    expected = cases.shared(SLOPES).group_effects().rename(index=numbers, level=0)
    assert_agree(renamed.loc[expected.index], expected, 0.03)


@pytest.mark.parametrize(
    ("terms", "shift", "scale"),
    [("1 + x |", 0, -1e6), ("1 + x ||", 0, 1e-6), ("0 + x |", 0, 1e3)],
)
def test_the_units_of_a_slope_do_not_matter(terms, shift, scale):
    data, formula = simulated(), f"y ~ x + ({terms} g)"
    changed = data.assign(x=shift + scale * data["x"])
    plain, other = cases.shared(formula), fit(formula, changed)
    assert other.log_evidence_ == pytest.approx(plain.log_evidence_, abs=0.03)
    for new in (False, True):
        expected = plain.predict_proba(data, new_groups=new)
        assert_allclose(other.predict_proba(changed, new_groups=new), expected, atol=0.005)
    sd, effects = ["sd(x | g)"], (slice(None), "x")
    assert_agree(other.group_summary().loc[sd] * abs(scale), plain.group_summary().loc[sd], 0.05)
    found = other.group_effects().loc[effects, :] * [scale, abs(scale), 1, 1]
    assert_agree(found, plain.group_effects().loc[effects, :], 0.03)


def test_nesting_is_a_factor_and_an_interaction():
    data = simulated(levels=4)
    nested = fit("y ~ x + (1 | site/g)", data)
    assert_same(nested, fit("y ~ x + (1 | site) + (1 | site:g)", data))
    joined = data.assign(both=data["site"] + data["g"])
    assert_same(nested, fit("y ~ x + (1 | site) + (1 | both)", joined))
    assert nested.group_effects("site:g").index[0] == (("e", "g00"), "Intercept")


def test_a_double_bar_is_two_terms():
    assert_same(cases.shared("y ~ x + (1 + x || g)"), cases.shared("y ~ x + (1 | g) + (0 + x | g)"))


def test_no_class_of_three_is_special():
    data, formula = simulated(classes=3), "y ~ x + (1 | g)"
    plain = cases.shared(formula, "importance", 3)
    turned = fit(formula, data.replace({"y": {"zzz": "aaa"}}), "importance")
    assert_agree(turned.group_summary(), plain.group_summary(), 0.2)
    assert turned.log_evidence_ == pytest.approx(plain.log_evidence_, abs=0.15)
    rows = pd.concat([data.head(20), data.head(5).assign(g="unseen")])
    assert_allclose(turned.predict_proba(rows)[:, [1, 2, 0]], plain.predict_proba(rows), atol=0.03)
    against_zzz = turned.group_effects().xs("no: Intercept", level="term") * [-1, 1, 1, 1]
    assert_agree(against_zzz, plain.group_effects().xs("zzz: Intercept", level="term"), 0.2)
