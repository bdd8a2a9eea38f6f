"""What prediction, validation and reporting may ask of any Bayesian model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from bayes_linclass import _limits
from bayes_linclass._dialect import option
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.fits.base import Fit
from bayes_linclass.numerics.draws import AtDraws, Draws, draw_intervals, number_of, room_for
from bayes_linclass.numerics.laws import Combinations, Drawn, Law
from bayes_linclass.numerics.logs import log_normalise, log_sum
from bayes_linclass.numerics.rows import Array, HeldOut, Rows, RowSource
from bayes_linclass.twins.twin import Twin

AVERAGING_DRAWS, CHAIN_LENGTH = 2_000, 1_000
# For a probability that has no closed form: its Monte Carlo error is then below 0.003.
LAW_DRAWS = 32_000

# What has no meaning for some fits.
Question = Literal[
    "evidence",
    "sample",
    "twin",
    "per_row",
    "replication",
    "proportional_odds",
    "update",
    "group_left_out",
]


class Method:
    """How a posterior was found. Users ask for it by `name`, and sentences call it `title`."""

    name: str
    title: str
    has_posterior = True


class Predictors(NamedTuple):
    """Under S draws: from rows to (C, S, n) linear predictors, from those to the classes'
    probabilities, and the (columns, sets, S) slopes."""

    at: AtDraws
    probabilities: Callable[[Array], Array]
    slopes: Array


class InChains(NamedTuple):
    """`draws` and any sampler `statistics` have the chains end to end. `figures` has their ESS."""

    draws: Draws
    statistics: dict[str, Array]
    figures: dict[str, float]


@dataclass(frozen=True, eq=False)
class BayesianFit(Fit, ABC):
    """`seed` fixes every Monte Carlo step, so that a fitted model always answers alike."""

    seed: int
    method: Method

    generative: ClassVar[bool]

    @property
    @abstractmethod
    def model_name(self) -> str: ...

    @property
    def title(self) -> str:
        return f"{self.model_name}, by {self.method_title}"

    @property
    def tried(self) -> Sequence[str]:
        """The methods that "auto" went through, and what became of each."""
        return ()

    @property
    def gives_odds_ratios(self) -> bool:
        return False

    @cached_property
    def stream(self) -> np.random.Generator:
        """Of seeds for successive draws. A refit to other rows, as in a bandit, has another."""
        rows = f"{self.schema.n_rows} {self.fingerprint:.3f}"
        return np.random.default_rng([self.seed, *rows.encode()])

    @property
    def fingerprint(self) -> float:
        """A number that other rows would change."""
        return self.log_evidence

    @property
    def has_evidence(self) -> bool:
        return True

    def with_evidence(self, design: Design) -> "BayesianFit":
        """For a method that leaves `log_evidence` until it is wanted."""
        return self

    @property
    def is_gaussian(self) -> bool:
        return False

    @property
    def by_quantiles(self) -> bool:
        """Whether medians and half the central 68% stand for moments that need not exist."""
        return False

    @property
    def unchecked(self) -> int:
        """How many of the model's parameters are not among `names`."""
        return 0

    @property
    def method_title(self) -> str:
        return self.method.title

    @property
    def notes(self) -> list[str]:
        """What a reader should know of its prior and its figures."""
        return []

    def caution(self, design: Design) -> str | None:
        """For figures that are of the true posterior, if the fitted one is not close to it."""
        return None

    @property
    def inner(self) -> "BayesianFit":
        """The fit that was solved: itself, or of a wide table the one in its rows' space."""
        return self

    def solved(self, design: Design) -> list[tuple["BayesianFit", Design]]:
        """What a sampler can check: itself, or fits that it was made from, each with its rows."""
        return [(self, design)]

    @property
    def scope(self) -> tuple[int, list[str]]:
        """The best band that it can have, however good those are; and what a verdict covers."""
        return 0, []

    def refusal(self, question: Question) -> str | None:
        return None

    def require_meaning(self, question: Question) -> None:
        if reason := self.refusal(question):
            raise ValueError(reason)

    def reduced(self, design: Design) -> Design:
        """The rows of the `inner` fit."""
        return design

    @property
    def is_wide(self) -> bool:
        """Whether it has more columns than rows, or too many for a covariance."""
        return False

    def widened(self, factor: float) -> Self:
        """Under a prior whose sds are multiplied by it, where that needs no rows."""
        raise NotImplementedError

    def for_a_check(self) -> Self:
        """With no more parameters than can be set against draws."""
        return self

    def checked_like(self, other: "BayesianFit") -> Self:
        """With the parameters that another fit of the model has after `for_a_check`."""
        return self

    @property
    def whole(self) -> Self:
        """The inverse of `for_a_check`."""
        return self

    def pymc_model(self, design: Design) -> Any:
        return self.twin(design).model

    @abstractmethod
    def describe_prior(self) -> str: ...

    @property
    @abstractmethod
    def log_evidence(self) -> float: ...

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The scalar parameters that are summarised and checked."""

    @abstractmethod
    def marginals(self, probabilities: tuple[float, ...]) -> Array:
        """Mean, sd and then each quantile of those parameters, on a first axis."""

    @property
    def n_leading(self) -> int:
        """How many of them speak of the population. Any others are effects of single levels."""
        return len(self.names)

    @property
    def n_coefficients(self) -> int:
        """How many of those come before any learned sds and correlations."""
        return self.n_leading

    @property
    def n_variation(self) -> int:
        """How many of those there are. After them come any smooths' values at their knots."""
        return 0

    def leading(self, probabilities: tuple[float, ...]) -> tuple[list[str], Array]:
        """The names and marginals of those."""
        return self.names, self.marginals(probabilities)

    def law(self, sums: Combinations) -> Law:
        """The distribution of those sums of the parameters in `names`."""
        return Drawn(sums.of(self.flatten(self.representatives(LAW_DRAWS))))

    def above_zero(self) -> Array:
        """The probability that each row of `summary()` is positive."""
        return Drawn(self.flatten(self.representatives(LAW_DRAWS))).above_zero()

    def direction(self) -> Array:
        """The probability of each one's likelier sign."""
        positive = self.above_zero()
        return np.maximum(positive, 1 - positive)

    @abstractmethod
    def flatten(self, draws: Draws) -> Array:
        """(S, P) values of those parameters."""

    @property
    @abstractmethod
    def dims(self) -> dict[str, tuple[str, ...]]: ...

    @property
    @abstractmethod
    def coords(self) -> dict[str, list[str]]: ...

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator, prior: bool = False) -> Draws: ...

    @abstractmethod
    def log_predictive(self, rows: RowSource) -> Array:
        """(K, n) log class probabilities."""

    @abstractmethod
    def log_joint_at(self, draws: Draws) -> AtDraws:
        """The log likelihood that a row would have in each class."""

    @abstractmethod
    def held_out(self, design: Design, factor: int | None = None) -> HeldOut:
        """With `factor`, each row's whole group is left out."""

    @abstractmethod
    def held_out_counts(self, design: Design, rows: Rows) -> HeldOut:
        """Each row of counts is left out whole. `rows` are the design's, as in the table."""

    @abstractmethod
    def twin(self, design: Design) -> Twin: ...

    @property
    def width(self) -> int:
        """Numbers allocated for one row and one draw."""
        return len(self.schema.classes)

    @property
    def draw_size(self) -> int:
        """Numbers in one draw."""
        return sum(int(np.prod(self.shape_of(name))) for name in self.dims)

    @property
    def attributes(self) -> dict[str, Any]:
        """What a container of draws says of itself."""
        schema = self.schema
        codes = self.observed(np.arange(len(schema.classes)))
        meaning = ", ".join(f"{c} is {n}" for c, n in zip(codes, schema.class_names, strict=True))
        return {"classes": schema.describe_classes(), "y": meaning, "rows": schema.describe_rows()}

    @property
    @abstractmethod
    def prior_data(self) -> dict[str, Array]:
        """The twin's data that its prior rests on, by name.

        PyMC 5 takes them for changed unless the draws hold them, and then draws from the prior.
        """

    def further_variables(self, draws: Draws) -> Draws:
        """The twin's other variables. PyMC would draw any free one anew that is not given to it."""
        return {}

    @property
    def further_dims(self) -> dict[str, tuple[str, ...]]:
        """Of those that have named dimensions."""
        return {}

    @abstractmethod
    def log_prior(self, draws: Draws) -> Draws:
        """Of each free variable of the twin, as `pm.compute_log_prior` gives it."""

    @property
    def knows_its_prior(self) -> bool:
        return True

    def in_chains(self, length: int | None, n_chains: int, rng: np.random.Generator) -> InChains:
        """Draws for ArviZ, in an order from which it reads no more precision than they have."""
        size = n_chains * (length or CHAIN_LENGTH)
        return InChains(self.draw(size, rng), {}, {"ess": float(size)})

    def observed(self, codes: Array) -> Array:
        """Class codes as the twin's variable `y` has them."""
        return codes

    def shape_of(self, name: str) -> tuple[int, ...]:
        return tuple(len(self.coords[dim]) for dim in self.dims[name])

    def representatives(self, size: int = AVERAGING_DRAWS) -> Draws:
        """Draws to average over, the same at every call; fewer if each is large."""
        size = min(size, room_for(self.draw_size))
        cure = f"Use fewer columns, or {option('covariance', 'diagonal')}."
        _limits.require(size * self.draw_size, _limits.CELLS, "numbers in the draws", cure)
        return self.draw(size, np.random.default_rng(self.seed))

    def in_parts(self, size: int) -> Iterator[Draws]:
        """That many representatives, as few at a time as fit in memory."""
        yield self.representatives(size)

    def correlation(self) -> Array:
        return np.atleast_2d(np.corrcoef(self.flatten(self.representatives(20_000)).T))

    def probabilities_at(self, draws: Draws) -> AtDraws:
        log_joint = self.log_joint_at(draws)
        return lambda block: np.exp(log_normalise(log_joint(block)))

    def log_average(self, rows: RowSource, draws: Draws, weights: Array) -> Array:
        """(K, n): the likelihood summed over weighted draws; normalised, the predictive."""
        log_joint = self.log_joint_at(draws)
        log_weights = np.log(np.maximum(weights, np.finfo(np.float64).tiny))[:, None]
        return rows.collect(
            lambda block: log_sum(log_joint(block) + log_weights, axis=1), len(weights) * self.width
        )

    def intervals(self, rows: RowSource, tails: tuple[float, float]) -> Array:
        """(2, K, n) ends of the credible intervals of the class probabilities."""
        draws = self.representatives()
        width = number_of(draws) * self.width
        return draw_intervals(rows, self.probabilities_at(draws), tails, width)

    def describe(self) -> list[str]:
        lines = super().describe()
        return [*lines, self.describe_prior()] if self.method.has_posterior else lines

    def require_posterior(self) -> None:
        if not self.method.has_posterior:
            cure = option("method", "bayes")
            raise ValueError(f"Maximum likelihood gives no posterior. Fit with {cure}.")

    def without_shortcut(self, rows: RowSource) -> Array | None:
        """(K, n) accurate probabilities, if `log_predictive` uses a formula in their place."""
        return None

    # The rest is asked only of a model with linear predictors, which no generative one has.

    def predictors_under(self, draws: Draws) -> Predictors:
        raise NotImplementedError

    def law_of_coefficients(self, sums: Combinations) -> Law:
        """The distribution of sums of the encoded columns' coefficients."""
        raise NotImplementedError

    def strongest_columns(self, count: int) -> Array:
        """Those with a slope furthest from zero for its sd, first."""
        raise NotImplementedError

    def level_effects(self, factor: int, probabilities: tuple[float, ...]) -> Array:
        """The marginals of one grouping's effects."""
        raise NotImplementedError

    def departures(self, design: Design) -> tuple[Array, Array, Array]:
        """Of ordered classes, with one column's slopes at a time free to differ by cutpoint: how
        far they move, what that adds to their variance, and the p-value."""
        raise NotImplementedError


def require_few_effects(schema: Schema) -> None:
    cure = (
        f"Check the model on a sample of its groups. A fit by {option('method', 'importance')} "
        "also has diagnostics of its own, which its description gives."
    )
    count = schema.n_sets * sum(len(group.levels) * len(group.terms) for group in schema.groups)
    _limits.require(count, _limits.LEVEL_EFFECTS, "level effects to draw", cure)


def twin_rows(design: Design, n_parameters: int) -> Rows:
    """The training rows, if a twin of this size can be built."""
    rows = design.rows.in_memory("The PyMC twin")
    cure = "Use fewer columns; a logistic model can also be fitted and checked by chains."
    _limits.require(n_parameters, _limits.TWIN_PARAMETERS, "parameters for the PyMC twin", cure)
    _limits.require(np.prod(rows.features.shape), _limits.CELLS, "cells for the PyMC twin", cure)
    return rows
