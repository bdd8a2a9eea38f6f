"""What a model's twin is told, its free variables as functions of ours, and their whitening."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.special import logit

from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.cutpoints import Cutpoints
from bayes_linclass.regression.algebra.layout import Layout
from bayes_linclass.regression.inference.nested import Nested
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.protocols import Linear
from bayes_linclass.regression.terms.groups import for_classes
from bayes_linclass.twins.whitening import Whitening

# The normal scores of h at which a group's sd, and a scale of columns, is the least that is
# plausible. With few columns, the scale's long upper tail needs some centring too.
FAR_SD, FAR_SCALE = 3.5, 2.0
# About the posterior sd of the logarithm of a scale that the rows say little of.
LOG_SD = 0.7
# In sd, for differences.
STEP = 1e-3


def centring_of(nested: Nested, model: Model) -> Array:
    """For each effect and then any scaled model's columns: the share of its prior variance that
    the rows remove.

    NUTS does best with an effect itself where that is 1, and with the effect over its sd at 0. It
    diverges where an sd is small, so the least that is plausible decides.
    """
    if not model.terms:
        return np.empty(0)
    layout, h, precision = model.layout, nested.centre.h, nested.centre.gaussian.precision.bare()

    def around(far: float) -> Array:
        return np.vstack([h, nested.to_h(far * np.vstack([np.eye(len(h)), -np.eye(len(h))]))[0]])

    def removed(left: Array, sds: Array) -> Array:
        """From the share that is left at the centre, and the prior sds there and around it."""
        share = (1 - left.clip(1e-12, 1)) * (sds.min(axis=0) / sds[0]) ** 2
        return share / (share + left.clip(1e-12, 1))

    of_effects = np.empty(layout.n_effects)
    for f, roots in enumerate([] if model.groups is None else model.groups.roots(around(FAR_SD))):
        whiten = np.linalg.inv(for_classes(roots[0], layout.n_sets))
        left = ((whiten @ precision.level_covariance(layout, f)) * whiten).sum(axis=2)
        sds = np.tile(roots.diagonal(axis1=1, axis2=2), layout.n_sets)
        of_effects[layout.spans[f]] = removed(left, sds).ravel()
    if not model.scaled:
        return of_effects
    scales = model.scales(model.variables(model.hyper(around(FAR_SCALE))))
    sds = model.by_column(model.units.sd * scales)
    left = (model.by_column(precision.last(layout.n_coefficients).sd) / sds[0]) ** 2
    of_columns = removed(left.mean(axis=0), sds[:, 0])
    for term in model.scaled:
        of_columns[term.columns] = term.centring(of_columns[term.columns])
    return np.append(of_effects, of_columns)


@dataclass(frozen=True, eq=False)
class TwinSpace:
    """Its variables are in the twin's own order. Below, `own` are those of the scaled terms, and
    `roots` those of each factor's covariance."""

    model: Model
    centring: Array

    @property
    def of_columns(self) -> dict[str, Array]:
        model, columns = self.model, self.model.columns
        if not model.scaled:
            return model.base.twin_data(columns.to_raw)
        by, (fixed, sds) = columns.standardiser, np.split(model.units.sds, [columns.n_fixed])
        data = {"centring": self.centring[model.layout.n_effects :]}
        if is_ordered := isinstance(columns, Cutpoints):
            data |= {"cutpoint_mean": model.base.mean[: len(fixed)], "cutpoint_sd": fixed}
        if model.base.precision.kind != "diagonal":
            part = slice(len(fixed) * is_ordered, None)
            root = columns.to_raw(model.base.precision.spread(np.eye(columns.size))).T
            data["prior_mean"] = columns.to_raw(model.base.mean)[part]
            data["prior_root"] = root[part, part]
        else:
            data["slope_sd"] = sds / by.scale
            if len(fixed) and not is_ordered:
                data |= {"intercept_mean": model.base.mean[:1], "intercept_sd": fixed}
        if is_ordered or "intercept_mean" in data:
            data["column_mean"] = by.centre
        if by.omitted is not None:
            data["omitted"] = by.omitted.toarray()
        if model.smooths is not None or len(model.scaled[0].columns) < len(sds):
            data["scale_of"] = np.zeros(len(sds), np.int64)
            own = model.variables(model.hyper(model.start))
            for term in model.scaled:
                places = data["scale_of"].max() + 1 + np.arange(term.scales(own).size)
                data["scale_of"][term.columns] = places
        return data | {name: v for term in model.scaled for name, v in term.constants.items()}

    @property
    def has_plain_intercepts(self) -> bool:
        """Whether each level has one effect, in raw units. PyMC's transforms then do the work of
        `standardised_sd` and the level scores, and the user's twin has no such variables."""
        layout = self.model.layout
        return layout.n_sets == 1 and all(f.to_raw.tolist() == [[1.0]] for f in layout.factors)

    @property
    def of_groups(self) -> dict[str, Array]:
        if (groups := self.model.groups) is None:
            return {}
        data = {"sd_mean": groups.sd_means}
        data |= {"beta_shape": groups.beta_shapes} if len(groups.beta_shapes) else {}
        for f, factor in enumerate(groups.layout.factors):
            data[f"to_raw_{f}"] = factor.to_raw
            data[f"centring_{f}"] = self.centring[groups.layout.spans[f]].reshape(-1, factor.width)
        return data

    def variables(self, theta: Array, own: Draws, roots: list[Array]) -> Draws:
        layout, size = self.model.layout, len(theta)
        free = self._coefficients(theta[:, layout.n_effects :], own)
        free |= _of_roots(layout, roots) if roots else {}
        for f, root in enumerate(roots):
            effects = theta[:, layout.spans[f]].reshape(size, *layout.shape(f))
            whiten, scale = _to_scores(layout, self.centring, f, root)
            free[f"level_score_{f}"] = (effects @ whiten.swapaxes(1, 2) * scale).reshape(size, -1)
        return free

    def flat(self, free: Draws) -> Array:
        """On their unconstrained scale, end to end."""
        maps: dict[str, Linear] = {name: np.log for term in self.model.scaled for name in term.dims}
        maps |= {
            "standardised_sd": np.log,
            "partial_share": logit,
            "centred_cutpoint": _with_log_gaps,
        }
        maps |= {"slope_score": np.arcsinh} if self.model.has_heavy_tails else {}
        return np.hstack([maps.get(name, np.asarray)(values) for name, values in free.items()])

    def whitening(self, nested: Nested, guide: Model) -> tuple[Whitening, dict[str, int]]:
        """With the variables' lengths. `nested` is of the `guide`. Theta follows h linearly."""
        layout, centre, count = self.model.layout, nested.centre, self.model.columns.size
        theta = np.array([node.gaussian.location for node in nested.nodes])
        roots = [] if guide.groups is None else guide.groups.roots(nested.points)
        free = self.variables(theta, guide.variables(guide.hyper(nested.points), theta), roots)
        points, lengths = self.flat(free), {name: v.shape[1] for name, v in free.items()}
        (mean, root), names = nested.moments, np.repeat(list(lengths), list(lengths.values()))
        along_h = np.linalg.solve(root, (nested.scores - mean).T) * nested.weights @ points

        # The scales that are not integrated over have normals of their own.
        pairs = zip(self.model.scaled, guide.scaled, strict=True)
        alone = np.isin(
            names, [n for term, other in pairs if not len(other.start) for n in term.dims]
        )
        of_scales = sparse.vstack([along_h, sparse.diags_array(LOG_SD * alone).tocsr()[alone]])

        mode, precision = centre.gaussian.location[-count:], centre.gaussian.precision
        moved = np.vstack([mode, mode + STEP * precision.last(count).spread(np.eye(count))])
        own = guide.variables(guide.hyper(centre.h[None]), mode[None])
        own = {name: values.repeat(len(moved), axis=0) for name, values in own.items()}
        moved = self.flat(self._coefficients(moved, own))
        moves = (moved[1:] - moved[0]) / STEP
        if guide.groups is None:
            return Whitening(
                nested.weights @ points, np.vstack([of_scales.toarray(), moves])
            ), lengths

        # The other normals are those of the largest factor's effects, and of the rest.
        of_rest = solve_triangular(precision.cholesky, np.eye(len(precision.cholesky)), lower=True)
        of_own = [_block_diagonal(precision.root), -sparse.csr_array(precision.regression)]
        to_theta = sparse.block_array(
            [of_own, [None, sparse.eye_array(len(of_rest))]], format="csr"
        )
        to_free = precision.last(count).whiten(np.eye(count)) @ moves
        parts = [sparse.csr_array(to_free.T) @ to_theta[-count:]]
        parts.append(sparse.csr_array((layout.n_variation, layout.size)))
        for f, root in enumerate(guide.groups.roots(centre.h)):
            whiten, scale = _to_scores(layout, self.centring, f, root)
            parts.append(_block_diagonal(scale[:, :, None] * whiten) @ to_theta[layout.spans[f]])
        mixing = sparse.hstack([of_scales.T, sparse.vstack(parts)], format="csr")
        return Whitening(nested.weights @ points, of_rest, mixing), lengths

    def _coefficients(self, theta: Array, own: Draws) -> Draws:
        model, columns, size = self.model, self.model.columns, len(theta)
        ordered, first = isinstance(columns, Cutpoints), columns.n_fixed
        free = {"centred_cutpoint": theta[:, :first]} if ordered else {}
        if not model.scaled:
            raw = columns.to_raw(theta)
            free |= {"slope": raw[:, first:]} if ordered else {"w": raw}
            return {name: values for name, values in free.items() if values.size}
        white = model.base.precision.whiten(theta - model.base.mean)
        white = white.reshape(size, columns.n_sets, -1)
        free = free or ({"intercept_score": white[..., 0]} if first else {})
        factors = model.by_column(model.scales(own)) ** (
            self.centring[model.layout.n_effects :] - 1
        )
        return free | own | {"slope_score": (white[..., first:] * factors).reshape(size, -1)}


