"""Gradient descent and sequential updates (Bishop 4.3.2, 3.1.3), to set beside IRLS."""

import numpy as np

from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.inference.newton import Ascent, improves
from bayes_linclass.regression.inference.objective import Objective

GRADIENT_TOLERANCE = 1e-9
UPDATES_PER_EPOCH = 1_000


def gradient_ascent(objective: Objective, total_weight: float, max_iter: int) -> Ascent:
    """Steepest ascent. The step grows while the slope ahead is uphill, and halves on overshoot."""
    path = [objective.origin()]
    here, length = objective(path[0], False), 1 / total_weight
    with progress_bar("Gradient descent", "steps") as progress:
        while np.abs(here.gradient).max() > GRADIENT_TOLERANCE * total_weight:
            if len(path) > max_iter:
                return Ascent(path[-1], here.value, None, "max_iter", path)
            trial = path[-1] + length * here.gradient
            there, squared = objective(trial, False), here.gradient @ here.gradient
            # Near the top the value is lost in rounding long before the slope is.
            ahead = there.gradient @ here.gradient / squared
            if ahead > -0.9 and improves(there.value, here.value, length * squared):
                path.append(trial)
                here, length = there, length * (1.25 if ahead > 0 else 1.0)
                progress.update()
            elif length * total_weight < 1e-20:
                return Ascent(path[-1], here.value, None, "stalled", path)
            else:
                length /= 2
    return Ascent(path[-1], here.value, None, "converged", path)


def sequential_ascent(
    objective: Objective, total_weight: float, max_iter: int, rng: np.random.Generator
) -> Ascent:
    """Epochs of updates from one row at a time, or from small batches beyond 1,000 rows.

    Plain updates never settle. Each is therefore corrected by the same row's gradient at the start
    of the epoch (Johnson and Zhang's SVRG), which lets a constant step converge.
    """
    rows = objective.rows.in_memory("solver='sequential'")
    batch_size = -(-rows.n_rows // UPDATES_PER_EPOCH)
    path = [objective.origin()]
    here = objective(path[0], False)
    rate = 0.5 / objective.predictors.standardiser.size
    chance = rows.frequencies / total_weight
    with progress_bar("Sequential updates", "epochs") as progress:
        for _ in range(max_iter):
            batches = rng.choice(rows.n_rows, (UPDATES_PER_EPOCH, batch_size), p=chance)
            trial = _epoch(objective, batches, path[-1], here.gradient / total_weight, rate)
            there = objective(trial, False)
            progress.update()
            if not improves(there.value, here.value, 0.0):
                rate /= 2
                continue
            path.append(trial)
            here, rate = there, rate * 1.1
            if np.abs(here.gradient).max() <= GRADIENT_TOLERANCE * total_weight:
                return Ascent(trial, here.value, None, "converged", path)
    return Ascent(path[-1], here.value, None, "max_iter", path)


def _epoch(objective: Objective, batches: Array, start: Array, drift: Array, rate: float) -> Array:
    rows = objective.rows.in_memory("solver='sequential'")
    if objective.likelihood.ordered:
        raise ValueError(
            "solver='sequential' does not apply to ordered classes: one row's update can put the "
            "cutpoints out of order. Use 'newton' or 'gradient'."
        )
    standardiser = objective.predictors.standardiser
    anchor = start.reshape(-1, standardiser.size)
    weights, drift = anchor.copy(), drift.reshape(anchor.shape)
    size, slope = batches.shape[1], objective.likelihood.value_and_slope
    for stretch in np.array_split(batches, 20):
        block = rows.take(stretch.ravel())
        phi = standardiser.dense(block)
        offset = np.zeros(block.n_rows) if block.offset is None else block.offset
        at_anchor = slope(anchor @ phi.T + offset, block.target)[1]
        for first in range(0, block.n_rows, size):
            cut = slice(first, first + size)
            now = slope(weights @ phi[cut].T + offset[cut], block.target[cut])[1]
            weights += rate * ((now - at_anchor[:, cut]) @ phi[cut] / size + drift)
    return weights.ravel()
