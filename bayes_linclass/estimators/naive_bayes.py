"""Naive Bayes for discrete features (Bishop 4.2.3)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _limits
from bayes_linclass._checks import Seed
from bayes_linclass.data.design import Design, Needs
from bayes_linclass.estimators.generative import GenerativeClassifier
from bayes_linclass.generative.dirichlet import count_states
from bayes_linclass.generative.naive_bayes import NaiveBayesInference
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.priors import stated as priors


class NaiveBayes(GenerativeClassifier):
    """Binary and categorical features, independent within a class. A missing one is summed out.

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
        fit = self._fitted
        return pd.DataFrame(fit.table.T, index=fit.coords["state"], columns=self.classes_)

    @property
    def alpha_(self) -> float:
        """The count that was used."""
        return self._fitted.alpha

    @property
    def coef_(self) -> Array:
        """If all features are binary, the slopes of their second states (4.82)."""
        return self._linear_weights[:, 1:]

    @property
    def intercept_(self) -> Array:
        """The intercepts that go with `coef_`."""
        return self._linear_weights[:, 0]

    @property
    def _linear_weights(self) -> Array:
        model, schema = self._model, self._schema
        if (model.states.sizes != 2).any() or not model.table.all():
            raise AttributeError("Slopes need binary features, and no probability of zero.")
        off, on = np.log(model.table[:, ::2]), np.log(model.table[:, 1::2])
        weights = np.column_stack([np.log(model.class_probabilities) + off.sum(axis=1), on - off])
        return weights if schema.event is None else np.diff(weights[schema.contrast_order], axis=0)

    def _needs(self) -> Needs:
        return replace(super()._needs(), discrete=True, categories=self.categories)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.method == "bayes":
            priors.check_scale("alpha", self.alpha)

    def _statistics(self, design: Design) -> NaiveBayesInference:
        sizes = np.array([len(levels) for levels in design.schema.encoder.levels.values()])
        size, cure = (
            len(design.schema.classes) * sizes.sum(),
            "Merge rare levels, or use fewer columns.",
        )
        _limits.require(size, _limits.DENSITY_PARAMETERS, "classes times states", cure)
        counts = count_states(design.rows, len(design.schema.classes), sizes)
        return NaiveBayesInference(*self._common_fields(design), *counts, 1.0)

    def _next_batch(self, design: Design) -> NaiveBayesInference:
        last, new = self._fitted, self._statistics(design)
        totals, states = last.class_totals + new.class_totals, last.states.plus(new.states.counts)
        return self._scaled(replace(last, class_totals=totals, states=states, alpha=1.0))

    def _scaled(self, model: NaiveBayesInference) -> NaiveBayesInference:
        if isinstance(self.alpha, str):
            return self._by_evidence(model)
        return replace(model, alpha=float(self.alpha))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
