"""Integration over the hyperparameters: a Gaussian for theta at each of a few values of h."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.linalg import norm
from scipy.interpolate import CubicHermiteSpline
from scipy.special import ndtri

from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.logs import log_normalise, log_sum
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.inference.conditional import Node
from bayes_linclass.regression.inference.mode_search import MOST_STEPS, Solver, Walk, modes
from bayes_linclass.regression.likelihoods.quadrature import normal_lattice
from bayes_linclass.regression.model import Model, log_normal

# In sd, from the mode, for a start that chains will improve on.
ROUGH_DISTANCE = 1.0
# Profiles go in steps of about `STRIDE` sd, until they have fallen as a normal has at `REACH`.
STRIDE, REACH = 2.0, 3.7
# With every sd of h below this its posterior is all but Gaussian, and a few nodes will do.
NARROW = 0.1
HERMITE_NODES = {1: 7, 2: 5, 3: 4}
LATTICE_NODES = 128
# Numbers that the nodes' Gaussians may hold between them, beyond which there are only a few.
NODE_CELLS = 50_000_000
SCORES = np.linspace(-3.5, 3.5, 281)


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """From normal scores t to h, so that along each of `axes` the posterior is standard normal.

    `quantiles` are the distances along each axis at `SCORES`. Past them the map is linear.
    """

    mode: Array
    axes: Array
    quantiles: Array

    def __call__(self, scores: Array) -> tuple[Array, Array]:
        """h for (S, H) scores, and the log of the Jacobian."""
        step = SCORES[1] - SCORES[0]
        cell = np.clip((scores - SCORES[0]) // step, 0, len(SCORES) - 2).astype(np.intp)
        low, high = (self.quantiles[np.arange(len(self.mode)), cell + k] for k in (0, 1))
        slopes = (high - low) / step
        distances = low + slopes * (scores - SCORES[cell])
        log_jacobian = np.log(slopes).sum(axis=1) + np.linalg.slogdet(self.axes)[1]
        return self.mode + distances @ self.axes.T, log_jacobian


@dataclass(frozen=True, eq=False)
class Nested:
    """`nodes` are the fits at `scores`. `overlap` is the share of t's variance that a node keeps
    around itself when the nodes are smoothed into a density. `has_two_modes` says that h has
    another which counts, beyond a deep valley."""

    to_h: ScoreMap
    centre: Node
    scores: Array
    nodes: list[Node]
    log_masses: Array
    overlap: float
    converged: bool
    n_iter: int
    has_two_modes: bool = False

    @property
    def log_evidence(self) -> float:
        return float(log_sum(self.log_masses))

    @property
    def points(self) -> Array:
        return np.array([node.h for node in self.nodes])

    @cached_property
    def weights(self) -> Array:
        return np.exp(log_normalise(self.log_masses))

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean of t, and a root of its covariance."""
        mean = self.weights @ self.scores
        covariance = (self.scores - mean).T * self.weights @ (self.scores - mean)
        return mean, np.linalg.cholesky(covariance + 1e-6 * np.eye(len(mean)))

    def smoothed(self, size: int) -> tuple[Array, Array]:
        """Evenly spread draws of h with the nodes' moments, and the node that each belongs to."""
        (mean, root), normals = self.moments, normal_lattice(len(self.to_h.mode) + 1, size)
        shares = (normals[0].argsort().argsort() + 0.5) / size
        owners = np.searchsorted(np.cumsum(self.weights)[:-1], shares)
        kept = np.sqrt(1 - self.overlap) * (self.scores[owners] - mean)
        return self.to_h(mean + kept + np.sqrt(self.overlap) * (root @ normals[1:]).T)[0], owners


def single(node: Node) -> Nested:
    """Of a model with no hyperparameters."""
    return around(node, np.empty((0, 0)), node.converged, node.n_iter)


def peak(solve: Solver, model: Model, title: str) -> Nested:
    """The fit at the mode of h alone, with the spread that the search for it suggests."""
    with progress_bar(title, "fits") as progress:
        walk = Walk(solve, progress.update)
        (centre, inverse, found), others = modes(walk, model, ROUGH_DISTANCE)
    nested = around(centre, np.linalg.cholesky(inverse), found, walk.n_iter)
    return replace(nested, has_two_modes=bool(others))


def around(node: Node, axes: Array, converged: bool, n_iter: int = 0) -> Nested:
    """One node, with a Gaussian for h around it."""
    to_h = ScoreMap(node.h, axes, np.tile(SCORES, (len(axes), 1)))
    masses = np.array([node.log_density])
    return Nested(to_h, node, np.zeros((1, len(axes))), [node], masses, 1.0, converged, n_iter)


