"""A prior with heavy tails: steps to its mode, and a proposal that reaches as far as it does."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.blocked import Blocks
from bayes_linclass.regression.algebra.grouped import add_blocks
from bayes_linclass.regression.inference.objective import Evaluation, Objective
from bayes_linclass.regression.model import Model

# The stretch sets in at this many times the prior's scale, or the mode if that is larger.
KNEE = 3.0


@dataclass(frozen=True, eq=False)
class HeavyTailed:
    """The `objective` at h, under the model's true prior in the place of a Gaussian.

    Where that is not concave, a step takes the curvature of the Gaussian with the same gradient,
    which lies below the prior, so that the step is still uphill.
    """

    objective: Objective
    model: Model
    h: Array

    def __call__(self, theta: Array, with_precision: bool) -> Evaluation:
        model, count = self.model, self.model.columns.size
        touching = replace(self.objective, prior=model.given(self.h, theta))
        value, gradient, safe = touching(theta, with_precision)
        value += float(model.log_density(theta[-count:], model.hyper(self.h)))
        value -= float(model.coefficients_given(self.h, theta).log_kernel(theta[-count:]))
        value -= model.coefficients_given(self.h).log_normaliser
        if not with_precision:
            return Evaluation(value, gradient, None)
        true: Any = (
            safe._replace(rest=safe.rest.copy()) if isinstance(safe, Blocks) else safe.copy()
        )
        of_coefficients = getattr(true, "rest", true)[-count:, -count:]
        for term in model.scaled:
            slopes = touching.prior.gradient(theta)[-count:][model.places(term)]
            less = term.tail_weight(model.columns.n_sets) * slopes[:, :, None] * slopes[:, None]
            add_blocks(of_coefficients, model.places(term), -less)
        return Evaluation(value, gradient, (true, safe))

    def factorise(self, curvatures: tuple[Any, Any]) -> Any:
        return self.objective.factorise(curvatures[0]) or self.objective.factorise(curvatures[1])


def stretched(model: Model, mode: Array, coefficients: Array) -> Array:
    """Carries a Gaussian's (S, P) draws out along the heavy tails, and gives the log Jacobian.

    A slope becomes k sinh(u / k), in which a power-law tail falls exponentially. At the mode it
    stays as it was. Far beyond any mass it is held.
    """
    log_jacobian = np.zeros(len(coefficients))
    for term in (term for term in model.scaled if term.tail_weight(1)):
        places = model.places(term).ravel()
        knees = KNEE * np.maximum(model.units.sd, np.abs(mode))[places]
        slope = np.hypot(1, mode[places] / knees)
        moves = (coefficients[:, places] - mode[places]) / (knees * slope)
        angles = np.clip(np.arcsinh(mode[places] / knees) + moves, -60, 60)
        coefficients[:, places] = knees * np.sinh(angles)
        log_jacobian += np.log(np.cosh(angles) / slope).sum(axis=1)
    return log_jacobian
