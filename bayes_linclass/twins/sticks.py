"""Any number of categorical distributions under Dirichlet priors, as one vector of Beta variables.

Each state but the last of its distribution takes a *share* of the probability that the earlier
ones leave. Under a Dirichlet these shares are independent, and no shape enters the graph.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse
from scipy.special import log_expit

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.twins.twin import Labels
from bayes_linclass.twins.whitening import Whitening

SHARES = "share_logodds__"


@dataclass(frozen=True, eq=False)
class Sticks:
    """Distributions with `sizes` states, end to end. A state has a `prior` and a `seen` count."""

    sizes: Array
    prior: Array
    seen: Array

    def add_to_model(self) -> None:
        prior = pm.Data("prior_taken", self.prior[self._has_share], dims="stick")
        share = pm.Beta(
            "share", prior, pm.Data("prior_passed", self._later(self.prior)), dims="stick"
        )
        taken = pm.Data("taken", self.seen[self._has_share])
        passed = pm.Data("passed", self._later(self.seen))
        pm.Potential("states", taken * pt.log(share) + passed * pt.log1p(-share))

    @property
    def whitening(self) -> Whitening:
        """By Laplace's method, for each share's log odds."""
        counts = self.prior + self.seen
        taken, passed = counts[self._has_share], self._later(counts)
        sds = sparse.diags_array(np.sqrt(1 / taken + 1 / passed))
        return Whitening(np.log(taken / passed), np.empty((0, 0)), sds)

    def probabilities(self, log_odds: Array) -> Array:
        """Of every state, from (S, shares) draws."""
        taken, left = np.zeros((2, len(log_odds), len(self.prior)))
        taken[:, self._has_share], left[:, self._has_share] = log_expit([log_odds, -log_odds])
        before = np.cumsum(left, axis=1) - left
        firsts = np.repeat(np.cumsum(self.sizes) - self.sizes, self.sizes)
        return np.exp(taken + (before - before[:, firsts]))

    @cached_property
    def _has_share(self) -> Array:
        return np.delete(np.arange(len(self.prior)), np.cumsum(self.sizes) - 1)

    def _later(self, counts: Array) -> Array:
        """For each share, the total of the states after it."""
        # One running sum over all distributions would round a small prior count away.
        parts = np.split(counts, np.cumsum(self.sizes)[:-1])
        return np.concatenate([np.cumsum(part[:0:-1])[::-1] for part in parts])


def label_sticks(rows: Rows, labels: Labels) -> Sticks:
    """Fixed class probabilities leave nothing to learn, like a distribution with one state."""
    counts, class_prior = labels
    if class_prior is not None:
        return Sticks(np.array([1]), np.ones(1), np.zeros(1))
    seen = np.bincount(rows.target, rows.frequencies, len(counts))
    return Sticks(np.array([len(counts)]), np.asarray(counts, np.float64), seen)
