"""Least squares for classification (Bishop 4.1.3)."""

from dataclasses import dataclass
from typing import Any

from bayes_linclass.data.design import Design
from bayes_linclass.discriminants.fisher import least_squares
from bayes_linclass.estimators.linear import Discriminant, Discriminants
from bayes_linclass.numerics.class_moments import class_moments
from bayes_linclass.numerics.rows import Array
from bayes_linclass.report.cards import Card


@dataclass(frozen=True, eq=False)
class LeastSquaresFit(Discriminants):
    rank: int


class LeastSquaresClassifier(Discriminant):
    """Linear regression on 1-of-K targets. Dependent columns share their weight.

    Parameters
    ----------
    event : which of two classes the coefficients speak of; by default the second.
    """

    def __init__(self, *, event: Any = None) -> None:
        self.event = event

    @property
    def rank_(self) -> int:
        """The rank of the design, intercept included."""
        return self._fitted.rank

    def outputs(self, X: Any) -> Array:
        """(n, K) fitted targets. They sum to one, but are no probabilities and may leave [0, 1]."""
        return self._linear_scores(X).T

    def _solve(self, design: Design) -> LeastSquaresFit:
        standardiser, n_classes = design.standardiser, len(design.schema.classes)
        moments = class_moments(design.rows, standardiser, n_classes, "shared")
        return LeastSquaresFit(design.schema, standardiser, *least_squares(moments))

    def _card(self) -> Card:
        size, notes = self._fitted.standardiser.size, []
        if self.rank_ < size:
            notes.append(f"The rank is {self.rank_} of {size}, so other coefficients fit as well.")
        return Card("Least-squares classifier", self._data_lines(), self.summary(), notes)
