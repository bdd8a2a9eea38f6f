"""From a Gaussian near the posterior to the blocks in which chains move.

Terms with a learned spread come first, so that an intercept follows the effects that it is
confounded with. A factor of many levels comes last, where its levels are independent.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.diagonal import class_root
from bayes_linclass.regression.algebra.gaussian import OrderedGaussian
from bayes_linclass.regression.chains.blocks import Direct, NonCentred, Pooled, Tails
from bayes_linclass.regression.chains.operators import Operator
from bayes_linclass.regression.chains.parts import (
    has_many_levels,
    laws_of,
    of_factors,
    of_scaled_terms,
)
from bayes_linclass.regression.chains.pooling import Pooling
from bayes_linclass.regression.inference.conditional import Node
from bayes_linclass.regression.inference.heavy_tails import KNEE
from bayes_linclass.regression.inference.nested import Nested
from bayes_linclass.regression.model import Model


class Coordinates:
    """`near` is a fit at the mode of h: of the model, or of the `guide` that stands in for it.

    Of a model with one scale, `further` is the fit at a larger one. `position` says where each
    entry of theta lies among the blocks'.
    """

    def __init__(self, model: Model, guide: Model, near: Nested, further: Node | None) -> None:
        self.model, self.near, self.further = model, near, further
        h, layout = near.centre.h, model.layout
        self.of_columns = list(
            of_scaled_terms(model, guide.scales(guide.variables(guide.hyper(h))))
        )
        parts = [*self.of_columns, *of_factors(model, h)]
        places = [part.places.ravel() for part in parts]
        # The coefficients that belong to no such term, and their block's turn.
        self.direct = np.delete(np.arange(layout.size), np.concatenate([np.empty(0, int), *places]))
        self.turn = len(parts) - has_many_levels(layout)
        places.insert(self.turn, self.direct)
        self.position = np.argsort(np.concatenate(places))
        laws = laws_of(near.centre.gaussian, layout, places)
        self.law = laws.pop(self.turn)
        self.poolings = [
            Pooling(*each, not model.is_large) for each in zip(parts, laws, strict=True)
        ]
        lower = np.linalg.cholesky(_dense(self.law.precision))
        self.factor = (
            solve_triangular(lower, np.eye(len(lower)), lower=True).T if lower.size else lower
        )

    @property
    def start(self) -> tuple[Array, Array]:
        """The scores' means and sds under the Gaussian, or under the prior where it has none."""
        h, sds, known = self.model.start.copy(), np.ones(self.model.n_hyper), self.near.centre.h
        h[: len(known)], sds[: len(known)] = known, np.linalg.norm(self.near.to_h.axes, axis=1)
        parts = [pooling.start for pooling in self.poolings]
        parts.insert(self.turn, (np.zeros(len(self.direct)), np.ones(len(self.direct))))
        means, sds = (np.concatenate(each) for each in zip((h, sds), *parts, strict=True))
        return means, sds

    @property
    def log_constant(self) -> float:
        """What the blocks leave out of the log prior and the log Jacobian."""
        model, layout = self.model, self.model.layout
        total = model.base.log_normaliser + np.log(self.factor.diagonal()).sum()
        total -= (model.n_hyper + layout.n_effects) * np.log(2 * np.pi) / 2
        # The base's normaliser is of those slopes themselves, and the blocks' of standard normals.
        of_classes = np.log(class_root(layout.n_sets).diagonal()).sum()
        for part in self.of_columns:
            total += layout.n_sets * np.log(part.sds).sum() + len(part.sds) * of_classes
        return float(total)

    def blocks(self, dtype: Any) -> list[Pooled | NonCentred | Direct]:
        blocks: list[Pooled | NonCentred | Direct] = [self._block(p, dtype) for p in self.poolings]
        if len(self.direct):
            blocks.insert(self.turn, self._direct(dtype))
        return blocks

    def _block(self, pooling: Pooling, dtype: Any) -> Pooled | NonCentred:
        if self.further is None:
            return pooling.pooled(1.0, dtype)
        model, nodes, places = self.model, (self.near.centre, self.further), pooling.part.places
        own, other = (model.coefficients_given(node.h).precision for node in nodes)
        ratio = other.sd[places.flat[0]] / own.sd[places.flat[0]]
        if model.is_large:
            return pooling.non_centred(ratio, self.further.gaussian.location[places.ravel()], dtype)
        before, after = (node.gaussian.precision.log_determinant for node in nodes)
        narrowing = (after - other.log_determinant) - (before - own.log_determinant)
        return pooling.pooled(pooling.power(ratio, narrowing), dtype)

    def _direct(self, dtype: Any) -> Direct:
        model, law, own = self.model, self.law, self.direct - self.model.layout.n_effects

        def column(values: Array) -> Array:
            return values[..., None].astype(dtype)

        prior, tails = model.base.precision, []
        curvature = _dense(prior.among(own))
        for term in (term for term in model.scaled if term.tail_weight(1)):
            places, sds = np.searchsorted(own, model.places(term).T), prior.sd[model.places(term).T]
            curvature[places.ravel()] = 0.0
            knees = KNEE * np.maximum(sds, np.abs(law.mean[places]))
            tails.append(Tails(term, places, column(sds), column(knees), column(law.mean[places])))
        count = model.base.n_predictors if isinstance(model.base, OrderedGaussian) else 0
        return Direct(
            mean=column(law.at_zero),
            factor=Operator(self.factor, dtype),
            coupling=Operator(law.regression, dtype) if law.regression.size else None,
            prior_mean=column(model.base.mean[own]),
            prior_precision=Operator(curvature, dtype),
            gap_sds=column(np.linalg.norm(np.diff(self.factor[:count], axis=0), axis=1)),
            tails=tails,
        )


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
