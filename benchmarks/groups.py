"""Group-level terms: the checked posterior against MCMC, and against the fast point estimates.

An error is the largest distance of a coefficient or an sd from the mean of a long NUTS run, in sd.
"""

import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import formulaic
import numpy as np
import pandas as pd

import bayes_linclass as blc
from benchmarks.in_r import has_r, run_r
from benchmarks.measure import line, require_agreement, seconds, timed
from benchmarks.tables import grouped

TABLES, WITH_MCMC = (
    ("contraception", "respiratory", "guimmun", "verbagg"),
    ("respiratory", "verbagg"),
)
GLMER = """
suppressMessages(library(lme4))
times <- c()
while (length(times) < 6 && sum(times[-1]) < 5) {
  took <- system.time(fit <- suppressWarnings(glmer(as.formula(given[1]), rows, binomial)))
  times <- c(times, took[["elapsed"]])
}
sds <- sapply(VarCorr(fit), function(each) attr(each, "stddev")[[1]])
cat(median(times[-1]), fixef(fit), sds[given[-1]])
"""


class Numbers(NamedTuple):
    """A table as the peers get it: our columns as numbers, a 0/1 label, and the groups' codes."""

    columns: pd.DataFrame
    label: np.ndarray
    groups: pd.DataFrame

    @property
    def frame(self) -> pd.DataFrame:
        return self.columns.join(self.groups).assign(y=self.label)

    @property
    def formula(self) -> str:
        return "y ~ " + " + ".join([*self.columns, *(f"(1|{name})" for name in self.groups)])


def as_numbers(formula: str, data: pd.DataFrame, groups: list[str]) -> Numbers:
    label, _, terms = formula.partition(" + (1 |")[0].partition(" ~ ")
    matrix = np.asarray(formulaic.model_matrix(terms, data), dtype=float)[:, 1:]
    codes = pd.DataFrame({name: pd.factorize(data[name])[0] for name in groups})
    return Numbers(
        pd.DataFrame(matrix).add_prefix("x"), pd.factorize(data[label], sort=True)[0], codes
    )


def glmer(table: Numbers) -> tuple[float, np.ndarray]:
    found = run_r(GLMER, table.frame, table.formula, *table.groups)
    return found[0], found[1:]


def gpboost(table: Numbers) -> tuple[float, np.ndarray]:
    import gpboost

    gpboost.register_logger(logging.getLogger("gpboost"))

    def fit() -> np.ndarray:
        model = gpboost.GPModel(group_data=table.groups, likelihood="bernoulli_logit")
        model.fit(y=table.label, X=np.column_stack([np.ones(len(table.label)), table.columns]))
        parts = model.get_coef(format_pandas=False), model.get_cov_pars(format_pandas=False)
        coefficients, variances = (np.atleast_2d(part)[0] for part in parts)
        return np.append(coefficients, np.sqrt(variances))

    return timed(fit)


def nuts(table: Numbers) -> tuple[float, np.ndarray]:
    """bambi's second call, with its own defaults but our prior."""
    from benchmarks.peers import bambi_model

    for seed in range(2):
        start = time.perf_counter()
        model = bambi_model(table.columns, table.label, table.groups)
        options = {"draws": 1000, "chains": 4, "cores": os.cpu_count(), "progressbar": False}
        posterior = model.fit(random_seed=seed, **options)["posterior"]
        took = time.perf_counter() - start
    names = ["Intercept", *table.columns, *(f"1|{name}_sigma" for name in table.groups)]
    return took, np.array([float(posterior[name].mean()) for name in names])


def estimates_of(model: Any) -> np.ndarray:
    return np.append(model.summary()["mean"], model.group_summary()["mean"])


def compared(name: str, with_r: bool) -> Iterator[str]:
    reference = json.loads((Path(__file__).parents[1] / f"tests/reference/{name}.json").read_text())
    parts = [reference["nuts"], *(group["sd"] for group in reference["groups"].values())]
    mean, sd = (np.concatenate([part[moment] for part in parts]) for moment in ("mean", "sd"))
    formula, data = reference["formula"], grouped(name)
    own, model = timed(lambda: blc.fit(formula, data, random_state=0))
    require_agreement(f"The default fit of {name}", (estimates_of(model) - mean) / sd, 0.1)

    def shown(took: float, estimates: np.ndarray) -> str:
        return f"{seconds(took)}, off by {np.abs((estimates - mean) / sd).max():.2f}"

    table = as_numbers(formula, data, list(reference["groups"]))
    peers = [("bambi", nuts, 20)] * (name in WITH_MCMC) + [("glmer", glmer, 1)] * with_r
    work, ours = f"{name} (chose {model.method_})", shown(own, estimates_of(model))
    for title, peer, target in [*peers, ("GPBoost", gpboost, None)]:
        took, estimates = peer(table)
        texts = work, ours, f"{title}, {shown(took, estimates)}", f"{took / own:.2f}× as fast"
        yield line(*texts, f"{target}×", took / own >= target) if target else line(*texts)


def run() -> Iterator[str]:
    if not (with_r := has_r("lme4")):
        print("R with lme4 is not installed, so glmer is left out.", file=sys.stderr)
    for name in TABLES:
        yield from compared(name, with_r)
