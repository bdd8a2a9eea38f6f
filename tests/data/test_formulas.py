"""Formulas that could give a wrong answer in silence give the right one, or say so."""

import datetime
import io
import tracemalloc
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import bayes_linclass as blc
from tests import tables
from tests.tables import small_binary

pytestmark = pytest.mark.filterwarnings(
    "error::bayes_linclass.DataWarning",
    "error::bayes_linclass.AliasingWarning",
    "ignore:Some levels have only one outcome",
    "ignore::bayes_linclass.ApproximationWarning",
)
ML = blc.LogisticRegression()


def matrix(model, data):
    return model._rows(data).features


def demeaned(values):
    return values - values.mean()


def total(first, second):
    return first + second


def negated(flags):
    return ~flags


def doubled_in_place(values):
    values *= 2
    return values


@pytest.mark.parametrize(
    "term",
    [
        "I(x - np.mean(x))",
        "demeaned(x)",
        "x.rank()",
        "np.cumsum(x)",
        "I(x / x.max())",
        "I(x - x.min())",
        "I(x > x.median())",
        "pd.qcut(x, 3)",
        "pd.cut(x, 3)",
        "x.shift(1, fill_value=0)",
        "x.clip(upper=x.quantile(0.995))",
        "I(x.groupby(g, observed=True).transform('mean'))",
        "scale(x - x.min())",
        "C(x > np.mean(x))",
        "offset(x - np.mean(x))",
        "I(constant - np.mean(constant))",
    ],
)
@pytest.mark.parametrize("weights", [None, np.arange(150) % 3])
def test_a_term_that_needs_the_other_rows_is_refused(term, weights):
    with pytest.raises(
        ValueError, match=r"depends on the other rows.*center\((x|co\w+)\)"
    ) as caught:
        blc.fit(f"y ~ size + {term}", tables.mixed().assign(constant=2.0), weights=weights)
    assert term in str(caught.value)


def test_so_is_such_a_slope_in_a_group_term():
    with pytest.raises(ValueError, match="depends on the other rows"):
        blc.fit("y ~ x + (I(x - np.mean(x)) | g)", tables.mixed())


def test_equal_calls_in_one_factor_both_remember_the_training_rows():
    data = small_binary()
    model = blc.fit("y ~ I(center(x) + center(x))", data, model=ML)
    assert model.predict_proba({"x": [8]})[0, 1] == pytest.approx(0.75206877)


def test_a_function_cannot_change_the_columns():
    data = small_binary()
    model = blc.fit("y ~ doubled_in_place(x):z + x", data, method="laplace")
    assert_allclose(matrix(model, data), np.column_stack([data.x, 2 * data.x * data.z]))


@pytest.mark.parametrize("size", [1, 150])
@pytest.mark.parametrize("column", ["size", "count"])
def test_a_label_that_needs_the_other_rows_is_right_at_once_and_refused_in_batches(column, size):
    data = tables.mixed().assign(count=np.arange(150) % 7)
    model = blc.fit(f"I({column} > np.median({column})) ~ x", data, model=blc.GaussianClassifier())
    by_hand = data.assign(high=data[column] > data[column].median())
    assert_allclose(model.coef_, blc.fit("high ~ x", by_hand, model=model).coef_)
    with pytest.raises(ValueError, match="depends on the other rows.*each batch"):
        model.partial_fit(data.head(size))


BOOLEANS = ["bool", "boolean", "bool[pyarrow]", "object", "int8", "uint8", "Int8", "float32"]


@pytest.mark.parametrize("storage", BOOLEANS)
def test_arithmetic_and_logic_on_booleans(storage):
    data = tables.mixed().assign(a=lambda d: d.flag, b=lambda d: d.x > 0)
    a, b, stored = 1.0 * data.a, 1.0 * data.b, data.astype({"a": storage, "b": storage})
    expected = {
        "I(a + b)": a + b,
        "I(a - b)": a - b,
        "I(-a)": -a,
        "np.add(a, b)": a + b,
        "exp(a)": np.exp(a),
        "I(2 ** (-a))": 0.5**a,
        "I((x > 0) + (size > 1))": b + (data["size"] > 1),
        "I(a & b)": a * b,
        "I(a | (x > 0))": a + b - a * b,
        "I(a ^ b)": abs(a - b),
        "I(~a)": 1 - a,
    }
    for fitted_to in (data, stored):
        model = blc.fit("y ~ " + " + ".join(expected), fitted_to, method="laplace")
        for given in (data, stored, data.assign(a=a, b=b)):
            assert_allclose(matrix(model, given), np.column_stack(list(expected.values())), 1e-15)
    assert blc.fit("I(a + b) ~ size", stored, method="laplace").classes_.tolist() == [0, 1, 2]
    assert (
        blc.fit("I(~a & b) ~ size", stored, method="laplace").predict_table(data).columns[1]
        == "p_False"
    )


