"""The fields of a formula's smooths, and of the columns that were learned for them."""

from typing import Any

import numpy as np

from bayes_linclass.data.formulas.encoder import FormulaEncoder
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.smooth_bases import SmoothBasis
from bayes_linclass.data.formulas.smooth_terms import SmoothTerm, fault_of
from bayes_linclass.storage.fields import POSITIVE, Field, Part


def _term(**fields: Any) -> SmoothTerm:
    if fault := fault_of(term := SmoothTerm(**fields)):
        raise ValueError(f"in a smooth, {fault}")
    return term


def formula_encoder(
    formula: Formula, smooths: tuple[dict[str, Any], ...] = (), **fields: Any
) -> FormulaEncoder:
    if len(smooths) != len(formula.smooths):
        raise ValueError("its smooths do not match the formula")
    pairs = zip(formula.smooths, smooths, strict=True)
    bases = tuple(_checked(SmoothBasis(term, **own)) for term, own in pairs)
    encoder = FormulaEncoder(formula, smooths=bases, **fields)
    names = [name for basis in bases for name in basis.names(formula)]
    if encoder.n_plain < 0 or encoder.names[encoder.n_plain :] != names:
        raise ValueError("its smooths do not match its columns")
    return encoder


def _checked(basis: SmoothBasis) -> SmoothBasis:
    term, count, width = basis.term, len(np.atleast_1d(basis.knots)), len(basis.term.inputs)
    arrays = basis.low, basis.high, basis.units, basis.knots, basis.at_knots
    shapes = [(width,)] * 3 + [(count, width), (len(basis.levels) or 1, count)]
    if not (
        [array.shape[:2] for array in arrays] == shapes
        and all(array.dtype == np.float64 for array in arrays)
        and (basis.knots.ndim, basis.at_knots.ndim) == (2, 3)
        and 0 < basis.at_knots.shape[2] < count <= term.k
        and bool(basis.levels) == (term.by is not None)
        and (np.minimum(basis.units, basis.high - basis.low) > 0).all()
    ):
        raise ValueError("a smooth's knots and columns do not match one another")
    # This refuses knots that are out of order, or that repeat.
    basis.spline.through(basis.knots, basis.at_knots[0])
    return basis


SMOOTH_TERM = Part(
    _term,
    {"inputs": list[str], "k": int, "by": str | None, "period": POSITIVE.or_none(), "sd": float},
)
ARRAY = Field(np.ndarray, finite=True)
BASIS = Part(
    dict, dict.fromkeys(["low", "high", "units", "knots", "at_knots"], ARRAY) | {"levels": list}
)
