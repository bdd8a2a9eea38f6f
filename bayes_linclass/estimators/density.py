"""The Laplace approximation of any log density (Bishop 4.4)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass.numerics.density_laplace import LogDensity, Mode, find_maximum
from bayes_linclass.numerics.rows import Array
from bayes_linclass.report.cards import Card, Displayed


@dataclass(frozen=True, eq=False, repr=False)
class LaplaceApproximation(Displayed):
    """The Gaussian that `blc.laplace` fits at a density's mode.

    Attributes
    ----------
    mean : the mode, as a vector.
    cov, precision, sd : `precision` is minus the Hessian of the log density there.
    log_normaliser : the log of its integral (4.135); for a joint density, the log evidence.
    names : of the variables.
    """

    mean: Array
    cov: Array
    precision: Array
    sd: Array
    log_normaliser: float
    names: list[str]
    _log_density: LogDensity

    def _card(self) -> Card:
        table = pd.DataFrame({"mean": self.mean, "sd": self.sd}, index=self.names)
        return Card(
            "Laplace approximation", [], table, [f"Log normaliser {self.log_normaliser:.4f}."]
        )


def laplace(
    log_density: Any,
    start: Any = None,
    *,
    gradient: Callable[[Any], Any] | None = None,
    hessian: Callable[[Any], Any] | None = None,
) -> LaplaceApproximation:
    """Fit a Gaussian at the mode of a log density. A point that is no maximum is a `ValueError`.

    Parameters
    ----------
    log_density : a function of a number or a vector, which need not be normalised; or a `pm.Model`,
        whose free variables are taken on their unconstrained scale, Jacobian included.
    start : where the search begins. For a `pm.Model` it is optional, and may map names to values.
    gradient, hessian : of the log density. Without them, finite differences are used.
    """
    if hasattr(log_density, "free_RVs"):
        return _of_model(log_density, start)
    if not callable(log_density) or start is None:
        raise TypeError("Give a log density and a start, such as laplace(f, 0.0), or a pm.Model.")
    scalar, point = np.ndim(start) == 0, _vector(start)
    size = len(point)

    def shaped(function: Callable[[Any], Any], name: str, shape: tuple[int, ...]) -> Any:
        def call(at: Array) -> Any:
            result = np.asarray(function(at[0] if scalar else at.copy()), dtype=np.float64)
            if result.size != np.prod(shape):
                raise ValueError(f"The {name} must have shape {shape}, not {result.shape}.")
            return result.reshape(shape)[()]

        return call

    raw = shaped(log_density, "log density", ())

    def value(at: Array) -> float:
        try:
            return float(raw(at))
        except (OverflowError, ZeroDivisionError):
            return -np.inf
        except ValueError as error:
            # The math module's way of saying that a point is outside the support.
            if "math domain" not in str(error) and "expected a " not in str(error):
                raise
            return -np.inf

    slope = None if gradient is None else shaped(gradient, "gradient", (size,))
    curvature = None if hessian is None else shaped(hessian, "Hessian", (size, size))
    names = ["z"] if scalar else [f"z[{j}]" for j in range(size)]
    return _approximation(find_maximum(value, point, slope, curvature), names, value)


def _of_model(model: Any, start: Any) -> LaplaceApproximation:
    from bayes_linclass.twins.density import initial_layout, interpreted_density

    layout, point = initial_layout(model, start if isinstance(start, Mapping) else None)
    first = np.concatenate([np.ravel(point[value.name]) for value in model.value_vars])
    if start is not None and not isinstance(start, Mapping):
        first = _vector(start)
        if len(first) != layout.size:
            raise ValueError(f"The start needs {layout.size} values, not {len(first)}.")
    density = interpreted_density(layout)
    mode = find_maximum(lambda at: density(at)[0], first, lambda at: density(at)[1])
    return _approximation(mode, layout.names(), lambda at: density(at)[0])


def _vector(start: Any) -> Array:
    point = np.atleast_1d(np.array(start, dtype=np.float64))
    if point.ndim != 1 or not point.size or not np.isfinite(point).all():
        raise ValueError(f"The start must be a finite number or a vector of them, not {start!r}.")
    return point


def _approximation(mode: Mode, names: list[str], log_density: LogDensity) -> LaplaceApproximation:
    cov, root = mode.factor @ mode.factor.T, np.linalg.inv(mode.factor)
    volume = len(names) / 2 * np.log(2 * np.pi) + np.linalg.slogdet(mode.factor)[1]
    figures = mode.point, cov, root.T @ root, np.sqrt(cov.diagonal()), float(mode.value + volume)
    return LaplaceApproximation(*figures, names, log_density)
