"""The twin's free variables as functions of ours, and a linear map that whitens them."""

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.special import logit

from bayes_linclass.grouped.layout import Layout
from bayes_linclass.grouped.nested import Nested
from bayes_linclass.grouped.prior import GroupedPrior, for_classes
from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array
from bayes_linclass.twins.whitening import Whitening

# The normal score of h at which an sd is the least that is plausible.
FAR = 3.5


def centring_of(nested: Nested, prior: GroupedPrior) -> Array:
    """For each effect, the share of its prior variance that the rows remove, at the least sd.

    NUTS does best with an effect itself where that is 1, and with the effect over its sd at 0. It
    diverges where an sd is small, so the least that is plausible decides.
    """
    layout, centring, size = prior.layout, np.empty(prior.layout.n_effects), len(nested.centre.h)
    far = prior.roots(nested.warp(FAR * np.vstack([np.eye(size), -np.eye(size)]))[0])
    for f, root in enumerate(prior.roots(nested.centre.h)):
        whiten = np.linalg.inv(for_classes(root, layout.n_sets))
        covariance = nested.centre.precision.bare().level_covariance(layout, f)
        left = ((whiten @ covariance) * whiten).sum(axis=2).clip(1e-12, 1)
        shrunk = (far[f].diagonal(axis1=1, axis2=2).min(axis=0) / root.diagonal()) ** 2
        removed = (1 - left) * np.tile(shrunk, layout.n_sets)
        centring[layout.spans[f]] = (removed / (removed + left)).ravel()
    return centring


def free_variables(layout: Layout, centring: Array, theta: Array, roots: list[Array]) -> Draws:
    """All but `w`, for (S, P) draws and their roots."""
    free = _of_roots(layout, roots)
    for f, root in enumerate(roots):
        effects = theta[:, layout.spans[f]].reshape(len(theta), *layout.shape(f))
        whiten, scale = _to_scores(layout, centring, f, root)
        free[f"level_score_{f}"] = (effects @ whiten.swapaxes(1, 2) * scale).reshape(len(theta), -1)
    return free


def whitening(
    nested: Nested, prior: GroupedPrior, centring: Array
) -> tuple[Whitening, tuple[int, ...]]:
    """With the lengths of the groups' variables. Theta follows h linearly."""
    layout, weights, count = prior.layout, nested.weights, prior.layout.n_coefficients
    theta = np.array([node.location for node in nested.nodes])
    free = free_variables(
        layout, centring, theta, prior.roots(np.array([n.h for n in nested.nodes]))
    )
    lengths = tuple(values.shape[1] for values in free.values())
    free["standardised_sd"] = np.log(free["standardised_sd"])
    if "partial_share" in free:
        free["partial_share"] = logit(free["partial_share"])
    points = np.hstack([layout.columns.unconstrained(theta[:, -count:]), *free.values()])
    mean, root = nested.moments
    along_h = np.linalg.solve(root, (nested.scores - mean).T) * weights @ points

    # The normals are those of h, of the largest factor's effects, and of the rest.
    precision = nested.centre.precision
    moves = solve_triangular(precision.cholesky, np.eye(len(precision.cholesky)), lower=True)
    to_theta = sparse.block_array(
        [
            [_block_diagonal(precision.root), -sparse.csr_array(precision.regression)],
            [None, sparse.eye_array(len(moves))],
        ],
        format="csr",
    )
    to_free = layout.columns.tangent(nested.centre.location[-count:])(np.eye(count))
    parts = [sparse.csr_array(to_free.T) @ to_theta[-count:]]
    parts.append(sparse.csr_array((layout.n_variation, layout.size)))
    for f, root in enumerate(prior.roots(nested.centre.h)):
        whiten, scale = _to_scores(layout, centring, f, root)
        parts.append(_block_diagonal(scale[:, :, None] * whiten) @ to_theta[layout.spans[f]])
    mixing = sparse.hstack([sparse.csr_array(along_h.T), sparse.vstack(parts)], format="csr")
    return Whitening(weights @ points, moves, mixing), lengths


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


def _to_scores(layout: Layout, centring: Array, f: int, root: Array) -> tuple[Array, Array]:
    """A matrix that whitens a level's effects, and the (..., G, b) scale that they then get."""
    diagonal = np.tile(np.diagonal(root, axis1=-2, axis2=-1), layout.n_sets)
    scale = diagonal[..., None, :] ** centring[layout.spans[f]].reshape(layout.shape(f))
    return np.linalg.inv(for_classes(root, layout.n_sets)), scale
