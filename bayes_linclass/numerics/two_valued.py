"""Columns that take two values, such as indicators, and the classes found at each value."""

from typing import NamedTuple

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows, RowSource, Terms
from bayes_linclass.numerics.standardise import subtract


class TwoValued(NamedTuple):
    """For m such columns: their positions, (2, m) values and (2, K, m) weights of each class."""

    columns: Array
    values: Array
    counts: Array

    @property
    def gaps(self) -> Array:
        return np.abs(self.values[1] - self.values[0])


def two_valued(rows: RowSource, mean: Array, sd: Array, n_classes: int) -> TwoValued:
    """A few rows rule out most columns. The rest cost one pass."""
    sample = np.sort(rows.subsample(64).dense(), axis=0)
    columns = np.flatnonzero(((sample[1:] != sample[:-1]).sum(axis=0) < 2) & (sd > 0))
    if not len(columns):
        return TwoValued(columns, np.empty((2, 0)), np.empty((2, n_classes, 0)))
    usual = sample[len(sample) // 2, columns]

    def tally(block: Rows) -> Terms:
        membership = block.weighted(1.0 * (block.target == np.arange(n_classes)[:, None]))
        differs = subtract(block.features[:, columns], usual) != 0
        return membership @ differs, membership.sum(axis=1)

    others, totals = rows.sum(tally)
    counts = np.stack([totals[:, None] - others, others])
    counts[counts < 1e-12 * totals[:, None]] = 0.0
    share = others.sum(axis=0) / totals.sum()
    varies = (share > 0) & (share < 1)
    gap = sd[columns] / np.sqrt(np.where(varies, share * (1 - share), 1.0))
    # The mean lies this far from the usual value if the other values are all one, and else nearer.
    distance = mean[columns] - usual
    slack = 1e-6 * gap * share + 8 * np.spacing(np.abs(usual))
    two = varies & (np.abs(distance) >= gap * share - slack)
    values = np.stack([usual, usual + np.sign(distance) * gap])
    return TwoValued(columns[two], values[:, two], counts[..., two])
