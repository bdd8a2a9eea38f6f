"""A smooth's penalised columns (docs/mathematics.md), learned from the training rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import all_as_written, counted, listing
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.formulas.factors import cannot_compute, is_categorical, require_room
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.functions import as_categorical, columns_of, unwrapped
from bayes_linclass.data.formulas.smooth_terms import SmoothTerm
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.splines import CyclicCubic, NaturalCubic, Spline, ThinPlate

# A level of `by` with fewer rows is pointed out.
FEW_ROWS = 20
# Each factor's values for some rows.
Values = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class SmoothBasis:
    """The inputs ran from `low` to `high`, and the `knots` are in `units` from `low`.

    Each of the `levels` of `by` has its own q columns, whose (levels, knots, q) values at the knots
    are `at_knots`. Without `by` there is one such set, and no levels.
    """

    term: SmoothTerm
    low: Array
    high: Array
    units: Array
    knots: Array
    levels: list[Any]
    at_knots: Array

    @property
    def spline(self) -> Spline:
        return _spline_of(self.term)

    @property
    def width(self) -> int:
        return len(self.at_knots) * self.at_knots.shape[2]

    @property
    def n_unpenalised(self) -> int:
        """Of one curve, beside its constant."""
        return len(self.term.inputs) * (self.term.period is None)

    def names(self, formula: Formula) -> list[str]:
        label, numbers = formula.spelled_out(self.term.label), range(self.at_knots.shape[2])
        levels = [f"{level}, " for level in self.levels] or [""]
        return [f"{label}[{level}{j + 1}]" for level in levels for j in numbers]

    def knot_names(self, formula: Formula) -> list[str]:
        """For its value at each knot. They are rounded, because a knot may be one row's value."""
        label = formula.spelled_out(self.term.label)
        digits = 2 - np.floor(np.log10(self.high - self.low)).astype(int)
        places = [
            ", ".join(f"{round(x, d) + 0:.10g}" for x, d in zip(knot, digits, strict=True))
            for knot in self.low + self.knots * self.units
        ]
        levels = [f" for {level}" for level in self.levels] or [""]
        return [f"{label} at {place}{level}" for level in levels for place in places]

    def points(self, values: Values) -> Array:
        return (_inputs(self.term, values) - self.low) / self.units

    def rows_by_level(self, formula: Formula, values: Values) -> list[Any]:
        return _rows_by_level(formula, self.term, self.levels, values)

    def fill(self, out: Array, formula: Formula, values: Values) -> None:
        """Write its columns into zeros."""
        blocks = np.split(out, len(self.at_knots), axis=1)
        with np.errstate(all="ignore"):
            points, rows = self.points(values), self.rows_by_level(formula, values)
            if self.term.period is None:
                # The error for such a value then names its own column, which the line has.
                points[~np.isfinite(points)] = 0.0
            for block, own, spline in zip(blocks, rows, self._splines, strict=True):
                block[own] = spline(points[own])

    @property
    def _splines(self) -> Iterator[Callable[[Array], Array]]:
        return (self.spline.through(self.knots, values) for values in self.at_knots)


def learn_smooth(
    formula: Formula, term: SmoothTerm, values: Values, weights: Array | None
) -> SmoothBasis:
    label, spline = formula.spelled_out(term.label), _spline_of(term)
    inputs = _checked_inputs(formula, term, values)
    weights = np.ones(len(inputs)) if weights is None else weights
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    units = high - low if term.period is None else np.array([term.period])
    if len(term.inputs) == 2:
        # Each by its own sd, so that no prediction depends on their units.
        units = units * _sds((inputs - low) / units, weights)
    points = (inputs - low) / units
    knots = spline.knots(points, term.k)
    _require_room_to_curve(label, spline, knots)
    levels = _levels_of(formula, term, values)
    require_room(max(len(levels), 1) * len(knots), len(points), f"Lower k in {label}.")
    rows = _rows_by_level(formula, term, levels, values)
    _point_out_few_rows(label, levels, [weights[own].sum() for own in rows])
    at_knots = _departures(spline, knots, [(points[own], weights[own]) for own in rows])
    if at_knots is None:
        raise ValueError(
            f"In {label}, no level has enough distinct values for a curve. Leave out by=, or "
            "merge levels."
        )
    return SmoothBasis(term, low, high, units, knots, levels, at_knots)


