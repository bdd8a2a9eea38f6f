"""What an imputation starts from: each column's margin, any auxiliary columns, and the groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _limits
from bayes_linclass._checks import counted
from bayes_linclass.data.columns.curved_terms import BASES
from bayes_linclass.data.gaps.coding import Levels, coded, encoded, predictors_of
from bayes_linclass.data.gaps.imputer import Imputer
from bayes_linclass.data.gaps.margins import Margin, Ranked, margin_of_levels, margin_of_numbers
from bayes_linclass.data.groups.group_labels import blanks_as_missing
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.lookalikes import merged_levels
from bayes_linclass.numerics.rows import Array, spread_positions
from bayes_linclass.regression.problem import Problem
from bayes_linclass.studies.imputation.chained import Imputation
from bayes_linclass.studies.imputation.column_models import imputer_of
from bayes_linclass.studies.imputation.completer import Completer
from bayes_linclass.studies.imputation.first_table import FEWEST_VALUES, require_enough_values

# The fewest rows whose mean a saved model may hold.
POOLED_ROWS = 5
# What the imputer of new rows is learned from: at most these rows, and this work for many columns.
IMPUTER_ROWS, IMPUTER_EFFORT = 10_000, 2e9
# Up to so many strata each get a coefficient in an imputation. More are taken as groups.
FEW_STRATA = 20


def imputation_of(
    completer: Completer, auxiliary: pd.DataFrame, problem: Problem, seed: int
) -> Imputation:
    """`auxiliary` has the table's rows."""
    design, rng = completer.design, np.random.default_rng([seed, 11])
    assert design.source is not None
    require_enough_values(auxiliary := blanks_as_missing(auxiliary, list(auxiliary)))
    levels = {
        name: merged_levels(frames.levels_of(column), name)
        for name, column in auxiliary.items()
        if not frames.is_numeric(column)
    }
    helpers, names = coded(auxiliary, list(auxiliary), levels), predictors_of(completer.encoder)
    if len(infinite := auxiliary.columns[np.isinf(helpers).any(axis=0)]):
        raise ValueError(f"The auxiliary column {infinite[0]!r} holds infinity. Correct it.")
    margins = _of_predictors(completer, completer.observed, design.source, 1)
    margins += _margins(helpers, list(auxiliary), levels, auxiliary, 1)
    if (survey := design.schema.survey) is not None and survey.weighted:
        # What made a row likely to be sampled may also have made it incomplete.
        helpers = np.column_stack([helpers, completer.table_rows.frequencies])
        margins.append(margin_of_numbers(helpers[:, -1], 1))
    if survey is not None and 1 < survey.n_strata <= FEW_STRATA:
        helpers = np.column_stack([helpers, _strata(completer)])
        margins.append(margin_of_levels(helpers[:, -1], survey.n_strata, False))
    require_few_regressors(margins)
    groupings, start = _groupings(completer), np.hstack([completer.observed, helpers])
    for j, name in enumerate(names):
        start[:, j] = _shared_within_groups(start[:, j], name, groupings)
    gaps = np.isnan(start)
    start[:, : len(names)] = np.where(
        gaps[:, : len(names)], completer.values, start[:, : len(names)]
    )
    for column in start.T[len(names) :]:
        column[np.isnan(column)] = rng.choice(column[~np.isnan(column)], np.isnan(column).sum())
    return Imputation(completer, problem, margins, start, gaps, list(groupings.values()), rng)


def margins_to_keep(completer: Completer, given: pd.DataFrame) -> list[Margin]:
    """Of the known values, since imputed ones pile up on the largest. `given` has their types."""
    known = completer.observed
    known = np.where(np.isfinite(known).sum(axis=0) < FEWEST_VALUES, completer.values, known)
    return _of_predictors(completer, known, given, POOLED_ROWS)


