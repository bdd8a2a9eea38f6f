"""Posteriors that are built to fool chains. They must be right, or say that they are not."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass.regression.chains import ensemble, mixing, sampler
from bayes_linclass.regression.chains.coordinates import Coordinates
from bayes_linclass.regression.problem import Problem
from benchmarks import awkward, exact, few_levels
from tests import tables
from tests.grouped.cases import assert_agree
from tests.shrinkage import cases


def narrowed(monkeypatch, factor):
    """The start is that much too narrow, and an sd off centre."""

    def coordinates(problem):
        own = problem.mode
        narrow = replace(own.moved(own.precision.sd), precision=own.precision.widened(factor))
        near = replace(problem.peak, centre=replace(problem.peak.centre, found=narrow))
        return Coordinates(problem.model, problem.model, near, None)

    monkeypatch.setattr(Problem, "coordinates", property(coordinates))


@pytest.mark.parametrize("number", [1, 4, 13])
def test_a_start_that_is_far_too_narrow_is_forgotten(number, monkeypatch):
    narrowed(monkeypatch, 1e-3)
    problem = awkward.problem(number)[2]
    model = blc.BayesianLogisticRegression(
        link=problem.link, prior_scale=problem.scale, method="chains"
    )
    truth = exact.solve(problem)
    assert_agree(
        model.fit(problem.X, problem.y, problem.weights).summary(),
        {"mean": truth.mean, "sd": truth.sd},
        0.1,
    )


@pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
def test_chains_that_cannot_leave_it_say_so_and_are_no_reference(monkeypatch):
    narrowed(monkeypatch, 1e-3)
    monkeypatch.setattr(ensemble.Ensemble, "warm_up", lambda *_: None)
    monkeypatch.setattr(sampler, "LEAST_SECONDS", 0.0)
    monkeypatch.setattr(sampler, "MOST_WORK", 4)
    with pytest.warns(blc.ConvergenceWarning, match="not shown to have mixed.*ESS falls"):
        model = tables.fitted("pima", method="chains")
    assert model._card().band == "poor" and not model.diagnostics_["converged"]
    check = tables.fitted("pima", method="ep").validate("chains")
    assert check.verdict == "inconclusive" and "fails its own diagnostics" in check.reasons[1]


@pytest.mark.parametrize("number", [1, tables.slow(4), tables.slow(10)])
def test_a_funnel(number):
    formula, data = few_levels.problem(number)
    model, (mean, sd) = blc.fit(formula, data, method="chains"), few_levels.exact(data)
    assert_agree(pd.concat([model.summary(), model.group_summary()]), {"mean": mean, "sd": sd}, 0.1)


def test_a_separated_cauchy_tail():
    data, levels = cases.separated(), [0.025, 0.158655, 0.5, 0.841345, 0.975]
    model = cases.fit("y ~ x", data, cases.CAUCHY, method="chains")
    truth = cases.Exact(data["x"], data["y"], cases.t_density(1), reach=14).slope_quantiles(levels)
    found = model.posterior_.quantiles(levels)[:, 1]
    assert_allclose(found[:4], truth[:4], atol=0.1 * (truth[3] - truth[1]) / 2)
    assert found[4] == pytest.approx(truth[4], rel=0.2)


def figures_of(values):
    worst = mixing.suspects(values)
    found = {"divergences": 0, "transitions": 1, "probability_mcse": 0.0}
    return found | mixing.errors_of(worst, False) | mixing.convergence_of(worst)


@pytest.mark.parametrize("fault", ["none", "offset", "width", "slow", "stuck", "tail"])
def test_one_bad_figure_among_hundreds_is_found(fault, rng):
    values = rng.standard_normal((32, 100, 500))
    bad = values[..., 321]
    if fault == "offset":
        bad[:4] += 0.8
    elif fault == "width":
        bad[:8] *= 0.3
    elif fault == "slow":
        bad[:] = bad[:, ::20].repeat(20, axis=1)
    elif fault == "stuck":
        bad[:] = 1.0
    elif fault == "tail":
        bad[3, 40:43] = 25.0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        figures = figures_of(values)
    assert bool(mixing.mixing_problems(figures) + mixing.noise_problems(figures)) == (
        fault != "none"
    )


def test_many_divergences_are_refused(rng):
    figures = figures_of(rng.standard_normal((32, 100, 3))) | {"transitions": 3_200}
    assert not mixing.mixing_problems(figures | {"divergences": 3})
    assert "1.0%" in mixing.mixing_problems(figures | {"divergences": 32})[0]
    assert np.isfinite(figures["r_hat"])
