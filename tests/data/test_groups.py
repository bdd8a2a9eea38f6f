"""Group terms, from a formula's text to level codes and effect columns."""

import datetime
import os
import pickle
import subprocess
import sys
import warnings
from decimal import Decimal
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone

import bayes_linclass as blc
from bayes_linclass.cli import inputs
from bayes_linclass.cli.arguments import parser
from bayes_linclass.data.design import Needs, build_design
from bayes_linclass.data.formulas.formula import parse_formula
from bayes_linclass.data.new_rows import new_rows
from bayes_linclass.data.partitioned import design_from_formula
from bayes_linclass.data.tables import frames, other_columns
from bayes_linclass.data.thin_levels import describe_thin_levels
from bayes_linclass.data.training import table_from_formula
from bayes_linclass.numerics.draws import number_of
from bayes_linclass.storage import archive, layout
from bayes_linclass.storage.values import Section
from bayes_linclass.workflow.assumptions.replication import predictive_check
from bayes_linclass.workflow.effects import averaging
from bayes_linclass.workflow.effects import changes as effects
from bayes_linclass.workflow.outcomes import outcomes_of

pytestmark = pytest.mark.filterwarnings("error::bayes_linclass.DataWarning")

ROWS = 240
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": RNG.integers(2, size=ROWS),
        "x": RNG.normal(size=ROWS),
        "u": RNG.choice(["N", "Y"], ROWS),
        "g": RNG.integers(1, 13, ROWS),
        "a": RNG.choice(list("pqr"), ROWS),
        "b": RNG.integers(4, size=ROWS),
    }
)
NEEDS = Needs("Model", regression=True, learns_sds=True)


def design_of(text, data=DATA, weights=None, missing="raise"):
    frame = frames.as_frame(data)
    formula = parse_formula(text, list(frame.columns), {})
    table = table_from_formula(formula, frame, weights, missing, False)
    return build_design(table, NEEDS, formula)


def labelled(labels, text="y ~ (1 | g)", **options):
    """The design of a table in which each label has two rows."""
    column = pd.Series(labels, dtype=getattr(labels, "dtype", object)).repeat(2)
    return design_of(text, pd.DataFrame({"g": column, "y": np.arange(len(column)) % 2}), **options)


def codes(design, data, **options):
    return new_rows(design.schema.encoder, data, "Model", **options).levels


ONE = (["Intercept"], [1], [True])


@pytest.mark.parametrize(
    ("right", "population", "factors"),
    [
        ("(1 | g)", ["Intercept"], {"g": ONE}),
        ("0 + x + (1 | C(g))", ["x"], {"g": ONE}),
        ("(1 | g) - 1 + x + (1 | a)", ["x"], {"g": ONE, "a": ONE}),
        ("(x | g)", ["Intercept"], {"g": (["Intercept", "x"], [2], [True])}),
        ("(x - 1 | g)", ["Intercept"], {"g": (["x"], [1], [False])}),
        ("(0 + u | g)", ["Intercept"], {"g": (["u[N]", "u[Y]"], [2], [False])}),
        ("(1 + u || g)", ["Intercept"], {"g": (["Intercept", "u[T.Y]"], [1, 1], [True, False])}),
        (
            "(1 | a:b) + (1 | g) + (0 + x | b:a)",
            ["Intercept"],
            {"a:b": (["Intercept", "x"], [1, 1], [True, False]), "g": ONE},
        ),
        ("(1 | a/b/u)", ["Intercept"], {"a": ONE, "a:b": ONE, "a:b:u": ONE}),
        (". + (1 | a/g)", ["Intercept", "x", "u[T.Y]", "b"], {"a": ONE, "a:g": ONE}),
        ("I((x > 0) | (b > 1)) + (1 | `g`)", ["Intercept", "I((x > 0) | (b > 1))"], {"g": ONE}),
    ],
)
def test_terms_become_factors(right, population, factors):
    schema = design_of(f"y ~ {right}").schema
    assert schema.column_names == population
    found = [(each.name, (each.terms, each.sizes, each.intercepts)) for each in schema.groups]
    assert found == list(factors.items())


