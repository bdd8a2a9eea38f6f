"""Sums over rows with a block for every pair of classes, in a few large matrix products."""

from collections.abc import Callable

import numpy as np

from bayes_linclass.numerics.rows import BLOCK_CELLS, Array
from bayes_linclass.numerics.standardise import Basis
from bayes_linclass.regression.protocols import SoftmaxCurvature

# Rows that a product takes at least, so that adding up the results is a small part of the work.
LEAST_ROWS = 1_024


def softmax_gram(basis: Basis, bend: SoftmaxCurvature) -> Array:
    """Block diagonal, less one Gram product of the rows' shares times their columns."""
    diagonal, shares = bend
    count, size = len(shares), basis.standardiser.size
    # With two sets, the one block between them is less work than that product.
    if basis.is_sparse or count < 3:
        return _by_blocks(
            basis, count, lambda k, j: diagonal[k] if k == j else shares[k] * shares[j]
        )
    phi, whole = basis.transposed(), np.zeros((count * size, count * size))
    own, step = np.zeros((count * size, size)), max(BLOCK_CELLS // len(whole), LEAST_ROWS)
    for first in range(0, phi.shape[1], step):
        cut = slice(first, first + step)
        products = (shares[:, None, cut] * phi[:, cut]).reshape(len(whole), -1)
        whole -= products.dot(products.T)
        np.multiply(diagonal[:, None, cut], phi[:, cut], out=products.reshape(count, size, -1))
        own += products.dot(phi[:, cut].T)
    # Written anew, since a difference of two sums would lose a class that is all but certain.
    classes, halves = np.arange(count), own.reshape(count, size, size) / 2
    whole.reshape(count, size, count, size)[classes, :, classes] = halves + halves.swapaxes(1, 2)
    return whole


def gram(basis: Basis, bend: Array) -> Array:
    """From any (C, C, n) curvature that is never positive off its diagonal."""
    count, size = len(bend), basis.standardiser.size
    if not _by_products(basis, count):
        return _by_blocks(basis, count, lambda k, j: bend[k, j] if k == j else -bend[k, j])
    products, places = _column_products(basis)
    sums = (bend.reshape(count**2, -1) @ products.T).reshape(count, count, -1)
    return sums[..., places].swapaxes(1, 2).reshape(count * size, -1)


def covariance(basis: Basis, of_theta: Array) -> Array:
    """The (C, C, n) covariance of the predictors."""
    size, count = basis.standardiser.size, len(of_theta) // basis.standardiser.size
    blocks = of_theta.reshape(count, size, count, size)
    if _by_products(basis, count):
        products, (first, second) = _column_products(basis)[0], np.tril_indices(size)
        pairs = blocks[:, first, :, second] + blocks[:, second, :, first]
        pairs[first == second] /= 2
        return (pairs.reshape(len(pairs), -1).T @ products).reshape(count, count, -1)
    found = np.empty((count, count, basis.shifted.shape[0]))
    phi = None if basis.is_sparse else basis.transposed()
    for k in range(count):
        if phi is None:
            found[k, : k + 1] = [basis.quadratic(blocks[k, :, j]) for j in range(k + 1)]
        else:
            loadings = of_theta[: (k + 1) * size, k * size : (k + 1) * size] @ phi
            found[k, : k + 1] = np.einsum("jmn,mn->jn", loadings.reshape(k + 1, size, -1), phi)
        found[:k, k] = found[k, :k]
        np.maximum(found[k, k], 0.0, out=found[k, k])
    return found


def _by_products(basis: Basis, count: int) -> bool:
    """Whether the pairs of a row's columns are no more numbers than its pairs of classes."""
    return not basis.is_sparse and basis.standardiser.size <= count


def _column_products(basis: Basis) -> tuple[Array, Array]:
    """Each pair of columns multiplied, once; and where the (M, M) pairs lie among them."""
    phi = basis.transposed()
    first, second = np.tril_indices(len(phi))
    places = np.empty((len(phi), len(phi)), np.intp)
    places[first, second] = places[second, first] = np.arange(len(first))
    return phi[first] * phi[second], places


def _by_blocks(basis: Basis, count: int, size_of: Callable[[int, int], Array]) -> Array:
    """`size_of` gives the weights of a block, without the minus that it has off the diagonal."""
    whole = np.empty((count, basis.standardiser.size) * 2)
    for k in range(count):
        whole[k, :, k] = basis.gram(size_of(k, k))
        for j in range(k):
            whole[k, :, j] = whole[j, :, k] = -basis.gram(size_of(k, j))
    return whole.reshape(count * basis.standardiser.size, -1)
