"""From a Gaussian near the posterior to the blocks in which chains move.

Theta is cut into parts, and the Gaussian into each part's law given the earlier ones. Terms with
a learned spread come first, so that an intercept follows the effects that it is confounded with. A
factor of many levels comes last, where its levels are independent.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.diagonal import class_root, class_unmixing
from bayes_linclass.regression.algebra.gaussian import OrderedGaussian
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.chains.blocks import Direct, NonCentred, Pooled, Tails
from bayes_linclass.regression.chains.operators import Operator
from bayes_linclass.regression.chains.spreads import OfColumns, OfLevels
from bayes_linclass.regression.inference.conditional import Node
from bayes_linclass.regression.inference.heavy_tails import KNEE
from bayes_linclass.regression.inference.nested import Nested
from bayes_linclass.regression.model import Model

# Up to this many effects, a factor's levels are turned to the axes of what the rows say of them.
FEW_EFFECTS = 256
# The share of the rows' information that scores allow for, since away from its own h the Gaussian
# overstates it. Columns with a scale each get less, because they can stand in for one another.
TRUST, TRUST_ALONE = 0.6, 0.25
# Below this, scores follow a scale too little where the rows do rule.
LEAST_POWER = 0.5


class Part(NamedTuple):
    """A term's (q, sets, units) `places` in theta. At the Gaussian's h, the prior of the q values
    is the (q, q, members or 1) `root` times standard normals, times each unit's `sds`."""

    places: Array
    spread: OfColumns | OfLevels
    root: Array
    sds: Array


class Law(NamedTuple):
    """A part given the earlier ones: its precision, and how its mean falls as they rise."""

    precision: Any
    regression: Any


class Pooling(NamedTuple):
    """What `Pooled` is made of, and the mean and sd of its scores."""

    basis: Any
    information: Array
    linear: Array
    coupling: Any
    mean: Array
    sd: Array