def integrate(solve: Solver, model: Model, title: str, few: bool = False) -> Nested:
    """With `few`, there are only nodes enough to propose draws."""
    with progress_bar(title, "fits") as progress:
        walk = Walk(solve, progress.update)
        # Along a single axis, the profile makes up for any miss.
        (centre, inverse, found), others = modes(walk, model, 0.5 if model.n_hyper == 1 else 0.1)
        axes = _axes(walk, centre, inverse)
        spans = np.linalg.solve(axes, (np.array([centre.h, *others]) - centre.h).T)
        quantiles = np.array([_profile(walk, centre, *p) for p in zip(axes.T, spans, strict=True)])
        to_h = ScoreMap(centre.h, axes, quantiles)
        cells = centre.gaussian.precision.cells + centre.state.size
        few |= bool(norm(axes, axis=1).max() < NARROW)
        scores, log_weights, overlap = _rule(len(axes), 0 if few else NODE_CELLS // cells)
        points, log_jacobian = to_h(scores)
        # A node of little mass need not be fitted as closely.
        slacks = np.minimum(0.02 * np.expm1((log_weights.max() - log_weights) / 2), 0.3)
        nodes = [walk.to(h, slack, False) for h, slack in zip(points, slacks, strict=True)]
    log_masses = np.array([node.log_density for node in nodes]) + log_jacobian + log_weights
    log_masses -= log_normal(scores)
    converged = found and all(node.converged for node in nodes)
    return Nested(
        to_h, centre, scores, nodes, log_masses, overlap, converged, walk.n_iter, bool(others)
    )


def _axes(walk: Walk, centre: Node, inverse: Array) -> Array:
    """A root of h's covariance from differences of gradients, as near h's own axes as can be."""
    steps, slopes, bends = np.minimum(np.sqrt(inverse.diagonal()), 0.5), [], []
    for length, direction in zip(steps, np.eye(len(steps)), strict=True):
        walk.known = [centre]
        there = walk.to(centre.h + length * direction)
        slopes.append((there.state - centre.state) / length)
        bends.append((centre.gradient - there.gradient) / length)
    values, vectors = np.linalg.eigh((np.array(bends) + np.array(bends).T) / 2)
    covariance = vectors / np.maximum(values, 0.7) @ vectors.T
    sds = np.sqrt(covariance.diagonal())
    walk.anchor = centre, np.stack(slopes, axis=-1), sds
    values, vectors = np.linalg.eigh(covariance / np.outer(sds, sds))
    return sds[:, None] * (vectors * np.sqrt(values) @ vectors.T)


def _profile(walk: Walk, centre: Node, axis: Array, spans: Array) -> Array:
    """The quantiles, at `SCORES`, of the density along one axis through the mode.

    It is followed past `spans`, the distances of all the modes.
    """
    points = {0.0: (0.0, float(centre.gradient @ axis))}
    for side in (-1.0, 1.0):
        distance, depth, stride = 0.0, 0.0, STRIDE / max(np.abs(axis).max() * STRIDE, 1.0)
        for _ in range(MOST_STEPS):
            there = walk.to(centre.h + side * (distance + stride) * axis, 0.05 * (1 + 2 * depth))
            reached = np.sqrt(2 * max(centre.log_density - there.log_density, 0.0))
            if reached > depth + 2 * STRIDE:
                stride /= 2
                continue
            distance += stride
            points[side * distance] = (
                there.log_density - centre.log_density,
                float(there.gradient @ axis),
            )
            if reached >= REACH and distance > (side * spans).max():
                break
            stride *= np.clip(STRIDE / max(reached - depth, 1e-9), 0.5, 1.5)
            depth, stride = reached, min(stride, 1.5 / np.abs(axis).max())
    knots = sorted(points)
    heights, slopes = np.array([points[knot] for knot in knots]).T
    # Straight on for six more units of log density, so that the last quantiles are not cramped.
    left, right = max(float(slopes[0]), 1.0), min(float(slopes[-1]), -1.0)
    ends = [knots[0] - 6 / left, *knots, knots[-1] - 6 / right]
    spline = CubicHermiteSpline(
        ends, [heights[0] - 6, *heights, heights[-1] - 6], [left, *slopes, right]
    )
    edges = np.linspace(ends[0], ends[-1], 4_001)
    masses = np.cumsum(np.exp(log_normalise(spline((edges[1:] + edges[:-1]) / 2))))
    return np.interp(SCORES, ndtri(np.clip(masses, 1e-12, 1 - 1e-12)), edges[1:])


def _rule(dimension: int, most: int) -> tuple[Array, Array, float]:
    """Nodes and log weights for a standard normal, at most `most` unless very few; and overlap."""
    if dimension in HERMITE_NODES:
        nodes, weights = np.polynomial.hermite_e.hermegauss(HERMITE_NODES[dimension])
        scores = np.array(list(product(nodes, repeat=dimension)))
        logs = np.log(list(product(weights, repeat=dimension))).sum(axis=1)
    else:
        scores = normal_lattice(dimension, LATTICE_NODES * 2 ** (dimension > 8)).T
        scores = scores @ np.linalg.inv(np.linalg.cholesky(scores.T @ scores / len(scores))).T
        logs = np.zeros(len(scores))
    # The far corners of a grid hold next to no mass.
    kept = logs >= logs.max() - 7.5
    scores, logs = scores[kept], logs[kept]
    if len(scores) <= most:
        return scores, log_normalise(logs), 0.3
    squared = max(3.0, dimension + 1.0)
    scores = np.sqrt(squared) * np.vstack(
        [np.zeros(dimension), np.eye(dimension), -np.eye(dimension)]
    )
    return scores, np.log([1 - dimension / squared, *[0.5 / squared] * (2 * dimension)]), 0.7
