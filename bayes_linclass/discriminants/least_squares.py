"""Least squares for classification (Bishop 4.1.3), from class moments."""

from dataclasses import dataclass

import numpy as np

from bayes_linclass.data.design import Design
from bayes_linclass.fits.base import Discriminants
from bayes_linclass.numerics.class_moments import class_moments
from bayes_linclass.numerics.rank import spectrum


@dataclass(frozen=True, eq=False)
class LeastSquaresFit(Discriminants):
    rank: int
    title = "Least-squares classifier"

    def review(self) -> tuple[list[str], str | None]:
        size = self.standardiser.size
        note = f"The rank is {self.rank} of {size}, so other coefficients fit as well."
        return [note] * (self.rank < size), None


def fit_least_squares(design: Design) -> LeastSquaresFit:
    """The weights for 1-of-K targets, of least norm on standardised columns."""
    moments = class_moments(design.rows, design.standardiser, len(design.schema.classes), "shared")
    total = moments.counts.sum()
    share = moments.counts / total
    centre = share @ moments.means
    columns = spectrum(moments.scatter.sum(axis=0) + moments.between, total)
    slopes = columns.solve((moments.counts[:, None] * (moments.means - centre)).T).T
    weights = np.column_stack([share - slopes @ centre, slopes])
    return LeastSquaresFit(
        design.schema, design.standardiser, weights, columns.whitener.shape[1] + 1
    )
