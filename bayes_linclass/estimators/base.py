"""What every estimator shares."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from operator import attrgetter
from time import perf_counter
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from bayes_linclass._dialect import spelled
from bayes_linclass._warnings import noting
from bayes_linclass.data.classes.roles import Asked
from bayes_linclass.data.clones import Inheritance, formula_applies, inheritance_from, roles_for
from bayes_linclass.data.design import Design, Needs, build_design
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.turns import turn_with
from bayes_linclass.data.new_rows import new_rows
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames
from bayes_linclass.data.training import table_of
from bayes_linclass.fits.base import Fit
from bayes_linclass.numerics.rows import Array, RowSource
from bayes_linclass.report.cards import Card
from bayes_linclass.storage import saving

F = TypeVar("F", bound=Fit)


def of_fit(attribute: str, doc: str) -> Any:
    """A fitted attribute that is read straight from the record."""
    return property(attrgetter(f"_fit.{attribute}"), doc=doc)


class Classifier(ClassifierMixin, BaseEstimator, ABC, Generic[F]):
    """All that is fitted is the one record `_fit`. `_design` holds the training rows, if kept.

    A clone has neither, and holds what it knows of its original in `_inherited`.
    """

    event: Any
    _design: Design | None = None
    _inherited: Inheritance | None = None
    _regression: ClassVar[bool] = False
    # Set only on a copy, made to predict every row as if from an unseen group.
    _new_groups = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a frame. A weight of 2 counts a row twice.

        A model from `blc.fit` keeps its formula, as do its clones, so X needs its columns.
        """
        self._check_parameters()
        with noting():
            formula = self._formula_for(X)
            needs = self._needs_for(y, formula)
            if frames.is_dask(X):
                from bayes_linclass.data.partitioned import design_from_arrays

                return self._fit_design(design_from_arrays(X, y, sample_weight, needs, formula))
            return self._fit_frame(formula, X, y, sample_weight, needs)

    def predict(self, X: Any) -> Array:
        """The class of each row, in the labels' own type."""
        best = self._scores(X).argmax(axis=0)
        return self.classes_[best]

    def decision_function(self, X: Any) -> Array:
        """With two classes, a score that is positive for `classes_[1]`; otherwise one per class."""
        scores = self._scores(X)
        return scores[1] - scores[0] if len(scores) == 2 else scores.T

    def describe(self) -> str:
        """The model in words: its event, its rows, its estimates and how far to trust them."""
        return self._card_with_warnings().text()

    def save(self, path: str | os.PathLike[str], *, include_data: bool = False) -> None:
        """Write the model for `blc.load`. With `include_data`, the training rows it keeps too.

        A model with more columns than rows predicts from its rows, so it needs `include_data`.
        """
        name, fit = type(self).__name__, self._with_evidence(self._settled())
        if not type(self).__module__.startswith("bayes_linclass."):
            raise TypeError(f"{name} is not one of this package's estimators. Use pickle for it.")
        if fit.holds_rows and not include_data:
            raise ValueError(
                "With more columns than rows a model predicts from its training rows, so its file "
                "would hold every one of them. Nothing was written. If the file may be shared as "
                f"the data is, pass {spelled('include_data=True', '--include-data')}."
            )
        has_none_to_add = not hasattr(self, "keep_data") or (fit.holds_rows and not self._design)
        design = self._rows_kept("include_data") if include_data and not has_none_to_add else None
        saving.save(path, name, self.get_params(), fit, design)

    def summary(self) -> pd.DataFrame:
        """A row for each coefficient."""
        schema = self._schema
        names = schema.column_names
        if schema.event is None:
            names = [f"{label}: {name}" for label in schema.class_names for name in names]
        return self._labelled(pd.DataFrame({"estimate": self._raw_weights.ravel()}, index=names))

    @available_if(lambda model: not model._needs().discrete)
    def signed_distance(self, X: Any) -> Array:
        """The distance to the boundary, in raw units, with the sign of `decision_function`.

        With more classes, for each class the least signed distance to a boundary with a rival.
        """
        if self._schema.groups:
            raise ValueError(
                "With group-level terms each group has its own boundary, so there is no one "
                "distance. Use decision_function."
            )
        distances = self._fit.discriminants.distances(self._rows(X))
        return distances[1] if len(distances) == 2 else distances.T

    @property
    def coef_(self) -> Array:
        """Slopes of the encoded columns: (1, d) for two or ordered classes, or else (K, d)."""
        return self._raw_weights[: 1 if self._schema.order else None, self._schema.intercept :]

    @property
    def intercept_(self) -> Array:
        """Shape (1,), or (K,) for more classes. With ordered ones, minus each cutpoint."""
        raw = self._raw_weights
        return raw[:, 0] if self._schema.intercept else np.zeros(len(raw))

    @property
    def classes_(self) -> Array:
        """The classes, sorted."""
        return self._schema.classes

    @property
    def event_(self) -> Any:
        """The class that coefficients and effects speak of; None with more than two classes."""
        event = self._schema.event
        return None if event is None else self.classes_.tolist()[event]

    @property
    def n_features_in_(self) -> int:
        """The number of raw columns that the model reads."""
        return len(self._schema.encoder.columns)

    @property
    def feature_names_in_(self) -> Array:
        """Their names, if it was fitted to a table."""
        if not self._schema.encoder.named:
            raise AttributeError("This model was fitted to columns without names.")
        return np.array(self._schema.encoder.columns, dtype=object)

    @abstractmethod
    def _solve(self, design: Design) -> F: ...

    def _scores(self, X: Any) -> Array:
        """(K, n) values, largest for the predicted class."""
        return self._fit.discriminants.scores(self._rows(X))

    def _card(self) -> Card:
        return Card(self._fit.title, self._fit.describe(), self.summary(), *self._fit.review())

    def _card_with_warnings(self) -> Card:
        card = self._card()
        unsaid = [text for text in self._schema.warnings if text not in card.notes]
        return replace(card, notes=[*unsaid, *card.notes])

    def _check_parameters(self) -> None:
        """Called before the data is touched."""

    def _multi_class(self) -> bool:
        return True

    @property
    def _roles(self) -> Asked:
        return Asked(self.event, getattr(self, "reference", None), getattr(self, "order", False))

    def _needs(self) -> Needs:
        intercept = bool(getattr(self, "fit_intercept", True))
        return Needs(type(self).__name__, self._roles, intercept, self._regression)

    def _needs_under(self, formula: Formula | None) -> Needs:
        """For a discrete model, C() declares a column to be categories, as `categories` does."""
        needs = self._needs()
        if formula is None or not isinstance(needs.categories, Mapping | None):
            return needs
        declared = dict.fromkeys(formula.declared_columns, ())
        return replace(needs, categories={**declared, **(needs.categories or {})})

    def _needs_for(self, y: Any, formula: Formula | None) -> Needs:
        roles = roles_for(y, self._roles, self._inherited, self._treats_classes_alike())
        return replace(self._needs_under(formula), roles=roles)

    def _treats_classes_alike(self) -> bool:
        """Whether its predictions are the same whichever class is the event or the baseline."""
        return getattr(self, "link", None) != "cloglog"

    @property
    def _formula(self) -> Formula | None:
        if self.__sklearn_is_fitted__():
            return self._schema.formula
        return None if self._inherited is None else self._inherited.formula

    @property
    def _origin(self) -> Inheritance:
        """What a clone or a refit is to know of it."""
        if self.__sklearn_is_fitted__():
            return inheritance_from(self._schema, self._roles)
        return self._inherited or Inheritance()

    def _formula_for(self, X: Any) -> Formula | None:
        formula = self._formula
        if formula is None or not formula_applies(formula, X):
            return None
        return formula.for_a_fit(self._needs().intercept)

    def _fit_frame(
        self, formula: Formula | None, X: Any, y: Any, weights: Any, needs: Needs
    ) -> Self:
        """Or any other rows in memory."""
        with turn_with(X, formula):
            design = build_design(table_of(formula, X, y, weights, needs.discrete), needs, formula)
        return self._fit_design(design)

    def _fit_design(self, design: Design) -> Self:
        began = perf_counter()
        fit = self._solve(design).with_noted_warnings()
        design.worked_out["seconds"] = perf_counter() - began
        return self._hold(fit, design if getattr(self, "keep_data", False) else None)

    def _hold(self, fit: F, design: Design | None) -> Self:
        self.__dict__.update(_fit=fit, _design=design)
        return self

    @property
    def _fit(self) -> F:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return vars(self)["_fit"]

    def _with_evidence(self, fit: F) -> F:
        return fit

    def _settled(self) -> F:
        """The fit, with anything worked out that waited until it was to be shown or saved."""
        return self._fit

    def _rows_kept(self, purpose: str) -> Design:
        if self._design is None:
            raise ValueError(
                f"{purpose} needs the training rows, and this model holds none. They are dropped "
                "by keep_data=False, by partial_fit, by saving without include_data=True, and by "
                "pickling, which is also how a model comes back from a process under n_jobs."
            )
        self._design.require_unchanged()
        return self._design

    @property
    def _raw_weights(self) -> Array:
        linear = self._fit.discriminants
        return linear.reported(linear.weights)

    @property
    def _schema(self) -> Schema:
        # As stored: a subclass's `_fit` may follow parameters that have since been set wrongly.
        return vars(self)["_fit"].schema if self.__sklearn_is_fitted__() else self._fit.schema

    def _rows(self, X: Any) -> RowSource:
        return new_rows(self._schema.encoder, X, type(self).__name__, self._new_groups)

    def _labelled(self, table: pd.DataFrame, level: float | None = None) -> pd.DataFrame:
        """A summary that says, wherever it is shown, what its event and rows are."""
        schema = self._schema
        caption = []
        if schema.order:
            table.attrs["cutpoints"] = schema.cutpoint_names
        elif schema.event is None and self._regression:
            caption.append(f"against {schema.label} = {schema.contrast_names[0]}")
        if schema.dropped:
            caption.append(f"{schema.dropped:,} rows dropped")
        if schema.gaps is not None:
            caption.append(f"{schema.gaps.rows:,} rows imputed, as missing at random")
        if schema.survey is not None:
            caption.append("under a survey design")
        table.attrs |= {"event": self.event_, "rows_used": schema.rows_used}
        table.attrs["rows_dropped"] = schema.dropped
        table.attrs |= {} if level is None else {"level": level}
        return schema.captioned(table, *caption)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle is passed on as a saved file is, so it too leaves the training rows out."""
        state = super().__getstate__()
        if self._design is None:
            return state
        return state | {"_fit": self._with_evidence(self._settled()), "_design": None}

    def __copy__(self) -> Self:
        return self._with_state(self.__dict__)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._with_state(deepcopy(self.__dict__, memo))

    def _with_state(self, state: dict[str, Any]) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(state)
        return other

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        clone._inherited = self._origin
        return clone

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        takes, tags.classifier_tags.multi_class = tags.input_tags, self._multi_class()
        takes.categorical = takes.allow_nan = takes.string = self._needs().discrete
        takes.sparse = True
        return tags

    def _repr_html_(self) -> str:
        if not self.__sklearn_is_fitted__():
            return self._repr_html_inner()
        return self._card_with_warnings().html()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}
