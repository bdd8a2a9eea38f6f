"""The splines of smooth terms. Each is held as its values at the knots, and interpolates them.

Points and knots are (n, d) arrays, in coordinates of about unit size.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline, RBFInterpolator
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from bayes_linclass.numerics.rows import Array, spread_positions

# Points that are closer than this differ only by rounding.
ROUNDING = 1e-9
# Below this share of the largest variance, a shape cannot be told from rounding.
LEAST_VARIANCE = 1e-13
PLACING_POINTS = 20_000


class Spline(ABC):
    # The fewest knots with which it can curve.
    fewest: int

    @abstractmethod
    def knots(self, points: Array, count: int) -> Array:
        """Spread over the distinct points, and so fewer if those are."""

    def unpenalised(self, points: Array) -> Array:
        """The columns that have no curvature."""
        return np.column_stack([np.ones(len(points)), points])

    @abstractmethod
    def kernel(self, distances: Array) -> Array:
        """Apart from those columns, the inverse of the penalty on the integrated curvature."""

    @abstractmethod
    def through(self, knots: Array, values: Array) -> Callable[[Array], Array]:
        """From points to the q splines that have these (k, q) values at the knots."""

    def penalised(self, knots: Array) -> Array:
        """The values of splines whose penalty is the sum of their squared coefficients."""
        flat = self.unpenalised(knots)
        curved = np.linalg.qr(flat, mode="complete")[0][:, flat.shape[1] :]
        variances, axes = np.linalg.eigh(curved.T @ self.kernel(cdist(knots, knots)) @ curved)
        kept = variances > LEAST_VARIANCE * variances[-1]
        return curved @ axes[:, kept] * np.sqrt(variances[kept])


class NaturalCubic(Spline):
    """It is straight beyond its ends."""

    fewest = 3

    def knots(self, points: Array, count: int) -> Array:
        values = _distinct(points[:, 0])
        return np.quantile(values, np.linspace(0, 1, min(count, len(values))))[:, None]

    def kernel(self, distances: Array) -> Array:
        return distances**3

    def through(self, knots: Array, values: Array) -> Callable[[Array], Array]:
        spline = CubicSpline(knots[:, 0], values, bc_type="natural")

        def at(points: Array) -> Array:
            inside = points[:, 0].clip(knots[0], knots[-1])
            found, beyond = spline(inside), np.flatnonzero(points[:, 0] != inside)
            found[beyond] += spline(inside[beyond], 1) * (points[beyond] - inside[beyond, None])
            return found

        return at


class CyclicCubic(Spline):
    """Its period is 1."""

    fewest = 3

    def knots(self, points: Array, count: int) -> Array:
        phases = _distinct(np.append(points % 1, 1.0))
        return np.quantile(phases, np.linspace(0, 1, min(count + 1, len(phases))))[:-1, None]

    def unpenalised(self, points: Array) -> Array:
        return np.ones((len(points), 1))

    def kernel(self, distances: Array) -> Array:
        return -((distances * (1 - distances)) ** 2)

    def through(self, knots: Array, values: Array) -> Callable[[Array], Array]:
        closed = np.append(knots, knots[0] + 1), np.vstack([values, values[0]])
        spline = CubicSpline(*closed, bc_type="periodic")
        return lambda points: spline(points[:, 0])


class ThinPlate(Spline):
    """A surface over two columns."""

    fewest = 4

    def knots(self, points: Array, count: int) -> Array:
        """The means of cells. The most scattered cell is cut in two, until there are enough."""
        # Rounded, so that on a grid no choice between equal cells depends on the units.
        distinct = np.unique(points.round(6) @ [1, 1j])
        distinct = distinct[spread_positions(len(distinct), PLACING_POINTS)]
        cells = [np.column_stack([distinct.real, distinct.imag])]
        scatters = [cells[0].var(axis=0)]
        while len(cells) < min(count, len(distinct)):
            place, axis = divmod(int(np.argmax(scatters)), 2)
            cell, _ = cells.pop(place), scatters.pop(place)
            above = cell[:, axis] > cell[:, axis].mean()
            cells += (halves := [cell[above], cell[~above]])
            scatters += [len(half) * half.var(axis=0) for half in halves]
        return np.array(sorted(cell.mean(axis=0).tolist() for cell in cells))

    def kernel(self, distances: Array) -> Array:
        return xlogy(distances**2, distances)

    def through(self, knots: Array, values: Array) -> Callable[[Array], Array]:
        return RBFInterpolator(knots, values, kernel="thin_plate_spline")


def _distinct(values: Array) -> Array:
    ordered = np.unique(values)
    return ordered[np.diff(ordered, prepend=-np.inf) > ROUNDING]
