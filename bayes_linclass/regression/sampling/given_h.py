"""Proposals for the rest of theta given h, from the Gaussians at the nodes.

Each takes h with its scores, and (S, 2, R) normals for a pair of draws at each h. It gives the
draws, and the log of each one's Jacobian.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from bayes_linclass.numerics.logs import log_normalise
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.algebra.grouped import add_blocks
from bayes_linclass.regression.inference.nested import Nested
from bayes_linclass.regression.inference.newton import singular
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.terms.groups import with_jitter

# Entries of the draws' precisions that are held at once.
CELLS = 2**18


class Refactorised:
    """What the rows say of the rest changes slowly with h, so it is averaged over nearby nodes.

    The terms' own prior changes fast, and is put in exactly.
    """

    def __init__(self, nested: Nested, model: Model) -> None:
        self.nested, self.model, layout = nested, model, model.layout
        gaussians, size = [node.gaussian for node in nested.nodes], layout.size - layout.n_own
        precisions = np.array([each.precision.last(size).curvature for each in gaussians])
        means = np.array([each.location[layout.n_own :] for each in gaussians])
        self._linear_terms = np.einsum("kab,kb->ka", precisions, means)
        for places, blocks in model.varying_blocks(nested.points):
            add_blocks(precisions, places, -blocks)
        self._from_rows = precisions.reshape(len(means), -1)
        self._of_coefficients = np.einsum("kaa->ka", precisions)[:, -layout.n_coefficients :]

    def __call__(self, scores: Array, h: Array, normals: Array) -> tuple[Array, Array]:
        shares, size = self._shares(scores), normals.shape[2]
        varying = [(places, with_jitter(each)) for places, each in self.model.varying_blocks(h)]
        linear_terms, diagonals = shares @ self._linear_terms, np.empty((len(scores), size))
        draws, step = np.empty(normals.shape), CELLS // size**2 + 1
        for first in range(0, len(draws), step):
            precisions = (shares[first : first + step] @ self._from_rows).reshape(-1, size, size)
            for places, blocks in varying:
                add_blocks(precisions, places, blocks[first : first + step])
            for s, precision in enumerate(precisions, first):
                cholesky, failure = dpotrf(precision.T, lower=1, clean=0, overwrite_a=1)
                if failure:
                    raise singular()
                whitened = dtrtrs(cholesky, linear_terms[s], lower=1)[0] + normals[s]
                draws[s] = dtrtrs(cholesky, whitened.T, lower=1, trans=1)[0].T
                diagonals[s] = cholesky.diagonal()
        log_jacobian = -np.log(diagonals).sum(axis=1)
        if self.model.groups:
            log_jacobian += self._widen(draws, shares, varying)
        return draws.reshape(-1, size), np.repeat(log_jacobian, 2)

    def _widen(self, draws: Array, shares: Array, varying: list[tuple[Array, Array]]) -> Array:
        """Spread each pair's coefficients in place, and give the log of the Jacobian.

        With few levels an intercept's precision changes a hundredfold between nodes. Its average is
        then far too high, and that of its logarithm about right.
        """
        of_prior = np.zeros(draws[:, 0].shape)
        for places, blocks in varying:
            of_prior[:, places] = np.einsum("...aa->...a", blocks)
        count = self._of_coefficients.shape[1]
        own = np.maximum(self._of_coefficients, 0.0) + of_prior[:, None, -count:]
        log_widening = (np.log(shares[:, None] @ own) - shares[:, None] @ np.log(own))[:, 0] / 2
        coefficients = draws[..., -count:]
        offsets = coefficients - coefficients.mean(axis=1, keepdims=True)
        coefficients += offsets * np.expm1(log_widening)[:, None]
        return log_widening.sum(axis=1)

    def _shares(self, scores: Array) -> Array:
        """(S, K) weights of the nodes. They are positive, so a precision stays one; and the scores
        are stretched first, so that the nodes' weighted mean is about the score itself."""
        nested, overlap = self.nested, self.nested.overlap
        mean, root = nested.moments
        own, nodes = (np.linalg.solve(root, (each - mean).T) for each in (scores, nested.scores))
        logs = (nodes.T @ own - (1 - overlap) * (nodes**2).sum(axis=0)[:, None] / 2) / overlap
        return np.exp(log_normalise(logs + nested.log_masses[:, None])).T


class Rescaled:
    """For one shared scale, which needs no factorisation: the nearest node's Gaussian is moved to
    each draw's scale as if the rows' part of it stayed the same."""

    def __init__(self, points: Array, gaussians: list[GaussianPosterior], model: Model) -> None:
        self.points, self.model, self.nodes = points, model, []
        for scale, gaussian in zip(self._scales(points), gaussians, strict=True):
            root = gaussian.precision.spread(np.eye(model.columns.size))
            slopes = model.units.whiten(root)[:, model.places(model.scaled[0]).ravel()]
            values, axes = np.linalg.eigh(slopes @ slopes.T)
            # Along each of the axes, the share of the precision that is the slopes' prior.
            shares = np.clip(values / scale**2, 0, 1)
            mean = gaussian.precision.whiten(gaussian.location) @ axes
            self.nodes.append(
                (scale, shares, mean, axes.T @ root, gaussian.precision.log_determinant)
            )

    def __call__(self, scores: Array, h: Array, normals: Array) -> tuple[Array, Array]:
        nearest, scales = np.abs(h - self.points.T).argmin(axis=1), self._scales(h)
        draws, log_jacobian = np.empty(normals.shape), np.empty(len(h))
        for k, (scale, shares, mean, root, log_determinant) in enumerate(self.nodes):
            own = nearest == k
            precisions = (1 - shares + shares * (scale / scales[own]) ** 2)[:, None]
            white = mean / precisions + normals[own] / np.sqrt(precisions)
            draws[own] = (white.reshape(-1, len(root)) @ root).reshape(white.shape)
            log_jacobian[own] = -(log_determinant + np.log(precisions).sum(axis=(1, 2))) / 2
        return draws.reshape(-1, normals.shape[2]), np.repeat(log_jacobian, 2)

    def _scales(self, h: Array) -> Array:
        return self.model.scaled[0].scales(self.model.variables(self.model.hyper(h)))
