"""What the generative estimators share (Bishop 4.2)."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass._dialect import numbered, option
from bayes_linclass.data.design import Design
from bayes_linclass.data.new_rows import index_of
from bayes_linclass.data.schema import Schema
from bayes_linclass.estimators.bayesian import BayesianClassifier
from bayes_linclass.fits.bayesian import Inference
from bayes_linclass.generative.fit import GenerativeInference
from bayes_linclass.numerics.rows import Array, RowSource
from bayes_linclass.regression.priors import stated as priors
from bayes_linclass.report.cards import Card


class GenerativeClassifier(BayesianClassifier):
    method: str
    class_prior: Any

    @property
    def class_prior_(self) -> Array:
        """The class probabilities in use: `class_prior`, or those learned."""
        return self._model.class_probabilities

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter: `mean`, `sd`, `lower` and `upper`, or under "ml" `estimate`."""
        model = self._model
        if model.method == "bayes":
            return super().summary(level=level)
        return self._labelled(
            pd.DataFrame({"estimate": model.point_estimates()}, index=model.names)
        )

    @abstractmethod
    def _statistics(self, design: Design) -> Any:
        """The record of these rows under a prior of scale 1."""

    @abstractmethod
    def _scaled(self, model: Any) -> Any:
        """The record under the prior that the parameters ask for."""

    @property
    def _model(self) -> Any:
        """The fit under today's `class_prior`, which may have changed since."""
        fit = self._fitted
        chosen = _class_prior(self.class_prior, fit.schema.classes)
        same = chosen is fit.class_prior or np.array_equal(chosen, fit.class_prior)  # type: ignore[arg-type]
        return fit if same else replace(fit, class_prior=chosen)

    @property
    def _inference(self) -> Any:
        if self._fitted.method == "ml":
            raise ValueError(
                f"Maximum likelihood gives no posterior. Fit with {option('method', 'bayes')}."
            )
        return self._model

    def _check_parameters(self) -> None:
        _checks.choice("method", self.method, ("bayes", "ml"))

    def _common_fields(self, design: Design) -> tuple[Schema, int, str, Array | None]:
        chosen = _class_prior(self.class_prior, design.schema.classes)
        return design.schema, _checks.seed_from(self.random_state), self.method, chosen

    def _first_batch(self, design: Design) -> GenerativeInference:
        return self._scaled(self._statistics(design))

    def _solve(self, design: Design) -> GenerativeInference:
        model = self._first_batch(design)
        # A first batch may be too small for maximum likelihood; a whole fit must not be.
        model.density_estimate()
        return model

    def _by_evidence(self, model: GenerativeInference) -> Any:
        if model.method == "ml":
            return model
        return model.widened(priors.scale_by_evidence(lambda s: model.widened(s).log_evidence))

    def _with_wider_prior(self, factor: float) -> Inference:
        return self._inference.widened(factor)

    def _log_probabilities(self, X: Any) -> Array:
        logs = self._model.log_predictive(self._rows(X))
        if np.isnan(logs[0]).any():
            index, impossible = index_of(X), np.flatnonzero(np.isnan(logs[0]))
            rows = numbered(impossible if index is None else index[impossible])
            cure = (
                f"Use {option('method', 'bayes')}."
                if self._fitted.method == "ml"
                else "Check its values."
            )
            raise ValueError(f"Row {rows} has probability zero in every class. {cure}")
        return logs

    def _intervals(self, rows: RowSource, tails: tuple[float, float]) -> Array | None:
        return None if self._fitted.method == "ml" else super()._intervals(rows, tails)

    def _card(self) -> Card:
        model, notes = self._model, []
        if model.method == "bayes":
            notes.append(
                f"The posterior is exact; intervals are central 95%. Log evidence "
                f"{model.log_evidence:,.2f}, of labels and features together."
            )
        return Card(model.title, model.describe(), self.summary(), notes)


def _class_prior(given: Any, classes: Array) -> Array | None:
    if given is None:
        return None
    if isinstance(given, Mapping | pd.Series):
        given = (
            [given.get(label, np.nan) for label in classes.tolist()]
            if len(given) == len(classes)
            else []
        )
    try:
        values = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != classes.shape or not (values > 0).all() or abs(values.sum() - 1) > 1e-6:
        raise ValueError(
            f"class_prior must give a positive probability for each of {_checks.listing(classes)}, "
            "in that order or by name, and they must sum to 1."
        )
    return values / values.sum()
