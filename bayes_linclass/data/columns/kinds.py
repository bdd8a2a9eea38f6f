"""What a model remembers of its raw columns, so that an effect means the same over any rows."""

import numpy as np
import pandas as pd

from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames
from bayes_linclass.numerics.rows import Array, Rows, RowSource, spread_positions

QUARTILE_ROWS = 20_000


def switches_among(
    schema: Schema, rows: RowSource, source: pd.DataFrame | None, mean: Array, sd: Array
) -> list[str]:
    """The raw columns that hold 0 and 1, and nothing else."""
    encoder = schema.encoder
    # Of whole numbers, only 0 and 1 have this variance.
    fits = np.abs(sd**2 - mean * (1 - mean)) < 1e-9 * sd**2
    if fits.any():
        fits &= np.isin(rows.subsample(64).dense(), (0, 1)).all(axis=0)
    encoded = dict(zip(encoder.names, fits, strict=True))

    def is_switch(name: str) -> bool:
        if name in encoded or name in encoder.levels or source is None:
            return encoded.get(name, False)
        values = frames.as_numbers(source[name]).to_numpy()
        return bool(((values == 0) | (values == 1)).all() and np.ptp(values))

    return list(filter(is_switch, schema.columns_in_terms))


def quartiles_among(
    schema: Schema, rows: RowSource, source: pd.DataFrame | None
) -> dict[str, list[float]]:
    """Those of each numeric column that a formula transforms, as it may then have no slope."""
    formula = schema.formula
    if formula is None or source is None or not isinstance(rows, Rows):
        return {}
    computed = [factor for part in formula.parts for factor in part.computed_factors]
    chosen = spread_positions(rows.n_rows, QUARTILE_ROWS)
    return {
        name: quartiles(
            frames.as_numbers(source[name]).to_numpy()[chosen], rows.frequencies[chosen]
        )
        for name in formula.columns_in(computed)
        if name not in schema.encoder.levels
    }


def quartiles(values: Array, weights: Array) -> list[float]:
    """The finite values nearest the quartiles of the repeated rows, or else the extremes."""
    order = np.argsort(values)
    ends = np.cumsum(weights[order]) / weights[weights > 0].min(initial=1.0)
    places = np.searchsorted(ends, np.round([0.25, 0.75] * (ends[-1:] - 1)), "right")
    low, high = values[order][places.clip(max=len(values) - 1)]
    return np.nan_to_num([values.min(), values.max()] if low == high else [low, high]).tolist()