@pytest.mark.parametrize(
    "storage", ["int8", "uint8", "Int8", "UInt8", "int8[pyarrow]", "float16", "object", "polars"]
)
def test_small_numbers_do_not_overflow_on_either_side(storage, rng):
    wide = pd.DataFrame(rng.integers(20, 127, (80, 3)), columns=["a", "b", "c"]).assign(
        k=rng.integers(100, 103, 80)
    )
    narrow = wide.astype("int8" if storage == "polars" else storage)
    narrow = pl.from_pandas(narrow) if storage == "polars" else narrow
    by_hand = wide.assign(over=wide.a + wide.b > 150, less=wide.a < wide.b, s=wide.a + wide.b)
    for formula, plain in {
        "I(a + b > 150) ~ c": "over ~ c",
        "I(a - b < 0) ~ c": "less ~ c",
        "cbind(a + b, k) ~ c": "cbind(s, k) ~ c",
    }.items():
        assert_allclose(
            blc.fit(formula, narrow, method="laplace").coef_,
            blc.fit(plain, by_hand, method="laplace").coef_,
        )
    model = blc.fit("I(a > b) ~ C(k) + I(k**12)", narrow, method="laplace")
    assert_allclose(matrix(model, narrow)[:, -1], wide.k.astype(float) ** 12)
    with pytest.raises(ValueError, match="no more successes than trials"):
        blc.fit("p(a, b) ~ c", narrow)


def test_whole_numbers_keep_their_spelling_and_decimals_stay_numbers():
    data = small_binary().assign(d=lambda d: d.z.map(Decimal))
    model = blc.fit("np.minimum(z, 1) ~ C((x > 3) * 1 + (x > 6) * 2)", data, method="laplace")
    assert model.describe().count("[T.3]") == 1 and model.classes_.dtype == np.int64
    assert_allclose(
        matrix(blc.fit("y ~ C(d) + I(2 * d)", data, method="laplace"), data)[:, -1], 2 * data.z
    )


def test_the_users_functions_get_booleans_as_they_did_at_the_fit():
    data = tables.mixed().assign(other=lambda d: d.x > 0)
    model = blc.fit("y ~ negated(flag)", data, method="laplace")
    assert_allclose(matrix(model, data.astype({"flag": "Int64"}))[:, 0], ~data.flag)
    with pytest.warns(blc.DataWarning, match=r"total\(flag, other\) depends on how .* stored"):
        blc.fit("y ~ total(flag, other)", data, method="laplace")


@pytest.mark.parametrize(
    ("terms", "cure"),
    [
        ("x + x**2", r"I\(x\*\*2\)"),
        ("x + x^3", r"I\(x\*\*3\)"),
        ("log(x)**2", r"I\(log\(x\)\*\*2\)"),
        ("(x:z)**2", r"I\(\(x \* z\)\*\*2\)"),
        ("x + x:x", r"I\(x\*\*2\)"),
        ("x * x", r"I\(x\*\*2\)"),
        ("x:z:x", r"I\(x\*\*2\)"),
        ("x - z", r"'- z' would do nothing.*I\(a - b\)"),
        ("-z + .", "'- z' would do nothing"),
        (". - C(z)", r"'- C\(z\)' would do nothing"),
        (". - x:z", "'- x:z' would do nothing"),
        (". - 2019", "write `2019`"),
    ],
)
def test_a_term_that_would_vanish_is_refused(terms, cure):
    with pytest.raises(ValueError, match=cure):
        blc.fit(f"y ~ {terms}", small_binary().assign(**{"2019": 1}))


@pytest.mark.parametrize("terms", ["x * z * x", "x * (x + z)"])
def test_a_crossing_that_may_have_meant_a_square_is_pointed_out(terms):
    with pytest.warns(blc.DataWarning, match=r"I\(x\*\*2\)"):
        model = blc.fit(f"y ~ {terms}", small_binary(), method="laplace")
    assert list(model.summary().index) == ["Intercept", "x", "z", "x:z"]


@pytest.mark.parametrize(
    "terms",
    [
        ". - zz",
        "log(x) + . - zz + I(z**2)",
        ". - (x + zz)",
        "(. - zz)**2",
        ".**2 - x:zz",
        "-zz + .",
    ],
)
def test_a_misspelt_column_to_leave_out(terms):
    with pytest.raises(ValueError, match="no column 'zz'. Did you mean 'z'"):
        blc.fit(f"y ~ {terms}", small_binary())


