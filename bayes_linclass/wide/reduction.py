"""A wide table's model and rows in the rows' space, and that model back on the columns."""

from dataclasses import replace

import numpy as np

from bayes_linclass import _limits
from bayes_linclass._dialect import spelled
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables.matrices import MatrixEncoder
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.priors.default import StatedPrior
from bayes_linclass.regression.priors.independent import independent, n_fixed
from bayes_linclass.regression.priors.shrinkage import RidgePrior
from bayes_linclass.wide.row_space import RowSpace, row_space_of


def reduction_of(stated: StatedPrior, design: Design) -> tuple[RowSpace, Model, str] | None:
    """The rows' space, with the model there and its description. None if the plain form serves."""
    schema, rows, n_columns = design.schema, design.rows, len(design.mean)
    if schema.groups or schema.smooths or not isinstance(rows, Rows):
        return None
    is_wide, size = _limits.is_wide(schema.n_rows, n_columns), n_columns + n_fixed(schema)
    if (
        (schema.n_rows if is_wide else size) * schema.n_sets
        > _limits.COEFFICIENTS
        < size * schema.n_sets
    ):
        _require_a_sparse_ridge(stated, design, is_wide)
        return None
    if not is_wide:
        return None
    if (found := stated._independent(design)) is None:
        cure = (
            "With more columns than rows there is no such limit under the default prior, "
            f"{spelled('RidgePrior', '--prior ridge')}, or a Gaussian one with only sds."
        )
        _limits.require(
            size * schema.n_sets, _limits.COEFFICIENTS, "coefficients for this prior", cure
        )
        return None
    model, text = found
    sds, exempt = model.units.sds[n_fixed(schema) :], np.empty(0, np.intp)
    for term in model.scaled:
        exempt = np.delete(np.arange(len(sds)), term.columns)
    space = row_space_of(model.columns.standardiser, sds, rows.features, exempt)
    inner, first = reduced_design(design, space), np.arange(len(exempt))
    return space, _moved(model, inner.schema, inner.standardiser, np.ones(space.rank), first), text


def _require_a_sparse_ridge(stated: StatedPrior, design: Design, is_wide: bool) -> None:
    """For a table that is large both ways."""
    schema, size = design.schema, len(design.mean) + n_fixed(design.schema)
    if isinstance(stated, RidgePrior) and design.rows.is_sparse:
        cure = (
            "With so many rows every coefficient is drawn. Leave out the rarest columns, or fit at "
            f"most {_limits.COEFFICIENTS // schema.n_sets:,} rows."
        )
        _limits.require(size * schema.n_sets, _limits.SPARSE_COEFFICIENTS, "coefficients", cure)
        return
    cure = (
        f"The limit is on the columns or the rows, whichever are fewer, and there are {size:,} "
        f"and {schema.n_rows:,}{', for each class but one' * (schema.n_sets > 1)}. Fit a sample of "
        "the rows, or leave out the rarest or least varied columns. A sparse matrix under "
        f"RidgePrior may have {_limits.SPARSE_COEFFICIENTS:,} coefficients and any number of rows."
    )
    fewer = (schema.n_rows if is_wide else size) * schema.n_sets
    _limits.require(fewer, _limits.COEFFICIENTS, "coefficients", cure)


def on_the_columns(inner: Model, schema: Schema, space: RowSpace) -> Model:
    return _moved(inner, schema, space.standardiser, space.sds * inner.units.sds[-1], space.exempt)


def _moved(model: Model, schema: Schema, by: Standardiser, sds: Array, exempt: Array) -> Model:
    shrunk = np.delete(np.arange(len(sds)), exempt)
    other = independent(schema, by, sds, model.base.mean[0], model.units.sds[0])
    return replace(other, scaled=tuple(replace(term, columns=shrunk) for term in model.scaled))


def reduced_schema(schema: Schema, rank: int) -> Schema:
    names = [f"combination {k + 1} of the columns" for k in range(rank)]
    return replace(schema, encoder=MatrixEncoder(names, False), formula=None)


def reduced_design(design: Design, space: RowSpace) -> Design:
    """Its columns count as standardised already, so that theta is the coordinates themselves."""
    if "row space" not in design.worked_out:
        rows = space.projected(design.rows.in_memory("A table with more columns than rows"))[0]
        schema, ones = reduced_schema(design.schema, space.rank), np.ones(space.rank)
        design.worked_out["row space"] = Design(schema, rows, None, 0 * ones, ones)
    return design.worked_out["row space"]
