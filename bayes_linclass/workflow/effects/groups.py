"""Tables of a grouped model's sds, correlations and level effects."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.data.schema import Schema, unique_names
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.fits.curves import FIGURES
from bayes_linclass.regression.names import by_class


def grouped(fit: BayesianFit, purpose: str) -> BayesianFit:
    if not fit.schema.groups:
        raise ValueError(
            f"{purpose} needs a model with group-level terms. Fit one by a formula such as "
            "'y ~ x + (1 | g)'."
        )
    return fit


def factor_named(schema: Schema, name: Any) -> int:
    """With None, the only one."""
    known = [group.name for group in schema.groups]
    if name is None and len(known) == 1:
        return 0
    if not isinstance(name, str) or name not in known:
        raise ValueError(
            f"Name one of the formula's groupings, {_checks.listing(known)}, not {name!r}."
            + _checks.suggestion(name, known)
        )
    return known.index(name)


def variation_table(fit: BayesianFit, level: float) -> pd.DataFrame:
    names, values = fit.leading(_checks.tails(level))
    return pd.DataFrame(values.T, names, FIGURES).iloc[fit.n_coefficients :][: fit.n_variation]


def effects_table(fit: BayesianFit, name: Any, level: float) -> pd.DataFrame:
    f = factor_named(fit.schema, name)
    group = fit.schema.groups[f]
    terms, labels = by_class(fit.schema, group.terms), pd.Index(group.levels, tupleize_cols=False)
    codes = np.divmod(np.arange(len(labels) * len(terms)), len(terms))
    index = pd.MultiIndex([labels, terms], codes, names=unique_names([group.name, "term"]))
    values = fit.level_effects(f, _checks.tails(level))
    return fit.schema.captioned(pd.DataFrame(values.T, index, FIGURES))