def _departures(spline: Spline, knots: Array, levels: list[tuple[Array, Array]]) -> Array | None:
    """For each level's points and weights, the penalised splines less their unpenalised fit.

    A row's sum of squares is 1 on average. None if nothing is left of them.
    """
    penalised, gram, whole, parts = spline.penalised(knots), 0.0, 0.0, []
    for points, weights in levels:
        root = np.sqrt(weights)[:, None]
        columns, flat = spline.through(knots, penalised)(points), spline.unpenalised(points) * root
        columns *= root
        whole += np.vdot(columns, columns)
        fitted = np.linalg.pinv(flat, 1e-9) @ columns
        columns -= flat @ fitted
        gram = gram + columns.T @ columns
        parts.append(penalised - spline.unpenalised(knots) @ fitted)
    if not np.trace(gram) > 1e-18 * whole:
        return None
    scale = np.sqrt(sum(weights.sum() for _, weights in levels) / np.trace(gram))
    return np.array(parts) @ _axes(penalised, gram) * scale


def _axes(penalised: Array, gram: Any) -> Array:
    """A rotation that leaves the prior as it is and the columns uncorrelated, as samplers like.

    Ties and signs are settled by the knots' order, so that rounding cannot choose other axes.
    """
    marks = np.exp(np.linspace(0, 1, len(penalised)))
    ties = penalised.T * marks @ penalised
    axes = np.linalg.eigh(gram / np.trace(gram) + 1e-4 * ties / np.trace(ties))[1][:, ::-1]
    return axes * np.where(np.sin(1e3 * marks) @ penalised @ axes < 0, -1.0, 1.0)


def _spline_of(term: SmoothTerm) -> Spline:
    if len(term.inputs) == 2:
        return ThinPlate()
    return NaturalCubic() if term.period is None else CyclicCubic()


def _inputs(term: SmoothTerm, values: Values) -> Array:
    return np.array([columns_of(values[each])[0] for each in term.inputs], dtype=np.float64).T


def _sds(points: Array, weights: Array) -> Array:
    deviations = points - np.average(points, 0, weights)
    return np.sqrt(np.average(deviations**2, 0, weights))


def not_numbers(formula: Formula, term: SmoothTerm, factor: str) -> ValueError:
    label, name = formula.spelled_out(term.label), formula.spelled_out(factor)
    return ValueError(
        f"{label} needs one number for each row, and {name} is not that. For a category write "
        f"{name} alone, or (1 | {name}). Turn text or dates into numbers first."
    )


def _checked_inputs(formula: Formula, term: SmoothTerm, values: Values) -> Array:
    label = formula.spelled_out(term.label)
    for factor in term.inputs:
        first, *more = columns_of(values[factor])
        if more or is_categorical(values[factor]) or first.dtype.kind not in "biuf":
            raise not_numbers(formula, term, factor)
    inputs = _inputs(term, values)
    for name, column in zip(map(formula.spelled_out, term.inputs), inputs.T, strict=True):
        if bad := int(np.sum(~(np.abs(column) < 1e150))):
            raise ValueError(
                f"In {label}, {name} is infinite or undefined in {counted(bad, 'row')}. Change the "
                "transform, or remove those rows."
            )
        if np.ptp(column) <= 4 * np.finfo(np.float64).eps * np.abs(column).max():
            raise ValueError(f"In {label}, {name} is the same in every row. Leave it out.")
    return inputs


def _require_room_to_curve(label: str, spline: Spline, knots: Array) -> None:
    if len(knots) < spline.fewest:
        raise ValueError(
            f"{label} has only {counted(len(knots), 'distinct value')} to go by, and a curve needs "
            f"{spline.fewest}. Write the column alone, without s()."
        )
    if np.linalg.cond(spline.unpenalised(knots)) > 1e5:
        raise ValueError(
            f"The columns of {label} lie on one straight line, so they span no surface. Give one "
            "of them a smooth."
        )


def _levels_of(formula: Formula, term: SmoothTerm, values: Values) -> list[Any]:
    """A number with two values, such as 0 and 1, counts as a category."""
    if term.by is None:
        return []
    by, name = values[term.by], formula.spelled_out(term.by)
    if len(columns_of(by)) == 1:
        levels = pd.Series(unwrapped(by)).astype("category").cat.categories
        if is_categorical(by) or len(levels) <= 2:
            return all_as_written(levels)
    raise ValueError(
        f"In {formula.spelled_out(term.label)}, by= needs a category, and {name} holds numbers. If "
        f"they are codes, write by=C({name}). Otherwise make it the second column of a surface."
    )


def _rows_by_level(formula: Formula, term: SmoothTerm, levels: list[Any], values: Values) -> list:
    if term.by is None:
        return [slice(None)]
    try:
        codes = as_categorical(values[term.by], levels).codes
    except ValueError as error:
        raise cannot_compute(formula, term.by, error) from None
    return [np.flatnonzero(codes == code) for code in range(len(levels))]


def _point_out_few_rows(label: str, levels: list[Any], counts: list[float]) -> None:
    if few := [level for level, count in zip(levels, counts, strict=False) if count < FEW_ROWS]:
        warn(
            f"In {label}, under {FEW_ROWS} rows are of {listing(few)}. A curve with so few rests "
            "mostly on the prior. Merge levels, or leave out by=.",
            DataWarning,
        )
