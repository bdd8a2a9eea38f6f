"""The fields of a regression's model: its columns, prior and terms, and the priors as stated."""

from functools import partial
from typing import Any

import numpy as np

from bayes_linclass.data.groups.limits import require_few_effects
from bayes_linclass.data.schema import Schema
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.algebra.diagonal import DiagonalPrecision
from bayes_linclass.regression.algebra.gaussian import Gaussian, OrderedGaussian
from bayes_linclass.regression.algebra.layout import Factor, Layout
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.parts import columns_of
from bayes_linclass.regression.priors.gaussian import GaussianPrior
from bayes_linclass.regression.priors.groups import LKJ_RANGE, GroupPrior
from bayes_linclass.regression.priors.shrinkage import HorseshoePrior, RidgePrior, StudentTPrior
from bayes_linclass.regression.priors.smooths import smooths_of
from bayes_linclass.regression.terms.groups import Groups
from bayes_linclass.regression.terms.horseshoe import Horseshoe
from bayes_linclass.regression.terms.ridge import Ridge
from bayes_linclass.regression.terms.smooths import Smooths
from bayes_linclass.regression.terms.student_t import StudentT
from bayes_linclass.storage.fields import (
    POSITIVE,
    TINY,
    Field,
    Kinds,
    Known,
    Numbers,
    Part,
    Several,
)

EXEMPT = {"exempt": Field(str | list[str] | tuple[str, ...]).or_absent()}
STATED_PRIORS = Kinds(
    {
        "gaussian": Part(GaussianPrior, {"mean": Any, "cov": Any, "sd": Field(Any).or_absent()}),
        "ridge": Part(RidgePrior, {"standardise": bool | None} | EXEMPT),
        "student_t": Part(StudentTPrior, {"df": float, "scale": float} | EXEMPT),
        "horseshoe": Part(HorseshoePrior, {"expected": float} | EXEMPT),
    },
    by="_kind",
)
STATED_GROUP_PRIOR = Part(GroupPrior, {"sd": float | dict, "lkj": float | dict})


def _standardiser(schema: Schema, **fields: Any) -> Standardiser:
    by = Standardiser(intercept=schema.intercept, **fields)
    count = 0 if by.omitted is None else by.omitted.shape[1]
    if count != by.n_omitted or len(by.scale) != len(schema.encoder.names) + count:
        raise ValueError("'scale' does not match the model's columns and classes")
    return by


def _columns(kind: str, schema: Schema, standardiser: Standardiser) -> Columns:
    columns = columns_of(schema, standardiser)
    if columns.kind != kind:
        raise ValueError("its predictors do not match the model's classes")
    return columns


def _of_columns(columns: Columns) -> Known:
    return {
        "columns": columns,
        "coefficient": columns.size,
        "of_a_set": columns.size // columns.n_sets,
    }


def _gaussian(kind: str, schema: Schema, **fields: Any) -> Gaussian:
    if (kind == "ordered") != bool(schema.order):
        raise ValueError("its prior does not match the model's classes")
    count = len(schema.order) - 1
    return OrderedGaussian(**fields, n_predictors=count) if schema.order else Gaussian(**fields)