def test_a_column_may_share_its_name_with_a_function_or_an_option():
    data = small_binary().assign(trials=3, offset=lambda d: d.z / 4, center=0, df=0, C=0)
    found = blc.fit("z | trials(trials) ~ center(x) + offset(offset)", data, model=ML)
    expected = blc.fit("p(z, 3) ~ I(x - 5.5) + offset(z / 4)", data[["x", "z"]], model=ML)
    assert_allclose(found.summary(), expected.summary())
    assert len(blc.fit("y ~ bs(x, df=3) + C(z > 1)", data, method="laplace").summary()) == 5


@pytest.mark.parametrize(
    "terms", ["(x + z)**2", "(x + z) * (x + z)", "x * .", ".**2", "x * z - x:z + z:x - 1 + 1"]
)
def test_the_usual_crossings_draw_no_remark(terms):
    assert len(blc.fit(f"y ~ {terms}", small_binary(), method="laplace").summary()) == 4


@pytest.mark.parametrize(
    ("term", "ours"),
    [
        ("I(x^2)", "I(x**2)"),
        ("I(2 * z^2 + 1) + C(z)", "I(x**2)"),
        ("x**0.5", "I(x**0.5)"),
        ("factor(z)", "C(g)"),
        ("as.factor(z)", "C(g)"),
        ("relevel(z, 1)", "contr.treatment"),
        ("ns(x, 3)", "quantiles of the distinct values"),
        ("cs(x)", "differs between the cutpoints"),
        ("(cs(1) | z)", "differs between the cutpoints"),
        ("x + strata(z)", "conditional logistic"),
        ("mi(x)", "missing or mismeasured"),
        ("mo(z)", "monotonic"),
        ("te(x, z)", "write s(a, b)"),
        ("x + cluster(z)", "(1 | g)"),
        ("ifelse(x > 1, 1, 0)", "np.where"),
        ("pmax(x, 2)", "np.maximum"),
        ("sin(x)", "np.sin"),
        ("poly(x, 2, raw=TRUE)", "True or False"),
        ("bs(x, knots=c(3, 6))", "[1, 2]"),
        ("log(x, z)", "log2(x)"),
        ("I(x > 1 && z > 1)", "(a > 1) & (b > 1)"),
        ("I(x > 1 & z > 1)", "(a > 1) & (b > 1)"),
        ("I(!(x > 1))", "I(~a)"),
    ],
)
def test_rs_spellings_are_answered_with_ours(term, ours):
    with pytest.raises(ValueError) as caught:
        blc.fit(f"y ~ {term}", small_binary())
    assert ours in str(caught.value)


@pytest.mark.parametrize(
    ("label", "ours"),
    [
        ("Surv(x, y)", "censored times"),
        ("y | mi()", "missing or mismeasured"),
        ("y | weights(z)", "weights= in blc.fit"),
        ("cbind(x, y, z)", "two counts"),
    ],
)
def test_so_are_rs_labels(label, ours):
    with pytest.raises(ValueError, match=ours):
        blc.fit(f"{label} ~ 1", small_binary())


def test_the_knots_of_cr_are_at_quantiles_of_the_distinct_values_unless_they_are_given():
    x = np.repeat(np.arange(7.0), [20, 8, 4, 2, 1, 1, 1])
    data = {"x": x, "y": np.arange(len(x)) % 2}
    for size, knots in (("df=3", [0, 3, 6]), ("knots=[1]", [0, 1, 6])):
        expected = CubicSpline(knots, np.eye(3), bc_type="natural")(x)
        model = blc.fit(f"y ~ 0 + cr(x, {size})", data, method="laplace")
        assert_allclose(matrix(model, data), expected, atol=1e-12)


def test_transforms_give_their_definitions():
    data = small_binary()
    x = data.x.to_numpy()
    orthogonal, triangle = np.linalg.qr(np.vander(x, 3, increasing=True))
    for term, expected in {
        "exp10(x / 5)": 10 ** (x / 5),
        "I(x * exp10(2))": 100 * x,
        "exp2(x)": 2**x,
        "log10(x)": np.log(x) / np.log(10),
        "scale(x)": (x - 5.5) / x.std(ddof=1),
        "standardize(x)": (x - 5.5) / x.std(),
        "poly(x, 2)": (orthogonal * np.sign(np.diag(triangle)))[:, 1:],
        "0 + cr(x, df=3)": CubicSpline([1, 5.5, 10], np.eye(3), bc_type="natural")(x),
    }.items():
        found = matrix(blc.fit(f"y ~ {term}", data, method="laplace"), data)
        assert_allclose(found, expected.reshape(10, -1), atol=1e-12, err_msg=term)


