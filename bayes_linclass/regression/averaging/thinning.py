"""A few weighted draws that stand for all of them, and say for each row how well they do.

The weights give the few the same averages as the whole for every polynomial up to some degree: the
regression estimator of survey sampling. A probability is nearly such a polynomial, and what is left
of it shows the error.
"""

from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np

from bayes_linclass.numerics.rows import Array

MOST_DEGREE, MOST_POLYNOMIALS, DRAWS_PER_POLYNOMIAL = 8, 300, 3
CONTRASTS = 15
# In many dimensions, fewer draws than this can miss the tail that gives a row its rarer class.
SEES_TAILS = 1_000


class Thinned(NamedTuple):
    """`weights` can be negative. The first row of `probes` has positive weights that match no
    polynomial. Under each of the others, the values' sum has the sd of the estimate's error."""

    chosen: Array
    weights: Array
    probes: Array

    def average(self, chances: Array) -> tuple[Array, Array]:
        """Of (K, S, n) probabilities: the (K, n) averages, and each row's worst standard error."""
        probed = self.probes @ chances
        plain = np.maximum(probed[:, 0], np.finfo(np.float32).tiny)
        error = np.sqrt(np.mean(probed[:, 1:] ** 2, axis=1))
        # An average that rests on a few draws may have missed larger ones.
        error *= 1 + 20 * np.minimum(error / plain, 1.0) ** 2
        return np.maximum(self.weights @ chances, plain / 4), error.max(axis=0)


def thinned(normals: Array, size: int) -> Thinned | None:
    """About `size` of the (N, P) whitened draws. None if they are too few for P dimensions."""
    (total, dimension), room = normals.shape, min(size / DRAWS_PER_POLYNOMIAL, MOST_POLYNOMIALS)
    degree = sum(comb(dimension + d, d) <= room for d in range(1, MOST_DEGREE + 1))
    if degree < (1 if size >= SEES_TAILS else 2) or 2 * size > total:
        return None
    # Far draws are the least like any polynomial, so they are chosen more often.
    squares = np.einsum("np,np->n", normals, normals) / dimension
    chances = 1 + np.minimum(squares, 10.0)
    chances = np.minimum(chances * size / chances.sum(), 1.0)
    chosen = np.flatnonzero(np.diff(np.round(np.cumsum(chances)), prepend=0.0))
    # A probability levels off in the tails, and so should what stands for it.
    values = _monomials(np.ascontiguousarray(normals.T) / np.sqrt(1 + squares / 8), degree)
    root = (total * chances[chosen]) ** -0.5
    basis, sizes, axes = np.linalg.svd(values[:, chosen].T * root[:, None], full_matrices=False)
    rank = np.count_nonzero(sizes > 1e-8 * sizes[0])
    basis, sizes, axes = basis[:, :rank], sizes[:rank], axes[:rank]
    weights = root * (basis @ (axes @ values.mean(axis=1) / sizes))
    # As in the jackknife, a residual is enlarged by what its own draw has taken out of it.
    left = np.maximum(1 - np.einsum("sr,sr->s", basis, basis), 0.01)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (CONTRASTS, len(chosen)))
    contrasts = signs * weights * np.sqrt(1 - chances[chosen]) / (left * root)
    contrasts = (contrasts - contrasts @ basis @ basis.T) * root
    probes = np.vstack([root**2 / (root @ root), contrasts])
    return Thinned(chosen, weights, probes.astype(np.float32))


def _monomials(points: Array, degree: int) -> Array:
    """Every product of up to `degree` of the (P, N) coordinates, the empty one first."""
    found: dict[tuple[int, ...], Array] = {(): np.ones(points.shape[1])}
    for order in range(1, degree + 1):
        for factors in combinations_with_replacement(range(len(points)), order):
            found[factors] = found[factors[:-1]] * points[factors[-1]]
    return np.array(list(found.values()))
