"""How a smooth is written, and what is said of one that cannot be fitted."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import bayes_linclass as blc
from bayes_linclass.cli import main
from bayes_linclass.data.formulas.formula import parse_formula
from tests.smooths.cases import fitted, simulated

ROWS = simulated()


def terms_of(text):
    formula = parse_formula(f"y ~ {text}", list(ROWS), {"knots": 7})
    return [formula.spelled_out(":".join(term)) for term in formula.terms[1:]], formula.smooths


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("s(x) + z", ["x", "z"]),
        ("x + s(x) + x:z", ["x", "x:z"]),
        ("s(x, z)", ["x", "z"]),
        ("s(log(x)) + s(hour, period=24)", ["log(x)"]),
        ("s(hour) + s(hour, period=24)", ["hour"]),
        ("x * sex + s(x, by=sex)", ["center(x)", "sex", "center(x):sex"]),
        ("s(x) + s(x, by=C(site))", ["center(x)", "C(site)", "center(x):C(site)"]),
    ],
)
def test_each_line_is_a_term_once(text, terms):
    assert terms_of(text)[0] == terms


def test_options_may_be_computed_or_be_the_callers_constants():
    (smooth,) = terms_of("s(x, k=knots, period=2 * np.pi, sd=1 / 4)")[1]
    assert (smooth.k, smooth.period, smooth.sd) == (7, 2 * np.pi, 0.25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s(x, bs='cr')", "Leave that out: one column gets a cubic spline"),
        ('s(hour, bs="cc")', r"s\(hour, period=24\)"),
        ("s(site, bs='re')", r"\(1 \| g\)"),
        ("s(x, sex, bs='fs')", r"s\(x, by=g\)"),
        ("s(x, fx=TRUE, k=5)", r"cr\(x, df=4"),
        ("s(x, m=1)", "is learned"),
        ("s(x, n_splines=20)", r"s\(x, k=20\)"),
        ("s(x, what=1)", "It takes k=, by=, period= and sd="),
        ("te(x, z)", r"write s\(a, b\)"),
        ("ti(x, z, k=c(5, 5))", r"write s\(a, b\)"),
        ("s(x, z, k=c(5, 5))", "k= must be one number"),
        ("s(x, k=z)", "k= must be one number"),
        ("s(x, k=-1)", "from 3 to 500, or be left out"),
        ("s(x, k=4.5)", "whole number"),
        ("s(x, k=100000)", "from 3 to 500"),
        ("s(x, period=0)", "must be a positive number"),
        ("s(x, sd=1e9)", "sd must lie between"),
        ("s(x, z, period=3)", "a period is for one column"),
        ("s(x, 5)", "Name its other arguments"),
        ("s(x, z, hour)", "one column, or two"),
        ("s()", "one column, or two"),
        ("s(x, by='sex')", "without quotes"),
        ("s(x, by=sx)", "'sx'.*'sex'"),
        ("s(xx)", "'xx'"),
        ("s(x) * sex", r"only be added.*by=g"),
        ("I(2 * s(x))", "only be added"),
        ("s(s(x))", "only be added"),
        ("(s(x) | site)", "cannot be in a group term"),
        ("s(x, x)", "same column twice"),
        ("s(x, by=x)", "same column twice"),
        ("s(x) + s(x, k=20)", r"s\(x\) twice"),
        ("s(x, z) + s(z, x)", "twice"),
        ("s(y)", "is the label"),
        ("s(y, period=3)", "is the label"),
        ("s(sex)", r"needs one number for each row.*\(1 \| sex\)"),
        ("s(sex, by=arm)", "needs one number for each row"),
        ("s(C(site))", "needs one number for each row"),
        ("s(poly(x, 2))", "needs one number for each row"),
        ("s(day)", "days since a date"),
        ("s(x, by=z)", r"by=C\(z\)"),
        ("s(one)", "one is the same in every row"),
        ("s(x, one)", "one is the same in every row"),
        ("s(flag)", "only 2 distinct values.*without s"),
        ("s(hour, period=2)", "only 2 distinct values"),
        ("s(x, I(2 * x + 1))", "lie on one straight line"),
        ("s(log(hour))", r"log\(hour\) is infinite or undefined in \d+ rows"),
        ("s(hour, by=C(hour))", "no level has enough distinct values"),
        ("s(x - np.mean(x))", "depends on the other rows"),
    ],
)
@pytest.mark.filterwarnings("ignore::bayes_linclass.DataWarning")
def test_what_cannot_be_fitted_is_explained(text, message):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(ROWS)), "D")
    with pytest.raises(ValueError, match=message):
        blc.fit(f"y ~ {text}", ROWS.assign(one=0.1, flag=ROWS["z"] > 0, day=days))


@pytest.mark.parametrize("model", [blc.LogisticRegression(), blc.GaussianClassifier()])
def test_a_model_without_a_prior_for_it_refuses(model):
    with pytest.raises(ValueError, match=r"its penalty is a prior.*cr\(x, df=4"):
        blc.fit("y ~ s(x)", ROWS, model=model)


def test_rows_must_be_seen_all_at_once():
    with pytest.raises(ValueError, match=r"smooth cannot be fitted to Dask.*compute\(\)"):
        blc.fit("y ~ s(x)", dd.from_pandas(ROWS, npartitions=2))
    with pytest.raises(ValueError, match="partial_fit cannot update smooths"):
        clone(fitted("y ~ s(x) + z")).partial_fit(ROWS)
    model = fitted("y ~ s(x) + z")
    assert_allclose(model.predict_proba(dd.from_pandas(ROWS, 2)), model.predict_proba(ROWS))


def test_few_distinct_values_get_as_many_knots():
    table = blc.fit("y ~ s(site)", ROWS.assign(site=ROWS["site"] % 4)).smooth_summary()
    assert table["k"].item() == 4 and 1 < table["edf"].item() < 3


def test_a_level_with_few_rows_is_pointed_out_and_its_curve_is_wide():
    rows = ROWS.assign(sex=np.where(ROWS.index < 2, "other", ROWS["sex"]))
    with pytest.warns(blc.DataWarning) as caught:
        model = blc.fit("y ~ s(x, by=sex)", rows, method="ep")
    assert any("under 20 rows are of 'other'" in str(each.message) for each in caught)
    sds = model.curve("x", 7, reference=4).set_index("sex")["sd"]
    assert sds["other"] > 3 * sds["f"]


def test_a_two_valued_number_is_a_factor_and_has_no_third_level():
    coded = ROWS.assign(sex=1 + (ROWS["sex"] == "m"))
    model = blc.fit("y ~ s(x, by=sex)", coded, method="ep")
    assert list(model.curve("x", 3)["sex"]) == [1, 2]
    with pytest.raises(ValueError, match="new level"):
        model.predict(coded.assign(sex=3))


def test_values_far_outside_the_training_range_are_pointed_out():
    far = ROWS[:3].assign(x=[4, 5, 400], hour=1_000)
    for formula in ("y ~ s(x) + s(hour, period=24)", "y ~ s(x, z, k=8)"):
        with pytest.warns(blc.DataWarning, match="spline of 'x'.*1 row.*400") as caught:
            assert np.isfinite(fitted(formula).predict_proba(far)).all()
        assert len(caught) == 1
        with pytest.raises(ValueError, match="inf"):
            fitted(formula).predict(far.assign(x=np.inf))


def test_the_command_line_fits_saves_and_predicts(tmp_path, capsys):
    data, saved, out = (str(tmp_path / name) for name in ("rows.csv", "model.blc", "out.csv"))
    ROWS.rename(columns={"x": "dose (mg)"}).to_csv(data, index=False)
    formula = "y ~ s(`dose (mg)`, by=sex) + s(hour, period=24)"
    assert main(["fit", data, "--formula", formula, "--method", "ep", "-o", saved]) == 0
    assert "Effective degrees of freedom" in capsys.readouterr().out
    assert main(["predict", saved, data, "-o", out]) == 0
    expected = fitted("y ~ s(x, by=sex) + s(hour, period=24)").predict_proba(ROWS)[:, 1]
    assert_allclose(pd.read_csv(out)["p_1"], expected, atol=1e-5)
