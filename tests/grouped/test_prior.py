"""The prior of the sds and correlations: its draws, and what a user can set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linclass as blc
from bayes_linclass.regression.algebra.gaussian import default_prior
from bayes_linclass.regression.algebra.layout import Factor, Layout
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.terms.groups import Groups
from tests.grouped import cases

DRAWS = 20_000
# A Kolmogorov-Smirnov distance that chance exceeds once in millions of seeds.
DISTANCE = 0.02


def prior_of(sizes, lkj=1.0, classes=2):
    """One factor of three levels, whose raw columns are already standard."""
    design = cases.design_of("y ~ x + (1 | g)", cases.simulated(classes=classes))
    layout = Layout(cases.layout_of(design).columns, [Factor(3, sizes, np.eye(sum(sizes)))])
    means = np.linspace(0.5, 2, sum(sizes))
    return Model(
        layout.columns, default_prior(2, classes - 1), (), Groups(layout, means, np.array([lkj]))
    )


@pytest.mark.parametrize(("sizes", "lkj"), [([2], 1.0), ([3], 0.5), ([4], 3.0), ([2, 1, 3], 2.0)])
def test_sds_are_exponential_and_correlations_have_lkjs_marginals(sizes, lkj, rng):
    prior = prior_of(sizes, lkj)
    sds, correlations = np.split(prior.draw(DRAWS, rng)[1].T, [sum(sizes)])
    for values, mean in zip(sds, prior.groups.sd_means, strict=True):
        assert stats.kstest(values, stats.expon(scale=mean).cdf).statistic < DISTANCE
    shapes = [lkj - 1 + q / 2 for q in sizes for _ in range(q * (q - 1) // 2)]
    for values, shape in zip(correlations, shapes, strict=True):
        assert stats.kstest(values, stats.beta(shape, shape, -1, 2).cdf).statistic < DISTANCE


def test_three_correlations_are_jointly_lkj(rng):
    def determinant(r):
        return 1 + 2 * r.prod(axis=1) - (r**2).sum(axis=1)

    # LKJ(2) has a density in proportion to the determinant.
    uniform = rng.uniform(-1, 1, (20 * DRAWS, 3))
    expected = uniform[rng.random(len(uniform)) < determinant(uniform)]
    found = prior_of([3], 2.0).draw(DRAWS, rng)[1][:, 3:]
    for statistic in (determinant, lambda r: r.prod(axis=1)):
        assert stats.ks_2samp(statistic(found), statistic(expected)).statistic < DISTANCE


@pytest.mark.parametrize("classes", [2, 3])
def test_drawn_effects_have_the_drawn_covariance_and_favour_no_class(classes, rng):
    theta, variation = prior_of([2], classes=classes).draw(DRAWS, rng)
    effects = theta[:, : 6 * (classes - 1)].reshape(DRAWS, -1, 2) / variation[:, None, :2]
    r = variation[:, 2:]
    white = np.hstack(
        [effects[..., 0], (effects[..., 1] - r * effects[..., 0]) / np.sqrt(1 - r**2)]
    )
    assert_allclose(np.cov(white.T), np.kron(np.eye(6), (np.eye(classes - 1) + 1) / 2), atol=0.06)


def test_the_variation_is_that_of_the_raw_covariance_and_gives_back_its_roots(rng):
    formula = "y ~ x + (1 + x || site) + (1 + x + z | g)"
    layout = cases.layout_of(cases.design_of(formula, cases.simulated()))
    prior = Groups(layout, np.ones(5), np.ones(2))
    roots = prior.roots(rng.standard_normal((50, 8)))
    variation = layout.variation(roots)
    raw = [f.to_raw @ root for f, root in zip(layout.factors, roots, strict=True)]
    site, g = (each @ each.swapaxes(1, 2) for each in raw)
    sds = np.sqrt(np.hstack([np.einsum("saa->sa", each) for each in (site, g)]))
    correlations = (g / sds[:, 2:, None] / sds[:, None, 2:])[:, [0, 0, 1], [1, 2, 2]]
    assert_allclose(variation, np.hstack([sds, correlations]), atol=1e-12)
    assert not site[:, 0, 1].any()
    for found, root in zip(layout.roots(variation), roots, strict=True):
        assert_allclose(found, root, atol=1e-8)


def test_a_mapping_sets_one_groupings_prior_and_a_slopes_sd_is_per_sd_of_its_column():
    data, stated = cases.simulated(), blc.GroupPrior(sd={"site": 0.25}, lkj={"g": 4.0})
    data["x"] = 10 * (data["x"] - data["x"].mean())
    model = cases.fit("y ~ x + (1 + x | g) + (1 | site)", data, group_prior=stated)
    prior = model.prior_predictive(data.head(1), DRAWS).prior
    means = [1, 1 / data["x"].std(ddof=0), 0.25]
    for values, mean in zip(prior["group_sd"].values[0].T, means, strict=True):
        assert stats.kstest(values, stats.expon(scale=mean).cdf).statistic < DISTANCE
    correlations = prior["group_cor"].values.ravel()
    assert stats.kstest(correlations, stats.beta(4, 4, -1, 2).cdf).statistic < DISTANCE
    assert "1 for g and 0.25 for site" in model.describe()


def test_each_sd_of_a_term_can_have_its_own_prior():
    data = cases.simulated()
    data["x"] -= data["x"].mean()
    stated = blc.GroupPrior(sd={"g": {"Intercept": 2.0, "x": 0.1}})
    model = cases.fit("y ~ x + (1 + x || g) + (1 | site)", data, group_prior=stated)
    prior = model.prior_predictive(data.head(1), DRAWS).prior
    means = [2, 0.1 / data["x"].std(ddof=0), 1]
    for values, mean in zip(prior["group_sd"].values[0].T, means, strict=True):
        assert stats.kstest(values, stats.expon(scale=mean).cdf).statistic < DISTANCE
    assert "2 for Intercept | g and 0.1 for x | g and 1 for site" in model._fit.prior_text


def test_a_large_lkj_shape_holds_the_correlation_at_zero():
    data = cases.simulated()
    data["x"] -= data["x"].mean()
    held = cases.fit(cases.SLOPES, data, group_prior=blc.GroupPrior(lkj=5_000))
    correlation = held.group_summary().loc["cor(Intercept, x | g)"]
    assert abs(correlation["mean"]) < 0.003
    assert correlation["sd"] == pytest.approx(10_001**-0.5, rel=0.1)
    apart = cases.fit("y ~ x + (1 + x || g)", data)
    cases.assert_agree(held.group_effects(), apart.group_effects(), 0.05)
    assert held.log_evidence_ == pytest.approx(apart.log_evidence_, abs=0.05)


def test_a_tiny_sd_gives_the_model_without_groups():
    data = cases.simulated()
    pooled = cases.fit("y ~ x + (1 | g)", data, group_prior=blc.GroupPrior(sd=1e-4))
    plain = cases.fit("y ~ x", data)
    cases.assert_agree(pooled.summary(), plain.summary(), 0.03)
    assert pooled.log_evidence_ == pytest.approx(plain.log_evidence_, abs=0.02)
    assert pooled.group_summary()["mean"].item() == pytest.approx(1e-4, rel=0.05)


@pytest.mark.parametrize("name", ["sd", "lkj"])
@pytest.mark.parametrize(
    "value", [0, -1.0, np.nan, np.inf, 1e-9, 1e9, "1", None, True, [1.0], {"g": -1}, {"g": "a"}]
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises((ValueError, TypeError), match=f"group prior's {name} must"):
        blc.GroupPrior(**{name: value})


@pytest.mark.parametrize(
    ("formula", "prior", "error", "message"),
    [
        (
            cases.CROSSED,
            blc.GroupPrior(sd={"sites": 1}),
            ValueError,
            "'sites'.*no grouping.*'site'",
        ),
        (cases.CROSSED, blc.GroupPrior(lkj={0: 1}), ValueError, "names 0.*no grouping"),
        (cases.SLOPES, blc.GroupPrior(sd={"g": {"z": 1}}), ValueError, "'z'.*not vary by g.*'x'"),
        (cases.CROSSED, 0.5, TypeError, "blc.GroupPrior"),
        ("y ~ x", blc.GroupPrior(), ValueError, "no group-level term"),
    ],
)
def test_a_prior_that_does_not_suit_the_formula_is_refused(formula, prior, error, message):
    with pytest.raises(error, match=message):
        cases.fit(formula, cases.simulated(), group_prior=prior)
