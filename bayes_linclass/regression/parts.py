"""What a schema calls for: a likelihood, a predictor map, and discriminants."""

import numpy as np

from bayes_linclass.data.schema import Schema
from bayes_linclass.fits.base import AtCutpoints, Discriminants
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.algebra.cutpoints import Cutpoints
from bayes_linclass.regression.likelihoods import likelihood_for
from bayes_linclass.regression.likelihoods.base import Likelihood


def likelihood_of(schema: Schema, link: str) -> Likelihood:
    return likelihood_for(link, schema.contrast_order, bool(schema.order))


def columns_of(schema: Schema, standardiser: Standardiser) -> Columns:
    return (Cutpoints if schema.order else Columns)(standardiser, len(schema.classes) - 1)


def against_baseline(
    schema: Schema, likelihood: Likelihood, predictors: Columns, theta: Array
) -> Discriminants:
    """A regression's coefficients as discriminants, the baseline's being zero."""
    if schema.order and schema.event is None:
        return AtCutpoints(schema, predictors.standardiser, predictors.of_columns(theta))
    ranks = np.argsort(schema.contrast_order)
    weights = np.pad(predictors.of_columns(theta), ((1, 0), (0, 0)))[ranks]
    return Discriminants(schema, predictors.standardiser, weights, even_odds=likelihood.even_odds)
