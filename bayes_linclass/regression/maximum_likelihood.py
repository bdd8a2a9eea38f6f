"""Logistic, probit and softmax regression by maximum likelihood (Bishop 4.3), or why it fails."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_linclass.numerics.rank import spectrum
from bayes_linclass.numerics.rows import Array, Rows, RowSource, Terms
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.first_order import gradient_ascent, sequential_ascent
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.newton import Ascent, find_mode, lower_cholesky, newton
from bayes_linclass.regression.objective import Objective
from bayes_linclass.regression.posterior import Posterior, from_precision
from bayes_linclass.regression.priors.gaussian import Prior, default_prior
from bayes_linclass.regression.separation import Separation, find_separation

MAX_ITER = {"newton": 100, "gradient": 20_000, "sequential": 500}
# Separated data has no maximum. A prior this many times the default's width gives finite
# coefficients that still classify as the limit would.
SEPARATED_WIDTH = 40.0
# The mean curvature of the rows along a direction, below which they do not bound it.
FLAT = 1e-9


@dataclass(frozen=True, eq=False)
class MaximumLikelihoodFit:
    """`estimate` holds the estimate and its asymptotic covariance; `unidentified` is a mask."""

    estimate: Posterior
    log_likelihood: float
    rank: int
    unidentified: Array
    aliased_columns: Array
    separation: Separation | None
    ascent: Ascent


def fit_maximum_likelihood(
    rows: RowSource,
    standardiser: Standardiser,
    likelihood: Likelihood,
    solver: str,
    max_iter: int,
    from_zero: bool,
    rng: np.random.Generator,
) -> MaximumLikelihoodFit:
    def second_moments(block: Rows) -> Terms:
        return block.frequencies.sum(), standardiser.at(block).gram(block.frequencies)

    total, gram = rows.sum(second_moments)
    columns, n_predictors = spectrum(gram, total), likelihood.n_predictors
    each_class = np.eye(n_predictors)
    # Pinning the directions that no row can see picks the solution of least norm.
    null = np.kron(each_class, columns.null)
    pinned = Prior(np.zeros(len(null)), np.sqrt(total) * null @ null.T)
    objective = Objective(rows, standardiser, likelihood, pinned)

    ascent, separation = find_mode(objective, 30), None
    limit, whitener = ascent, np.kron(each_class, columns.whitener)
    if not _clearly_finite(ascent, whitener):
        separation = find_separation(rows, standardiser, n_predictors + 1)
    if separation is not None:
        weak = default_prior(standardiser.size, n_predictors).widened(SEPARATED_WIDTH)
        objective = replace(objective, prior=weak)

    if solver == "gradient":
        ascent = gradient_ascent(objective, total, max_iter)
    elif solver == "sequential":
        ascent = sequential_ascent(objective, total, max_iter, rng)
    elif from_zero or separation or ascent.stop != "converged" or ascent.n_iter > max_iter:
        ascent = newton(objective, np.zeros(len(null)), max_iter)

    log_likelihood = ascent.value - float(objective.prior.log_kernel(ascent.point))
    if separation is None:
        estimate, unidentified = _at_the_maximum(objective, ascent.point, null)
    else:
        estimate, unidentified = _at_the_limit(objective, ascent.point, limit.point, whitener, null)
    aliased = columns.dependent_columns - standardiser.intercept
    return MaximumLikelihoodFit(
        estimate,
        log_likelihood,
        columns.whitener.shape[1] * n_predictors,
        unidentified,
        aliased[aliased >= 0],
        separation,
        ascent,
    )


def _at_the_maximum(objective: Objective, point: Array, null: Array) -> tuple[Posterior, Array]:
    """The estimate with its covariance, and which coefficients have none."""
    standardiser = objective.standardiser
    cholesky = lower_cholesky(objective.information(point) + objective.prior.precision)
    estimate = from_precision(
        standardiser, point, np.eye(len(null)) if cholesky is None else cholesky
    )
    estimate = replace(estimate, factor=estimate.factor - null @ (null.T @ estimate.factor))
    return estimate, _moved_by(null, standardiser) | (cholesky is None)


def _at_the_limit(
    objective: Objective, finite: Array, limit: Array, whitener: Array, null: Array
) -> tuple[Posterior, Array]:
    """The same under separation. By `limit`, Newton's method has pushed the separated rows so far
    that they tell nothing, and what the other rows determine has converged."""
    curvatures, axes = np.linalg.eigh(whitener.T @ objective.information(limit) @ whitener)
    # One direction at least is separating, however far Newton's method got along it.
    kept = curvatures > FLAT if curvatures[0] <= FLAT else np.zeros(len(axes), dtype=bool)
    free = np.linalg.qr(np.hstack([null, whitener @ axes[:, ~kept]]))[0]
    factor = whitener @ axes * np.where(kept, 1 / np.sqrt(np.maximum(curvatures, FLAT)), 0.0)
    point = limit + free @ (free.T @ (finite - limit))
    estimate = Posterior(objective.standardiser, point if kept.any() else finite, factor)
    return estimate, _moved_by(free, objective.standardiser)


def _clearly_finite(ascent: Ascent, whitener: Array) -> bool:
    """Along a separating direction the curvature vanishes; if none does, no programme is needed."""
    if ascent.stop != "converged" or ascent.cholesky is None:
        return False
    root = ascent.cholesky.T @ whitener
    return bool(np.linalg.eigvalsh(root.T @ root).min(initial=1.0) > FLAT)


def _moved_by(null: Array, standardiser: Standardiser) -> Array:
    """Which raw coefficients change along directions that change no fitted value."""
    size = np.linalg.norm(standardiser.to_raw(np.eye(len(null))), axis=0)
    return np.linalg.norm(standardiser.to_raw(null.T), axis=0) > 1e-7 * size
