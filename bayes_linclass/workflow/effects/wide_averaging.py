"""Mean probabilities over a wide matrix, of which only the columns that change are made dense.

Each column enters the predictors through its own slope alone, so a change to it only shifts them.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_linclass import _limits
from bayes_linclass.data.new_rows import new_rows
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.matrices import some_columns
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.workflow.effects.averaging import (
    Averager,
    Population,
    Scale,
    as_they_are,
    weights_of,
)

DRAWS = 1_000


def is_wide_matrix(fit: BayesianFit) -> bool:
    """A table of modest width is better served as a table, with its columns' types."""
    if not fit.is_wide or fit.schema.formula is not None:
        return False
    encoder = fit.schema.encoder
    return not encoder.named or len(encoder.columns) > _limits.COEFFICIENTS


def given_matrix(fit: BayesianFit, data: Any, weights: Any) -> Rows:
    rows = new_rows(fit.schema.encoder, data, "model").in_memory("An effect")
    return replace(rows, weights=weights_of(data, weights, rows.n_rows))


class ShiftingAverager(Averager):
    """Gives (K, S) mean probabilities, with any of `columns` changed."""

    def __init__(self, fit: BayesianFit, rows: Rows, columns: Sequence[str]) -> None:
        if not (rows.n_rows and rows.frequencies.any()):
            raise ValueError("There are no rows and columns to average over.")
        cells, cure = 4 * rows.n_rows * DRAWS * fit.width, "Name fewer rows, with X."
        _limits.require(cells, _limits.CELLS, "probabilities", cure)
        places = pd.Index(fit.schema.encoder.columns).get_indexer(columns)
        own = some_columns(rows, fit.schema.encoder.columns, columns)
        self.fit, self.population = fit, Population(own, rows.frequencies, rows.n_rows)
        self.plain, self.reached, predictors, slopes = {}, set(), [], []
        for draws in fit.in_parts(DRAWS):
            at, self.to_probabilities, every = fit.predictors_under(draws)
            predictors.append(at(rows))
            slopes.append(every[places])
        self.predictors, self.slopes = np.concatenate(predictors, 1), np.concatenate(slopes, 2)

    def among(self, positions: Array) -> Self:
        part = copy(self)
        part.population = self.population.among(positions)
        part.predictors = self.predictors[..., positions]
        return part

    def __call__(self, settings: Mapping[str, Any], scale: Scale = as_they_are) -> Array:
        frame, weights, moved = self.population.rows, self.population.weights, self.predictors
        for name, value in settings.items():
            step = _values(frame[name], value) - frame[name].to_numpy()
            moved = moved + self.slopes[frame.columns.get_loc(name), ..., None] * step
        return scale(self.to_probabilities(moved) @ (weights / weights.sum()))


def _values(column: pd.Series, setting: Any) -> Array:
    changed = column.to_frame()
    changed[column.name] = setting(column) if callable(setting) else setting
    values = frames.as_numbers(changed[column.name]).to_numpy()
    if not np.isfinite(values).all():
        raise ValueError(f"The column {column.name!r} must be set to finite numbers.")
    return values
