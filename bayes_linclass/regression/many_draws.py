"""A posterior of too many coefficients for a covariance: draws alone, in single precision."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from bayes_linclass import _limits
from bayes_linclass.numerics.laws import Combinations, Drawn
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.layout import Layout
from bayes_linclass.regression.posterior import Mixture, OfDraws

DRAWS_AT_ONCE = 64


@dataclass(frozen=True, eq=False, repr=False)
class ManyDraws(OfDraws):
    kind: ClassVar[str] = "many_draws"
    has_gaussians: ClassVar[bool] = False

    layout: Layout
    theta: Array
    hyper: Array

    @property
    def draws(self) -> Array:  # type: ignore[override]
        return self.theta

    @cached_property
    def location(self) -> Array:
        return self.theta.mean(axis=0, dtype=np.float64)

    @property
    def mean(self) -> Array:
        return self.layout.columns.to_raw(self.location)

    @cached_property
    def sd(self) -> Array:
        return self.law().marginals(())[1]

    @property
    def gaussians(self) -> Mixture:
        raise self._no_covariance()

    @property
    def cov(self) -> Array:
        raise self._no_covariance()

    def law(self, sums: Combinations | None = None) -> Drawn:
        parts = np.array_split(self.theta, len(self.theta) // DRAWS_AT_ONCE + 1)
        raw = map(self.layout.columns.to_raw, parts)
        return Drawn(np.vstack([p.astype(np.float32) if sums is None else sums.of(p) for p in raw]))

    def _no_covariance(self) -> ValueError:
        return ValueError(
            f"Too many coefficients for a covariance: {len(self.mean):,}, and the limit is "
            f"{_limits.COEFFICIENTS:,}. Use the sds, or draws from to_arviz()."
        )
