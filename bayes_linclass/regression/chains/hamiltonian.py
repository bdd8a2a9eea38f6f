"""One transition of every chain: leapfrog steps, and the Metropolis test that makes them exact."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.threads import in_order
from bayes_linclass.regression.chains.metric import Metric

# An error in the energy past which a path has met a curvature that its steps cannot follow.
DIVERGENCE = 50.0
# The mean of the exponential by which a chain's log step size is lessened. The rare very small
# steps take a chain out of any corner.
JITTER = 0.2


class Point(NamedTuple):
    """Where some chains are."""

    scores: Array
    log_density: Array
    gradient: Array
    theta: Array


# From (D, S) scores, and whether the log density is needed.
LogDensity = Callable[[Array, bool], Point]


class Move(NamedTuple):
    point: Point
    acceptance: Array
    diverging: Array
    energy: Array


def transition(
    density: LogDensity,
    start: Point,
    metric: Metric,
    step: float,
    n_steps: int,
    rng: np.random.Generator,
) -> Move:
    dtype, size = start.scores.dtype, start.scores.shape[1]
    steps = (step * np.exp(-JITTER * rng.standard_exponential(size))).astype(dtype)
    normals = rng.standard_normal(start.scores.shape, dtype)
    # Leapfrog's coefficients, changed so that a standard normal keeps its energy exactly.
    drift, kick = metric.scales * np.sin(steps), metric.scales * (2 * np.tan(steps / 2))
    momentum, end = metric.momentum(normals).copy(), start
    before = _kinetic(normals, normals) - start.log_density
    # A path that overflows ends in NaN, and is refused.
    with np.errstate(all="ignore"):
        for k in range(n_steps):
            momentum += (kick if k else kick / 2) * end.gradient
            scores = drift * metric.velocity(momentum)
            scores += end.scores
            end = density(scores, k == n_steps - 1)
        momentum += kick / 2 * end.gradient
        after = _kinetic(momentum, metric.velocity(momentum)) - end.log_density
        errors = np.where(np.isfinite(after), after - before, np.inf)
    acceptance = np.exp(-np.maximum(errors, 0.0))
    refused = np.flatnonzero(rng.random(size) >= acceptance)
    for new, old in zip((*end, after), (*start, before), strict=True):
        new[..., refused] = old[..., refused]
    return Move(end, acceptance, errors > DIVERGENCE, after)


def in_teams(
    density: LogDensity,
    start: Point,
    metric: Metric,
    step: float,
    n_steps: int,
    streams: Sequence[np.random.Generator],
) -> Move:
    """An equal share of the chains for each stream, so that no draw depends on the threads."""
    if len(streams) == 1:
        return transition(density, start, metric, step, n_steps, streams[0])
    shares = zip(*(np.split(each, len(streams), axis=-1) for each in start), strict=True)
    teams = [(Point(*share), rng) for share, rng in zip(shares, streams, strict=True)]
    moves = in_order(
        lambda team: transition(density, team[0], metric, step, n_steps, team[1]), teams, list
    )
    points, *figures = zip(*moves, strict=True)
    return Move(Point(*map(_joined, zip(*points, strict=True))), *map(_joined, figures))


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate(parts, axis=-1)


def _kinetic(momentum: Array, velocity: Array) -> Array:
    return (momentum * velocity).sum(axis=0, dtype=np.float64) / 2