def test_rows_hold_each_level_and_the_raw_effect_columns():
    design = design_of("y ~ x + (1 | g) + (u | a:b) + (0 + center(x) | g)")
    rows, (first, second) = design.rows, design.schema.groups
    ones = np.ones(ROWS)
    assert_allclose(rows.slopes.T, [ones, DATA.x - DATA.x.mean(), ones, DATA.u == "Y"])
    assert [first.levels[j] for j in rows.levels[:, 0]] == DATA.g.tolist()
    pairs = list(zip(DATA.a, DATA.b, strict=True))
    assert [second.levels[j] for j in rows.levels[:, 1]] == pairs
    assert second.levels == sorted(set(pairs))
    assert design.schema.encoder.columns == ["x", "u", "g", "a", "b"]
    again = new_rows(design.schema.encoder, DATA[5:9], "Model")
    assert_array_equal(again.levels, rows.take(slice(5, 9)).levels)
    assert_allclose(again.slopes, rows.take(slice(5, 9)).slopes)
    assert rows.subsample(10).levels.shape == (10, 2)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x + 1 | g", "needs parentheses"),
        ("(offset(x) | g)", "Move offset"),
        ("(1 | g) + (x | g)", "'Intercept' more than once"),
        ("(0 | g)", "no effects"),
        ("x * (1 | g)", "can only be added"),
        ("(1 | g):x", "can only be added"),
        ("x - (1 | g)", "can only be added"),
        ("(1 | y)", "'y' is the label"),
        ("(I(2 * y) | g)", "'y' is the label"),
        ("(1 | I(g > 3))", "must be a column"),
        ("(1 | a + b)", "crossed groups"),
        ("(1 |p| g)", "brms"),
        ("(1 | mm(a, b))", "brms's mm"),
        ("(1 | gg)", "Did you mean 'g'"),
        ("(x - xx | g)", "no column 'xx'"),
        ("0 + (1 | g)", "Keep the intercept"),
        ("(I(0 * x + 3) | g)", "same in every row"),
        ("(C(x > 99) | g)", "same in every row"),
        ("(log(x) | g)", r"NaN.*'log\(x\) \| g'"),
        ("(1 | x)", "a level for every row"),
        ("(a | x)", r"comes after the bar: \(x \| g\)"),
    ],
)
def test_mistakes_are_named(right, message):
    with pytest.raises(ValueError, match=message):
        design_of(f"y ~ {right}")


def test_only_one_estimator_takes_groups_and_only_in_memory():
    for model in (blc.LogisticRegression(), blc.NaiveBayes(), blc.GaussianClassifier()):
        with pytest.raises(ValueError, match="Use BayesianLogisticRegression"):
            blc.fit("y ~ x + (1 | g)", DATA, model=model)
    formula = parse_formula("y ~ (1 | g)", list(DATA), {})
    with pytest.raises(ValueError, match=r"Call \.compute"):
        design_from_formula(formula, dd.from_pandas(DATA, 2), None, "raise", NEEDS)


def test_levels_that_cannot_be_fitted():
    with pytest.raises(ValueError, match="only one level, 'p'"):
        design_of("y ~ (1 | a)", DATA[DATA.a == "p"])
    counts = DATA.assign(row=range(ROWS), rest=1 - DATA.y)
    with pytest.raises(ValueError, match="a level for every row"):
        design_of("cbind(y, rest) ~ (1 | row)", counts)
    assert (
        len(design_of("cbind(y, b) ~ (1 | row)", counts.assign(b=2)).schema.groups[0].levels)
        == ROWS
    )
    with pytest.warns(blc.DataWarning, match="label never varies within"):
        assert design_of("y ~ (1 | row)", counts, weights=3).rows.n_rows == ROWS


def test_missing_and_blank_labels():
    with pytest.raises(ValueError, match=r"in 4 rows.*blank group label.*missing='drop'"):
        labelled(["p", "q", " ", None])
    design = labelled(pd.Categorical(["p", "q", "\u200b", None]), missing="drop")
    assert (design.schema.missing, design.schema.groups[0].levels) == ({"g": 4}, ["p", "q"])
    with pytest.raises(ValueError, match=r"Missing values.*new_groups=True"):
        codes(design, {"g": ["p", ""]})


