"""The columns that a shrinkage prior applies to, and the unit of each one's slope."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bayes_linclass import _checks
from bayes_linclass.data.columns.omitted_levels import omitted_levels
from bayes_linclass.data.columns.term_names import by_coefficient, term_name, term_of
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.numerics.rows import Array, Rows, Terms
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.algebra.gaussian import DEFAULT_SD, LEAST_SCALE
from bayes_linclass.regression.priors.default import DefaultPrior


def exempt_columns(names: list[str], schema: Schema) -> Array:
    """Whether each encoded column is named, by itself or by its term."""
    slopes = schema.column_names[schema.intercept :]
    named = by_coefficient(dict.fromkeys(names), schema).keys()
    for name in named - set(slopes):
        terms = list(dict.fromkeys(map(term_name, slopes)))
        raise ValueError(
            f"exempt names {name!r}, which is no term with a slope."
            f"{_checks.suggestion(name, terms)} The terms are {_checks.listing(terms, 12)}."
        )
    shrunk = {term_of(name) for name in slopes if "[T." in name and name not in named}
    if part := next((name for name in named if term_of(name) in shrunk), None):
        raise ValueError(
            f"exempt names {part!r}, but not the other levels of its term, which are measured from "
            "the same reference. Name the whole term."
        )
    return np.array([name in named for name in slopes], dtype=bool)


def with_every_level(design: Design, exempt: Array, by_sd: bool) -> tuple[Standardiser, Array]:
    """The columns with those of the reference levels, and each one's unit once standardised.

    A unit is one sd of the column, with the default prior's floor for a rare level, or else its raw
    unit. A factor's levels share one, in which the difference of any two has the prior of a slope.
    """
    by = design.standardiser
    units = DefaultPrior.of(design).slope_sds / DEFAULT_SD if by_sd else by.scale.copy()
    if (levels := omitted_levels(design.schema)) is None:
        return by, units
    given, omitted = np.split(levels.sets, [len(units)])
    shrunk = np.unique(given[~exempt & (given >= 0)])
    kept = np.flatnonzero(np.isin(omitted, shrunk))
    combinations, sets = levels.combinations[:, kept], np.append(given, omitted[kept])

    def squares(block: Rows) -> Terms:
        values = block.features @ combinations
        return (block.frequencies @ (values.power(2) if sparse.issparse(values) else values**2),)

    mean = design.mean @ combinations
    variance = design.rows.sum(squares)[0] / design.schema.total_weight - mean**2
    mean = np.append(design.mean, mean + levels.constants[kept])
    variance = np.append(design.sd**2, variance)
    scale, units = (np.pad(each, (0, len(kept))) for each in (by.scale, units))
    for own in (sets == number for number in shrunk):
        are_indicators = np.allclose(variance[own], mean[own] * (1 - mean[own]), atol=1e-9)
        sd = max(np.sqrt(max(variance[own].mean(), 0.0)), LEAST_SCALE * are_indicators) or 1.0
        scale[own & (scale == 0)] = sd
        units[own] = scale[own] / (np.sqrt(2) * (sd if by_sd else 1.0))
    if len(kept):
        centre = np.append(by.centre, by.centre @ combinations)
        names = [levels.names[j] for j in kept]
        by = replace(by, centre=centre, scale=scale, omitted=combinations, omitted_names=names)
    return by, units
