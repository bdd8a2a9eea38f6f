"""What the rows say of a term's values, in the form that its block needs."""

from typing import Any

import numpy as np
from scipy import sparse

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.diagonal import class_root, class_unmixing
from bayes_linclass.regression.chains.blocks import NonCentred, Pooled
from bayes_linclass.regression.chains.operators import Operator
from bayes_linclass.regression.chains.parts import Law, Part

# The share of the rows' information that scores allow for, since away from its own h the Gaussian
# overstates it. Columns with a scale each get less, because they can stand in for one another.
TRUST, TRUST_ALONE = 0.6, 0.25
# Below this, scores follow a scale too little where the rows do rule.
LEAST_POWER = 0.5


class Pooling:
    """Its arrays are (q, members). With no `trust`, the scores are the prior's own normals."""

    def __init__(self, part: Part, law: Law, trust: bool) -> None:
        self.part, self.law = part, law
        self.trust = trust * (TRUST if part.shares_its_prior else TRUST_ALONE)
        self.basis, self.inverse = _basis(part, law.precision)
        self.shape = width, members = len(part.root), part.places[0].size
        root = np.broadcast_to(part.root, (width, width, members))
        self.sds, self.unroot = np.einsum("jjm->jm", root), np.linalg.inv(np.moveaxis(root, 2, 0))
        total = (self.basis * (law.precision @ self.basis)).sum(axis=0).reshape(self.shape)
        self.information = np.maximum(total - (self.unroot**2).sum(axis=1).T, 0.0)

    @property
    def start(self) -> tuple[Array, Array]:
        """The scores' means and sds under the Gaussian."""
        whole, trusted = (1 + share * self.sds**2 * self.information for share in (1, self.trust))
        means = (1 - self.trust) * self._normals(self.law.mean) / np.sqrt(trusted)
        return means.ravel(), np.sqrt(trusted / whole).ravel()

    def power(self, ratio: float, narrowing: float) -> float:
        """Rows that can be separated say less as the scale grows. At `ratio` times the scale, they
        add `narrowing` more to the log determinant: this is its share of what was expected."""
        before = self.sds**2 * self.information
        expected = (np.log1p(ratio**2 * before) - np.log1p(before)).sum()
        return float(np.clip(narrowing / max(expected, 1e-9), LEAST_POWER, 1.0))

    def pooled(self, power: float, dtype: Any) -> Pooled:
        # From the entries of theta, the linear term under which the values have them as a mean.
        blocks = self.unroot / self.sds.T[..., None]
        blocks += self.information.T[..., None] * np.eye(self.shape[0])
        diagonals = [list(map(sparse.diags_array, row)) for row in np.moveaxis(blocks, 0, 2)]
        to_linear = self.trust * sparse.block_array(diagonals, format="csr") @ self.inverse
        regression, linear = self.law.regression, (to_linear @ self.law.at_zero).reshape(self.shape)
        coupling = Operator(to_linear @ regression, dtype) if regression.size else None
        arrays = self.trust * self.information, linear, np.einsum("jjm->jm", self.part.root)
        information, linear, anchor = (each[..., None].astype(dtype) for each in arrays)
        basis = Operator(self.basis, dtype)
        return Pooled(self.part.spread, basis, information, linear, coupling, anchor, power)

    def non_centred(self, ratio: float, further: Array, dtype: Any) -> NonCentred:
        """At `ratio` times the scale, its entries of theta are about `further`."""
        drift = (self._normals(further) / ratio - self._normals(self.law.mean)) / np.log(ratio)
        basis, anchor = Operator(self.basis, dtype), float(np.log(self.part.root.item()))
        return NonCentred(self.part.spread, basis, drift.T.astype(dtype), anchor)

    def _normals(self, entries: Array) -> Array:
        return np.einsum("mji,im->jm", self.unroot, (self.inverse @ entries).reshape(self.shape))


def _basis(part: Part, precision: Any) -> tuple[Any, Any]:
    """From a part's values to its entries of theta, and back.

    Members that share their prior can be turned without changing it. On the axes of their precision
    they are independent in the posterior too.
    """
    (width, n_sets, _), sds = part.places.shape, sparse.diags_array(part.sds)
    basis = sparse.kron(class_root(n_sets), sds, format="csr")
    inverse = sparse.kron(class_unmixing(n_sets), sds.power(-1), format="csr")
    if not part.shares_its_prior or sparse.issparse(precision):
        each = sparse.eye_array(width)
        return sparse.kron(each, basis, format="csr"), sparse.kron(each, inverse, format="csr")
    own = np.einsum("jajb->jab", precision.reshape(width, basis.shape[0], width, -1))
    pooled = np.tensordot(1 / np.einsum("jaa->j", own), own, 1)
    axes = np.linalg.eigh(basis.T @ pooled @ basis)[1]
    return np.kron(np.eye(width), basis @ axes), np.kron(np.eye(width), axes.T @ inverse)
