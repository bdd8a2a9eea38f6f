"""The Laplace approximation of any log density (Bishop 4.4)."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks, _limits
from bayes_linclass._checks import Seed
from bayes_linclass._warnings import ApproximationWarning, warn
from bayes_linclass.checks.agreement import Agreement
from bayes_linclass.checks.candidates import Parameters
from bayes_linclass.checks.gaussian_error import gaussian_error, review
from bayes_linclass.checks.model_variables import ModelVariables, usual_variables
from bayes_linclass.numerics.density_laplace import LogDensity, Mode, find_maximum
from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array
from bayes_linclass.report.cards import Card, Displayed
from bayes_linclass.twins.arviz_adapter import container

MODEL_CURE = (
    "Use pm.sample, or measure the error with "
    "blc.compare_posteriors(model, {'laplace': approximation})."
)
DENSITY_CURE = "A change of variables may bring the density nearer to a Gaussian."


@dataclass(frozen=True)
class Plain:
    """The one variable of a density that is a function, with the members that `AnyModel` has."""

    shape: tuple[int, ...]
    free, derived = ["z"], list[str]()

    def at(self, points: Array, names: Sequence[str]) -> Draws:
        return {"z": points.reshape(-1, *self.shape)}

    @property
    def probes(self) -> Draws:
        return {"z": np.empty((1, *self.shape))}

    def container(self, draws: Draws, n_chains: int, attrs: Mapping[str, Any]) -> Any:
        dims = ["chain", "draw", "z_dim_0"][: 2 + len(self.shape)]
        chains = draws["z"].reshape(n_chains, -1, *self.shape)
        return container({"posterior": {"z": (dims, chains)}}, {}, attrs)


@dataclass(frozen=True, eq=False, repr=False)
class LaplaceApproximation(Displayed):
    """The Gaussian that `blc.laplace` fits at a density's mode.

    Attributes
    ----------
    mean : the mode, as a vector. For a `pm.Model` it is on PyMC's unconstrained scale.
    cov, precision, sd : `precision` is minus the Hessian of the log density there.
    log_normaliser : the log of its integral (4.135); for a joint density, the log evidence.
    names : of the entries of `mean`.
    """

    mean: Array
    cov: Array
    precision: Array
    sd: Array
    log_normaliser: float
    names: list[str]
    _log_density: LogDensity
    _factor: Array
    _space: Any
    _error: Agreement
    _seconds: float

    def laplace_error(self) -> pd.Series:
        """The estimated error of each mean, in sd, for the model's own variables.

        It comes from importance sampling. If its weights fail, an `ApproximationWarning` says so.
        """
        if self._error.reference.problems:
            warn(self._review[0], ApproximationWarning)
        errors = np.abs(self._error.means.value)
        return pd.Series(errors, self._error.parameters.names, name="laplace_error")

    def draws(self, size: int = 4000, *, random_state: Seed = None) -> dict[str, Array]:
        """Draws by name, in the model's own variables, deterministic ones included.

        The variable of a density that is a function is called "z".
        """
        names = [*self._space.free, *self._space.derived]
        return self._draws(_checks.count("size", size), names, _checks.seed_from(random_state))

    def to_arviz(self, draws: int = 1000, chains: int = 4, *, random_state: Seed = None) -> Any:
        """The same in ArviZ's own container, with `draws` in each chain."""
        size = _checks.count("draws", draws) * _checks.count("chains", chains)
        attributes = {"method": "laplace", "ess": float(size)}
        return self._space.container(
            self.draws(size, random_state=random_state), chains, attributes
        )

    def _draws(self, size: int, names: Sequence[str], seed: int) -> Draws:
        cells = size * sum(self._space.probes[name][0].size for name in names)
        _limits.require(cells, _limits.CELLS, "numbers in the draws", "Ask for fewer draws.")
        normals = np.random.default_rng(seed).standard_normal((size, len(self.mean)))
        return self._space.at(self.mean + normals @ self._factor.T, names)

    @property
    def _review(self) -> tuple[str, str | None]:
        return review(self._error, DENSITY_CURE if isinstance(self._space, Plain) else MODEL_CURE)

    def _card(self) -> Card:
        table = pd.DataFrame({"mean": self.mean, "sd": self.sd}, index=self.names)
        (text, band), normaliser = self._review, f"Log normaliser {self.log_normaliser:.4f}."
        return Card("Laplace approximation", [], table, [normaliser, text], band)


def laplace(
    log_density: Any,
    start: Any = None,
    *,
    gradient: Callable[[Any], Any] | None = None,
    hessian: Callable[[Any], Any] | None = None,
) -> LaplaceApproximation:
    """Fit a Gaussian at the mode of a log density. A point that is no maximum is a `ValueError`.

    It then estimates its own error, from the density at 4,000 points. If that is poor, or cannot be
    measured, it gives an `ApproximationWarning`.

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
    size, began = len(point), perf_counter()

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
    mode = find_maximum(value, point, slope, curvature)
    seconds = perf_counter() - began

    def anywhere(at: Array) -> float:
        # The check goes far into the tails, where a function may refuse to be evaluated.
        with suppress(ValueError, ArithmeticError):
            return value(at)
        return -np.inf

    error = gaussian_error(mode, anywhere, Parameters(names, size), lambda points: points)
    return _approximation(mode, names, value, Plain(() if scalar else (size,)), error, seconds)


def _of_model(pymc_model: Any, start: Any) -> LaplaceApproximation:
    from bayes_linclass.twins.any_model import AnyModel
    from bayes_linclass.twins.density import interpreted_density, interpreted_log_density

    began = perf_counter()
    model = AnyModel(pymc_model, start if isinstance(start, Mapping) else None)
    first = model.start if start is None or isinstance(start, Mapping) else _vector(start)
    if len(first) != model.layout.size:
        raise ValueError(f"The start needs {model.layout.size} values, not {len(first)}.")
    value, density = interpreted_log_density(model.layout), interpreted_density(model.layout)
    mode = find_maximum(value, first, lambda at: density(at)[1])
    seconds, own = perf_counter() - began, ModelVariables(model, usual_variables(model))
    error = gaussian_error(
        mode, value, own.parameters, lambda points: own.flatten(model.at(points, own.variables))
    )
    return _approximation(mode, model.layout.names(), value, model, error, seconds)


def _vector(start: Any) -> Array:
    point = np.atleast_1d(np.array(start, dtype=np.float64))
    if point.ndim != 1 or not point.size or not np.isfinite(point).all():
        raise ValueError(f"The start must be a finite number or a vector of them, not {start!r}.")
    return point


def _approximation(
    mode: Mode, names: list[str], density: LogDensity, space: Any, error: Agreement, seconds: float
) -> LaplaceApproximation:
    cov, root = mode.factor @ mode.factor.T, np.linalg.inv(mode.factor)
    volume = len(names) / 2 * np.log(2 * np.pi) + np.linalg.slogdet(mode.factor)[1]
    figures = mode.point, cov, root.T @ root, np.sqrt(cov.diagonal()), float(mode.value + volume)
    found = LaplaceApproximation(*figures, names, density, mode.factor, space, error, seconds)
    text, band = found._review
    if band in (None, "poor"):
        warn(text, ApproximationWarning)
    return found
