"""Leave-one-out for a study: clusters go whole, and no gap is filled from its own label."""

from dataclasses import replace

import numpy as np

from bayes_linclass._checks import counted
from bayes_linclass._progress import progress_over
from bayes_linclass.data.design import Design
from bayes_linclass.numerics.logs import log_normalise, log_sum, own_class
from bayes_linclass.numerics.rows import BLOCK_CELLS, Array, HeldOut, Rows
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior, Moments
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.inference.newton import newton, singular
from bayes_linclass.regression.inference.objective import Objective, predictors_under
from bayes_linclass.regression.left_out.rows import UNEVEN
from bayes_linclass.regression.likelihoods.binomial import log_orders
from bayes_linclass.regression.sampling.importance import K_LIMIT
from bayes_linclass.studies.imputation.completer import Completer, with_rows
from bayes_linclass.studies.incomplete import Incomplete, logs_under
from bayes_linclass.studies.sandwich import RowScores
from bayes_linclass.twins.arviz_adapter import smooth_log_weights

COMPLETIONS, DRAWS, FEWEST_DRAWS = 32, 4_000, 400
# Rows times completions times draws: some seconds of work.
EFFORT = 2e8
# A cluster whose absence moves one of its own predictors further than this is refitted.
LONG_MOVE = 0.3
# Refits, and refits times rows times squared coefficients.
MOST_REFITS, REFIT_EFFORT = 300, 1e10


def by_row(fit: RegressionFit, design: Design) -> HeldOut:
    """The pooled draws, reweighted by the label's probability given what is known of the row."""
    gaps = _incomplete(fit, design)
    assert gaps is not None
    table, n_classes = gaps.rows, len(fit.schema.classes)
    size = int(
        np.clip(EFFORT / (table.n_rows + COMPLETIONS * len(gaps.places)), FEWEST_DRAWS, DRAWS)
    )
    logs_of = logs_under(fit, *fit.posterior.representatives(size, fit.seed))

    def reweighted(completions: list[Rows], target: Array) -> Array:
        chances, own = np.array(0.0), np.array(-np.inf)
        for logs in map(logs_of, completions):
            chances, own = chances + np.exp(logs), np.logaddexp(own, _log_likelihood(logs, target))
        log_weights, flagged = log_normalise(-own), np.zeros(len(target))
        for row in np.flatnonzero(np.exp(log_weights.max(axis=0)) * len(own) > UNEVEN):
            log_weights[:, row], shape = smooth_log_weights(log_weights[:, row])
            flagged[row] = shape > K_LIMIT
        both = np.sum(chances * np.exp(log_weights), axis=1), np.sum(chances, axis=1)
        of_labels = log_sum(own + log_weights) - np.log(len(completions))
        return np.vstack([*(log_normalise(np.log(p + 1e-300)) for p in both), of_labels, flagged])

    found = table.collect(lambda block: reweighted([block], block.target), 4 * size * n_classes)
    for part, completions in gaps.completions(COMPLETIONS, 4 * size * n_classes):
        found[:, part] = reweighted(completions, table.target[part])
    logs, fitted, (of_labels,), (flagged,) = np.split(found, [n_classes, -2, -1])
    flagged = (flagged > 0) | (not fit.diagnostics["converged"])
    method = "Pareto-smoothed importance sampling, with gaps imputed without the label"
    of_counts = of_labels + log_orders(table.target) if table.target.ndim == 2 else None
    return HeldOut(logs, flagged, method, of_counts, (_without_labels(gaps), fitted))


def by_cluster(fit: RegressionFit, design: Design) -> HeldOut:
    """By Laplace's method on the weighted rows, with any learned scales at their medians."""
    assert design.clusters is not None
    rows, model, clusters = design.rows.in_memory("A survey"), fit.model, design.clusters.of_rows
    prior = model.base.widened(fit.median_scales) if model.scaled else model.base
    objective = Objective(rows, model.columns, fit.likelihood, prior)
    if (whole := _laplace(objective, fit.posterior.location, fit.max_iter)) is None:
        raise singular()
    moves, covariance = _one_step(RowScores(whole, fit.likelihood), rows, clusters)
    doubtful = np.unique(clusters[~(np.abs(moves).max(axis=0) <= LONG_MOVE)])
    most = min(MOST_REFITS, REFIT_EFFORT / (rows.n_rows * model.columns.size**2))
    flagged, refits = np.isin(clusters, doubtful), 0
    for cluster in progress_over(
        doubtful[: len(doubtful) * (len(doubtful) <= most)], "Refitting", "clusters"
    ):
        inside = clusters == cluster
        others, own = (
            replace(objective, rows=rows.take(np.flatnonzero(~inside))),
            rows.take(np.flatnonzero(inside)),
        )
        if (refit := _laplace(others, whole.location, fit.max_iter)) is not None:
            mean, covariance[..., inside] = refit.predictor_moments(own)(own)
            moves[:, inside] = mean - predictors_under(model.columns, whole.location)(own)
            flagged[inside], refits = False, refits + 1
    first = rows.opens_a_row
    method = "a Newton step from the whole fit"
    method += f", and by refitting for {counted(refits, 'cluster')}" * (refits > 0)
    logs, of_counts, seen = _predicted(fit, design, moves[:, first], covariance[..., first])
    return HeldOut(
        logs, flagged[first] | (not fit.diagnostics["converged"]), method, of_counts, seen
    )


