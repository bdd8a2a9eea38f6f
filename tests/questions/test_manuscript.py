"""The table for a manuscript, and what pandas writes of it."""

import re
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass.report.digits import interval_text
from tests import tables
from tests.questions import cases
from tests.questions.cases import DATA, DRUG, FORMULA, PLACEBO

OF_SUBGROUPS = ["Rows", "Events", "Probability that it differs"]
RATIO = "Odds ratio (95% CrI)"
ENDS = ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]


def numbers(text):
    return [float(each) for each in re.split(r" \(| to ", text.replace(",", "").rstrip(")"))]


@pytest.mark.parametrize(
    ("values", "ratio", "text"),
    [
        ((1.8412, 1.1234, 3.0488), True, "1.84 (1.12 to 3.05)"),
        ((1.00552, 1.00401, 1.00722), True, "1.0055 (1.0040 to 1.0072)"),
        ((152.2, 23.14, 1204.4), True, "152 (23.1 to 1,204)"),
        ((0.0412, 0.00031, 0.92), True, "0.04 (0.00031 to 0.92)"),
        ((1.5, 1.003, 2.2), True, "1.500 (1.003 to 2.200)"),
        ((3.0, 1e-12, 4.2e9), True, "3.00 (1.0e-12 to 4.2e+09)"),
        ((123456789.0, 123450000.0, 123470000.0), True, "1.23457e+08 (1.23450e+08 to 1.23470e+08)"),
        ((2.0, 0.5, np.inf), True, "2.00 (0.50 to inf)"),
        ((-0.001, -0.25, 0.24), False, "0.00 (-0.25 to 0.24)"),
        ((7.78, 2.56, 13.04), False, "7.8 (2.6 to 13.0)"),
        ((5.1e-10, 2.2e-10, 8e-10), False, "5.1e-10 (2.2e-10 to 8.0e-10)"),
        ((1.2, np.nan, np.nan), True, "1.20 (no interval)"),
        ((np.nan, np.nan, np.nan), False, "not estimable"),
    ],
)
def test_digits(values, ratio, text):
    assert interval_text(*values, ratio) == text


@given(st.floats(-20, 20), st.floats(-12, 2), st.booleans())
def test_rounding_never_moves_a_figure_by_much_of_its_interval(centre, log_sd, ratio):
    values = centre + np.exp(log_sd) * np.array([0, -2, 2])
    values = np.exp(values) if ratio else values
    shown = numbers(interval_text(*values.tolist(), ratio))
    assert np.abs(shown - values).max() <= 0.051 * (values[2] - values[1])


@pytest.mark.parametrize("kind", ["ep", "grouped", "ordered"])
def test_odds_ratios_with_their_reference_levels(kind):
    model = cases.model(kind)
    table = blc.manuscript_table(model, direction=True, digits=4)
    terms = ["rx: control", "rx: drug", "sex: f", "sex: m", "age", "rx: drug × sex: m"]
    assert list(table.index[:7]) == [*terms, "Rows"] and list(table) == [
        RATIO,
        "Probability of direction",
    ]
    assert list(table.loc["sex: f"]) == ["1 (reference)", ""]
    row = model.summary(odds_ratios=True, direction=True).loc["sex[T.m]"]
    assert_allclose(numbers(table.loc["sex: m", RATIO]), row[ENDS], atol=5e-5)
    assert table.iloc[3, 1] == f"{row['p_direction']:.3f}"


