"""Logistic regression by maximum likelihood (Bishop 4.3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayes_linclass import _checks
from bayes_linclass._checks import Seed, listing
from bayes_linclass._dialect import option
from bayes_linclass._warnings import AliasingWarning, ConvergenceWarning, SeparationWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.estimators.linear import Discriminants, LinearClassifier, against_baseline, kept
from bayes_linclass.estimators.probabilistic import ProbabilisticClassifier
from bayes_linclass.numerics.rows import Array, RowSource
from bayes_linclass.regression import predictive
from bayes_linclass.regression.likelihoods import LINKS, likelihood_for
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.maximum_likelihood import (
    MAX_ITER,
    MaximumLikelihoodFit,
    fit_maximum_likelihood,
)
from bayes_linclass.regression.objective import log_likelihood_along
from bayes_linclass.regression.posterior import Posterior
from bayes_linclass.report.cards import Card


@dataclass(frozen=True, eq=False)
class LogisticFit:
    """`unidentified` marks coefficients with no standard error; `problems` say why."""

    schema: Schema
    link: str
    estimate: Posterior
    unidentified: Array
    log_likelihood: float
    rank: int
    converged: bool
    n_iter: int
    problems: list[str]
    path: Array | None
    losses: Array | None

    @property
    def likelihood(self) -> Likelihood:
        return likelihood_for(self.link, len(self.schema.classes), self.schema.event)


class LogisticRegression(ProbabilisticClassifier, LinearClassifier):
    """Logistic, probit or softmax regression by maximum likelihood, with no penalty.

    Separated classes give a `SeparationWarning` and dependent columns an `AliasingWarning`. The
    model then still predicts, and the standard errors that do not exist are NaN.

    Parameters
    ----------
    link : "logit", or for two classes "probit".
    solver : "newton" (IRLS), "gradient" (steepest descent) or "sequential" (a row at a time).
    fit_intercept : whether the model has one.
    event : which of two classes the coefficients speak of; by default the second.
    max_iter : the most steps or epochs; by default 100, 20,000 and 500 for the three solvers.
    keep_path : whether to keep `path_` and `loss_path_`.
    random_state : fixes the order of sequential updates.
    """

    _regression = True

    def __init__(
        self,
        *,
        link: str = "logit",
        solver: str = "newton",
        fit_intercept: bool = True,
        event: Any = None,
        max_iter: int | None = None,
        keep_path: bool = False,
        random_state: Seed = 0,
    ) -> None:
        self.link = link
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.event = event
        self.max_iter = max_iter
        self.keep_path = keep_path
        self.random_state = random_state

    @property
    def standard_errors_(self) -> Array:
        """From the expected information, as in R's `glm`, in the order of `summary()`."""
        return np.where(self._fitted.unidentified, np.nan, self._fitted.estimate.sd)

    @property
    def cov_(self) -> Array:
        """The estimates' covariance, in the same order."""
        unknown = self._fitted.unidentified
        return np.where(unknown[:, None] | unknown, np.nan, self._fitted.estimate.cov)

    @property
    def log_likelihood_(self) -> float:
        """Of the individual outcomes, with no binomial coefficient."""
        return self._fitted.log_likelihood

    @property
    def aic_(self) -> float:
        """Akaike's criterion; lower is better."""
        return 2 * self._fitted.rank - 2 * self.log_likelihood_

    @property
    def bic_(self) -> float:
        """Schwarz's criterion (4.139, times -2), counting rows by their weight."""
        penalty = self._fitted.rank * np.log(self._schema.total_weight)
        return float(penalty - 2 * self.log_likelihood_)

    @property
    def converged_(self) -> bool:
        """Whether a maximum was reached; with separated classes there is none."""
        return self._fitted.converged

    @property
    def n_iter_(self) -> int:
        """Steps or epochs taken."""
        return self._fitted.n_iter

    @property
    def path_(self) -> Array:
        """The raw coefficients at the start and after each step, a row for each."""
        return kept(self._fitted.path)

    @property
    def loss_path_(self) -> Array:
        """The negative log likelihood along `path_`."""
        return kept(self._fitted.losses)

    def summary(self, *, level: float = 0.95, odds_ratios: bool = False) -> pd.DataFrame:
        """A row for each coefficient: `estimate`, `se`, and Wald's `z`, `p_value`, interval."""
        fit, se = self._fitted, self.standard_errors_
        estimate = fit.estimate.mean
        lower, upper = np.where(np.isnan(se), np.nan, fit.estimate.quantiles(_checks.tails(level)))
        z = estimate / se
        columns = {"estimate": estimate, "se": se, "z": z, "p_value": 2 * ndtr(-np.abs(z))}
        columns |= {"lower": lower, "upper": upper}
        if odds_ratios:
            require_log_odds(fit.link)
            with np.errstate(over="ignore"):
                ratios = np.exp([estimate, lower, upper])
            columns |= zip(
                ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"], ratios, strict=True
            )
        return self._labelled(pd.DataFrame(columns, index=self._schema.coefficient_names))

    @property
    def _discriminants(self) -> Discriminants:
        estimate = self._fitted.estimate
        return against_baseline(self._schema, estimate.standardiser, estimate.location)

    def _check_parameters(self) -> None:
        _checks.choice("link", self.link, list(LINKS))
        _checks.choice("solver", self.solver, list(MAX_ITER))
        if self.max_iter is not None:
            _checks.count("max_iter", self.max_iter)

    def _solve(self, design: Design) -> LogisticFit:
        schema, standardiser = design.schema, design.standardiser
        likelihood = likelihood_for(self.link, len(schema.classes), schema.event)
        rng = np.random.default_rng(_checks.seed_from(self.random_state))
        max_iter = self.max_iter or MAX_ITER[self.solver]
        fit = fit_maximum_likelihood(
            design.rows, standardiser, likelihood, self.solver, max_iter, self.keep_path, rng
        )
        problems = _problems(fit, schema, self.solver)
        for text, category in problems:
            warn(text, category)
        path = losses = None
        if self.keep_path:
            steps = np.array(fit.ascent.path)
            path = standardiser.to_raw(steps)
            losses = -log_likelihood_along(design.rows, standardiser, likelihood, steps)
        return LogisticFit(
            schema,
            self.link,
            fit.estimate,
            fit.unidentified,
            fit.log_likelihood,
            fit.rank,
            fit.ascent.stop == "converged" and fit.separation is None,
            fit.ascent.n_iter,
            [text for text, _ in problems],
            path,
            losses,
        )

    def _scores(self, X: Any) -> Array:
        return self._linear_scores(X)

    def _log_probabilities(self, X: Any) -> Array:
        fit = self._fitted
        return predictive.log_predictive(self._rows(X), fit.estimate, fit.likelihood, "plugin", 0)

    def _intervals(self, rows: RowSource, tails: tuple[float, float]) -> Array | None:
        fit = self._fitted
        if not fit.converged:
            return None
        return predictive.intervals(rows, fit.estimate, fit.likelihood, tails, 0)

    def _card(self) -> Card:
        fit = self._fitted
        kind = fit.likelihood.kind.capitalize()
        figures = (
            f"Intervals are Wald's, 95%. Log likelihood {fit.log_likelihood:,.2f}, "
            f"AIC {self.aic_:,.2f}, BIC {self.bic_:,.2f}."
        )
        title, band = f"{kind} regression, by maximum likelihood", "poor" if fit.problems else None
        return Card(title, self._data_lines(), self.summary(), [figures, *fit.problems], band)

    def __sklearn_tags__(self) -> Any:
        return with_link_tags(super().__sklearn_tags__(), self.link)


