"""Sums of products of simple expressions, and curves written as such sums."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise, product

import numpy as np
from numpy.polynomial import polynomial
from scipy.spatial.distance import cdist
from scipy.special import factorial, xlogy

from bayes_linclass.numerics.rows import Array

# The coefficient of each product. A constant is the product of nothing.
Sum = dict[tuple[str, ...], float]
ONE: Sum = {(): 1.0}
# As a share of a curve's size, what is only rounding.
ROUNDING = 1e-9


def added(sums: Iterable[Sum], weights: Iterable[float]) -> Sum:
    total: Sum = defaultdict(float)
    for each, weight in zip(sums, weights, strict=True):
        for factors, value in each.items():
            total[factors] += float(weight) * value
    return {factors: value for factors, value in total.items() if value}


def multiplied(first: Sum, second: Sum) -> Sum:
    pairs = list(product(first.items(), second.items()))
    products = ({tuple(sorted(a + b)): 1.0} for (a, _), (b, _) in pairs)
    return added(products, (x * y for (_, x), (_, y) in pairs))


def sums_of(expressions: Sequence[str], matrix: Array) -> list[Sum]:
    """One for each column of the (expressions, columns) matrix. An empty expression is 1."""
    return [
        {
            (each,) if each else (): float(value)
            for each, value in zip(expressions, own, strict=True)
            if value
        }
        for own in matrix.T
    ]


def less(expression: str, value: float) -> str:
    return f"{expression} {'-+'[int(value < 0)]} {abs(value):.15g}" if value else expression


def piecewise(
    curves: Callable[[Array], Array], x: str, edges: Array, degree: int, origin: float
) -> list[Sum]:
    """(n, q) curves that are polynomials between the edges, as truncated powers of x.

    The first piece is in powers of x less `origin`. Each inner edge adds what changes there.
    """
    powers, span = np.arange(degree + 1), edges[-1] - edges[0]
    nodes = (1 - np.cos(np.pi * (powers + 0.5) / len(powers))) / 2
    values = [curves(low + nodes * (high - low)) for low, high in pairwise(edges)]
    fits, widths = [polynomial.polyfit(nodes, each, degree) for each in values], np.diff(edges)

    def taylor(piece: int, at: float) -> Array:
        own = (at - edges[piece]) / widths[piece]
        slopes = [polynomial.polyval(own, polynomial.polyder(fits[piece], j)) for j in powers]
        return slopes / (factorial(powers) * widths[piece] ** powers)[:, None]

    def without_rounding(coefficients: Array, width: float) -> Array:
        reach = np.where(powers == degree, span, width) ** powers
        return coefficients * (
            np.abs(coefficients) * reach[:, None] > ROUNDING * np.abs(values).max()
        )

    base = f"({less(x, origin)})" if origin else x
    expressions = [_power(base, int(j)) for j in powers]
    matrix = [without_rounding(taylor(0, origin), span)]
    for piece, knot in enumerate(edges[1:-1], 1):
        step = taylor(piece, knot) - taylor(piece - 1, knot)
        matrix.append(without_rounding(step, widths[piece - 1 : piece + 1].min()))
        expressions += [f"({x} >= {knot:.15g})"]
        expressions += [_power(f"max({less(x, knot)}, 0)", j) for j in powers[1:]]
    return sums_of(expressions, np.vstack(matrix))


def thin_plates(knots: Array, values: Array, first: str, second: str) -> list[Sum]:
    """The surfaces over two expressions that have these (k, q) values at the knots."""
    flat, squares = (
        np.column_stack([np.ones(len(knots)), knots]),
        cdist(knots, knots, "sqeuclidean"),
    )
    system = np.block([[xlogy(squares, squares), flat], [flat.T, np.zeros((3, 3))]])
    matrix = np.linalg.solve(system, np.pad(values, ((0, 3), (0, 0))))
    radial = [f"radial({less(first, a)}, {less(second, b)})" for a, b in knots]
    return sums_of([*radial, "", first, second], matrix)


def _power(base: str, power: int) -> str:
    return "" if power == 0 else base if power == 1 else f"{base}**{power}"