@pytest.mark.parametrize(
    ("right", "data", "message"),
    [
        ("(z | g)", DATA.assign(z=DATA.g % 3), "'z' never varies within a level of 'g'"),
        ("(1 | g) + (1 | h)", DATA.assign(h=-DATA.g), "'g' and 'h' divide the rows into the same"),
        ("(1 | a)", DATA.replace({"a": {"r": "P "}}), "2 labels differ from another only in case"),
        ("x + (1 | g)", DATA.assign(y=DATA.g % 2), "label never varies within a level of 'g'"),
        ("(1 | g) + (0 + a | g)", DATA, "intercept twice"),
        ("(0 + u + x | g) + (0 + a | g)", DATA, "intercept twice"),
        ("(1 | g) + (0 + n + I(1 - n) | g)", DATA.assign(n=DATA.b % 2), "intercept twice"),
        ("(u | x)", DATA.round(1), r"'x' looks like a measurement.*\(x \| g\)"),
        ("age + (u | age)", DATA.assign(age=DATA.g + 30), "'age' looks like a measurement"),
    ],
)
def test_likely_mistakes_are_pointed_out(right, data, message):
    with pytest.warns(blc.DataWarning, match=message):
        design_of(f"y ~ {right}", data)


@pytest.mark.parametrize(
    ("right", "data"),
    [
        ("(1 | g) + (0 + x + b | g)", DATA),
        ("(1 | g) + (0 + u || g)", DATA),
        ("g + x + (x | g)", DATA),
        ("(1 | g)", DATA.astype({"g": float})),
        ("(1 | dose)", DATA.assign(dose=DATA.b / 4)),
        ("(1 | g)", pd.DataFrame({"g": [1, 1, 2, 2, 3, 4], "y": [0, 0, 1, 1, 0, 1]})),
    ],
)
def test_their_ordinary_neighbours_are_not(right, data):
    with warnings.catch_warnings(record=True) as caught:
        design_of(f"y ~ {right}", data)
    assert not caught


def test_many_levels_draw_no_remark_and_no_limit():
    design = labelled(pd.Series([*map(str, range(40_000)), "other"]))
    assert design.rows.levels.max() == 40_000
    pooled = DATA.assign(y=(DATA.a == "p") | (DATA.a == "q") & (DATA.x > 0))
    assert describe_thin_levels(design_of("y ~ (1 | a)", pooled)) is None


DAYS = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
LEVELS = [
    [1, 2, 2**62 + 1],
    [0.5, 1.5],
    [False, True],
    [3, 7.5, "a", "b"],
    [Decimal("1.10"), Decimal("2.5")],
    DAYS,
    pd.to_datetime(DAYS).tolist(),
    pd.to_datetime(DAYS).tz_localize("Europe/Paris").tolist(),
]


@pytest.mark.parametrize("levels", LEVELS)
def test_labels_keep_their_type_and_survive_saving(levels, tmp_path):
    design = labelled(pd.Series(levels[::-1]))
    for each in (design, reloaded(design, tmp_path), pickle.loads(pickle.dumps(design))):
        found = each.schema.groups[0].levels
        assert (found, list(map(type, found))) == (levels, list(map(type, levels)))
        assert_array_equal(codes(each, each.source), design.rows.levels)


def test_other_libraries_and_categoricals():
    design = design_of("y ~ (x | a:g)")
    for table in (
        pl.from_pandas(DATA),
        pa.table(DATA),
        DATA.convert_dtypes(dtype_backend="pyarrow"),
    ):
        assert (
            design_of("y ~ (x | a:g)", table).schema.groups[0].levels
            == design.schema.groups[0].levels
        )
        assert_array_equal(codes(design, table), design.rows.levels)
    ordered = pd.Categorical(["low", "high"], ["none", "low", "high"])
    assert labelled(ordered).schema.groups[0].levels == ["low", "high"]


