"""Independent discrete features (Bishop 4.2.3), by maximum likelihood or exactly."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayes_linclass._checks import listing
from bayes_linclass._dialect import option
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import unique_names
from bayes_linclass.fits.bayesian import METHOD_NAMES, AtDraws, Draws, twin_rows
from bayes_linclass.generative.dirichlet import Dirichlets, codes_in
from bayes_linclass.generative.fit import GenerativeInference
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.held_out import left_out_share

if TYPE_CHECKING:
    from bayes_linclass.twins.twin import Twin

TABLE = "state_probability"


@dataclass(frozen=True, eq=False)
class NaiveBayesInference(GenerativeInference):
    class_totals: Array
    states: Dirichlets
    alpha: float

    @property
    def title(self) -> str:
        return f"Naive Bayes, by {METHOD_NAMES[self.method]}"

    @property
    def class_counts(self) -> Array:
        return self.class_totals

    @property
    def prior(self) -> Dirichlets:
        return Dirichlets(np.full_like(self.states.counts, self.alpha), self.states.sizes)

    @cached_property
    def posterior(self) -> Dirichlets:
        return self.states.plus(self.alpha)

    @cached_property
    def table(self) -> Array:
        """(K, states) probabilities with which a new row takes each state."""
        if self.method == "bayes":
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

    def widened(self, factor: float) -> "NaiveBayesInference":
        return replace(self, alpha=self.alpha / factor**2)

    def describe_density_prior(self) -> str:
        return f"Prior: Dirichlet, adding {self.alpha:.3g} to the count of every state."

    @property
    def density_log_evidence(self) -> float:
        return self.posterior.log_normaliser() - self.prior.log_normaliser()

    @property
    def coords(self) -> dict[str, list[str]]:
        levels = self.schema.encoder.levels
        states = [f"{name} = {level}" for name in levels for level in levels[name]]
        return {"class": self.schema.class_names, "state": unique_names(states)}

    @property
    def density_dims(self) -> dict[str, tuple[str, ...]]:
        return {TABLE: ("class", "state")}

    @property
    def density_names(self) -> list[str]:
        states = np.array(self.coords["state"], dtype=object)[self._free]
        return [f"p[{state} | {label}]" for label in self.schema.class_names for state in states]

    def density_marginals(self, probabilities: tuple[float, ...]) -> Array:
        values = self.posterior.marginals(probabilities)[..., self._free]
        return values.reshape(len(values), -1)

    def density_flatten(self, draws: Draws) -> Array:
        return draws[TABLE][..., self._free].reshape(len(draws[TABLE]), -1)

    def density_draw(self, size: int, rng: np.random.Generator, prior: bool) -> Draws:
        return {TABLE: (self.prior if prior else self.posterior).draw(size, rng)}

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
        codes, share = codes_in(block), left_out_share(block)
        return self.posterior.log_predictive_without(codes, block.target, share)

    def twin(self, design: Design) -> "Twin":
        rows = twin_rows(design, len(self.names))
        from bayes_linclass.twins.naive_bayes import naive_bayes_model
        from bayes_linclass.twins.twin import Twin

        classes, sizes = self.schema.class_names, self.states.sizes
        states = self.coords["state"]
        model = naive_bayes_model(rows, classes, states, sizes, self.alpha, self.class_prior)
        family = ("naive_bayes", tuple(sizes), self.class_prior is None, rows.weights is None)
        return Twin(model, family, tuple(self.dims))

    @property
    def prior_data(self) -> dict[str, Array]:
        return {"alpha": np.array(self.alpha)}

    def free_variables(self, draws: Draws) -> Draws:
        sizes, starts = self.states.sizes, self.states.starts
        return {
            f"table_{size}": draws[TABLE][..., starts[sizes == size, None] + np.arange(size)]
            for size in np.unique(sizes[sizes > 1])
        }

    @property
    def _free(self) -> Array:
        """The states worth a line in a table: of two, the first follows from the second."""
        free = np.ones(self.states.sizes.sum(), dtype=bool)
        free[self.states.starts[self.states.sizes <= 2]] = False
        return free
