"""Whether linear boundaries separate the classes, decided exactly by linear programmes."""

from collections.abc import Sequence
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


@dataclass(frozen=True, eq=False)
class Margins:
    """A row's margins are its own class's predictor minus each other class's."""

    standardiser: Standardiser
    n_classes: int

    @property
    def columns(self) -> Array:
        """The column of each entry of theta, or -1."""
        own = np.arange(self.standardiser.size) - self.standardiser.intercept
        return np.tile(own, self.n_classes - 1)

    def matrix(self, block: Rows) -> Array:
        """Every margin of every row, as a linear function of theta."""
        identity = np.eye(self.n_classes)
        row, rival = np.nonzero(block.target[:, None] != np.arange(self.n_classes))
        contrast = (identity[block.target[row]] - identity[rival])[:, 1:]
        margins = contrast[:, :, None] * self.standardiser.dense(block)[row, None, :]
        return margins.reshape(len(row), len(self.columns))

    def least(self, block: Rows, direction: Array) -> Array:
        """Each row's smallest margin."""
        scores = self.standardiser.at(block).apply(self.standardiser.affine(direction))
        scores = np.pad(scores, ((1, 0), (0, 0)))
        own = own_class(scores, block.target)
        scores[block.target, np.arange(block.n_rows)] = -np.inf
        return own - scores.max(axis=0)


@dataclass(frozen=True, eq=False)
class OrderedMargins(Margins):
    """They are how far a row lies inside each cutpoint of its class."""

    ranks: Array

    @property
    def columns(self) -> Array:
        return np.append(np.full(self.n_classes - 1, -1), np.arange(self.standardiser.size - 1))

    def matrix(self, block: Rows) -> Array:
        steps = self.ranks[block.target][:, None] - np.arange(self.n_classes - 1)
        row, cutpoint = np.nonzero((steps == 0) | (steps == 1))
        parts = -np.eye(self.n_classes - 1)[cutpoint], self.standardiser.dense(block)[row, 1:]
        return np.hstack(parts) * (2 * steps[row, cutpoint, None] - 1)

    def least(self, block: Rows, direction: Array) -> Array:
        cutpoints, slopes = np.split(direction, [self.n_classes - 1])
        function, rank = self.standardiser.affine(np.append(0.0, slopes)), self.ranks[block.target]
        (score,) = self.standardiser.at(block).apply(function)
        ends = np.r_[-np.inf, cutpoints, np.inf]
        return np.minimum(score - ends[rank], ends[rank + 1] - score)


def margins_for(standardiser: Standardiser, n_classes: int, order: Sequence[int]) -> Margins:
    if order:
        return OrderedMargins(standardiser, n_classes, np.argsort(order))
    return Margins(standardiser, n_classes)


def find_separation(rows: RowSource, margins: Margins) -> Separation | None:
    """A direction with no negative margin and some positive one; complete if all can be so."""
    working, columns = margins.matrix(rows.subsample(500)), margins.columns
    width = 2 * len(columns) * margins.n_classes
    total = rows.sum(lambda block: (margins.matrix(block).sum(axis=0),), width)[0]
    # Scaled so that one separated row among millions still stands out from the slack.
    some = _direction(rows, margins, working, 0.0, total / rows.n_rows)
    if some is None:
        return None
    every = _direction(rows, margins, working, 1.0, None)
    sizes = np.abs(some if every is None else every) * (columns >= 0)
    return Separation(every is not None, np.unique(columns[sizes > 1e-7 * sizes.max()]))


def _direction(
    rows: RowSource, margins: Margins, working: Array, least: float, mean_margin: Array | None
) -> Array | None:
    """Solve on a working set of rows, adding those that the solution violates until none does."""
    cost = np.where(margins.columns < 0, 1e-3, 1.0)
    while True:
        matrix, floor = working, np.full(len(working), least)
        if mean_margin is not None:
            matrix, floor = np.vstack([working, mean_margin]), np.append(floor, 1.0)
        solution = linprog(np.tile(cost, 2), np.hstack([-matrix, matrix]), -floor)
        if solution.status != 0:
            return None
        direction = np.subtract(*np.split(solution.x, 2))
        violated = _worst_violations(rows, margins, direction, least - SLACK)
        grown = np.unique(np.vstack([working, *violated]), axis=0)
        if not violated or len(grown) == len(np.unique(working, axis=0)):
            return direction
        working = grown


def _worst_violations(
    rows: RowSource, margins: Margins, direction: Array, least: float
) -> list[Array]:
    def worst(block: Rows) -> Terms:
        margin = margins.least(block, direction)
        chosen = np.argsort(margin)[:25]
        chosen = chosen[margin[chosen] < least]
        return ([margins.matrix(block.take(chosen))] if len(chosen) else [],)

    return rows.sum(worst)[0]
