"""What every fitted model is: one frozen record, so that a fit which fails spoils nothing."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from scipy.spatial.distance import cdist

from bayes_linclass._warnings import noted
from bayes_linclass.data.schema import Schema
from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.numerics.standardise import Standardiser

# Each batch of a partial fit can add its own.
MOST_WARNINGS = 30


@dataclass(frozen=True, eq=False)
class Fit:
    schema: Schema

    # Whether the training rows can be read from it.
    holds_rows: ClassVar[bool] = False

    def with_noted_warnings(self) -> Self:
        if not (new := noted()):
            return self
        warnings = tuple(dict.fromkeys([*self.schema.warnings, *new]))[-MOST_WARNINGS:]
        return replace(self, schema=replace(self.schema, warnings=warnings))

    @property
    def title(self) -> str:
        return "Linear discriminants"

    @property
    def discriminants(self) -> "Discriminants":
        raise NotImplementedError

    def describe(self) -> list[str]:
        schema = self.schema
        formula = [] if schema.formula is None else [f"Formula: {schema.formula.text}"]
        return [*formula, schema.describe_classes(), schema.describe_rows()]

    def review(self) -> tuple[list[str], str | None]:
        """What to say under its summary, and a band where one can be shown."""
        return [], None


@dataclass(frozen=True, eq=False)
class Discriminants(Fit):
    """`weights` is (K, M): a linear function of the standardised columns for each class.

    The event's must lead by `even_odds` for it to be the likelier class.
    """

    standardiser: Standardiser
    weights: Array
    even_odds: float = field(default=0.0, kw_only=True)

    @property
    def discriminants(self) -> "Discriminants":
        return self

    def reported(self, weights: Array) -> Array:
        """(..., K, M) weights in raw units; with two classes, the event's less the other's."""
        if self.schema.event is not None:
            weights = np.diff(weights[..., self.schema.contrast_order, :], axis=-2)
        return self.standardiser.to_raw(weights)

    def scores(self, rows: RowSource) -> Array:
        """(K, n) values, largest for the predicted class."""
        function, event = self.standardiser.affine(self.weights), self.schema.event

        def scores(block: Rows) -> Array:
            values = self.standardiser.at(block).apply(function)
            if event is not None and (self.even_odds or block.offset is not None):
                values[event] += (0.0 if block.offset is None else block.offset) - self.even_odds
            return values

        return rows.collect(scores)

    def distances(self, rows: RowSource) -> Array:
        """(K, n): for each class, the least signed distance to its boundary with a rival."""
        scores = self.scores(rows)
        slopes = self.standardiser.to_raw(self.weights)[:, self.schema.intercept :]
        lengths = cdist(slopes, slopes) + np.eye(len(slopes))
        if not lengths.all():
            raise ValueError("Two classes have the same slopes, so no boundary lies between them.")
        distances = np.empty_like(scores)
        for k, own in enumerate(scores):
            distances[k] = np.delete((own - scores) / lengths[k, :, None], k, axis=0).min(axis=0)
        return distances


@dataclass(frozen=True, eq=False)
class AtCutpoints(Discriminants):
    """Of ordered classes: `weights` has a function for each cutpoint, not for each class."""

    def scores(self, rows: RowSource) -> Array:
        raise ValueError(
            "Which of several ordered classes is likeliest is no linear function, so there is no "
            "such distance. Use decision_function or predict_proba."
        )


def kept(path: Array | None) -> Array:
    if path is None:
        raise AttributeError("The path was not kept. Fit with keep_path=True.")
    return path
