"""A kind of term that the package does not have, written here as docs/architecture.md says."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_linclass as blc
from bayes_linclass.regression.priors.shrinkage import ShrinkagePrior
from bayes_linclass.regression.terms.base import ScaledTerm
from bayes_linclass.storage import model_layout
from bayes_linclass.storage.fields import Part
from bayes_linclass.twins.terms.scaled import SCALES
from tests.tables import slow

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")


@dataclass(frozen=True, eq=False)
class Fading(ScaledTerm):
    """For lags: the slope of the jth column has the sd size * fade ** j. Both are log-normal."""

    kind, phrase = "fading", "fading lags"
    dims = {"size": "shared", "fade": "shared"}
    start = np.zeros(2)

    def hyper(self, h):
        return np.exp(0.5 * h - 0.5)

    def scales(self, variables):
        return variables["size"] * variables["fade"] ** np.arange(len(self.columns))

    def log_prior(self, variables):
        return {n: stats.lognorm.logpdf(variables[n], 0.5, 0, np.exp(-0.5)) for n in self.dims}


def fading_twin(data):
    size, fade = (pm.LogNormal(name, -0.5, 0.5, shape=1, dims="shared") for name in Fading.dims)
    return size * fade ** np.arange(len(LAGS))


@dataclass(frozen=True, eq=False)
class FadingPrior(ShrinkagePrior):
    _kind = "fading"

    def _term(self, design, columns):
        return Fading(columns), 1.0, "lags fade"


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(SCALES, "fading", fading_twin)
    monkeypatch.setitem(model_layout.TERMS.parts, "fading", Part(Fading, model_layout.SCALED))
    stated = Part(FadingPrior, model_layout.EXEMPT)
    monkeypatch.setitem(model_layout.STATED_PRIORS.parts, "fading", stated)


LAGS = ["a", "b", "c"]
FORMULA = "y ~ a + b + c + (1 | g)"


def simulated(n=24):
    rng = np.random.default_rng(1)
    X, g = rng.standard_normal((n, 3)), np.arange(n) % 4
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = X @ [1.2, 0.5, 0] + np.array([-1, -0.3, 0.3, 1])[g] + rng.logistic(size=n) > 0
    return pd.DataFrame(X, columns=LAGS).assign(g=g, y=y)


@cache
def by_brute_force(size=800_000):
    """The model from its definition: draws of the prior, weighted by the likelihood."""
    data, rng = simulated(), np.random.default_rng(0)
    scale, fade = rng.lognormal(-0.5, 0.5, (2, size, 1))
    slopes = rng.standard_normal((size, 3)) * scale * fade ** np.arange(3)
    intercept, sd = rng.normal(0, 2.5, (size, 1)), rng.exponential(1, (size, 1))
    levels = intercept + sd * rng.standard_normal((size, 4))
    logs = sum(
        special.log_expit((2 * y - 1) * (slopes @ x + levels[:, g]))
        for *x, g, y in data.itertuples(index=False)
    )
    weights, values = special.softmax(logs), np.hstack([intercept, slopes, sd, scale, fade])
    assert 1 / (weights @ weights) > 5_000
    mean = weights @ values
    return mean, np.sqrt(weights @ (values - mean) ** 2), special.logsumexp(logs) - np.log(size)


@pytest.mark.parametrize(
    ("method", "within"),
    [
        ("laplace", 0.3),
        ("ep", 0.1),
        ("importance", 0.1),
        ("chains", 0.1),
        ("auto", 0.1),
        slow("nuts", 0.1),
    ],
)
def test_every_method_fits_it_with_groups(method, within):
    model = blc.fit(FORMULA, simulated(), prior=FadingPrior(), method=method, random_state=0)
    mean, sd, log_evidence = by_brute_force()
    table = pd.concat([model.summary(), model.group_summary()])
    draws = model.to_arviz(8_000, 1).posterior
    own = np.hstack([draws[name].to_numpy()[0] for name in Fading.dims])
    assert_allclose((np.append(table["mean"], own.mean(axis=0)) - mean) / sd, 0, atol=within)
    assert_allclose(np.append(table["sd"], own.std(axis=0)), sd, rtol=within)
    assert model.log_evidence_ == pytest.approx(log_evidence, abs=within)
    assert "with fading lags and groups" in model.describe()


def test_it_is_saved_left_out_and_checked(tmp_path):
    data = simulated()
    model = blc.fit(FORMULA, data, prior=FadingPrior(), method="ep", random_state=0)
    model.save(tmp_path / "model.blc")
    found = blc.load(tmp_path / "model.blc").predict_table(data)
    pd.testing.assert_frame_equal(found, model.predict_table(data))
    refit = blc.fit(FORMULA, data[1:], prior=FadingPrior(), method="ep")
    assert_allclose(model.loo().probabilities[:1], refit.predict_proba(data[:1]), atol=0.02)
    assert model.validate("importance").verdict in ("good", "fair")