def imputer_for_new_rows(completer: Completer, margins: list[Margin], fills: Array) -> Imputer:
    """From the predictors of several completed tables, which together weigh as one."""
    weights, width = completer.table_rows.frequencies, sum(margin.width for margin in margins)
    most = int(np.clip(IMPUTER_EFFORT / width**3, 20 * width, IMPUTER_ROWS))
    # Even equal tables are worth repeating, since the fit draws a score for each row.
    fills = fills[np.arange(max(most // len(weights), 1)) % len(fills)]
    values, weights = (
        np.vstack(list(map(completer.values_with, fills))),
        np.tile(weights, len(fills)),
    )
    chosen = spread_positions(len(values), most)
    return imputer_of(margins, values[chosen], weights[chosen] / len(fills))


def are_few_regressors(margins: Sequence[Margin]) -> bool:
    size, largest = _sizes(margins)
    return 0 < size <= _limits.IMPUTING_COLUMNS and largest <= _limits.COEFFICIENTS


def require_few_regressors(margins: Sequence[Margin]) -> None:
    (size, largest), cure = _sizes(margins), "Use fewer columns, or merge rare levels."
    _limits.require(size, _limits.IMPUTING_COLUMNS, "columns and levels to impute from", cure)
    _limits.require(largest, _limits.COEFFICIENTS, "coefficients to impute a column", cure)


def _sizes(margins: Sequence[Margin]) -> tuple[int, int]:
    """The columns, with a level for each of a category's; and the largest regression."""
    size = sum(margin.n_predictors for margin in margins)
    return size, max((m.n_predictors * (size - m.n_predictors + 1) for m in margins), default=0)


def _of_predictors(
    completer: Completer, known: Array, given: pd.DataFrame, pooled: int
) -> list[Margin]:
    """Each kept to where the formula can be computed, as within the ends of pd.cut.

    A spline says nothing beyond its knots, so its column stays inside them.
    """
    encoder, rows = completer.encoder, completer.table_rows.take(np.zeros(1, np.intp))
    margins = _margins(known, names := predictors_of(encoder), encoder.levels, given, pooled)
    formula = encoder.formula
    computed = [factor for factor in formula.every_factor if factor not in formula.aliases]
    splines = [factor for factor in computed if any(basis in factor for basis in BASES)]
    bounded = formula.columns_in(splines + [f for each in formula.smooths for f in each.inputs])

    def fails(j: int, value: float) -> bool:
        values = completer.values[:1].copy()
        values[0, j] = value
        try:
            found = encoded(values, encoder, rows)
        except ValueError:
            return True
        parts = found.features, found.slopes
        return not all(np.isfinite(each.sum()) for each in parts if each is not None)

    for j, (name, margin) in enumerate(zip(names, margins, strict=True)):
        if isinstance(margin, Ranked) and name in bounded:
            margins[j] = margin.within(True, True)
        elif isinstance(margin, Ranked) and name in formula.columns_in(computed):
            margins[j] = margin.within(fails(j, margin.values[0]), fails(j, margin.values[-1]))
    return margins


def _margins(
    values: Array, names: Sequence[str], levels: Levels, given: pd.DataFrame, pooled: int
) -> list[Margin]:
    def margin(name: str, known: Array) -> Margin:
        if name not in levels:
            return margin_of_numbers(known, pooled)
        return margin_of_levels(
            known, len(levels[name]), getattr(given[name].dtype, "ordered", False)
        )

    return [margin(name, own[~np.isnan(own)]) for name, own in zip(names, values.T, strict=True)]


def _groupings(completer: Completer) -> dict[str, Array]:
    design, levels = completer.design, completer.table_rows.levels
    found: dict[str, Any] = {}
    if levels is not None:
        found = {
            repr(g.name): codes for g, codes in zip(design.schema.groups, levels.T, strict=True)
        }
    if design.clusters is not None and design.schema.survey and design.schema.survey.n_clusters:
        found["the clusters"] = design.clusters.of_rows[completer.rows.opens_a_row]
    if design.schema.survey and design.schema.survey.n_strata > FEW_STRATA:
        found["the strata"] = _strata(completer)
    return found


def _strata(completer: Completer) -> Array:
    clusters: Any = completer.design.clusters
    own = clusters.strata[clusters.of_rows[completer.rows.opens_a_row]]
    return np.unique(own, return_inverse=True)[1]


def _shared_within_groups(column: Array, name: str, groupings: dict[str, Array]) -> Array:
    """A column that describes the groups themselves is known from any row of the group."""
    for title, codes in groupings.items() if np.isnan(column).any() else ():
        groups = pd.Series(column).groupby(codes)
        low, high = groups.min(), groups.max()
        # One repeated value could be chance, and a second level that repeats too hardly could.
        repeated = low[groups.count() > 1].value_counts()
        if (high > low).any() or repeated.sum() - repeated.head(1).sum() < 2:
            continue
        if lacking := low.isna().sum():
            raise ValueError(
                f"{name!r} is the same throughout each group of {title}, and is missing in all "
                f"rows of {counted(lacking, 'group')}. One value for a whole group is not imputed "
                "here. Remove those groups, or impute it elsewhere and pass the completed tables."
            )
        return low.loc[codes].to_numpy()
    return column