def test_labels_that_differ_only_in_type():
    with pytest.raises(ValueError, match="12, '12' differ only in type"):
        labelled([12, "12", 3])
    design = labelled([12, 13, "North"])
    assert codes(design, {"g": [12.0, 13.0]}).ravel().tolist() == [0, 1]
    assert codes(design, {"g": ["South"]}) < 0
    with pytest.raises(ValueError, match=r"'12' of 'g'.*known level 12 only in type"):
        codes(design, {"g": ["12"]})
    with pytest.raises(ValueError, match="only in type"):
        codes(design_of("y ~ (1 | a:b)"), {"a": "p", "b": "1"})


def test_new_groups_need_no_labels():
    design = design_of("y ~ x + (1 | a/b)")
    with pytest.raises(ValueError, match=r"no column 'a'.*new_groups=True"):
        codes(design, DATA[["x"]])
    found = codes(design, {"x": [0] * 4, "a": ["p", "p", None, None]}, new_groups=True)
    assert (found < 0).all()
    assert [pd.factorize(column)[0].tolist() for column in found.T] == [[0, 0, 1, 2], [0, 1, 2, 3]]


def test_dask_partitions_agree_on_codes():
    design, new = design_of("y ~ x + (1 | g)"), DATA.assign(g=DATA.g + 6)

    def collected(frame, new_groups):
        rows = new_rows(design.schema.encoder, dd.from_pandas(frame, 3), "Model", new_groups)
        assert rows.subsample(9).slopes.shape[1] == 1
        return rows.collect(lambda block: block.levels[:, 0])

    assert_array_equal(collected(new, False), codes(design, new)[:, 0])
    assert len(set(collected(new[["x"]], True))) == ROWS


def test_an_unseen_code_is_the_same_in_another_process():
    code = "from bayes_linclass.data.groups.group_labels import *; print(unseen_codes(['new'])[0])"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert int(printed) == codes(labelled(["p", "q"]), {"g": ["new"]})


LABELS = st.integers(-5, 5) | st.floats(-5, 5) | st.text("abc", min_size=1, max_size=2) | st.dates()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(LABELS, min_size=2, max_size=8, unique=True), st.lists(LABELS, min_size=1))
def test_a_code_depends_on_the_label_alone(known, new):
    warnings.filterwarnings("ignore", "No label of")
    design, frame = labelled(known), pd.DataFrame({"g": pd.Series(new, dtype=object)})
    levels, found = design.schema.groups[0].levels, codes(design, frame)[:, 0]
    for row, (label, code) in enumerate(zip(new, found, strict=True)):
        assert levels[code] == label if label in known else code < 0
        assert (found == code).tolist() == [other == label for other in new]
        assert codes(design, frame[row : row + 1]) == code


def reloaded(design, folder, edit=lambda content: None):
    content = Section(schema=layout.SCHEMA.write(design.schema), data=layout.DATA.write(design))
    edit(content)
    archive.write(folder / "design.blc", content)

    def read(version, content):
        schema = layout.SCHEMA.read("schema", content["schema"], {})
        schema.require_saveable()
        return layout.DATA.read("data", content["data"], {"schema": schema})

    return archive.read(folder / "design.blc", read)


def test_saved_groups_encode_as_before(tmp_path):
    design = design_of("y ~ x + (scale(x) + u || a/b) + (1 | g)")
    loaded = reloaded(design, tmp_path)
    assert list(map(repr, loaded.schema.groups)) == list(map(repr, design.schema.groups))
    assert loaded.schema.formula.groups == design.schema.formula.groups
    for rows in (loaded.rows, new_rows(loaded.schema.encoder, DATA, "Model")):
        assert_array_equal(rows.levels, design.rows.levels)
        assert_array_equal(rows.slopes, design.rows.slopes)


def test_a_file_without_groups_has_no_field_for_them():
    design = design_of("y ~ x")
    assert "groups" not in layout.SCHEMA.write(design.schema)["formula"]
    assert set(layout.DATA.write(design)["rows"]) == {"target", "features", "weights", "offset"}


