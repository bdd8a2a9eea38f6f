"""What the generative estimators share (Bishop 4.2)."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass._dialect import numbered, option
from bayes_linclass.data.design import Design
from bayes_linclass.data.new_rows import index_of
from bayes_linclass.estimators.base import of_fit
from bayes_linclass.estimators.bayesian import BayesianClassifier
from bayes_linclass.generative.fit import CLOSED_FORMS, GenerativeFit, Shared, class_prior_of
from bayes_linclass.numerics.rows import Array

G = TypeVar("G", bound=GenerativeFit)


class GenerativeClassifier(BayesianClassifier[G]):
    method: str
    class_prior: Any

    class_prior_: Array = of_fit(
        "class_probabilities", "The class probabilities in use: `class_prior`, or those learned."
    )

    def summary(self, *, level: float = 0.95, direction: bool = False) -> pd.DataFrame:
        """A row for each parameter: `mean`, `sd`, `lower` and `upper`, or under "ml" `estimate`.

        `direction` adds `p_direction`, the probability of the parameter's likelier sign.
        """
        fit = self._fit
        if direction:
            fit.require_posterior()
        if fit.method.has_posterior:
            table = super().summary(level=level, direction=direction)
        else:
            table = self._labelled(pd.DataFrame({"estimate": fit.point_estimates()}, fit.names))
        # Each parameter names its own class, which a figure's axis must not contradict.
        table.attrs["outcome"] = ""
        return table

    @property
    def _fit(self) -> G:
        """Under today's `class_prior`, which may have changed since."""
        fit = super()._fit
        chosen = class_prior_of(self.class_prior, fit.schema.classes)
        same = chosen is fit.class_prior or np.array_equal(chosen, fit.class_prior)  # type: ignore[arg-type]
        return fit if same else replace(fit, class_prior=chosen)

    def _shared(self, design: Design) -> Shared:
        method, seed = CLOSED_FORMS[self.method], _checks.seed_of_a_fit(self.random_state)
        chosen = class_prior_of(self.class_prior, design.schema.classes)
        return design.schema, seed, method, chosen, float(method.has_posterior)

    def _check_parameters(self) -> None:
        _checks.choice("method", self.method, list(CLOSED_FORMS))

    def _solve(self, design: Design) -> G:
        model = self._update(None, design)
        # A first batch may be too small for maximum likelihood; a whole fit must not be.
        model.density_estimate()
        return model

    def _log_probabilities(self, X: Any, method: str | None = None) -> Array:
        logs = self._fit.log_predictive(self._rows(X))
        if np.isnan(logs[0]).any():
            index, impossible = index_of(X), np.flatnonzero(np.isnan(logs[0]))
            rows = numbered(impossible if index is None else index[impossible])
            exact = self._fit.method.has_posterior
            cure = "Check its values." if exact else f"Use {option('method', 'bayes')}."
            raise ValueError(f"Row {rows} has probability zero in every class. {cure}")
        return logs
