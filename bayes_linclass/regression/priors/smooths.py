"""A model of the plain columns, with the smooths' penalised columns added after them."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from bayes_linclass.data.schema import Schema
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.algebra.diagonal import DiagonalPrecision, class_unmixing
from bayes_linclass.regression.algebra.gaussian import Gaussian
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.terms.smooths import Smooths


def smooths_of(schema: Schema) -> Smooths:
    bases = schema.smooths
    owners = np.repeat(np.arange(len(bases), dtype=np.int64), [basis.width for basis in bases])
    sd_means = np.array([basis.term.sd for basis in bases])
    at_knots = block_diag(*(values for basis in bases for values in basis.at_knots))
    return Smooths(schema.n_plain + np.arange(len(owners)), owners, sd_means, at_knots)


def with_smooths(plain: Model, schema: Schema) -> Model:
    """They come first among the scaled terms, because their sds are reported."""
    smooths, first = smooths_of(schema), schema.n_plain
    count, columns = len(smooths.columns), plain.columns
    by = _standardiser(columns.standardiser, first, count)
    base = _base(plain.base, columns.n_sets, columns.n_fixed + first, count)
    # Any columns of reference levels stay last.
    others = [replace(t, columns=t.columns + count * (t.columns >= first)) for t in plain.scaled]
    return Model(replace(columns, standardiser=by), base, (smooths, *others))


def describe_smooths(schema: Schema) -> str:
    means = dict(zip(schema.smooth_names, (b.term.sd for b in schema.smooths), strict=True))
    if len(shared := set(means.values())) == 1:
        return f"Each smooth's sd is exponential with mean {shared.pop():g}"
    each = " and ".join(f"{mean:g} for {name}" for name, mean in means.items())
    return f"Each smooth's sd is exponential with mean {each}"


def _standardiser(by: Standardiser, first: int, count: int) -> Standardiser:
    """The new columns are scaled already, all together."""
    centre = np.insert(by.centre, first, np.zeros(count))
    by = replace(by, centre=centre, scale=np.insert(by.scale, first, np.ones(count)))
    if by.omitted is None:
        return by
    nothing = sparse.csr_array((count, by.n_omitted))
    return replace(by, omitted=sparse.vstack([by.omitted, nothing], format="csr"))


def _base(base: Gaussian, n_sets: int, first: int, count: int) -> Gaussian:
    """In each set, standard normal entries go in at `first`."""
    is_new = np.insert(np.zeros(len(base.mean) // n_sets, bool), first, np.ones(count, bool))
    is_new = np.tile(is_new, n_sets)
    mean = np.zeros(len(is_new))
    mean[~is_new] = base.mean
    if base.precision.kind == "diagonal":
        sds = np.insert(base.precision.sds, first, np.ones(count))
        return replace(base, mean=mean, precision=DiagonalPrecision(sds, n_sets))
    root = np.zeros((len(mean), len(mean)))
    root[np.ix_(~is_new, ~is_new)] = base.precision.whiten(np.eye(len(base.mean))).T
    root[np.ix_(is_new, is_new)] = np.kron(class_unmixing(n_sets), np.eye(count))
    return replace(base, mean=mean, precision=DensePrecision(root=root))
