"""Averages over a census, subgroup tables, and what a manuscript shows of them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from tests.questions import cases
from tests.questions.cases import DATA, DRUG, IN_MEN, PLACEBO

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")


def test_poststratification_is_the_weighted_mean_of_the_cells_draws():
    model, census = cases.model("grouped"), cases.trial(60, seed=3).drop(columns="y")
    census = census.assign(site=census["site"] + 3, people=np.arange(60) ** 2 + 0.5)
    draws = model.probability_draws(census, 40_000, random_state=0)[..., 1]
    shares = pd.get_dummies(census["ward"]).mul(census["people"], axis=0)
    table = model.average(census, weights="people", by="ward")
    cases.assert_summarises(table, draws @ (shares / shares.sum()).to_numpy(), 0.06)
    assert list(table.index) == ["east", "north", "west"] and "events" not in table


def test_at_least_sums_the_classes_in_each_draw():
    model = cases.model("ordered")
    each = model.average(as_draws=True)
    both = each["all rows → mid"] + each["all rows → high"]
    assert_allclose(model.average(at_least="mid", as_draws=True)["all rows"], both)
    assert "at least mid" in model.contrast(DRUG, PLACEBO, at_least="mid").columns.name
    with pytest.raises(ValueError, match="above the lowest"):
        model.average(at_least="low")


def test_subgroups_give_their_rows_events_and_the_chance_that_they_differ():
    model, counts = cases.model("ep"), pd.crosstab(DATA["sex"], DATA["y"])
    for X in (None, DATA):
        table = model.contrast(DRUG, PLACEBO, X, by="sex")
        assert (
            table[["rows", "events"]].to_numpy().tolist()
            == np.column_stack([counts.sum(axis=1), counts["yes"]]).tolist()
        )
    women, men = model.contrast(DRUG, PLACEBO, by="sex", as_draws=True).to_numpy().T
    assert_allclose(table["p_differs"], max(np.mean(men > women), np.mean(men < women)))


def test_effects_that_the_model_makes_equal_are_not_said_to_differ():
    model = blc.fit("y ~ rx + sex", DATA)
    with pytest.warns(blc.DataWarning, match="no finding"):
        table = model.contrast(DRUG, PLACEBO, by="sex", scale="odds_ratio")
    assert_allclose(table["p_differs"], 0.5)


def test_a_manuscript_gives_rows_events_and_the_kind_of_odds_ratio():
    model = cases.model("ep")
    table = blc.manuscript_table(
        {"a": model, "b": model.contrast(DRUG, PLACEBO, scale="odds_ratio")}
    )
    assert list(table) == [
        "a: Conditional odds ratio (95% CrI)",
        "b: Marginal odds ratio (95% CrI)",
    ]
    assert table.iloc[-2:, 0].to_dict() == {
        "Rows": "240",
        "Events": str((DATA["y"] == "yes").sum()),
    }


def test_a_hypothesis_as_an_odds_ratio_is_that_of_the_refitted_reference():
    table = blc.manuscript_table(
        cases.model("laplace").hypothesis(f"{IN_MEN} < 0.2"), odds_ratios=True
    )
    men_first = DATA.assign(sex=pd.Categorical(DATA["sex"], ["m", "f"]))
    peer = blc.fit(cases.FORMULA, men_first, model=blc.LogisticRegression()).summary(
        odds_ratios=True
    )
    figures = [
        float(each)
        for each in table.iloc[0, 0].replace("(", "").replace(")", "").replace("to", "").split()
    ]
    assert_allclose(figures, peer.loc["rx[T.drug]"].filter(like="odds_ratio"), atol=0.05)


def test_labels_read_as_they_were_written():
    rows = DATA.assign(y=(DATA["y"] == "yes") * 1.0, site=DATA["site"] % 3 * 1.0)
    model = blc.fit("y ~ C(site) * age", rows)
    tables = model.contrast({"site": 2}, {"site": 1.0}), model.average(by="site"), model
    shown = [
        model.describe(),
        *model.predict_table(rows),
        *(str(blc.manuscript_table(each).index) for each in tables),
    ]
    assert not [
        text for text in shown if any(each in text for each in ("= 1.0", "_1.0", ": 2.0", "vs 1.0"))
    ]
    assert "p_1" in shown
    found = model.contrast({"age": rows["age"] + 1}, {"age": lambda age: age})
    assert list(found["change"]) == ["as given vs as changed"]


def test_a_subgroup_with_few_events_does_not_hide_a_difference():
    cells = pd.DataFrame(
        {"g": list("aabbcc"), "rx": [0, 1] * 3, "k": [400, 170, 1200, 1080, 40, 8]}
    )
    model = blc.fit("cbind(k, 2000 - k) ~ rx * g", cells)
    table = model.contrast({"rx": 1}, {"rx": 0}, by="g", scale="ratio")
    assert table["p_differs"].min() > 0.99 and "over 6 rows" in table.columns.name
    assert table[["rows", "events"]].to_numpy().tolist() == [[4000, 570], [4000, 2280], [4000, 48]]


def test_a_hypothesis_has_one_odds_ratio_whichever_way_it_is_written():
    found = cases.model("laplace").hypothesis(["age > log(1.1)", "0 < age"])
    assert blc.manuscript_table(found, odds_ratios=True).iloc[:, 0].nunique() == 1


def test_joined_tables_keep_their_labels():
    model = cases.model("ordered")
    table = blc.manuscript_table(
        pd.concat([model.average(at_least=each) for each in ("mid", "high")])
    )
    assert list(table.index) == ["all rows → at least mid", "all rows → at least high"]
    model = blc.fit("y ~ rx * k", DATA.assign(k=DATA["site"] % 2))
    table = blc.manuscript_table(
        pd.concat([model.contrast(DRUG, PLACEBO, by=by) for by in (None, "k")])
    )
    assert table.index[-1].endswith("k = 1") and list(table.iloc[0, 1:]) == [""] * 3
