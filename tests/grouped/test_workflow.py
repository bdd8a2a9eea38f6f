"""Leaving out, comparing and checking a model with groups, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_val_score

import bayes_linclass as blc
from tests.grouped import cases
from tests.grouped.cases import CROSSED, FORMS, SLOPES, fit, simulated

# The default prior follows the columns, so it would change with the rows that are left out.
FIXED = blc.GaussianPrior(cov=4.0)
SMALL = simulated(96, 8)


@pytest.fixture(scope="module")
def small():
    return {method: fit(CROSSED, SMALL, method, prior=FIXED) for method in FORMS}


def refitted(left_out, formula=CROSSED, data=SMALL, method="ep"):
    return fit(formula, data[~left_out], method, prior=FIXED).predict_proba(data[left_out])


def test_leaving_out_a_level_of_the_smaller_factor_agrees_with_refitting(small):
    group = "site"
    expected = np.empty((len(SMALL), 2))
    for level in set(SMALL[group]):
        expected[SMALL[group] == level] = refitted(SMALL[group] == level)
    logs = pd.Series(np.log(expected[SMALL.index, (SMALL["y"] == "yes") * 1]))
    for model in small.values():
        loo = model.loo(groups=group)
        # One site of the four accounts for most of their sd, and may rightly be flagged.
        sound = ~loo.flagged
        assert sound.mean() >= 0.75
        assert_allclose(loo.probabilities[sound], expected[sound], atol=0.03)
        assert loo.pointwise[sound].sum() == pytest.approx(logs[sound].sum(), abs=0.7)
        sums = pd.Series(loo.pointwise).groupby(SMALL[group]).sum()
        assert loo.elpd == pytest.approx(sums.sum())
        assert loo.se == pytest.approx(sums.std() * np.sqrt(len(sums)))
        assert f"Leave one {group} out" in str(loo)


def test_small_groups_are_not_flagged():
    assert cases.published("respiratory").loo().flagged.mean() < 0.02


def test_a_comparison_prefers_groups_where_they_matter():
    grouped = cases.published("respiratory")
    plain = fit("outcome ~ treat + sex + age + baseline", cases.table("respiratory"))
    table = blc.compare({"plain": plain, "grouped": grouped})
    assert list(table.index) == ["grouped", "plain"]
    assert table.loc["plain", "elpd_diff"] < -3 * table.loc["plain", "se_diff"] < 0
    assert table.loc["grouped", "elpd"] == grouped.loo().elpd
    factor = plain.log_evidence_ - grouped.log_evidence_
    assert table.loc["plain", "log_bayes_factor"] == pytest.approx(factor) and factor < -20


def test_the_evidence_prefers_no_groups_where_they_are_noise():
    data = simulated().assign(noise=lambda d: d.groupby("y").cumcount() % 10)
    assert fit("y ~ x + (1 | noise)", data).log_evidence_ < fit("y ~ x", data).log_evidence_ - 1


def test_cross_validation_by_group_predicts_each_fold_as_unseen():
    formula, X, y = "y ~ x + (1 | g)", SMALL[["x", "g"]], SMALL["y"]
    options = {"groups": X["g"], "cv": GroupKFold(3), "scoring": "neg_log_loss"}
    found = cross_val_score(fit(formula, SMALL), X, y, error_score="raise", **options)
    expected = [
        -log_loss(y[b], fit(formula, SMALL.loc[a]).predict_proba(X.loc[b, ["x"]], new_groups=True))
        for a, b in GroupKFold(3).split(X, y, X["g"])
    ]
    assert_allclose(found, expected, rtol=1e-6)


def test_a_predictive_check_exposes_missing_groups_and_passes_once_they_are_added():
    data = simulated(600)
    plain, grouped = (
        fit(formula, data).posterior_predictive_check(by="g").loc["g"]
        for formula in ("y ~ x", SLOPES)
    )
    assert (plain["p_value"] < 0.02).sum() >= 3 and grouped["p_value"].min() > 0.2
    assert list(grouped["observed"]) == list((data["y"] == "yes").groupby(data["g"]).sum())


def test_a_seed_fixes_the_sample_and_another_changes_it():
    first, again, other = (
        fit("y ~ x + (1 | g)", SMALL, "importance", random_state=seed) for seed in (1, 1, 2)
    )
    assert cases.everything(first).equals(cases.everything(again))
    assert first.log_evidence_ == again.log_evidence_ != other.log_evidence_


def test_a_fit_that_is_cut_short_warns():
    with pytest.warns(blc.ConvergenceWarning, match="max_iter"):
        model = fit("y ~ x + (1 | g)", SMALL, max_iter=1)
    assert not model.diagnostics_["converged"]


def test_partial_fit_is_refused_and_changes_nothing():
    model = fit("y ~ x + (1 | g)", SMALL)
    before = model.predict_proba(SMALL)
    with pytest.raises(ValueError, match="partial_fit cannot update group-level terms"):
        model.partial_fit(SMALL)
    assert np.array_equal(model.predict_proba(SMALL), before)


def test_ep_is_refused_for_three_classes():
    with pytest.raises(ValueError, match="Only binary.*method='importance'"):
        fit("y ~ x + (1 | g)", simulated(classes=3))


def test_too_many_correlations_are_refused_with_a_cure(rng):
    data = simulated().assign(**{f"v{k}": rng.standard_normal(180) for k in range(9)})
    slopes = " + ".join(f"v{k}" for k in range(9))
    with pytest.raises(ValueError, match=r"Too many group-level sds and correlations: 55.*\|\|"):
        fit(f"y ~ {slopes} + (1 + {slopes} | g)", data)


def test_too_many_effects_outside_the_largest_factor_are_refused(rng):
    data = pd.DataFrame({name: rng.permutation(24_000) % 6_000 for name in "ab"})
    with pytest.raises(ValueError, match="Too many .*largest factor"):
        fit("y ~ 1 + (1 | a) + (1 | b)", data.assign(y=rng.integers(2, size=len(data))))


def test_a_check_against_draws_is_refused_for_too_many_levels(monkeypatch):
    monkeypatch.setattr("bayes_linclass._limits.LEVEL_EFFECTS", 10)
    for against in ("importance", "nuts"):
        with pytest.raises(ValueError, match="Too many level effects to draw: 16"):
            cases.shared(CROSSED).validate(against)


@pytest.mark.parametrize(
    ("formula", "question", "message"),
    [
        (CROSSED, lambda m: m.group_effects(), "Name one of.*'g'.*'site'"),
        (CROSSED, lambda m: m.group_effects("sites"), "not 'sites'.*'site'"),
        (CROSSED, lambda m: m.loo(groups="x"), "groupings.*not 'x'"),
        (CROSSED, lambda m: m.loo(groups=np.arange(3)), "Name one of"),
        ("y ~ x", lambda m: m.group_summary(), "needs a model with group-level terms"),
        ("y ~ x", lambda m: m.group_effects(), "needs a model with group-level terms"),
        ("y ~ x", lambda m: m.loo(groups="g"), "needs a model with group-level terms"),
    ],
)
def test_a_question_about_a_grouping_that_is_not_there_is_refused(formula, question, message):
    with pytest.raises(ValueError, match=message):
        question(cases.shared(formula))


def test_leaving_out_a_third_of_the_rows_agrees_with_refitting():
    data = simulated(112, 8, seed=3)
    data["site"] = data.index % 3
    loo = fit(CROSSED, data, prior=FIXED).loo(groups="site")
    for level in range(3):
        left_out = data["site"] == level
        assert_allclose(loo.probabilities[left_out], refitted(left_out, data=data), atol=0.015)


@pytest.mark.parametrize("name", ["mean", "term"])
def test_a_grouping_may_be_named_like_a_part_of_its_table(name):
    model = fit(f"y ~ x + (1 | {name})", SMALL.rename(columns={"g": name}))
    assert len(set(model.group_effects().index.names)) == 2
    assert len(blc.plot.group_effects(model).get_yticklabels()) == 8
