"""The posterior of a regression (Bishop 4.5), whatever its terms and its method."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_linclass.data.design import Design
from bayes_linclass.fits.base import Discriminants
from bayes_linclass.fits.bayesian import (
    AVERAGING_DRAWS,
    BayesianFit,
    InChains,
    Method,
    Predictors,
    twin_rows,
)
from bayes_linclass.numerics.draws import AtDraws, Draws, room_for
from bayes_linclass.numerics.laws import Combinations, Law
from bayes_linclass.numerics.rows import Array, HeldOut, Rows, RowSource
from bayes_linclass.regression import held_draws, names, parameters
from bayes_linclass.regression.algebra.gaussian import DEFAULT_SD
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.departures import each_slope_freed
from bayes_linclass.regression.inference.conditional import Conditional
from bayes_linclass.regression.inference.laplace_error import LaplaceError
from bayes_linclass.regression.left_out.choice import LeavingOut
from bayes_linclass.regression.likelihoods import LINKS
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.likelihoods.binomial import Binomial
from bayes_linclass.regression.measured_error import laplace_error_of
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.parts import against_baseline, likelihood_of
from bayes_linclass.regression.posterior import Coefficients, OfDraws, Posterior
from bayes_linclass.regression.predictive import Predictive, jointly
from bayes_linclass.regression.problem import Problem
from bayes_linclass.regression.sampling.importance import ImportanceSample
from bayes_linclass.regression.smoothness import Smoothness
from bayes_linclass.regression.twin import RegressionTwin
from bayes_linclass.regression.twin_space import TwinSpace
from bayes_linclass.twins.twin import Twin

BY_QUANTILES = (
    "The rows leave a direction open, so under this prior a mean or an sd need not exist. "
    'Quantiles stand in: each "mean" is a median, and each "sd" is half the central 68% interval.'
)
# A standard error of the log evidence that leaves it in doubt.
ROUGH_EVIDENCE = 0.3


class Reviewer(Method, ABC):
    """What a fit asks of the method that found it."""

    # Whether its Gaussian is a better start for importance sampling than Laplace's.
    proposes = False
    # Whether the Laplace error is its own error.
    estimates_error = False
    # If so it takes seconds, and the evidence is worked out when it is first wanted.
    is_mcmc = False

    def title_for(self, model: Model) -> str:
        return self.title

    @abstractmethod
    def review(self, fit: "RegressionFit") -> tuple[list[str], str | None]:
        """What its fit can say of its own accuracy, and a band where one can be shown."""

    @abstractmethod
    def caution(self, fit: "RegressionFit", design: Design) -> str | None: ...


@dataclass(frozen=True, eq=False)
class RegressionFit(BayesianFit):
    """Its parameters are those of `parameters.py`.

    `centring` sets the twin's free variables. `error` is Laplace's, once it is worked out, and
    likewise the `evidence` of a fit by chains or NUTS. After a
    partial fit, the model's prior is the last posterior.
    """

    method: Reviewer
    link: str
    model: Model
    posterior: Posterior
    centring: Array
    predictive: str
    evidence: float | None
    n_iter: int
    max_iter: int
    diagnostics: dict[str, Any]
    error: LaplaceError | None = None
    prior_text: str = ""
    prior_scale: float = 1.0
    trail: list[str] = field(default_factory=list)
    batches: int = 1
    remarks: list[str] = field(default_factory=list)
    trace: held_draws.Trace | None = None
    smoothness: Smoothness | None = None

    generative = False

    # What it says of itself.

    @property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.schema, self.link)

    @property
    def method_title(self) -> str:
        return self.method.title_for(self.model)

    @property
    def model_name(self) -> str:
        return f"Bayesian {self.likelihood.kind} regression"

    @property
    def title(self) -> str:
        phrases = " and ".join(term.phrase for term in self.model.terms[::-1])
        return f"{self.model_name}{phrases and ' with '}{phrases}, by {self.method_title}"

    @property
    def tried(self) -> list[str]:
        return self.trail

    @property
    def gives_odds_ratios(self) -> bool:
        return self.link == "logit"

    def describe(self) -> list[str]:
        *lines, prior = super().describe()
        return [*lines, *filter(None, [self.schema.describe_groups()]), prior]

    def describe_prior(self) -> str:
        return self.prior_text

    def review(self) -> tuple[list[str], str | None]:
        notes, band = self.method.review(self.inner)
        evidence = "" if self.evidence is None else f" Log evidence {self.evidence:,.2f}."
        return [f"Intervals are central 95%.{evidence}", *self.notes, *notes], band

    def caution(self, design: Design) -> str | None:
        return self.method.caution(self.inner, self.reduced(design))

    @property
    def notes(self) -> list[str]:
        if self.learned_scale is None:
            return [BY_QUANTILES] * self.by_quantiles + self.remarks
        mean, sd = (DEFAULT_SD * each for each in self.learned_scale)
        return [f"The prior's s is learned to be {mean:.3g} ± {sd:.2g}.", *self.remarks]

    @property
    def learned_scale(self) -> tuple[float, float] | None:
        """The posterior mean and sd of the multiple of the default prior's sd, if it is learned."""
        if "prior_scale" not in self.dims:
            return None
        hyper, weights = self.posterior.weighted_hyper
        values = self.prior_scale * self.model.variables(hyper)["prior_scale"][:, 0]
        return float(weights @ values), float(np.sqrt(weights @ (values - weights @ values) ** 2))

    @property
    def log_evidence(self) -> float:
        if self.evidence is None and self.inner.model.is_large:
            raise ValueError(
                "With so many rows and columns the evidence cannot be measured. Compare models "
                "on held-out rows."
            )
        if self.evidence is None:
            raise ValueError(
                "The log evidence is unknown, because the training rows have changed. Refit."
            )
        return self.evidence

    @property
    def has_evidence(self) -> bool:
        return self.evidence is not None

    @property
    def is_wide(self) -> bool:
        return self.inner is not self or self.model.is_large

    @property
    def fingerprint(self) -> float:
        return self.posterior.location[-1] if self.method.is_mcmc else self.log_evidence

    @property
    def is_gaussian(self) -> bool:
        return self.posterior.draws is None and not self.model.n_hyper

    @property
    def by_quantiles(self) -> bool:
        return self.model.lacks_moments

    @property
    def inner(self) -> "RegressionFit":
        return self

    def around(self, inner: "RegressionFit") -> "RegressionFit":
        """The same for another fit of the inner model."""
        return inner

    def reported_as(self, refit: "RegressionFit", design: Design) -> "RegressionFit":
        """What a user would see of another fit of the inner model to these rows."""
        return self.around(refit)

    # Its parameters.

    @property
    def coefficients(self) -> Coefficients:
        return self.posterior

    @property
    def coefficient_error(self) -> LaplaceError | None:
        return self.error

    @property
    def discriminants(self) -> Discriminants:
        """With groups, of a level whose effects are zero."""
        columns = self.model.columns
        theta = self.posterior.location[-columns.size :]
        return against_baseline(self.schema, self.likelihood, columns, theta)

    @cached_property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return names.dims_of(self.model)

    @cached_property
    def coords(self) -> dict[str, list[str]]:
        return names.coords_of(self.schema, self.model)

    @cached_property
    def names(self) -> list[str]:
        return parameters.leading_names(self.schema, self.model) + self.coords.get("effect", [])

    @property
    def n_coefficients(self) -> int:
        return len(self.schema.plain_coefficient_names)

    @property
    def n_variation(self) -> int:
        return self.model.n_variation

    @property
    def n_leading(self) -> int:
        return self.model.n_leading

    def leading(self, probabilities: tuple[float, ...]) -> tuple[list[str], Array]:
        values = parameters.marginals(self.model, self.posterior, probabilities, False)
        return parameters.leading_names(self.schema, self.model), values

    def marginals(self, probabilities: tuple[float, ...]) -> Array:
        return parameters.marginals(self.model, self.posterior, probabilities)

    def law(self, sums: Combinations) -> Law:
        return parameters.law(self.model, self.posterior, sums) or super().law(sums)

    def law_of_coefficients(self, sums: Combinations) -> Law:
        return self.posterior.law(sums)

    def above_zero(self) -> Array:
        of_coefficients = self.posterior.law().above_zero()[self.model.plain_places]
        variation = parameters.variation(self.model, self.posterior)
        return np.append(of_coefficients, variation.above_zero())

    def strongest_columns(self, count: int) -> Array:
        scores = np.abs(self.coefficients.mean) / self.coefficients.sd
        by_column = self.model.by_column(scores).max(axis=0)
        return np.argsort(-by_column, kind="stable")[:count]

    def level_effects(self, factor: int, probabilities: tuple[float, ...]) -> Array:
        return self.posterior.of_effects(factor, probabilities)

    def correlation(self) -> Array:
        if self.model.n_variation:
            return np.corrcoef(self.flatten(self.representatives(20_000))[:, : self.n_leading].T)
        sd = np.sqrt((covariance := self.posterior.cov).diagonal())
        return covariance / np.outer(sd, sd)

    # Its draws.

    def flatten(self, draws: Draws) -> Array:
        return parameters.flattened(self.model, draws)

    def draw(self, size: int, rng: np.random.Generator, prior: bool = False) -> Draws:
        return names.named(
            self.model, *(self.model if prior else self.posterior).draw(size, rng), rng
        )

    def representatives(self, size: int = AVERAGING_DRAWS) -> Draws:
        size = min(size, room_for(self.model.layout.size))
        drawn = self.posterior.representatives(size, self.seed)
        return names.named(self.model, *drawn, np.random.default_rng([self.seed, 6]))

    def in_chains(self, length: int | None, n_chains: int, rng: np.random.Generator) -> InChains:
        if not isinstance(held := self.posterior, OfDraws):
            return super().in_chains(length, n_chains, rng)
        choice = held_draws.chosen(held.theta, self.trace, self.diagnostics, length, n_chains, rng)
        theta, hyper = held.theta[choice.positions], held.hyper[choice.positions]
        draws = self.named(theta.astype(np.float64), hyper, rng)
        return InChains(draws, choice.statistics(self.trace), choice.figures(self.diagnostics))

    def draws_of(self, sample: ImportanceSample) -> Draws:
        _, hyper, rest, own = sample.values
        theta = np.hstack([own, rest]) if own.size else rest
        return self.named(theta, hyper)

    def named(self, theta: Array, hyper: Array, rng: np.random.Generator | None = None) -> Draws:
        """From draws of the inner model. Without `rng`, what it adds is always the same."""
        return names.named(self.model, theta, hyper, rng or np.random.default_rng(0))

    # Its predictions.

    @property
    def _predictive(self) -> Predictive:
        return Predictive(self.posterior, self.likelihood, self.seed)

    def log_predictive(self, rows: RowSource, method: str | None = None) -> Array:
        return self._predictive.log_probabilities(rows, method or self.predictive)

    def intervals(self, rows: RowSource, tails: tuple[float, float]) -> Array:
        return self._predictive.intervals(rows, tails)

    def predictors_at(self, draws: Draws) -> AtDraws:
        """From rows to their (C, S, n) predictors."""
        return jointly(self.model.layout, *names.unnamed(self.model, draws))

    def predictors_under(self, draws: Draws) -> Predictors:
        slopes = self.model.by_column(draws["w"]).T
        return Predictors(self.predictors_at(draws), self.likelihood.probabilities, slopes)

    def without_shortcut(self, rows: RowSource) -> Array | None:
        shortcut = self.predictive == "probit" and self.likelihood.has_shortcut
        return np.exp(self.log_predictive(rows, "quadrature")) if shortcut else None

    def log_joint_at(self, draws: Draws) -> AtDraws:
        predictors, likelihood = self.predictors_at(draws), self.likelihood
        return lambda block: likelihood.log_probabilities(predictors(block))

    def probabilities_at(self, draws: Draws) -> AtDraws:
        predictors, likelihood = self.predictors_at(draws), self.likelihood
        return lambda block: likelihood.probabilities(predictors(block))

    def log_average(self, rows: RowSource, draws: Draws, weights: Array) -> Array:
        probabilities = self.probabilities_at(draws)
        sums = rows.collect(lambda b: weights @ probabilities(b), 4 * len(weights) * self.width)
        return np.log(np.maximum(sums, np.finfo(np.float64).tiny))

    def observed(self, codes: Array) -> Array:
        return np.argsort(self.schema.contrast_order)[codes]

    # What needs its rows.

    def problem(self, design: Design) -> Problem:
        """It is kept with the rows, so that what is known of each row goes when they do."""
        problem = design.worked_out.get("problem")
        if problem is None or problem.model is not self.model:
            problem = problem_of(design, self.link, self.model, self.max_iter)
        return problem

    @property
    def proposal(self) -> GaussianPosterior | None:
        return self.posterior.gaussians.nodes[0] if self.method.proposes else None

    def with_error(self, design: Design) -> "RegressionFit":
        if self.error is not None:
            return self
        error = laplace_error_of(self.problem(design), self.seed)
        return self if error is None else replace(self, error=error)

    def with_evidence(self, design: Design) -> "RegressionFit":
        if self.has_evidence or self.inner.model.is_large:
            return self
        inner = self.inner
        evidence, error = inner.problem(self.reduced(design)).evidence(self.seed)
        size = f"at least {error:.1f}" if np.isfinite(error) else "too large to measure"
        rough = [f"The log evidence is rough: its standard error is {size}."]
        remarks = inner.remarks + ([] if error <= ROUGH_EVIDENCE else rough)
        figures = inner.diagnostics | {"log_evidence_se": error}
        return self.around(replace(inner, evidence=evidence, diagnostics=figures, remarks=remarks))

    def held_out(self, design: Design, factor: int | None = None) -> HeldOut:
        leaving = self.inner._leaving(self.reduced(design))
        problem, work = leaving.problem, leaving.each_row
        if factor is not None:
            work = partial(leaving.each_group, factor, self._of_counts(problem, problem.rows))
        # Only fresh draws make the answer depend on the seed.
        settled = self.posterior.draws is not None or problem.needs_no_check
        seed = None if settled and self.model.groups is None else self.seed
        return problem.latest(f"held out {factor}", (seed, self.method.name), work)

    def held_out_counts(self, design: Design, rows: Rows) -> HeldOut:
        leaving = self.inner._leaving(reduced := self.reduced(design))
        table = rows if reduced is design else reduced.rows
        return leaving.each_row_of_counts(self._of_counts(leaving.problem, table))

    def _leaving(self, design: Design) -> LeavingOut:
        return LeavingOut(
            self.problem(design), self.posterior, self.diagnostics["converged"], self.seed
        )

    def _of_counts(self, problem: Problem, rows: RowSource) -> Problem:
        """The same model, with each row of counts as one observation."""
        if not self.schema.is_of_counts:
            return problem
        table = rows.in_memory("A refit").as_in_the_table()
        return problem.latest(
            "counts", None, lambda: problem.but(rows=table, likelihood=self.binomial)
        )

    @property
    def binomial(self) -> Binomial:
        # A cutpoint's predictor is that of the lower class.
        return Binomial(LINKS[self.link](self.schema.contrast_order[not self.schema.order]))

    @property
    def median_scales(self) -> Array:
        """Of each coefficient's prior sd, under a shrinkage prior or a smooth."""
        return np.median(self.model.scales(self.representatives()), axis=0)

    def departures(self, design: Design) -> tuple[Array, Array, Array]:
        scales = self.median_scales if self.model.scaled else None
        return each_slope_freed(self.problem(design), scales, design)

    # Its twin.

    @property
    def _twin(self) -> RegressionTwin:
        space = TwinSpace(self.model, self.centring)
        return RegressionTwin(self.schema, self.link, space, self.observed)

    def twin(self, design: Design) -> Twin:
        rows = twin_rows(design, self.model.n_raw)
        return self._twin.for_nuts(rows, self.problem(design).guide)

    def pymc_model(self, design: Design) -> Any:
        return self._twin.pymc_model(twin_rows(design, self.model.n_raw).as_in_the_table())

    @property
    def prior_data(self) -> dict[str, Array]:
        return self._twin.prior_data

    def further_variables(self, draws: Draws) -> Draws:
        return self._twin.further_variables(draws)

    @property
    def further_dims(self) -> dict[str, tuple[str, ...]]:
        return self._twin.groupings

    def log_prior(self, draws: Draws) -> Draws:
        return self._twin.log_prior(draws)

    @property
    def knows_its_prior(self) -> bool:
        return self.batches == 1


def problem_of(
    design: Design, link: str, model: Model, max_iter: int, most_ess: int | None = None
) -> Problem:
    conditional = Conditional(design.rows, likelihood_of(design.schema, link), model, max_iter)
    design.worked_out["problem"] = Problem(conditional, design.schema.total_weight, most_ess)
    return design.worked_out["problem"]


def regression_of(fit: BayesianFit) -> RegressionFit | None:
    """For the methods, which only a regression has a choice of."""
    return fit if isinstance(fit, RegressionFit) else None
