"""From the fit to a study's rows, as if they were plain ones, to the posterior that is reported."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from math import ceil

import numpy as np

from bayes_linclass._checks import counted
from bayes_linclass._progress import progress_bar
from bayes_linclass._warnings import (
    ApproximationWarning,
    ConvergenceWarning,
    DataWarning,
    quietly,
    warn,
)
from bayes_linclass.checks.tolerances import GOOD
from bayes_linclass.data.design import Design
from bayes_linclass.data.gaps.record import Completions
from bayes_linclass.methods.base import unconfirmed
from bayes_linclass.methods.fitting import Fitter
from bayes_linclass.methods.ladder import AUTO, METHODS
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.sampling.importance import MOST_NOISE
from bayes_linclass.studies.fit import StudyFit, study_fit
from bayes_linclass.studies.imputation.completer import Completer
from bayes_linclass.studies.pooling import GOOD_NOISE, Moments, Pool, Pooling
from bayes_linclass.studies.sandwich import under_the_design

FEWEST_TABLES, MOST_TABLES = 20, 2_000
# Under "auto", so many tables go up the ladder after the first fit. The dearer fits the rest.
LADDER_TABLES = 1
# Effective draws for each table, since the pool needs only a few from it.
TABLE_ESS = 1_000
# Rows times coefficients up to which a Gaussian fit is so quick that more tables are worth having.
SMALL = 20_000


def of_a_survey(weighted: RegressionFit, design: Design) -> StudyFit:
    design.worked_out["solved"] = [(weighted, design)]
    return study_fit(weighted, posterior=under_the_design(weighted, design))


def point_out_few_clusters(design: Design) -> None:
    survey, schema = design.schema.survey, design.schema
    slopes = schema.n_plain * schema.n_sets
    if survey is not None and survey.n_clusters and slopes > survey.degrees:
        warn(
            f"Few clusters for the model: the design has {survey.degrees:,} degrees of freedom, "
            f"and there are {counted(slopes, 'slope')}. An interval holds for a column that varies "
            "within clusters. It is too narrow for one that varies mostly between them, and "
            "posterior_.cov cannot support a joint test. Use fewer columns.",
            DataWarning,
        )


def pooled(
    fitter: Fitter,
    first: RegressionFit,
    design: Design,
    more: Callable[[int], Array] | None = None,
    n_chains: int | None = None,
) -> tuple[StudyFit, Completions]:
    """`first` is the fit to the design's own rows. `more` gives any further tables."""
    assert design.completions is not None
    completer, fills = Completer(design, design.completions.missing), design.completions.values
    tables, pool = Tables(fitter, first), Pool(first.model, n_chains)
    if design.clusters is not None:
        # For what it warns of, since the tables' own are held back.
        under_the_design(first, design)
    with progress_bar("Fitting completed tables", "tables") as progress, quietly():
        while True:
            for each in completer.designs_with(fills[len(pool) :]):
                pool.add(tables.fitted(each, len(pool)), len(fills))
                progress.update()
            excess = pool.noise / _noise_wanted(tables.dearest)
            if more is None or excess <= 1 or len(pool) >= MOST_TABLES:
                break
            wanted = min(ceil(len(pool) * min(excess**2, 4.0)), MOST_TABLES)
            fills = np.vstack([fills, more(wanted - len(pool))])
        complete_rows = _of_complete_rows(tables, completer)
    pooling = Pooling(len(pool), pool.noise, pool.between(), complete_rows)
    like = replace(
        tables.dearest, schema=first.schema, seed=first.seed, smoothness=first.smoothness
    )
    fit = study_fit(replace(like, error=first.error), posterior=pool.posterior(), pooling=pooling)
    figures = (
        fit.diagnostics
        | tables.doubts()
        | {"imputations": len(pool), "imputation_mcse": pool.noise}
    )
    fit = replace(fit, diagnostics=figures)
    if pooling.band != GOOD:
        warn(fit.scope[1][1], ApproximationWarning)
    return fit, Completions(completer.missing, fills)


class Tables:
    """Fits of one model to completed tables. `dearest` has the method that they are given."""

    def __init__(self, fitter: Fitter, first: RegressionFit) -> None:
        self.fitter, self.first, self.dearest = fitter, first, first
        self.failures, self.unconfirmed = 0, list[RegressionFit]()

    def fitted(self, design: Design, number: int) -> RegressionFit:
        fit = self.solved(design, number)
        self.failures += not fit.diagnostics["converged"]
        self.unconfirmed += [fit][
            : not (self.unconfirmed or fit.diagnostics.get("confirmed", True))
        ]
        if number < LADDER_TABLES:
            self.dearest = max(
                self.dearest, fit, key=lambda each: list(METHODS).index(each.method.name)
            )
        return (
            fit
            if design.clusters is None
            else replace(fit, posterior=under_the_design(fit, design))
        )

    def solved(self, design: Design, number: int) -> RegressionFit:
        """If the quick way fails, it is fitted as the user asked."""
        seed = int(np.random.default_rng([self.first.seed, number]).integers(2**31))
        if self.fitter.method != AUTO or number >= LADDER_TABLES:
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
            warn(unconfirmed(self.unconfirmed[0]), ApproximationWarning)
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
