"""A label that is spelled otherwise finds its level, and one that finds none is pointed out."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, cross_val_score

import bayes_linclass as blc
from bayes_linclass.data.formulas import encoder as formula_encoder
from bayes_linclass.data.groups import encoder as grouped_encoder
from bayes_linclass.data.groups import group_labels

pytestmark = pytest.mark.filterwarnings(
    "error::bayes_linclass.DataWarning", "ignore::bayes_linclass.ApproximationWarning"
)
SITES = ["Leeds", "St John's", "Z\u00fcrich", "007", "ward A", "ward B", "P0120"]
RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"site": np.resize(SITES, 210), "x": RNG.normal(size=210)})
DATA["y"] = RNG.random(210) < np.resize(np.linspace(0.2, 0.8, 7), 210)
GROUPED, PLAIN = "y ~ x + (1 | site)", "y ~ x + site"


def fit(formula, data=DATA):
    return blc.fit(formula, data, method="laplace", random_state=0)


def rows(*sites):
    return pd.DataFrame({"site": sites, "x": 0.5})


@pytest.fixture(scope="module")
def model():
    return fit(GROUPED)


@pytest.mark.parametrize(
    ("label", "level"),
    [
        ("leeds ", "Leeds"),
        ("Leeds\u200b", "Leeds"),
        ("\ufeffLe\u00adeds\r", "Leeds"),
        ("St\u00a0John\u2019s", "St John's"),
        ("Zu\u0308rich", "Z\u00fcrich"),
        ("7", "007"),
    ],
)
def test_a_known_group_is_found(label, level, model):
    with pytest.warns(blc.DataWarning, match="is taken for the known level") as caught:
        found = model.predict_table(rows(label, "ward A"))
    pd.testing.assert_frame_equal(found, model.predict_table(rows(level, "ward A")))
    assert len(caught) == 1 and not found["new_site"].any()
    with pytest.warns(blc.DataWarning, match="is taken for the known level"):
        found = model.contrast({"site": label}, {"site": "ward A"})
    pd.testing.assert_frame_equal(found, model.contrast({"site": level}, {"site": "ward A"}))


def test_a_label_that_fits_two_levels_is_refused_unless_it_prints_as_one():
    with pytest.warns(blc.DataWarning, match="kept apart as groups") as caught:
        model = fit(GROUPED, DATA.replace("007", "LEEDS"))
    assert "leeds" not in str(caught[0].message).lower()
    with pytest.raises(ValueError, match="'leeds'.*could be any of.*'LEEDS', 'Leeds'"):
        model.predict(rows("leeds"))
    with pytest.warns(blc.DataWarning, match="known level 'Leeds'"):
        assert_array_equal(model.predict_proba(rows("Leeds ")), model.predict_proba(rows("Leeds")))


@pytest.mark.parametrize("label", ["Leesd", "Leed", "Leeeds", "Zurich", "St. Johns", "P120"])
def test_a_near_miss_is_a_new_group_and_is_pointed_out(label, model):
    with pytest.warns(blc.DataWarning, match="taken for a new group, but is close to"):
        found = model.predict_table(rows(label, "Leeds"))
    assert found["new_site"].tolist() == [True, False]
    assert_allclose(found["p_True"][0], model.predict_proba({"x": [0.5]}, new_groups=True)[0, 1])


def test_ordinary_new_groups_draw_no_remark(model):
    found = model.predict_table(rows("York", "ward C", "P0121", "008", "Leeds"))
    assert found["new_site"].tolist() == [True] * 4 + [False]
    assert model.predict_table(rows("York"))["new_site"].item()
    assert model.predict_table(DATA, new_groups=True)["new_site"].all()
    folds = {"cv": GroupKFold(2), "groups": DATA.site, "error_score": "raise"}
    assert np.isfinite(cross_val_score(model, DATA, DATA.y, **folds)).all()


def test_a_table_in_which_no_label_is_known_is_pointed_out(model):
    with pytest.warns(blc.DataWarning, match="No label of 'site' in these 3 rows is known"):
        model.predict_proba(rows("1", "2", "2"))


def test_a_scenario_must_name_a_known_level(model):
    for attempt in (
        lambda: model.contrast({"site": "Leesd"}, {"site": "007"}),
        lambda: model.contrast({"site": "Leesd", "x": 1}, {"site": "Leesd", "x": 0}),
        lambda: blc.plot.probability_curve(model, DATA, "x", at={"site": "Leesd"}),
    ):
        with pytest.raises(ValueError, match="not one of its levels. Did you mean 'Leeds'"):
            attempt()
    with pytest.raises(ValueError, match="one label for 'site'"):
        model.contrast({"site": None}, {})


def untidy(data):
    return data.assign(site=data.site + np.resize(["", " ", "\u200b", ""], len(data)))


@pytest.mark.parametrize("formula", [GROUPED, PLAIN, "y ~ x + C(site)"])
def test_training_labels_that_print_alike_are_one_level(formula):
    with pytest.warns(blc.DataWarning, match="21 spellings make 7 levels") as caught:
        found = fit(formula, untidy(DATA))
    expected = fit(formula)
    assert len(caught) == 1
    pd.testing.assert_frame_equal(found.summary(), expected.summary())
    with pytest.warns(blc.DataWarning, match="is taken for the known level"):
        assert_allclose(found.predict_proba(untidy(DATA)), expected.predict_proba(DATA))
    warnings.filterwarnings("ignore", "No term of the model")
    tables = (each.marginal_effects(by="site") for each in (found, expected))
    pd.testing.assert_frame_equal(*tables)


def test_so_they_are_in_naive_bayes():
    with pytest.warns(blc.DataWarning, match="21 spellings make 7 levels"):
        found = blc.NaiveBayes().fit(untidy(DATA)[["site"]], DATA.y)
    expected = blc.NaiveBayes().fit(DATA[["site"]], DATA.y)
    assert_allclose(found.predict_proba(untidy(DATA)), expected.predict_proba(DATA))


def test_in_a_factor_another_case_is_another_level():
    """Genotypes such as Aa and aa differ in nothing else, and the error cannot be missed."""
    with pytest.raises(ValueError, match="has the level 'leeds'"):
        fit(PLAIN).predict(rows("leeds"))


@pytest.mark.parametrize("formula", [GROUPED, PLAIN])
def test_a_saved_model_that_kept_such_labels_apart_still_does(formula, monkeypatch, tmp_path):
    data = DATA.replace({"ward B": "Leeds ", "P0120": "\u200b"})
    with monkeypatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        patch.setattr(group_labels, "is_blank", lambda label: False)
        patch.setattr(grouped_encoder, "merged", list)
        patch.setattr(formula_encoder, "merged_levels", lambda levels, name: levels)
        fit(formula, data).save(tmp_path / "model.blc")
    found = blc.load(tmp_path / "model.blc").predict_proba(data)
    assert_allclose(found, fit(formula).predict_proba(DATA), atol=1e-4)
