"""Whether a linear boundary separates the classes, decided exactly by linear programmes."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from bayes_linclass.numerics.logs import own_class
from bayes_linclass.numerics.rows import Array, Rows, RowSource, Terms
from bayes_linclass.numerics.standardise import Standardiser

SLACK = 1e-6


@dataclass(frozen=True, eq=False)
class Separation:
    """`columns` are those that a separating direction of least L1 norm uses."""

    complete: bool
    columns: Array


def find_separation(
    rows: RowSource, standardiser: Standardiser, n_classes: int
) -> Separation | None:
    """A row's margins are its own class's predictor minus each other class's.

    Separation is a direction with no negative margin and some positive one; it is complete if
    all can be positive.
    """
    working = _margin_rows(rows.subsample(500), standardiser, n_classes)
    total = rows.sum(
        lambda block: (_margin_rows(block, standardiser, n_classes).sum(axis=0),),
        width=standardiser.size * n_classes**2,
    )[0]
    # Scaled so that one separated row among millions still stands out from the slack.
    some = _direction(rows, standardiser, n_classes, working, 0.0, total / rows.n_rows)
    if some is None:
        return None
    every = _direction(rows, standardiser, n_classes, working, 1.0, None)
    slopes = np.abs(some if every is None else every).reshape(n_classes - 1, -1).max(axis=0)
    slopes = slopes[standardiser.intercept :]
    return Separation(every is not None, np.flatnonzero(slopes > 1e-7 * slopes.max(initial=0.0)))


def _direction(
    rows: RowSource,
    standardiser: Standardiser,
    n_classes: int,
    working: Array,
    least: float,
    mean_margin: Array | None,
) -> Array | None:
    """Solve on a working set of rows, adding those that the solution violates until none does."""
    cost = np.ones((n_classes - 1, standardiser.size))
    cost[:, : standardiser.intercept] = 1e-3
    while True:
        matrix, floor = working, np.full(len(working), least)
        if mean_margin is not None:
            matrix, floor = np.vstack([working, mean_margin]), np.append(floor, 1.0)
        solution = linprog(np.tile(cost.ravel(), 2), np.hstack([-matrix, matrix]), -floor)
        if solution.status != 0:
            return None
        direction = np.subtract(*np.split(solution.x, 2))
        violated = _worst_violations(rows, standardiser, n_classes, direction, least - SLACK)
        grown = np.unique(np.vstack([working, *violated]), axis=0)
        if not violated or len(grown) == len(np.unique(working, axis=0)):
            return direction
        working = grown


def _worst_violations(
    rows: RowSource, standardiser: Standardiser, n_classes: int, direction: Array, least: float
) -> list[Array]:
    function = standardiser.affine(direction)

    def worst(block: Rows) -> Terms:
        scores = np.pad(standardiser.at(block).apply(function), ((1, 0), (0, 0)))
        own = own_class(scores, block.target)
        scores[block.target, np.arange(block.n_rows)] = -np.inf
        margin = own - scores.max(axis=0)
        chosen = np.argsort(margin)[:25]
        chosen = chosen[margin[chosen] < least]
        return ([_margin_rows(block.take(chosen), standardiser, n_classes)] if len(chosen) else [],)

    return rows.sum(worst)[0]


def _margin_rows(block: Rows, standardiser: Standardiser, n_classes: int) -> Array:
    identity = np.eye(n_classes)
    row, rival = np.nonzero(block.target[:, None] != np.arange(n_classes))
    contrast = (identity[block.target[row]] - identity[rival])[:, 1:]
    margins = contrast[:, :, None] * standardiser.dense(block)[row, None, :]
    return margins.reshape(len(row), (n_classes - 1) * standardiser.size)
