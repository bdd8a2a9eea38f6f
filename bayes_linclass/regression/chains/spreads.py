"""From h to the prior's spread of each term's entries, and gradients back again."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.layout import Factor
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.terms.base import ScaledTerm
from bayes_linclass.regression.terms.groups import roots_of

# Between these the quantiles are straight lines, which err by less than 1e-4 in a logarithm.
REACH, PER_UNIT = 32, 64
KNOTS = np.arange(-REACH * PER_UNIT, REACH * PER_UNIT + 1) / PER_UNIT
MOST_LOG = 40.0

# A (q, q, members or 1, S) lower triangular root of the members' prior covariance; and from the
# gradient in that root, the one in the term's hyperparameters.
Root = tuple[Array, Callable[[Array], Array]]


class Quantiles:
    """Each entry of h as the logarithm of its scale, or the arctanh of its partial correlation.

    They are read from a table, because quantile functions cost far more than a chain's step.
    """

    def __init__(self, model: Model, dtype: Any) -> None:
        tables, rows = [np.empty((0, len(KNOTS)))], [np.empty(0, np.intp)]

        def add(table: Array, own: Array) -> None:
            rows.append(own + sum(map(len, tables)))
            tables.append(table)

        with np.errstate(divide="ignore"):
            if (groups := model.groups) is not None:
                logs = np.log(groups.sds(KNOTS[:, None])).T
                add(logs, np.arange(len(logs)))
                shapes, own = np.unique(groups.beta_shapes, return_inverse=True)
                add(np.arctanh(groups.partial_correlations(KNOTS[:, None], shapes)).T, own)
            for term in (term for term, entries in model.by_piece() if len(entries)):
                h = KNOTS[:, None].repeat(len(term.dims), axis=1)
                logs = np.log(replace(term, columns=term.columns[:1]).hyper(h)).T
                add(logs, np.arange(len(logs)).repeat(term.lengths))
        self.model = model
        self.table, self.rows = np.vstack(tables).clip(-MOST_LOG, MOST_LOG), np.concatenate(rows)
        self._values = self.table.astype(dtype).ravel()
        self._rises = np.diff(self.table, append=self.table[:, -1:]).astype(dtype).ravel()
        self._zeros = (self.rows * len(KNOTS) + len(KNOTS) // 2)[:, None]

    def __call__(self, h: Array) -> tuple[Array, Array]:
        """With their slopes in h."""
        place = np.fmin(np.fmax(h, -REACH), REACH) * PER_UNIT
        below = np.floor(place)
        cells = below.astype(np.intp) + self._zeros
        rises = self._rises.take(cells)
        return self._values.take(cells) + rises * (place - below), rises * PER_UNIT

    def hyper(self, h: Array) -> Array:
        """`Model.hyper` of (..., H) values, from the table."""
        layout = self.model.layout
        values = self(h.reshape(int(np.prod(h.shape[:-1])), -1).T)[0].T.reshape(h.shape)
        sds, partial, scales = np.split(values, [layout.n_sds, layout.n_variation], axis=-1)
        parts = (
            [layout.variation(roots_of(layout, np.exp(sds), np.tanh(partial)))]
            if layout.factors
            else []
        )
        return np.concatenate([*parts, np.exp(scales)], axis=-1)


class OfColumns:
    """A scaled term's members are its slopes, class by class."""

    def __init__(self, term: ScaledTerm, n_sets: int, entries: Array) -> None:
        self.term, self.n_sets, self.entries = term, n_sets, entries

    def __call__(self, logs: Array) -> Root:
        scales, to_logs = self.term.scales_with_gradient(logs)
        sets = self.n_sets if len(scales) > 1 else 1

        def back(gradient: Array) -> Array:
            return to_logs(gradient.reshape(sets, *scales.shape).sum(axis=0) * scales)

        return (np.tile(scales, (sets, 1)) if sets > 1 else scales)[None, None], back


class OfLevels:
    """A factor's members are its levels, for each class. Its root is that of `Groups.roots`."""

    def __init__(self, factor: Factor, entries: Array) -> None:
        self.width, self.entries = factor.width, entries
        self.pairs = tuple(np.array(factor.pairs, np.intp).reshape(-1, 2).T[::-1])

    def __call__(self, values: Array) -> Root:
        width, sds = self.width, np.exp(values[: self.width])
        if width == 1:
            return sds[None, None], lambda gradient: gradient[0, 0] * sds
        angles = np.zeros((width, *sds.shape), sds.dtype)
        angles[self.pairs] = values[width:]
        partial, kept = np.tanh(angles), 1 / np.cosh(angles)
        # What is left of each sd, after the columns up to and including that one.
        left = sds[:, None] * kept.cumprod(axis=1)
        root = (partial + np.eye(width, dtype=sds.dtype)[..., None]) * left / kept

        def back(gradient: Array) -> Array:
            gradient = gradient[:, :, 0]
            so_far = (gradient * root).cumsum(axis=1)
            of_angles = gradient * left * kept - partial * (so_far[:, -1:] - so_far)
            return np.concatenate([so_far[:, -1], of_angles[self.pairs]])

        return root[:, :, None], back