def test_each_class_gets_a_column_and_each_model_its_own():
    model = cases.model("softmax")
    table = blc.manuscript_table(model, intercept=True, level=0.9, digits=4)
    assert list(table) == [f"Odds ratio (90% CrI), {name} vs high" for name in ("low", "mid")]
    summary = model.summary(odds_ratios=True, level=0.9)
    for label, name in (("Intercept", "Intercept"), ("rx: drug", "rx[T.drug]")):
        assert_allclose(
            numbers(table.loc[label].iloc[1]), summary.loc[f"mid: {name}", ENDS], atol=5e-5
        )
    crude = blc.fit("y ~ rx", DATA, model=blc.LogisticRegression())
    table = blc.manuscript_table({"Crude": crude, "Adjusted": cases.model("ep")})
    assert list(table) == ["Crude: Odds ratio (95% CI)", "Crude: p", f"Adjusted: {RATIO}"]
    counts = pd.crosstab(DATA["rx"], DATA["y"]).to_numpy()
    by_hand = counts[0, 0] * counts[1, 1] / counts[0, 1] / counts[1, 0]
    assert table.iloc[1, 0].startswith(f"{by_hand:.2f} (") and table.loc["age"].iloc[0] == ""


@pytest.mark.parametrize(
    ("term", "labels", "reference"),
    [
        ("C(ward, contr.treatment('west'))", ["ward: west", "ward: east", "ward: north"], 1),
        ("0 + ward", [f"ward: {ward} (baseline)" for ward in ("east", "north", "west")], 0),
        ("C(sex, contr.sum)", ["C(sex, contr.sum)[S.f]"], 0),
        ("age:sex", ["age × sex: f", "age × sex: m"], 0),
    ],
)
def test_a_reference_is_shown_only_where_there_is_one(term, labels, reference):
    table = blc.manuscript_table(blc.fit(f"y ~ {term}", DATA, link="probit", method="ep"))
    assert list(table.index) == [*labels, "Rows", "Events"] and list(table) == [
        "Coefficient (95% CrI)"
    ]
    assert list(table.iloc[:, 0]).count("0 (reference)") == reference


def test_the_answers_to_questions():
    model = cases.model("grouped")
    ratios = model.contrast(DRUG, PLACEBO, scale="ratio", by="sex", level=0.8)
    table = blc.manuscript_table(ratios)
    assert list(table) == ["Risk ratio (80% CrI)", *OF_SUBGROUPS]
    assert list(table.index) == [f"rx: drug vs control, sex = {sex}" for sex in "fm"]
    assert_allclose(
        numbers(table.iloc[1, 0]), ratios[["median", "lower", "upper"]].iloc[1], atol=0.005
    )
    assert blc.manuscript_table(model.hypothesis("age > -1")).iloc[0, 1] == ">0.999"
    assert list(blc.manuscript_table(model.performance()).loc["AUC"].index) == ["Estimate (95% CI)"]
    assert list(blc.manuscript_table(model.group_summary()).index) == ["sd(Intercept | site)"]
    assert "mean[yes, age]" in blc.manuscript_table(cases.model("gaussian")).index


def test_joined_tables_keep_their_scale():
    def contrast(**options):
        return cases.model("ep").contrast(DRUG, PLACEBO, **options)

    joined = pd.concat([contrast(scale="ratio"), contrast(scale="ratio", by="sex")])
    table = blc.manuscript_table(joined)
    assert list(table) == ["Risk ratio (95% CrI)", *OF_SUBGROUPS]
    assert list(table.index[:2]) == ["rx: drug vs control", "rx: drug vs control, sex = f"]
    joined.attrs = {}
    assert blc.plot.coefficients(joined, ax=Figure().subplots()).get_xscale() == "log"
    for show in (blc.manuscript_table, blc.plot.coefficients):
        with pytest.raises(ValueError, match="mixes the scales"):
            show(pd.concat([contrast(), contrast(scale="ratio")]))


