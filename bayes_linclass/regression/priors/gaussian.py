"""A Gaussian prior as a user states it, turned into what the solvers take."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from bayes_linclass import _checks
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.columns.term_names import by_coefficient
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.gaussian import Gaussian, for_each_class
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.priors.default import (
    DefaultPrior,
    StatedPrior,
    of_cutpoints,
    slopes_alone,
)
from bayes_linclass.regression.priors.independent import independent, with_default_intercept


@dataclass(frozen=True, eq=False)
class GaussianPrior(StatedPrior):
    """N(mean, cov) on the raw coefficients, intercept first.

    With more than two classes, means are of each class against the baseline, and `cov` is of the
    difference between any two classes, unless it has an entry for every coefficient of every
    class. A name such as "x" is of every class, and one such as "Labour: x" of that class alone.
    With ordered classes it is of the slopes alone.

    Parameters
    ----------
    mean : a number, a vector, or a mapping from coefficient names to means. Coefficients that it
        does not name keep the default prior's mean.
    cov : a variance, a vector of variances, a matrix, or a mapping from names to variances.
        Coefficients that it does not cover keep the default prior's spread.
    sd : in the place of `cov`: an sd, a vector of them, or a mapping from names to sds.

    A name is as `summary()` prints it, or is that of a whole term of the formula, such as "site".
    """

    mean: Any = 0.0
    cov: Any = None
    sd: Any = field(default=None, kw_only=True)
    _kind = "gaussian"

    def _resolved(self, design: Design) -> tuple[Gaussian, str]:
        return _resolve(self, design)

    def _independent(self, design: Design) -> tuple[Model, str] | None:
        own = slopes_alone(design) if design.schema.order else design
        schema, mean, cov = own.schema, _plain("mean", self.mean), self._variances
        named = isinstance(cov, dict)
        if isinstance(mean, dict) or mean.ndim or mean or isinstance(self.cov, pd.DataFrame):
            return None
        if cov is None or (named and not cov):
            return super()._independent(design)
        if not named and cov.shape not in ((), (len(schema.column_names),)):
            return None
        variances, *others = _positive(_by_class("cov", cov, schema, schema.column_names))
        if not all(np.array_equal(variances, each, equal_nan=True) for each in others):
            return None
        default, (first, sds) = DefaultPrior.of(own), np.split(variances**0.5, [schema.intercept])
        sds = np.where(np.isnan(sds), default.slope_sds, sds * design.standardiser.scale)
        text = f"Normal(0, variance {_shown(cov)}) on the raw coefficients"
        if named:
            zeros = np.zeros((1, len(variances)))
            parts = default.statements(zeros, variances[None] ** 0.5, ~np.isnan(variances))
            text = "; ".join([*parts, f"otherwise {default.text}"])
        if np.isnan(first).all():
            text += f"; {of_cutpoints(design)}" if design.schema.order else ""
            return with_default_intercept(design, sds), text
        # The stated intercept is the raw one, and not the predictor at the column means.
        uncentred = replace(design.standardiser, centre=np.zeros(len(sds)))
        return independent(schema, uncentred, sds, 0.0, first[0]), text

    @property
    def _variances(self) -> Any:
        """From `cov` or `sd`, as `_plain` gives them."""
        if self.sd is None:
            return _plain("cov", self.cov)
        if self.cov is not None:
            raise ValueError("The prior has both sd and cov. Give one of them.")
        sd = _plain("sd", self.sd)
        values = np.array(list(sd.values())) if isinstance(sd, dict) else sd
        if values.ndim > 1 or (values <= 0).any():
            raise ValueError("The prior's sd must be positive numbers. For a matrix, give cov.")
        return dict(zip(sd, values**2, strict=True)) if isinstance(sd, dict) else np.asarray(sd**2)


def _resolve(prior: GaussianPrior, design: Design) -> tuple[Gaussian, str]:
    schema, standardiser = design.schema, design.standardiser
    n_predictors, size = schema.n_sets, standardiser.size
    mean, cov = _plain("mean", prior.mean), prior._variances
    whole = any(
        isinstance(v, np.ndarray) and v.shape[:1] == (size * n_predictors,) for v in (mean, cov)
    )
    names = schema.coefficient_names if whole else schema.column_names
    if isinstance(prior.cov, pd.DataFrame):
        cov = _plain("cov", prior.cov.reindex(index=names, columns=names))
    means = _by_class("mean", mean, schema, names)
    if isinstance(cov, np.ndarray):
        to_raw = standardiser.to_raw(np.eye(len(names))).T
        if cov.ndim == 2:
            root = solve_triangular(_cholesky(cov, names), to_raw, lower=True)
        else:
            root = to_raw / _sds(_vector("cov", cov, names))[:, None]
        centred = for_each_class(np.zeros(len(names)), root, 1 if whole else n_predictors)
        resolved = replace(centred, mean=standardiser.from_raw(np.nan_to_num(means)).ravel())
        text = f"Normal({_shown(mean)}, variance {_shown(cov)}) on the raw coefficients"
    else:
        variances = _positive(_by_class("cov", cov or {}, schema, names))
        default = DefaultPrior.of(design)
        # One number moves the whole default, so that a mean of 0 is the default itself.
        moves_all = isinstance(mean, np.ndarray) and mean.ndim == 0
        moved = means + np.where(np.isnan(variances) & moves_all, default.centre, 0.0)
        resolved, text = default.but_for(moved, variances, independent=whole and n_predictors > 1)
    if n_predictors > 1 and np.nan_to_num(means).any():
        text += f"; means are against {schema.contrast_names[0]!r}"
        if not whole and schema.reference is None:
            _point_out_baseline(mean, schema)
    return resolved, text


def _positive(variances: Array) -> Array:
    if (variances <= 0).any():
        raise ValueError("The prior's cov must be positive: each entry is a variance.")
    return variances


def _point_out_baseline(mean: Any, schema: Schema) -> None:
    """A mean for every class at once favours them all over whichever class sorts first."""
    columns = schema.column_names
    if isinstance(mean, dict):
        means = by_coefficient(mean, schema)
        shared = [name for name in columns if means.get(name)]
    else:
        shared = [columns[j] for j in np.flatnonzero(np.broadcast_to(mean, len(columns)))]
    if shared:
        baseline, other = schema.contrast_names[:2]
        warn(
            f"The prior's mean for {_checks.listing(shared)} is that of every other class against "
            f"{baseline!r}, the baseline, so choosing another can change the fit. "
            f"To say which class you mean, use names such as {f'{other}: {shared[0]}'!r}.",
            DataWarning,
        )


def _plain(part: str, value: Any) -> Any:
    """None, a mapping of finite numbers, or an array of them."""
    if value is None and part == "cov":
        return None
    named = isinstance(value, Mapping | pd.Series)
    try:
        numbers = np.array(list(dict(value).values()) if named else value, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"The prior's {part} must hold numbers, not {value!r}.") from None
    if not np.isfinite(numbers).all() or (named and numbers.ndim != 1):
        raise ValueError(
            f"The prior's {part} must be a finite number for each coefficient. For a flat prior, "
            "use LogisticRegression."
        )
    return dict(zip(dict(value), numbers, strict=True)) if named else numbers


def _by_class(part: str, value: Any, schema: Schema, names: list[str]) -> Array:
    """(C, M) values, NaN where a mapping gives none. A vector has an entry for each of `names`."""
    columns, coefficients = schema.column_names, schema.coefficient_names
    if not isinstance(value, dict):
        values = np.resize(_vector(part, value, names), len(coefficients))
        return values.reshape(-1, len(columns))
    value = by_coefficient(value, schema)
    for name in value.keys() - {*columns, *coefficients}:
        baseline = schema.contrast_names[0]
        hint = _checks.suggestion(name, [*columns, *coefficients])
        if schema.order and (name == "Intercept" or "|" in str(name)):
            hint = " With ordered classes it is of the slopes alone; the cutpoints keep their own."
        elif schema.event is None and str(name).startswith(f"{baseline}: "):
            hint = f" The other classes' coefficients are against {baseline!r}, which has none."
        raise ValueError(
            f"The prior names {name!r}, which is no coefficient or term.{hint} They are "
            f"{_checks.listing(coefficients, 12)}."
        )
    pairs = zip(coefficients, columns * schema.n_sets, strict=True)
    values = np.array([value.get(own, value.get(column, np.nan)) for own, column in pairs])
    return values.reshape(-1, len(columns))


def _vector(part: str, value: Array, names: list[str]) -> Array:
    if value.shape not in ((), (len(names),)):
        raise _wrong_shape(part, value, names)
    return np.broadcast_to(value, len(names))


def _sds(variances: Array) -> Array:
    if (variances <= 0).any():
        raise ValueError(
            "The prior's cov must be positive definite: each variance must be positive."
        )
    return np.sqrt(variances)


def _cholesky(matrix: Array, names: list[str]) -> Array:
    if matrix.shape != (len(names), len(names)):
        raise _wrong_shape("cov", matrix, names)
    sd = _sds(matrix.diagonal())
    if (np.abs(matrix - matrix.T) > 1e-8 * np.outer(sd, sd)).any():
        raise ValueError(
            "The prior's cov must be symmetric. Give the covariance, not a factor of it."
        )
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError(
            "The prior's cov must be positive definite. Check that its correlations are possible."
        ) from None


def _wrong_shape(part: str, value: Array, names: list[str]) -> ValueError:
    return ValueError(
        f"The prior's {part.replace('cov', 'sd or cov')} has shape {value.shape}, but there are "
        f"{len(names)} coefficients: {_checks.listing(names)}."
    )


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return f"{value:.4g}"
    if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) <= 12:
        return "[" + ", ".join(f"{entry:.4g}" for entry in value) + "]"
    return "as given"
