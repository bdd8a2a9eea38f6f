"""The two forms in which a method hands over its posterior: a mixture of Gaussians, and draws."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from bayes_linclass.numerics.draws import by_quantiles
from bayes_linclass.numerics.laws import Combinations, Drawn, Law, Mixed
from bayes_linclass.numerics.mixtures import of_mixture
from bayes_linclass.numerics.rows import Array, spread_positions
from bayes_linclass.regression.algebra.dense import of_covariance
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.algebra.layout import Layout
from bayes_linclass.regression.averaging.few_draws import FewDraws
from bayes_linclass.regression.inference.nested import Nested
from bayes_linclass.regression.model import Model

HYPER_DRAWS = 4_096
# Effects whose marginals are worked out at once.
AT_ONCE = 4_096


class Coefficients(ABC):
    """A posterior's `mean`, `cov` and `sd` of the raw coefficients, in the order of `summary()`."""

    @property
    @abstractmethod
    def mean(self) -> Array: ...

    @property
    @abstractmethod
    def sd(self) -> Array: ...

    @property
    @abstractmethod
    def cov(self) -> Array: ...

    @abstractmethod
    def quantiles(self, probabilities: Sequence[float]) -> Array: ...

    def of_coefficients(self, probabilities: Sequence[float]) -> Array:
        """Marginals, which have the mean, the sd and then each quantile on their first axis."""
        ends = self.quantiles(probabilities) if len(probabilities) else np.empty(0)
        return np.array([self.mean, self.sd, *ends])

    def __repr__(self) -> str:
        return f"Posterior(mean={self.mean!r}, sd={self.sd!r})"


