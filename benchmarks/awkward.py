"""Small problems of the kinds on which a Gaussian approximation goes wrong, or nearly does."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.exact import Problem

Generator = np.random.Generator
MODELS = ("logit", "probit", "three classes")


def _between(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _columns(rng: Generator, model: str, rows: int) -> np.ndarray:
    return rng.normal(size=(rows, 1 if model == "three classes" else rng.integers(1, 3)))


def _counted(
    rng: Generator,
    model: str,
    X: np.ndarray,
    trials: np.ndarray | float,
    slope: float = 1.0,
    intercept: float = 0.0,
) -> Problem:
    """Outcomes of some trials at each row of X, as one weighted row for each outcome seen."""
    others = 2 if model == "three classes" else 1
    scores = intercept + rng.normal(0, 0.4, others) + X @ rng.normal(0, slope, (X.shape[1], others))
    odds = np.exp(np.clip(np.column_stack([np.zeros(len(X)), scores]), -300, 300))
    trials = np.broadcast_to(np.ceil(trials), len(X)).astype(int)
    counts = rng.multinomial(trials, odds / odds.sum(axis=1, keepdims=True))
    for absent in np.flatnonzero(counts.sum(axis=0) == 0):
        counts[rng.integers(len(X)), absent] = 1
    row, y = np.nonzero(counts)
    return Problem(
        X[row], y, counts[row, y].astype(float), "probit" if model == "probit" else "logit"
    )


def few_rows(rng: Generator, model: str) -> Problem:
    X = _columns(rng, model, rng.integers(2, 8))
    if rng.random() < 0.4:
        # Balanced outcomes have no skew, so only the sds can be wrong.
        classes = 3 if model == "three classes" else 2
        X = np.vstack([X[:2], -X[:2]])[:: 1 if X.shape[1] == 2 else 2]
        y, copies = np.tile(np.arange(classes), len(X)), float(rng.integers(1, 8))
        link = "probit" if model == "probit" else "logit"
        return Problem(X.repeat(classes, axis=0), y, np.full(len(y), copies), link)
    return _counted(rng, model, X, _between(rng, 0.5, 30), 0.7)


def far_rows(rng: Generator, model: str) -> Problem:
    """Mostly on the side where the other rows expect them, so that they only cut off a tail."""
    near = _counted(
        rng, model, _columns(rng, model, 5), _between(rng, 4, 300), _between(rng, 0.1, 1)
    )
    far = _columns(rng, model, rng.integers(1, 4))[:, :1] * np.ones(near.X.shape[1])
    far *= rng.normal(size=far.shape) * _between(rng, 10, 10_000)
    outcomes = np.eye(near.n_classes)[near.y]
    root = np.sqrt(near.weights)[:, None]
    trend = np.linalg.lstsq(
        root * np.column_stack([np.ones(len(near.y)), near.X]), root * outcomes
    )[0]
    y = (far @ trend[1:]).argmax(axis=1)
    y = np.where(rng.random(len(y)) < 0.3, rng.integers(near.n_classes, size=len(y)), y)
    copies = rng.choice([1, 1, 1, 2, 10], len(y))
    return replace(
        near,
        X=np.vstack([near.X, far]),
        y=np.append(near.y, y),
        weights=np.append(near.weights, copies),
    )


def heavy_tails(rng: Generator, model: str) -> Problem:
    shape = _columns(rng, model, rng.integers(8, 16 if model == "three classes" else 60)).shape
    X = (
        rng.standard_t(rng.choice([0.7, 1, 2]), shape)
        if rng.random() < 0.6
        else rng.lognormal(0, 2, shape)
    )
    trials = np.where(np.abs(X).max(axis=1) < 3, _between(rng, 0.5, 100), 1)
    return _counted(rng, model, X, trials, _between(rng, 0.05, 1))


def rare_events(rng: Generator, model: str) -> Problem:
    total, events = _between(rng, 100, 20_000), _between(rng, 0.5, 150)
    X = _columns(rng, model, 7)
    return _counted(rng, model, X, total / 7, 0.4, np.log(min(events / total, 0.1)))


def rare_levels(rng: Generator, model: str) -> Problem:
    level = np.arange(8) >= 6
    X = np.column_stack([level, _columns(rng, model, 8)[:, 1:]]).astype(float)
    if X.shape[1] == 1:
        X, level = X[5:7], level[5:7]
    trials = np.where(level, _between(rng, 0.5, 80), _between(rng, 100, 1_000))
    return _counted(rng, model, X, trials, 0.5, rng.uniform(-2, 0))


def separation(rng: Generator, model: str) -> Problem:
    X = _columns(rng, model, rng.integers(5, 12 if model == "three classes" else 40))
    return _counted(rng, model, X, _between(rng, 0.3, 10), _between(rng, 3, 100))


def wide_priors(rng: Generator, model: str) -> Problem:
    kind = (few_rows, far_rows, rare_events, rare_levels, separation)[rng.integers(5)]
    return replace(kind(rng, model), scale=_between(rng, 3, 100))


def large_weights(rng: Generator, model: str) -> Problem:
    X = _columns(rng, model, rng.integers(2, 8))
    return _counted(rng, model, X, rng.lognormal(np.log(_between(rng, 20, 1e5)), 2.5, len(X)))


KINDS: tuple[Callable[[Generator, str], Problem], ...] = (
    few_rows,
    far_rows,
    heavy_tails,
    rare_events,
    rare_levels,
    separation,
    wide_priors,
    large_weights,
)


def problem(number: int) -> tuple[str, str, Problem]:
    """The kind, the model and the problem of this number. Every 24 hold each pair once."""
    kind, model = KINDS[number % len(KINDS)], MODELS[number % len(MODELS)]
    return kind.__name__.replace("_", " "), model, kind(np.random.default_rng(number), model)
