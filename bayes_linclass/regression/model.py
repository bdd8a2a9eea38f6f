"""A regression's prior: a Gaussian for the coefficients, and terms that have hyperparameters.

Theta holds any level effects and then the coefficients. It is Gaussian given the terms' variables.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_linclass import _limits
from bayes_linclass._dialect import option
from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.laws import Combinations
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.algebra.diagonal import DiagonalPrecision, class_unmixing
from bayes_linclass.regression.algebra.gaussian import Gaussian
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.algebra.grouped import GroupedColumns, GroupedGaussian, predictors_of
from bayes_linclass.regression.algebra.layout import Layout
from bayes_linclass.regression.terms.base import ScaledTerm, Term
from bayes_linclass.regression.terms.groups import Groups
from bayes_linclass.regression.terms.smooths import Smooths

STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Model:
    """`base` is the coefficients' prior where every scale is 1. h runs term by term.

    Under `base`, a scaled term's slopes are independent of all other coefficients. Any smooths are
    the first of those terms.
    """

    columns: Columns
    base: Gaussian
    scaled: tuple[ScaledTerm, ...] = ()
    groups: Groups | None = None

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.scaled if self.groups is None else (self.groups, *self.scaled)

    @property
    def smooths(self) -> Smooths | None:
        return next((term for term in self.scaled if isinstance(term, Smooths)), None)

    @property
    def n_variation(self) -> int:
        """How many of the hyperparameters are reported: the groups', then the smooths' sds."""
        return self.layout.n_variation + (0 if self.smooths is None else len(self.smooths.start))

    @cached_property
    def plain_places(self) -> Array | slice:
        """Of the raw coefficients, those that are no smooth's."""
        if self.smooths is None:
            return slice(None)
        return np.delete(np.arange(self.n_raw), self.at_knots.places)

    @cached_property
    def at_knots(self) -> Combinations:
        """Each smooth's departure from its straight line at its knots, class by class."""
        assert self.smooths is not None
        n_sets, own = self.columns.n_sets, self.columns.n_fixed + self.smooths.columns
        places = own + np.arange(0, self.n_raw, self.n_raw // n_sets)[:, None]
        factors = np.kron(np.eye(n_sets), self.smooths.at_knots)
        return Combinations(places.ravel(), factors, np.zeros(len(factors)))

    def leading(self, raw: Array, hyper: Array) -> Array:
        """From draws of the raw coefficients, what is reported and checked of the population.

        A smooth's coefficients mean nothing alone, so its values at the knots take their place.
        """
        parts = [raw[:, self.plain_places], hyper[:, : self.n_variation]]
        return np.hstack(parts if self.smooths is None else [*parts, self.at_knots.of(raw)])

    @cached_property
    def n_leading(self) -> int:
        return self.leading(np.empty((0, self.n_raw)), np.empty((0, self.n_hyper))).shape[1]

    @property
    def n_raw(self) -> int:
        """The coefficients, once those of reference levels are folded into the others."""
        return self.columns.size - self.columns.n_sets * self.columns.standardiser.n_omitted

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.columns) if self.groups is None else self.groups.layout

    @cached_property
    def predictors(self) -> Columns | GroupedColumns:
        return predictors_of(self.layout)

    @cached_property
    def start(self) -> Array:
        return np.concatenate([np.empty(0), *(term.start for term in self.terms)])

    @property
    def n_hyper(self) -> int:
        return len(self.start)

    @property
    def has_heavy_tails(self) -> bool:
        return any(term.tail_weight(1) for term in self.scaled)

    @property
    def lacks_moments(self) -> bool:
        return any(term.lacks_moments for term in self.scaled)

    @cached_property
    def shares_one_scale(self) -> bool:
        """Whether h is just one scale of some columns, which makes some of the algebra cheaper."""
        if self.groups is not None or (len(self.scaled), self.n_hyper) != (1, 1):
            return False
        return self.scaled[0].scales(self.variables(self.hyper(self.start))).size == 1

    @property
    def is_large(self) -> bool:
        """Whether its coefficients are too many for a covariance."""
        return self.n_raw > _limits.COEFFICIENTS

    def obstacle(self, method: str) -> str | None:
        if self.is_large and method != "chains":
            return (
                f"{option('method', method)} needs a matrix with an entry for every pair of rows "
                f"or of coefficients, and there are over {_limits.COEFFICIENTS:,} of each. Use "
                f"{option('method', 'chains')}."
            )
        return next(filter(None, (term.obstacle(method) for term in self.terms)), None)

    def widened(self, scale: float) -> "Model":
        """With every prior sd multiplied by it. Of groups and smooths, that is their sds' prior."""
        groups = self.groups and replace(self.groups, sd_means=scale * self.groups.sd_means)
        scaled = self.scaled
        if (smooths := self.smooths) is not None:
            scaled = replace(smooths, sd_means=scale * smooths.sd_means), *scaled[1:]
        return replace(self.with_wider_base(scale), scaled=scaled, groups=groups)

    def with_wider_base(self, scale: float) -> "Model":
        """With the prior sds of the plain coefficients alone multiplied by it."""
        if self.smooths is None:
            return replace(self, base=self.base.widened(scale))
        scales = np.full(self.columns.size, float(scale))
        scales[self.places(self.smooths)] = 1.0
        return replace(self, base=self.base.widened(scales))

    def hyper(self, h: Array) -> Array:
        of_groups = [] if self.groups is None else [self.groups.hyper(h)]
        of_columns = [term.hyper(own) for term, own in self.by_scaled_term(h)]
        return np.concatenate([h[..., :0], *of_groups, *of_columns], axis=-1)

    def by_scaled_term(self, values: Array) -> Iterator[tuple[ScaledTerm, Array]]:
        """Each with its part of h, or of the hyperparameters."""
        first = self.layout.n_variation
        for term in self.scaled:
            yield term, values[..., first : (first := first + len(term.start))]

    def by_piece(self) -> Iterator[tuple[ScaledTerm, Array]]:
        """Each piece of a scaled term, with its places in h."""
        first = self.layout.n_variation
        for piece in (piece for term in self.scaled for piece in term.pieces):
            yield piece, np.arange(first, first := first + len(piece.start))

    def places(self, term: ScaledTerm) -> Array:
        """The (columns, sets) positions of its slopes among the coefficients."""
        columns = self.columns
        starts = np.arange(0, columns.size, columns.size // columns.n_sets)
        return columns.n_fixed + term.columns[:, None] + starts

    @cached_property
    def units(self) -> DiagonalPrecision:
        """The base's sds, which are all that it says of a scaled term's slopes."""
        n_sets = self.columns.n_sets
        return DiagonalPrecision(self.base.precision.sd[: self.columns.size // n_sets], n_sets)

    def by_column(self, values: Array) -> Array:
        """From a value for each coefficient, the (..., sets, columns) ones of the slopes."""
        by_set = values.reshape(*values.shape[:-1], self.columns.n_sets, -1)
        return by_set[..., self.columns.n_fixed :]

    def squares(self, theta: Array) -> Array:
        """Of each column's slopes, in units of the base's sds and summed over the classes."""
        white = self.by_column(self.units.whiten(theta[..., -self.columns.size :]))
        return np.einsum("...sc,...sc->...c", white, white)

    def variables(
        self, hyper: Array, theta: Array | None = None, rng: np.random.Generator | None = None
    ) -> Draws:
        """The scaled terms' own: given theta, or else as the prior has them."""
        found, n_sets = dict[str, Array](), 0 if theta is None else self.columns.n_sets
        for term, own in self.by_scaled_term(hyper):
            squares = np.broadcast_to(0.0, (*hyper.shape[:-1], len(term.columns)))
            if theta is not None and term.tail_weight(n_sets):
                squares = self.squares(theta)[..., term.columns]
            found |= term.variables(own, squares, n_sets, rng)
        return found

    def scales(self, variables: Draws) -> Array:
        """The multiple of the base's sd, for each coefficient."""
        parts = [term.scales(variables) for term in self.scaled]
        scales = np.ones((*np.broadcast_shapes(*(p.shape[:-1] for p in parts)), self.columns.size))
        for term, own in zip(self.scaled, parts, strict=True):
            scales[..., self.places(term)] = own[..., None]
        return scales

    def coefficients_given(self, h: Array, theta: Array | None = None) -> Gaussian:
        """Their prior. Where that has heavy tails, the Gaussian with its gradient at theta."""
        if not self.scaled:
            return self.base
        return self.base.widened(self.scales(self.variables(self.hyper(h), theta)))

    def given(self, h: Array, theta: Array | None = None) -> Gaussian | GroupedGaussian:
        """The same for all of theta."""
        prior = self.coefficients_given(h, theta)
        if self.groups is None:
            return prior
        return GroupedGaussian(self.layout, prior, self.groups.levels(h))

    def log_density(self, coefficients: Array, hyper: Array) -> Array:
        """Of the coefficients alone, along the last axis."""
        if not self.scaled:
            return self.base.log_normaliser + self.base.log_kernel(coefficients)
        squares, is_unscaled = self.squares(coefficients), np.ones(self.columns.size)
        total = np.array(self.base.log_normaliser)
        for term, own in self.by_scaled_term(hyper):
            of_term = squares.take(term.columns, -1)
            total = total + term.log_density(own, of_term, self.columns.n_sets)
            is_unscaled[self.places(term)] = 0.0
        return total + self.base.log_kernel(coefficients * is_unscaled)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Theta and the hyperparameters."""
        h = rng.standard_normal((size, self.n_hyper))
        effects = [] if self.groups is None else self.groups.draw(h, rng)
        coefficients, hyper = self.base.draw(size, rng), self.hyper(h)
        coefficients *= self.scales(self.variables(hyper, None, rng))
        return np.hstack([*effects, coefficients]), hyper

    def varying_blocks(self, h: Array) -> Iterator[tuple[Array, Array]]:
        """What (S, H) values change of the rest's prior precision, as `add_blocks` takes it."""
        layout, unmixing = self.layout, class_unmixing(self.columns.n_sets)
        if self.groups is not None:
            levels = self.groups.levels(h)
            yield from ((layout.in_the_rest(f), levels[f][0][:, None]) for f in layout.order[1:])
        for term in (term for term in self.scaled if len(term.start)):
            places = self.places(term)
            sds = term.scales(self.variables(self.hyper(h))) * self.units.sds[places[:, 0]]
            blocks = unmixing.T @ unmixing / sds[..., None, None] ** 2
            yield layout.n_effects - layout.n_own + places, blocks

    def gradient_in_h(
        self, h: Array, gaussian: GaussianPosterior, shift: Array | float = 0.0
    ) -> Array:
        """Of the log evidence given h: the expected gradient of theta's log prior.

        `shift` is from the Gaussian's centre to the posterior's mean, where those differ.
        """
        around = h + STEP * np.vstack([np.eye(len(h)), -np.eye(len(h))])
        location, count, expected = gaussian.location, self.columns.size, np.zeros(len(around))
        moved, whiten = location + 2 * shift, self.units.whiten
        if self.groups is not None:
            expected += self.groups.expected_log_density(
                around, location, moved, gaussian.precision
            )
        if len(h) > self.layout.n_variation:
            variances = gaussian.precision.last(count).transformed(whiten).sd ** 2
            products = whiten(location[-count:]) * whiten(moved[-count:]) + variances
            squares = self.by_column(products).sum(axis=0)
            for term, own in self.by_scaled_term(self.hyper(around)):
                expected += term.log_density(own, squares[term.columns], self.columns.n_sets)
        return (expected[: len(h)] - expected[len(h) :]) / (2 * STEP)


def log_normal(scores: Array) -> Array:
    """The standard normal's log density along the last axis, which is h's prior."""
    return -(scores**2 + np.log(2 * np.pi)).sum(axis=-1) / 2
