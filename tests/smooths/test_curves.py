"""Curves, and the tables and figures in which a curved term is one thing."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import logit

import bayes_linclass as blc
from tests.contract.agreement import assert_summarises
from tests.smooths.cases import GRADES, fitted, simulated

ROWS, AT = simulated(), [1.5, 3.0, 7.0]
EVERY_BASIS = "y ~ s(x) + bs(z, df=4) * sex + poly(hour, 2) + cr(site, df=3, constraints='center')"
A_BASIS_COLUMN = r"\)\[\d"


def plug_in(model, **settings):
    return logit(model.predict_proba(ROWS[: len(AT)].assign(**settings), "plugin")[:, 1])


@pytest.mark.parametrize(
    "terms",
    ["x + z", "s(log(x)) + z", "bs(x, df=5)", "x + I(x**2) + offset(x / 3)", "s(x) + I(x > 4)"],
)
def test_a_curve_is_the_change_in_log_odds_through_any_transform(terms):
    model = fitted(f"y ~ {terms}")
    table = model.curve("x", AT, reference=2, level=0.8)
    assert list(table) == ["mean", "sd", "lower", "upper"] and list(table.index) == AT
    assert_allclose(table["mean"], plug_in(model, x=AT) - plug_in(model, x=2), atol=1e-8)
    rows = ROWS.iloc[[0] * 4].assign(x=[*AT, 2])
    draws = logit(model.probability_draws(rows, 4_000, random_state=0)[..., 1])
    assert_summarises(table, draws[:, :3] - draws[:, 3:], 0.8)


def test_factors_split_a_curve_and_numbers_are_held():
    model = fitted("y ~ s(x, by=sex) + x:z + hour")
    table, median = model.curve("x", AT, reference=2), round(ROWS["z"].median(), 1)
    assert list(table["sex"]) == list("fffmmm") and f"z = {median:g}"[:-1] in table.columns.name
    for sex in "fm":
        found = model.curve("x", AT, reference=2, holding={"sex": sex, "z": 1.5})["mean"]
        expected = plug_in(model, x=AT, sex=sex, z=1.5) - plug_in(model, x=2, sex=sex, z=1.5)
        assert_allclose(found, expected, atol=1e-8)


def test_any_column_has_a_curve():
    model = fitted("y ~ s(x) + z + arm")
    assert_allclose(model.curve("arm")[1:], model.summary()[-2:], atol=1e-8)
    assert_allclose(model.curve("z", 1, reference=0), model.summary().loc[["z"]], atol=1e-8)
    assert model.curve("z").loc[:, "mean"].iloc[1] == 0
    matrix = blc.BayesianLogisticRegression().fit(ROWS[["x", "z"]].to_numpy(), ROWS["y"])
    assert_allclose(matrix.curve("x1", 3, reference=1), 2 * matrix.summary()[-1:], atol=1e-8)


def test_with_more_classes_it_is_against_the_baseline_or_towards_the_higher_ones():
    def log_odds(model, x):
        chances = model.predict_proba(pd.DataFrame({"x": np.atleast_1d(x)}), "plugin")
        return np.log(pd.DataFrame(chances, columns=model.classes_))

    model = fitted("grade ~ s(x, k=5)", "laplace", reference="mid")
    change = log_odds(model, AT) - log_odds(model, 2).iloc[0]
    for label, own in model.curve("x", AT, reference=2).groupby("class"):
        assert_allclose(own["mean"], change[label] - change["mid"], atol=1e-8)
    model = blc.fit("grade ~ s(x, k=5)", ROWS, method="laplace", order=GRADES)
    above, base = (logit(np.exp(log_odds(model, x)["high"].to_numpy())) for x in (AT, 2))
    assert_allclose(model.curve("x", AT, reference=2)["mean"], above - base, atol=1e-8)


def test_by_maximum_likelihood_the_interval_is_walds():
    """Powers of x less the reference make each contrast a plain sum of coefficients."""
    model = blc.fit("y ~ poly(x, 2)", ROWS, model=blc.LogisticRegression())
    plain = blc.fit("y ~ I(x - 2) + I((x - 2) * (x - 7))", ROWS, model=blc.LogisticRegression())
    expected = 5 * plain.summary().iloc[[1]][["estimate", "se", "lower", "upper"]]
    assert_allclose(model.curve("x", 7, reference=2), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"column": "xx"}, "'xx'"),
        ({"column": "site"}, "only in group terms"),
        ({"column": "x", "at": []}, "at is empty"),
        ({"column": "x", "at": ["a"]}, "finite ones, not 'a'"),
        ({"column": "x", "reference": np.nan}, "finite ones"),
        ({"column": "x", "at": -1}, "not defined at some"),
        ({"column": "x", "holding": {"x": 1}}, "the column that varies"),
        ({"column": "arm", "at": "d"}, "'d'"),
        ({"column": "x", "level": 95}, "level"),
    ],
)
def test_a_curve_that_cannot_be_given_is_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        fitted("y ~ s(log(x), k=4) + arm + (1 | site)").curve(**arguments)


def test_a_manuscript_shows_a_curve_as_the_odds_ratios_that_the_model_has():
    model = fitted("y ~ s(x) + z")
    curve, whole = model.curve("x"), blc.manuscript_table(model)
    table = blc.manuscript_table(curve)
    assert list(table) == ["Odds ratio (95% CrI)"] and table.iloc[2, 0] == "1 (reference)"
    assert table.drop(index=table.index[2]).equals(whole[:4])
    ends = re.findall(r"[\d.]+", blc.manuscript_table(curve[-1:], digits=4).iloc[0, 0])[1:]
    assert_allclose(np.array(ends, float), np.exp(curve[["lower", "upper"]].iloc[-1]), atol=1e-4)
    with pytest.raises(ValueError, match="not odds ratios"):
        blc.manuscript_table(fitted("y ~ s(x)", link="probit").curve("x"), odds_ratios=True)


@pytest.mark.parametrize("label", ["y", "grade"])
def test_readers_see_contrasts_and_no_basis_column(label):
    model = fitted(EVERY_BASIS.replace("y ~", f"{label} ~"), "laplace")
    ax = blc.plot.coefficients(model, ax=Figure().subplots())
    ratios, drawn = model.summary(odds_ratios=True), [t.get_text() for t in ax.get_yticklabels()]
    for names in (
        ratios.index,
        blc.manuscript_table(model).index,
        drawn,
        [model.describe().split("\n\n")[1]],
    ):
        assert not re.search(A_BASIS_COLUMN, text := " ".join(names))
        assert all(re.search(rf"{column}: \S+ vs ", text) for column in ("x", "z", "hour", "site"))
    curve = model.curve("z").query("sd > 0")
    assert_allclose(ratios.filter(like="z: ", axis=0)[["mean", "sd"]], curve[["mean", "sd"]])
    # The coefficients themselves stay, but for the smooth's.
    assert sum(map(bool, map(re.compile(A_BASIS_COLUMN).search, model.summary().index))) in (13, 26)


def test_a_forest_plot_finds_a_curve_by_its_column_or_by_its_term():
    for term in ("x", "s(x)", "poly(hour, 2)"):
        model, ax = fitted(EVERY_BASIS, "laplace"), Figure().subplots()
        blc.plot.coefficients(model, odds_ratios=True, terms=term, ax=ax)
        assert len(ax.get_yticklabels()) == 4


def test_a_loaded_model_has_its_curves_and_draws_them_without_rows(tmp_path):
    model = fitted("y ~ s(x, by=sex) + s(hour, period=24)")
    model.save(tmp_path / "model.blc")
    copy = blc.load(tmp_path / "model.blc")
    assert copy.curve("x").equals(model.curve("x"))
    assert copy.smooth_summary().equals(model.smooth_summary())
    ax = blc.plot.curves(copy, ax=Figure().subplots(1, 2))[0]
    assert ax.lines[0].get_xdata()[[0, -1]].tolist() == model.curve("x").index[[0, -1]].tolist()


def test_the_figure_has_each_curve_over_its_own_rows():
    model = fitted("y ~ s(x, by=sex) + s(hour, period=24)")
    first, second = blc.plot.curves(model, ax=Figure().subplots(1, 2))
    assert (first.get_xlabel(), second.get_xlabel()) == ("x", "hour")
    for line, (sex, own) in zip(first.lines, ROWS.groupby("sex")["x"], strict=False):
        x = line.get_xdata()
        assert line.get_label() == f"sex = {sex}" and own.min() <= x[0] < x[-1] <= own.max()
        assert_allclose(line.get_ydata(), model.curve("x", x, holding={"sex": sex})["mean"])
    heights, counts = second.patches[0].get_data().values, np.bincount(ROWS["hour"])
    assert_allclose(heights / heights.max(), counts / counts.max())


def test_a_surface_is_drawn_as_its_contours():
    model = fitted("y ~ s(x, z, k=8)")
    (ax,) = blc.plot.curves(model, ax=Figure().subplots())
    contours, (centre,) = ax.collections[-1], ax.lines[0].get_xydata()
    pairs = [
        (p.vertices[0], v)
        for p, v in zip(contours.get_paths(), contours.levels, strict=True)
        if len(p)
    ]
    points = pd.DataFrame([centre, *(point for point, _ in pairs)], columns=["x", "z"])
    heights = logit(model.predict_proba(points, "plugin")[:, 1])
    assert len(pairs) > 3
    assert_allclose(heights[1:] - heights[0], [level for _, level in pairs], atol=0.02)


def test_models_share_a_panel_and_one_with_no_curve_is_refused():
    models = {"line": fitted("y ~ x + z"), "smooth": fitted("y ~ s(x) + z")}
    (ax,) = blc.plot.curves(models, ax=Figure().subplots())
    line, smooth = ax.lines[:2]
    assert [line.get_label(), smooth.get_label()] == list(models)
    assert line.get_xdata()[line.get_ydata() == 0] == smooth.get_xdata()[smooth.get_ydata() == 0]
    with pytest.raises(ValueError, match="no curved term"):
        blc.plot.curves(models["line"])


@pytest.mark.slow
def test_the_report_has_curves_and_keeps_text_as_text():
    name = "<b>$x_1$"
    model = blc.fit(f"y ~ s(`{name}`) + bs(z, df=4)", ROWS.rename(columns={"x": name}))
    check = model.validate("chains")
    page, record = check.to_html(), json.loads(json.dumps(check.to_dict(), allow_nan=False))
    findings = page.partition('<section id="computation">')[0]
    assert "<h2>Curves</h2>" in page and name not in page
    assert not re.search(A_BASIS_COLUMN, findings)
    assert re.search(r'<figure class="curves">.*?</figure>', page)[0].count("<img") == 2
    assert record["smooths"]["table"][0]["edf"] == model.smooth_summary()["edf"].item()
    assert len(record["smooths_checked"]["at_knots"]) == 10
    texts = [row["text"] for row in record["estimates"]["table"]]
    assert texts == list(blc.manuscript_table(model).iloc[:-2, 0])
