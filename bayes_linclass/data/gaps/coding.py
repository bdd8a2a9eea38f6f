"""Raw predictors as a matrix of numbers, with NaN for a gap and codes for levels; and back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._warnings import quietly
from bayes_linclass.data.formulas.encoder import FormulaEncoder
from bayes_linclass.data.formulas.turns import turn_with
from bayes_linclass.data.groups.encoder import GroupedEncoder
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.lookalikes import level_codes
from bayes_linclass.numerics.rows import Array, Rows

Levels = Mapping[str, list[Any]]


def predictors_of(encoder: FormulaEncoder | GroupedEncoder) -> list[str]:
    return encoder.formula.columns_in(encoder.formula.every_factor)


def coded(frame: pd.DataFrame, columns: Sequence[str], levels: Levels) -> Array:
    values, frame = np.empty((len(frame), len(columns))), frames.select(frame, columns)
    for j, name in enumerate(columns):
        if name in levels:
            codes = level_codes(frame[name], levels[name])
            values[:, j] = np.where(codes < 0, np.nan, codes)
        else:
            values[:, j] = frames.as_numbers(frame[name])
    return values


def decoded(values: Array, encoder: FormulaEncoder | GroupedEncoder) -> dict[str, Any]:
    """Complete predictors, by name. Any further columns of `values` are left out."""
    levels, columns = encoder.levels, dict[str, Any]()
    population = encoder.population if isinstance(encoder, GroupedEncoder) else encoder
    booleans = population.boolean_columns or ()
    for name, own in zip(predictors_of(encoder), values.T, strict=False):
        if name in levels:
            columns[name] = pd.Categorical.from_codes(own.astype(np.intp), levels[name])
        else:
            columns[name] = own == 1 if name in booleans and np.isin(own, (0, 1)).all() else own
    return columns


def filled_in(
    frame: pd.DataFrame, values: Array, encoder: FormulaEncoder | GroupedEncoder, which: Array
) -> pd.DataFrame:
    """With the predictors for which `which` is true replaced by their `values`."""
    frame = frame.copy(deep=False)
    for (name, column), is_replaced in zip(decoded(values, encoder).items(), which, strict=True):
        if is_replaced:
            frame[name] = column
    return frame


def encoded(values: Array, encoder: FormulaEncoder | GroupedEncoder, like: Rows) -> Rows:
    """From (..., n, columns) completions of the n rows `like`, each in its own row's groups."""
    flat = values.reshape(-1, values.shape[-1])
    frame = pd.DataFrame(decoded(flat, encoder), copy=False)
    encode = encoder.encode_terms if isinstance(encoder, GroupedEncoder) else encoder.encode
    with quietly(), turn_with(frame, encoder.formula):
        rows = encode(frame, "model")
    if like.levels is None:
        return rows
    return replace(rows, levels=np.tile(like.levels, (len(flat) // like.n_rows, 1)))
