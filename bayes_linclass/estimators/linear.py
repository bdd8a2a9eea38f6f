"""Estimators whose boundaries are hyperplanes (Bishop 4.1.1, 4.1.2)."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from bayes_linclass.data.schema import Schema
from bayes_linclass.estimators.base import Classifier
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Standardiser


@dataclass(frozen=True, eq=False)
class Discriminants:
    """`weights` is (K, M): a linear function of the standardised columns for each class."""

    schema: Schema
    standardiser: Standardiser
    weights: Array

    def reported(self, weights: Array) -> Array:
        """(..., K, M) weights in raw units; with two classes, the event's less the other's."""
        if self.schema.event is not None:
            weights = np.diff(weights[..., self.schema.contrast_order, :], axis=-2)
        return self.standardiser.to_raw(weights)


def against_baseline(schema: Schema, standardiser: Standardiser, theta: Array) -> Discriminants:
    """A regression's coefficients as discriminants, the baseline's being zero."""
    weights = np.pad(theta.reshape(-1, standardiser.size), ((1, 0), (0, 0)))
    return Discriminants(schema, standardiser, weights[schema.contrast_order])


def kept(path: Array | None) -> Array:
    if path is None:
        raise AttributeError("The path was not kept. Fit with keep_path=True.")
    return path


class LinearClassifier(Classifier):
    @property
    def coef_(self) -> Array:
        """Slopes of the encoded columns: (1, d) for the event, or (K, d) for more classes."""
        return self._raw_weights[:, self._schema.intercept :]

    @property
    def intercept_(self) -> Array:
        """Shape (1,), or (K,) for more classes."""
        raw = self._raw_weights
        return raw[:, 0] if self._schema.intercept else np.zeros(len(raw))

    def signed_distance(self, X: Any) -> Array:
        """The distance to the boundary, in raw units, with the sign of `decision_function`.

        With more classes, for each class the least signed distance to a boundary with a rival.
        """
        scores, linear = self._linear_scores(X), self._discriminants
        slopes = linear.standardiser.to_raw(linear.weights)[:, self._schema.intercept :]
        lengths = cdist(slopes, slopes) + np.eye(len(slopes))
        if not lengths.all():
            raise ValueError("Two classes have the same slopes, so no boundary lies between them.")
        distances = np.empty_like(scores)
        for k, own in enumerate(scores):
            distances[k] = np.delete((own - scores) / lengths[k, :, None], k, axis=0).min(axis=0)
        return distances[1] if len(scores) == 2 else distances.T

    @property
    @abstractmethod
    def _discriminants(self) -> Discriminants: ...

    @property
    def _raw_weights(self) -> Array:
        linear = self._discriminants
        return linear.reported(linear.weights)

    def _linear_scores(self, X: Any) -> Array:
        linear = self._discriminants
        standardiser, event = linear.standardiser, linear.schema.event
        function = standardiser.affine(linear.weights)

        def scores(block: Rows) -> Array:
            values = standardiser.at(block).apply(function)
            if block.offset is not None:
                values[event] += block.offset
            return values

        return self._rows(X).collect(scores)


class Discriminant(LinearClassifier):
    """A model that is its linear functions and no more: it has no probabilities."""

    def summary(self) -> pd.DataFrame:
        """A row for each coefficient."""
        schema = self._schema
        names = schema.column_names
        if schema.event is None:
            names = [f"{label}: {name}" for label in schema.class_names for name in names]
        return self._labelled(pd.DataFrame({"estimate": self._raw_weights.ravel()}, index=names))

    @property
    def _discriminants(self) -> Discriminants:
        return self._fitted

    def _scores(self, X: Any) -> Array:
        return self._linear_scores(X)