def with_link_tags(tags: Any, link: str) -> Any:
    tags.classifier_tags.multi_class = link != "probit"
    return tags


def require_log_odds(link: str) -> None:
    if link != "logit":
        raise ValueError(
            f"Probit coefficients are not log odds. For odds ratios use {option('link', 'logit')}."
        )


def _problems(fit: MaximumLikelihoodFit, schema: Schema, solver: str) -> list[tuple[str, Any]]:
    names, problems = schema.encoder.names, list[tuple[str, Any]]()
    if len(fit.aliased_columns):
        text = (
            f"The columns {listing(names[j] for j in fit.aliased_columns)} are aliased: constant "
            "or linearly dependent. Their coefficients are not identified and have no standard "
            "errors. Remove one, or use BayesianLogisticRegression."
        )
        problems.append((text, AliasingWarning))
    if fit.separation is not None:
        unbounded = listing(np.array(schema.coefficient_names)[fit.unidentified])
        text = (
            f"{'Complete' if fit.separation.complete else 'Quasi-complete'} separation by "
            f"{listing(names[j] for j in fit.separation.columns)}: maximum likelihood has no "
            f"finite answer for {unbounded}. The values given for these only classify alike, and "
            "have no standard errors. Use BayesianLogisticRegression, whose posterior exists."
        )
        problems.append((text, SeparationWarning))
    elif fit.ascent.stop != "converged":
        text = (
            f"The {solver} solver did not converge: it stopped ({fit.ascent.stop}) after "
            f"{fit.ascent.n_iter:,} steps. Raise max_iter"
        )
        problems.append(
            (
                text + ("." if solver == "newton" else ", or use solver='newton'."),
                ConvergenceWarning,
            )
        )
    return problems
