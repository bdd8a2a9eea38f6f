"""The columns that treatment coding leaves out, against indicators built by hand."""

import re
import time
from collections import Counter

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayes_linclass as blc
from bayes_linclass.data.columns.omitted_levels import omitted_levels
from bayes_linclass.data.columns.term_names import term_of
from bayes_linclass.data.formulas.encoder import learn_formula
from bayes_linclass.data.formulas.formula import INTERCEPT, parse_formula
from bayes_linclass.data.schema import Schema

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.DataWarning")

# Each formula, and how many columns it omits.
OMITTED = {
    "a": 1,
    "a + b + x": 2,
    "a*b": 8,
    "a:b": 5,
    "0 + a:b": 0,
    "a*x": 2,
    "a:x": 0,
    "b:x + a:x": 1,
    "0 + a + b": 1,
    "0 + a + two": 1,
    "0 + two": 0,
    "a + two": 1,
    "two*x": 1,
    "a*two": 5,
    "a*bs(x, df=4)": 5,
    "a*bs(x, df=4, include_intercept=True)": 4,
    "0 + bs(x, df=4, include_intercept=True) + a": 1,
    "a*b*c": 44,
    "a/b/c": 16,
    "a:b + b:c + a:c:x": 9,
    "C(a, Treatment('b'))*b": 8,
    "C(a, contr.SAS)*x": 2,
    "a*flag": 2,
    "a*C(flag)": 5,
    "a*C(b, contr.sum)": 4,
    "C(b, contr.poly)/a": 4,
    "0 + C(b, contr.helmert) + a": 1,
    "C(b, [[1], [2], [4], [8]])/a": 1,
    "a*one": 1,
    "a:one": 1,
    "2:a + offset(x)": 1,
}


def table(n_rows=600, **sizes):
    rng = np.random.default_rng(0)
    levels = {"a": list("abc"), "b": list("pqrs"), "c": list("uvw"), "two": ["no", "yes"]}
    levels |= {name: [f"l{k:04}" for k in range(size)] for name, size in sizes.items()}
    columns = {name: rng.permutation(np.resize(each, n_rows)) for name, each in levels.items()}
    numbers = {"x": rng.normal(size=n_rows), "flag": rng.random(n_rows) < 0.5}
    return pd.DataFrame(columns | numbers | {"one": "only", "y": rng.integers(2, size=n_rows)})


def schema_of(terms, frame):
    formula = parse_formula(f"y ~ {terms}", list(frame), {})
    encoder, intercept = learn_formula(formula, frame, None), INTERCEPT in formula.terms
    return Schema(encoder, formula, "y", np.arange(2), 1, intercept, len(frame), 0.0, 0, {})


def every_column(schema, frame):
    found, given = omitted_levels(schema), schema.encoder.encode(frame, "model").dense()
    columns = np.hstack([given, given @ found.combinations + found.constants])
    return columns, schema.encoder.names + found.names, found.sets


def by_hand(name, frame):
    column = np.ones(len(frame))
    for part in name.split(":"):
        level = re.fullmatch(r"(?:C\((\w+).*\)|(\w+))\[(?:T\.)?([a-zA-Z]\w*)\]", part)
        if level:
            column *= frame[level[1] or level[2]].astype(str) == level[3]
        else:
            encoder = schema_of(re.sub(r"\[[^][]*\]$", "", part), frame).encoder
            column *= encoder.encode(frame, "model").dense()[:, encoder.names.index(part)]
    return column


@pytest.mark.parametrize(("terms", "count"), OMITTED.items())
def test_omitted_columns_are_the_products_that_they_name(terms, count):
    frame = table()
    schema = schema_of(terms, frame)
    columns, names, sets = every_column(schema, frame)
    given = len(schema.encoder.names)
    assert len(set(names)) == len(sets) == given + count
    assert schema.intercept or not omitted_levels(schema).constants.any()
    scale = 2 if terms.startswith("2:") else 1
    for j in range(given, len(names)):
        np.testing.assert_allclose(columns[:, j], scale * by_hand(names[j], frame), atol=1e-12)
        assert {term_of(names[k]) for k in np.flatnonzero(sets == sets[j])} == {term_of(names[j])}
        assert sets[j] in sets[:given]


@pytest.mark.parametrize(
    "terms",
    ["a", "a*b", "a:b", "a*x", "b:x + a:x", "0 + a + two", "a*bs(x, df=4)", "a*b*c", "a/two"],
)
def test_the_columns_and_their_sets_do_not_depend_on_the_references(terms):
    def as_sets(frame):
        columns, _, sets = every_column(schema_of(terms, frame), frame)
        keys = (np.arange(len(frame)) ** 0.5 @ columns).round(6)
        return sorted(sorted(keys[sets == number]) for number in set(sets))

    frame = table()
    backwards = {
        name: pd.Categorical(frame[name], sorted(set(frame[name]), reverse=True))
        for name in ("a", "b", "c", "two")
    }
    assert as_sets(frame) == as_sets(frame.assign(**backwards))


def test_sets_hold_the_columns_that_differ_only_in_their_levels():
    found = omitted_levels(schema_of("two + a*poly(x, 2) + C(b, contr.sum)", table()))
    assert found.names == ["a[T.a]", "a[T.a]:poly(x, 2)[1]", "a[T.a]:poly(x, 2)[2]"]
    assert found.sets.tolist() == [-1, 0, 0, -1, -1, -1, -1, -1, 1, 1, 2, 2, 0, 1, 2]


@pytest.mark.parametrize("terms", ["x", "two + flag*x", "C(a, contr.sum)*x", "one + x"])
def test_some_formulas_omit_nothing(terms):
    assert omitted_levels(schema_of(terms, table())) is None


def test_a_level_outside_the_model_is_not_offered():
    assert omitted_levels(schema_of("0 + C(b, [[1], [2], [4], [8]]) + a", table())).names == []


def test_every_kind_of_data_is_served():
    frame = table()
    numbers, model = frame[["x"]].to_numpy(), blc.BayesianLogisticRegression(method="laplace")
    for features in (numbers, sparse.csr_array(numbers), frame[["x", "flag"]]):
        assert omitted_levels(model.fit(features, frame.y)._fit.schema) is None
    assert omitted_levels(model.fit(frame[["a", "x"]], frame.y)._fit.schema).names == ["a[T.a]"]
    for formula, data in [("y ~ a + (1 | b)", frame), ("y ~ a", dd.from_pandas(frame, 2))]:
        schema = blc.fit(formula, data, method="laplace")._fit.schema
        assert omitted_levels(schema).names == ["a[T.a]"]


@pytest.mark.parametrize(
    ("terms", "sizes"),
    [("a", {"a": 2000}), ("a*b", {"a": 50, "b": 50}), ("0 + a:b + c", {"a": 50, "b": 50})],
)
def test_many_levels_are_quick(terms, sizes):
    frame = table(4000, **sizes)
    schema, start = schema_of(terms, frame), time.process_time()
    found = omitted_levels(schema)
    assert time.process_time() - start < 2
    last = schema.encoder.encode(frame, "model").features @ found.combinations[:, [-1]]
    assert (last.toarray()[:, 0] + found.constants[-1] == by_hand(found.names[-1], frame)).all()
    assert max(Counter(found.sets).values()) == np.prod(list(sizes.values()))
