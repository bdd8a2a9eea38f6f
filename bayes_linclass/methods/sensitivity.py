"""Refits under a narrower and a wider prior, and which of a report's estimates they change."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_linclass._warnings import quietly
from bayes_linclass.checks.tolerances import Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.methods.fitting import Fitter
from bayes_linclass.methods.ladder import METHODS
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.fit import RegressionFit, regression_of
from bayes_linclass.regression.inference.ep import EP_SWEEPS

SCALES = (0.5, 2.0)
# Rows times the squared size of the matrix that is factorised: past it, a refit takes minutes.
EFFORT = 1e10
FIGURES = ["mean", "lower", "upper"]
UNSOUND = "a refit did not pass its own diagnostics"
OF_ONE_TABLE = "the refits are of one completed table, on which the prior weighs a little less"


class Refits(NamedTuple):
    """`others` have the prior's sd times each of `SCALES`, and `problem` says why any is missing.

    If they are by a cheaper method than the fit's, `base` is by that too, under the fit's prior.
    """

    others: Sequence[BayesianFit]
    problem: str | None = None
    base: BayesianFit | None = None

    def marked(self, own: pd.DataFrame, tabulate: Callable[[BayesianFit], pd.DataFrame]) -> Array:
        """Whether a mean or an sd moves far, or an end crosses zero by more than noise could."""
        limits, marked = Tolerances(), np.zeros(len(own), dtype=bool)
        (slight, far), (narrower, wider) = limits.mean, limits.sd[1]
        base = own if self.base is None else tabulate(self.base)
        figures, sd = own[FIGURES].to_numpy().T, own["sd"].to_numpy()
        for other in map(tabulate, self.others):
            moves = (other[FIGURES].to_numpy() - base[FIGURES].to_numpy()).T
            crosses = (figures * (figures + moves) < 0) & (np.abs(moves) > slight * sd)
            marked |= (np.abs(moves[0]) > far * sd) | crosses[1:].any(axis=0)
            before, after = base["sd"].to_numpy(), other["sd"].to_numpy()
            marked |= (after < narrower * before) | (after > wider * before)
        return marked


def under_other_priors(given: BayesianFit, design: Design | None) -> Refits:
    if (fit := regression_of(given)) is None:
        return Refits([given.widened(scale) for scale in SCALES])
    if design is None or design.partitioned:
        return Refits([], "that needs the training rows in memory")
    if fit.schema.n_rows * fit.inner.n_leading**2 > EFFORT:
        return Refits([], "the refits would take long, and prior_sensitivity() runs them")
    method = _quick_method(fit.inner, fit.reduced(design))

    def refit(scale: float) -> RegressionFit:
        # Their warnings would read as if they were about the user's own fit.
        with quietly():
            return Fitter(method, max(fit.max_iter, EP_SWEEPS)).widened(fit, design, scale)

    base = None if method == fit.method.name and fit.schema.gaps is None else refit(1.0)
    if base is not None and not base.diagnostics["converged"]:
        return Refits([], UNSOUND)
    others = [each for each in map(refit, SCALES) if each.diagnostics["converged"]]
    problem = None if fit.schema.gaps is None else OF_ONE_TABLE
    return Refits(others, problem if len(others) == len(SCALES) else UNSOUND, base)


def _quick_method(fit: RegressionFit, design: Design) -> str:
    """The fit's own, unless that runs chains and a quicker one applies."""
    if not fit.method.is_mcmc:
        return fit.method.name
    for name in [] if fit.problem(design).needs_chains else ["ep", "laplace"]:
        with suppress(ValueError):
            METHODS[name].require(fit.problem(design), design)
            return name
    return "chains"
