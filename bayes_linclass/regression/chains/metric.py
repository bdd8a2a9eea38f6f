"""The scales and the few directions in which the scores are not yet standard normal."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_linclass.numerics.rows import Array

# Up to this many scores, every direction is looked at. With more, this many of the widest are, and
# as many of the narrowest.
FEW_SCORES, DIRECTIONS = 200, 32
# A direction is left alone if its sd is within this ratio of 1.
NEAR_ONE = 1.15
# A score is slow if its sd exceeds its scale by this ratio. Hastening those may raise the sum that
# limits the step size by this factor.
SLOW, STIFFER = 1.2, 1.7


@dataclass(frozen=True, eq=False)
class Metric:
    """The scores' covariance: over `scales`, they have `sds` along `axes`, and elsewhere 1."""

    scales: Array
    axes: Array
    sds: Array

    @property
    def log_volume(self) -> float:
        return float(sum(np.log(each).sum(dtype=np.float64) for each in (self.scales, self.sds)))

    def spread(self, normals: Array) -> Array:
        return self.scales * self._stretched(normals, self.sds)

    def whiten(self, offsets: Array) -> Array:
        return self._stretched(offsets / self.scales, 1 / self.sds)

    def force(self, gradient: Array) -> Array:
        """The gradient in the whitened scores."""
        return self._stretched(self.scales * gradient, self.sds)

    def momentum(self, normals: Array) -> Array:
        """Like `velocity`, it is of the scores over their scales."""
        return self._stretched(normals, 1 / self.sds)

    def velocity(self, momentum: Array) -> Array:
        return self._stretched(momentum, self.sds**2)

    def _stretched(self, values: Array, by: Array) -> Array:
        return values + self.axes @ ((by - 1) * (self.axes.T @ values)) if len(by) else values


def diagonal_metric(scales: Array, dtype: Any) -> Metric:
    axes, sds = np.empty((len(scales), 0), dtype), np.empty((0, 1), dtype)
    return Metric(scales[:, None].astype(dtype), axes, sds)


def learned_metric(scores: Array, gradients: Array, rng: np.random.Generator) -> Metric:
    """From (D, N) draws. It balances their spread against that of the gradients, which gives a
    Gaussian's own covariance even from draws that have not mixed (Seyboldt et al., nutpie)."""
    scores, gradients = (each - each.mean(axis=1, keepdims=True) for each in (scores, gradients))
    squares = (np.einsum("dn,dn->d", each, each) + 1e-20 for each in (scores, gradients))
    scales = (next(squares) / next(squares))[:, None] ** 0.25
    metric = _with_axes(scales, scores / scales, gradients * scales, rng)
    return _hastened(metric, metric.whiten(scores), metric.force(gradients))


def _hastened(metric: Metric, scores: Array, gradients: Array) -> Metric:
    """A score that depends on very many others, as a scale does, is still both slow and stiff.

    The step size answers to the fourth powers of all stiffnesses. So where scores are many, the
    slowest few can have their own sd for a scale, and cost the others next to nothing.
    """
    sds, stiffness = (each.std(axis=1).clip(max=1e6) for each in (scores, gradients))
    slowness = np.sqrt(sds * stiffness)
    slow = slowness > SLOW
    for power in np.linspace(1, 0, 9):
        boosts = np.where(slow, slowness**power, 1.0)
        if ((boosts * stiffness) ** 4).sum() <= STIFFER * (stiffness**4).sum():
            break
    return replace(metric, scales=metric.scales * boosts[:, None].astype(metric.scales.dtype))


def _with_axes(scales: Array, scores: Array, gradients: Array, rng: np.random.Generator) -> Metric:
    (size, count), dtype = scores.shape, scores.dtype
    if size <= FEW_SCORES:
        basis = np.eye(size, dtype=dtype)
    else:
        basis = np.linalg.qr(np.hstack([_leading(each, rng) for each in (scores, gradients)]))[0]
        scores, gradients = basis.T @ scores, basis.T @ gradients
    # Among many scores, few draws are wide in some direction by chance.
    floor = (0.1 * size / count + 1e-4) * np.eye(len(scores))
    of_scores, of_gradients = (each @ each.T / count + floor for each in (scores, gradients))
    root = _power(of_gradients, 0.5)
    inverse = np.linalg.inv(root)
    variances, axes = np.linalg.eigh(inverse @ _power(root @ of_scores @ root, 0.5) @ inverse)
    sds = np.sqrt(np.maximum(variances, 1e-8))
    kept = np.abs(np.log(sds)) > np.log(NEAR_ONE)
    return Metric(scales, (basis @ axes[:, kept]).astype(dtype), sds[kept, None].astype(dtype))


def _leading(values: Array, rng: np.random.Generator) -> Array:
    """About the directions in which (D, N) values vary most."""
    found = values @ rng.standard_normal((values.shape[1], DIRECTIONS), values.dtype)
    for _ in range(2):
        found = values @ (values.T @ np.linalg.qr(found)[0])
    return found / np.linalg.norm(found, axis=0)


def _power(matrix: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-300) ** power @ vectors.T
