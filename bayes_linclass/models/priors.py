"""Priors as users state them, turned into what the solvers take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from bayes_linclass import _checks
from bayes_linclass._warnings import ConvergenceWarning, warn
from bayes_linclass.data.design import Schema
from bayes_linclass.solvers.evidence import best_scale
from bayes_linclass.solvers.prior import DEFAULT_SD, Prior, default_prior
from bayes_linclass.solvers.rows import Array
from bayes_linclass.solvers.standardise import Standardiser

DEFAULT_TEXT = (
    f"the default, Normal(0, {DEFAULT_SD}²) for each slope per sd of its column and for the "
    "linear predictor at the column means"
)


@dataclass(frozen=True, eq=False)
class GaussianPrior:
    """N(mean, cov) on the raw coefficients, intercept first.

    With more than two classes it is the prior of the difference between any two classes'
    coefficients, unless it has an entry for every coefficient of every class.

    Parameters
    ----------
    mean : a number, a vector, or a mapping from coefficient names to means (the rest are 0).
    cov : a variance, a vector of variances, a matrix, or a mapping from names to variances.
        Coefficients that it does not cover keep the default prior's width.
    """

    mean: Any = 0.0
    cov: Any = None


def check_scale(name: str, value: Any) -> None:
    if not (isinstance(value, str) and value == "evidence"):
        _checks.positive(f"{name}, unless it is 'evidence',", value)


def scale_by_evidence(log_evidence: Callable[[float], float]) -> float:
    scale, inside = best_scale(log_evidence)
    if not inside:
        cause = "says nothing of the label" if scale < 1 else "cannot bound the parameters"
        warn(
            f"The evidence still rises at a prior scale of {scale:.3g}, the end of the search: the "
            f"data {cause}. That scale is used; a fixed one may serve better.",
            ConvergenceWarning,
        )
    return scale


def resolve_prior(
    prior: GaussianPrior | None, schema: Schema, standardiser: Standardiser
) -> tuple[Prior, str]:
    """The prior on standardised coefficients, and its description."""
    n_predictors, size = len(schema.classes) - 1, standardiser.size
    if prior is None:
        return default_prior(size, n_predictors), DEFAULT_TEXT
    mean, cov = _plain("mean", prior.mean), _plain("cov", prior.cov)
    whole = any(
        isinstance(v, np.ndarray) and v.shape[:1] == (size * n_predictors,) for v in (mean, cov)
    )
    names = schema.coefficient_names if whole else schema.column_names
    if isinstance(prior.cov, pd.DataFrame):
        cov = _plain("cov", prior.cov.reindex(index=names, columns=names))
    to_raw = standardiser.to_raw(np.eye(len(names))).T
    means = _vector("mean", mean, names, 0.0)

    if isinstance(cov, np.ndarray):
        factor = _cholesky(cov, names)
        resolved = Prior(standardiser.from_raw(means), solve_triangular(factor, to_raw, lower=True))
        text = f"Normal({_shown(mean)}, variance {_shown(cov)}) on the raw coefficients"
    else:
        variances = _vector("cov", cov or {}, names, np.nan)
        given = ~np.isnan(variances)
        if (variances[given] <= 0).any():
            raise ValueError("The prior's cov must be positive: each entry is a variance.")
        # Each coefficient has its own independent statement, on the raw scale if it was given one.
        raw = given | (means != 0)
        statements = np.where(raw[:, None], to_raw, np.eye(len(names)))
        usual = DEFAULT_SD * statements.diagonal()
        root = statements / np.where(given, np.sqrt(variances), usual)[:, None]
        resolved = Prior(np.linalg.solve(statements, means), root)
        sds = np.where(given, np.sqrt(variances), usual)
        parts = [f"{names[j]} ~ Normal({means[j]:.4g}, {sds[j]:.4g}²)" for j in np.flatnonzero(raw)]
        text = "; ".join([*parts, *([] if raw.all() else [f"otherwise {DEFAULT_TEXT}"])])
    return (resolved if whole else resolved.for_predictors(n_predictors)), text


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


def _vector(part: str, value: Any, names: list[str], rest: float) -> Array:
    if isinstance(value, dict):
        for name in value:
            if name not in names:
                raise ValueError(
                    f"The prior names {name!r}, which is no coefficient."
                    f"{_checks.suggestion(name, names)} They are {_checks.listing(names, 12)}."
                )
        return np.array([value.get(name, rest) for name in names])
    if value.shape not in ((), (len(names),)):
        raise _wrong_shape(part, value, names)
    return np.broadcast_to(value, len(names))


def _cholesky(cov: Array, names: list[str]) -> Array:
    matrix = cov if cov.ndim == 2 else np.diag(_vector("cov", cov, names, np.nan))
    if matrix.shape != (len(names), len(names)):
        raise _wrong_shape("cov", cov, names)
    if (matrix.diagonal() <= 0).any():
        raise ValueError(
            "The prior's cov must be positive definite: each variance must be positive."
        )
    sd = np.sqrt(matrix.diagonal())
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
        f"The prior's {part} has shape {value.shape}, but there are {len(names)} coefficients: "
        f"{_checks.listing(names)}."
    )


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return f"{value:.4g}"
    if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) <= 12:
        return "[" + ", ".join(f"{entry:.4g}" for entry in value) + "]"
    return "as given"
