"""A study from its design to the posterior that is reported, and what fills new rows' gaps."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_linclass import _limits
from bayes_linclass._checks import counted
from bayes_linclass._warnings import ConvergenceWarning, DataWarning, quietly, warn
from bayes_linclass.data.design import Design, Needs
from bayes_linclass.data.formulas.turns import turn_with
from bayes_linclass.data.gaps.record import Completions, GapCounts
from bayes_linclass.data.tables import frames
from bayes_linclass.data.training import Table
from bayes_linclass.methods.fitting import Fitter
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.threads import borrowed_threads
from bayes_linclass.regression.fit import RegressionFit, problem_of
from bayes_linclass.regression.priors.default import StatedPrior
from bayes_linclass.studies.fit import study_fit
from bayes_linclass.studies.imputation import columns, given
from bayes_linclass.studies.imputation.chained import Imputation
from bayes_linclass.studies.imputation.completer import Completer
from bayes_linclass.studies.sandwich import under_the_design
from bayes_linclass.studies.study import Study
from bayes_linclass.studies.table_fits import FEWEST_TABLES, pooled

UNMIXED = (
    "The imputations are not shown to have mixed: each stays close to the last, as where columns "
    "that are missing together nearly determine one another. Intervals may be too narrow. Leave "
    "one of those columns out."
)


@dataclass(frozen=True)
class Settings:
    """An estimator's, for a plain fit. `keep` says whether it keeps its rows."""

    fitter: Fitter
    link: str
    prior: StatedPrior
    scale: float | str
    seed: int
    keep: bool

    def fit(self, design: Design) -> RegressionFit:
        return self.fitter.fit(design, self.link, self.prior, self.scale, self.seed, self.keep)


def fitted(
    settings: Settings, study: Study, design: Design, table: Table, needs: Needs
) -> tuple[RegressionFit, Design]:
    """`design` has some value in each of the table's gaps."""
    schema, firsts = design.schema, table.opens_a_row
    if study.tables:
        missing, fills = given.gaps_of(study.tables, design, table.positions[firsts])
    else:
        missing, fills = (
            table.features[schema.columns_in_terms].isna().to_numpy()[firsts],
            np.empty((1, 0)),
        )
    if _is_wide(design) and (missing.any() or study.survey):
        raise ValueError(
            f"{study.title} needs more rows than columns, and at most {_limits.COEFFICIENTS:,} "
            "coefficients. Use fewer columns."
        )
    _point_out_few_clusters(design)
    completer, fills_gaps = Completer(design, missing), study.imputes or study.tables
    margins = columns.margins_to_keep(completer, table.features) if fills_gaps else []
    if missing.any():
        columns.require_few_regressors(margins)
        with borrowed_threads():
            fit, design, fills = _of_tables(settings, study, completer, fills, table, needs)
    else:
        fit = settings.fit(design)
        fit = fit if study.survey is None else _of_a_survey(fit, design)
    if _is_wide(design) or not columns.are_few_regressors(margins):
        return fit, design
    imputer = columns.imputer_for_new_rows(completer, margins, fills)
    return replace(fit, schema=replace(fit.schema, imputer=imputer)), design


def _of_a_survey(weighted: RegressionFit, design: Design) -> RegressionFit:
    design.worked_out["solved"] = [(weighted, design)]
    return study_fit(weighted, under_the_design(weighted, design))


def _of_tables(
    settings: Settings, study: Study, completer: Completer, fills: Array, table: Table, needs: Needs
) -> tuple[RegressionFit, Design, Array]:
    chains, missing = _chains(settings, study, completer, table), completer.missing
    if chains is not None:
        fills = chains.fills(study.imputations or FEWEST_TABLES)[: study.imputations]
    with turn_with(table.features, completer.design.schema.formula):
        design = completer.whole_design_with(_from_each_in_turn(fills, missing), needs)
    counts = zip(design.schema.columns_in_terms, missing.sum(axis=0).tolist(), strict=True)
    auxiliary = list(study.auxiliary) if study.imputes else None
    gaps = GapCounts(len(completer.incomplete), {name: n for name, n in counts if n}, auxiliary)
    design = replace(design, schema=replace(design.schema, gaps=gaps))
    first, completer = settings.fit(design), Completer(design, missing)
    fit, fills = pooled(settings.fitter, first, completer, fills, chains, not study.imputations)
    if chains is not None and not chains.has_mixed:
        warn(UNMIXED, ConvergenceWarning)
        fit = replace(fit, diagnostics=fit.diagnostics | {"confirmed": False})
    return fit, replace(design, completions=Completions(missing, fills)), fills


def _chains(
    settings: Settings, study: Study, completer: Completer, table: Table
) -> Imputation | None:
    if not study.imputes:
        return None
    assert table.given is not None
    auxiliary = frames.select(table.given, list(dict.fromkeys(study.auxiliary)))
    design, fitter = replace(completer.design), settings.fitter
    with quietly():
        model = fitter.model_of(design, settings.prior)
    if not isinstance(settings.scale, str):
        model = model.with_wider_base(settings.scale)
    problem = problem_of(design, settings.link, model, fitter.max_iter)
    rows = table.positions[table.opens_a_row]
    return columns.imputation_of(completer, auxiliary.iloc[rows], problem, settings.seed)


def _from_each_in_turn(fills: Array, missing: Array) -> Array:
    """Each incomplete row from another table, so that the design's own rows stand for them all."""
    row = np.unique(np.nonzero(missing)[0], return_inverse=True)[1]
    return fills[row % len(fills), np.arange(len(row))]


def _is_wide(design: Design) -> bool:
    schema = design.schema
    is_large = len(schema.coefficient_names) > _limits.COEFFICIENTS
    return is_large or _limits.is_wide(schema.n_rows, len(schema.encoder.names))


def _point_out_few_clusters(design: Design) -> None:
    survey, slopes = design.schema.survey, design.schema.n_plain * design.schema.n_sets
    if survey is not None and survey.n_clusters and slopes > survey.degrees:
        warn(
            f"Few clusters for the model: the design has {survey.degrees:,} degrees of freedom, "
            f"and there are {counted(slopes, 'slope')}. An interval holds for a column that varies "
            "within clusters. It is too narrow for one that varies mostly between them, and "
            "posterior_.cov cannot support a joint test. Use fewer columns.",
            DataWarning,
        )
