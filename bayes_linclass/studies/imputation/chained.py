"""Completed tables, from chains that impute in agreement with the model (Bartlett et al., 2015).

For each incomplete column in turn, a regression on the others proposes values. The likelihood of
the row's label, under a draw of the model's coefficients, chooses among them and the current value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil, log
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linclass.data.gaps.coding import encoded
from bayes_linclass.data.gaps.imputer import regressors_of, spans_of
from bayes_linclass.data.gaps.margins import Margin, Regression
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.inference.objective import predictors_under
from bayes_linclass.regression.problem import Problem
from bayes_linclass.studies.imputation.column_models import (
    LeastSquares,
    near_the_mode,
    regression_of,
)
from bayes_linclass.studies.imputation.completer import AT_ONCE, Completer

# The most chains, the fewest, and the numbers that they may hold between them.
CHAINS, FEWEST_CHAINS, CHAIN_CELLS = 10, 4, 4_000_000
# For a single trial. The likelihood of a row of counts is sharper, and takes more.
PROPOSALS, MOST_PROPOSALS = 4, 48
# The correlation with a chain's last table at which its next is taken, and the most sweeps.
MEMORY, MOST_SWEEPS = 0.15, 40
# Tables that each chain throws away at its start.
WARM_UP = 3


class Mirrored(np.random.Generator):
    """The opposites of another generator's numbers. A pair of chains' errors then mostly cancel."""

    def standard_normal(self, size: Any = None) -> Any:  # type: ignore[override]
        return -super().standard_normal(size)

    def random(self, size: Any = None) -> Any:  # type: ignore[override]
        return 1 - super().random(size)


@dataclass(eq=False)
class Chain:
    """`values` are the coded predictors, and then any auxiliary columns."""

    values: Array
    regressors: Array
    theta: Array
    rng: np.random.Generator
    regressions: dict[int, Regression] = field(default_factory=dict)


class Imputation:
    """`start` has some value in every cell, and those where `gaps` is true are imputed.

    `groupings` are codes of the table's rows. `problem` is the model with any completed rows.
    """

    def __init__(
        self,
        completer: Completer,
        problem: Problem,
        margins: Sequence[Margin],
        start: Array,
        gaps: Array,
        groupings: Sequence[Array],
        rng: np.random.Generator,
    ) -> None:
        self.completer, self.margins, self.spans = completer, margins, spans_of(margins)
        self.gaps = {int(j): np.flatnonzero(gaps[:, j]) for j in np.flatnonzero(gaps.any(axis=0))}
        self.n_predictors, table = completer.missing.shape[1], completer.table_rows
        self.weights, self.tallies = table.frequencies, _tallies(table, problem)
        self.label = (self.tallies / self.tallies.sum(axis=0))[1:].T
        self.groupings = [_membership(codes) for codes in groupings]
        self.problem, self.has_mixed = problem, True
        theta, regressors = self._tuned(completer.rows), regressors_of(margins, start)
        count = int(np.clip(CHAIN_CELLS // regressors.size, FEWEST_CHAINS, CHAINS))
        self.chains = [
            Chain(start.copy(), regressors.copy(), theta, kind(np.random.PCG64(seed)))
            for seed in rng.integers(2**63, size=count // 2)
            for kind in (np.random.Generator, Mirrored)
        ]
        self.n_proposals = min(
            ceil(PROPOSALS * np.sqrt(self.tallies.sum(axis=0).max())), MOST_PROPOSALS
        )
        # Coefficients forget their last draw at a rate a little above the share that is missing.
        self.least_sweeps = ceil(
            log(MEMORY) / log(np.clip(gaps.mean(axis=0).max() ** 0.7, 0.3, 0.92))
        )
        for _ in range(WARM_UP):
            self._advance()
            self._tuned(next(completer.rows_with(self._fills(self.chains[:1]))))

    def fills(self, count: int) -> Array:
        """(tables, gaps) values for at least that many tables, a round of the chains at a time."""
        return np.vstack([self._advance() for _ in range(ceil(count / len(self.chains)))])

    def _tuned(self, rows: Rows) -> Array:
        """Any hyperparameters are held at their mode under these rows. It gives theta's."""
        self.guide = self.problem.but(rows=rows).guide
        return self.guide.peak.centre.gaussian.location

    def _fills(self, chains: Sequence[Chain]) -> Array:
        missing = self.completer.missing
        return np.array([chain.values[:, : self.n_predictors][missing] for chain in chains])

    def _advance(self) -> Array:
        """Sweep until the chains have forgotten their last values."""
        cells = self.n_proposals * max(map(len, self.gaps.values()), default=1)
        step, before = max(AT_ONCE // cells, 1), self._departures()
        for sweeps in range(1, MOST_SWEEPS + 1):
            for first in range(0, len(self.chains), step):
                self._sweep(self.chains[first : first + step])
            if sweeps >= self.least_sweeps and not any(map(_remembers, before, self._departures())):
                break
        else:
            self.has_mixed = False
        return self._fills(self.chains)

    def _departures(self) -> list[Array]:
        """Of each column's imputed cells from their mean over the chains."""
        each = (
            np.array([chain.regressors[rows, self.spans[j]] for chain in self.chains])
            for j, rows in self.gaps.items()
        )
        return [own - own.mean(axis=0) for own in each]

    def _sweep(self, team: Sequence[Chain]) -> None:
        conditional, h = self.guide.conditional, self.guide.peak.centre.h
        for chain, table in zip(team, self.completer.rows_with(self._fills(team)), strict=True):
            chain.theta = near_the_mode(
                replace(conditional, rows=table).at(h), chain.theta, chain.rng
            )
        for j, rows in self.gaps.items():
            proposed = np.array([self._proposals(chain, j) for chain in team])
            chosen = self._chosen(team, j, proposed) if j < self.n_predictors else proposed[:, 0]
            for chain, values in zip(team, chosen, strict=True):
                chain.values[rows, j] = values
                chain.regressors[rows, self.spans[j]] = self.margins[j].regressors(values)

    def _proposals(self, chain: Chain, j: int) -> Array:
        """(proposals, gaps) values of one column."""
        margin, rows, span = self.margins[j], self.gaps[j], self.spans[j]
        if j < self.n_predictors:
            parts = [np.delete(self._apart_from_the_label(chain), span, axis=1)]
        else:
            parts = [np.delete(chain.regressors, span, axis=1), self.label]
        parts += [_mean_of_the_others(each, chain.regressors[:, span]) for each in self.groupings]
        others, last = np.hstack(parts), chain.regressions.get(j)
        # The values that a chain starts with say nothing of the other columns.
        used = slice(None) if last else np.delete(np.arange(len(others)), rows)
        found = regression_of(
            margin, chain.values[used, j], others[used], self.weights[used], chain.rng, last
        )
        chain.regressions[j], uniforms = found, chain.rng.random((self.n_proposals, len(rows)))
        return margin.drawn(found, others[rows], uniforms)

    def _apart_from_the_label(self, chain: Chain) -> Array:
        """An auxiliary column may depend on the label, which must count only once. So what the
        label adds to it, beyond the predictors, is taken out."""
        regressors, first = chain.regressors, self.spans[self.n_predictors - 1].stop
        if first == regressors.shape[1]:
            return regressors
        solver = LeastSquares(np.hstack([regressors[:, :first], self.label]), self.weights)
        slopes = [solver.fitted(own, chain.rng)[0] for own in regressors.T[first:]]
        shifts = self.label @ np.array(slopes)[:, 1 + first :].T
        return np.hstack([regressors[:, :first], regressors[:, first:] - shifts])

    def _chosen(self, team: Sequence[Chain], j: int, proposed: Array) -> Array:
        """From (chains, proposals, gaps) values. The formula is applied to each."""
        rows, model = self.gaps[j], self.guide.model
        values = np.array([chain.values[rows, : self.n_predictors] for chain in team])
        values = values[:, None].repeat(self.n_proposals + 1, axis=1)
        values[:, 1:, :, j] = proposed
        every = encoded(values, self.completer.encoder, self.completer.table_rows.take(rows))
        size, logs = every.n_rows // len(team), []
        for first, chain in zip(range(0, every.n_rows, size), team, strict=True):
            with np.errstate(all="ignore"):
                predictors = predictors_under(model.predictors, chain.theta)(
                    every.take(slice(first, first + size))
                )
                of_classes = self.guide.conditional.likelihood.log_probabilities(predictors)
                of_classes = np.maximum(of_classes, -1e6).reshape(len(of_classes), -1, len(rows))
                # Where a transform is not defined, a value is never chosen.
                is_defined = np.isfinite(predictors).all(axis=0).reshape(-1, len(rows))
                own = np.einsum("kpn,kn->pn", of_classes, self.tallies[:, rows])
            logs.append(np.where(is_defined, own, -np.inf))
        uniforms = np.array([chain.rng.random((1, len(rows))) for chain in team])
        return _at_quantiles(values[..., j], np.array(logs), uniforms)


def _at_quantiles(values: Array, logs: Array, uniforms: Array) -> Array:
    """Of weighted values along the middle axis, so that mirrored chains stay opposite."""
    order = np.argsort(values, axis=1)
    masses = np.exp(np.take_along_axis(logs - logs.max(axis=1, keepdims=True), order, 1)).cumsum(
        axis=1
    )
    ranks = (masses < uniforms * masses[:, -1:]).sum(axis=1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, ranks, 1), 1)[:, 0]


def _tallies(table: Rows, problem: Problem) -> Array:
    """(K, n) trials of each class."""
    if table.target.ndim == 2:
        return table.target.T
    return np.eye(problem.conditional.likelihood.n_predictors + 1)[:, table.target]


def _membership(codes: Array) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


def _mean_of_the_others(members: sparse.csr_array, own: Array) -> Array:
    """In each row's group, shrunk a little: what a random intercept makes a row depend on."""
    own = own - own.mean(axis=0)
    return (members @ (members.T @ own) - own) / (members @ members.sum(axis=0))[:, None]


def _remembers(before: Array, after: Array) -> bool:
    """Whether their correlation is above the limit by more than its own noise."""
    scale = np.sqrt(np.vdot(before, before) * np.vdot(after, after))
    return bool(np.vdot(before, after) > scale * (MEMORY + 1 / np.sqrt(before[2::2, :, 0].size)))