def test_saved_group_terms_are_checked(tmp_path):
    with pytest.raises(ValueError, match="listed transforms"):
        design_of("y ~ (I(x.to_numpy().copy()) | g)").schema.require_saveable()
    design, unlisted = design_of("y ~ (x | g)"), [["1"], ["print(_column_1_)"]]
    edits = [
        lambda file: file["schema"]["formula"]["groups"][0].update(terms=unlisted),
        lambda file: file["schema"]["encoder"]["effects"][0]["formula"].update(terms=unlisted),
        lambda file: file["schema"]["encoder"].update(group_levels=[[1] * 12]),
        lambda file: file["data"]["rows"].update(levels=design.rows.levels + 1),
        lambda file: file["data"]["rows"].pop("slopes"),
    ]
    for edit in edits:
        with pytest.raises(ValueError, match=r"listed transforms|do not match"):
            reloaded(design, tmp_path, edit)


def command_line(folder, labels, *command):
    path = folder / "rows.csv"
    path.write_text("y,g\n" + "".join(f"{j % 2},{each}\n" for j, each in enumerate(labels)))
    return parser().parse_args([*command, str(path), "-o", "out"])


FIT, PREDICT = ("fit", "--formula", "y ~ (1 | g)"), ("predict", "model.blc")


@pytest.mark.parametrize(
    ("fitted", "levels", "new", "expected"),
    [
        ("007 010 12", ["007", "010", "12"], "12 007 99", [2, 0, -1]),
        ("1 2 10", [1, 2, 10], "10 2.0 99 new", [2, 1, -1, -1]),
        ("1 2 3 4 5b", ["1", "2", "3", "4", "5b"], "2 6", [1, -1]),
        ("0.5 1.25", [0.5, 1.25], "1.250 3", [1, -1]),
        ("TRUE FALSE", [False, True], "true maybe", [1, -1]),
    ],
)
def test_the_command_line_reads_labels_alike_both_times(fitted, levels, new, expected, tmp_path):
    text, table, *_ = inputs.rows_to_fit(command_line(tmp_path, fitted.split() * 2, *FIT), False)
    design = design_of(text, table)
    assert design.schema.groups[0].levels == levels
    table = inputs.rows_to_predict(command_line(tmp_path, new.split(), *PREDICT), design.schema)[0]
    assert codes(design, table).clip(min=-1).ravel().tolist() == expected


def test_the_command_line_matches_dates_and_needs_no_labels_of_new_groups(tmp_path):
    design = labelled(pd.to_datetime(DAYS))
    options = command_line(tmp_path, ["2024-01-02"], *PREDICT)
    assert codes(design, inputs.rows_to_predict(options, design.schema)[0]) == 1
    schema = design_of("y ~ (1 | a)").schema
    with pytest.raises(ValueError, match=r"no column 'a'.*new.groups"):
        inputs.rows_to_predict(options, schema)
    options = command_line(tmp_path, "pq", "predict", "--new-groups", "model.blc")
    table = inputs.rows_to_predict(options, schema)[0]
    assert new_rows(schema.encoder, table.dropna(), "Model", new_groups=True).n_rows == 2


def log_odds(rows):
    return rows.features.sum(axis=1) + rows.slopes.sum(axis=1) * rows.levels[:, 0].clip(min=0) / 10


def known_fit(design):
    """Every coefficient is 1, and every effect of the jth level is j / 10, in all draws."""

    def probabilities_at(draws):
        return lambda rows: np.tile(
            expit([-log_odds(rows), log_odds(rows)])[:, None], (number_of(draws), 1)
        )

    fit = SimpleNamespace(
        reduced=lambda design: design,
        schema=design.schema,
        width=1,
        generative=True,
        is_wide=False,
        representatives=lambda size=8: {"theta": np.zeros((size, 1))},
        probabilities_at=probabilities_at,
    )
    fit.inner = fit
    return fit


def test_effects_see_group_slopes_and_leave_rows_in_their_groups():
    design = design_of("y ~ b + (x + u | b) + (1 | a)")
    fit, p = known_fit(design), expit(log_odds(design.rows))
    rows = averaging.training_rows(fit, design)
    table = effects.marginal_effects(fit, rows, rows).table(0.9)
    assert table["change"].to_dict() == {"b": "per unit", "x": "per unit", "u": "Y vs N"}
    expected = np.mean(p * (1 - p)), np.mean(p * (1 - p) * DATA.b / 10)
    assert_allclose(table.loc[["b", "x"], "mean"], expected, rtol=1e-4)


