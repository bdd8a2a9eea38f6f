"""The ridge: one scale for all of its columns, which is learned."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.terms.base import ScaledTerm, exponential_at


@dataclass(frozen=True, eq=False)
class Ridge(ScaledTerm):
    kind, phrase, dims = "ridge", "a ridge prior", {"prior_scale": "shared"}
    # A scale of about a quarter.
    start = np.array([-0.8])
    information = np.array([10.0])

    def hyper(self, h: Array) -> Array:
        return exponential_at(h)

    def scales(self, variables: Draws) -> Array:
        return variables["prior_scale"]

    def log_prior(self, variables: Draws) -> Draws:
        return {"prior_scale": -variables["prior_scale"]}

    def scales_with_gradient(self, logs: Array) -> tuple[Array, Callable[[Array], Array]]:
        return np.exp(logs), lambda gradient: gradient
