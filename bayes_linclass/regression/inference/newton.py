"""Newton's method with a line search (Bishop 4.3.3), from a cheap start."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np

from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.gaussian import Gaussian, default_prior
from bayes_linclass.regression.inference.objective import Evaluation, Objective
from bayes_linclass.regression.protocols import Precision

Stop = Literal["converged", "max_iter", "singular", "stalled"]

STEP_TOLERANCE = 1e-8
WARM_START_ROWS = 20_000
# Over a step of this length, the precision changes by a few percent.
SHORT_STEP = 0.1
# From this many coefficients, a precision costs several gradients.
COSTLY = 32
# Past this many columns, even a rough precision costs more than the passes it saves.
MOST_STEERED = 300


class Concave(Protocol):
    """All that `newton` asks of an objective. Of a precision it asks only `solve`."""

    def __call__(self, theta: Array, with_precision: bool) -> Evaluation: ...

    def factorise(self, curvature: Any, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class Ascent:
    """Where a maximiser ended and why. `precision` is None if it is singular there."""

    point: Array
    value: float
    precision: Any
    stop: Stop
    path: list[Array]

    @property
    def n_iter(self) -> int:
        return max(len(self.path) - 1, 1)


def find_mode(objective: Objective, max_iter: int) -> Ascent:
    """The mode, with the exact precision there. Many rows are first approached by a subsample."""
    with progress_bar("Finding the mode", "passes") as progress:
        start = _warm_start(objective, progress)
        if start is not None:
            return newton(objective, start, max_iter, progress=progress)
        # Gradients alone cannot see cutpoints cross.
        polish = len(objective.prior.mean) >= COSTLY and not objective.likelihood.ordered
        return newton(objective, objective.origin(), max_iter, None, progress, polish)


def newton(
    objective: Concave,
    start: Array,
    max_iter: int,
    tolerance: float | None = None,
    progress: Any | None = None,
    polish: bool = False,
) -> Ascent:
    """With `polish`, the first short step is carried on to the top by the objective's gradients."""
    point, path, previous = start, [start], np.inf
    here = objective(point, True)
    while True:
        precision = objective.factorise(here.precision)
        if precision is None:
            return Ascent(point, here.value, None, "singular", path)
        step = precision.solve(here.gradient)
        decrement = float(step @ here.gradient)
        # With nearly dependent columns, rounding can keep the step above any tolerance.
        at_rounding = previous <= decrement < 1e-10
        # Once steps are being taken, each squares the error, so more digits cost next to nothing.
        limit = tolerance or (STEP_TOLERANCE if len(path) == 1 else STEP_TOLERANCE / 100)
        if at_rounding or np.abs(step).max() <= limit:
            path.append(point + step)
            return Ascent(path[-1], here.value + decrement / 2, precision, "converged", path)
        if len(path) > max_iter:
            return Ascent(point, here.value, precision, "max_iter", path)
        found = None
        if polish and np.abs(step).max() < SHORT_STEP:
            polish, found = False, _polished(objective, point, here, precision, progress)
        found = found or _line_search(objective, point, here, step)
        if found is None:
            return Ascent(point, here.value, precision, "stalled", path)
        (point, here), previous = found, decrement
        path.append(point)
        if progress is not None:
            progress.update()


def improves(new: float, old: float, predicted_gain: float) -> bool:
    """Armijo's condition, forgiving what rounding does to a large sum."""
    return new >= old + 1e-4 * predicted_gain - 1e-13 * abs(old)


def _line_search(
    objective: Concave, point: Array, here: Evaluation, step: Array
) -> tuple[Array, Evaluation] | None:
    gain, length = float(step @ here.gradient), 1.0
    for attempt in range(60):
        trial = point + length * step
        there = objective(trial, attempt == 0)
        if improves(there.value, here.value, length * gain):
            return trial, there if attempt == 0 else objective(trial, True)
        # The top of the parabola through what is known, kept within sensible bounds.
        shortfall = here.value + length * gain - there.value
        length *= min(max(length * gain / (2 * shortfall), 0.1), 0.5) if shortfall > 0 else 0.1
    return None


