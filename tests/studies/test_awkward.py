"""Gaps as real tables have them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import bayes_linclass as blc

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
FEW = {"missing": "impute", "imputations": 10, "random_state": 0, "method": "laplace"}


def table(n=200):
    rng = np.random.default_rng(1)
    z = rng.normal(size=n)
    x = z + rng.normal(size=n)
    full = pd.DataFrame(
        {"y": rng.random(n) < expit(x), "x": x, "z": z, "g": rng.choice(["a", "b"], n)}
    )
    return full, full.assign(x=full["x"].mask(rng.random(n) < expit(2 * z) * 0.8))


@pytest.mark.slow
@pytest.mark.parametrize(("n_strata", "formula"), [(2, "y ~ x"), (40, "y ~ x"), (2, "y ~ x + h")])
def test_nonresponse_that_differs_by_stratum_gives_no_bias(n_strata, formula):
    rng = np.random.default_rng(1)
    h = rng.integers(0, n_strata, 4_000)
    x = 2 * (h % 2) + rng.normal(size=len(h))
    full = pd.DataFrame({"h": h, "x": x, "y": rng.random(len(h)) < expit(x - 1)})
    gappy = full.assign(x=full["x"].mask(rng.random(len(h)) < 0.7 * (h % 2)))
    found = blc.fit(formula, gappy, survey=blc.Survey(strata="h"), **FEW).summary()
    assert (abs(found["mean"] - blc.fit(formula, full).summary()["mean"]) < 2 * found["sd"]).all()


@pytest.mark.slow
def test_one_wild_auxiliary_value_changes_little():
    gappy = table(2_000)[1]
    wild = gappy.assign(z=gappy["z"].mask(gappy.index == gappy["x"].isna().idxmax(), 9_999))
    clean, found = (
        blc.fit("y ~ x", each, auxiliary="z", **FEW).summary() for each in (gappy, wild)
    )
    assert (abs(found["mean"] - clean["mean"]) < 0.5 * clean["sd"]).all()


def test_blank_text_is_a_gap():
    full = table()[0]
    blank, gappy = (full.assign(g=full["g"].mask(full.index < 40, gap)) for gap in ("", None))
    model, peer = (blc.fit("y ~ x + g", each, **FEW) for each in (blank, gappy))
    assert_allclose(model.predict_proba(blank[30:50]), peer.predict_proba(gappy[30:50]))


def test_an_incomplete_row_is_counted_once_in_subgroups():
    gappy = table(60)[1]
    found = blc.fit("y ~ x + g", gappy, **FEW).average(gappy, by="g")
    assert "over 60 rows" in found.columns.name
    assert found["rows"].to_dict() == gappy["g"].value_counts().to_dict()
    assert found["events"].to_dict() == gappy.groupby("g")["y"].sum().to_dict()


def test_rows_given_to_a_weighted_survey_model_need_weights():
    full = table()[0].assign(w=lambda t: 1 + 5.0 * (t["x"] > 0))
    model = blc.fit("y ~ x", full, survey=blc.Survey("w"))
    with pytest.warns(blc.DataWarning, match="X has none"):
        model.average(full)
    assert_allclose(model.average(full, weights="w")["mean"], model.average()["mean"])


def test_a_rare_one_of_two_values_is_not_saved(tmp_path):
    gappy = table(60)[1].assign(v=[7.31] * 59 + [123.456])
    blc.fit("y ~ x + v", gappy, **FEW).save(tmp_path / "m.npz")
    margins = blc.load(tmp_path / "m.npz")._schema.imputer.margins
    assert not any(np.isclose(each.values, 123.456).any() for each in margins)


def test_refusals_name_the_users_own_fault():
    full, gappy = table()
    zeros = gappy.assign(x=np.exp(gappy["x"]).mask(gappy.index < 3, 0.0))
    for formula, data, options, words in [
        ("y ~ np.log(x)", zeros, FEW, "in 3 rows"),
        ("y ~ np.log(top - x)", gappy.assign(top=full["x"] + 0.1), FEW, "column of its own"),
        ("y ~ z + I(x.isna())", gappy, FEW, "looks for missing values"),
        ("y ~ x", [gappy, full, full], {"missing": "drop"}, "only the completed tables"),
        ("y ~ x", {1: full, 2: full}, {}, "as a list"),
        ("y ~ x", full, FEW | {"auxiliary": "zz"}, "no column 'zz'"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            blc.fit(formula, data, **options)
