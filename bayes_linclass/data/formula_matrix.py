"""From a formula's factors to its matrix."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from bayes_linclass import _limits
from bayes_linclass._checks import plain
from bayes_linclass.data.factors import (
    Columns,
    cannot_compute,
    evaluate,
    is_categorical,
    require_room,
)
from bayes_linclass.data.formula import INTERCEPT, Formula
from bayes_linclass.data.formula_functions import as_categorical, columns_of, unwrapped
from bayes_linclass.data.term_algebra import count_columns


def learn_factors(
    formula: Formula, columns: Columns, state: dict[str, Any], n_given: int, n_rows: int
) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Each factor's values and levels. A matrix that would be too large is refused unmade."""
    values, categories, widths, held = {}, {}, {}, 0
    for factor in formula.variable_factors:
        each = values[factor] = factor_values(formula, factor, columns, state, n_given, True)
        if is_categorical(each):
            found = pd.Series(unwrapped(each)).astype("category").cat.categories
            categories[factor] = [plain(level) for level in found]
        else:
            widths[factor] = len(columns_of(each))
            held += widths[factor]
            require_room(held, n_rows, "Use fewer or narrower terms.")
    levels = {factor: len(each) for factor, each in categories.items()}
    sizes = widths | levels
    width = count_columns(formula.variable_terms, widths, levels, _limits.COEFFICIENTS + 1)
    widest = max(formula.terms, key=lambda t: prod(sizes.get(f, 1) for f in t), default=[])
    cure = (
        f"The widest term is {formula.spelled_out(':'.join(widest))}. Use fewer interactions, or "
        "merge rare levels."
    )
    require_room(width - (INTERCEPT in formula.terms), n_rows, cure)
    return values, categories


def factor_values(
    formula: Formula,
    factor: str,
    columns: Columns,
    state: dict[str, Any],
    n_rows: int,
    learning: bool = False,
) -> Any:
    values = evaluate(formula, factor, columns, state, learning)
    if factor not in columns and any(each.shape != (n_rows,) for each in columns_of(values)):
        raise cannot_compute(formula, factor, "a term must have one value for each row")
    return values


def model_matrix(
    formula: Formula, values: Mapping[str, Any], categories: Mapping[str, list[Any]], n_rows: int
) -> tuple[np.ndarray, Any]:
    """formulaic codes the computed factors and multiplies them out. It runs none of their text."""
    known = {name: _coded(formula, name, each, categories) for name, each in values.items()}
    terms = [
        Term([Factor(f, eval_method="lookup" if f in known else "literal") for f in term])
        for term in formula.terms
    ]
    spec = ModelSpec(SimpleFormula(terms, _ordering="none"), na_action="ignore", output="numpy")
    try:
        with np.errstate(all="ignore"):
            matrix = spec.get_model_matrix(pd.DataFrame(index=range(n_rows)), context=known)
            return np.asarray(matrix, dtype=np.float64), matrix.model_spec
    except (FormulaicError, TypeError, ValueError, IndexError) as error:
        cause = formula.spelled_out(str(error))
        raise ValueError(f"Cannot compute the formula on this data. {cause}") from None


def _coded(formula: Formula, factor: str, values: Any, categories: Mapping[str, list[Any]]) -> Any:
    if is_categorical(values) != (factor in categories):
        raise cannot_compute(formula, factor, "it must give numbers or levels as it did at the fit")
    if factor not in categories or factor in formula.aliases:
        return values
    try:
        coded = as_categorical(values, categories[factor])
    except ValueError as error:
        raise cannot_compute(formula, factor, error) from None
    if isinstance(values, FactorValues):
        return FactorValues(coded, values.__formulaic_metadata__)
    return coded


def split_columns(spec: Any) -> tuple[list[int], list[int]]:
    """Positions of the features and of the offsets; the intercept is neither."""
    features, offsets = [], []
    for term, positions in spec.term_indices.items():
        factors = [factor.expr for factor in term.factors]
        if any(factor.startswith("offset(") for factor in factors):
            offsets += positions
        elif factors != INTERCEPT:
            features += positions
    return features, offsets
