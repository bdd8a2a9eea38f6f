"""A logistic model's fit to a survey, to a table with gaps, or to a list of completed tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks, _limits
from bayes_linclass._checks import counted, listing
from bayes_linclass._dialect import option, spelled
from bayes_linclass._warnings import ConvergenceWarning, DataWarning, quietly, warn
from bayes_linclass.data import survey as surveys
from bayes_linclass.data.design import Design, Needs, build_design
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.turns import turn_with
from bayes_linclass.data.gaps.record import Completions, GapCounts
from bayes_linclass.data.survey import Survey
from bayes_linclass.data.tables import frames
from bayes_linclass.data.training import Table, table_from_formula, table_of_repeats
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.threads import borrowed_threads
from bayes_linclass.regression.fit import RegressionFit, problem_of
from bayes_linclass.studies import fitting
from bayes_linclass.studies.imputation import columns, first_table, given
from bayes_linclass.studies.imputation.completer import Completer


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
            _limits.require(count, fitting.MOST_TABLES, "imputations", "Ask for fewer.")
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
    if study.tables:
        fixed = [*formula.columns_in(formula.response), *formula.grouping_columns, *study.columns]
        given.require_same_rows(
            study.tables, list(dict.fromkeys(fixed + [weights] * isinstance(weights, str)))
        )
    if study.survey is None:
        table = table_of_repeats(formula, frame, weights, missing, needs.discrete)
        return started(
            study, formula, first_table.with_repeats_apart(table) if study.imputes else table, needs
        )
    if formula.groups:
        raise ValueError(
            "A survey design cannot be combined with group terms such as (1 | g): no known "
            "adjustment gives their intervals the right coverage. Remove them, and name the "
            "groups as the survey's clusters."
        )
    every = surveys.weights_of(study.survey, frame)
    inside, (clusters, strata) = np.flatnonzero(every), surveys.clusters_of(study.survey, frame)
    if not len(inside):
        raise ValueError("Every weight is zero, so there are no rows to fit.")
    part = frame if len(inside) == len(frame) else frame.iloc[inside]
    table = table_from_formula(formula, part, None, missing, False)
    table = replace(table, given=frame, origins=inside[table.positions])
    if len(table.labels):
        clusters, own = clusters.among(table.positions), every[table.positions]
        counts = surveys.counts_of(study.survey, clusters, strata, len(frame) - len(inside))
        own = own / own[table.opens_a_row].mean()
        if (own != 1).any():
            table = replace(table, weights=own * (1.0 if table.weights is None else table.weights))
    design, table = started(study, formula, table, needs)
    return replace(design, schema=replace(design.schema, survey=counts), clusters=clusters), table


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
    for name in frames.missing_by_column(features):
        features[name] = first_table.spread_over_gaps(features[name], firsts)
    return build_design(replace(table, features=features), needs, formula), table


def fitted(
    model: Any, study: Study, design: Design, table: Table, needs: Needs
) -> tuple[RegressionFit, Design]:
    """`model` is the estimator, which gives the prior, the method and the seed."""
    schema, firsts = design.schema, table.opens_a_row
    missing = table.features[schema.columns_in_terms].isna().to_numpy()[firsts]
    completions = Completions(missing, np.empty((1, 0)))
    if study.tables:
        completions = given.completions_of(study.tables, design, table.positions[firsts])
    has_gaps = bool(completions.missing.any())
    size = len(schema.coefficient_names)
    is_wide = (
        _limits.is_wide(schema.n_rows, len(schema.encoder.names)) or size > _limits.COEFFICIENTS
    )
    if is_wide and (has_gaps or study.survey):
        raise ValueError(
            f"{study.title} needs more rows than columns, and at most {_limits.COEFFICIENTS:,} "
            "coefficients. Use fewer columns."
        )
    fitting.point_out_few_clusters(design)
    completer = Completer(design, completions.missing)
    margins = (
        columns.margins_to_keep(completer, table.features) if study.imputes or study.tables else []
    )
    if has_gaps:
        columns.require_few_regressors(margins)
        with borrowed_threads():
            fit, design = _pooled(model, study, completer, completions, table, needs)
        assert design.completions is not None
        completions = design.completions
    else:
        fit = model._solve(design)
        fit = fit if study.survey is None else fitting.of_a_survey(fit, design)
    if is_wide or not columns.are_few_regressors(margins):
        return fit, design
    imputer = columns.imputer_for_new_rows(completer, margins, completions.values)
    return replace(fit, schema=replace(fit.schema, imputer=imputer)), design


def _pooled(
    model: Any,
    study: Study,
    completer: Completer,
    completions: Completions,
    table: Table,
    needs: Needs,
) -> tuple[RegressionFit, Design]:
    design, fills, more, n_chains = completer.design, completions.values, None, None
    fitter, missing = model._fitter(design), completer.missing
    if study.imputes:
        assert table.given is not None
        auxiliary = frames.select(table.given, list(dict.fromkeys(study.auxiliary)))
        auxiliary = auxiliary.iloc[table.positions[table.opens_a_row]]
        with quietly():
            problem = problem_of(
                replace(design), model.link, model._model_of(design), fitter.max_iter
            )
        seed = _checks.seed_of_a_fit(model.random_state)
        chains = columns.imputation_of(completer, auxiliary, problem, seed)
        fills = chains.fills(study.imputations or fitting.FEWEST_TABLES)[: study.imputations]
        more, n_chains = None if study.imputations else chains.fills, len(chains.chains)
    counts = dict(zip(design.schema.columns_in_terms, missing.sum(axis=0).tolist(), strict=True))
    gaps = GapCounts(
        int(missing.any(axis=1).sum()),
        {name: count for name, count in counts.items() if count},
        list(study.auxiliary) if study.imputes else None,
    )
    with turn_with(table.features, design.schema.formula):
        design = completer.whole_design_with(_from_each_in_turn(fills, missing), needs)
    design = replace(
        design, schema=replace(design.schema, gaps=gaps), completions=Completions(missing, fills)
    )
    fit, completions = fitting.pooled(fitter, model._solve(design), design, more, n_chains)
    if study.imputes and not chains.has_mixed:
        warn(
            "The imputations are not shown to have mixed: each stays close to the last, as where "
            "columns that are missing together nearly determine one another. Intervals may be too "
            "narrow. Leave one of those columns out.",
            ConvergenceWarning,
        )
        fit = replace(fit, diagnostics=fit.diagnostics | {"confirmed": False})
    return fit, replace(design, completions=completions)


def _from_each_in_turn(fills: Array, missing: Array) -> Array:
    """Each incomplete row from another table, so that the design's own rows stand for them all."""
    row = np.unique(np.nonzero(missing)[0], return_inverse=True)[1]
    return fills[row % len(fills), np.arange(len(row))]
