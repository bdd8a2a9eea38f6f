"""How the fit without one unit, a row or a group, would score every other row.

The posterior's draws show which rows' scores move together. The unit's move is the least one in the
space of the draws that takes its own rows from their fitted scores to their left-out ones.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.draws import number_of
from bayes_linclass.numerics.logs import log_normalise
from bayes_linclass.numerics.rows import Array, Rows, RowSource

# Far below any probability that a float holds, and small enough to square.
LEAST_LOG = -1e6
DRAWS_PER_PARAMETER, DRAWS, FEWEST_DRAWS, CELLS = 32, (256, 2_000), 32, 8_000_000
# A group's move is found from this many of its log probabilities.
EQUATIONS = 64
# As a share of their variance. It keeps their noise out of directions in which they hardly vary.
RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class Source:
    """The fit and its `rows`, as in the table. `unseen` is any grouping that is left out."""

    fit: BayesianFit
    design: Design
    rows: RowSource
    unseen: int | None
    # What `fitted` gives, where those rows alone cannot say.
    known: Array | None = None

    def signatures(self) -> Array:
        """A fixed random combination of all that the model is told of a row."""
        self.design.require_unchanged()
        sd, unseen = self.design.sd, self.unseen
        scales = np.where(sd > 0, sd, 1.0) if len(sd) else 1.0
        return self.rows.collect(lambda block: _signatures(block, scales, unseen))

    def fitted(self) -> Array:
        """(K, n) log probabilities under the whole fit."""
        if self.known is not None:
            return np.maximum(self.known, LEAST_LOG)
        fit, rows = self._narrow
        if self.unseen is not None:
            assert isinstance(rows, Rows) and rows.levels is not None
            own = np.arange(rows.levels.shape[1]) == self.unseen
            rows = replace(rows, levels=np.where(own, -1, rows.levels))
        return np.maximum(fit.log_predictive(rows), LEAST_LOG)

    def loadings(self) -> Array:
        """(n, K, S) departures under S draws, whose products are covariances between rows."""
        fit, rows = self._narrow
        if self.unseen is not None:
            assert isinstance(rows, Rows) and rows.slopes is not None
            owners = [f for f, group in enumerate(fit.schema.groups) for _ in group.terms]
            rows = replace(rows, slopes=rows.slopes * (np.array(owners) != self.unseen))
        room = max(CELLS // (rows.n_rows * len(fit.schema.classes)), FEWEST_DRAWS)
        wanted = int(np.clip(DRAWS_PER_PARAMETER * fit.draw_size, *DRAWS))
        draws = fit.representatives(min(wanted, room))
        log_joint, size = fit.log_joint_at(draws), number_of(draws)

        def departures(block: Rows) -> Array:
            logs = np.maximum(log_normalise(log_joint(block)), LEAST_LOG)
            logs -= logs.mean(axis=0)
            return ((logs - logs.mean(axis=1, keepdims=True)) / np.sqrt(size)).astype(np.float32)

        return np.ascontiguousarray(rows.collect(departures, size * fit.width).transpose(2, 0, 1))

    @cached_property
    def _narrow(self) -> tuple[BayesianFit, RowSource]:
        if self.fit.inner is not self.fit:
            reduced = self.fit.reduced(self.design).rows.in_memory("Leave-one-out")
            return self.fit.inner, reduced.as_in_the_table()
        return self.fit, self.rows


@dataclass(frozen=True, eq=False)
class Moves:
    """Without unit u, row i's log probabilities move by `loadings[i] @ steps[u]`."""

    loadings: Array
    steps: Array
    units: Array

    def on_average(self, weights: Array) -> Array:
        """(K, n): how far the refit without each row's unit moves all rows, by these weights."""
        return self._mean_loadings(weights) @ self.steps[self.units].T

    def of_log_odds(self, logs: Array, k: int) -> Array:
        """(n, S) loadings of one class against the rest, at these (K, n) log probabilities."""
        mixing = np.insert(-np.exp(log_normalise(np.delete(logs, k, axis=0))), k, 1.0, axis=0)
        return np.einsum("kn,nks->ns", mixing.astype(np.float32), self.loadings)

    def covariance(self, gradient: Array, copies: Array, about: Array | None = None) -> float:
        """Between the units' parts of a sum, since each unit helps to predict every other.

        `gradient` is that of the sum in the (K, n) log probabilities. With the weights `about`,
        those count only as they differ from their mean.
        """
        pulls = np.einsum("kn,nks->ns", gradient.astype(np.float32), self.loadings)
        if about is not None:
            pulls -= gradient.T @ self._mean_loadings(about)
        pulls = sparse.csr_array((np.ones(len(pulls)), (self.units, np.arange(len(pulls))))) @ pulls
        few = len(pulls) < pulls.shape[1]
        products = pulls @ self.steps.T if few else pulls.T @ self.steps
        own = np.einsum("us,us->u", pulls, self.steps) ** 2 / np.maximum(copies, 1.0)
        return max(float((products * products.T).sum() - own.sum()), 0.0)

    def _mean_loadings(self, weights: Array) -> Array:
        return np.tensordot((weights / weights.sum()).astype(np.float32), self.loadings, 1)


def moves_of(loadings: Array, shifts: Array, units: Array) -> Moves:
    """`shifts` are the (K, n) left-out log probabilities less the fitted ones."""
    sizes, order = np.bincount(units), np.argsort(units, kind="stable")
    count = int(np.clip(EQUATIONS // len(shifts), 1, sizes.max()))
    places = ((np.arange(count) + 0.5) / count * sizes[:, None]).astype(np.intp)
    members = order[(np.cumsum(sizes) - sizes)[:, None] + places]
    shifts, steps = (shifts - shifts.mean(axis=0)).T, np.empty((len(sizes), loadings.shape[2]), "f")
    for part in np.array_split(np.arange(len(sizes)), members.size * loadings[0].size // CELLS + 1):
        own = loadings[members[part]].reshape(len(part), -1, loadings.shape[2]).astype(np.float64)
        gram = own @ own.swapaxes(1, 2)
        gram += (RIDGE * gram.trace(0, 1, 2) + 1e-30)[:, None, None] * np.eye(own.shape[1])
        amounts = np.linalg.solve(gram, shifts[members[part]].reshape(len(part), -1, 1))
        steps[part] = (amounts * own).sum(axis=1)
    return Moves(loadings, steps, units)


def _signatures(block: Rows, scales: Array | float, unseen: int | None) -> Array:
    rng = np.random.default_rng(0)
    levels = block.levels
    if levels is not None and unseen is not None:
        levels = np.delete(levels, unseen, axis=1)
    offset = None if block.offset is None else block.offset[:, None]
    total = np.zeros(block.n_rows)
    for part, unit in ((block.features, scales), (offset, 1), (levels, 1), (block.slopes, 1)):
        if part is not None:
            mix = rng.standard_normal(part.shape[1]) / unit
            # Not by BLAS, whose rounding depends on where a row lies in its block.
            total += part @ mix if sparse.issparse(part) else (part * mix).sum(axis=1)
    return total
