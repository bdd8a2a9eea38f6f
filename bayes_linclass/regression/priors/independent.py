"""Gaussian priors that need only an sd for each column, and so suit any number of columns."""

import numpy as np

from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.algebra.diagonal import DiagonalPrecision
from bayes_linclass.regression.algebra.gaussian import DEFAULT_SD, Gaussian, OrderedGaussian
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.parts import columns_of


def n_fixed(schema: Schema) -> int:
    """How many entries come before each set of slopes: the intercept, or the cutpoints."""
    return len(schema.cutpoint_names) or int(schema.intercept)


def independent(
    schema: Schema, by: Standardiser, slope_sds: Array, mean: float, sd: float
) -> Model:
    """Slopes around zero, after an intercept or cutpoints with this mean and sd."""
    count = n_fixed(schema)
    means = np.tile(np.append(np.full(count, mean), np.zeros(len(slope_sds))), schema.n_sets)
    precision = DiagonalPrecision(np.append(np.full(count, sd), slope_sds), schema.n_sets)
    prior = OrderedGaussian(means, precision, count) if schema.order else Gaussian(means, precision)
    return Model(columns_of(schema, by), prior)


def with_default_intercept(
    design: Design, slope_sds: Array, by: Standardiser | None = None
) -> Model:
    mean = design.mean_offset if design.schema.order else -design.mean_offset
    return independent(design.schema, by or design.standardiser, slope_sds, mean, DEFAULT_SD)
