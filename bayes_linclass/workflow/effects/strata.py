"""The sets of training rows in which a predictive check counts the classes."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_linclass import _limits
from bayes_linclass.data.design import Design
from bayes_linclass.data.groups import group_labels
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.matrices import some_columns
from bayes_linclass.numerics.rows import Array

QUANTILE_GROUPS = 4
# A grouping with more levels is checked only if it is asked for.
MOST_UNASKED_LEVELS = 100
AS_LEVELS = re.compile(r"C\(\s*(`?)(.+?)\1\s*\)")

Split = tuple[Array, list[str]]


def strata(
    design: Design, positions: Array, by: str | Sequence[str] | None
) -> tuple[list[tuple[str, str]], Array]:
    """Each set's column and name, and a sparse (n, sets) matrix of which rows are in it."""
    asked = _usual_columns(design.schema) if by is None else [by] if isinstance(by, str) else by
    own = _raw_rows(design, positions, asked)
    names, places = [("(all)", "all rows")], [np.zeros(len(own), dtype=np.intp)]
    in_terms = set(design.schema.columns_in_terms)
    for name in asked:
        if name in in_terms:
            codes, levels = _by_value(own[name])
        else:
            name, (codes, levels) = _other_split(design, own, name)
        places.append(codes + len(names))
        names += [(str(name), level) for level in levels]
    cells = np.column_stack(places)
    entries = np.ones(cells.size), cells.ravel(), np.arange(len(own) + 1) * cells.shape[1]
    return names, sparse.csr_array(entries, (len(own), len(names)))


def _raw_rows(design: Design, positions: Array, asked: Sequence[str]) -> pd.DataFrame:
    """Of a very wide matrix, only the columns asked for are made dense."""
    columns = design.schema.encoder.columns
    if design.schema.formula is not None or len(columns) <= _limits.COEFFICIENTS:
        return design.raw_rows(positions)
    names = list(dict.fromkeys(m[2] if (m := AS_LEVELS.fullmatch(str(n))) else n for n in asked))
    return some_columns(design.rows.in_memory("A check").take(positions), columns, names)


def _usual_columns(schema: Schema) -> list[str]:
    few = [factor.name for factor in schema.groups if len(factor.levels) <= MOST_UNASKED_LEVELS]
    return list(dict.fromkeys([*schema.columns_in_terms, *few]))


def _other_split(design: Design, own: pd.DataFrame, name: str) -> tuple[str, Split]:
    """By a grouping, by a column in C(), or by one that the model does not use."""
    schema, others = design.schema, design.others
    known = list(dict.fromkeys([*own.columns, *([] if others is None else others.frame.columns)]))
    declared = None if name in known else AS_LEVELS.fullmatch(str(name))
    name = declared[2] if declared else name
    if name in own.columns:
        return name, _by_level(own, [name])
    for factor in schema.groups:
        if name == factor.name:
            return name, _by_level(own, factor.columns)
    if others is None and schema.formula is not None:
        raise ValueError(
            f"{frames.unknown_column(name, known)} A model that was saved or pickled keeps only "
            "the columns that it uses. To check it by another, fit it again to the whole table."
        )
    if others is None or name not in known:
        raise frames.unknown_column(name, known)
    frame = frames.select(others.checked_rows([name]), [name])
    if declared or not is_measurement(frame[name]):
        return name, _by_level(frame, [name])
    return name, _by_quartile(frame[name])


def is_measurement(column: pd.Series) -> bool:
    """Whole numbers and dates are codes if, on average, each occurs at least twice."""
    dated = column.dtype.kind in "mM"
    if not (dated or frames.is_numeric(column)) or column.nunique() <= QUANTILE_GROUPS:
        return False
    fractions = not dated and bool((frames.as_numbers(column) % 1 > 0).any())
    return fractions or bool(2 * column.nunique() > column.count())


def _by_value(column: pd.Series) -> Split:
    if frames.is_numeric(column) and column.nunique() > QUANTILE_GROUPS:
        return _by_quartile(column)
    return _as_they_are(column)


def _by_quartile(column: pd.Series) -> Split:
    if frames.is_numeric(column):
        column = frames.as_numbers(column)
        finite = column[np.isfinite(column)]
        column = column.clip(finite.min(), finite.max())
    return _as_they_are(pd.qcut(column, QUANTILE_GROUPS, duplicates="drop"))


def _as_they_are(column: pd.Series) -> Split:
    codes, levels = pd.factorize(column, sort=True, use_na_sentinel=False)
    return codes, [str(level) for level in levels]


def _by_level(frame: pd.DataFrame, columns: list[str]) -> Split:
    """Each set holds a count for every draw, so past a limit the rarest levels are pooled."""
    rows, labels = group_labels.labels_in(frame, columns)
    levels = group_labels.sorted_levels(frame, columns)
    places = frames.places_among(labels, levels)[0]
    sizes = np.bincount(places[rows[rows >= 0]], minlength=len(levels))
    kept = np.sort(np.argsort(-sizes, kind="stable")[: _limits.LEVELS])
    renumbered = np.full(len(levels), len(kept))
    renumbered[kept] = np.arange(len(kept))
    names = [str(levels[j]) for j in kept] + ["(other levels)", "nan"]
    used, codes = np.unique(np.append(renumbered[places], len(kept) + 1)[rows], return_inverse=True)
    return codes, [names[j] for j in used]
