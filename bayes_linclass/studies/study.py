"""What `blc.fit` was told of a survey or of missing values, and the design that follows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks, _limits
from bayes_linclass._checks import counted, listing
from bayes_linclass._dialect import option, spelled
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data import survey as surveys
from bayes_linclass.data.design import Design, Needs, build_design, require_rows
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.survey import Survey
from bayes_linclass.data.tables import frames
from bayes_linclass.data.training import Table, table_from_formula, table_of_repeats
from bayes_linclass.studies.imputation import first_table, given


@dataclass(frozen=True, eq=False)
class Study:
    """What `blc.fit` was told beyond the formula. `tables` are completed ones, made elsewhere."""

    survey: Survey | None = None
    imputes: bool = False
    auxiliary: Sequence[str] = ()
    imputations: int | None = None
    tables: Sequence[pd.DataFrame] = ()

    @property
    def title(self) -> str | None:
        """Of the first part that is used, as its user wrote it."""
        if self.survey is not None:
            return spelled("survey=", "A survey design")
        if self.imputes:
            return option("missing", "impute")
        return "A list of completed tables" if self.tables else None

    @property
    def columns(self) -> list[str]:
        """Those that are no features."""
        return [*([] if self.survey is None else self.survey._columns), *self.auxiliary]

    def check(self, weights: Any) -> None:
        if not isinstance(self.survey, Survey | None):
            raise TypeError(f"survey must be a blc.Survey(weights=...), not {self.survey!r}.")
        if self.survey is not None and weights is not None:
            raise ValueError(
                f"{spelled('weights=', '--weights')} counts repeated rows, which a survey does not "
                f"have. Give its weights as {spelled('Survey(weights=...)', '--survey-weights')}."
            )
        if not all(isinstance(name, str) for name in self.auxiliary):
            raise TypeError("auxiliary must be a column's name, or a list of names.")
        if self.imputations is not None:
            count = _checks.count("imputations", self.imputations, least=2)
            _limits.require(count, _limits.COMPLETED_TABLES, "imputations", "Ask for fewer.")
        if (self.auxiliary or self.imputations) and not self.imputes:
            name = "auxiliary" if self.auxiliary else "imputations"
            raise ValueError(
                f"{spelled(name, '--' + name)} needs {option('missing', 'impute')}. Add that, or "
                "leave it out."
            )
        if self.tables and self.imputes:
            raise ValueError("Completed tables need no imputing. Leave out missing='impute'.")
        if len(self.tables) == 1:
            raise ValueError(
                "One completed table cannot show what is not known of the missing values. Give "
                "many, or the incomplete table and missing='impute'."
            )


def design_of(
    study: Study, formula: Formula, frame: pd.DataFrame, weights: Any, missing: str, needs: Needs
) -> tuple[Design, Table]:
    """The design has some value in every gap, and the table has the gaps."""
    if repeated := [name for name in study.auxiliary if name in formula.aliases.values()]:
        raise ValueError(
            f"{listing(repeated)} is in the formula, so it helps already. Name other columns."
        )
    frames.select(frame, list(dict.fromkeys(study.auxiliary)))
    if study.tables:
        given.require_completed(study.tables, formula.feature_columns)
        fixed = [*formula.columns_in(formula.response), *formula.grouping_columns, *study.columns]
        given.require_same_rows(
            study.tables, list(dict.fromkeys(fixed + [weights] * isinstance(weights, str)))
        )
    if study.survey is None:
        table = table_of_repeats(formula, frame, weights, missing, needs.discrete)
        table = first_table.with_repeats_apart(table) if study.imputes else table
        return started(study, formula, table, needs)
    table, clusters, counts = _of_a_survey(study.survey, formula, frame, missing)
    design, table = started(study, formula, table, needs)
    design = replace(design, schema=replace(design.schema, survey=counts), clusters=clusters)
    tally = np.bincount(design.rows.in_memory("A survey").target, design.trials()).tolist()
    return replace(design, schema=replace(design.schema, class_counts=tally)), table


def _of_a_survey(
    survey: Survey, formula: Formula, frame: pd.DataFrame, missing: str
) -> tuple[Table, surveys.Clusters, surveys.SurveyCounts]:
    """The weights are scaled to sum to the rows that are fitted."""
    if formula.groups:
        raise ValueError(
            "A survey design cannot be combined with group terms such as (1 | g): no known "
            "adjustment gives their intervals the right coverage. Remove them, and name the "
            "groups as the survey's clusters."
        )
    every, (clusters, strata) = (
        surveys.weights_of(survey, frame),
        surveys.clusters_of(survey, frame),
    )
    require_rows(len(inside := np.flatnonzero(every)), {}, len(frame) > 0)
    part = frame if len(inside) == len(frame) else frame.iloc[inside]
    table = table_from_formula(formula, part, None, missing, False)
    require_rows(len(table.labels), table.missing, False)
    table = replace(table, given=frame, origins=inside[table.positions])
    clusters, weights = clusters.among(table.positions), every[table.positions]
    if (weights != weights[0]).any():
        weights = weights / weights[table.opens_a_row].mean()
        table = replace(
            table, weights=weights if table.weights is None else weights * table.weights
        )
    return table, clusters, surveys.counts_of(survey, clusters, strata, len(frame) - len(inside))


def started(study: Study, formula: Formula, table: Table, needs: Needs) -> tuple[Design, Table]:
    if not study.imputes:
        return build_design(table, needs, formula), table
    if table.dropped:
        warn(
            f"A missing label or group is never imputed, so {counted(table.dropped, 'row')} "
            f"without {listing(table.missing)} {'is' if table.dropped == 1 else 'are'} left out.",
            DataWarning,
        )
    features, firsts = table.features.copy(deep=False), table.opens_a_row
    first_table.require_enough_values(features[firsts])
    first_table.refuse_tests_for_gaps(formula, gappy := list(frames.missing_by_column(features)))
    for name in gappy:
        features[name] = first_table.spread_over_gaps(features[name], firsts)
    try:
        return build_design(replace(table, features=features), needs, formula), table
    except ValueError as error:
        complete = np.flatnonzero(table.features.notna().all(axis=1))
        if not gappy or len(complete) < first_table.FEWEST_VALUES:
            raise
        cause = error
    # A fault of the user's own rows is reported for those rows, and not for the filled ones.
    build_design(table.take(complete), needs, formula)
    raise ValueError(
        f"The formula is not defined for some values that a gap in {listing(gappy)} could have, as "
        "in np.log(a - b). Make that transform a column of its own, which is then imputed."
    ) from cause
