"""How well scores rank the events above the other rows: the ROC curve, and the area under it.

Leaving a unit out moves its scores away from its own labels, so scores from different refits are
not on one scale. With a weak signal, the events then rank last. A pair of rows is compared fairly
by the fit that leaves out both (Airola et al., 2011). Where many rows are of nearly one risk that
is all or nothing, so each comparison is averaged over the noise of five-fold cross-validation.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayes_linclass.numerics.rows import Array

# Past so many pairs, a row meets evenly spread quantiles of the other side, but never fewer.
PAIRS, FEWEST_PARTNERS, AT_ONCE = 8_000_000, 200, 1_000_000
FOLDS = 5


@dataclass(frozen=True, eq=False)
class Ranking:
    """One class against the rest. A row has the weight `events` of the one, `others` of the other.

    `by_others` is (2, n): the shares of the others that rank above each row, and level with it.
    `by_events` is the same of the events.
    """

    events: Array
    others: Array
    by_others: Array
    by_events: Array

    @cached_property
    def area(self) -> float:
        return float(np.clip(1 - np.average(_passed(self.by_others), weights=self.events), 0, 1))

    @property
    def influence(self) -> Array:
        """What each row adds to the area, as in DeLong's variance."""
        total = np.zeros(len(self.events))
        for side, placed in ((-self.events, self.by_others), (self.others, self.by_events)):
            passed = _passed(placed)
            total += side * (passed - side @ passed / side.sum()) / abs(side.sum())
        return total

    def curve(self) -> tuple[Array, Array]:
        """False and true positive rates, from (0, 0) to (1, 1). Ties make a straight line."""
        (above, level), shares = self.by_others[:, self.events > 0], self.events[self.events > 0]
        shares, sloped = shares / shares.sum(), level > 1e-9
        false, places = np.unique(np.r_[above, above + level, 0, 1].round(12), return_inverse=True)
        starts, ends = places[:-2].reshape(2, -1)
        rates = np.divide(shares, level, out=np.zeros(len(level)), where=sloped)
        slopes = np.cumsum(
            np.bincount(starts, rates, len(false)) - np.bincount(ends, rates, len(false))
        )
        rises = np.append(0, slopes[:-1] * np.diff(false))
        jumps = np.bincount(starts, shares * ~sloped, len(false))
        return np.repeat(false, 2), np.cumsum(np.column_stack([rises, jumps])).clip(0, 1)


class Contestants(NamedTuple):
    """Rows, each with its score. The refit without row j's unit adds `loadings[i] @ steps[j]` to
    row i's. Those of one pattern cannot be told apart, and those of one group share their refit."""

    scores: Array
    loadings: Array
    steps: Array
    patterns: Array
    units: Array

    def take(self, which: Array) -> "Contestants":
        return Contestants(*(each[which] for each in self))


def ranked_as_they_are(scores: Array, events: Array, others: Array) -> Ranking:
    ranks = np.unique(-scores, return_inverse=True)[1]

    def placed(side: Array) -> Array:
        level = np.bincount(ranks, side) / side.sum()
        return np.stack([np.cumsum(level) - level, level])[:, ranks]

    return Ranking(events, others, placed(others), placed(events))


def ranked_in_pairs(rows: Contestants, kinds: Array, events: Array, others: Array) -> Ranking:
    """Rows of one kind are alike in all but their weight."""
    _, first, kinds = np.unique(kinds, return_index=True, return_inverse=True)
    rows, sides = rows.take(first), [np.bincount(kinds, side) for side in (events, others)]
    placed = [_placed(rows, own, other)[:, kinds] for own, other in (sides, sides[::-1])]
    return Ranking(events, others, *placed)


def _placed(rows: Contestants, own: Array, other: Array) -> Array:
    present, found = np.flatnonzero(own), np.zeros((2, len(own)))
    chosen, shares = _partners(rows.scores, other, max(PAIRS // len(present), FEWEST_PARTNERS))
    them = rows.take(chosen)
    for part in np.array_split(present, len(present) * len(chosen) // AT_ONCE + 1):
        we = rows.take(part)
        moved = we.steps @ them.loadings.T - we.loadings @ them.steps.T
        lead = them.scores - we.scores[:, None] + moved * (we.units[:, None] != them.units)
        lead *= we.patterns[:, None] != them.patterns
        # The noise of leaving out a fold has a part of the posterior variance of the lead.
        squares = [(each.loadings**2).sum(axis=1) for each in (we, them)]
        variance = squares[0][:, None] + squares[1] - 2 * we.loadings @ them.loadings.T
        ahead = ndtr(lead / np.sqrt(np.maximum(variance / (FOLDS - 1), 1e-24)))
        level = 2 * np.minimum(ahead, 1 - ahead)
        found[:, part] = (ahead - level / 2) @ shares, level @ shares
    return found


def _partners(scores: Array, weights: Array, most: int) -> tuple[Array, Array]:
    """Positions, and the share of the weight that each stands for."""
    present = np.flatnonzero(weights)
    if len(present) <= most:
        return present, weights[present] / weights.sum()
    order = present[np.argsort(scores[present], kind="stable")]
    marks = (np.arange(most) + 0.5) / most * weights.sum()
    chosen, counts = np.unique(
        order[np.cumsum(weights[order]).searchsorted(marks)], return_counts=True
    )
    return chosen, counts / most


def _passed(placed: Array) -> Array:
    return placed[0] + placed[1] / 2