def _groups(schema: Schema, columns: Columns, effects_to_raw: Array, **prior: Array) -> Groups:
    factors, first = [], 0
    for group in schema.groups:
        own = slice(first, first := first + len(group.terms))
        factors.append(Factor(len(group.levels), group.sizes, effects_to_raw[own, own]))
    if np.tril(effects_to_raw, -1).any() or (effects_to_raw.diagonal() <= 0).any():
        raise ValueError("'effects_to_raw' is no standardisation")
    require_few_effects(schema.groups, columns.size // schema.n_sets, schema.n_sets)
    return Groups(Layout(columns, factors), **prior)


def _smooths(schema: Schema) -> Smooths:
    """The formula says all that there is to know of them."""
    if not schema.smooths:
        raise ValueError("its terms do not match the formula's smooths")
    return smooths_of(schema)


def _model(schema: Schema, **fields: Any) -> Model:
    model = Model(**fields)
    if (model.groups is None) == bool(schema.groups):
        raise ValueError("its terms do not match the formula's groups")
    if schema.smooths and (model.smooths is None or model.smooths is not model.scaled[0]):
        raise ValueError("its terms do not match the formula's smooths")
    if model.scaled:
        require_columns(
            np.concatenate([term.columns for term in model.scaled]), model.columns.standardiser
        )
        is_shrunk = model.scaled[-1] is not model.smooths
        is_dense = model.base.precision.kind != "diagonal"
        if (is_shrunk and is_dense) or not all(len(term.columns) for term in model.scaled):
            raise ValueError("its terms do not match its prior")
    return model


def require_columns(places: Array, by: Standardiser) -> None:
    if places.dtype.kind != "i" or (np.diff(np.sort(np.append(places, len(by.scale)))) < 1).any():
        raise ValueError("it names a column that it does not have, or one twice")


def _of_model(model: Model) -> Known:
    layout, by = model.layout, model.columns.standardiser
    sizes = {"theta": layout.size, "own": layout.n_own, "rest": layout.size - layout.n_own}
    sizes |= {
        "hyper": model.n_hyper,
        "centred": layout.n_effects + len(by.scale) * bool(model.scaled),
    }
    sizes["parameter"] = model.n_leading + layout.n_effects
    if layout.factors:
        sizes["level"], sizes["of_a_level"] = layout.shape(layout.largest)
    return {"model": model} | sizes


VECTOR, SQUARE = Numbers("coefficient"), Numbers("coefficient", "coefficient")
STANDARDISER = Part(
    _standardiser,
    {"centre": Numbers("every_column"), "scale": Numbers("every_column", least=TINY)}
    | {
        "omitted": Numbers("given", "omitted").or_absent(),
        "omitted_names": Field(list[str]).or_absent(),
    },
    ["schema"],
)
STANDARDISED = {"standardisation": ("standardiser", STANDARDISER)}
PREDICTORS = Kinds(
    {
        kind: Part(partial(_columns, kind), STANDARDISED, ["schema"], _of_columns)
        for kind in ("columns", "cutpoints")
    }
)
DENSE = {
    "covariance": Part(
        lambda stored: DensePrecision(factor=stored), {"factor": ("stored", SQUARE)}
    ),
    "precision": Part(lambda stored: DensePrecision(root=stored), {"root": ("stored", SQUARE)}),
}
DIAGONAL = Part(
    lambda schema, sds: DiagonalPrecision(sds, schema.n_sets),
    {"sds": Numbers("of_a_set", least=TINY)},
    ["schema"],
)
NORMAL = {"mean": VECTOR, "spread": ("precision", Kinds(DENSE | {"diagonal": DIAGONAL}))}
BASES = Kinds(
    {kind: Part(partial(_gaussian, kind), NORMAL, ["schema"]) for kind in ("gaussian", "ordered")}
)
SCALED = {"columns": Numbers("scaled", least=0)}
TERMS = Kinds(
    {
        "smooths": Part(_smooths, {}, ["schema"]),
        "ridge": Part(Ridge, SCALED),
        "student_t": Part(StudentT, SCALED | {"df": POSITIVE, "lacks_moments": bool}),
        "horseshoe": Part(Horseshoe, SCALED | {"width": POSITIVE}),
    }
)
GROUPS = Part(
    _groups,
    {"effects_to_raw": Numbers("group_term", "group_term")}
    | {
        "sd_means": Numbers("group_term", least=TINY),
        "lkj": Numbers("grouping", least=LKJ_RANGE[0]),
    },
    ["schema", "columns"],
)
MODEL = Part(
    _model,
    {
        "predictors": ("columns", PREDICTORS),
        "base": BASES,
        "scaled": Several(TERMS),
        "groups": GROUPS.or_none(),
    },
    ["schema"],
    _of_model,
)
