"""Coefficients with no rows or too few, against the rank of the matrix and a conditional fit."""

import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import bayes_linclass as blc
from bayes_linclass.data.formulas import empty_cells

pytestmark = pytest.mark.filterwarnings(
    "error::bayes_linclass.DataWarning", "ignore::bayes_linclass.ApproximationWarning"
)
RNG = np.random.default_rng(0)
FULL = pd.DataFrame(
    {"rx": RNG.choice(["a", "b"], 400), "ward": RNG.choice(list("pqr"), 400)}
    | {"x": RNG.normal(size=400), "y": RNG.integers(2, size=400)}
).assign(code=lambda d: 1 + (d.ward == "p"), flag=lambda d: d.rx == "b")
GAPPED = FULL.query("not (rx == 'b' and ward == 'p')")
A, B = {"rx": "a"}, {"rx": "b"}


def fit(formula, data):
    warnings.filterwarnings("ignore", "Some levels have only one outcome")
    return blc.fit(formula, data, method="laplace", random_state=0)


@pytest.mark.parametrize("trial_rows", [3, 2_000])
@pytest.mark.parametrize("data", [FULL, GAPPED], ids=["full", "gapped"])
@pytest.mark.parametrize(
    "terms",
    [
        "rx * ward",
        "rx + ward",
        "x:rx:ward",
        "rx * code",
        "flag * C(code)",
        "I(rx == 'a') * I(ward == 'p')",
        "rx * x + ward * bs(x**2, df=3)",
        "flag + flag:I(ward != 'q')",
    ],
)
def test_a_cell_is_pointed_out_just_when_a_column_is_lost(terms, data, trial_rows, monkeypatch):
    monkeypatch.setattr(empty_cells, "TRIAL_ROWS", trial_rows)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit(f"y ~ {terms}", data)
    columns = np.column_stack([np.ones(len(data)), model._rows(data).features])
    said = any("interaction has no rows in 1 cell" in str(each.message) for each in caught)
    assert said == (np.linalg.matrix_rank(columns) < columns.shape[1])


def test_an_answer_that_reaches_an_empty_cell_is_pointed_out(tmp_path):
    cell = r"1 cell \(rx = 'b' with ward = 'p'\)"
    with pytest.warns(blc.DataWarning, match=cell):
        model = fit("y ~ rx * ward + x", GAPPED)
    model.save(tmp_path / "model.blc")
    for attempt in (
        lambda: model.contrast(B, A),
        lambda: model.marginal_effects(by="ward"),
        lambda: blc.load(tmp_path / "model.blc").contrast(B, A, GAPPED),
        lambda: blc.plot.probability_curve(model, GAPPED, "rx", by="ward", ax=Figure().subplots()),
    ):
        with pytest.warns(blc.DataWarning, match=f"{cell}, which no training row") as caught:
            attempt()
        assert len(caught) == 1
    model.contrast({"x": 1}, {"x": 0})
    model.contrast(B, A, GAPPED[GAPPED.ward != "p"])
    model.partial_fit(FULL).contrast(B, A, FULL)


def test_matched_pairs_as_a_factor_are_pointed_out_since_they_double_the_log_odds_ratio():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 2))
    first = rng.random(60) < expit(x[:, 0] - x[:, 1])
    data = {"x": x.ravel(), "y": np.c_[first, ~first].ravel(), "pair": np.arange(120) // 2}
    differences = {"x": x[:, 0] - x[:, 1], "y": first}
    conditional = blc.fit("y ~ 0 + x", differences, model=blc.LogisticRegression())
    said = "'pair' has a coefficient for each of 60 levels, with 2 rows for each"
    with pytest.warns(blc.DataWarning, match=said):
        model = blc.fit("y ~ x + C(pair)", data, model=blc.LogisticRegression())
    assert model.summary().loc["x", "estimate"] == pytest.approx(2 * conditional.coef_.item())
    with pytest.warns(blc.DataWarning, match=said):
        fit("y ~ x + C(pair)", data)
    fit("y ~ C(pair)", data)
    blc.fit("y ~ x + C(pair)", data, weights=10, method="laplace")