def _polished(
    objective: Any, point: Array, here: Evaluation, precision: Precision, progress: Any
) -> tuple[Array, Evaluation] | None:
    limit = STEP_TOLERANCE / 1_000
    top = _quasi_newton(objective, point, here.gradient, precision, limit, progress)
    if top is point:
        return None
    there = objective(top, True)
    return (top, there) if improves(there.value, here.value, 0.0) else None


def _warm_start(objective: Objective, progress: Any) -> Array | None:
    n_rows, size = objective.rows.n_rows, objective.predictors.standardiser.size
    sample_size = min(max(n_rows // 24, 50 * size, 5_000), n_rows // 6, 4_000_000 // size)
    if n_rows < WARM_START_ROWS or sample_size < 10 * size:
        return None
    sample = replace(objective, rows=objective.rows.subsample(sample_size))
    if not np.any(objective.prior.curvature):
        # A subsample can be separated when the whole is not.
        sample = replace(sample, prior=weak_prior(objective))
    rough = newton(sample, objective.origin(), max_iter=12, tolerance=0.1)
    if rough.stop != "converged" or rough.precision is None:
        return None
    # A subsample can lack a class, and then nothing has kept its cutpoints in order.
    point = objective.predictors.admissible(rough.point)
    start = point, objective.gradient(point), rough.precision
    one_product = objective.likelihood.n_predictors == 1 and not objective.rows.is_sparse
    if one_product and COSTLY <= size <= MOST_STEERED:
        start = _sharpened(objective, *start)
    top = _quasi_newton(objective, *start, STEP_TOLERANCE, progress)
    return objective.predictors.admissible(top)


def _sharpened(
    objective: Objective, point: Array, gradient: Array, precision: Precision
) -> tuple[Array, Array, Precision]:
    """A step on, with the precision of all rows there. That halves the passes still to come."""
    step = precision.solve(gradient)
    ahead, curvature = objective.steering(point + step)
    with np.errstate(all="ignore"):
        sharper = objective.factorise(curvature) if _uphill(step, gradient, ahead) else None
    return (point, gradient, precision) if sharper is None else (point + step, ahead, sharper)


def _uphill(step: Array, gradient: Array, ahead: Array) -> bool:
    """On a parabola a step is uphill while the slope changes by less than twice itself."""
    return bool(0 < step @ (gradient - ahead) < 1.9 * (step @ gradient))


def weak_prior(objective: Objective) -> Gaussian:
    n_sets = objective.likelihood.n_sets
    return default_prior(len(objective.prior.mean) // n_sets, n_sets)


def _quasi_newton(
    objective: Objective,
    point: Array,
    gradient: Array,
    precision: Precision,
    tolerance: float,
    progress: Any,
) -> Array:
    """L-BFGS from a nearly right precision: passes over all rows that need no Gram product.

    It gives up at the first bad step, as when a subsample missed a rare category or event.
    Newton's method follows in any case, so this changes the time and never the answer.
    """
    history: list[tuple[Array, Array]] = []
    previous = np.inf
    for _ in range(40):
        step = _two_loop(gradient, history, precision)
        size = np.abs(step).max()
        rate = size / previous if history else 1.0
        if size * min(2 * rate, 1.0) <= tolerance:
            return point + step
        ahead = objective.gradient(point + step)
        progress.update()
        if not _uphill(step, gradient, ahead):
            break
        history.append((step, gradient - ahead))
        point, gradient, previous = point + step, ahead, size
    return point


def _two_loop(gradient: Array, history: list[tuple[Array, Array]], precision: Precision) -> Array:
    direction, amounts = gradient.copy(), []
    for step, change in reversed(history):
        amounts.append(step @ direction / (step @ change))
        direction -= amounts[-1] * change
    direction = precision.solve(direction)
    for (step, change), amount in zip(history, reversed(amounts), strict=True):
        direction += (amount - change @ direction / (step @ change)) * step
    return direction


def singular() -> ValueError:
    return ValueError(
        "The posterior precision is singular to working accuracy: a prior is too wide for "
        "columns or groups this dependent, or does not suit their units. Use the default priors "
        "or narrower ones, or centre and scale the columns."
    )
