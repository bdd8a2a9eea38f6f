"""Small surveys and tables with gaps."""

import json
import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_linclass as blc
from tests.tables import ROOT

DESIGN = blc.Survey(weights="w", strata="stratum", clusters="psu")
FLAT = {"prior": blc.GaussianPrior(sd=1e3), "method": "laplace"}


def reference(name):
    return json.loads((ROOT / "tests" / "reference" / f"{name}.json").read_text())


def people(n=600, seed=0):
    """Six strata of four clusters, whose numbers are used again in each."""
    rng, cluster = np.random.default_rng(seed), np.arange(n) % 24
    shift = rng.standard_normal(24)[cluster]
    z = rng.standard_normal(n)
    x, arm = 0.6 * z + 0.8 * rng.standard_normal(n), rng.choice(["a", "b"], n)
    score = x - 0.5 * z + 0.6 * (arm == "b") + 0.5 * shift
    latent, hits = score + rng.logistic(size=n), rng.binomial(4, expit(score))
    columns = {"x": x, "z": z, "arm": arm, "y": (latent > 0) * 1, "hits": hits, "misses": 4 - hits}
    columns |= {"grade": np.digitize(latent, [-0.8, 0.9]), "w": rng.lognormal(3, 0.5, n)}
    return pd.DataFrame(columns | {"stratum": cluster // 4, "psu": cluster % 4, "g": cluster})


def with_gaps(rows, *names, share=0.25, seed=0):
    rng = np.random.default_rng(seed)
    return rows.assign(**{name: rows[name].mask(rng.random(len(rows)) < share) for name in names})


def imputed(formula, rows, imputations=10, **options):
    """With too few tables for a good verdict, which is quicker."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", blc.ApproximationWarning)
        options = {"method": "laplace", "imputations": imputations} | options
        return blc.fit(formula, rows, missing="impute", **options)


@cache
def survey_model():
    return blc.fit("y ~ x + z + arm", people(), survey=DESIGN)


@cache
def imputed_model():
    return blc.fit(
        "y ~ x + z + arm", with_gaps(people(300), "x", "arm", share=0.12), missing="impute"
    )
