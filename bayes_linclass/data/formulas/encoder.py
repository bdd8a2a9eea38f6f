"""A formula with what it learned from the training rows, as plain data that can be saved."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_linclass import _limits
from bayes_linclass._checks import listing
from bayes_linclass._dialect import numbered
from bayes_linclass.data.formulas.extrapolation import (
    point_out_extrapolation,
    smooth_inputs,
    spline_inputs,
)
from bayes_linclass.data.formulas.factor_checks import (
    check_factor,
    point_out_constants,
    point_out_repeats,
)
from bayes_linclass.data.formulas.factors import Columns, evaluate, require_room
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.matrix import (
    MatrixPlan,
    factor_values,
    learn_factors,
    require_narrow,
)
from bayes_linclass.data.formulas.smooth_bases import SmoothBasis, learn_smooth, not_numbers
from bayes_linclass.data.formulas.term_algebra import count_columns
from bayes_linclass.data.formulas.transforms import unlisted_part, widest_step
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.dates import point_out_dates
from bayes_linclass.data.tables.lookalikes import level_codes, merged_levels, point_out_lookalikes
from bayes_linclass.numerics.rows import Rows

_REPEATED_ROWS = 2_000_000
_SPARE_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class FormulaEncoder:
    """`levels` are those of raw columns, `categories` those of factors, `state` of transforms.

    `boolean_columns` held booleans when it was fitted, so functions get them as such again. It is
    None if a saved model does not say, and then a column is taken as it is stored.
    The columns of the `smooths` come after the plain ones.
    """

    formula: Formula
    levels: dict[str, list[Any]]
    text_columns: list[str]
    categories: dict[str, list[Any]]
    state: dict[str, Any]
    names: list[str]
    boolean_columns: tuple[str, ...] | None = ()
    smooths: tuple[SmoothBasis, ...] = ()

    named = True
    kind = "formula"

    def __post_init__(self) -> None:
        """A record from a file must not ask for more work than its named columns account for."""
        factors = self.formula.variable_factors
        if any(map(unlisted_part, factors)):
            return
        levels = {factor: len(each) for factor, each in self.categories.items()}
        widths = {factor: widest_step(factor) for factor in factors}
        # Offsets have no names, and the user's own contrasts may be fewer than the levels.
        most = 2 * len(self.names) + sum(levels.values()) + len(factors) + _SPARE_COLUMNS
        asked = max(
            [count_columns(self.formula.variable_terms, widths, levels, most), *widths.values()]
        )
        if asked > most or not _holds_short_lists(self.state, 3 * most):
            raise ValueError("The formula asks for more columns than the model has.")

    @property
    def columns(self) -> list[str]:
        return self.formula.feature_columns

    def encode(self, data: Any, owner: str, note: bool = False) -> Rows:
        """With `note`, a value that was taken for a level of another spelling is pointed out."""
        wanted = self.columns
        frame = frames.select(required_frame(data, wanted, owner), wanted)
        if frame.isna().to_numpy().any():
            raise frames.missing_values_error(frame, "Fill in or remove those rows.")
        if len(frame) == 0:
            return Rows(np.empty((0, len(self.names))))
        columns, state = self.read(frame, note), deepcopy(self.state)
        values = self.values(columns, state, len(frame))
        features, offset = self.plan_for(values).matrix(values, len(frame))
        if offset is not None and not np.isfinite(offset).all():
            row = numbered(frame.index[~np.isfinite(offset)][:1])
            raise ValueError(f"The offset is NaN or infinite in row {row}. Correct that row.")
        of_smooths = smooth_inputs(self.formula, self.smooths, values)
        point_out_extrapolation([*spline_inputs(self.formula, columns, state), *of_smooths])
        return Rows(self._with_smooths(features, values), offset=offset)

    def values(self, columns: Columns, state: dict[str, Any], n_rows: int) -> dict[str, Any]:
        """Of each factor."""
        return {
            factor: factor_values(self.formula, factor, columns, state, n_rows)
            for factor in self.formula.variable_factors
        }

    @property
    def n_plain(self) -> int:
        return len(self.names) - sum(basis.width for basis in self.smooths)

    @property
    def factors_by_column(self) -> list[frozenset[str]]:
        """What each plain column is a product of. It must have encoded rows."""
        products = vars(self)["plan"].features
        return [frozenset(c.factor for c in each.codings) for each in products for _ in each.names]

    @property
    def plain(self) -> "FormulaEncoder":
        """Of the plain columns alone. It must have encoded rows."""
        formula, names = replace(self.formula, smooths=()), self.names[: self.n_plain]
        encoder = replace(self, formula=formula, names=names, smooths=())
        vars(encoder)["plan"] = vars(self)["plan"]
        return encoder

    def _with_smooths(self, plain: Any, values: Mapping[str, Any]) -> Any:
        if not self.smooths:
            return plain
        (n_rows, end), is_sparse = plain.shape, sparse.issparse(plain)
        end *= not is_sparse
        matrix = np.zeros((n_rows, end + len(self.names) - self.n_plain))
        if not is_sparse:
            matrix[:, :end] = plain
        for basis in self.smooths:
            basis.fill(matrix[:, end : (end := end + basis.width)], self.formula, values)
        return sparse.hstack([plain, sparse.csr_array(matrix)], "csr") if is_sparse else matrix

    def plan_for(self, values: Mapping[str, Any]) -> MatrixPlan:
        """A file does not hold it, so it is made from the first rows that come."""
        if "plan" not in vars(self):
            # Earlier releases gave some levels no column. Their models must keep their columns.
            plan = MatrixPlan.of(self.formula, values, self.categories, legacy=True)
            if len(plan.names) < self.n_plain:
                plan = MatrixPlan.of(self.formula, values, self.categories)
            vars(self)["plan"] = plan
        return vars(self)["plan"]

    def read(self, frame: pd.DataFrame, note: bool = False) -> Columns:
        """The raw columns in the storage that they had at the fit, whatever they have now."""
        present = set(frame.columns)
        return {
            alias: self._column(frame[name], name, note)
            for alias, name in self.formula.aliases.items()
            if name in present
        }

    def _column(self, column: pd.Series, name: str, note: bool) -> Any:
        if name in self.levels:
            codes = level_codes(column, self.levels[name], note)
            if name in self.text_columns:
                return pd.Categorical.from_codes(codes, self.levels[name])
            return np.array(self.levels[name])[codes]
        if self.boolean_columns is None and column.dtype == bool:
            return column.to_numpy()
        numbers = frames.as_numbers(column).to_numpy()
        if name in (self.boolean_columns or ()) and ((numbers == 0) | (numbers == 1)).all():
            return numbers == 1
        return numbers


def required_frame(data: Any, columns: list[str], owner: str) -> pd.DataFrame:
    frame = frames.as_frame(data)
    if frame is None:
        raise TypeError(
            f"This {owner} was fitted to a table, so it needs a data frame with the columns "
            f"{listing(columns)}, not a {type(data).__name__}."
        )
    return frame


def learn_formula(
    formula: Formula, frame: pd.DataFrame, weights: np.ndarray | None
) -> FormulaEncoder:
    frame = frames.select(frame, formula.feature_columns)
    reader, computed = _reader(formula, frame), formula.computed_factors
    _require_numbers_to_smooth(formula, reader.text_columns)
    if computed:
        _require_narrow_as_written(formula, reader.levels, len(frame))
    rows = frame if computed or formula.smooths else frame.iloc[:1]
    columns, state = reader.read(rows), dict[str, Any]()
    values, categories = learn_factors(formula, columns, state, len(rows), len(frame))
    whole = weights is not None and not (weights % 1).any() and weights.sum() <= _REPEATED_ROWS
    if state and whole and weights is not None:
        # Knots and scales must be those of the rows that the weights stand for.
        repeated = np.repeat(np.arange(len(frame)), weights.astype(int))
        stateful = [factor for factor in computed if any(call in factor for call in state)]
        many, state = {alias: column[repeated] for alias, column in columns.items()}, {}
        for factor in stateful:
            evaluate(formula, factor, many, state, learning=True)
        values, categories = learn_factors(formula, columns, state, len(rows), len(frame))
    plan = MatrixPlan.of(formula, values, categories)
    for factor in computed:
        check_factor(formula, factor, columns, state, values[factor])
    smooths = tuple(learn_smooth(formula, term, values, weights) for term in formula.smooths)
    names = plan.names + [name for basis in smooths for name in basis.names(formula)]
    if smooths:
        filled = len(names) - len(plan.names) * plan.is_sparse
        require_room(len(names), len(frame), "Use fewer smooths, or lower k.", filled)
    point_out_constants(formula, state)
    point_out_repeats(formula, values)
    encoder = replace(
        reader, formula=formula, categories=categories, state=state, names=names, smooths=smooths
    )
    vars(encoder)["plan"] = plan
    return encoder


def _require_numbers_to_smooth(formula: Formula, text_columns: list[str]) -> None:
    for term in formula.smooths:
        for factor in term.inputs:
            if formula.aliases.get(factor) in text_columns:
                raise not_numbers(formula, term, factor)


def _require_narrow_as_written(formula: Formula, raw: Mapping[str, list[Any]], n_rows: int) -> None:
    """A spline's call says how wide it is, so no wide one need be computed to find out."""
    columns = {factor: formula.column_of(factor) or "" for factor in formula.variable_factors}
    levels = {factor: len(raw[name]) for factor, name in columns.items() if name in raw}
    widths = {factor: widest_step(factor) for factor in columns if factor not in levels}
    # Whether the whole matrix is sparse is not yet known, but these columns are held in full.
    require_narrow(formula, widths, levels, 0)
    require_room(sum(widths.values()), n_rows, "Use fewer or narrower terms.")


