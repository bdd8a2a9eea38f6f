"""With many rows the log likelihood is all but quadratic, so one expansion of it serves every h.

Its error is measured. If the true log likelihood less the quadratic has the sd s over the
posterior, then to first order no mean is off by more than s of its own sd.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.inference.conditional import Conditional, Node
from bayes_linclass.regression.inference.nested import Nested, integrate, peak
from bayes_linclass.regression.inference.newton import singular
from bayes_linclass.regression.model import Model, log_normal

# The draws at which the error is measured.
DRAWS = 200


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A log likelihood, around a `point`. `curvature` is minus its second derivatives."""

    point: Array
    value: float
    gradient: Array
    curvature: Array

    def log_likelihood(self, draws: Array) -> Array:
        offsets = draws - self.point
        return self.value + (offsets * (self.gradient - offsets @ self.curvature / 2)).sum(axis=-1)

    def given(
        self, model: Model, h: Array, start: Array | None, slack: float, with_gradient: bool
    ) -> Node:
        """The exact posterior at h, as a `Solver` gives it."""
        prior = model.coefficients_given(h)
        if (precision := model.columns.factorise(self.curvature + prior.curvature)) is None:
            raise singular()
        mean = self.point + precision.solve(self.gradient + prior.gradient(self.point))
        gaussian = GaussianPosterior(model.columns, mean, precision)
        value = self.log_likelihood(mean) + prior.log_kernel(mean) + prior.log_normaliser
        value += gaussian.log_volume + log_normal(h)
        gradient = model.gradient_in_h(h, gaussian) - h if with_gradient else np.empty(0)
        return Node(h, float(value), gradient, mean, True, 1, gaussian.bare())


@dataclass(frozen=True, eq=False)
class Expansion:
    """`nested` is the fit to the `quadratic`, and `error` is the s above."""

    quadratic: Quadratic
    nested: Nested
    error: float
    converged: bool


def expansion_of(conditional: Conditional) -> Expansion:
    """Around the mode of theta at the mode of h, which a first expansion finds."""
    model, title = conditional.model, "Expanding the likelihood"
    first = _around(conditional, conditional.by_laplace(model.start), is_shifted=False)
    near = peak(partial(first.given, model), model, title).centre
    mode = conditional.by_laplace(near.h, near.state)
    quadratic = _around(conditional, mode, is_shifted=True)
    nested = integrate(partial(quadratic.given, model), model, title, few=True)
    draws = model.columns.admissible(_draws(nested))
    misses = conditional.at(mode.h).log_likelihood(draws) - quadratic.log_likelihood(draws)
    return Expansion(quadratic, nested, float(misses.std()), mode.converged and nested.converged)


def _around(conditional: Conditional, mode: Node, is_shifted: bool) -> Quadratic:
    """If shifted, its gradient has the third derivatives' average over the posterior too."""
    objective, gaussian = conditional.at(mode.h), mode.gaussian
    point, prior = gaussian.location, objective.prior
    value = mode.log_density - log_normal(mode.h) - gaussian.log_volume
    value -= prior.log_kernel(point) + prior.log_normaliser
    gradient = (objective.skew(gaussian) / 2 if is_shifted else 0.0) - prior.gradient(point)
    return Quadratic(point, float(value), gradient, gaussian.precision.curvature - prior.curvature)


def _draws(nested: Nested) -> Array:
    rng, draws = np.random.default_rng(0), []
    for node, count in zip(nested.nodes, np.ceil(DRAWS * nested.weights), strict=True):
        normals = rng.standard_normal((int(count), len(node.state)))
        draws.append(node.gaussian.location + node.gaussian.precision.spread(normals))
    return np.vstack(draws)