class Posterior(Coefficients):
    """Of theta and the hyperparameters, of which `hyper` has equally weighted draws."""

    kind: ClassVar[str]
    layout: Layout
    hyper: Array
    # Of the standardised coefficients, if it is held as draws.
    draws: Array | None
    has_gaussians: ClassVar[bool] = True

    @property
    @abstractmethod
    def location(self) -> Array:
        """The mean of theta."""

    @property
    @abstractmethod
    def gaussians(self) -> "Mixture":
        """Itself; or of draws, one Gaussian with the coefficients' moments."""

    @property
    def weighted_hyper(self) -> tuple[Array, Array]:
        return self.hyper, np.full(len(self.hyper), 1 / len(self.hyper))

    @abstractmethod
    def law(self, sums: Combinations | None = None) -> Law:
        """Of those sums of the raw coefficients, or of each coefficient."""

    @abstractmethod
    def of_effects(self, f: int, probabilities: Sequence[float]) -> Array: ...

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Theta and the hyperparameters."""

    @abstractmethod
    def representatives(self, size: int, seed: int) -> tuple[Array, Array]:
        """Up to `size` draws for averaging over, the same at every call."""

    def quantiles(self, probabilities: Sequence[float]) -> Array:
        return self.law().marginals(probabilities)[2:]


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Posterior):
    """Node k has the hyperparameters `at_nodes[k]`. `owners` has the node of each of `hyper`."""

    kind: ClassVar[str] = "mixture"
    draws = None

    layout: Layout
    weights: Array
    nodes: Sequence[GaussianPosterior]
    at_nodes: Array
    hyper: Array
    owners: Array

    @cached_property
    def location(self) -> Array:
        return self.weights @ [node.location for node in self.nodes]

    @property
    def gaussians(self) -> "Mixture":
        return self

    @property
    def weighted_hyper(self) -> tuple[Array, Array]:
        return self.at_nodes, self.weights

    @property
    def mean(self) -> Array:
        return self.layout.columns.to_raw(self.location[self.layout.n_effects :])

    @property
    def sd(self) -> Array:
        return self.law().marginals(())[1]

    @property
    def cov(self) -> Array:
        apart = np.array([each.mean for each in self._coefficients]) - self.mean
        within = sum(w * each.cov for w, each in zip(self.weights, self._coefficients, strict=True))
        return within + apart.T * self.weights @ apart

    def law(self, sums: Combinations | None = None) -> Law:
        means = np.array([each.mean for each in self._coefficients])
        if sums is None:
            return Mixed(self.weights, means, np.array([each.sd**2 for each in self._coefficients]))
        variances = np.array([sums.variances(each.cov) for each in self._coefficients])
        return Mixed(self.weights, sums.of(means), variances)

    def of_effects(self, f: int, probabilities: Sequence[float]) -> Array:
        layout = self.layout
        to_raw = np.kron(np.eye(layout.n_sets), layout.factors[f].to_raw)
        effects = np.array([node.location[layout.spans[f]] for node in self.nodes])
        means = (effects.reshape(-1, len(to_raw)) @ to_raw.T).reshape(effects.shape)
        blocks = (node.precision.level_covariance(layout, f) for node in self.nodes)
        variances = np.array([((to_raw @ block) * to_raw).sum(axis=2).ravel() for block in blocks])

        def marginals(part: slice) -> Array:
            return of_mixture(self.weights, means[:, part], variances[:, part], probabilities)

        return _in_parts(marginals, means.shape[1])

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return self._drawn(size, rng, [1])

    def representatives(self, size: int, seed: int) -> tuple[Array, Array]:
        return self._drawn(size // 2, np.random.default_rng(seed), [1, -1])

    def _drawn(self, size: int, rng: np.random.Generator, signs: list[int]) -> tuple[Array, Array]:
        """Each draw's offset from its node's mean is used once with each of the signs."""
        count, chosen = len(self.owners), np.zeros(size, np.intp)
        if count > 1:
            chosen = rng.choice(count, size, replace=size > count)
        normals, owners = rng.standard_normal((size, self.layout.size)), self.owners[chosen]
        theta = np.empty((len(signs), *normals.shape))
        for k in np.unique(owners):
            offsets = self.nodes[k].precision.spread(normals[owners == k])
            for part, sign in zip(theta, signs, strict=True):
                part[owners == k] = self.nodes[k].location + sign * offsets
        return theta.reshape(-1, self.layout.size), self.hyper[np.tile(chosen, len(signs))]

    @cached_property
    def _coefficients(self) -> Sequence[GaussianPosterior]:
        columns, count = self.layout.columns, self.layout.n_coefficients
        if not self.layout.factors:
            return self.nodes
        return [
            GaussianPosterior(columns, node.location[-count:], node.precision.last(count))
            for node in self.nodes
        ]


def one_gaussian(gaussian: GaussianPosterior, hyper: Array | None = None) -> Mixture:
    hyper, layout = np.empty((1, 0)) if hyper is None else hyper, Layout(gaussian.predictors)
    return Mixture(layout, np.ones(1), [gaussian], hyper, hyper, np.zeros(1, np.intp))


def mixture_of(nested: Nested, model: Model) -> Mixture:
    if not model.n_hyper:
        return one_gaussian(nested.centre.gaussian)
    h, owners = nested.smoothed(HYPER_DRAWS)
    nodes, at_nodes = [node.gaussian for node in nested.nodes], model.hyper(nested.points)
    # Sds that are reported are smoothed. A wide fit draws from its prior at the scale of each draw,
    # which must then be its node's.
    hyper = model.hyper(h) if model.n_variation else at_nodes[owners]
    return Mixture(model.layout, nested.weights, nodes, at_nodes, hyper, owners)


class OfDraws(Posterior):
    """A posterior that is held as equally weighted draws of `theta`."""

    theta: Array

    def of_effects(self, f: int, probabilities: Sequence[float]) -> Array:
        factor = self.layout.factors[f]
        by_level = self.theta[:, self.layout.spans[f]].T.reshape(-1, factor.width, len(self.theta))

        def marginals(part: slice) -> Array:
            raw = (factor.to_raw @ by_level[part]).reshape(-1, len(self.theta)).T
            return Drawn(raw).marginals(probabilities)

        return _in_parts(marginals, len(by_level))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        chosen = rng.choice(len(self.theta), size, replace=size > len(self.theta))
        return self.theta[chosen], self.hyper[chosen]

    def representatives(self, size: int, seed: int) -> tuple[Array, Array]:
        held = len(self.theta)
        chosen = slice(held) if size >= held else spread_positions(held, size)
        return self.theta[chosen], self.hyper[chosen]


@dataclass(frozen=True, eq=False, repr=False)
class Sample(OfDraws):
    """`moments` are the coefficients'. If `robust`, `mean` and `sd` come from quantiles.

    With very many levels, all of `theta` is kept for only the first of the draws.
    """

    kind: ClassVar[str] = "draws"

    layout: Layout
    moments: GaussianPosterior
    draws: Array
    theta: Array
    hyper: Array
    robust: bool

    @property
    def location(self) -> Array:
        effects = self.theta[:, : self.layout.n_effects].mean(axis=0)
        return np.append(effects, self.moments.location)

    @property
    def gaussians(self) -> Mixture:
        # The scales' squares are what adds up.
        return one_gaussian(self.moments, np.sqrt(np.mean(self.hyper**2, axis=0, keepdims=True)))

    @property
    def mean(self) -> Array:
        return self.moments.mean

    @property
    def sd(self) -> Array:
        return by_quantiles(self.law().values)[1] if self.robust else self.moments.sd

    @property
    def cov(self) -> Array:
        return self.moments.cov

    @cached_property
    def few(self) -> FewDraws:
        return FewDraws(self.moments, self.draws)

    def law(self, sums: Combinations | None = None) -> Drawn:
        raw = self.layout.columns.to_raw(self.draws)
        return Drawn(raw if sums is None else sums.of(raw))


def sample_of(model: Model, draws: Array, hyper: Array, theta: Array) -> Sample:
    """From equally weighted draws, with their own moments."""
    columns, location, tamed = model.columns, draws.mean(axis=0), draws
    if model.lacks_moments:
        location = columns.from_raw(np.median(columns.to_raw(draws), axis=0))
        tamed = np.clip(draws, *np.quantile(draws, [0.025, 0.975], axis=0))
    covariance = np.atleast_2d(np.cov(tamed.T, ddof=0))
    # Untrustworthy weights may rest on fewer draws than there are coefficients.
    covariance += np.diag(1e-12 * covariance.diagonal() + 1e-300)
    moments = GaussianPosterior(columns, location, of_covariance(covariance))
    return Sample(model.layout, moments, draws, theta, hyper, model.lacks_moments)


def _in_parts(work: Callable[[slice], Array], size: int) -> Array:
    return np.hstack([work(slice(first, first + AT_ONCE)) for first in range(0, size, AT_ONCE)])
