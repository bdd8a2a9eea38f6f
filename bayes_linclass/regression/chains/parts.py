"""Theta cut into parts, and a Gaussian as each part's law given the earlier ones."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.algebra.diagonal import DiagonalPrecision
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.algebra.layout import Layout
from bayes_linclass.regression.chains.spreads import OfColumns, OfLevels
from bayes_linclass.regression.model import Model

# Up to this many effects, the largest factor is treated like the others, with dense matrices.
FEW_EFFECTS = 256


class Part(NamedTuple):
    """A term's (q, sets, units) `places` in theta. At the Gaussian's h, the prior of the q values
    is the (q, q, members or 1) `root` times standard normals, times each unit's `sds`."""

    places: Array
    spread: OfColumns | OfLevels
    root: Array
    sds: Array

    @property
    def shares_its_prior(self) -> bool:
        return bool(self.root.shape[2] == 1)


class Law(NamedTuple):
    """Of a part, given that the earlier ones are at `earlier`. As they rise, its mean falls by
    `regression` times that."""

    mean: Array
    precision: Any
    earlier: Array
    regression: Any

    @property
    def at_zero(self) -> Array:
        return self.mean + self.regression @ self.earlier


def has_many_levels(layout: Layout) -> bool:
    return layout.n_own > FEW_EFFECTS


def of_scaled_terms(model: Model, scales: Array) -> Iterator[Part]:
    """From each coefficient's scale. Slopes with heavy tails have no scale to learn."""
    layout, typical = model.layout, model.variables(model.hyper(model.start))
    for term, entries in model.by_piece():
        if not term.tail_weight(1):
            places, is_shared = model.places(term).T, term.scales(typical).size == 1
            root = scales[places].reshape(1, 1, -1)[..., : 1 if is_shared else None]
            spread, sds = OfColumns(term, layout.n_sets, entries), model.units.sd[places[0]]
            yield Part(layout.n_effects + places[None], spread, root, sds)


def of_factors(model: Model, h: Array) -> Iterator[Part]:
    """The largest comes last."""
    layout, roots = model.layout, [] if model.groups is None else model.groups.roots(h)
    counts = [f.width for f in layout.factors] + [len(f.pairs) for f in layout.factors]
    entries = np.split(np.arange(layout.n_variation), np.cumsum(counts))
    for f in layout.order[::-1]:
        factor, span = layout.factors[f], layout.spans[f]
        places = np.arange(span.start, span.stop).reshape(factor.n_levels, -1, factor.width).T
        spread = OfLevels(factor, np.append(entries[f], entries[len(roots) + f]))
        yield Part(places, spread, roots[f][..., None], np.ones(factor.n_levels))


def laws_of(gaussian: GaussianPosterior, layout: Layout, places: list[Array]) -> list[Law]:
    """For parts at those places in theta. The later parts are integrated out of each."""
    ends, order = np.cumsum([0, *map(len, places)]), np.concatenate(places)
    mean, precision = gaussian.location[order], gaussian.precision

    def law(k: int, own: Any, regression: Any) -> Law:
        return Law(mean[ends[k] : ends[k + 1]], own, mean[: ends[k]], regression)

    if isinstance(precision, DiagonalPrecision):
        nothing = [sparse.csr_array((len(at), ends[k])) for k, at in enumerate(places)]
        return [law(k, precision.among(at), nothing[k]) for k, at in enumerate(places)]
    laws = []
    if has_many_levels(layout):
        own, order = places[-1], order[: ends[-2]] - layout.n_own
        blocks = np.linalg.inv(precision.root @ precision.root.swapaxes(1, 2))
        steps = np.arange(len(blocks) + 1)
        blocks = sparse.bsr_array((blocks, steps[:-1], steps)).tocsr()
        laws.append(law(len(places) - 1, blocks[own][:, own], precision.regression[own][:, order]))
    if not (laws or isinstance(precision, DensePrecision)):
        whitening = np.linalg.inv(precision.spread(np.eye(layout.size)))
        joint = whitening @ whitening.T
    else:
        joint = precision.last(len(order)).curvature
    joint = joint[np.ix_(order, order)]
    for k in reversed(range(len(places) - len(laws))):
        own, cross = joint[ends[k] :, ends[k] :], joint[ends[k] :, : ends[k]]
        regression = cho_solve(cho_factor(own), cross) if cross.size else cross
        laws.append(law(k, own, regression))
        joint = joint[: ends[k], : ends[k]] - cross.T @ regression
    return laws[::-1]
