"""The Laplace approximation of any smooth log density (Bishop 4.4)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from bayes_linclass.numerics.rows import Array

LogDensity = Callable[[Array], float]
Derivative = Callable[[Array], Array]

# Differences are taken in coordinates where the density's sd is about one.
STEP = 0.02


class NoMaximumError(ValueError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"There is no Laplace approximation here: {reason}. It needs a smooth maximum inside "
            "the density's support. Try another start, or transform a bounded variable."
        )


@dataclass(frozen=True, eq=False)
class Mode:
    """The covariance is factor @ factor.T."""

    point: Array
    value: float
    factor: Array


def find_maximum(
    log_density: LogDensity,
    start: Array,
    gradient: Derivative | None = None,
    hessian: Derivative | None = None,
) -> Mode:
    def value(point: Array) -> float:
        result = log_density(point)
        return result if np.isfinite(result) else -np.inf

    with np.errstate(all="ignore"):
        if not np.isfinite(value(start)):
            raise ValueError(
                "The log density is not finite at the start. Start inside its support."
            )
        point = start
        for _ in range(2):
            point = _climb(value, gradient, point, _natural_scales(value, point))
        return _polish(value, gradient, hessian, point, np.diag(_natural_scales(value, point)))


def _natural_scales(value: LogDensity, point: Array) -> Array:
    """For each coordinate, a distance over which the log density bends by about one."""
    here, scales = value(point), np.ones(len(point))
    for j, axis in enumerate(np.eye(len(point))):
        for _ in range(100):
            bend = abs(value(point + scales[j] * axis) + value(point - scales[j] * axis) - 2 * here)
            if bend <= 2:
                break
            scales[j] /= 2
        for _ in range(60):
            wide = 2 * scales[j] * axis
            if not abs(value(point + wide) + value(point - wide) - 2 * here) <= 2:
                break
            scales[j] *= 2
        else:
            scales[j] = 1.0
    return scales


def _climb(value: LogDensity, gradient: Derivative | None, start: Array, scales: Array) -> Array:
    # A finite wall outside the support lets the line search back away from it.
    wall = -value(start) + 1e3 * (1 + abs(value(start)))

    def slope(z: Array) -> Array:
        assert gradient is not None
        return np.nan_to_num(-scales * gradient(start + scales * z), posinf=0.0, neginf=0.0)

    result = minimize(
        lambda z: min(-value(start + scales * z), wall),
        np.zeros(len(start)),
        jac="3-point" if gradient is None else slope,
        method="BFGS" if len(start) <= 100 else "L-BFGS-B",
    )
    point = start + scales * result.x
    return point if value(point) >= value(start) else start


def _polish(
    value: LogDensity,
    gradient: Derivative | None,
    hessian: Derivative | None,
    point: Array,
    factor: Array,
) -> Mode:
    """Newton steps, each whitening the coordinates in which the next differences are taken."""
    for _ in range(40):
        fine, coarse = (_derivatives(value, gradient, point, factor, h) for h in (STEP, 2 * STEP))
        slope, bend = ((4 * a - b) / 3 for a, b in zip(fine, coarse, strict=True))
        if hessian is not None:
            bend = factor.T @ hessian(point) @ factor
        if not (np.isfinite(slope).all() and np.isfinite(bend).all()):
            raise NoMaximumError("the search ended at the edge of the support, or at infinity")
        curvatures, axes = np.linalg.eigh(-(bend + bend.T) / 2)
        if curvatures.min() <= 1e-11 * abs(curvatures).max():
            raise NoMaximumError("the point found is a minimum, a saddle or flat in some direction")
        whitener = axes / np.sqrt(curvatures)
        step, factor = whitener.T @ slope, factor @ whitener
        length = next(
            (t for t in 0.5 ** np.arange(30) if _no_worse(value, point, t * factor @ step)), 0.0
        )
        point = point + length * factor @ step
        if np.abs(step).max() < 1e-5 and np.abs(np.log(curvatures)).max() < 0.5:
            if np.abs(fine[1] - coarse[1]).max() > 0.1:
                break
            return Mode(point, value(point), factor)
    raise NoMaximumError(
        "the density has no quadratic peak (it is flat-topped, kinked or unbounded)"
    )


def _no_worse(value: LogDensity, point: Array, step: Array) -> bool:
    here = value(point)
    return value(point + step) >= here - 1e-12 * (1 + abs(here))


def _derivatives(
    value: LogDensity, gradient: Derivative | None, point: Array, factor: Array, h: float
) -> tuple[Array, Array]:
    """Central differences along the columns of `factor`."""
    moves = h * factor.T
    if gradient is not None:
        changes = np.array([gradient(point + move) - gradient(point - move) for move in moves])
        return factor.T @ gradient(point), changes @ factor / (2 * h)
    here = value(point)
    up, down = (np.array([value(point + side * move) for move in moves]) for side in (1, -1))
    own = up + down - 2 * here
    bend = np.diag(own)
    for i, j in zip(*np.triu_indices(len(point), 1), strict=True):
        both = value(point + moves[i] + moves[j]) + value(point - moves[i] - moves[j]) - 2 * here
        bend[i, j] = bend[j, i] = (both - own[i] - own[j]) / 2
    return (up - down) / (2 * h), bend / h**2
