"""A Gaussian for theta at fixed hyperparameters, by Laplace's method (Bishop 4.5.1) or by EP."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.inference import ep
from bayes_linclass.regression.inference.heavy_tails import HeavyTailed
from bayes_linclass.regression.inference.kernel_sites import ByRows, Kernel
from bayes_linclass.regression.inference.newton import find_mode, newton, singular
from bayes_linclass.regression.inference.objective import GroupedObjective, Objective
from bayes_linclass.regression.likelihoods.base import BinaryLikelihood, Likelihood
from bayes_linclass.regression.model import Model, log_normal

# In sd, for a fit that stands alone and for one of many. The evidence errs by about its square.
EP_TOLERANCE, NESTED_EP_TOLERANCE = 1e-4, 0.02
NESTED_NEWTON_TOLERANCE = 1e-4
# Up to this many rows for each coefficient, a sweep of EP is quicker by way of the rows.
KERNEL_ROWS = 2


@dataclass(frozen=True, eq=False)
class Node:
    """`log_density` is that of the labels and h, and `gradient` is empty unless it was asked for.

    `state`, the mode or the sites, starts the fit at a nearby h.
    """

    h: Array
    log_density: float
    gradient: Array
    state: Array
    converged: bool
    n_iter: int
    # By way of the rows, forming the Gaussian is more work than the fit, and seldom needed.
    found: GaussianPosterior | Callable[[], GaussianPosterior]

    @cached_property
    def gaussian(self) -> GaussianPosterior:
        return self.found() if callable(self.found) else self.found


@dataclass(frozen=True, eq=False)
class Conditional:
    """A model with its rows, to be fitted at any h. `slack` loosens a fit's tolerance."""

    rows: RowSource
    likelihood: Likelihood
    model: Model
    max_iter: int

    @property
    def allows_ep(self) -> bool:
        two_classes = isinstance(self.likelihood, BinaryLikelihood)
        return two_classes and isinstance(self.rows, Rows) and not self.model.obstacle("ep")

    @cached_property
    def matrix(self) -> Any:
        return self.model.predictors.at(self.rows.in_memory("A group-level term"))

    def at(self, h: Array) -> Objective:
        parts = self.rows, self.model.predictors, self.likelihood, self.model.given(h)
        return GroupedObjective(*parts, self.matrix) if self.model.groups else Objective(*parts)

    def reweighted(self, weights: Array) -> "Conditional":
        """It shares what has been worked out of the levels' pattern."""
        rows = replace(self.rows.in_memory("A refit"), weights=weights)
        other = replace(self, rows=rows, max_iter=max(self.max_iter, ep.EP_SWEEPS))
        if self.model.groups:
            vars(other)["matrix"] = self.matrix.reweighted(weights)
        return other

    def by_laplace(
        self, h: Array, start: Array | None = None, slack: float = 0.0, with_gradient: bool = False
    ) -> Node:
        model, objective, gradient = self.model, self.at(h), np.empty(0)
        tolerance = NESTED_NEWTON_TOLERANCE if model.groups else None
        if start is None and model.groups is None:
            ascent = find_mode(objective, self.max_iter)
            start = ascent.point if model.has_heavy_tails else None
        else:
            start = objective.origin() if start is None else model.predictors.admissible(start)
        if start is not None:
            true = HeavyTailed(objective, model, h) if model.has_heavy_tails else objective
            ascent = newton(true, start, self.max_iter, tolerance)
        if ascent.precision is None:
            raise singular()
        gaussian = GaussianPosterior(model.predictors, ascent.point, ascent.precision)
        value = ascent.value + objective.prior.log_normaliser + gaussian.log_volume + log_normal(h)
        if with_gradient:
            # The mode moves with h, and the determinant with it.
            shift = gaussian.precision.solve(objective.skew(gaussian)) / 2
            gradient = model.gradient_in_h(h, gaussian, shift) - h
        ending = ascent.stop == "converged", ascent.n_iter, gaussian.bare()
        return Node(h, float(value), gradient, ascent.point, *ending)

    def by_ep(
        self,
        h: Array,
        start: Array | None = None,
        slack: float = 0.0,
        with_gradient: bool = False,
        sweeps: int = ep.EP_SWEEPS,
    ) -> Node:
        model, objective, gradient = self.model, self.at(h), np.empty(0)
        likelihood = ep.require_two_classes(self.likelihood)
        rows = self.rows.in_memory("Expectation propagation")
        times: Callable[[Array], Any] = partial(ep.ByCoefficients, objective)
        has_a_kernel = model.shares_one_scale and model.base.precision.kind == "diagonal"
        if by_rows := has_a_kernel and rows.n_rows <= KERNEL_ROWS * model.columns.size:
            times = partial(ByRows, self._kernel, self._kernel.at(h))
            start = np.zeros((2, rows.n_rows)) if start is None else start
        elif start is None:
            start = ep.laplace_sites(objective, self.by_laplace(h).state)
        sites = np.stack([np.maximum(start[0], 0.0), start[1]])
        tolerance = slack + (NESTED_EP_TOLERANCE if model.n_hyper else EP_TOLERANCE)
        found = ep.refined(rows, likelihood, times, sites, sweeps, tolerance)
        product = found.product
        if with_gradient:
            gradient = (
                product.gradient_in_h(h) if by_rows else model.gradient_in_h(h, product.gaussian)
            )
            gradient -= h
        gaussian = (
            partial(ep.times_sites, objective, found.sites) if by_rows else product.gaussian.bare()
        )
        value = found.heights.sum() + product.log_mass + log_normal(h)
        return Node(h, float(value), gradient, found.sites, found.converged, found.n_iter, gaussian)

    @cached_property
    def _kernel(self) -> Kernel:
        assert isinstance(self.rows, Rows)
        return Kernel(self.rows, self.model)
