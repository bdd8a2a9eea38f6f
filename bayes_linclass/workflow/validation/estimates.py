"""A model's coefficients as a paper lists them: in words, and with the reference levels."""

import numpy as np
import pandas as pd

from bayes_linclass.data.columns.curved_terms import slopes_for_readers
from bayes_linclass.data.columns.term_labels import Line, lines_of
from bayes_linclass.data.schema import Schema
from bayes_linclass.regression.priors.independent import n_fixed


def for_readers(summary: pd.DataFrame, schema: Schema, intercept: bool) -> pd.DataFrame:
    """A regression's summary for readers by label, with each row's `name` and what it `compares`.

    That is "b vs a" where unordered classes have a set of coefficients each, and otherwise empty.
    A reference level has no name, and no figures.
    """
    lines, first = lines_of(schema), n_fixed(schema)
    slopes = {name: first + j for j, name in enumerate(slopes_for_readers(schema).names)}
    if intercept:
        fixed = schema.cutpoint_names or ["Intercept"] * schema.intercept
        lines = [*(Line(name, name, name) for name in fixed), *lines]
        slopes |= {name: j for j, name in enumerate(fixed)}
    places = np.array([slopes[line.name or line.like] for line in lines], dtype=np.intp)
    shown = np.array([line.name is not None for line in lines], dtype=bool)
    baseline, *others = schema.contrast_names
    parts = []
    for k in range(schema.n_sets):
        own = summary.iloc[places + k * len(summary) // schema.n_sets]
        own = own.assign(name=own.index).set_axis([line.label for line in lines])
        compares = f"{others[k]} vs {baseline}" if schema.n_sets > 1 else ""
        parts.append(own.where(pd.Series(shown, own.index), axis=0).assign(compares=compares))
    return pd.concat(parts)
