"""A precision and a method, each written here, work with no change to the package."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass.methods import sensitivity
from bayes_linclass.methods.base import RegressionMethod
from bayes_linclass.methods.ladder import METHODS
from bayes_linclass.regression import parts, problem
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.inference import ep
from bayes_linclass.regression.left_out import choice
from bayes_linclass.regression.posterior import one_gaussian
from tests import tables

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")


class Spectral:
    """A precision by its axes and sds. It has the protocol's members and no others."""

    def __init__(self, axes, sds):
        self.__axes, self.__sds = axes, sds
        self.curvature, self.covariance = ((axes * sds**power) @ axes.T for power in (-2, 2))
        self.log_determinant, self.sd = -2 * np.log(sds).sum(), np.sqrt(self.covariance.diagonal())

    def solve(self, vector):
        return self.covariance @ vector

    def times(self, vector):
        return self.curvature @ vector

    def spread(self, normals):
        return (normals * self.__sds) @ self.__axes.T

    def whiten(self, offsets):
        return offsets @ self.__axes / self.__sds

    def loadings(self, functions):
        return functions @ self.__axes * self.__sds

    def widened(self, scale):
        return Spectral(self.__axes, self.__sds * scale)

    def transformed(self, linear):
        axes, sds, turn = np.linalg.svd(linear(self.spread(np.eye(len(self.sd)))).T)
        other = Spectral(axes, sds)
        other.spread = lambda normals: linear(self.spread(normals))
        other.loadings = lambda functions: functions @ axes * sds @ turn
        return other

    def row_loadings(self, predictors):
        function = predictors.function(self.spread(np.eye(len(self.sd))))
        return lambda block: block.predictors(function, offset=False)

    def last(self, count):
        return self

    def bare(self):
        return self

    def row_covariance(self, predictors, is_sparse):
        return lambda block: block.covariance(self.covariance)


class SpectralColumns(Columns):
    def factorise(self, curvature):
        values, axes = np.linalg.eigh(curvature)
        return Spectral(axes, values**-0.5) if values.min() > 0 else None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "classes"),
    [("laplace", 2), ("laplace", 3), ("ep", 2), ("importance", 3), ("auto", 2), ("nuts", 2)],
)
def test_another_kind_of_precision_gives_the_same_fit(method, classes, monkeypatch):
    data = tables.mixed(60, classes)

    def fit():
        return blc.fit("y ~ x + g", data, method=method, random_state=0)

    dense = fit()
    monkeypatch.setattr(parts, "Columns", SpectralColumns)
    other = fit()
    assert isinstance(other._fit.problem(other._design).mode.precision, Spectral)
    # Draws differ, since each kind has its own square root.
    close = 1e-8 if dense.method_ in ("laplace", "ep") else 0.06
    assert_allclose(other.summary().iloc[:, :2], dense.summary().iloc[:, :2], atol=close)
    assert_allclose(other.predict_proba(data), dense.predict_proba(data), atol=close)
    assert_allclose(other.laplace_error(), dense.laplace_error(), atol=1e-8)
    assert other.log_evidence_ == pytest.approx(dense.log_evidence_, abs=close)
    assert other.loo().elpd == pytest.approx(dense.loo().elpd, abs=0.2)
    assert other.validate("importance").verdict != "inconclusive"


class Corrected(RegressionMethod):
    name, title = "corrected", "the corrected mode"

    def require(self, problem, design):
        if len(design.schema.classes) > 2:
            raise ValueError("It takes two classes.")

    def run(self, earlier, design, max_iter):
        solved = earlier.problem(design)
        posterior = one_gaussian(solved.mode.moved(solved.error.shift))
        return self.found(earlier, posterior, earlier.evidence, converged=True)

    def check(self, fit, design, bands):
        return fit.problem(design).error.mean_error.max() < 0.3, "the correction is small"

    def failure(self, fit):
        return "It failed."


@pytest.fixture
def registered():
    before = list(METHODS.items())
    METHODS.clear()
    METHODS.update([before[0], ("corrected", Corrected()), *before[1:]])
    yield
    METHODS.clear()
    METHODS.update(before)


