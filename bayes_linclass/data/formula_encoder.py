"""A formula with what it learned from the training rows, as plain data that can be saved."""

import re
import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor, Term

from bayes_linclass import _limits
from bayes_linclass._checks import listing, plain
from bayes_linclass.data import frames
from bayes_linclass.data.formula import INTERCEPT, Formula
from bayes_linclass.data.transforms import ALIAS, EXTRA_FUNCTIONS
from bayes_linclass.solvers.rows import Rows

_AS_CATEGORY = re.compile(rf"C\(({ALIAS.pattern})(,.*)?\)", re.DOTALL)
_REPEATED_ROWS = 2_000_000


@dataclass(frozen=True, eq=False)
class FormulaEncoder:
    """`levels` are those of raw columns, `categories` those of factors, `state` of transforms."""

    formula: Formula
    levels: dict[str, list[Any]]
    text_columns: list[str]
    categories: dict[str, list[Any]]
    state: dict[str, Any]
    names: list[str]

    named = True

    @property
    def columns(self) -> list[str]:
        return self.formula.feature_columns

    def encode(self, data: Any, owner: str) -> Rows:
        frame = frames.as_frame(data)
        if frame is None:
            raise TypeError(
                f"This {owner} was fitted to a table, so it needs a data frame with the columns "
                f"{listing(self.columns)}, not a {type(data).__name__}."
            )
        frame = frames.select(frame, self.columns)
        if frame.isna().to_numpy().any():
            raise frames.missing_values_error(frame, "Fill in or remove those rows.")
        if len(frame) == 0:
            return Rows(np.empty((0, len(self.names))))
        matrix, spec = self._materialise(frame)
        features, offsets = _split_columns(spec)
        offset = matrix[:, offsets].sum(axis=1) if offsets else None
        if offset is not None and not np.isfinite(offset).all():
            row = plain(frame.index[np.argmin(np.isfinite(offset))])
            raise ValueError(f"The offset is NaN or infinite in row {row!r}. Correct that row.")
        return Rows(np.take(matrix, features, axis=1), offset=offset)

    def _materialise(self, frame: pd.DataFrame) -> tuple[np.ndarray, Any]:
        columns = {}
        for alias, name in self.formula.aliases.items():
            if name not in frame.columns:
                continue
            column = frame[name]
            if name in self.levels:
                codes = frames.codes_of(column, self.levels[name])
            if name in self.text_columns:
                columns[alias] = pd.Categorical.from_codes(codes, self.levels[name])
            elif name in self.levels:
                columns[alias] = np.array(self.levels[name])[codes]
            elif column.dtype == bool:
                columns[alias] = column.to_numpy()
            else:
                columns[alias] = frames.as_numbers(column).to_numpy()
        table = pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("error", DataMismatchWarning)
                context = EXTRA_FUNCTIONS | self.formula.context
                matrix = self._spec().get_model_matrix(table, context=context)
                return np.asarray(matrix, dtype=np.float64), matrix.model_spec
        except DataMismatchWarning as error:
            values = re.findall(r"\{.*\}", str(error))
            raise ValueError(
                f"A categorical term of {self.formula.text!r} takes the new level {values[0]}. "
                "Correct or remove those rows, or refit with the level present."
            ) from None
        except (FormulaicError, TypeError, ValueError, IndexError) as error:
            cause = self.formula.spelled_out(str(error))
            raise ValueError(f"Cannot compute the formula on this data. {cause}") from None

    def _spec(self) -> Any:
        def factor(expression: str) -> Any:
            if ALIAS.fullmatch(expression):
                return Factor(expression, eval_method="lookup")
            number = re.fullmatch(r"[\d.]+", expression)
            return Factor(expression, eval_method="literal" if number else "python")

        terms = [Term([factor(each) for each in term]) for term in self.formula.terms]
        return ModelSpec(
            formula=SimpleFormula(terms, _ordering="none"),
            na_action="ignore",
            output="numpy",
            transform_state=deepcopy(self.state),
            encoder_state={
                expression: (Factor.Kind.CATEGORICAL, {"categories": list(levels)})
                for expression, levels in self.categories.items()
            },
        )


def learn_formula(
    formula: Formula, frame: pd.DataFrame, weights: np.ndarray | None
) -> FormulaEncoder:
    frame = frames.select(frame, formula.feature_columns)
    matches = map(_AS_CATEGORY.fullmatch, formula.factors)
    declared = {formula.aliases[match[1]] for match in matches if match}
    levels, text_columns = {}, []
    for name in formula.feature_columns:
        column = frame[name]
        if not frames.is_numeric(column):
            if name not in declared:
                frames.refuse_stray_words(column)
            text_columns.append(name)
        if name in declared or name in text_columns:
            levels[name] = frames.levels_of(column)
            frames.point_out_lookalikes(levels[name], f"column {name!r}")
        if formula.uses_every_column or name in text_columns:
            frames.point_out_identifier(column)
    _require_modest(formula, levels, len(frame))

    blank = FormulaEncoder(formula, levels, text_columns, {}, {}, [])
    plain_terms = all(ALIAS.fullmatch(f) or f == INTERCEPT[0] for f in formula.factors)
    spec = blank._materialise(frame.iloc[:1] if plain_terms else frame)[1]
    whole = weights is not None and not (weights % 1).any() and weights.sum() <= _REPEATED_ROWS
    if spec.transform_state and whole and weights is not None:
        # Knots and scales must be those of the rows that the weights stand for.
        spec = blank._materialise(
            frame.iloc[np.repeat(np.arange(len(frame)), weights.astype(int))]
        )[1]
    return replace(
        blank,
        categories={
            expression: [plain(level) for level in state["categories"]]
            for expression, (_, state) in spec.encoder_state.items()
            if "categories" in state
        },
        state=dict(spec.transform_state),
        names=[formula.spelled_out(spec.column_names[j]) for j in _split_columns(spec)[0]],
    )


def _split_columns(spec: Any) -> tuple[list[int], list[int]]:
    """Positions of the features and of the offsets; the intercept is neither."""
    features, offsets = [], []
    for term, positions in spec.term_indices.items():
        factors = [factor.expr for factor in term.factors]
        if any(factor.startswith("offset(") for factor in factors):
            offsets += positions
        elif factors != INTERCEPT:
            features += positions
    return features, offsets


def _require_modest(formula: Formula, levels: dict[str, list[Any]], n_rows: int) -> None:
    def width(factor: str) -> int:
        if not (ALIAS.fullmatch(factor) or _AS_CATEGORY.fullmatch(factor)):
            sizes = re.findall(r"^(?:poly|bs|cr|cc|cs)\(\w+, (?:df=|degree=)?(\d+)", factor)
            return int(sizes[0]) if sizes else 1
        return max(len(levels.get(formula.columns_in([factor])[0], ())) - 1, 1)

    columns = sum(prod(map(width, term)) for term in formula.terms)
    cure = "Use fewer interactions, or merge rare levels."
    _limits.require(columns, _limits.COEFFICIENTS, "columns from the formula", cure)
    cure = "Pass a Dask frame, or a sparse matrix in place of the formula."
    _limits.require(columns * n_rows, _limits.CELLS, "cells in the formula's matrix", cure)
