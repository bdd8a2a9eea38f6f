"""A regression with more columns than rows: a fit in the rows' space, seen from the columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_linclass import _limits
from bayes_linclass._progress import progress_bar
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.fits.base import Discriminants
from bayes_linclass.fits.bayesian import AVERAGING_DRAWS, BayesianFit
from bayes_linclass.numerics.draws import DRAW_CELLS, AtDraws, Draws, number_of, room_for, taken
from bayes_linclass.numerics.laws import Combinations, Law
from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.regression import names
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.inference.laplace_error import LaplaceError
from bayes_linclass.regression.parts import against_baseline
from bayes_linclass.regression.priors.independent import n_fixed
from bayes_linclass.twins.twin import Twin
from bayes_linclass.wide.posterior import WidePosterior
from bayes_linclass.wide.predictive import WidePredictive
from bayes_linclass.wide.reduction import on_the_columns, reduced_design
from bayes_linclass.wide.row_space import RowSpace

# With more coefficients than a covariance is allowed, a check covers the slopes of so many columns.
CHECKED_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class WideFit(RegressionFit):
    """Its `model` is on the user's columns, and its other fields are the inner fit's.

    `checked`, if given, are the only columns whose slopes it speaks of, and its draws then hold the
    inner fit's too.
    """

    wide: WidePosterior = field(kw_only=True)
    checked: Array | None = None

    holds_rows = True

    @cached_property
    def inner(self) -> RegressionFit:
        return replace(self.wide.inner, seed=self.seed)

    def reduced(self, design: Design) -> Design:
        return reduced_design(design, self.wide.space)

    def around(self, inner: RegressionFit) -> RegressionFit:
        known = self.wide.known_variances if inner.posterior is self.posterior else None
        return replace(wide_fit(self.schema, self.wide.space, inner, known), checked=self.checked)

    def with_error(self, design: Design) -> RegressionFit:
        return self.around(self.inner.with_error(self.reduced(design)))

    @property
    def coefficients(self) -> WidePosterior:
        return self.wide

    @property
    def coefficient_error(self) -> LaplaceError | None:
        """The fit's own band rests on the directions, which are stricter."""
        if (error := self.error) is None:
            return None
        shift = self.wide.space.standardiser.folded(self.wide.lifted(error.shift)).ravel()
        sd_error = np.full(len(shift), error.sd_error.max())
        return LaplaceError(shift, np.abs(shift) / self.wide.sd, sd_error, error.gap_error)

    @property
    def discriminants(self) -> Discriminants:
        columns = self.model.columns
        return against_baseline(
            self.schema, self.likelihood, columns, columns.from_raw(self.wide.mean)
        )

    def for_a_check(self) -> Self:
        if len(self.schema.coefficient_names) <= _limits.COEFFICIENTS:
            return self
        count = max(CHECKED_COLUMNS // self.schema.n_sets, 10)
        return replace(self, checked=np.sort(self.strongest_columns(count)))

    def checked_like(self, other: BayesianFit) -> Self:
        return replace(self, checked=other.checked) if isinstance(other, WideFit) else self

    @property
    def whole(self) -> Self:
        return replace(self, checked=None)

    @property
    def unchecked(self) -> int:
        return len(self.schema.coefficient_names) - self.n_coefficients

    @property
    def n_coefficients(self) -> int:
        return len(self._places)

    @cached_property
    def dims(self) -> dict[str, tuple[str, ...]]:
        if self.checked is None:
            return names.dims_of(self.model)
        return self.inner.dims | {"row_space": ("direction",)}

    @cached_property
    def coords(self) -> dict[str, list[str]]:
        if self.checked is None:
            return names.coords_of(self.schema, self.model)
        every = self.schema.coefficient_names
        own = {"coefficient": [every[j] for j in self._places], "direction": self.inner.names}
        return self.inner.coords | own

    @cached_property
    def names(self) -> list[str]:
        return self.coords["coefficient"]

    @property
    def n_leading(self) -> int:
        return self.n_coefficients

    def leading(self, probabilities: tuple[float, ...]) -> tuple[list[str], Array]:
        return self.names, self.marginals(probabilities)

    def marginals(self, probabilities: tuple[float, ...]) -> Array:
        return self.wide.of_coefficients(probabilities)[:, self._places]

    def law(self, sums: Combinations) -> Law:
        places, count = self._places[sums.places], n_fixed(self.schema)
        columns = np.unique(places % (count + len(self.wide.space.raw_sds))) - count
        few = replace(self, checked=columns[columns >= 0])
        own = sums._replace(places=np.searchsorted(few._places, places))
        return self.wide.law(own, few._columns, few._places)

    def law_of_coefficients(self, sums: Combinations) -> Law:
        return self.whole.law(sums)

    def above_zero(self) -> Array:
        return self.wide.above_zero()[self._places]

    def correlation(self) -> Array:
        covariance = self.wide.covariance_of(self._columns)
        return covariance / np.outer(sd := np.sqrt(covariance.diagonal()), sd)

    def lifted(self, inner: Draws, rng: np.random.Generator) -> Draws:
        """The inner fit's draws, with the prior's added outside the rows' space."""
        theta, hyper = names.unnamed(self.inner.model, inner)
        if self.checked is None:
            return inner | self.wide.draws(theta, self.wide.scales(hyper), rng)
        some = self.wide.some_draws(theta, self.wide.scales(hyper), self.checked, rng)
        return inner | {"w": some, "row_space": inner["w"]}

    def named(self, theta: Array, hyper: Array, rng: np.random.Generator | None = None) -> Draws:
        inner = self.inner.named(theta, hyper, rng)
        return self.lifted(inner, rng or np.random.default_rng([self.seed, 7]))

    def draw(self, size: int, rng: np.random.Generator, prior: bool = False) -> Draws:
        cure = "Ask for fewer draws."
        _limits.require(size * self.draw_size, _limits.CELLS, "numbers in the draws", cure)
        return self.lifted(self.inner.draw(size, rng, prior), rng)

    def representatives(self, size: int = AVERAGING_DRAWS) -> Draws:
        size = min(size, room_for(self.draw_size))
        cure = "Use predict_table(), which needs no draws of them."
        _limits.require(size * self.draw_size, _limits.CELLS, "numbers in the draws", cure)
        return self.lifted(self.inner.representatives(size), np.random.default_rng([self.seed, 8]))

    def in_parts(self, size: int) -> Iterator[Draws]:
        inner, rng = self.inner.representatives(size), np.random.default_rng([self.seed, 8])
        count, step = number_of(inner), max(DRAW_CELLS // self.draw_size, 1)
        with progress_bar("Drawing coefficients", "draws", count) as progress:
            for first in range(0, count, step):
                yield (draws := self.lifted(taken(inner, slice(first, first + step)), rng))
                progress.update(number_of(draws))

    @property
    def _predictive(self) -> WidePredictive:
        return WidePredictive(self.posterior, self.likelihood, self.seed, self.wide)

    def predictors_at(self, draws: Draws) -> AtDraws:
        if self.checked is None:
            return super().predictors_at(draws)
        predictors, at = self._row_by_row(draws), self._predictive.at
        return lambda rows: predictors(at(rows))

    def log_average(self, rows: RowSource, draws: Draws, weights: Array) -> Array:
        if self.checked is None:
            return super().log_average(rows, draws, weights)
        # A check asks this of the same rows for each batch of draws.
        if vars(self).get("projected", [None])[0] is not rows:
            vars(self)["projected"] = rows, *self.wide.space.projected(rows.in_memory("A check"))
        (_, projected, outside), predictors = vars(self)["projected"], self._row_by_row(draws)

        def summed(block: Rows) -> Array:
            seen = self._predictive.of_projected(block, outside[block.span])
            return weights @ self.likelihood.probabilities(predictors(seen))

        sums = projected.collect(summed, 4 * len(weights) * self.width)
        return np.log(np.maximum(sums, np.finfo(np.float64).tiny))

    def _row_by_row(self, draws: Draws) -> Callable[..., Array]:
        inner = names.unnamed(self.inner.model, draws | {"w": draws["row_space"]})
        return self._predictive.row_by_row(*inner)

    def twin(self, design: Design) -> Twin:
        """NUTS too runs in the rows' space."""
        return replace(self.inner.twin(self.reduced(design)), lifted=self.lifted)

    @property
    def _columns(self) -> Array:
        return np.arange(len(self.wide.space.raw_sds)) if self.checked is None else self.checked

    @cached_property
    def _places(self) -> Array:
        count = n_fixed(self.schema)
        starts = np.arange(self.schema.n_sets)[:, None] * (count + len(self.wide.space.raw_sds))
        return (starts + np.append(np.arange(count), count + self._columns)).ravel()


def wide_fit(
    schema: Schema, space: RowSpace, inner: RegressionFit, variances: Array | None = None
) -> WideFit:
    own = {each.name: getattr(inner, each.name) for each in fields(inner)}
    own["schema"], own["model"] = schema, on_the_columns(inner.model, schema, space)
    own["centring"] = np.zeros(len(space.sds) * len(inner.model.scaled))
    return WideFit(**own, wide=WidePosterior(space, inner, variances))
