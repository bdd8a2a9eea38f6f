"""Naive Bayes for discrete features (Bishop 4.2.3)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from bayes_linclass._checks import Seed
from bayes_linclass.data.design import Design, Needs
from bayes_linclass.estimators.base import of_fit
from bayes_linclass.estimators.generative import GenerativeClassifier
from bayes_linclass.generative.fit import CLOSED_FORMS
from bayes_linclass.generative.naive_bayes import NaiveBayesFit, fit_naive_bayes
from bayes_linclass.numerics.evidence import check_scale


class NaiveBayes(GenerativeClassifier[NaiveBayesFit]):
    """Binary and categorical features, independent within a class. A missing one is summed out.

    `coef_` and `intercept_` exist if all features are binary. Slopes are of second states (4.82).

    Parameters
    ----------
    method : "bayes", the exact posterior; or "ml", the unsmoothed shares.
    alpha : the Dirichlet prior's count for each state, or "evidence" to choose it.
    class_prior : fixed class probabilities, in the order of `classes_` or by name; by default they
        are learned. `set_params(class_prior=...)` changes them without refitting.
    categories : the levels of columns, by name or position, where the rows may not show them all.
        A pandas categorical's declared levels count too.
    event : which of two classes coefficients and effects speak of; by default the second.
    keep_data : whether to keep the training rows for checks and draws.
    random_state : fixes every Monte Carlo step of the fitted model.
    """

    def __init__(
        self,
        *,
        method: str = "bayes",
        alpha: float | str = 1.0,
        class_prior: Any = None,
        categories: Mapping[Any, Sequence[Any]] | None = None,
        event: Any = None,
        keep_data: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.method = method
        self.alpha = alpha
        self.class_prior = class_prior
        self.categories = categories
        self.event = event
        self.keep_data = keep_data
        self.random_state = random_state

    @property
    def state_probabilities_(self) -> pd.DataFrame:
        """The probability of each state (rows) in each class (columns)."""
        fit = self._fit
        return pd.DataFrame(fit.table.T, index=fit.coords["state"], columns=self.classes_)

    alpha_: float = of_fit("alpha", "The count that was used.")

    def _needs(self) -> Needs:
        return replace(super()._needs(), discrete=True, categories=self.categories)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if CLOSED_FORMS[self.method].has_posterior:
            check_scale("alpha", self.alpha)

    def _update(self, last: NaiveBayesFit | None, design: Design) -> NaiveBayesFit:
        fit = last.updated(design) if last else fit_naive_bayes(design, self._shared(design))
        return fit.scaled(self.alpha)