def _one_step(scores: RowScores, rows: Rows, clusters: Array) -> Moments:
    """Without its cluster: how far each row's (C, n) predictors move, and their covariance."""
    count, sizes = scores.likelihood.n_predictors, np.bincount(clusters)
    moves, covariance = np.empty((rows.n_rows, count)), np.empty((rows.n_rows, count, count))
    order = np.argsort(clusters, kind="stable")
    for size in np.unique(sizes):
        alike = order[sizes[clusters[order]] == size].reshape(-1, size)
        for batch in np.array_split(
            alike, min(scores.cells(alike.size) // BLOCK_CELLS + 1, len(alike))
        ):
            by_row, slopes, bent = scores.of(rows.take(places := batch.ravel()))
            loadings, bent = (each.reshape(len(batch), size * count, -1) for each in (by_row, bent))
            # The loadings times the covariance without the cluster, by the smaller of two solves.
            if loadings.shape[1] < loadings.shape[2]:
                freed = np.linalg.solve(np.eye(size * count) - loadings @ bent.mT, loadings)
            else:
                kept = np.eye(loadings.shape[2]) - loadings.mT @ bent
                freed = np.linalg.solve(kept, loadings.mT).mT
            score = loadings.mT @ slopes.reshape(len(batch), -1, 1)
            moves[places] = -(freed @ score).reshape(-1, count)
            covariance[places] = freed.reshape(by_row.shape) @ by_row.mT
    return moves.T, covariance.transpose(1, 2, 0)


def _laplace(objective: Objective, start: Array, max_iter: int) -> GaussianPosterior | None:
    with np.errstate(all="ignore"):
        found = newton(objective, start, max_iter, 1e-6)
    if found.stop != "converged":
        return None
    return GaussianPosterior(objective.predictors, found.point, found.precision)


def _predicted(
    fit: RegressionFit, design: Design, moves: Array, covariance: Array
) -> tuple[Array, Array | None, tuple[Rows, Array] | None]:
    """The fields of a `HeldOut` for the table's rows."""
    table, likelihood = design.rows.in_memory("A survey").as_in_the_table(), fit.likelihood
    at_the_mean = predictors_under(fit.model.columns, fit.posterior.location)

    def logs_of(rows: Rows, places: Array | slice) -> Array:
        """Of the classes when left out, then when not, and then of any counts."""
        mean, spread = at_the_mean(rows), covariance[..., places]
        found = [likelihood.integrated(each, spread) for each in (mean + moves[:, places], mean)]
        if table.target.ndim == 2:
            left_out = mean[0] + moves[0, places]
            found.append(fit.binomial.log_mean(left_out, spread[0, 0], table.target[places])[0])
        return np.vstack(found)

    found = table.collect(lambda block: logs_of(block, block.span), 256 * fit.width)
    if (gaps := _incomplete(fit, design)) is not None:
        for part, completions in gaps.completions(COMPLETIONS, 256 * fit.width):
            each = np.array([logs_of(rows, part) for rows in completions])
            found[:, part] = log_sum(each) - np.log(COMPLETIONS)
    logs, fitted, counts = np.split(found, [fit.width, 2 * fit.width])
    unlabelled = None if gaps is None else (_without_labels(gaps), fitted)
    return logs, counts[0] if len(counts) else None, unlabelled


def _incomplete(fit: RegressionFit, design: Design) -> Incomplete | None:
    if design.completions is None:
        return None
    completer = Completer(design, design.completions.missing)
    return Incomplete(fit, completer.table_rows, completer.observed)


def _without_labels(gaps: Incomplete) -> Rows:
    """The table's rows, each with one completion that its label had no part in."""
    rows = gaps.rows
    for part, (completion,) in gaps.completions(1, 0):
        rows = with_rows(rows, part, completion)
    return rows


def _log_likelihood(logs: Array, target: Array) -> Array:
    return own_class(logs, target) if target.ndim == 1 else np.einsum("ksn,nk->sn", logs, target)
