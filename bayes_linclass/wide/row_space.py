"""The directions of the slopes that the training rows can see.

With each column scaled so that its slope's prior is standard normal, the rows are a matrix Phi. An
orthonormal basis V = Phi.T @ basis of their span has at most one vector for each row, and is never
formed. The labels depend on the slopes only through their coordinates in it. Outside it the
posterior is the prior.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linclass.numerics.rank import spectrum
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Standardiser, subtract

# Numbers that are worked on at once.
CELLS = 2**22


@dataclass(frozen=True, eq=False)
class RowSpace:
    """Phi is `scaled` less `centre` in each row. `sds` are of the standardised slopes' prior.

    The columns that are `exempt` from a learned scale are the first directions, and `scaled` begins
    with a row for each.
    """

    standardiser: Standardiser
    sds: Array
    scaled: Any
    basis: Array
    exempt: Array

    @property
    def rank(self) -> int:
        return int(self.basis.shape[1])

    @cached_property
    def units(self) -> Array:
        """The prior sds of the raw slopes."""
        return self.sds / self.standardiser.scale

    @cached_property
    def raw_sds(self) -> Array:
        """Those of the slopes that are reported, into which any reference levels' are folded."""
        by, count = self.standardiser, len(self.sds) - self.standardiser.n_omitted
        if by.omitted is None:
            return self.units
        return np.sqrt(self.units[:count] ** 2 + by.omitted.power(2) @ self.units[count:] ** 2)

    @cached_property
    def centre(self) -> Array:
        return self.standardiser.remainder * self.units

    def rescaled(self, features: Any) -> Any:
        shifted = subtract(self.standardiser.completed(features), self.standardiser.shift)
        return (
            shifted @ sparse.diags_array(self.units)
            if sparse.issparse(shifted)
            else shifted * self.units
        )

    def kernel(self, scaled: Any) -> tuple[Array, Array]:
        """Some rows' (n, N) products with the training rows, and their squared lengths."""
        products = (
            scaled @ self._by_column if sparse.issparse(scaled) else (self.scaled @ scaled.T).T
        )
        products = products.toarray() if sparse.issparse(products) else np.array(products)
        squares = scaled.multiply(scaled) if sparse.issparse(scaled) else scaled * scaled
        own = scaled @ self.centre - self.centre @ self.centre / 2
        products -= own[:, None]
        products -= self._with_the_centre
        return products, np.ravel(squares.sum(axis=1)) - 2 * own

    def projected(self, rows: Rows) -> tuple[Rows, Array]:
        """The rows in the basis, and the squared length of each one's part outside it."""
        products, squares = self.kernel(self.rescaled(rows.features))
        inside = products @ self.basis
        outside = np.maximum(squares - np.einsum("nr,nr->n", inside, inside), 0.0)
        return replace(rows, features=inside), outside

    def into_columns(self, coordinates: Array) -> Array:
        """V along the last axis."""
        values = self._times_v(coordinates.reshape(-1, self.rank).T)(slice(None))
        return values.T.reshape(*coordinates.shape[:-1], -1)

    def by_columns(self, coordinates: Array | None) -> Iterator[tuple[slice, Array]]:
        """The reported slopes over their prior sds, at (r, m) coordinates or along each direction,
        a few columns of the table at a time."""
        rows = self._times_v(coordinates)
        count = len(self.raw_sds)
        omitted = self.standardiser.omitted
        step = max(CELLS // (self.rank if coordinates is None else coordinates.shape[1]), 1)
        of_omitted = rows(slice(count, None)) * self.units[count:, None]
        for part in (slice(first, min(first + step, count)) for first in range(0, count, step)):
            values = rows(part)
            if omitted is not None:
                values = values * self.units[part, None] + omitted[part] @ of_omitted
                values /= self.raw_sds[part, None]
            yield part, values

    def _times_v(self, coordinates: Array | None) -> Callable[[slice], Array]:
        """Some rows of V times an (r, m) matrix, or of V itself."""
        of_rows = np.ascontiguousarray(
            self.basis if coordinates is None else self.basis @ coordinates
        )
        totals = of_rows.sum(axis=0)

        def rows(part: slice) -> Array:
            values = self._by_column[part] @ of_rows
            values -= self.centre[part, None] * totals
            return values

        return rows

    def squared_lengths(self, coordinates: Array | None) -> Array:
        """Of each row of that product."""
        return np.concatenate(
            [np.einsum("jm,jm->j", v, v) for _, v in self.by_columns(coordinates)]
        )

    def coordinates(self, vectors: Array) -> Array:
        """V.T along the last axis."""
        flat = vectors.reshape(-1, len(self.sds))
        of_rows = (self.scaled @ flat.T).T - (flat @ self.centre)[:, None]
        return (of_rows @ self.basis).reshape(*vectors.shape[:-1], self.rank)

    def of_some(self, columns: Array) -> tuple[Array, Array]:
        """For a row of raw zeros and then each of those columns: the coordinates in the basis, and
        the products of their parts outside it."""
        origin = -self.standardiser.centre * self.units
        count, omitted = len(self.raw_sds), self.standardiser.omitted
        chosen = sparse.csr_array(
            (np.ones(len(columns)), (range(len(columns)), columns)), (len(columns), count)
        )
        chosen = chosen if omitted is None else sparse.hstack([chosen, chosen @ omitted])
        chosen = sparse.csr_array(chosen * self.units / self.raw_sds[columns, None])
        used = np.unique(chosen.indices)
        own = chosen[:, used] @ self._by_column[used] @ self.basis
        own -= np.outer(chosen @ self.centre, self.basis.sum(axis=0))
        inside = np.vstack([self.coordinates(origin), own])
        whole = np.pad((chosen @ chosen.T).toarray(), (1, 0))
        whole[0] = whole[:, 0] = np.append(origin @ origin, chosen @ origin)
        return inside, whole - inside @ inside.T

    @cached_property
    def _by_column(self) -> Any:
        return self.scaled.T.tocsr() if sparse.issparse(self.scaled) else self.scaled.T

    @cached_property
    def _with_the_centre(self) -> Array:
        return self.scaled @ self.centre - self.centre @ self.centre / 2


def row_space_of(standardiser: Standardiser, sds: Array, features: Any, exempt: Array) -> RowSpace:
    space, count = RowSpace(standardiser, sds, None, np.empty((0, 0)), exempt), len(exempt)
    scaled = space.rescaled(features)
    if count:
        own = np.tile(space.centre, (count, 1))
        own[range(count), exempt] += 1
        scaled = (
            sparse.vstack([own, scaled], "csr")
            if sparse.issparse(scaled)
            else np.vstack([own, scaled])
        )
    space = replace(space, scaled=scaled)
    products = space.kernel(scaled)[0]
    of_exempt, products = products[count:, :count], products[count:, count:]
    if count:
        products -= of_exempt @ of_exempt.T
    basis = spectrum(products, float(space.centre @ space.centre)).whitener[:, ::-1]
    # Where no column varies, one direction that no row has keeps the shapes as they are.
    basis = basis if basis.size else np.zeros((len(basis), 1))
    rest = np.vstack([-of_exempt.T @ basis, basis])
    return replace(space, basis=np.hstack([np.eye(len(rest), count), rest]))
