"""Smooths: each departs from a straight line by Gaussian coefficients with a learned sd."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.terms.base import ScaledTerm, exponential_at


@dataclass(frozen=True, eq=False)
class Smooths(ScaledTerm):
    """`owners` has each column's smooth, and `sd_means` the mean of each one's exponential prior.

    `at_knots` times the columns' coefficients gives every departure at each of its knots.
    """

    owners: Array
    sd_means: Array
    at_knots: Array

    kind, phrase, dims = "smooths", "smooths", {"smooth_sd": "smooth"}

    @property
    def lengths(self) -> list[int]:
        return [len(self.sd_means)]

    @property
    def start(self) -> Array:
        """Sds near 0.4, unless the prior holds them below it."""
        return ndtri(-np.expm1(-0.4 / np.maximum(self.sd_means, 1.0)))

    def hyper(self, h: Array) -> Array:
        return self.sd_means * exponential_at(h)

    def scales(self, variables: Draws) -> Array:
        return variables["smooth_sd"][..., self._scale_of]

    def log_prior(self, variables: Draws) -> Draws:
        return {"smooth_sd": -variables["smooth_sd"] / self.sd_means - np.log(self.sd_means)}

    @property
    def pieces(self) -> list[Self]:
        return [
            replace(self, columns=self.columns[self.owners == j], sd_means=self.sd_means[[j]])
            for j in range(len(self.sd_means))
        ]

    def scales_with_gradient(self, logs: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Of one of its pieces."""
        return np.exp(logs), lambda gradient: gradient

    @property
    def constants(self) -> dict[str, Array]:
        return {"smooth_sd_mean": self.sd_means, "smooth_of": self._scale_of}

    @property
    def _scale_of(self) -> Array:
        """One smooth alone is a single shared scale, which has quicker algebra."""
        return self.owners if len(self.sd_means) > 1 else np.zeros(1, np.int64)
