"""Ratios, subgroups and the draws behind them, against sums written out by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import bayes_linclass as blc
from bayes_linclass.data.tables import other_columns
from bayes_linclass.workflow.effects import averaging
from tests.questions import cases
from tests.questions.cases import DATA, DRUG, FORMULA, PLACEBO
from tests.wide import cases as wide

SCALES = ["difference", "ratio", "odds_ratio"]
FIGURES = ["mean", "sd", "lower", "upper"]


def coefficients(model):
    """The draws that every question shares, by the public route."""
    return model.hypothesis([f"`{n}` > 0" for n in model.summary().index], as_draws=True).to_numpy()


@pytest.mark.slow
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("kind", ["ep", "ridge", "ordered", "softmax", "grouped", "gaussian"])
def test_a_contrast_by_subgroup_is_of_the_two_averages_draw_by_draw(kind, scale):
    model = cases.model(kind)
    draws = model._fit.representatives()
    expected = []
    for _, rows in DATA.groupby("sex"):
        sides = (cases.chances(kind, draws, rows.assign(**s)).mean(axis=1) for s in (DRUG, PLACEBO))
        expected.append(cases.compared(*sides, scale))
    expected = np.hstack(expected)
    found = model.contrast(DRUG, PLACEBO, scale=scale, by="sex", as_draws=True)
    assert_allclose(found, expected, rtol=1e-6, atol=1e-10)
    table = model.contrast(DRUG, PLACEBO, scale=scale, by="sex")
    cases.assert_summarises(table, expected, 1e-6)
    assert list(table["sex"].unique()) == ["f", "m"]
    assert ("median" in table) == (scale != "difference")
    assert_allclose(table.get("median", np.median(expected, 0)), np.median(expected, 0))


@pytest.mark.parametrize("kind", ["laplace", "importance", "student", *cases.WIDE])
def test_draws_are_paired_between_questions(kind):
    model = cases.model(kind)
    if kind in cases.WIDE:
        rows = pd.DataFrame(wide.simulated()[0]).add_prefix("x")
        sides = {"x3": 1.0}, {"x3": 0.0}
    else:
        rows, sides = DATA, (DRUG, PLACEBO)
    draws = {"w": coefficients(model)}
    first, second = (cases.chances(kind, draws, rows.assign(**s)).mean(axis=1) for s in sides)
    assert_allclose(model.contrast(*sides, scale="ratio", as_draws=True), first / second)


def test_marginal_effects_within_subgroups():
    model = cases.model("ep")
    w, table = coefficients(model), model.marginal_effects(by=["sex", "ward"])
    draws = model.marginal_effects(by=["sex", "ward"], as_draws=True)
    assert list(table) == [
        "change",
        "sex",
        "ward",
        "class",
        *FIGURES,
        "rows",
        "events",
        "p_differs",
    ]
    assert_allclose(draws.mean(), table["mean"])
    p = cases.chances("ep", {"w": w}, DATA.query("sex == 'm' and ward == 'north'"))[..., 0]
    slopes = (p * (1 - p)).mean(axis=1) * w[:, 3]
    assert_allclose(draws["age: per unit, sex = m, ward = north"], slopes, rtol=1e-4)


def test_subgroups_of_given_rows_and_of_a_wide_matrix():
    model, weights = cases.model("ep"), np.where(DATA["ward"] == "east", 0, DATA["site"] + 1)
    table = model.contrast(DRUG, PLACEBO, DATA, by="ward", weights=weights)
    assert list(table["ward"]) == ["north", "west"]
    west = (DATA["ward"] == "west").to_numpy()
    alone = model.contrast(DRUG, PLACEBO, DATA[west], weights=weights[west])
    assert_allclose(table[FIGURES][1:], alone[FIGURES])

    model, X = cases.model("wide"), wide.simulated()[0]
    sides, lowest = ({"x3": 1.0}, {"x3": 0.0}), X[:, 0] <= np.sort(X[:, 0])[4]
    for given in (None, X):
        table = model.contrast(*sides, given, by="x0")
        assert_allclose(table[FIGURES][:1], model.contrast(*sides, X[lowest])[FIGURES])


def test_how_a_column_is_split():
    data = DATA.assign(dose=DATA["site"] % 6, mean=DATA["ward"].where(DATA["site"] > 1))
    model = blc.fit("y ~ rx + dose + age", data)

    def levels(by, column=None):
        return list(model.contrast(DRUG, PLACEBO, by=by)[column or by])

    assert levels("site") == list(range(12))
    assert levels("dose") == ["0 to 1", "2", "3 to 4", "5"]
    assert levels("C(dose)", "dose") == list(range(6))
    assert len(levels("age")) == 4
    *wards, missing = levels("mean", "mean'")
    assert wards == ["east", "north", "west"] and missing == "(missing)"


def test_a_weight_counts_a_row_that_often():
    counts = DATA["site"].to_numpy() % 3
    tables = [
        blc.fit(FORMULA, rows, weights=weights, random_state=0).contrast(
            DRUG, PLACEBO, scale="odds_ratio", by="age"
        )
        for rows, weights in ((DATA, counts), (DATA.loc[DATA.index.repeat(counts)], None))
    ]
    pd.testing.assert_frame_equal(*tables, check_names=False, rtol=1e-5)


def test_rows_that_were_dropped_do_not_shift_an_unused_column():
    data = DATA.assign(age=DATA["age"].where(DATA["site"] != 3))
    model = blc.fit(FORMULA, data, missing="drop", random_state=0, method="laplace")
    alone = model.contrast(DRUG, PLACEBO, data.dropna().query("ward == 'east'"))
    assert_allclose(model.contrast(DRUG, PLACEBO, by="ward")[FIGURES][:1], alone[FIGURES])


@pytest.mark.parametrize("scale", SCALES)
def test_a_sample_of_a_long_table_gives_the_ratio_of_the_whole(scale, monkeypatch):
    rng = np.random.default_rng(0)
    x, t, half = rng.normal(size=6_000), rng.integers(2, size=6_000), np.arange(6_000) % 2
    data = pd.DataFrame({"x": x, "t": t, "half": half})
    data["y"] = rng.random(6_000) < expit(-5.5 + 2 * x + t + half)
    model = blc.fit("y ~ x + t + half", data, random_state=0, method="laplace")
    whole = model.contrast({"t": 1}, {"t": 0}, scale=scale, by="half", as_draws=True)
    monkeypatch.setattr(averaging, "MOST_ROWS", 500)
    table = model.contrast({"t": 1}, {"t": 0}, scale=scale, by="half")
    assert table.attrs["rows"] == 6_000
    cases.assert_summarises(table, whole.to_numpy(), 0.15)


def test_each_side_is_listed_in_the_order_of_the_columns():
    model = cases.model("laplace")
    assert (
        model.contrast({"age": 30} | DRUG, PLACEBO | {"age": 20})["change"].item()
        == "30, 'drug' vs 20, 'control'"
    )
    assert (
        model.contrast({"age": 30}, PLACEBO)["change"].item()
        == "30, as observed vs as observed, 'control'"
    )


def test_what_cannot_be_answered_is_refused(tmp_path, monkeypatch):
    model = cases.model("laplace")
    with pytest.raises(ValueError, match="'difference', 'ratio', 'odds_ratio'"):
        model.contrast(DRUG, PLACEBO, scale="risk")
    with pytest.raises(ValueError, match="no column 'wards'. Did you mean 'ward'"):
        model.marginal_effects(by="wards")
    with pytest.raises(TypeError, match="a column's name"):
        model.marginal_effects(by=DATA["sex"])
    with pytest.raises(ValueError, match="too near 0 or 1"):
        model.contrast({"age": 50}, {"age": -1e6}, scale="ratio")
    model.save(tmp_path / "m.blc", include_data=True)
    with pytest.raises(ValueError, match="pass a table that has it as X"):
        blc.load(tmp_path / "m.blc").marginal_effects(by="ward")
    monkeypatch.setattr(other_columns, "_COPIES_ON_WRITE", False)
    monkeypatch.setattr(other_columns, "CHECKED_ROWS", 100)
    with pytest.raises(ValueError, match="Pass the table as X"):
        blc.fit(FORMULA, DATA, method="laplace").marginal_effects(by="ward")


@pytest.mark.parametrize(
    ("terms", "by", "shared"),
    [
        ("rx + sex", "sex", True),
        ("rx + sex * age", "sex", True),
        ("rx * sex", "ward", True),
        ("rx + (1 | site)", "site", True),
        ("rx * sex", "sex", False),
        ("rx + I((rx == 'drug') * age)", "age", False),
        ("rx + (rx | site)", "site", False),
        ("rx + sex", "rx", False),
    ],
)
def test_subgroups_that_the_model_gives_one_effect_are_pointed_out(terms, by, shared, recwarn):
    model = blc.fit(f"y ~ {terms}", DATA, method="laplace", random_state=0)
    model.contrast(DRUG, PLACEBO, scale="odds_ratio", by=by)
    said = f"lets the effect of 'rx' vary with {by!r}"
    assert sum(said in str(each.message) for each in recwarn) == shared


def test_so_are_those_of_marginal_effects_if_no_effect_can_vary(recwarn):
    cases.model("ep").marginal_effects(by="sex")
    quadratic = blc.fit("y ~ age + site", DATA, model=blc.GaussianClassifier("per_class"))
    quadratic.marginal_effects(by="site")
    assert not [each for each in recwarn if each.category is blc.DataWarning]
    with pytest.warns(blc.DataWarning, match="lets these effects vary with 'ward'"):
        cases.model("ep").marginal_effects(by=["sex", "ward"])
