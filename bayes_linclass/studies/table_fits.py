"""A fit to each completed table, until there are enough of them to pool."""

from contextlib import suppress
from dataclasses import replace
from math import ceil

import numpy as np

from bayes_linclass import _limits
from bayes_linclass._checks import counted
from bayes_linclass._progress import progress_bar
from bayes_linclass._warnings import (
    ApproximationWarning,
    ConvergenceWarning,
    quietly,
    warn,
)
from bayes_linclass.checks.tolerances import GOOD
from bayes_linclass.data.design import Design
from bayes_linclass.methods.base import unconfirmed
from bayes_linclass.methods.fitting import Fitter
from bayes_linclass.methods.ladder import AUTO, METHODS
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.sampling.importance import MOST_NOISE
from bayes_linclass.studies.fit import study_fit
from bayes_linclass.studies.imputation.chained import Imputation
from bayes_linclass.studies.imputation.completer import Completer
from bayes_linclass.studies.pooling import GOOD_NOISE, Moments, Pool, Pooling
from bayes_linclass.studies.sandwich import under_the_design

# The first few tables say only roughly how many are needed, so their number grows by steps.
FEWEST_TABLES, MOST_GROWTH = 20, 4.0
# Effective draws for each table, since the pool needs only a few from it.
TABLE_ESS = 1_000
# Rows times coefficients up to which a Gaussian fit is so quick that more tables are worth having.
SMALL = 20_000


def pooled(
    fitter: Fitter,
    first: RegressionFit,
    completer: Completer,
    fills: Array,
    chains: Imputation | None,
    may_add: bool,
) -> tuple[RegressionFit, Array]:
    """`first` is the fit to the completer's own rows. It gives all `fills` that were used too."""
    tables, pool = Tables(fitter, first), Pool(first.model, len(chains.chains) if chains else None)
    if completer.design.clusters is not None:
        # For what it warns of, since the tables' own warnings are held back.
        under_the_design(first, completer.design)
    with progress_bar("Fitting completed tables", "tables") as progress, quietly():
        while True:
            for each in completer.designs_with(fills[len(pool) :]):
                pool.add(tables.fitted(each, len(pool)), len(fills))
                progress.update()
            growth = min(
                (pool.noise(at_most=True) / _noise_wanted(tables.dearest)) ** 2, MOST_GROWTH
            )
            wanted = min(ceil(len(pool) * growth), _limits.COMPLETED_TABLES)
            if chains is None or not may_add or wanted <= len(pool):
                break
            fills = np.vstack([fills, chains.fills(wanted - len(pool))])
        pooling = Pooling(
            len(pool), pool.noise(), pool.between(), _of_complete_rows(tables, completer)
        )
    if pooling.band != GOOD:
        warn(pooling.describe(chains is None), ApproximationWarning)
    figures = tables.dearest.diagnostics | tables.doubts()
    figures |= {"imputations": len(pool), "imputation_mcse": pooling.noise}
    like = replace(
        first, method=tables.dearest.method, trail=tables.dearest.trail, diagnostics=figures
    )
    return study_fit(like, pool.posterior(), pooling), fills


class Tables:
    """Under "auto", one goes up the ladder, as `first` has. The dearer method fits the rest."""

    def __init__(self, fitter: Fitter, first: RegressionFit) -> None:
        self.fitter, self.first, self.dearest = fitter, first, first
        self.failures = 0
        self.unconfirmed: RegressionFit | None = None

    def fitted(self, design: Design, number: int) -> RegressionFit:
        fit, order = self._solved(design, number), list(METHODS)
        self.failures += not fit.diagnostics["converged"]
        if not fit.diagnostics.get("confirmed", True):
            self.unconfirmed = fit
        if number == 0 and order.index(fit.method.name) > order.index(self.first.method.name):
            self.dearest = fit
        if design.clusters is None:
            return fit
        return replace(fit, posterior=under_the_design(fit, design))

    def _solved(self, design: Design, number: int) -> RegressionFit:
        """If the quick way fails, it is fitted as the user asked."""
        seed = int(np.random.default_rng([self.first.seed, number]).integers(2**31))
        if self.fitter.method != AUTO or number > 0:
            quick = replace(self.fitter, method=self.dearest.method.name, most_ess=TABLE_ESS)
            if (fit := quick.refitted(self.first, design, seed)).diagnostics["converged"]:
                return fit
        return self.fitter.refitted(self.first, replace(design), seed)

    def doubts(self) -> dict[str, bool]:
        """It warns of those that the first fit has not warned of."""
        own, found = self.first.diagnostics, {"converged": not self.failures}
        if self.failures and own["converged"]:
            warn(
                f"The fit did not converge for {counted(self.failures, 'completed table')}, so "
                "this posterior cannot be trusted. Use a narrower prior, or another method.",
                ConvergenceWarning,
            )
        if self.unconfirmed and own.get("confirmed", True):
            warn(unconfirmed(self.unconfirmed), ApproximationWarning)
        return found | ({"confirmed": False} if self.unconfirmed or "confirmed" in own else {})


def _noise_wanted(fit: RegressionFit) -> float:
    is_quick = fit.is_gaussian and fit.schema.n_rows * fit.model.columns.size <= SMALL
    return MOST_NOISE if is_quick else GOOD_NOISE


def _of_complete_rows(tables: Tables, completer: Completer) -> Moments | None:
    """The other rows are given no weight, so that levels and knots stay as they are."""
    design, rows = completer.design, completer.rows
    is_complete = ~completer.missing.any(axis=1)
    kept = np.flatnonzero(is_complete[completer.owners])
    if len(np.unique(rows.target[kept])) < len(design.schema.classes):
        return None
    weights, clusters = rows.frequencies * is_complete[completer.owners], design.clusters
    if clusters is not None:
        weights *= is_complete.sum() / completer.table_rows.frequencies[is_complete].sum()
        clusters = clusters.among(kept)
    rows = replace(rows, weights=weights)
    if not design.schema.groups:
        rows = rows.take(kept)
    schema = replace(design.schema, n_rows=rows.n_rows, total_weight=float(weights.sum()))
    own = Design(schema, rows, None, design.mean, design.sd, clusters=clusters)
    with suppress(ValueError):
        fit = tables.fitter.refitted(tables.first, own, tables.first.seed)
        if fit.diagnostics["converged"] and (clusters is None or clusters.degrees > 2):
            posterior = fit.posterior if clusters is None else under_the_design(fit, own)
            return Moments(posterior.mean, posterior.cov)
    return None
