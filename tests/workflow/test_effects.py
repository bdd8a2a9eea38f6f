"""Which rows an effect is averaged over, and how each column is changed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayes_linclass as blc
from bayes_linclass.workflow.effects import averaging
from tests import tables


@pytest.fixture(scope="module")
def groups():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=10_000), "z": rng.normal(size=10_000)})
    data["n"] = np.ceil(rng.lognormal(2, 2, 10_000)).astype(int)
    data["k"] = rng.binomial(data["n"], special.expit(-1 + data["x"] * (0.8 + data["z"])))
    return data


def slope_at_the_mean(model, data):
    intercept, x, z, both = model.posterior_.mean
    slope = x + both * data["z"]
    p = special.expit(intercept + slope * data["x"] + z * data["z"])
    return np.average(p * (1 - p) * slope, weights=data["n"])


@pytest.mark.parametrize("order", ["x", "n", "k"])
def test_many_weighted_rows_give_their_weighted_average_in_any_order(groups, order):
    model = blc.fit(
        "cbind(k, n - k) ~ x * z", groups.sort_values(order), random_state=0, method="laplace"
    )
    found = model.marginal_effects().loc["x"]
    assert found["mean"] == pytest.approx(slope_at_the_mean(model, groups), abs=0.1 * found["sd"])


def test_where_rows_must_be_sampled_the_interval_allows_for_it(groups, monkeypatch):
    model = blc.fit("cbind(k, n - k) ~ x * z", groups, random_state=0, method="laplace")
    whole = model.marginal_effects().loc["x"]
    monkeypatch.setattr(averaging, "EFFORT", 12_000)
    table = model.marginal_effects()
    found = table.loc["x"]
    assert table.attrs["rows"] == 1_000 and found["sd"] > 5 * whole["sd"]
    assert abs(found["mean"] - whole["mean"]) < 3 * found["sd"]


def test_given_rows_take_weights(rng):
    data = tables.mixed(60).assign(n=rng.integers(0, 4, 60))
    model = blc.fit("y ~ I(x > 0) + size + g", data, weights="n", random_state=0, method="laplace")
    repeated = data.loc[data.index.repeat(data["n"])]
    expected = model.marginal_effects(repeated)
    for weights in ("n", data["n"].to_numpy()):
        assert_allclose(model.marginal_effects(data, weights=weights)["mean"], expected["mean"])
    assert_allclose(model.marginal_effects()["mean"], expected["mean"])
    copies = blc.fit("y ~ I(x > 0) + size + g", repeated, method="laplace").marginal_effects()
    assert copies["change"].tolist() == expected["change"].tolist()
    change = {"g": "b"}, {"g": "a"}
    found = model.contrast(*change, data, weights="n")
    assert_allclose(found["upper"], model.contrast(*change, repeated)["upper"])
    with pytest.raises(ValueError, match="weights go with X"):
        model.marginal_effects(weights="n")


@pytest.mark.parametrize("formula", ["y ~ t + visits", "y ~ t:visits + I(2 * t)", None])
def test_a_column_is_changed_as_in_training_whatever_rows_are_averaged(formula, rng, tmp_path):
    data = pd.DataFrame({"t": rng.integers(0, 2, 300), "visits": rng.poisson(1, 300)})
    y = 2.5 * data["t"] + 0.3 * data["visits"] - 1.5 + rng.logistic(size=300) > 0
    model = blc.BayesianLogisticRegression(random_state=0, method="laplace").fit(data, y)
    model = (
        model
        if formula is None
        else blc.fit(formula, data.assign(y=y), random_state=0, method="laplace")
    )
    model.save(tmp_path / "model.blc")
    rows = data.query("t == 1 and visits < 2")
    on, off = (model.predict_proba(rows.assign(t=t), "quadrature")[:, 1].mean() for t in (1, 0))
    for each in (model, blc.load(tmp_path / "model.blc")):
        found = each.marginal_effects(rows)
        assert found["change"].tolist() == ["1 vs 0", "per unit"]
        assert found.loc["t", "mean"] == pytest.approx(on - off, abs=0.003)


def test_a_step_is_crossed_even_if_the_given_rows_lie_on_one_side(tmp_path):
    data = tables.small_binary()
    model = blc.fit("y ~ I(x > 4)", data, random_state=0, method="laplace")
    model.save(tmp_path / "model.blc")
    for each in (model, blc.load(tmp_path / "model.blc")):
        found = each.marginal_effects(data[data["x"] > 6])
        assert found["change"].item() == "8 vs 3"
        assert found["mean"].item() == pytest.approx(model.marginal_effects()["mean"].item())


@pytest.mark.parametrize("size", [15, 100])
def test_an_effect_that_a_few_of_many_rows_carry(size, rng):
    data = pd.DataFrame({"x": rng.normal(size=20_000), "z": rng.normal(size=20_000), "u": 0})
    data.loc[rng.choice(20_000, size, replace=False), "u"] = 1
    model = blc.fit(
        "y ~ x + z:u", data.assign(y=rng.random(20_000) < 0.4), random_state=0, method="laplace"
    )
    found = model.marginal_effects().loc["z"]
    own = model.marginal_effects(data[data["u"] == 1]).loc["z"]
    assert found["change"] == "per unit"
    for name in ("mean", "lower", "upper"):
        assert found[name] * 20_000 / size == pytest.approx(own[name], abs=0.15 * own["sd"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("two ~ a + b + c + d + s + f + C(k, contr.sum) + offset(o)", {"event": False}),
        ("two ~ 0 + a * b + c + I(c**2) + d + f:s + C(k)", {"link": "cloglog"}),
        ("three ~ a + b + c + d + o + s + f", {"reference": 1}),
        ("three ~ a + b + c + s + f", {"order": [2, 1, 0]}),
        ("two ~ a + b + c + d + f + C(k) + (1 + a | k)", {}),
    ],
)
@pytest.mark.parametrize("sampled", [False, True])
def test_shifting_predictors_is_the_same_as_encoding_anew(formula, options, sampled, monkeypatch):
    rng, n = np.random.default_rng(0), 240 if sampled else 60
    data = pd.DataFrame(rng.normal(size=(n, 5)) * [1, 30, 0.1, 1, 0.3], columns=list("abcdo"))
    data = data.assign(s=rng.integers(2, size=n), k=np.arange(n) % 4, f=rng.choice(list("uvw"), n))
    data["three"] = np.digitize(data["a"] + rng.logistic(size=n), [-1, 1])
    data["two"] = data["three"] > 0
    model = blc.fit(formula, data, method="laplace", random_state=0, **options)
    monkeypatch.setattr(averaging, "EFFORT", 1e6)
    assert len(averaging.plain_columns(model._fit)) > 1
    shifted = model.marginal_effects(as_draws=True)
    monkeypatch.setattr(averaging, "plain_columns", lambda fit: {})
    encoded = model.marginal_effects(as_draws=True)
    assert_allclose(shifted / encoded.std(), encoded / encoded.std(), atol=1e-3)
