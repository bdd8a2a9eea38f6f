"""Fits of awkward tables against exact posteriors, and simulation-based calibration."""

import numpy as np
import pandas as pd
import pytest

import bayes_linclass as blc
from bayes_linclass.regression.sampling import collapsed, level_rule
from benchmarks import calibration, group_honesty, honesty
from tests.grouped import cases


def assert_honest(numbers, methods=honesty.METHODS[:2]):
    counts = honesty.tally(group_honesty.outcomes(numbers, methods))
    faults = [
        "wrong, called good",
        "far off, no warning",
        "wrong, kept by auto",
        "wrong, kept by chains",
    ]
    assert counts["problems"] == len(numbers) and [counts[fault] for fault in faults] == [0] * 4


@pytest.mark.slow
def test_no_wrong_fit_is_vouched_for():
    assert_honest([0, 1, 26])
    assert_honest([0], honesty.METHODS)


@pytest.mark.slow
def test_nor_on_any_kind_of_problem_or_link():
    # With those above, each kind once or more, and each link on two kinds or more.
    assert_honest([3, 6, 12, 13, 15, 16, 23])


@pytest.mark.slow
@pytest.mark.parametrize("number", [449, 473])
def test_a_large_sd_keeps_the_tails_of_levels_with_one_class(number):
    _, link, data = group_honesty.problem(number)
    model = cases.fit("y ~ x + (1 | g)", data, "importance", link=link)
    exact = dict(zip(["mean", "sd"], group_honesty.exact(data, link), strict=True))
    cases.assert_agree(pd.concat([model.summary(), model.group_summary()]), exact, 0.04)


@pytest.mark.slow
def test_the_ranks_of_the_default_fit_are_uniform():
    assert calibration.uniformity(calibration.STUDIES['groups, "auto"'], 150) > calibration.LEVEL


def test_laplace_is_not_called_good_by_ep_alone_with_several_sds():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(12, size=(6_000, 2)), columns=["g", "site"])
    data["y"] = 0.3 * np.sin(data["g"]) + 0.3 * np.cos(data["site"]) + rng.logistic(size=6_000) > 0
    one, two = (cases.fit(f"y ~ (1 | g){more}", data, "laplace") for more in ("", " + (1 | site)"))
    assert max(one.laplace_error().max(), two.laplace_error().max()) < 0.1
    assert "looks good" in one.describe() and "no proof" in " ".join(two.describe().split())


def test_a_failure_of_the_quadrature_is_named(monkeypatch):
    monkeypatch.setattr(collapsed, "level_rules", lambda size: level_rule.level_rules(size)[:1])
    data = group_honesty.problem(6)[2]
    with pytest.warns(blc.ConvergenceWarning, match="summing out the groups errs"):
        cases.fit("y ~ x + (1 | g)", data, "importance")


def test_there_is_no_one_distance_to_the_boundary():
    with pytest.raises(ValueError, match="each group has its own boundary"):
        cases.shared(cases.SLOPES).signed_distance(cases.simulated())


@pytest.mark.parametrize("seed", range(3))
def test_three_levels_that_are_alike_keep_the_long_tail_of_their_sd(seed):
    events = np.array([30_015, 29_873, 30_021])
    data = pd.DataFrame({"k": events, "f": 100_000 - events, "g": range(3)})
    model = blc.fit("cbind(k, f) ~ 1 + (1 | g)", data, random_state=seed)
    assert "confirmed" not in model.diagnostics_
    # By quadrature, in benchmarks/few_levels.py.
    assert model.summary()["sd"].item() == pytest.approx(0.040, rel=0.06)


@pytest.mark.slow
def test_no_fit_of_few_levels_with_large_counts_has_a_wrong_sd():
    found = group_honesty.outcomes_of_counts(range(12), ["auto"])
    assert found.loc[found["method"] == "auto", ["mean_error", "sd_error"]].max().max() < 0.1
