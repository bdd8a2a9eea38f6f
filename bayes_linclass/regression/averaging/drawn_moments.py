"""The first four moments of ordered classes' predictors, straight from the draws.

With groups there are too many effects for moments that all rows share. But a row's predictors
differ only by their cutpoints, so the powers of one of them serve all.
"""

from collections.abc import Callable
from math import comb
from typing import Any

import numpy as np

from bayes_linclass.numerics.rows import Array


def powers_of(cutpoints: Array) -> Array:
    """Of (S, C) cutpoints: (S, 1 + 4 C) ones, and each power of minus their deviations."""
    less = cutpoints.mean(axis=0) - cutpoints
    square = less * less
    parts = np.ones((len(less), 1)), less, square, square * less, square * square
    return np.hstack(parts).astype(np.float32)


def shape_of(parts: list[tuple[Callable[[Any], Array], Array]], rows: Any) -> Array:
    """The (4, C, n) mean, sd, skewness and excess kurtosis of the predictors' deviations.

    Each part of the draws has a function for the (n, S) deviations of w.x, and its `powers_of`.
    """
    count, size = parts[0][1].shape[1] // 4, sum(len(powers) for _, powers in parts)
    # For each power of w.x, its sums with the cutpoints' powers, up to a total degree of 4.
    sums: list[Any] = [0.0] * 5
    for deviations, powers in parts:
        first = deviations(rows)
        square = first * first
        found = [
            np.ones((1, len(powers)), np.float32) @ powers,
            first @ powers[:, : 1 + 3 * count],
            square @ powers[:, : 1 + 2 * count],
            np.multiply(first, square, out=first) @ powers[:, : 1 + count],
            square[:, None] @ square[..., None],
        ]
        sums = [a + b.reshape(len(b), -1).astype(float) for a, b in zip(sums, found, strict=True)]

    def moment(degree: int) -> Array:
        mixed = (
            comb(degree, j) * sums[degree - j][:, 1 + (j - 1) * count : 1 + j * count]
            for j in range(1, degree + 1)
        )
        return (sums[degree][:, :1] + sum(mixed)).T / size

    mean, second, third, fourth = map(moment, range(1, 5))
    variance = np.maximum(second - mean**2, 1e-30)
    fourth += mean * (mean * (6 * second - 3 * mean**2) - 4 * third)
    third += mean * (2 * mean**2 - 3 * second)
    sd = np.sqrt(variance)
    return np.stack([mean, sd, third / (variance * sd), fourth / variance**2 - 3])