@pytest.mark.parametrize(
    "terms",
    [
        "cr(x, df=4)",
        "cc(x, df=4)",
        "cs(x, df=4)",
        "0 + g + cr(x, df=4)",
        "0 + cr(x, df=3) + cr(size, df=3)",
        "g:cr(x, df=3)",
        "size * cr(x, df=3, constraints='center') + size:cc(x, df=3)",
        "bs(np.maximum(x, 0), df=6)",
        "size:cr(x, df=3)",
        "0 + cr(x, df=4)",
        "cr(x, df=4, constraints='center') * g",
        "bs(x, df=5, include_intercept=True)",
        "g + g:bs(x, df=5, include_intercept=True)",
    ],
)
def test_a_spline_is_pointed_out_just_when_it_repeats_other_columns(terms, recwarn):
    data = tables.mixed()
    model = blc.fit(f"y ~ {terms}", data, method="laplace")
    columns = np.column_stack([*[np.ones(150)] * model._schema.intercept, matrix(model, data)])
    said = [each.category for each in recwarn if "add up to 1" in str(each.message)]
    assert set(said) <= {blc.AliasingWarning}
    assert bool(said) == (np.linalg.matrix_rank(columns) < columns.shape[1])


@pytest.mark.parametrize(
    "term",
    ["scale(c)", "standardize(c)", "center(c)", "poly(c, 2)", "bs(c, df=4)", "scale(log(c))"],
)
@pytest.mark.parametrize("values", [7.31, 2.0, [0.3, 0.1 + 0.2] * 5])
def test_rounding_error_in_a_constant_is_not_scaled_up(term, values):
    data = small_binary().assign(c=values)
    with pytest.warns(blc.DataWarning, match="does not vary"):
        model = blc.fit(f"y ~ z + {term}", data, method="laplace")
    expected = blc.fit("y ~ z", data, method="laplace").predict_proba(data)
    assert_allclose(model.predict_proba(data.assign(c=7.32)), expected)


def test_a_polynomial_stops_at_the_degree_that_its_values_support():
    data = small_binary()
    with pytest.warns(blc.DataWarning, match=r"poly\(z, 5\) has only 4 distinct values"):
        model = blc.fit("y ~ poly(z, 5)", data, method="laplace")
    expected = blc.fit("y ~ poly(z, 3)", data, method="laplace").predict_proba({"z": [1.5]})
    assert_allclose(model.predict_proba({"z": [1.5]}), expected)