@pytest.mark.usefixtures("registered")
def test_a_registered_method_is_run_chosen_named_and_saved(tmp_path):
    model, (mean, sd, _) = tables.fitted("pima", method="corrected"), tables.mcmc_moments("pima")
    assert_allclose((model.posterior_.mean - mean) / sd, 0, atol=0.05)
    model.save(tmp_path / "model.blc")
    assert "by the corrected mode" in blc.load(tmp_path / "model.blc").describe()
    assert tables.fitted("pima", method="auto").method_ == "corrected"
    assert (
        "method='corrected'"
        in tables.fitted("pima", random_state=0).validate("importance").reasons[-1]
    )
    three = blc.fit("y ~ x", tables.mixed(40, 3), method="auto", random_state=0)
    assert [step.split(":")[0] for step in three.diagnostics_["tried"]] == ["laplace", "importance"]


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()

    def count(module, name):
        function = getattr(module, name)

        def counted(first, *rest):
            # A refit without a row is another problem, and has weights to say so.
            weights = getattr(first, "rows", first).weights
            counts.update([name] * (weights is None or bool(weights.all())))
            return function(first, *rest)

        monkeypatch.setattr(module, name, counted)

    for name in ("laplace_error", "variational_gaussian"):
        count(problem, name)
    count(ep, "refined")
    count(choice, "with_refits")
    # A report's refits under other priors are other problems too.
    monkeypatch.setattr(sensitivity, "EFFORT", 0)
    return counts


@pytest.mark.parametrize("method", ["laplace", "ep", "auto"])
def test_nothing_is_fitted_twice(method, calls):
    model = tables.fitted("pima", method=method)
    for _ in range(2):
        model.describe(), model.calibration(), blc.compare({"a": model})
        model.validate("importance").to_dict()
    assert calls["refined"] == calls["with_refits"] == max(calls.values()) == 1


def test_nor_with_more_classes_or_many_rows(calls):
    blc.fit("y ~ x", tables.mixed(120, 3), random_state=0, method="laplace").validate(
        "importance"
    ).to_dict()
    assert calls == {"variational_gaussian": 1, "laplace_error": 1, "with_refits": 1}
    large = blc.BayesianLogisticRegression().fit(*tables.simulated(30_000))
    assert large.describe() == large.describe()
    # One more for the rough look at the fit, and one for the exact estimate in its description.
    assert calls["laplace_error"] == 3


def test_what_is_remembered_is_of_this_fit_alone():
    data = tables.mixed()
    model = blc.fit("y ~ x + g", data, random_state=0)
    first = model.loo()
    first.flagged[:] = True
    model.prior_sensitivity([0.01])
    assert model.loo().elpd == first.elpd and not model.loo().flagged.any()
    model.set_params(prior_scale=0.01).fit(data[["x", "g"]], data["y"])
    assert model.loo().elpd == blc.fit("y ~ x + g", data, prior_scale=0.01).loo().elpd


def test_an_ep_that_was_cut_short_is_not_taken_for_the_whole():
    whole = tables.fitted("pima").loo().elpd
    with pytest.warns(blc.ConvergenceWarning):
        short = tables.fitted("pima", method="ep", max_iter=2)
    assert short.loo().elpd == pytest.approx(whole, abs=1e-3)


@pytest.mark.parametrize(
    "model", [blc.GaussianClassifier(method="ml"), blc.NaiveBayes(method="ml")]
)
def test_maximum_likelihood_says_why_it_has_no_bayesian_answer(model):
    data = tables.mixed()
    model = blc.fit("y ~ flag", data, model=model)
    questions = [
        getattr(model, name)
        for name in ("loo", "validate", "sample", "to_pymc", "to_arviz", "prior_sensitivity")
    ] + [
        lambda name=name: getattr(model, name)(data)
        for name in ("probability_draws", "prior_predictive", "marginal_effects")
    ]
    for question in questions:
        with pytest.raises(ValueError, match="Maximum likelihood gives no posterior"):
            question()
    assert not hasattr(model, "log_evidence_") and "Prior" not in model.describe()
