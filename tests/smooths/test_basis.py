"""A smooth's columns, against the three steps that define them, done the long way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline, RBFInterpolator

from bayes_linclass.data.formulas.encoder import learn_formula
from bayes_linclass.data.formulas.formula import parse_formula
from benchmarks.calibration import departures, penalised_splines
from tests.smooths.cases import simulated


def encoded(term, rows, weights=None, new=None):
    encoder = learn_formula(parse_formula(f"y ~ {term}", list(rows), {}), rows, weights)
    matrix = encoder.encode(rows if new is None else new, "model").dense()
    return encoder, matrix[:, encoder.n_plain :]


def assert_same_prior(found, expected, within=1e-7):
    """Columns that differ by a rotation have the same prior."""
    assert found.shape == expected.shape
    assert_allclose(found @ found.T, expected @ expected.T, atol=within)


@pytest.mark.parametrize("seed", range(6))
def test_a_curve_is_the_penalised_natural_spline(seed):
    rng = np.random.default_rng(seed)
    x = [rng.standard_normal(60), rng.lognormal(size=60), rng.integers(0, 7, 60) * 1.0][seed % 3]
    k, weights = int(rng.integers(3, 14)), rng.integers(1, 5, 60) * 1.0
    found = encoded(f"s(x, k={k})", pd.DataFrame({"x": x, "y": 0}), weights)[1]
    assert_same_prior(found, departures(penalised_splines(x, k), np.c_[x**0, x], weights))


def test_each_level_has_its_own_curve_and_all_share_one_scale():
    rows = simulated(80)
    x, levels = rows["x"].to_numpy(), pd.get_dummies(rows["sex"]).to_numpy(float)
    splines = np.hstack([penalised_splines(x, 6) * level[:, None] for level in levels.T])
    expected = departures(splines, np.c_[levels, levels * x[:, None]], np.ones(80))
    encoder, found = encoded("s(x, k=6, by=sex)", rows)
    assert_same_prior(found, expected)
    assert encoder.names[:3] == ["sex[T.m]", "center(x)", "center(x):sex[T.m]"]


def test_a_cycle_is_the_penalised_periodic_spline():
    rows = simulated(200)
    knots, grid = np.linspace(0, 24, 9), (np.arange(24_000) + 0.5) / 1_000
    cardinal = CubicSpline(knots, np.eye(8)[[*range(8), 0]], bc_type="periodic")
    values, axes = np.linalg.eigh(cardinal(grid, 2).T @ cardinal(grid, 2))
    splines = cardinal(rows["hour"]) @ axes[:, 1:] / np.sqrt(values[1:])
    encoder, found = encoded("s(hour, k=8, period=24)", rows)
    assert_same_prior(found, departures(splines, np.ones((200, 1)), np.ones(200)), 1e-5)
    assert encoder.n_plain == 0
    later = encoded("s(hour, k=8, period=24)", rows, new=rows.assign(hour=rows["hour"] - 48))[1]
    assert_allclose(later, found, atol=1e-12)


def test_a_surface_is_the_penalised_thin_plate():
    """Its penalty on the values at the knots is a corner of the inverse of the bordered kernel."""
    rows = simulated(120)
    encoder, found = encoded("s(x, z, k=12)", rows)
    (basis,), raw = encoder.smooths, rows[["x", "z"]].to_numpy()
    knots, points = (basis.low + basis.knots * basis.units) / raw.std(axis=0), raw / raw.std(axis=0)
    apart, plane = np.linalg.norm(knots[:, None] - knots, axis=2), np.c_[np.ones(12), knots]
    bordered = np.block(
        [[apart**2 * np.log(apart + np.eye(12)), plane], [plane.T, np.zeros((3, 3))]]
    )
    values, axes = np.linalg.eigh(np.linalg.inv(bordered)[:12, :12])
    splines = RBFInterpolator(knots, axes[:, 3:] / np.sqrt(values[3:]))(points)
    assert_same_prior(found, departures(splines, np.c_[np.ones(120), points], np.ones(120)))


@pytest.mark.filterwarnings("ignore:The spline of")
def test_beyond_its_ends_a_curve_goes_straight_on():
    rows = simulated(80)
    for end, step in ((rows["x"].max(), 1), (rows["x"].min(), -1)):
        new = pd.DataFrame({"x": end + step * np.array([-1e-6, 0, 1, 2, 30])})
        slopes = np.diff(encoded("s(x)", rows, new=new)[1], axis=0) / np.diff(new, axis=0)
        assert_allclose(slopes, slopes[[0] * 4], atol=1e-6)


@pytest.mark.parametrize("term", ["s(a)", "s(a, by=g)", "s(a, period={})", "s(a, b)"])
def test_on_a_regular_grid_other_units_give_the_very_same_columns(term):
    """So a seed gives the same draws. Ties between axes and between cells are at their worst."""
    a, b, g = (each.ravel() for each in np.meshgrid(range(12), range(12), list("uv")))
    rows = pd.DataFrame({"a": a, "b": b, "g": g, "y": 0})
    other = rows.assign(a=a * 0.37 + 1e4, b=b * 1e-5 - 3)[::-1]
    found = encoded(term.format(12 * 0.37), other)[1][::-1]
    assert_allclose(found, encoded(term.format(12), rows)[1], atol=1e-5)


def test_values_that_differ_by_rounding_are_one():
    x = np.tile([0.1 + 0.2, 0.3, 0.5, 0.7, 0.1 * 7], 8)
    assert len(encoded("s(x)", pd.DataFrame({"x": x, "y": 0}))[0].smooths[0].knots) == 3
