"""The posterior of the raw coefficients, from that of the coordinates in the rows' space."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_linclass import _limits
from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.laws import Combinations, Drawn, Law, Mixed
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.diagonal import class_root
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.posterior import Coefficients, Mixture
from bayes_linclass.regression.priors.independent import n_fixed
from bayes_linclass.wide.row_space import RowSpace

QUANTILE_DRAWS = 4_000


@dataclass(frozen=True, eq=False, repr=False)
class WidePosterior(Coefficients):
    """`inner` is the fit in the rows' space, whose draws count as one Gaussian with their moments.

    `variances` has a row for each of its Gaussians. It takes long to work out, and so is saved.
    """

    space: RowSpace
    inner: RegressionFit
    saved_variances: Array | None = None

    @property
    def mean(self) -> Array:
        return self.space.standardiser.folded(self.lifted(self.inner.posterior.location)).ravel()

    @cached_property
    def sd(self) -> Array:
        return self._mixed.marginals(())[1]

    @property
    def cov(self) -> Array:
        cure = "Use the sds, or draws from to_arviz()."
        _limits.require(len(self.sd), _limits.COEFFICIENTS, "coefficients for a covariance", cure)
        return self.covariance_of(np.arange(len(self.space.raw_sds)))

    def quantiles(self, probabilities: Sequence[float]) -> Array:
        if self.inner.posterior.draws is None:
            return self._mixed.marginals(probabilities)[2:]
        return self._of_draws(lambda draws: np.quantile(draws, probabilities, axis=1))

    def above_zero(self) -> Array:
        if self.inner.posterior.draws is None:
            return self._mixed.above_zero()
        return self._of_draws(lambda draws: (draws > 0).mean(axis=1)[None])[0]

    def law(self, sums: Combinations, columns: Array, places: Array) -> Law:
        """The sums are of any intercept or cutpoints and those columns' slopes, at `places`."""
        posterior = self.inner.posterior
        if posterior.draws is not None:
            rng, scales = np.random.default_rng(self.inner.seed), self.scales(posterior.hyper)
            return Drawn(sums.of(self.some_draws(posterior.draws, scales, columns, rng)))
        weights, means, _ = self._mixed
        variances = [
            sums.variances(self.covariance_of(columns, own)) for own in np.eye(len(weights))
        ]
        return Mixed(weights, sums.of(means[:, places]), np.array(variances))

    def _of_draws(self, figures: Callable[[Array], Array]) -> Array:
        """`figures` takes (coefficients, S) draws to (F, coefficients) values."""
        posterior, every = self.inner.posterior, np.arange(len(self.sd))
        (theta, hyper), found = posterior.representatives(QUANTILE_DRAWS, 0), []
        (fixed, inside), scales = self.parts(theta), self.scales(hyper)
        rng = np.random.default_rng(self.inner.seed)
        left = np.sqrt(np.maximum(1 - self._inside, 0.0))
        for own in inside.swapaxes(0, 1):
            for part, draws in self.space.by_columns(own.T):
                draws += left[part, None] * scales * rng.standard_normal(draws.shape)
                found.append(figures(draws * self.space.raw_sds[part, None]))
        ends = np.empty((len(found[0]), len(every)))
        is_slope = every % (len(every) // self.n_sets) >= fixed.shape[-1]
        ends[:, is_slope] = np.hstack(found)
        of_fixed = self.some_draws(theta, scales, every[:0], rng)
        ends[:, ~is_slope] = figures(of_fixed.T)
        return ends

    @property
    def n_sets(self) -> int:
        return int(self.inner.schema.n_sets)

    @property
    def between(self) -> Array:
        """A root of the prior correlation between the classes' slopes."""
        return class_root(self.n_sets)

    def scales(self, hyper: Array) -> Array:
        """The prior sd of any direction that the rows cannot see, which is the last one's."""
        model = self.inner.model
        if not model.scaled:
            return np.full(len(hyper), model.units.sd[-1])
        return model.units.sd[-1] * model.scaled[0].scales(model.variables(hyper))[:, 0]

    @cached_property
    def _gaussians(self) -> Mixture:
        return self.inner.posterior.gaussians

    @property
    def known_variances(self) -> Array | None:
        return vars(self).get("variances", self.saved_variances)

    @cached_property
    def variances(self) -> Array:
        if self.saved_variances is not None:
            return self.saved_variances
        found, (of_origin, outside) = [], self.space.of_some(np.arange(0))
        scales = self.scales(self._gaussians.at_nodes)
        for gaussian, variance in zip(self._gaussians.nodes, scales**2, strict=True):
            fixed, inside = self.parts(gaussian.precision.spread(np.eye(len(gaussian.location))))
            of_fixed = (self._joined(fixed, inside @ of_origin.T, np.arange(0)) ** 2).sum(axis=0)
            of_fixed = of_fixed.reshape(self.n_sets, -1) + variance * max(outside[0, 0], 0.0)
            slopes = np.array([self.space.squared_lengths(own.T) for own in inside.swapaxes(0, 1)])
            slopes += variance * np.maximum(1 - self._inside, 0.0)
            found.append(np.hstack([of_fixed, slopes * self.space.raw_sds**2]).ravel())
        return np.array(found)

    def parts(self, theta: Array) -> list[Array]:
        """By set of slopes: any intercept or cutpoints, and the coordinates."""
        by_set = theta.reshape(*theta.shape[:-1], self.n_sets, -1)
        return np.split(by_set, [n_fixed(self.inner.schema)], axis=-1)

    def lifted(self, theta: Array, normals: Array | None = None) -> Array:
        """(..., sets, entries) raw coefficients, with the slopes of any reference levels last.

        Outside the rows' space they are the (..., sets, D) `normals`, or 0.
        """
        (fixed, inside), space = self.parts(theta), self.space
        if normals is None:
            slopes = space.into_columns(inside)
        else:
            slopes = space.into_columns(inside - space.coordinates(normals))
            slopes += normals
        slopes *= space.units
        return self._with_fixed(fixed, -(slopes @ space.standardiser.centre)[..., None], slopes)

    def draws(self, theta: Array, scales: Array, rng: np.random.Generator) -> Draws:
        """Of every raw coefficient."""
        size, shape, by = len(theta), (self.n_sets, len(self.space.sds)), self.space.standardiser
        found = np.empty((size, self.n_sets, n_fixed(self.inner.schema) + shape[1]))
        step = 2 * max(2**22 // found[0].size, 1)
        for part in (slice(first, first + step) for first in range(0, size, step)):
            normals = self.between @ rng.standard_normal((len(found[part]), *shape))
            normals *= scales[part, None, None]
            found[part] = self.lifted(theta[part], normals)
        omitted = (
            {"reference_effect": found[..., -by.n_omitted :].reshape(size, -1)}
            if by.n_omitted
            else {}
        )
        return {"w": by.folded(found).reshape(size, -1)} | omitted

    def some_draws(
        self, theta: Array, scales: Array, columns: Array, rng: np.random.Generator
    ) -> Array:
        """Of any intercept or cutpoints, and the slopes of those columns."""
        (fixed, inside), (loadings, outside) = self.parts(theta), self.space.of_some(columns)
        values, axes = np.linalg.eigh(outside)
        normals = self.between @ rng.standard_normal((len(theta), self.n_sets, len(values)))
        beyond = scales[:, None, None] * normals @ (axes * np.sqrt(np.maximum(values, 0.0))).T
        return self._joined(fixed, inside @ loadings.T + beyond, columns)

    def covariance_of(self, columns: Array, weights: Array | None = None) -> Array:
        """Among the same, with those weights on the Gaussians, or their own."""
        mixture, count = self._gaussians, n_fixed(self.inner.schema)
        weights = mixture.weights if weights is None else weights
        (loadings, outside), total = self.space.of_some(columns), 0.0
        mean = weights @ [n.location for n in mixture.nodes]
        variance = weights @ self.scales(mixture.at_nodes) ** 2
        for k in np.flatnonzero(weights).tolist():
            node = mixture.nodes[k]
            moves = np.vstack([node.precision.spread(np.eye(len(mean))), node.location - mean])
            fixed, inside = self.parts(moves)
            raw = self._joined(fixed, inside @ loadings.T, columns)
            total = total + weights[k] * (raw.T @ raw)
        places = np.append(np.zeros(count, dtype=np.intp), 1 + np.arange(len(columns)))
        units = np.append(np.full(count, self._sign), self.space.raw_sds[columns])
        beyond = variance * outside[np.ix_(places, places)] * units * units[:, None]
        return total + np.kron(self.between @ self.between.T, beyond)

    @property
    def _sign(self) -> float:
        """With which the slopes' sum at a row of zeros enters the intercept, or the cutpoints."""
        return -1.0 if self.inner.schema.order else 1.0

    def _joined(self, fixed: Array, values: Array, columns: Array) -> Array:
        """From the scaled slopes' products with what `of_some` describes."""
        raw = self._with_fixed(
            fixed, values[..., :1], values[..., 1:] * self.space.raw_sds[columns]
        )
        return raw.reshape(len(raw), -1)

    def _with_fixed(self, fixed: Array, at_zero: Array, slopes: Array) -> Array:
        return np.concatenate([fixed + self._sign * at_zero, slopes], axis=-1)

    @cached_property
    def _inside(self) -> Array:
        """The share of each column's direction that lies in the rows' space."""
        return self.space.squared_lengths(None)

    @cached_property
    def _mixed(self) -> Mixed:
        locations = np.array([node.location for node in self._gaussians.nodes])
        means = self.space.standardiser.folded(self.lifted(locations)).reshape(len(locations), -1)
        return Mixed(self._gaussians.weights, means, self.variances)