DAYS = pd.Series(pd.date_range("2021-01-09 09:30", periods=5, freq="40D 1h").repeat(2))
WRITTEN = [
    "%Y-%m-%d",
    "%Y-%m-%d %H:%M:%S",
    "%d/%m/%Y",
    "%m/%d/%y",
    "%d.%m.%Y",
    "%b %d, %Y",
    "%H:%M",
]
DATES = {
    "date": DAYS.dt.date,
    "time": DAYS.dt.time,
    "datetime": DAYS.astype(object),
    "period": DAYS.dt.to_period("M"),
    "arrow time": DAYS.dt.time.astype("time64[us][pyarrow]"),
    "duration": pd.Series([datetime.timedelta(days=n // 2) for n in range(10)], dtype=object),
    **{form: DAYS.dt.strftime(form) for form in [*WRITTEN, "%d-%b-%y", "%Y-%m"]},
}


@pytest.mark.parametrize("kind", DATES)
def test_dates_do_not_become_categories_in_silence(kind):
    data = small_binary().assign(day=DATES[kind])
    for attempt in (
        lambda: blc.fit("y ~ x + day", data, method="laplace"),
        lambda: blc.BayesianLogisticRegression(method="laplace").fit(data[["x", "day"]], data.y),
        lambda: blc.NaiveBayes().fit(data[["day"]], data.y),
    ):
        with pytest.warns(blc.DataWarning, match="'day' holds dates or times.*Convert it"):
            attempt()


def test_typed_dates_are_refused_and_any_dates_can_be_declared_categories(tmp_path):
    data = small_binary().assign(day=DAYS)
    arrow = data.assign(day=DAYS.dt.date.astype("date32[pyarrow]"))
    for typed in (data, arrow, pl.from_pandas(arrow)):
        with pytest.raises(ValueError, match="'day' has type.*Convert it to numbers"):
            blc.fit("y ~ day", typed)
    read = pd.read_csv(io.StringIO(data.to_csv()))
    for model in (blc.BayesianLogisticRegression(method="laplace"), blc.NaiveBayes()):
        expected = blc.fit("y ~ C(day)", data.assign(day=data.index // 2), model=model)
        for each in (data, arrow, read, data.assign(day=DATES["date"])):
            blc.fit("y ~ C(day)", each, model=model).save(tmp_path / "model.blc")
            found = blc.load(tmp_path / "model.blc").predict_proba(each)
            assert_allclose(found, expected.predict_proba({"day": data.index // 2}))


@pytest.mark.parametrize(
    "levels", [["1:10", "1:20", "1:40"], ["1.2.3", "1.2.10", "2.0.1"], ["0-9", "10-19", "20-29"]]
)
def test_ratios_versions_and_ranges_are_not_dates(levels):
    assert (
        len(
            blc.fit(
                "y ~ g", small_binary().assign(g=np.resize(levels, 10)), method="laplace"
            ).summary()
        )
        == 3
    )


@pytest.mark.parametrize(
    "terms",
    [
        "C(x // 2)",
        "C(x % 100):C(x // 400)",
        "pd.cut(x, 9000)",
        "bs(x, df=10**6)",
        "np.abs(poly(x + 1, 100000, raw=True))",
        "cr(log1p(x), 50000)",
        "bs(x, df=3000) + bs(log1p(x), df=3000)",
        "bs(x, df=2000):C(c)",
        "bs(x, df=80):bs(log1p(x), df=80)",
        ":".join(f"C(x % {n} > 0)" for n in range(2, 30)),
    ],
    ids=lambda terms: terms[:30],
)
def test_a_huge_matrix_is_refused_before_it_is_made(terms):
    data = {"x": np.arange(40_000), "y": np.arange(40_000) % 2, "c": np.arange(40_000) % 9}
    tracemalloc.start()
    with pytest.raises(ValueError, match="Too many columns from the formula"):
        blc.fit(f"y ~ {terms}", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("(C(c) | s)", "sds and correlations: 1,805,950"),
        ("(C(c) || s)", "sds and correlations: 1,900"),
        ("s ~ bs(x, df=2000)", "coefficients: 12,000"),
        ("s ~ (1 | c) + (1 | many)", "outside the largest factor: 11,406"),
        ("(bs(x, df=3000) | s)", "sds and correlations"),
        ("C(c) + (1 | many) + (1 | more)", "outside the largest factor: 5,900"),
        ("*".join(f"I(x > {k})" for k in range(30)), "too many terms"),
    ],
    ids=lambda value: value[:30],
)
def test_so_are_huge_group_terms_and_endless_interactions(terms, message):
    x = np.arange(40_000)
    data = {"x": x, "y": x % 2, "c": x % 1900, "s": x % 7, "many": x // 10, "more": x % 4001}
    tracemalloc.start()
    with pytest.raises(ValueError, match=message):
        blc.fit(terms if "~" in terms else f"y ~ {terms}", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8


def test_a_new_level_of_a_computed_category_is_an_error():
    data = small_binary()
    with pytest.raises(ValueError, match=r"C\(x // 4\).*new level \{5.0\}"):
        blc.fit("y ~ C(x // 4)", data, method="laplace").predict({"x": [1, 20]})
    with pytest.raises(ValueError, match=r"new level \{3\}"):
        blc.fit("y ~ C(z, levels=[2, 1, 0])", data)


def test_a_term_that_cancels_to_rounding_error_is_refused():
    data = tables.mixed()
    with pytest.raises(ValueError, match=r"I\(0.1 \* x \* 3 - 0.3 \* x\) varies only by"):
        blc.fit("y ~ size + I(0.1 * x * 3 - 0.3 * x)", data)
    with warnings.catch_warnings():
        warnings.simplefilter("error", blc.DataWarning)
        small = blc.fit("y ~ I(x * 1e-20)", data, method="laplace")
    assert_allclose(
        small.predict_proba(data), blc.fit("y ~ x", data, method="laplace").predict_proba(data)
    )


def test_a_column_can_be_indexed_and_large_codes_need_no_floats():
    data = tables.mixed().assign(code=2**60 + np.arange(150) % 3)
    with pytest.raises(ValueError, match="depends on the other rows"):
        blc.fit("y ~ I(x - x.iloc[0])", data)
    with warnings.catch_warnings():
        warnings.simplefilter("error", blc.DataWarning)
        assert len(blc.fit("y ~ C(code)", data, method="laplace").summary()) == 3
