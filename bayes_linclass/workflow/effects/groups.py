"""Tables of a grouped model's sds, correlations and level effects."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.data.schema import unique_names
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.grouped.fit import GroupedFit
from bayes_linclass.grouped.names import term_names

COLUMNS = ["mean", "sd", "lower", "upper"]


def grouped(fit: BayesianFit, purpose: str) -> GroupedFit:
    if not isinstance(fit, GroupedFit):
        raise ValueError(
            f"{purpose} needs a model with group-level terms. Fit one by a formula such as "
            "'y ~ x + (1 | g)'."
        )
    return fit


def variation_table(fit: GroupedFit, level: float) -> pd.DataFrame:
    names, values = fit.leading(_checks.tails(level))
    return pd.DataFrame(values.T, names, COLUMNS).iloc[fit.layout.n_coefficients :]


def effects_table(fit: GroupedFit, name: Any, level: float) -> pd.DataFrame:
    f = fit.factor_named(name)
    group = fit.schema.groups[f]
    terms, labels = term_names(fit.schema, group), pd.Index(group.levels, tupleize_cols=False)
    codes = np.divmod(np.arange(len(labels) * len(terms)), len(terms))
    index = pd.MultiIndex([labels, terms], codes, names=unique_names([group.name, "term"]))
    values = fit.posterior.of_effects(f, _checks.tails(level))
    return fit.schema.captioned(pd.DataFrame(values.T, index, COLUMNS))
