"""What a fit says of itself, against posteriors that are known exactly."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline

import bayes_linclass as blc
from bayes_linclass import BayesianLogisticRegression as Model
from bayes_linclass import _limits
from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.inference.laplace_error import laplace_error
from bayes_linclass.regression.sampling.importance import (
    weight_problems,
)
from bayes_linclass.regression.sampling.proposals import Proposal
from bayes_linclass.twins.arviz_adapter import smooth_log_weights
from benchmarks import exact, honesty
from tests import tables
from tests.tables import fitted

FAR_ROW = exact.Problem(
    np.c_[[-1.0, -1, 1, 1, 200]], np.array([1, 0, 1, 0, 1]), np.array([4.0, 16, 16, 4, 1])
)
BALANCED = np.c_[[-1.0, -1, 1, 1]], np.array([0, 1, 0, 1])


def fit_to(problem, **params):
    params = {"method": "laplace", "random_state": 0} | params
    model = Model(link=problem.link, prior_scale=problem.scale, **params)
    return model.fit(problem.X, problem.y, problem.weights)


def require_honesty(found):
    counts = honesty.tally(found)
    assert counts["truly good"] > 0.2 * counts["problems"]
    assert counts["of those, called good"] >= 0.9 * counts["truly good"]
    assert [n for name, n in counts.items() if "wrong" in name or "far off" in name] == [0] * 5
    # Vouching for nothing, or flagging every row, would pass the lines above.
    assert found.query("method == 'auto'")["vouched"].mean() > 0.85
    assert found["loo_flagged"].sum() < 0.02 * found["loo_rows"].sum()


@pytest.mark.slow
def test_the_first_problems_of_the_study():
    require_honesty(honesty.outcomes(range(24), methods=honesty.METHODS[:2]))


@pytest.mark.slow
def test_more_of_the_study_with_chains():
    require_honesty(honesty.outcomes(range(24, 48)))


def test_the_quadrature_gives_figures_that_were_worked_out_elsewhere():
    far = exact.solve(FAR_ROW)
    assert_allclose([far.mean[1], far.sd[1]], [0.0967, 0.0608], atol=1e-4)
    assert_allclose(exact.solve(exact.Problem(*BALANCED, np.ones(4))).sd, 1.0936, atol=1e-4)
    probit = exact.solve(exact.Problem(*BALANCED, np.ones(4), "probit"))
    assert probit.loo.sum() == pytest.approx(-8.373, abs=1e-3)


def test_a_far_row_that_cuts_off_a_tail_is_seen():
    with pytest.warns(blc.ApproximationWarning, match="looks poor.*'x0'.*method='auto'"):
        model = fit_to(FAR_ROW)
    assert model.laplace_error()["x0"] == pytest.approx((0.0967 - 0.072) / 0.078, abs=0.03)
    auto = fit_to(FAR_ROW, method="auto")
    assert auto.method_ != "laplace"
    assert_allclose([auto.posterior_.mean[1], auto.posterior_.sd[1]], [0.0967, 0.0608], atol=0.002)


def test_a_level_with_one_outcome_needs_no_mcmc():
    problem = exact.Problem(np.c_[[0.0, 0, 1]], np.array([0, 1, 1]), np.array([30.0, 30, 10]))
    truth = exact.solve(problem)
    for seed in range(6):
        with pytest.warns(blc.DataWarning, match="only one outcome"):
            auto = Model(method="auto", random_state=seed).fit(
                problem.X, problem.y, problem.weights
            )
        assert auto.method_ == "importance"
        assert_allclose(auto.posterior_.sd, truth.sd, rtol=0.02)
        assert_allclose((auto.posterior_.mean - truth.mean) / truth.sd, 0, atol=0.03)
        # The Laplace sd is a fifth too small, which its own estimate does not see.
        assert "sds" not in auto.diagnostics_["tried"][0]


def test_a_far_row_beyond_the_tail_raises_no_alarm():
    X, y = tables.simulated(2_000, 1, seed=3)
    side = np.sign(Model().fit(X, y).coef_[0, 0])
    model = Model(tables.UNIT, method="laplace")
    model.fit(np.vstack([X, [[1e9 * side]]]), np.append(y, 1))
    assert "looks good" in model.describe()


@pytest.mark.parametrize("copies", [1, 4])
def test_a_far_row_that_pins_the_mode_is_seen(copies):
    """Its curvature at the mode is nearly all of the precision, but it bounds one side only."""
    X = np.array([[-1.0, 0], [1, 0], [0, -1], [0, 1]]).repeat(2, axis=0)
    weights = [100, 102, 102, 100, 100, 101, 101, 100, copies]
    problem = exact.Problem(
        np.vstack([X, [3e3, 2e3]]), np.array([1, 0] * 4 + [0]), np.array(weights, float), "probit"
    )
    with pytest.warns(blc.ApproximationWarning):
        model, truth = fit_to(problem), exact.solve(problem)
    error = np.abs(model.posterior_.mean - truth.mean) / model.posterior_.sd
    assert_allclose(model.laplace_error(), error, rtol=0.25, atol=0.01)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize(
    ("far", "events", "trials"), [(11, 39, 1e8), (6, 30, 1e5), (6, 30, 1e6), (20, 39, 1e9)]
)
def test_a_heavy_row_that_is_all_but_certain_is_seen(far, events, trials, link):
    weights = np.array([100, 100, events, 200 - events, trials])
    problem = exact.Problem(np.c_[[0.0, 0, 1, 1, far]], np.array([1, 0, 1, 0, 0]), weights, link)
    model, truth = fit_to(problem), exact.solve(problem)
    error = np.abs(model.posterior_.mean - truth.mean) / truth.sd
    assert model.laplace_error().max() > 0.85 * error.max()


def test_loo_of_a_very_light_row_with_an_unlikely_label():
    X, y = np.c_[[-1.0, -1, 1, 1, 30]], np.array([0, 1, 0, 1, 0])
    weights = np.array([16, 4, 4, 16, 0.01])
    prior = exact.Problem(X, y, weights).prior_covariance()
    grid = np.stack(np.meshgrid(*[np.linspace(-4, 4, 601)] * 2), axis=-1).reshape(-1, 2)
    logs = exact.Problem(X, y, weights).row_logs(grid)
    without = weights[:4] @ logs[:4] + stats.multivariate_normal(cov=prior).logpdf(grid)
    expected = special.logsumexp(without + logs[4]) - special.logsumexp(without)
    assert Model(method="laplace").fit(X, y, weights).loo().pointwise[4] == pytest.approx(
        expected, abs=0.1
    )


def test_many_classes_with_no_skew_still_have_wider_sds():
    """Four rows of each of eight classes: the sd of a log odds is the root of 2 trigamma(4)."""
    model = blc.fit("y ~ 1", {"y": np.arange(32) % 8}, prior_scale=100, method="laplace")
    assert model._fit.error.sd_error.min() >= np.sqrt(4 * special.polygamma(1, 4)) - 1


def test_ep_takes_a_light_row_as_a_power_of_its_likelihood():
    problem = exact.Problem(*BALANCED, np.full(4, 0.25), "probit", 4.0)
    model, truth = fit_to(problem, method="ep"), exact.solve(problem)
    assert_allclose(model.posterior_.sd, truth.sd, rtol=0.05)
    assert model.log_evidence_ == pytest.approx(truth.log_evidences[0], abs=0.05)


def test_the_band_covers_sds():
    model = Model(method="laplace").fit(*BALANCED)
    assert model.laplace_error().max() < 1e-9 and "looks fair" in model.describe()
    assert_allclose(Model(method="auto", random_state=0).fit(*BALANCED).posterior_.sd, 1.0936, 0.03)


@pytest.mark.parametrize("classes", [2, 3, 9])
def test_the_estimate_counts_a_weight_as_copies_in_any_container(classes, rng):
    (X, y), weights = tables.simulated(60, 2, classes), rng.integers(1, 4, 60)
    repeated = (
        Model(method="laplace").fit(X.repeat(weights, axis=0), y.repeat(weights)).laplace_error()
    )
    for convert in (np.asarray, sparse.csr_array, lambda X: da.from_array(X, 25)):
        assert_allclose(
            Model(method="laplace").fit(convert(X), y, weights).laplace_error(), repeated, atol=1e-7
        )


def test_a_light_far_row_still_cuts_the_tail():
    X = np.c_[[-1.0, -1, 1, 1, 1e5]]
    light = Model(tables.UNIT, method="laplace").fit(X, FAR_ROW.y, [9, 11, 11, 9, 0.05])
    assert "looks good" not in light.describe()


def test_many_rows_are_screened_and_only_a_suspect_fit_pays_for_more(rng):
    X, y = tables.simulated(30_000, 8)
    model = Model().fit(X, y)
    fit = model._fit
    rough = laplace_error(
        fit.problem(model._design).objective, fit.posterior.nodes[0], 30_000, rough=True
    )
    assert fit.error is None
    assert_allclose(rough.mean_error, model.laplace_error(), atol=0.01)
    X[:, 3], X[:3, 3], y[:3] = 0, 1, 1
    with pytest.warns(UserWarning) as caught:
        Model(method="laplace").fit(X, y)
    assert {each.category for each in caught} == {blc.DataWarning, blc.ApproximationWarning}
    X[:, 3], X[0, 3] = rng.normal(size=30_000), 1e7
    y[0] = np.corrcoef(X[1:, 3], y[1:])[0, 1] > 0
    with pytest.warns(blc.ApproximationWarning, match="'x3'"):
        Model(tables.UNIT, method="laplace").fit(X, y)


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    counts = sparse.csr_array(rng.poisson(3 / (5 + np.arange(300)), (200, 300)))
    y = counts @ rng.normal(size=300) + rng.logistic(size=200) > 0
    with pytest.warns(UserWarning) as caught:
        pipeline = make_pipeline(TfidfTransformer(), Model(method="laplace")).fit(counts, y)
    return pipeline[-1], [each.category for each in caught]


def test_a_poor_fit_in_a_pipeline_warns(wide):
    assert wide[1].count(blc.ApproximationWarning) == 1


@pytest.mark.slow
def test_calibration_says_when_it_is_not_of_the_fitted_predictor(wide):
    for model, band in ((wide[0], "poor"), (fitted("pima"), "fair")):
        with pytest.warns(blc.ApproximationWarning, match=f"looks {band}, so predict_proba"):
            assert "true posterior" in str(model.calibration())
    assert "predict_proba() can score" in model.validate("importance", random_state=0).to_html()
    with warnings.catch_warnings():
        warnings.simplefilter("error", blc.ApproximationWarning)
        for model in (fitted("wells"), fitted("pima", method="auto")):
            assert "true posterior" not in str(model.calibration())


def test_batches_are_never_called_good():
    data = tables.table("wells").sample(frac=1, random_state=0)
    model = blc.fit("switch ~ arsenic", data[:12], method="laplace").partial_fit(data[12:])
    assert "not shown" in model.describe() and "good" not in model.describe()


def test_an_estimate_saved_by_the_first_release_vouches_for_nothing():
    model = blc.load(tables.ROOT / "tests" / "storage" / "format_1" / "laplace.blc")
    assert model._fit.error is None
    assert "looks good" not in model.describe() and model.laplace_error().max() > 0.1
    # Without its rows, the estimate cannot be made again.
    model = blc.load(tables.ROOT / "tests" / "storage" / "format_1" / "softmax.blc")
    model._fit.error.mean_error[:] = model._fit.error.sd_error[:] = 0
    assert "can miss a far row" in model.describe() and "looks good" not in model.describe()


@pytest.mark.parametrize("method", ["laplace", "ep", "importance"])
@pytest.mark.parametrize(
    "problem",
    [
        exact.Problem(*BALANCED, np.ones(4), "probit"),
        exact.Problem(np.c_[[0.0, 1, 2, 2]], np.array([0, 0, 0, 1]), np.array([200.0, 200, 99, 1])),
        exact.Problem(
            np.c_[[-1.0, -1, 1, 1, 1e5]], FAR_ROW.y, np.array([10.0, 10, 10, 10, 1]), scale=1e4
        ),
    ],
    ids=["four rows", "one event", "a wall"],
)
def test_loo_refits_the_rows_that_move_the_posterior(problem, method):
    loo = fit_to(problem, method=method).loo()
    assert "refitting" in loo.method and not loo.flagged.any()
    assert_allclose(loo.pointwise, exact.solve(problem).loo, atol=0.06)
    assert_allclose(loo.probabilities.sum(axis=1), 1)


def test_loo_of_a_light_row_and_of_an_offset():
    X, y, prior = np.c_[[-1.0, -1, 1, 1]], BALANCED[1], blc.GaussianPrior(cov=9.0)
    data = pd.DataFrame({"x": X[:, 0], "y": y, "t": [0.0, 1, 0, -1], "n": [1, 0.9, 1, 1]})
    loo = (
        blc.fit("y ~ x + offset(t)", data, prior=prior, link="probit")
        .fit(data, None, data["n"])
        .loo()
    )
    grid = np.linspace(-12, 12, 401)
    a, b = np.meshgrid(grid, grid)
    chances = stats.norm.cdf(
        (2 * y - 1) * (a[..., None] + b[..., None] * X[:, 0] + data["t"].values)
    )
    for row in range(4):
        others = np.delete(chances ** data["n"].values, row, axis=2).prod(axis=2)
        expected = np.average(chances[..., row], weights=others * np.exp(-(a**2 + b**2) / 18))
        assert loo.pointwise[row] == pytest.approx(np.log(expected), abs=0.06)


def test_loo_of_dask_rows_is_right_in_a_far_tail():
    X, y = np.c_[[-1.0, -1, 1, 1, 16]], np.array([0, 1, 0, 1, 0])
    weights = np.array([3e3, 1e3, 1e3, 3e3, 1])
    loo = Model().fit(da.from_array(X, 3), y, weights).loo()
    assert "Laplace" in loo.method and not loo.flagged.any()
    assert_allclose(loo.pointwise, exact.solve(exact.Problem(X, y, weights)).loo, atol=0.02)


def test_pareto_k_is_reported_as_it_is_and_equal_weights_have_their_own_rule():
    def high_k(scale):
        def target(z):
            return np.log(
                0.99 * stats.norm.pdf(z[:, 0]) + 0.01 * stats.cauchy.pdf(z[:, 0], 0, scale)
            )

        for seed in range(30):
            sampler = tables.sampler_of(target, np.random.default_rng(seed))
            sample = sampler.fresh(Proposal(np.zeros(1), DensePrecision(np.eye(1)), 30.0), 8_000)
            assert sample.pareto_k == smooth_log_weights(sample.log_ratios)[1]
            if sample.pareto_k > 0.7:
                ratios = np.exp(sample.log_ratios)
                yield sample.trustworthy, bool(ratios.max() <= 10 * ratios.mean())

    assert {*high_k(1), *high_k(10)} == {(True, True), (False, False)}
    figures = {"pareto_k": 1.2, "draws": 8_000, "ess": 7_000, "largest_weight": 4.0}
    assert not weight_problems(figures)
    for change in ({"largest_weight": 11.0}, {"ess": 5_000}):
        assert "Pareto k is 1.20" in weight_problems(figures | change)[0]


@pytest.mark.parametrize("lazy", [False, True])
def test_auto_keeps_its_best_posterior_where_nuts_cannot_run(lazy, monkeypatch, rng):
    X, y = rng.normal(size=(12, 150)), np.arange(12) % 2
    if not lazy:
        monkeypatch.setattr(_limits, "TWIN_PARAMETERS", 100)
        monkeypatch.setattr("bayes_linclass.regression.problem.Problem.can_run_chains", False)
    monkeypatch.setattr("bayes_linclass.regression.sampling.importance.MOST_DRAWS", 4_000)
    with pytest.warns(blc.ApproximationWarning, match="unconfirmed") as caught:
        model = Model(method="auto", random_state=0).fit(da.from_array(X, 12) if lazy else X, y)
    assert not any("Refit with method='auto'" in str(each.message) for each in caught)
    assert "nuts: not possible" in model.diagnostics_["tried"][-1]
    assert "unconfirmed" in model.describe() and model._card().band is None
    if not lazy:
        assert_allclose(model.posterior_.mean, Model(method="ep").fit(X, y).posterior_.mean)


def test_auto_honours_max_iter_and_keeps_nothing_unfinished():
    with pytest.warns(blc.ConvergenceWarning, match="Newton"):
        model = fitted("wells", method="auto", max_iter=1, random_state=0)
    assert model.diagnostics_["tried"][:2] == [
        "laplace: passed over; it did not converge.",
        "ep: passed over; it did not converge.",
    ]
    mean, sd, _ = tables.mcmc_moments("wells")
    assert_allclose((model.posterior_.mean - mean) / sd, 0, atol=0.1)


def test_few_effective_draws_do_not_show_a_fit_to_be_good():
    model = fitted("wells", method="importance", random_state=0)
    assert model._card().band == "good"
    model._fit.diagnostics["ess"] = 500
    assert model._card().band is None and "takes an ESS of 2,000" in model.describe()


def test_auto_checks_ep_by_sampling_where_one_edge_skews_the_posterior():
    """EP's mean is right here and its sd 9% short, which no other Gaussian can show."""
    problem = exact.Problem(
        np.c_[[0.0, 0, 1, 1]], np.array([1, 0, 1, 0]), np.array([500.0, 500, 1, 5e3])
    )
    model = fit_to(problem, method="auto")
    assert "corrected Laplace" not in model.diagnostics_["tried"][1]
    assert_allclose(model.posterior_.sd, exact.solve(problem).sd, rtol=0.04)
