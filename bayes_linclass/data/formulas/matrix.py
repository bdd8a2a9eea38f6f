"""From a formula's factors to its matrix."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import FactorValues, ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from bayes_linclass import _limits
from bayes_linclass._checks import all_as_written
from bayes_linclass.data.formulas.factors import (
    Columns,
    cannot_compute,
    evaluate,
    is_categorical,
    require_room,
    spans_intercept,
)
from bayes_linclass.data.formulas.formula import INTERCEPT, Formula
from bayes_linclass.data.formulas.functions import as_categorical, columns_of, unwrapped
from bayes_linclass.data.formulas.term_algebra import count_columns
from bayes_linclass.data.formulas.term_products import Product, as_array, as_sparse, coding_of
from bayes_linclass.numerics.rows import Array

# A matrix is sparse if it has this many columns, and at most this share of a row can be filled.
SPARSE_COLUMNS, SPARSE_SHARE = 100, 0.25


def learn_factors(
    formula: Formula, columns: Columns, state: dict[str, Any], n_given: int, n_rows: int
) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Each factor's values and levels. A matrix that would be too large is refused unmade."""
    values, categories, widths, held = {}, {}, {}, 0
    for factor in formula.variable_factors:
        each = values[factor] = factor_values(formula, factor, columns, state, n_given, True)
        if is_categorical(each):
            found = pd.Series(unwrapped(each)).astype("category").cat.categories
            categories[factor] = all_as_written(found)
        else:
            widths[factor] = len(columns_of(each))
            held += widths[factor]
            require_room(held, n_rows, "Use fewer or narrower terms.")
    levels = {factor: len(each) for factor, each in categories.items()}
    require_narrow(formula, widths, levels, n_rows)
    return values, categories


def require_narrow(
    formula: Formula, widths: Mapping[str, int], levels: Mapping[str, int], n_rows: int
) -> None:
    """Given the columns of the numeric factors, and the levels of the others."""
    sizes = {**widths, **levels}
    width = count_columns(formula.variable_terms, widths, levels, _limits.COEFFICIENTS + 1)
    widest = max(formula.terms[::-1], key=lambda t: prod(sizes.get(f, 1) for f in t), default=[])
    cure = (
        f"The widest term is {formula.spelled_out(':'.join(widest))}. Use fewer interactions or "
        "knots, or merge rare levels."
    )
    width -= INTERCEPT in formula.terms
    filled = _filled(formula, widths)
    require_room(width, n_rows, cure, filled if _is_sparse(width, filled) else width)


def _filled(formula: Formula, widths: Mapping[str, int]) -> int:
    """About how many of a row's entries are not zero, with indicators for the categories."""
    return sum(prod(widths.get(f, 1) for f in term) for term in formula.variable_terms if term)


def _is_sparse(width: int, filled: int) -> bool:
    return width >= SPARSE_COLUMNS and filled <= SPARSE_SHARE * width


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


@dataclass(frozen=True, eq=False)
class MatrixPlan:
    """The columns of a formula. They are sparse for any rows, or for none."""

    formula: Formula
    categories: Mapping[str, list[Any]]
    names: list[str]
    is_sparse: bool
    features: list[Product]
    offsets: list[Product]

    @classmethod
    def of(
        cls,
        formula: Formula,
        values: Mapping[str, Any],
        categories: Mapping[str, list[Any]],
        legacy: bool = False,
    ) -> Self:
        """With `legacy`, the levels that formulaic would give no column have none."""
        known = {f: _coded(formula, f, each, categories) for f, each in values.items()}
        features, offsets = list[Product](), list[Product]()
        with _explained(formula):
            for term, products in _products(formula, known, legacy):
                if any(factor.startswith("offset(") for factor in term):
                    offsets += products
                elif term != INTERCEPT:
                    features += products
        names = [formula.spelled_out(name) for each in features for name in each.names]
        widths = {f: len(columns_of(each)) for f, each in known.items() if f not in categories}
        is_sparse = _is_sparse(len(names), _filled(formula, widths))
        return cls(formula, categories, names, is_sparse, features, offsets)

    def matrix(self, values: Mapping[str, Any], n_rows: int) -> tuple[Any, Array | None]:
        """The features, and the sum of the offsets if there are any."""
        known = {f: _coded(self.formula, f, each, self.categories) for f, each in values.items()}
        make = as_sparse if self.is_sparse else as_array
        with _explained(self.formula):
            offset = as_array(self.offsets, known, n_rows).sum(axis=1) if self.offsets else None
            return make(self.features, known, n_rows), offset


def _products(
    formula: Formula, values: Mapping[str, Any], legacy: bool
) -> Iterator[tuple[list[str], list[Product]]]:
    """Each term with its products. formulaic sees stand-ins, and says which factors to reduce."""
    stand_ins = {
        factor: FactorValues(np.ones(1), kind="numerical", spans_intercept=spans_intercept(each))
        for factor, each in values.items()
    }
    terms = [
        Term([Factor(f, eval_method="lookup" if f in values else "literal") for f in term])
        for term in formula.terms
    ]
    spec = ModelSpec(SimpleFormula(terms, _ordering="none"), na_action="ignore", output="numpy")
    spec = spec.get_model_matrix(pd.DataFrame(index=range(1)), context=stand_ins).model_spec
    coding = cache(lambda factor, reduced: coding_of(factor, values[factor], reduced, legacy))
    for term, laid_out in zip(formula.terms, spec.structure, strict=True):
        products = [
            Product(float(part.scale), [coding(f.factor.expr, f.reduced) for f in part.factors])
            for part in laid_out.scoped_terms
        ]
        names = [name for each in products for name in each.names]
        if len(set(names)) < len(names):
            raise ValueError("Two of its columns would have the same name. Rename the levels.")
        yield term, [each for each in products if each.width]


@contextmanager
def _explained(formula: Formula) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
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
