"""Whatever a level is called, it has its column."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass.data.columns.omitted_levels import omitted_levels
from tests import tables

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass._warnings.Remark")

# "__other__" and "_other_" sort alike, between the other two levels.
PLAIN = tables.mixed().replace({"g": {"a": "A", "c": "_other_"}}).assign(site=np.arange(150) % 8)
DATA = PLAIN.replace("_other_", "__other__")


@pytest.mark.parametrize(
    "terms",
    [
        "g",
        "0 + g",
        "x * g",
        "C(flag):g",
        "C(g, contr.sum)",
        "C(g, contr.treatment('b'))",
        "x + (1 + g | site)",
    ],
)
def test_a_level_that_starts_with_two_underscores_is_like_any_other(terms, tmp_path):
    model, plain = (
        blc.fit(f"y ~ {terms}", data, method="laplace", random_state=0) for data in (DATA, PLAIN)
    )
    names = [name.replace("_other_", "__other__") for name in plain.summary().index]
    assert model.summary().index.tolist() == names
    model.save(tmp_path / "model.blc")
    for each in (model, blc.load(tmp_path / "model.blc")):
        assert_allclose(each.predict_proba(DATA), plain.predict_proba(PLAIN))


@pytest.mark.parametrize("first", ["A", "z"])
def test_so_it_is_in_a_frame_without_a_formula(first):
    features = DATA[["x", "g"]].replace("A", first)
    schema = blc.BayesianLogisticRegression(method="laplace").fit(features, DATA.y)._schema
    names = schema.encoder.names + omitted_levels(schema).names
    assert set(names) == {"x", f"g[T.{first}]", "g[T.__other__]", "g[T.b]"}


def test_so_is_such_a_column_of_contrasts_or_of_a_function():
    def both(x):
        return pd.DataFrame({"__sin": np.sin(x), "cos": np.cos(x)})

    formula = "y ~ both(x) + C(g, {'__one': [1, 0, -1], 'two': [0, 1, -1]})"
    names = blc.fit(formula, DATA, method="laplace")._schema.encoder.names
    assert [name.rpartition("[")[2] for name in names] == ["__sin]", "cos]", "__one]", "two]"]


def test_levels_whose_columns_would_share_a_name_are_refused():
    data = DATA.assign(g=pd.Series([0, 1, "1"] * 50, dtype=object))
    with pytest.raises(ValueError, match="same name. Rename the levels"):
        blc.fit("y ~ g", data)


def test_a_model_saved_without_the_column_keeps_its_predictions():
    """The file is of "y ~ x * g" by maximum likelihood, with "__other__" taken for "A"."""
    loaded = blc.load(Path(__file__).with_name("underscored_level.blc"))
    merged = DATA.replace("__other__", "A")
    expected = blc.fit("y ~ x * g", merged, model=blc.LogisticRegression())
    assert loaded._schema.encoder.names == ["x", "g[T.b]", "x:g[T.b]"]
    assert_allclose(loaded.predict_proba(DATA), expected.predict_proba(merged))
