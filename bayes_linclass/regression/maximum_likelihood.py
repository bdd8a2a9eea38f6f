"""Regression by maximum likelihood (Bishop 4.3), or why it fails."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from bayes_linclass._checks import listing
from bayes_linclass._warnings import AliasingWarning, ConvergenceWarning, SeparationWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.fits.base import Discriminants, Fit
from bayes_linclass.numerics.laws import Combinations, Mixed
from bayes_linclass.numerics.rank import Spectrum, spectrum
from bayes_linclass.numerics.rows import Array, Rows, RowSource, Terms
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.algebra.cutpoints import Cutpoints
from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.algebra.gaussian import for_each_class
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.inference.first_order import gradient_ascent, sequential_ascent
from bayes_linclass.regression.inference.newton import Ascent, find_mode, newton, weak_prior
from bayes_linclass.regression.inference.objective import Objective
from bayes_linclass.regression.inference.separation import find_separation, margins_for
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.parts import against_baseline, columns_of, likelihood_of
from bayes_linclass.regression.posterior import one_gaussian
from bayes_linclass.regression.predictive import Predictive

MAX_ITER = {"newton": 100, "gradient": 20_000, "sequential": 500}
# Separated data has no maximum. A prior this many times the default's width gives finite
# coefficients that still classify as the limit would.
SEPARATED_WIDTH = 40.0
# The mean curvature of the rows along a direction, below which they do not bound it.
FLAT = 1e-9


@dataclass(frozen=True, eq=False)
class MaximumLikelihoodFit(Fit):
    """`unidentified` marks coefficients with no standard error; `problems` say why."""

    link: str
    predictors: Columns
    estimate: GaussianPosterior
    unidentified: Array
    log_likelihood: float
    rank: int
    converged: bool
    n_iter: int
    problems: list[str]
    path: Array | None
    losses: Array | None

    by_quantiles = False

    @property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.schema, self.link)

    @property
    def discriminants(self) -> Discriminants:
        return against_baseline(
            self.schema, self.likelihood, self.predictors, self.estimate.location
        )

    @property
    def title(self) -> str:
        return f"{self.likelihood.kind.capitalize()} regression, by maximum likelihood"

    @property
    def aic(self) -> float:
        return 2 * self.rank - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return float(self.rank * np.log(self.schema.total_weight) - 2 * self.log_likelihood)

    def review(self) -> tuple[list[str], str | None]:
        scores = f"{self.log_likelihood:,.2f}, AIC {self.aic:,.2f}, BIC {self.bic:,.2f}"
        notes = [f"Intervals are Wald's, 95%. Log likelihood {scores}.", *self.problems]
        return notes, "poor" if self.problems else None

    def law_of_coefficients(self, sums: Combinations) -> Mixed:
        """Wald's Gaussian. A sum has no variance if it involves a coefficient that has none."""
        is_unknown = sums.factors[:, self.unidentified[sums.places] > 0].any(axis=1)
        variances = np.where(is_unknown, np.nan, sums.variances(self.estimate.cov))
        return Mixed(np.ones(1), sums.of(self.estimate.mean)[None], variances[None])

    def log_predictive(self, rows: RowSource) -> Array:
        return Predictive(one_gaussian(self.estimate), self.likelihood, 0).log_probabilities(
            rows, "plugin"
        )

    def intervals(self, rows: RowSource, tails: tuple[float, float]) -> Array | None:
        if not self.converged:
            return None
        return Predictive(one_gaussian(self.estimate), self.likelihood, 0).intervals(rows, tails)


def fit_maximum_likelihood(
    design: Design, link: str, solver: str, max_iter: int, keep_path: bool, seed: int
) -> MaximumLikelihoodFit:
    rows, standardiser, schema = design.rows, design.standardiser, design.schema
    likelihood = likelihood_of(schema, link)

    def second_moments(block: Rows) -> Terms:
        return block.frequencies.sum(), standardiser.at(block).gram(block.frequencies)

    total, gram = rows.sum(second_moments)
    columns, predictors = spectrum(gram, total), columns_of(schema, standardiser)
    # Pinning the directions that no row can see picks the solution of least norm.
    null = predictors.spanned(columns.null)
    pinned = for_each_class(np.zeros(len(null)), np.sqrt(total) * null @ null.T)
    objective = Objective(rows, predictors, likelihood, pinned)

    ascent, separation = find_mode(objective, 30), None
    limit, whitener = ascent, _whitener(predictors, columns, gram, total)
    if not _clearly_finite(ascent, whitener):
        separation = find_separation(
            rows, margins_for(standardiser, len(schema.classes), schema.order)
        )
    if separation is not None:
        objective = replace(objective, prior=weak_prior(objective).widened(SEPARATED_WIDTH))

    if solver == "gradient":
        ascent = gradient_ascent(objective, total, max_iter)
    elif solver == "sequential":
        ascent = sequential_ascent(objective, total, max_iter, np.random.default_rng(seed))
    elif keep_path or separation or ascent.stop != "converged" or ascent.n_iter > max_iter:
        ascent = newton(objective, objective.origin(), max_iter)

    log_likelihood = ascent.value - float(objective.prior.log_kernel(ascent.point))
    if separation is None:
        estimate, unidentified = _at_the_maximum(objective, ascent.point, null)
    else:
        estimate, unidentified = _at_the_limit(objective, ascent.point, limit.point, whitener, null)
    aliased = columns.dependent_columns - standardiser.intercept
    problems = _problems(schema, solver, ascent, aliased[aliased >= 0], separation, unidentified)
    steps = np.array(ascent.path if keep_path else [])
    return MaximumLikelihoodFit(
        schema,
        link,
        objective.predictors,
        estimate,
        unidentified,
        log_likelihood,
        rank=whitener.shape[1],
        converged=ascent.stop == "converged" and separation is None,
        n_iter=ascent.n_iter,
        problems=[warn(text, category) for text, category in problems],
        path=predictors.to_raw(steps) if keep_path else None,
        losses=-objective.log_likelihood(steps) if keep_path else None,
    )