def test_text_stays_text_in_every_format(tmp_path):
    name = "=1+a_b"
    data = DATA.assign(**{name: DATA["ward"].map({"east": "5%|$", "north": "<b>", "west": r"\x*"})})
    table = blc.manuscript_table(blc.fit(f"y ~ `{name}`", data, method="ep"), odds_ratios=False)[:3]
    latex = table.to_latex()
    assert r"(95\% CrI)" in latex and r"=1+a\_b: 5\%\textbar{}\$ & 0 (reference)" in latex
    assert (
        r"\textless{}b\textgreater{}" in latex and r"\textbackslash{}x" in latex and "$-$" in latex
    )
    chosen = table.to_latex(columns=list(table), caption=r"5% of $\beta$")
    assert r"\caption{5\% of $\beta$}" in chosen and "0 (reference)" in chosen
    markdown = table.to_markdown()
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in markdown.splitlines()} == {3}
    assert r"=1+a_b: \<b>" in markdown and r"\\x\*" in markdown
    assert all(line.startswith("'=") for line in table.to_csv().splitlines()[1:])
    table.to_excel(tmp_path / "table.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "table.xlsx").active
    assert "f" not in {cell.data_type for row in sheet for cell in row}
    assert [cell.value for cell in sheet["B"][1:]] == list(table.iloc[:, 0])


def test_a_fit_that_is_not_good_is_pointed_out():
    with pytest.warns(blc.ApproximationWarning, match="looks fair.*method='auto'"):
        blc.manuscript_table(tables.fitted("pima", method="laplace"))


def test_what_has_no_such_table_is_refused():
    probit, model = blc.fit(FORMULA, DATA, link="probit", method="ep"), cases.model("ep")
    for source, options, message in [
        (probit, {"odds_ratios": True}, "not log odds"),
        (model.marginal_effects(), {"odds_ratios": True}, "not odds ratios"),
        (blc.fit(FORMULA, DATA, model=blc.FisherDiscriminant()), {}, "no intervals"),
        (blc.fit(FORMULA, DATA, model=blc.LogisticRegression()), {"direction": True}, "posterior"),
        (model.marginal_effects(), {"level": 0.9}, "keeps its own"),
        (model.marginal_effects(), {"direction": True}, "is for a model"),
        (DATA, {}, "no estimates with intervals"),
        ({}, {}, "nothing to tabulate"),
        (model, {"digits": -1}, "digits"),
    ]:
        with pytest.raises(ValueError, match=message):
            blc.manuscript_table(source, **options)
    with pytest.raises(TypeError, match="not a list"):
        blc.manuscript_table([model])


def laplace(formula, data=DATA, **options):
    return blc.fit(formula, data, method="laplace", random_state=0, **options)


@pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
def test_a_factors_rows_stay_together_when_one_model_has_more_levels():
    two = DATA.replace("north", "east")
    models = {"a": laplace("y ~ ward + age", two), "b": laplace("y ~ sex + age + C(ward)")}
    wards = [f"ward: {ward}" for ward in ("east", "west", "north")]
    assert list(blc.manuscript_table(models).index)[:-2] == [*wards, "age", "sex: f", "sex: m"]
    effects = blc.manuscript_table({name: each.marginal_effects() for name, each in models.items()})
    assert [label.split(":")[0] for label in effects.index] == ["ward", "ward", "age", "sex"]


@pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
def test_models_of_different_rows_are_pointed_out():
    crude, gaps = laplace("y ~ rx"), DATA.assign(age=DATA["age"].where(DATA["site"] > 0))
    adjusted = laplace("y ~ rx + age", gaps, missing="drop")
    for results, sizes in [
        ([crude, adjusted], "0 to 240, 1 to 220"),
        ([crude.marginal_effects(), adjusted.marginal_effects()], "0 to 240, 1 to 220"),
        ([laplace("y ~ age", DATA[:120]), laplace("y ~ age", DATA[120:])], "0 to 120, 1 to 120"),
    ]:
        with pytest.warns(blc.DataWarning, match=f"different rows \\({sizes}"):
            blc.manuscript_table(dict(enumerate(results)))
    with warnings.catch_warnings():
        warnings.simplefilter("error", blc.DataWarning)
        blc.manuscript_table({"a": crude, "b": laplace("y ~ rx + scale(age)", DATA[::-1])})
        blc.manuscript_table({"a": crude, "b": laplace("y ~ rx", weights=DATA["site"] + 1)})
        blc.manuscript_table({"a": crude, "b": blc.fit("y ~ rx", DATA, model=blc.NaiveBayes())})
