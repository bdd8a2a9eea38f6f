"""A saved formula means what it meant, and costs no more than its file accounts for."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone

import bayes_linclass as blc
from bayes_linclass.data.schema import Schema
from bayes_linclass.storage import layout
from bayes_linclass.storage.earlier_formulas import without_on_floats
from tests import tables

DATA = tables.mixed()


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """Saves a model, unchecked, with its first term replaced. In the term, X and G are columns."""

    def save(term, state=None, text=None):
        model = blc.fit("y ~ np.tanh(x) + g", DATA, method="laplace")
        formula = model._schema.formula
        formula.terms[1][0] = term.replace("X", "_column_0_").replace("G", "_column_2_")
        model._schema.encoder.state[formula.terms[1][0]] = state or {}
        vars(formula)["text"] = text or formula.text
        with monkeypatch.context() as patch:
            patch.setattr(Schema, "require_saveable", lambda self: None)
            model.save(tmp_path / "edited.blc")
        return tmp_path / "edited.blc"

    tracemalloc.start()
    yield save
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7


def test_a_model_saved_with_a_sum_of_booleans_as_or_still_predicts_so():
    """The file is of "y ~ I(a + b) + scale(x)" on these rows, by maximum likelihood, in 0.1.0."""
    data = DATA.assign(a=DATA.flag, b=DATA["size"] > 1)
    loaded = blc.load(Path(__file__).with_name("boolean_sum.blc"))
    as_or = blc.fit("y ~ I(a | b) + x", data, model=blc.LogisticRegression())
    assert_allclose(loaded.predict_proba(data), as_or.predict_proba(data))
    refitted = clone(loaded).fit(data, data.y)
    columns = np.column_stack([1.0 * data.a + data.b, (data.x - data.x.mean()) / data.x.std()])
    expected = expit(refitted.intercept_ + columns @ refitted.coef_[0])
    assert_allclose(refitted.predict_proba(data)[:, 1], expected)


@pytest.mark.parametrize("storage", [bool, int, float])
@pytest.mark.parametrize(
    "term",
    [
        "I(a + b + (x > 0))",
        "I(a * b + a + 1)",
        "I(-a)",
        "I(x * -(a + b))",
        "np.log1p(a)",
        "np.exp(-x / 2)",
        "center(a + b)",
        "C(a + b > 0)",
    ],
)
def test_a_formula_of_the_first_release_keeps_the_arithmetic_of_its_storage(term, storage):
    data = DATA.assign(a=DATA.flag.astype(storage), b=(DATA["size"] > 1).astype(storage))
    model = blc.fit(f"y ~ {term}", data.astype({"a": float, "b": float}), method="laplace")
    section = layout.SCHEMA.write(model._schema)
    for formula in (section["formula"], section["encoder"]["formula"]):
        formula["on_floats"] = False
    upgraded = without_on_floats(section)
    assert "on_floats" not in repr(upgraded) and without_on_floats(upgraded) == upgraded
    schema = layout.SCHEMA.read("schema", upgraded, {})
    schema.require_saveable()
    mean = (1.0 * data.a + data.b).mean()
    names = {"np": np, "I": np.asarray, "C": np.asarray, "center": lambda values: values - mean}
    columns = {name: data[name] if storage is bool else 1.0 * data[name] for name in "ab"}
    expected = np.asarray(eval(term, names | columns | {"x": data.x}), float)
    assert_allclose(schema.encoder.encode(data, "model").dense()[:, 0], expected, 1e-12)


@pytest.mark.parametrize(
    ("term", "state"),
    [
        ("I([0]) * 300000000", None),
        ("300000000 * C((0,))", None),
        ("offset('ab') * 300000000", None),
        ("I('%300000000d') % 1", None),
        ("I(X + I(99**99) ** I(99**99))", None),
        ("I(X + C(9) ** 999999999)", None),
        ("np.power([99**99], 999999999)", None),
        ("np.square(" * 40 + "99**99" + ")" * 40, None),
        ("I(np.where(X > 0, 9, None) ** 999999999)", None),
        ("I(np.abs([1, 2]) + np.abs([[1], [2]]) + np.abs([[[1]], [[2]]]))", None),
        ("I(poly(X, 1) > X)", None),
        ("as_stored('add', poly(X, 1), X)", None),
        ("poly(X, 300000000, raw=True)", None),
        ("poly(X, 4000, raw=True)", None),
        ("bs(X, degree=4000)", None),
        ("cr(X, df=I(10**9))", None),
        ("bs(bs(bs(X, df=90), df=90), df=90)", None),
        ("cr(X, df=4)", {"knots": list(range(20_000))}),
        ("scale(X)", {"center": [[0.0]] * 50, "scale": [[[1.0]]] * 50}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_would_cost_far_more_than_its_size_is_refused(term, state, edited):
    path = edited(term, state)
    with pytest.raises(ValueError, match="listed transforms|more columns than the model has"):
        blc.load(path)


def test_a_column_of_text_is_not_repeated(edited):
    model = blc.load(edited("I(np.where(X > 0, G, G) * 300000000)"))
    with pytest.raises(ValueError, match="only numbers can be multiplied"):
        model.predict(DATA)


def test_a_clone_runs_the_checked_terms_and_not_the_text(edited, tmp_path):
    mark = tmp_path / "mark"
    loaded = blc.load(edited("np.tanh(X)", text=f"y ~ I(x + open('{mark}', 'w').write(''))"))
    assert_allclose(clone(loaded).fit(DATA, DATA.y).coef_, loaded.coef_)
    assert not mark.exists()


@pytest.mark.parametrize(
    "terms",
    [
        "I(x / 10**30) + I(size**-0.5) + np.power(2, x)",
        "bs(size, knots=2 * np.log([2, 3]), degree=2)",
        "cr(x, df=4, constraints='center'):g + g",
        "C(g, [[1], [0], [-1]], levels=['c', 'b', 'a'])",
        "scale(bs(x, df=4)) + np.where(g == 'a', x, 0)",
        "bs(x, df=140)",
    ],
)
def test_honest_formulas_are_saved_whole(terms, tmp_path):
    model = blc.fit(f"y ~ {terms}", DATA, method="laplace")
    model.save(tmp_path / "model.blc")
    found = blc.load(tmp_path / "model.blc").predict_proba(DATA.head(3))
    assert_allclose(found, model.predict_proba(DATA)[:3])
