"""Predictions, effects and contrasts, against sums over the posterior's own draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax

from tests.grouped import cases
from tests.grouped.cases import CROSSED, FORMS, SLOPES, chances, simulated

pytestmark = pytest.mark.filterwarnings("ignore:No label of")
KNOWN = pd.DataFrame({"x": [-3.0, 0.0, 1.0, 2.5, 5.0], "g": ["g00", "g03", "g03", "g07", "g11"]})
UNSEEN = KNOWN.assign(g=["a", "a", "b", "c", "a"])
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


@pytest.fixture(scope="module", params=FORMS)
def model(request):
    return cases.shared(SLOPES, request.param)


@pytest.fixture(scope="module")
def draws(model):
    return cases.draws_of(model, 20_000)


def population(draws, x):
    """The (S, n) mean and sd of the predictor over the levels that might be."""
    names = ["Intercept", "x", "sd(Intercept | g)", "sd(x | g)", "cor(Intercept, x | g)"]
    (w0, w1, s0, s1, r), x = draws[names].to_numpy().T[..., None], np.asarray(x)
    return w0 + w1 * x, np.sqrt(s0**2 + 2 * r * s0 * s1 * x + (s1 * x) ** 2)


def assert_has_tails(values, table):
    """The interval's ends cut 2.5% from each side of (S, n) probabilities."""
    assert_allclose((values < table["lower_yes"].to_numpy()).mean(axis=0), 0.025, atol=0.015)
    assert_allclose((values > table["upper_yes"].to_numpy()).mean(axis=0), 0.025, atol=0.015)
    assert_allclose(table["lower_no"], 1 - table["upper_yes"], atol=1e-9)


@pytest.mark.parametrize("method", [None, "quadrature", "monte_carlo", "probit"])
def test_a_known_level_has_its_own_effects(model, draws, method):
    expected = chances(draws, KNOWN).mean(axis=0)
    assert_allclose(model.predict_proba(KNOWN, method)[:, 1], expected, atol=0.015)


def test_the_plug_in_prediction_is_at_the_means_and_at_no_effect_for_an_unseen_level(model):
    w, effects = model.summary()["mean"], model.group_effects()["mean"].unstack().loc[KNOWN["g"]]
    typical = w["Intercept"] + w["x"] * KNOWN["x"].to_numpy()
    own = effects["Intercept"].to_numpy() + effects["x"].to_numpy() * KNOWN["x"].to_numpy()
    assert_allclose(model.predict_proba(KNOWN, "plugin")[:, 1], expit(typical + own), atol=1e-6)
    assert_allclose(model.predict_proba(UNSEEN, "plugin")[:, 1], expit(typical), atol=1e-6)


@pytest.mark.parametrize("method", [None, "monte_carlo"])
def test_an_unseen_level_is_averaged_over_the_population(model, draws, method):
    mean, sd = population(draws, UNSEEN["x"])
    expected = (expit(mean[..., None] + sd[..., None] * NODES) @ WEIGHTS).mean(axis=0)
    assert_allclose(model.predict_proba(UNSEEN, method)[:, 1], expected, atol=0.015)


def test_the_interval_of_an_unseen_level_includes_the_variation(model, draws, rng):
    assert_has_tails(
        expit(rng.normal(*population(draws, UNSEEN["x"]))), model.predict_table(UNSEEN)
    )


@pytest.mark.parametrize("rows", [KNOWN, KNOWN[["x"]]], ids=["column ignored", "column absent"])
def test_new_groups_takes_every_level_as_unseen_and_leaves_the_model_alone(model, rows):
    before = model.predict_proba(KNOWN)
    assert_allclose(model.predict_proba(rows, new_groups=True), model.predict_proba(UNSEEN))
    found, expected = model.predict_table(rows, new_groups=True), model.predict_table(UNSEEN)
    pd.testing.assert_frame_equal(found, expected)
    drawn = model.probability_draws(rows, 4_000, new_groups=True)
    assert_allclose(drawn.mean(axis=0), model.predict_proba(UNSEEN), atol=0.035)
    assert np.array_equal(model.predict_proba(KNOWN), before)


def test_the_grouping_column_is_needed_unless_groups_are_new(model):
    with pytest.raises(ValueError, match="new_groups=True"):
        model.predict_proba(KNOWN[["x"]])
    with pytest.raises(TypeError, match="True or False"):
        model.predict_proba(KNOWN, new_groups="yes")