def test_a_contrast_may_set_the_group():
    design = design_of("y ~ (1 | a)")
    fit = known_fit(design)
    found = effects.contrast(
        fit, {"a": "r"}, {"a": "p"}, averaging.training_rows(fit, design), outcomes_of(fit.schema)
    ).table(0.9)
    assert_allclose(found["mean"], expit(0.2) - 0.5)


def test_a_predictive_check_splits_by_groupings_that_have_few_levels():
    design = design_of("y ~ x + (1 | g) + (1 | a:b) + (1 | h)", DATA.assign(h=np.arange(ROWS) // 2))
    sizes = predictive_check(known_fit(design), design, None, 0.9, 0).index.value_counts()
    assert sizes.to_dict() == {"(all)": 1, "x": 4, "g": 12, "a:b": 12}
    assert len(predictive_check(known_fit(design), design, "h", 0.9, 0)) == 1 + ROWS // 2


def observed(model, by):
    table = model.posterior_predictive_check(by, random_state=0).iloc[1:]
    return dict(zip(table["group"], table["observed"], strict=True))


def totals(data, values):
    return {str(level): total for level, total in values.groupby(data.g.to_numpy()).sum().items()}


@pytest.mark.parametrize("shared", sorted({False, other_columns._COPIES_ON_WRITE}))
def test_a_predictive_check_takes_a_column_that_the_model_lacks(shared, monkeypatch):
    monkeypatch.setattr(other_columns, "_COPIES_ON_WRITE", shared)
    data = DATA.assign(x=DATA.x.mask(DATA.a == "r"), w=DATA.b, rest=3).set_axis([0] * ROWS)
    model = blc.fit("cbind(y, rest) ~ x", data, weights="w", missing="drop")
    expected = totals(data, data.y * data.w * data.x.notna())
    data.iloc[:, data.columns.get_loc("g")] = 0
    assert observed(model, "g") == expected
    refitted = clone(blc.fit("y ~ x", DATA)).fit(DATA, DATA.y, sample_weight=DATA.b)
    assert observed(refitted, "g") == totals(DATA, DATA.y * DATA.b)


def test_codes_are_split_by_level_and_measurements_by_quartile():
    days = pd.date_range("2024-01-01", periods=ROWS)
    data = DATA.assign(income=np.arange(ROWS), z=DATA.x.mask(DATA.b == 0), day=days)
    model = blc.fit("y ~ g", data)
    sizes = {
        by: len(observed(model, by)) for by in ["g", "C(g)", "income", "C(income)", "z", "day"]
    }
    assert sizes == {"g": 4, "C(g)": 12, "income": 4, "C(income)": ROWS, "z": 5, "day": 4}
    with pytest.raises(ValueError, match="Did you mean 'income'"):
        observed(model, "incme")


def test_unused_columns_are_neither_saved_nor_pickled(tmp_path):
    model = blc.fit("y ~ x", DATA.assign(secret="private", odd=[lambda: 0] * ROWS))
    model.save(tmp_path / "model.blc", include_data=True)
    assert b"private" not in (tmp_path / "model.blc").read_bytes() + pickle.dumps(model)
    with pytest.raises(ValueError, match="keeps only the columns that it uses"):
        observed(blc.load(tmp_path / "model.blc"), "g")


@pytest.mark.parametrize(
    ("labels", "changed", "cause"),
    [
        (2**60 + np.arange(5), lambda g: g.astype(float), "too large for a float"),
        (pd.date_range("2020", periods=5), lambda g: g.dt.tz_localize("UTC"), "only in type"),
        (np.arange(1, 6) / 10, lambda g: g.astype(np.float32), None),
    ],
)
def test_a_change_of_storage_never_silently_moves_a_row_to_another_group(labels, changed, cause):
    data = pd.DataFrame({"g": labels.repeat(8), "y": np.arange(40) % 8 < np.arange(40) // 6})
    model = blc.fit("y ~ (1 | g)", data, method="ep")
    other = data.assign(g=changed(data["g"]))
    if cause is None:
        assert np.array_equal(model.predict_proba(other), model.predict_proba(data))
    else:
        with pytest.raises(ValueError, match=cause):
            model.predict_proba(other)
