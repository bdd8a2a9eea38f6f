"""Discrete features as state codes, for naive Bayes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_linclass import _limits
from bayes_linclass._checks import counted, plain
from bayes_linclass._dialect import spelled
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.dates import point_out_dates
from bayes_linclass.data.tables.lookalikes import (
    in_other_precision,
    level_codes,
    merged_levels,
    point_out_lookalikes,
)
from bayes_linclass.data.tables.matrices import as_matrix, positional_names, require_width
from bayes_linclass.numerics.rows import Rows
from bayes_linclass.numerics.threads import in_order

MANY_STATES = 20


@dataclass(frozen=True, eq=False)
class StateEncoder:
    """Codes each cell by its place among its column's levels, and a missing one as -1."""

    levels: dict[str, list[Any]]
    named: bool
    kind = "states"

    @property
    def columns(self) -> list[str]:
        return list(self.levels)

    @property
    def names(self) -> list[str]:
        return self.columns

    def encode(self, data: Any, owner: str) -> Rows:
        if sparse.issparse(data) and all(levels[0] == 0 for levels in self.levels.values()):
            return self._encode_sparse(as_matrix(data), owner)
        frame = frames.as_frame(data) if self.named else None
        frame = state_frame(data) if frame is None else frames.select(frame, self.columns)
        require_width(frame.shape[1], len(self.levels), owner)
        frame = frame.set_axis(self.columns, axis=1)
        coded = in_order(
            lambda name: _states_in(frame[name], self.levels[name]),
            self.columns,
            list,
            len(frame) > 50_000,
        )
        return Rows(np.stack(coded).T)

    def _encode_sparse(self, matrix: Any, owner: str) -> Rows:
        """Zero is every column's first state, so the codes are as sparse as the values."""
        require_width(matrix.shape[1], len(self.levels), owner)
        coded = sparse.csc_array(matrix, dtype=np.float64, copy=True)
        coded.sum_duplicates()
        for j, (name, levels) in enumerate(self.levels.items()):
            cut = slice(coded.indptr[j], coded.indptr[j + 1])
            coded.data[cut] = _states_in(
                pd.Series(coded.data[cut], coded.indices[cut], name=name), levels
            )
        return Rows(coded.astype(np.int16).tocsr())


def _gaussians() -> str:
    flags = "--model gaussian --covariance diagonal"
    return spelled("GaussianClassifier(covariance='diagonal')", flags)


def _fractional(levels: list[Any]) -> bool:
    return any(isinstance(level, float) and level % 1 for level in levels)


def _states_in(column: pd.Series, levels: list[Any]) -> np.ndarray:
    """A new level is an error, except among measurements, where it takes the nearest state."""
    if _fractional(levels) and frames.is_numeric(column) and str not in map(type, levels):
        values, ordered = frames.as_numbers(column), np.sort(levels)
        known = values.isin([*levels, *in_other_precision(levels)])
        new = np.isfinite(values) & ~known
        if new.any():
            warn(
                f"Column {column.name!r} has {counted(new.sum(), 'value')} not seen in training, "
                f"each taken as the nearest that was. Bin the column, or use {_gaussians()}.",
                DataWarning,
            )
            nearest = ordered[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, values.fillna(0))]
            column = values.mask(new, nearest)
    return level_codes(column, levels)


def state_frame(data: Any) -> pd.DataFrame:
    frame = frames.as_frame(data)
    if frame is not None:
        return frame
    if sparse.issparse(data):
        cure = "Code the columns so that zero is each one's lowest state."
        _limits.require(data.shape[0] * data.shape[-1], _limits.CELLS, "cells to make dense", cure)
        data = as_matrix(data).toarray()
    values = np.asarray(data)
    if values.dtype.kind == "U" and not isinstance(data, np.ndarray):
        values = np.asarray(data, dtype=object)
    if values.dtype.kind not in "OU" or values.ndim != 2:
        values = _compact(as_matrix(values))
    return pd.DataFrame(values, columns=positional_names(values.shape[1]), copy=False)


def _compact(values: np.ndarray) -> np.ndarray:
    """Small whole numbers as bytes, column by column, where they are many times faster to code."""

    def narrowed(block: Rows) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            small = block.features.astype(np.uint8)
        if not np.array_equal(small, block.features):
            raise OverflowError
        return np.ascontiguousarray(small.T)

    try:
        return values if values.dtype == bool else Rows(values).collect(narrowed).T
    except OverflowError:
        return values


def learn_states(
    data: Any, named: bool, declared: Mapping[Any, Sequence[Any]] | None
) -> StateEncoder:
    if sparse.issparse(data):
        matrix = as_matrix(data).tocsc()
        stored = np.split(matrix.data, matrix.indptr[1:-1])
        names = positional_names(matrix.shape[1])
        columns = [pd.Series(np.append(v, 0), name=n) for n, v in zip(names, stored, strict=True)]
    else:
        frame = state_frame(data)
        columns = [column for _, column in frames.select(frame, list(frame.columns)).items()]
    known = [str(column.name) for column in columns]
    if declared is not None and not isinstance(declared, Mapping):
        raise TypeError("categories must map a column's name or position to its list of levels.")
    given = {}
    for key, levels in (declared or {}).items():
        name = known[key] if isinstance(key, int) and 0 <= key < len(known) else key
        if name not in known:
            raise frames.unknown_column(name, known)
        given[name] = list(dict.fromkeys(plain(level) for level in levels))
    learned = in_order(
        lambda column: given.get(column.name) or _states_of(column, column.name in given, named),
        columns,
        list,
        len(columns[0]) > 50_000,
    )
    return StateEncoder(dict(zip(known, learned, strict=True)), named)


def _states_of(column: pd.Series, declared: bool, named: bool) -> list[Any]:
    levels = merged_levels(
        frames.levels_of(column, keep_unused=True, declared=declared), column.name
    )
    if not declared:
        point_out_dates(column, levels)
    if not levels:
        raise ValueError(f"Column {column.name!r} is missing in every row. Leave it out.")
    if any(isinstance(level, float) and np.isinf(level) for level in levels):
        raise ValueError(f"Column {column.name!r} holds infinite values (inf). Correct them.")
    if len(levels) > MANY_STATES and _fractional(levels):
        found = f"Column {column.name!r} looks continuous, and each of its {len(levels):,} values"
        cure = f"Bin it, or use {_gaussians()}."
        # scikit-learn requires every classifier to take an array of measurements.
        if named and not declared and not isinstance(column.dtype, pd.CategoricalDtype):
            raise ValueError(f"{found} would be a state. {cure} If that is meant, put it in C().")
        warn(f"{found} is taken as a state. {cure}", DataWarning)
    elif len(levels) > MANY_STATES and not declared:
        frames.point_out_identifier(column)
    point_out_lookalikes(levels, f"column {column.name!r}")
    if levels in ([0], [1]):
        # A binary feature that happened never to vary still has two states.
        return [False, True] if isinstance(levels[0], bool) else [0, 1]
    return levels