def _whitener(predictors: Columns, columns: Spectrum, gram: Array, total: float) -> Array:
    """Directions of theta that the rows can see, each of which moves the predictors alike."""
    if not isinstance(predictors, Cutpoints):
        return predictors.spanned(columns.whitener)
    slopes = spectrum(gram[1:, 1:], total).whitener
    return block_diag(np.eye(predictors.n_predictors) / np.sqrt(total), slopes)


def _at_the_maximum(
    objective: Objective, point: Array, null: Array
) -> tuple[GaussianPosterior, Array]:
    """The estimate with its covariance, and which coefficients have none."""
    predictors = objective.predictors
    found = predictors.factorise(objective.information(point) + objective.prior.curvature)
    whole = found or DensePrecision(np.eye(len(null)))
    estimate = GaussianPosterior(
        predictors, point, whole.transformed(lambda w: w - w @ null @ null.T)
    )
    return estimate, _moved_by(null, predictors) | (found is None)


def _at_the_limit(
    objective: Objective, finite: Array, limit: Array, whitener: Array, null: Array
) -> tuple[GaussianPosterior, Array]:
    """The same under separation. By `limit`, Newton's method has pushed the separated rows so far
    that they tell nothing, and what the other rows determine has converged."""
    curvatures, axes = np.linalg.eigh(whitener.T @ objective.information(limit) @ whitener)
    # One direction at least is separating, however far Newton's method got along it.
    kept = curvatures > FLAT if curvatures[0] <= FLAT else np.zeros(len(axes), dtype=bool)
    free = np.linalg.qr(np.hstack([null, whitener @ axes[:, ~kept]]))[0]
    factor = whitener @ axes * np.where(kept, 1 / np.sqrt(np.maximum(curvatures, FLAT)), 0.0)
    factor = np.pad(factor, ((0, 0), (0, null.shape[1])))
    point = limit + free @ (free.T @ (finite - limit))
    point, predictors = point if kept.any() else finite, objective.predictors
    return GaussianPosterior(predictors, point, DensePrecision(factor)), _moved_by(free, predictors)


def _clearly_finite(ascent: Ascent, whitener: Array) -> bool:
    """Along a separating direction the curvature vanishes; if none does, no programme is needed."""
    if ascent.stop != "converged" or ascent.precision is None:
        return False
    root = ascent.precision.whiten(whitener.T)
    return bool(np.linalg.eigvalsh(root @ root.T).min(initial=1.0) > FLAT)


def _moved_by(null: Array, predictors: Columns) -> Array:
    """Which raw coefficients change along directions that change no fitted value."""
    size = np.linalg.norm(predictors.to_raw(np.eye(len(null))), axis=0)
    return np.linalg.norm(predictors.to_raw(null.T), axis=0) > 1e-7 * size


def _problems(
    schema: Schema, solver: str, ascent: Ascent, aliased: Array, separation: Any, unknown: Array
) -> Iterator[tuple[str, type[Warning]]]:
    names = schema.encoder.names
    if len(aliased):
        text = (
            f"The columns {listing(names[j] for j in aliased)} are aliased: constant "
            "or linearly dependent. Their coefficients are not identified and have no standard "
            "errors. Remove one, or use BayesianLogisticRegression."
        )
        yield text, AliasingWarning
    if separation is not None:
        unbounded = listing(np.array(schema.coefficient_names)[unknown])
        text = (
            f"{'Complete' if separation.complete else 'Quasi-complete'} separation by "
            f"{listing(names[j] for j in separation.columns)}: maximum likelihood has no "
            f"finite answer for {unbounded}. The values given for these only classify alike, and "
            "have no standard errors. Use BayesianLogisticRegression, whose posterior exists."
        )
        yield text, SeparationWarning
    elif ascent.stop != "converged":
        cure = "Raise max_iter" + ("." if solver == "newton" else ", or use solver='newton'.")
        stopped = f"it stopped ({ascent.stop}) after {ascent.n_iter:,} steps"
        yield f"The {solver} solver did not converge: {stopped}. {cure}", ConvergenceWarning
