"""Tables with groups, and shared ways to fit and compare them."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_linclass as blc
from bayes_linclass.data.clones import Inheritance
from bayes_linclass.regression.algebra import grouped_matrix as matrix
from bayes_linclass.regression.parts import columns_of
from bayes_linclass.regression.priors import groups
from benchmarks.tables import grouped
from tests.tables import reference

SEED = 0
# The method that gives each form of posterior: a mixture of Gaussians, and draws.
FORMS = ["ep", "importance"]
SLOPES = "y ~ x + (1 + x | g)"
CROSSED = "y ~ x + (1 | g) + (1 | site)"


def fit(formula, data, method="ep", **params):
    return blc.fit(formula, data, method=method, **{"random_state": SEED} | params)


def table(name):
    return grouped(name.split("_")[0])


@cache
def published(name, method=None):
    return fit(reference(name)["formula"], table(name), method)


def simulated(n=180, levels=12, classes=2, seed=0):
    """`g` has intercepts and slopes of `x`, and is crossed with the four levels of `site`."""
    rng = np.random.default_rng(seed)
    g, site = rng.permutation(n) % levels, rng.permutation(n) % 4
    x, z = rng.standard_normal((2, n))
    own = rng.standard_normal((2, classes - 1, levels))[..., g]
    scores = 0.8 * x + 1.1 * own[0] + 0.6 * own[1] * x + np.array([-0.8, -0.2, 0.3, 0.7])[site]
    y = (np.vstack([np.zeros(n), scores]) + rng.gumbel(size=(classes, n))).argmax(axis=0)
    columns = {"x": 1 + 2 * x, "z": z, "g": [f"g{k:02}" for k in g]}
    columns |= {"site": np.array(list("nesw"))[site], "w": rng.integers(1, 4, n)}
    return pd.DataFrame(columns | {"y": np.array(["no", "yes", "zzz"])[y]})


@cache
def shared(formula, method="ep", classes=2):
    """A fit of `simulated()`, which no test may change."""
    return fit(formula, simulated(classes=classes), method)


def everything(model):
    """The coefficients, sds, correlations and level effects, in one table."""
    effects = [model.group_effects(group.name) for group in model._schema.groups]
    tables = [model.summary(), model.group_summary(), *effects]
    return pd.DataFrame(np.vstack(tables), columns=tables[0].columns)


def assert_agree(found, expected, within, sds_within=None):
    """Means agree to `within` sd, and sds to that share unless they have their own."""
    mean, sd, true_mean, true_sd = (
        np.asarray(each[name]) for each in (found, expected) for name in ("mean", "sd")
    )
    assert mean.shape == true_mean.shape
    assert np.abs((mean - true_mean) / true_sd).max() < within
    assert np.abs(sd / true_sd - 1).max() < (sds_within or within)


def draws_of(model, size=4_000):
    """Frames of the coefficients, the variation and the effects, with a row for each draw."""
    posterior = model.to_arviz(size, 1, random_state=SEED).posterior
    parts = [posterior[v] for v in ("w", "group_sd", "group_cor", "group_effect") if v in posterior]
    return pd.concat(
        [pd.DataFrame(p.values[0], columns=p[p.dims[-1]].values) for p in parts], axis=1
    )


def chances(draws, rows):
    """(S, n) probabilities under `SLOPES`, for rows of known levels."""
    intercepts, slopes = (
        draws[[term]].to_numpy() + draws[[f"{term} | g = {g}" for g in rows["g"]]].to_numpy()
        for term in ("Intercept", "x")
    )
    return expit(intercepts + slopes * rows["x"].to_numpy())


def force_sparse_coupling(monkeypatch):
    monkeypatch.setattr(matrix, "DENSE_CELLS", 0)
    monkeypatch.setattr(matrix, "DENSE_SHARE", 1e9)


class _Unfitted(blc.BayesianLogisticRegression):
    def _fit_design(self, design):
        return design


def design_of(formula, data, weights=None, **options):
    model = _Unfitted()
    design = blc.fit(formula, data, model=model, **options)
    if weights is None:
        return design
    model._inherited = Inheritance(design.schema.formula)
    return model.set_params(**options).fit(data, None, weights)


def layout_of(design):
    return groups.layout_of(design, columns_of(design.schema, design.standardiser))
