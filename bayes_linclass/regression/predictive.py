"""Class probabilities under a posterior (Bishop 4.5.2), written once for every model and method."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayes_linclass.numerics.draws import DRAW_CELLS, AtDraws, draw_intervals, sides
from bayes_linclass.numerics.logs import log_normalise, log_sum
from bayes_linclass.numerics.mixtures import of_mixture
from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.regression.algebra.diagonal import class_root
from bayes_linclass.regression.algebra.gaussian_posterior import Moments
from bayes_linclass.regression.algebra.grouped import GroupedColumns, predictors_of
from bayes_linclass.regression.algebra.layout import Layout
from bayes_linclass.regression.averaging.drawn_moments import powers_of, shape_of
from bayes_linclass.regression.averaging.few_draws import (
    by_the_first,
    by_the_shape,
    log_average_of_few,
)
from bayes_linclass.regression.averaging.ordered_ends import ordered_ends
from bayes_linclass.regression.inference.objective import predictors_under
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.likelihoods.ordered_logit import ordered_logit
from bayes_linclass.regression.likelihoods.quadrature import even_normals, log_average
from bayes_linclass.regression.likelihoods.softmax import LATTICE_POINTS
from bayes_linclass.regression.posterior import Posterior, Sample
from bayes_linclass.regression.protocols import Block
from bayes_linclass.regression.terms.groups import for_classes

PREDICTIVES = ("probit", "quadrature", "monte_carlo", "plugin")
# The default after sampling: "monte_carlo" to within 0.002, from as few draws as each row needs.
THINNED = "thinned"
GAUSSIAN_DRAWS, INTERVAL_DRAWS = 8_000, 4_000
# With groups, whose unseen levels add to what is averaged over.
GROUP_DRAWS = (200, 16_000)
PREDICTORS_AT_ONCE = 2_048

# Some rows; and if the training rows say nothing of some part of them, as of an unseen level, a
# function from `spreads` to the (..., n) variance that this adds to a predictor.
Seen = tuple[Block, Callable[[Any], Array] | None]


@dataclass(frozen=True, eq=False)
class Predictive:
    """No row's answer depends on the other rows."""

    posterior: Posterior
    likelihood: Likelihood
    seed: int

    def at(self, rows: Rows) -> Seen:
        block: Any = predictors_of(self.posterior.layout).at(rows)
        has_unseen = bool(self.posterior.layout.factors) and (block.codes < 0).any()
        return block, block.unseen_variance if has_unseen else None

    def spreads(self, hyper: Array) -> Any:
        layout = self.posterior.layout
        return layout.roots(hyper) if layout.factors else None

    def width(self, numbers: int) -> int:
        """What to say that each row allocates, which sets the length of a block."""
        return numbers

    def log_probabilities(self, rows: RowSource, method: str) -> Array:
        """(K, n), by one of `PREDICTIVES` or `THINNED`."""
        posterior, likelihood, count = self.posterior, self.likelihood, self.likelihood.n_predictors
        if method == "plugin":
            mean = predictors_of(posterior.layout).function(posterior.location)
            logs = likelihood.log_probabilities
            return rows.collect(lambda b: logs(self.at(b)[0].predictors(mean)), self.width(0))
        if method == THINNED and (few := self.few_draws) is not None:
            return rows.collect(
                partial(log_average_of_few, few, likelihood, self._over_draws), 32 * count
            )
        if method == THINNED and self._needs_draws and likelihood.ordered:
            first = partial(by_the_first, [(self._by_drawn_moments(), 128)], likelihood)
            return rows.collect(partial(first, self._over_draws), 32 * count)
        if method in ("monte_carlo", THINNED) or self._needs_draws:
            return self._over_draws(rows)
        average = likelihood.moderated if method == "probit" else likelihood.integrated
        moments, weights, width = self._at_nodes(rows)

        def mixed(block: Rows) -> Array:
            logs = [average(*each) for each in moments(block)]
            if len(logs) == 1:
                return logs[0]
            return log_normalise(log_sum(logs + np.log(weights + 1e-300)[:, None, None]))

        if method == "quadrature":
            width = max(width, count * (64 if likelihood.n_sets == 1 else LATTICE_POINTS))
        return rows.collect(mixed, self.width(width))

    def intervals(self, rows: RowSource, tails: tuple[float, float]) -> Array:
        """(2, K, n) ends. For an unseen level they include the variation between levels."""
        likelihood, count = self.likelihood, self.likelihood.n_predictors
        if self.posterior.draws is None and count == 1:
            moments, weights, width = self._at_nodes(rows)
            ends = partial(_mixed_ends, likelihood, weights, tails)
            return rows.collect(lambda block: ends(moments(block)), self.width(width))
        if likelihood.ordered and likelihood.link == "logit" and count > 1:
            return self._ordered_intervals(rows, tails)
        return self._drawn_intervals(rows, tails, *self._representatives(INTERVAL_DRAWS))

    def _drawn_intervals(
        self, rows: RowSource, tails: tuple[float, float], theta: Array, hyper: Array
    ) -> Array:
        likelihood, count = self.likelihood, self.likelihood.n_predictors
        predictors, width = self.row_by_row(theta, hyper), self.width(len(theta) * count)
        if count == 1:
            return rows.collect(
                lambda b: _drawn_ends(likelihood, predictors(self.at(b))[0], tails), width
            )
        return draw_intervals(
            rows, lambda b: likelihood.probabilities(predictors(self.at(b))), tails, width
        )

    def _ordered_intervals(self, rows: RowSource, tails: tuple[float, float]) -> Array:
        layout, (theta, hyper) = self.posterior.layout, self._representatives(INTERVAL_DRAWS)
        ordered = ordered_logit(self.likelihood, theta[:, layout.n_effects :].T)
        assert ordered is not None
        shared = self._shared(theta.astype(np.float32) if layout.factors else theta, hyper)

        def ends(block: Rows) -> Array:
            if (found := ordered_ends(ordered, shared(self.at(block)), tails)) is not None:
                return found
            return self._drawn_intervals(block.alone(), tails, theta, hyper)

        return rows.collect(ends, self.width(len(theta)))

    def row_by_row(
        self, theta: Array, hyper: Array, part: slice = slice(None)
    ) -> Callable[[Seen], Array]:
        """(C, S, n) predictors under that part of the draws, right for each row by itself."""
        layout, spreads = self.posterior.layout, self.spreads(hyper[part])
        function, size = predictors_of(layout).function(theta[part]), len(theta)

        def predictors(seen: Seen) -> Array:
            found = seen[0].predictors(function)
            if seen[1] is not None:
                normals = class_root(layout.n_sets) @ even_normals(layout.n_sets, size)[:, part]
                found += np.sqrt(seen[1](spreads)) * normals[..., None]
            return found

        return predictors

    def _shared(
        self, theta: Array, hyper: Array, part: slice = slice(None)
    ) -> Callable[[Seen], Array]:
        """The same for ordered classes: the (n, S) values of w.x, without the cutpoints."""
        spreads, normals = self.spreads(hyper[part]), even_normals(1, len(theta))[0, part]
        function = predictors_of(self.posterior.layout).function(theta[part])

        def shared(seen: Any) -> Array:
            found = seen[0].shared(function)
            if seen[1] is not None:
                found += np.sqrt(seen[1](spreads)).T * normals
            return found

        return shared

    def _by_drawn_moments(self) -> Callable[[Rows], Array]:
        """For ordered classes with groups."""
        layout, (theta, hyper) = self.posterior.layout, self._representatives(GAUSSIAN_DRAWS)
        powers = powers_of(theta[:, layout.n_effects :][:, : self.likelihood.n_predictors])
        deviations = np.subtract(
            theta, centre := theta.mean(axis=0), out=np.empty(theta.shape, np.float32)
        )
        cuts = (
            slice(at, at + PREDICTORS_AT_ONCE) for at in range(0, len(theta), PREDICTORS_AT_ONCE)
        )
        parts = [(self._shared(deviations, hyper, cut), powers[cut]) for cut in cuts]

        def shape(rows: Rows) -> Array:
            return shape_of(parts, self.at(replace(rows, offset=None)))

        def attempt(rows: Rows) -> Array:
            moved, *rest = rows.collect(shape, PREDICTORS_AT_ONCE)
            return by_the_shape(self.likelihood, self.at(rows)[0].predictors(centre) + moved, *rest)

        return attempt

    @property
    def few_draws(self) -> Any:
        """What stands for the draws, where a row's predictor follows from the coefficients."""
        posterior = self.posterior
        return posterior.few if isinstance(posterior, Sample) and not self._needs_draws else None

    @property
    def _needs_draws(self) -> bool:
        """Draws of the levels' effects have no Gaussian to stand for them."""
        of_effects = self.posterior.draws is not None and bool(self.posterior.layout.factors)
        return of_effects or not self.posterior.has_gaussians

    def _representatives(self, size: int) -> tuple[Array, Array]:
        if (layout := self.posterior.layout).factors:
            size = int(np.clip(DRAW_CELLS // layout.size, *GROUP_DRAWS))
        return self.posterior.representatives(size, self.seed)

    def _over_draws(self, rows: RowSource) -> Array:
        """Some draws at a time, so that with many classes a block still fits in the cache."""
        likelihood, few = self.likelihood, self.few_draws
        theta, hyper = self._representatives(GAUSSIAN_DRAWS if few is None else len(few.draws))
        step = max(PREDICTORS_AT_ONCE // likelihood.n_predictors, 1)
        parts = [slice(first, first + step) for first in range(0, len(theta), step)]
        functions = [self.row_by_row(theta, hyper, part) for part in parts]
        log_sizes = np.log([len(theta[part]) for part in parts])[:, None, None]

        def predict(block: Rows) -> Array:
            seen = self.at(block)
            logs = np.array([log_average(likelihood, predictors(seen)) for predictors in functions])
            return log_normalise(log_sum(logs + log_sizes))

        return rows.collect(predict, self.width(2 * PREDICTORS_AT_ONCE))

    def _at_nodes(self, rows: RowSource) -> tuple[Callable[[Rows], list[Moments]], Array, int]:
        """From a block to its predictors' moments at each node; their weights; a row's width."""
        mixture = self.posterior.gaussians
        each = [node.block_moments(self.is_sparse(rows)) for node in mixture.nodes]
        spreads, root = self.spreads(mixture.at_nodes), class_root(mixture.layout.n_sets)

        def moments(rows: Rows) -> list[Moments]:
            block, unseen = self.at(rows)
            found = [of_node(block) for of_node in each]
            if unseen is None:
                return found
            between, added = (root @ root.T)[..., None], unseen(spreads)
            return [(m, v + between * own) for (m, v), own in zip(found, added, strict=True)]

        return moments, mixture.weights, mixture.nodes[0].width(self.is_sparse(rows))

    def is_sparse(self, rows: RowSource) -> bool:
        return rows.is_sparse


def jointly(layout: Layout, theta: Array, hyper: Array) -> AtDraws:
    """From rows to (C, S, n) predictors, where the rows of one unseen level share its effect.

    That effect's numbers follow from the draws and the level's code, so every block agrees.
    """
    if not layout.factors:
        return predictors_under(layout.columns, theta)
    by_draw, roots = np.ascontiguousarray(theta.T), layout.roots(hyper)
    seed = zlib.crc32(theta[0].tobytes())

    def predictors(block: Rows) -> Array:
        matrix = GroupedColumns(layout).at(block)
        found = matrix.at_draws(by_draw)
        for f, (codes, slopes) in enumerate(zip(matrix.codes, matrix.slopes, strict=True)):
            if (unseen := codes < 0).any():
                labels, places = np.unique(codes[unseen], return_inverse=True)
                streams = (np.random.default_rng([seed, f, ~code]) for code in labels.tolist())
                normals = [s.standard_normal((len(theta), layout.shape(f)[1])) for s in streams]
                effects = np.einsum("sab,gsb->gas", for_classes(roots[f], layout.n_sets), normals)
                effects = effects.reshape(len(labels), layout.n_sets, len(slopes), -1)[places]
                found[:, unseen] += np.einsum("nkas,an->kns", effects, slopes[:, unseen])
        return found.swapaxes(1, 2)

    return predictors


def _drawn_ends(likelihood: Likelihood, predictor: Array, tails: tuple[float, float]) -> Array:
    """The link is monotone, so it is needed only at the draws on either side of each end."""
    ends = [
        [1 - share, share] @ likelihood.probabilities(np.stack([below, above])[None])
        for below, above, share in sides(predictor.T, tails)
    ]
    return np.sort(ends, axis=0)


def _mixed_ends(
    likelihood: Likelihood, weights: Array, tails: tuple[float, float], moments: list[Moments]
) -> Array:
    """(2, 2, n) exact ends for two classes: the link is monotone in the predictor."""
    means, variances = np.array([[m[0], v[0, 0]] for m, v in moments]).swapaxes(0, 1)
    ends = of_mixture(weights, means, variances, tails)[2:]
    low, high = (np.exp(likelihood.log_probabilities(each[None])) for each in ends)
    return np.stack([np.minimum(low, high), np.maximum(low, high)])
