"""A regression with more columns than rows: a fit in the rows' space, seen from the columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayes_linclass import _limits
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables.matrices import MatrixEncoder
from bayes_linclass.fits.base import Discriminants
from bayes_linclass.fits.bayesian import AVERAGING_DRAWS, Method, twin_rows
from bayes_linclass.numerics.draws import DRAW_CELLS, AtDraws, Draws
from bayes_linclass.numerics.laws import Combinations, Law
from bayes_linclass.numerics.rows import Array, HeldOut, RowSource
from bayes_linclass.regression.fit import against_baseline
from bayes_linclass.regression.laplace_error import LaplaceError
from bayes_linclass.regression.linked import LinkedFit
from bayes_linclass.regression.objective import predictors_under
from bayes_linclass.regression.parts import columns_of
from bayes_linclass.regression.predictors.columns import Columns
from bayes_linclass.regression.priors.independent import n_fixed, with_slopes
from bayes_linclass.shrinkage.fit import ShrunkFit
from bayes_linclass.shrinkage.twin_space import TwinSpace
from bayes_linclass.twins.twin import Twin
from bayes_linclass.wide import predictive
from bayes_linclass.wide.posterior import WidePosterior
from bayes_linclass.wide.row_space import RowSpace

# With more coefficients than a covariance is allowed, a check covers the slopes of so many columns.
CHECKED_COLUMNS = 500
FEWEST_DRAWS = 200


def _of_the_inner_fit(name: str) -> Any:
    return property(lambda fit: getattr(fit.inner, name))


@dataclass(frozen=True, eq=False)
class WideFit(LinkedFit):
    """`checked`, if given, are the only columns whose slopes it speaks of, and its draws then hold
    the inner fit's too."""

    posterior: WidePosterior
    checked: Array | None = None

    link = _of_the_inner_fit("link")
    predictive = _of_the_inner_fit("predictive")
    evidence = _of_the_inner_fit("evidence")
    diagnostics = _of_the_inner_fit("diagnostics")
    n_iter = _of_the_inner_fit("n_iter")
    prior_text = _of_the_inner_fit("prior_text")
    prior_scale = _of_the_inner_fit("prior_scale")
    learned_scale = _of_the_inner_fit("learned_scale")
    remarks = _of_the_inner_fit("remarks")
    trail = _of_the_inner_fit("trail")
    title = _of_the_inner_fit("title")
    is_gaussian = _of_the_inner_fit("is_gaussian")
    batches = 1
    holds_rows = True

    @cached_property
    def inner(self) -> Any:
        return replace(self.posterior.inner, seed=self.seed)

    @property
    def space(self) -> RowSpace:
        return self.posterior.space

    @property
    def predictors(self) -> Columns:
        return columns_of(self.schema, self.space.standardiser)

    @property
    def discriminants(self) -> Discriminants:
        theta = self.predictors.from_raw(self.posterior.mean)
        return against_baseline(self.schema, self.likelihood, self.predictors, theta)

    def reduced(self, design: Design) -> Design:
        if "row space" not in design.worked_out:
            design.worked_out["row space"] = reduced_design(design, self.space)
        return design.worked_out["row space"]

    def around(self, inner: Any, method: Method) -> Self:
        return replace(self, method=method, posterior=WidePosterior(self.space, inner))

    @property
    def error(self) -> LaplaceError | None:
        """Of each coefficient. The fit's own band rests on the directions, which are stricter."""
        if (error := self.inner.error) is None:
            return None
        shift = self.posterior.lifted(error.shift)
        sd_error = np.full(len(shift), error.sd_error.max())
        return LaplaceError(
            shift, np.abs(shift) / self.posterior.sd, sd_error, True, error.gap_error
        )

    def with_error(self, design: Design) -> Self:
        return self.around(self.inner.with_error(self.reduced(design)), self.method)

    def for_a_check(self) -> Self:
        if len(self.posterior.sd) <= _limits.COEFFICIENTS:
            return self
        count = max(CHECKED_COLUMNS // self.schema.n_sets, 10)
        return replace(self, checked=np.sort(self.strongest_columns(count)))

    def strongest_columns(self, count: int) -> Array:
        """Those with a slope furthest from zero for its sd, first."""
        posterior = self.posterior
        by_column = posterior.parts(np.abs(posterior.mean) / posterior.sd)[1].max(axis=0)
        return np.argsort(-by_column, kind="stable")[:count]

    @property
    def unchecked(self) -> int:
        return len(self.posterior.sd) - len(self._places)

    @cached_property
    def names(self) -> list[str]:
        names = self.schema.coefficient_names
        return names if self.checked is None else [names[j] for j in self._places]

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return self.inner.dims | ({} if self.checked is None else {"row_space": ("direction",)})

    @property
    def coords(self) -> dict[str, list[str]]:
        coords = self.inner.coords | {"coefficient": self.names}
        return coords | ({} if self.checked is None else {"direction": self.inner.names})

    def marginals(self, probabilities: tuple[float, ...]) -> Array:
        posterior = self.posterior
        found = np.vstack([posterior.mean, posterior.sd, posterior.quantiles(probabilities)])
        return found[:, self._places]

    def law(self, sums: Combinations) -> Law:
        places, count = self._places[sums.places], n_fixed(self.schema)
        columns = np.unique(places % (count + len(self.space.sds))) - count
        few = replace(self, checked=columns[columns >= 0])
        own = sums._replace(places=np.searchsorted(few._places, places))
        return self.posterior._law(own, few._columns, few._places)

    def above_zero(self) -> Array:
        return self.posterior._above_zero()[self._places]

    def correlation(self) -> Array:
        covariance = self.posterior.covariance_of(self._columns)
        return covariance / np.outer(sd := np.sqrt(covariance.diagonal()), sd)

    def flatten(self, draws: Draws) -> Array:
        return draws["w"]

    def lifted(self, inner: Draws, rng: np.random.Generator) -> Draws:
        """The inner fit's draws, with the prior's added outside the rows' space."""
        scales, posterior = predictive.scales_of(self.posterior, inner), self.posterior
        if self.checked is None:
            return inner | {"w": posterior.draws(inner["w"], scales, rng)}
        some = posterior.some_draws(inner["w"], scales, self.checked, rng)
        return inner | {"w": some, "row_space": inner["w"]}

    def draws_of(self, sample: Any) -> Draws:
        return self.lifted(self.inner.draws_of(sample), np.random.default_rng([self.seed, 7]))

    def draw(self, size: int, rng: np.random.Generator, prior: bool = False) -> Draws:
        cure = "Ask for fewer draws."
        _limits.require(size * self.draw_size, _limits.CELLS, "numbers in the draws", cure)
        return self.lifted(self.inner.draw(size, rng, prior), rng)

    def representatives(self, size: int = AVERAGING_DRAWS) -> Draws:
        size = min(size, max(DRAW_CELLS // self.draw_size, FEWEST_DRAWS))
        cure = "Use predict_table(), which needs no draws of them."
        _limits.require(size * self.draw_size, _limits.CELLS, "numbers in the draws", cure)
        return self.lifted(self.inner.representatives(size), np.random.default_rng([self.seed, 8]))

    def log_predictive(self, rows: RowSource, method: str | None = None) -> Array:
        return predictive.log_predictive(rows, self.posterior, method or self.predictive)

    def intervals(self, rows: RowSource, tails: tuple[float, float]) -> Array:
        return predictive.intervals(rows, self.posterior, tails)

    def log_average(self, rows: RowSource, draws: Draws, weights: Array) -> Array:
        if self.checked is None:
            return super().log_average(rows, draws, weights)
        # A check asks this of the same rows for each batch of draws.
        if self._projected.get("rows") is not rows:
            whole = self.space.projected(rows.in_memory("A check"))
            self._projected.update(rows=rows, found=whole)
        (projected, outside), inner = self._projected["found"], draws | {"w": draws["row_space"]}
        at = predictive.in_the_basis(self.posterior, inner)

        def summed(block: Any) -> Array:
            return weights @ self.likelihood.probabilities(at(block, outside[block.span]))

        sums = projected.collect(summed, 4 * len(weights) * self.width)
        return np.log(np.maximum(sums, np.finfo(np.float64).tiny))

    @cached_property
    def _projected(self) -> dict[str, Any]:
        return {}

    def start_importance(self, design: Design, rng: np.random.Generator) -> tuple[Any, Any]:
        return self.inner.start_importance(self.reduced(design), rng)

    def held_out(self, design: Design) -> HeldOut:
        return self.inner.held_out(self.reduced(design))

    def twin(self, design: Design) -> Twin:
        """NUTS too runs in the rows' space."""
        inner = self.inner.twin(self.reduced(design))
        return replace(inner, lifted=self.lifted)

    def pymc_model(self, design: Design) -> Any:
        kind, rows = self.inner.prior.kind, twin_rows(design, len(self.names))
        return self.model_under(rows.as_in_the_table(), kind, self.prior_data)

    @cached_property
    def prior(self) -> Any:
        """On the columns."""
        inner = self.inner.prior
        base = with_slopes(getattr(inner, "base", inner), self.schema, self.space.sds)
        return replace(inner, base=base) if isinstance(self.inner, ShrunkFit) else base

    @property
    def prior_data(self) -> dict[str, Array]:
        if not self._has_a_model:
            return {}
        if isinstance(self.inner, ShrunkFit):
            return self._twin_space.data
        return self.prior.twin_data(self.predictors.to_raw)

    def free_variables(self, draws: Draws) -> Draws:
        if not self._has_a_model:
            return {}
        if not isinstance(self.inner, ShrunkFit):
            return self.free_coefficients(self.predictors, draws["w"])
        return self._twin_space.variables(
            self.predictors.from_raw(draws["w"]), draws["prior_scale"]
        )

    @property
    def _has_a_model(self) -> bool:
        return len(self.posterior.sd) <= _limits.TWIN_PARAMETERS

    @property
    def _twin_space(self) -> TwinSpace:
        return TwinSpace(self.prior, self.predictors, np.zeros(len(self.space.sds)))

    @property
    def _columns(self) -> Array:
        return np.arange(len(self.space.sds)) if self.checked is None else self.checked

    @property
    def _places(self) -> Array:
        count = n_fixed(self.schema)
        starts = np.arange(self.schema.n_sets)[:, None] * (count + len(self.space.sds))
        return (starts + np.append(np.arange(count), count + self._columns)).ravel()

    def _predictors_at(self, draws: Draws) -> AtDraws:
        if self.checked is not None:
            return predictive.row_by_row(self.posterior, draws | {"w": draws["row_space"]})
        return predictors_under(self.predictors, self.predictors.from_raw(draws["w"]))


def reduced_schema(schema: Schema, rank: int) -> Schema:
    names = [f"combination {k + 1} of the columns" for k in range(rank)]
    return replace(schema, encoder=MatrixEncoder(names, False), formula=None)


def reduced_design(design: Design, space: RowSpace) -> Design:
    """Its columns count as standardised already, so that theta is the coordinates themselves."""
    rows = space.projected(design.rows.in_memory("A table with more columns than rows"))[0]
    moments = np.zeros(space.rank), np.ones(space.rank)
    return Design(reduced_schema(design.schema, space.rank), rows, None, *moments)