def require_narrow_for_classes(formula: Formula, labels: Any) -> None:
    """Unordered classes each have a coefficient for every column of a spline."""
    width = sum(widest_step(term[0]) for term in formula.variable_terms if len(term) == 1)
    wide = _limits.is_wide(len(labels), width)
    if formula.computed_factors and width > _limits.FEW_COLUMNS and not wide:
        n_sets = min(len(pd.unique(labels)), _limits.CLASSES) - 1
        cure = "Use fewer columns or classes: the covariance has an entry for every pair."
        if n_sets > 1:
            _limits.require(width * n_sets, _limits.COEFFICIENTS, "coefficients", cure)


def _reader(formula: Formula, frame: pd.DataFrame) -> FormulaEncoder:
    """An encoder that knows the raw columns, and as yet no terms."""
    declared, levels, text_columns, booleans = formula.declared_columns, {}, [], []
    bare = {formula.aliases.get(factor) for factor in formula.factors}
    for name in formula.feature_columns:
        column = frame[name]
        if not frames.is_numeric(column):
            if name not in declared:
                frames.refuse_stray_words(column)
            text_columns.append(name)
        elif frames.is_boolean(column):
            booleans.append(name)
        if name in declared or name in text_columns:
            levels[name] = merged_levels(frames.levels_of(column, declared=name in declared), name)
            point_out_lookalikes(levels[name], f"column {name!r}")
            if name in bare:
                point_out_dates(column, levels[name])
        if (formula.uses_every_column or name in text_columns) and name not in declared:
            frames.point_out_identifier(column)
    termless = replace(formula, terms=[], smooths=())
    return FormulaEncoder(termless, levels, text_columns, {}, {}, [], tuple(booleans))


def _holds_short_lists(state: Any, most: int, key: Any = None) -> bool:
    """Knots and scales are short lists; in any other shape they could multiply the columns."""
    if isinstance(state, Mapping):
        return all(_holds_short_lists(value, most, key) for key, value in state.items())
    shape = np.shape(state)
    return len(shape) <= 1 + (key == "constraints") and max(shape, default=0) <= most