def test_rows_of_one_unseen_level_share_a_draw_and_other_levels_do_not(model, draws):
    rows = pd.DataFrame({"x": [0.0, 1.0, 2.0, 0.0, 0.0], "g": ["a", "a", "a", "a", "b"]})
    a = logit(model.probability_draws(rows, 8_000)[..., 1])
    assert_allclose(a[:, 0], a[:, 3])
    assert_allclose(a[:, 1], (a[:, 0] + a[:, 2]) / 2, atol=1e-4)
    intercepts, slopes = (np.mean(draws[f"sd({term} | g)"] ** 2) for term in ("Intercept", "x"))
    assert np.var(a[:, 0] - a[:, 4]) == pytest.approx(2 * intercepts, rel=0.2)
    assert np.var(a[:, 1] - a[:, 0]) == pytest.approx(slopes + draws["x"].var(), rel=0.2)


def test_an_unseen_level_keeps_its_draw_across_blocks_of_rows(model):
    rows = pd.DataFrame({"x": 1.0, "g": np.tile(["a", "b"], 2_000)})
    drawn = model.probability_draws(rows, 200)[..., 1]
    assert np.ptp(drawn[:, ::2], axis=1).max() < 1e-12 < np.abs(drawn[:, 0] - drawn[:, 1]).min()


@pytest.mark.parametrize("method", FORMS)
def test_one_factor_may_be_known_and_the_other_unseen(method):
    model = cases.shared(CROSSED, method)
    d = cases.draws_of(model, 20_000)
    rows = pd.DataFrame({"x": 1.0, "g": ["g02", "g02", "a", "a"], "site": ["w", "a", "w", "a"]})
    g, site = d["Intercept | g = g02"], d["Intercept | site = w"]
    of_g, of_site = d["sd(Intercept | g)"], d["sd(Intercept | site)"]
    means = np.array([g + site, g, site, 0 * g]) + (d["Intercept"] + d["x"]).to_numpy()
    sds = np.array([0 * g, of_site, of_g, np.hypot(of_g, of_site)])
    values = expit(means[..., None] + sds[..., None] * NODES)
    assert_allclose(model.predict_proba(rows)[:, 1], (values @ WEIGHTS).mean(axis=1), atol=0.015)
    drawn = logit(model.probability_draws(rows, 8_000)[..., 1])
    assert_allclose(drawn.var(axis=0), means.var(axis=1) + (sds**2).mean(axis=1), rtol=0.2)


@pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
@pytest.mark.parametrize("method", ["laplace", "importance"])
def test_three_classes_in_a_known_and_an_unseen_level(method, rng):
    model = cases.shared("y ~ x + (1 | g)", method, 3)
    d, labels = cases.draws_of(model, 40_000), ["yes", "zzz"]
    typical = np.array(
        [0 * d.iloc[:, 0], *(d[f"{k}: Intercept"] + 2 * d[f"{k}: x"] for k in labels)]
    )
    known = np.array([0 * typical[0], *(d[f"{k}: Intercept | g = g04"] for k in labels)])
    # Each class has its own effect, and the sd is that of a difference between two.
    unseen = rng.normal(0, d["sd(Intercept | g)"] / np.sqrt(2), typical.shape)
    expected = softmax(typical + np.array([known, unseen]), axis=1)
    rows = pd.DataFrame({"x": 2.0, "g": ["g04", "a"]})
    assert_allclose(model.predict_proba(rows), expected.mean(axis=2), atol=0.02)
    drawn = model.probability_draws(rows, 8_000)
    assert_allclose(drawn.std(axis=0), expected.std(axis=2), rtol=0.12)
    upper = model.predict_table(rows).filter(like="upper_").to_numpy()
    assert_allclose((expected > upper[..., None]).mean(axis=2), 0.025, atol=0.015)


def assert_summarises(table, values):
    cases.assert_agree(table, {"mean": [values.mean()], "sd": [values.std()]}, 0.15)


def test_a_contrast_of_two_levels_is_their_average_difference_draw_by_draw(model, draws):
    first, second = {"g": "g01"}, {"g": "g05"}
    data = simulated()
    differences = chances(draws, data.assign(**first)) - chances(draws, data.assign(**second))
    assert_summarises(model.contrast(first, second), differences.mean(axis=1))


def test_a_contrast_in_an_unseen_level_uses_one_draw_of_it_on_both_sides(model, draws, rng):
    s0, s1, r = draws.iloc[:, 2:5].to_numpy().T
    first, second = rng.standard_normal((2, len(draws)))
    intercept = draws["Intercept"] + s0 * first
    slope = draws["x"] + s1 * (r * first + np.sqrt(1 - r**2) * second)
    found = model.contrast({"x": 1}, {"x": 0}, UNSEEN.head(2))
    expected = expit(intercept + slope) - expit(intercept)
    cases.assert_agree(found, {"mean": [expected.mean()], "sd": [expected.std()]}, 0.2)
