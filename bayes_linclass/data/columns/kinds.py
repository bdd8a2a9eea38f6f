"""What a model remembers of its raw columns, so that an effect means the same over any rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames
from bayes_linclass.numerics.rows import Array, Rows, RowSource, spread_positions

QUARTILE_ROWS = 20_000
PERCENTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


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
    return _of_each(quartiles, _transformed, schema, rows, source)


def percentiles_among(
    schema: Schema, rows: RowSource, source: pd.DataFrame | None
) -> dict[str, list[float]] | None:
    """Of each numeric column that is more than a term of its own, where a curve needs values."""
    return _of_each(percentiles, _not_alone, schema, rows, source) or None


def _transformed(formula: Formula) -> list[str]:
    return [factor for part in formula.parts for factor in part.computed_factors]


def _not_alone(formula: Formula) -> list[str]:
    interacting = [factor for term in formula.terms if len(term) > 1 for factor in term]
    smoothed = [factor for smooth in formula.smooths for factor in smooth.factors]
    return _transformed(formula) + interacting + smoothed


def _of_each(
    figures: Callable[[Array, Array], list[float]],
    factors_of: Callable[[Formula], list[str]],
    schema: Schema,
    rows: RowSource,
    source: pd.DataFrame | None,
) -> dict[str, list[float]]:
    """The figures of each numeric column in those factors, from an even sample of the rows."""
    formula = schema.formula
    if formula is None or source is None or not isinstance(rows, Rows):
        return {}
    chosen = spread_positions(rows.n_rows, QUARTILE_ROWS)
    return {
        name: figures(frames.as_numbers(source[name]).to_numpy()[chosen], rows.frequencies[chosen])
        for name in formula.columns_in(factors_of(formula))
        if name not in schema.encoder.levels
    }


def quartiles(values: Array, weights: Array) -> list[float]:
    """The finite values nearest the quartiles of the repeated rows, or else the extremes."""
    low, high = _nearest(values, weights, np.array([0.25, 0.75]))
    return np.nan_to_num([values.min(), values.max()] if low == high else [low, high]).tolist()


def percentiles(values: Array, weights: Array) -> list[float]:
    """Rounded for a reader, but within the values' range. If all are equal, the ends are its."""
    values = np.nan_to_num(values)
    found, least, most = _nearest(values, weights, PERCENTILES), values.min(), values.max()
    if found[0] == found[-1]:
        found[[0, -1]] = least, most
    sizes = np.minimum(np.where(found == 0, np.inf, np.abs(found)), found[-1] - found[0] or 1.0)
    decimals = np.maximum(1 - np.floor(np.log10(sizes)), 0).astype(int)
    rounded = np.array(list(map(round, found.tolist(), decimals.tolist())))
    return np.where((least <= rounded) & (rounded <= most), rounded, found).tolist()


def _nearest(values: Array, weights: Array, shares: Array) -> Array:
    order = np.argsort(values)
    ends = np.cumsum(weights[order]) / weights[weights > 0].min(initial=1.0)
    places = np.searchsorted(ends, np.round(shares * (ends[-1:] - 1)), "right")
    return values[order][places.clip(max=len(values) - 1)].astype(np.float64)