@dataclass(frozen=True, eq=False)
class Coordinates:
    """`near` is a fit at the mode of h: of the model, or of the `guide` that stands in for it."""

    model: Model
    guide: Model
    near: Nested
    # Of a model with one scale, the fit at a larger one.
    further: Node | None = None

    @property
    def gaussian(self) -> GaussianPosterior:
        return self.near.centre.gaussian

    @property
    def h(self) -> Array:
        return self.near.centre.h

    @property
    def start(self) -> tuple[Array, Array]:
        """The scores' means and sds under the Gaussian, or under the prior where it has none."""
        h, sds = self.model.start.copy(), np.ones(self.model.n_hyper)
        h[: len(self.h)], sds[: len(self.h)] = self.h, np.linalg.norm(self.near.to_h.axes, axis=1)
        parts = [(each.mean, each.sd) for each in self._pooled]
        parts.insert(self._direct_place, (np.zeros(len(self._direct)), np.ones(len(self._direct))))
        means, sds = (np.concatenate(each) for each in zip((h, sds), *parts, strict=True))
        return means, sds

    @cached_property
    def position(self) -> Array:
        """Of each entry of theta, among the blocks'."""
        return np.argsort(np.concatenate(self._places))

    @property
    def log_constant(self) -> float:
        """What the blocks leave out of the log prior and the log Jacobian."""
        model, n_sets = self.model, self.model.layout.n_sets
        total = (
            model.base.log_normaliser
            - (model.n_hyper + model.layout.n_effects) * np.log(2 * np.pi) / 2
        )
        for part in self._parts:
            if True:
                of_classes = np.log(class_root(n_sets).diagonal()).sum()
                total += n_sets * np.log(part.sds).sum() + len(part.sds) * of_classes
        return float(total + np.log(self._factor.diagonal()).sum())

    def blocks(self, dtype: Any) -> list[Pooled | NonCentred | Direct]:
        blocks = list[Pooled | NonCentred | Direct]()
        for part, own in zip(self._parts, self._pooled, strict=True):
            basis, arrays = Operator(own.basis, dtype), (own.information, own.linear)
            coupling = None if own.coupling is None else Operator(own.coupling, dtype)
            if self.model.is_large:
                blocks.append(NonCentred(part.spread, basis, *self._drift(part, dtype)))
            else:
                information, linear = (each.astype(dtype) for each in arrays)
                anchor = np.einsum("jjm->jm", part.root)[..., None].astype(dtype)
                blocks.append(
                    Pooled(part.spread, basis, information, linear, coupling, anchor, self._power)
                )
        if len(self._direct):
            blocks.insert(self._direct_place, self._direct_block(dtype))
        return blocks

    @cached_property
    def _parts(self) -> list[Part]:
        model, layout, parts = self.model, self.model.layout, []
        scales = self.guide.scales(self.guide.variables(self.guide.hyper(self.h)))
        entries = model.by_scaled_term(np.arange(model.n_hyper))
        for term, own in ((term, own) for term, own in entries if not term.tail_weight(1)):
            places, span = (
                model.places(term).T,
                slice(own[0], own[-1] + 1) if len(own) else slice(0),
            )
            is_shared = term.scales(model.variables(model.hyper(model.start))).size == 1
            root = scales[places].reshape(1, 1, -1)[..., : 1 if is_shared else None]
            spread, sds = OfColumns(term, layout.n_sets, span), model.units.sd[places[0]]
            parts.append(Part(layout.n_effects + places[None], spread, root, sds))
        roots = [] if model.groups is None else model.groups.roots(self.h)
        widths, pairs = (
            np.cumsum([0, *c])
            for c in ([f.width for f in layout.factors], [len(f.pairs) for f in layout.factors])
        )
        for f in layout.order[::-1]:
            factor, span = layout.factors[f], layout.spans[f]
            places = np.arange(span.start, span.stop).reshape(factor.n_levels, -1, factor.width).T
            own = np.r_[
                widths[f] : widths[f + 1], layout.n_sds + pairs[f] : layout.n_sds + pairs[f + 1]
            ]
            parts.append(
                Part(places, OfLevels(factor, own), roots[f][..., None], np.ones(factor.n_levels))
            )
        return parts

    @property
    def _power(self) -> float:
        """The rows say less as the scale grows, if they can be separated. This is how much more the
        further fit has narrowed the prior, as a share of what the same information would do."""
        if self.further is None:
            return 1.0
        nodes, model = (self.near.centre, self.further), self.model
        information = self._pooled[0].information / self._trust(self._parts[0])
        found = [
            n.gaussian.precision.log_determinant
            - model.coefficients_given(n.h).precision.log_determinant
            for n in nodes
        ]
        expected = [np.log1p(self._scale_at(node) ** 2 * information).sum() for node in nodes]
        return float(np.clip(np.diff(found)[0] / max(np.diff(expected)[0], 1e-9), LEAST_POWER, 1.0))

    def _drift(self, part: Part, dtype: Any) -> tuple[Array, float]:
        """The slope of the part's normals in its log scale, and that logarithm, from two fits."""
        assert self.further is not None
        nodes, inverse = (self.near.centre, self.further), _basis(part, self._laws[0].precision)[1]
        scales = [self._scale_at(node) for node in nodes]
        own, other = (
            inverse @ n.gaussian.location[part.places.ravel()] / s
            for n, s in zip(nodes, scales, strict=True)
        )
        return ((other - own) / np.log(scales[1] / scales[0]))[:, None].astype(dtype), float(
            np.log(scales[0])
        )

    def _scale_at(self, node: Node) -> float:
        return self.model.scaled[0].scales(self.model.variables(self.model.hyper(node.h))).item()

    def _trust(self, part: Part) -> float:
        return 0.0 if self.model.is_large else TRUST if part.root.shape[2] == 1 else TRUST_ALONE

    @cached_property
    def _direct(self) -> Array:
        pooled = np.concatenate([np.empty(0, np.intp), *(p.places.ravel() for p in self._parts)])
        return np.delete(np.arange(self.model.layout.size), pooled)

    @property
    def _has_many_levels(self) -> bool:
        return self.model.layout.n_own > FEW_EFFECTS

    @property
    def _direct_place(self) -> int:
        return len(self._parts) - self._has_many_levels

    @cached_property
    def _places(self) -> list[Array]:
        places = [part.places.ravel() for part in self._parts]
        places.insert(self._direct_place, self._direct)
        return places

    @cached_property
    def _laws(self) -> list[Law]:
        precision, places, laws = self.gaussian.precision, list(self._places), []
        size, first = self.model.layout.size, 0
        if precision.kind == "diagonal":
            earlier = np.cumsum([0, *map(len, places)])
            return [
                Law(precision.among(at), sparse.csr_array((len(at), n)))
                for at, n in zip(places, earlier, strict=False)
            ]
        if self._has_many_levels:
            own, first = places.pop(), self.model.layout.n_own
            blocks = np.linalg.inv(precision.root @ precision.root.swapaxes(1, 2))
            steps = np.arange(len(blocks) + 1)
            blocks = sparse.bsr_array((blocks, steps[:-1], steps)).tocsr()
            regression = precision.regression[own][:, np.concatenate(places) - first]
            laws.append(Law(blocks[own][:, own], regression))
        if self.model.groups is None or first:
            joint = precision.last(size - first).curvature
        else:
            whitening = np.linalg.inv(precision.spread(np.eye(size)))
            joint = whitening @ whitening.T
        order = np.concatenate(places) - first
        joint = joint[np.ix_(order, order)]
        for count in (len(joint) - np.cumsum([len(each) for each in places[::-1]])).tolist():
            own, cross = joint[count:, count:], joint[count:, :count]
            regression = cho_solve(cho_factor(own), cross) if cross.size else cross
            laws.append(Law(own, regression))
            joint = joint[:count, :count] - cross.T @ regression
        return laws[::-1]

    def _earlier(self, place: int) -> Array:
        """The Gaussian's mean of the parts before that one."""
        return self.gaussian.location[np.concatenate([np.empty(0, np.intp), *self._places[:place]])]

    @cached_property
    def _pooled(self) -> list[Pooling]:
        places = (k + (k >= self._direct_place) for k in range(len(self._parts)))
        mode = self.gaussian.location
        return [
            _pooling(
                part,
                self._laws[place],
                mode[self._places[place]],
                self._earlier(place),
                self._trust(part),
            )
            for part, place in zip(self._parts, places, strict=True)
        ]

    @cached_property
    def _factor(self) -> Array:
        lower = np.linalg.cholesky(_dense(self._laws[self._direct_place].precision))
        return solve_triangular(lower, np.eye(len(lower)), lower=True).T if len(lower) else lower

    def _direct_block(self, dtype: Any) -> Direct:
        model, own, place = (
            self.model,
            self._direct - self.model.layout.n_effects,
            self._direct_place,
        )
        mode, regression = self.gaussian.location[self._direct], self._laws[place].regression
        prior = model.base.precision
        mean, tails = mode + regression @ self._earlier(place), []
        curvature = _dense(prior.among(own)) if prior.kind == "diagonal" else prior.curvature.copy()
        for term in (term for term in model.scaled if term.tail_weight(1)):
            places, sds = (
                np.searchsorted(own, model.places(term).T),
                model.units.sd[model.places(term).T],
            )
            curvature[places.ravel()] = 0.0
            arrays = sds, KNEE * np.maximum(sds, np.abs(mode[places])), mode[places]
            tails.append(Tails(term, places, *(a[..., None].astype(dtype) for a in arrays)))
        count = model.base.n_predictors if isinstance(model.base, OrderedGaussian) else 0
        gap_sds = np.linalg.norm(np.diff(self._factor[:count], axis=0), axis=1)
        mean, prior_mean, gap_sds = (
            a[:, None].astype(dtype) for a in (mean, model.base.mean[own], gap_sds)
        )
        coupling = Operator(regression, dtype) if regression.size else None
        return Direct(
            mean,
            Operator(self._factor, dtype),
            coupling,
            prior_mean,
            Operator(curvature, dtype),
            gap_sds,
            tails,
        )


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _pooling(part: Part, law: Law, mode: Array, earlier: Array, trust: float) -> Pooling:
    basis, inverse = _basis(part, law.precision)
    width, members = len(part.root), part.places[0].size
    root = np.broadcast_to(part.root, (width, width, members))
    unroot, sds = np.linalg.inv(np.moveaxis(root, 2, 0)), np.einsum("jjm->jm", root)
    total = (basis * (law.precision @ basis)).sum(axis=0).reshape(width, members)
    information = np.maximum(total - (unroot**2).sum(axis=1).T, 0.0)
    # The linear term under which a value's mean is what the Gaussian has.
    by_member = unroot / sds.T[..., None] + information.T[..., None] * np.eye(width)
    diagonals = [[sparse.diags_array(each) for each in row] for row in np.moveaxis(by_member, 0, 2)]
    to_linear = trust * sparse.block_array(diagonals, format="csr") @ inverse
    coupling = to_linear @ law.regression if law.regression.size else None
    linear = to_linear @ (mode + law.regression @ earlier)
    normals = np.einsum("mji,im->jm", unroot, (inverse @ mode).reshape(width, members))
    whole, trusted = (1 + share * sds**2 * information for share in (1, trust))
    start = (1 - trust) * normals / np.sqrt(trusted), np.sqrt(trusted / whole)
    arrays = (each.reshape(width, members, 1) for each in (trust * information, linear))
    return Pooling(basis, next(arrays), next(arrays), coupling, *(each.ravel() for each in start))


def _basis(part: Part, precision: Any) -> tuple[Any, Any]:
    """From a part's values to its entries of theta, and back.

    Members that share their prior can be turned without changing it. On the axes of their precision
    they are independent in the posterior too.
    """
    (width, n_sets, _), sds = part.places.shape, sparse.diags_array(part.sds)
    basis = sparse.kron(class_root(n_sets), sds, format="csr")
    inverse = sparse.kron(class_unmixing(n_sets), sds.power(-1), format="csr")
    if part.root.shape[2] == 1 and not sparse.issparse(precision):
        own = np.einsum("jajb->jab", precision.reshape(width, basis.shape[0], width, -1))
        pooled = np.tensordot(1 / np.einsum("jaa->j", own), own, 1)
        axes = np.linalg.eigh(basis.T @ pooled @ basis)[1]
        return np.kron(np.eye(width), basis @ axes), np.kron(np.eye(width), axes.T @ inverse)
    return tuple(
        sparse.kron(sparse.eye_array(width), each, format="csr") for each in (basis, inverse)
    )