def _with_log_gaps(cutpoints: Array) -> Array:
    return np.hstack([cutpoints[:, :1], np.log(np.diff(cutpoints))])


def _block_diagonal(blocks: Array) -> sparse.csr_array:
    places = np.arange(len(blocks) + 1)
    return sparse.bsr_array((blocks, places[:-1], places)).tocsr()


def _of_roots(layout: Layout, roots: list[Array]) -> Draws:
    free = {"standardised_sd": np.hstack([np.linalg.norm(root, axis=2) for root in roots])}
    partials = [
        root[:, j, i] / np.linalg.norm(root[:, j, i:], axis=1)
        for factor, root in zip(layout.factors, roots, strict=True)
        for i, j in factor.pairs
    ]
    return free | ({"partial_share": (1 + np.column_stack(partials)) / 2} if partials else {})


def score_scale(layout: Layout, centring: Array, f: int, root: Array) -> Array:
    """The (..., G, b) prior sds of a factor's level scores."""
    diagonal = np.tile(np.diagonal(root, axis1=-2, axis2=-1), layout.n_sets)
    return diagonal[..., None, :] ** centring[layout.spans[f]].reshape(layout.shape(f))


def _to_scores(layout: Layout, centring: Array, f: int, root: Array) -> tuple[Array, Array]:
    """A matrix that whitens a level's effects, and the scale that they then get."""
    return np.linalg.inv(for_classes(root, layout.n_sets)), score_scale(layout, centring, f, root)
