"""Independent discrete features (Bishop 4.2.3), by maximum likelihood or exactly."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayes_linclass import _limits
from bayes_linclass._checks import listing
from bayes_linclass._dialect import option
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import unique_names
from bayes_linclass.fits.base import Discriminants
from bayes_linclass.fits.bayesian import twin_rows
from bayes_linclass.generative.dirichlet import Dirichlets, codes_in, count_states, log_dirichlet
from bayes_linclass.generative.fit import GenerativeFit, Shared
from bayes_linclass.numerics.draws import AtDraws, Draws
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.twins.twin import Twin

TABLE = "state_probability"


@dataclass(frozen=True, eq=False)
class NaiveBayesFit(GenerativeFit):
    class_totals: Array
    states: Dirichlets
    alpha: float

    @property
    def model_name(self) -> str:
        return "Naive Bayes"

    @property
    def class_counts(self) -> Array:
        return self.class_totals

    @property
    def prior(self) -> Dirichlets:
        self.require_posterior()
        return Dirichlets(np.full_like(self.states.counts, self.alpha), self.states.sizes)

    @cached_property
    def posterior(self) -> Dirichlets:
        return self.prior.plus(self.states.counts)

    @cached_property
    def table(self) -> Array:
        """(K, states) probabilities with which a new row takes each state."""
        if self.method.has_posterior:
            return self.posterior.mean
        unseen = np.argwhere(self.states.totals(self.states.counts)[:, self.states.starts] == 0)
        if len(unseen):
            label, column = unseen[0]
            raise ValueError(
                f"Column {self.schema.encoder.columns[column]!r} is missing in every row of class "
                f"{listing(self.schema.classes[[label]])}, so maximum likelihood has no answer. "
                f"Use {option('method', 'bayes')}."
            )
        return self.states.mean

    @property
    def discriminants(self) -> Discriminants:
        if (self.states.sizes != 2).any() or not self.table.all():
            raise AttributeError("Slopes need binary features, and no probability of zero.")
        off, on = np.log(self.table[:, ::2]), np.log(self.table[:, 1::2])
        weights = np.column_stack([np.log(self.class_probabilities) + off.sum(axis=1), on - off])
        as_they_are = Standardiser(np.zeros(on.shape[1]), np.ones(on.shape[1]), True)
        return Discriminants(self.schema, as_they_are, weights)

    def updated(self, design: Design) -> Self:
        """With a further batch of rows."""
        totals, new = count_states(design.rows, len(self.class_totals), self.states.sizes)
        totals, states = self.class_totals + totals, self.states.plus(new.counts)
        return replace(self, class_totals=totals, states=states)

    def at_scale(self, scale: float) -> Self:
        return replace(self, alpha=scale)

    def widened(self, factor: float) -> Self:
        return replace(self, alpha=self.alpha / factor**2)

    def describe_prior(self) -> str:
        own = f"Prior: Dirichlet, adding {self.alpha:.3g} to the count of every state."
        return f"{own} {super().describe_prior()}"

    @property
    def log_evidence(self) -> float:
        return self.posterior.log_normaliser() - self.prior.log_normaliser() + super().log_evidence

    @property
    def coords(self) -> dict[str, list[str]]:
        levels = self.schema.encoder.levels
        states = [f"{name} = {level}" for name in levels for level in levels[name]]
        return {"class": self.schema.class_names, "state": unique_names(states)}

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {TABLE: ("class", "state")} | super().dims

    @property
    def names(self) -> list[str]:
        states = np.array(self.coords["state"], dtype=object)[self._free]
        own = [f"p[{state} | {label}]" for label in self.schema.class_names for state in states]
        return own + super().names

    def marginals(self, probabilities: tuple[float, ...]) -> Array:
        values = self.posterior.marginals(probabilities)[..., self._free]
        return self.with_class_marginals(values.reshape(len(values), -1), probabilities)

    def flatten(self, draws: Draws) -> Array:
        return self.side_by_side(draws, draws[TABLE][..., self._free])

    def draw(self, size: int, rng: np.random.Generator, prior: bool = False) -> Draws:
        table = (self.prior if prior else self.posterior).draw(size, rng)
        return {TABLE: table} | super().draw(size, rng, prior)

    def density_estimate(self) -> Draws:
        return {TABLE: self.table[None]}

    def density_at(self, draws: Draws) -> AtDraws:
        logs = np.log(np.maximum(draws[TABLE], np.finfo(np.float64).tiny)).swapaxes(0, 1)
        sums = self.states.summer(logs)
        return lambda block: sums(codes_in(block))

    def density_predictive(self, block: Rows) -> Array:
        with np.errstate(divide="ignore"):
            return self.states.summer(np.log(self.table))(codes_in(block))

    def density_held_out(self, block: Rows) -> Array:
        codes, share = codes_in(block), block.left_out_share
        return self.posterior.log_predictive_without(codes, block.target, share)

    def density_gain(self, block: Rows, added: Array) -> Array:
        return self.posterior.log_gain(codes_in(block), added)

    def pymc_model(self, design: Design) -> Any:
        rows = twin_rows(design, len(self.names))
        from bayes_linclass.twins.naive_bayes import naive_bayes_model

        return naive_bayes_model(rows, self.coords, self.states.sizes, self.alpha, self.label_prior)

    def twin(self, design: Design) -> Twin:
        rows = twin_rows(design, len(self.names))
        from bayes_linclass.twins.naive_bayes import naive_bayes_twin

        return naive_bayes_twin(rows, self.states.sizes, self.alpha, self.label_prior)

    @property
    def prior_data(self) -> dict[str, Array]:
        return {"alpha": np.array(self.alpha)}

    def further_variables(self, draws: Draws) -> Draws:
        sizes, starts = self.states.sizes, self.states.starts
        return {
            f"table_{size}": draws[TABLE][..., starts[sizes == size, None] + np.arange(size)]
            for size in np.unique(sizes[sizes > 1])
        }

    def log_prior(self, draws: Draws) -> Draws:
        tables = self.further_variables(draws)
        own = {name: log_dirichlet(values, self.alpha) for name, values in tables.items()}
        return own | super().log_prior(draws)

    @property
    def _free(self) -> Array:
        """The states worth a line in a table: of two, the first follows from the second."""
        free = np.ones(self.states.sizes.sum(), dtype=bool)
        free[self.states.starts[self.states.sizes <= 2]] = False
        return free


def fit_naive_bayes(design: Design, shared: Shared) -> NaiveBayesFit:
    sizes = np.array([len(levels) for levels in design.schema.encoder.levels.values()])
    K, cure = len(design.schema.classes), "Merge rare levels, or use fewer columns."
    _limits.require(K * sizes.sum(), _limits.DENSITY_PARAMETERS, "classes times states", cure)
    return NaiveBayesFit(*shared, *count_states(design.rows, K, sizes), 1.0)
