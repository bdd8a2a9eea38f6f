"""Logistic regression by maximum likelihood (Bishop 4.3)."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bayes_linclass import _checks
from bayes_linclass._checks import Seed
from bayes_linclass._dialect import option
from bayes_linclass.data.design import Design
from bayes_linclass.data.thin_levels import point_out_tiny_levels
from bayes_linclass.estimators.base import of_fit
from bayes_linclass.estimators.curves import WithCurves
from bayes_linclass.estimators.probabilistic import ProbabilisticClassifier
from bayes_linclass.fits.base import kept
from bayes_linclass.fits.curves import FIGURES
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.likelihoods import LINKS
from bayes_linclass.regression.likelihoods.logit import Logit
from bayes_linclass.regression.likelihoods.softmax import Softmax
from bayes_linclass.regression.maximum_likelihood import (
    MAX_ITER,
    MaximumLikelihoodFit,
    fit_maximum_likelihood,
)
from bayes_linclass.report.cards import Card


class LogisticRegression(WithCurves, ProbabilisticClassifier[MaximumLikelihoodFit]):
    """Logistic, probit, cloglog, softmax or ordinal regression by plain maximum likelihood.

    Separated classes give a `SeparationWarning` and dependent columns an `AliasingWarning`. The
    model then still predicts, and the standard errors that do not exist are NaN.

    Parameters
    ----------
    link : "logit", or for two or ordered classes "probit" or "cloglog".
    solver : "newton" (IRLS), "gradient" (steepest descent) or "sequential" (a row at a time).
    fit_intercept : whether the model has one.
    event : which of two classes the coefficients speak of; by default the second.
    reference : of unordered classes, the baseline that the others are set against.
    order : the classes from lowest to highest, for a cumulative model with shared slopes. True
        takes the order from an ordered categorical or from numbers, and False ignores any.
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
        reference: Any = None,
        order: Any = None,
        max_iter: int | None = None,
        keep_path: bool = False,
        random_state: Seed = 0,
    ) -> None:
        self.link = link
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.event = event
        self.reference = reference
        self.order = order
        self.max_iter = max_iter
        self.keep_path = keep_path
        self.random_state = random_state

    @property
    def standard_errors_(self) -> Array:
        """In the order of `summary()`, from the expected information, as in R's `glm`.

        With ordered classes they are from the observed information, as in `ordinal::clm`.
        """
        return np.where(self._fit.unidentified, np.nan, self._fit.estimate.sd)

    @property
    def cov_(self) -> Array:
        """The estimates' covariance, in the same order."""
        unknown = self._fit.unidentified
        return np.where(unknown[:, None] | unknown, np.nan, self._fit.estimate.cov)

    log_likelihood_: float = of_fit(
        "log_likelihood", "Of the individual outcomes, with no binomial coefficient."
    )
    aic_: float = of_fit("aic", "Akaike's criterion; lower is better.")
    bic_: float = of_fit(
        "bic", "Schwarz's criterion (4.139, times -2), counting rows by their weight."
    )
    converged_: bool = of_fit(
        "converged", "Whether a maximum was reached; with separated classes there is none."
    )
    n_iter_: int = of_fit("n_iter", "Steps or epochs taken.")

    @property
    def path_(self) -> Array:
        """The raw coefficients at the start and after each step, a row for each."""
        return kept(self._fit.path)

    @property
    def loss_path_(self) -> Array:
        """The negative log likelihood along `path_`."""
        return kept(self._fit.losses)

    def summary(self, *, level: float = 0.95, odds_ratios: bool = False) -> pd.DataFrame:
        """A row for each coefficient: `estimate`, `se`, and Wald's `z`, `p_value`, interval.

        `odds_ratios` adds their exponentials, and puts a few contrasts in the place of each spline
        or polynomial.
        """
        tabulate = self._summary_for_readers if odds_ratios else self._coefficients
        return tabulate(level, odds_ratios)

    def _coefficients(self, level: float, odds_ratios: bool) -> pd.DataFrame:
        estimate, se = self._fit.estimate.mean, self.standard_errors_
        lower, upper = estimate + ndtri(_checks.tails(level))[:, None] * se
        columns = {"mean": estimate, "sd": se, "lower": lower, "upper": upper}
        figures = pd.DataFrame(columns, index=self._schema.coefficient_names)
        return self._labelled(self._completed(figures, odds_ratios), level)

    def _completed(self, figures: pd.DataFrame, odds_ratios: bool) -> pd.DataFrame:
        estimate, se, lower, upper = figures[FIGURES].to_numpy().T
        with np.errstate(invalid="ignore"):
            z = estimate / se
        columns = {"estimate": estimate, "se": se, "z": z, "p_value": 2 * ndtr(-np.abs(z))}
        columns |= {"lower": lower, "upper": upper}
        if odds_ratios:
            columns |= as_odds_ratios(self._fit.link, estimate, lower, upper)
        return pd.DataFrame(columns, index=figures.index)

    def _in_own_words(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.rename(columns={"mean": "estimate", "sd": "se"})

    def _card(self) -> Card:
        return replace(super()._card(), table=self._summary_for_readers(0.95, False))

    def _check_parameters(self) -> None:
        _checks.choice("link", self.link, list(LINKS))
        self._roles.check()
        _checks.choice("solver", self.solver, list(MAX_ITER))
        if self.max_iter is not None:
            _checks.count("max_iter", self.max_iter)

    def _solve(self, design: Design) -> MaximumLikelihoodFit:
        most = self.max_iter or MAX_ITER[self.solver]
        seed = _checks.seed_of_a_fit(self.random_state)
        point_out_tiny_levels(design.schema)
        return fit_maximum_likelihood(design, self.link, self.solver, most, self.keep_path, seed)

    def _scores(self, X: Any) -> Array:
        if self._schema.order:
            return super()._scores(X)
        return self._fit.discriminants.scores(self._rows(X))

    def _multi_class(self) -> bool:
        return self.link == Softmax.link or self._roles.ordered


def as_odds_ratios(link: str, centre: Array, lower: Array, upper: Array) -> dict[str, Array]:
    if link != Logit.link:
        cure = f"For odds ratios use {option('link', Logit.link)}."
        raise ValueError(f"{link.capitalize()} coefficients are not log odds. {cure}")
    with np.errstate(over="ignore"):
        ends = {"odds_ratio_lower": np.exp(lower), "odds_ratio_upper": np.exp(upper)}
        return {"odds_ratio": np.exp(centre), **ends}
