"""The search for the mode of the hyperparameters, by fits at one h after another."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.inference.conditional import Node
from bayes_linclass.regression.inference.far_modes import far_starts
from bayes_linclass.regression.model import Model

# From h, the state of a nearby fit, a slack in the tolerance and whether the gradient is needed,
# to the fit there.
Solver = Callable[[Array, Array | None, float, bool], Node]

MOST_STEPS = 100
# Another mode counts if its log density is within this of the highest, and its h is this far off.
RIVAL_DROP, APART = 7.0, 1.5


class Walk:
    """Fits at one h after another, each started from what the earlier ones have shown."""

    def __init__(self, solve: Solver, tick: Callable[[], object]) -> None:
        self.solve, self.tick, self.n_iter = solve, tick, 1
        self.known: list[Node] = []
        # Once the mode is known: the fit there, the state's derivatives in h, and h's sds.
        self.anchor: tuple[Node, Array, Array] | None = None

    def to(self, h: Array, slack: float = 0.0, with_gradient: bool = True) -> Node:
        start = self._start_at(h) if self.known else None
        found = self.solve(h, start, slack, with_gradient)
        self.known, self.n_iter = [*self.known[-7:], found], max(self.n_iter, found.n_iter)
        self.tick()
        return found

    def _start_at(self, h: Array) -> Array:
        last = self.known[-1]
        centre, slopes, sds = self.anchor or (last, np.zeros((*last.state.shape, len(h))), 1.0)
        known = dict.fromkeys([centre, *self.known])
        near, *others = sorted(known, key=lambda at: norm((h - at.h) / sds))
        # Further out, a straight line is no guide.
        step = (h - near.h) / max(np.abs(h - near.h).max(), 1.0)
        change = slopes @ step
        if others and (chord := (others[0].h - near.h) / sds).any():
            # Towards the next nearest fit, the slope between the two is the better one.
            missed = others[0].state - near.state - slopes @ (chord * sds)
            change += missed * np.clip(step / sds @ chord / (chord @ chord), -1, 1)
        # What shrinks does so by a ratio, as EP's sites do, and so does not pass zero.
        shrinks = change * near.state < 0
        ratio = np.divide(change, near.state, out=np.zeros(change.shape), where=shrinks)
        return np.where(shrinks, near.state * np.exp(ratio), near.state + change)


class Mode(NamedTuple):
    node: Node
    inverse_hessian: Array
    converged: bool


def modes(walk: Walk, model: Model, tolerance: float) -> tuple[Mode, list[Array]]:
    """The highest, and the h of any others that count."""
    best, others = _mode(walk, model, model.start, tolerance), []
    for place, value in far_starts(model, best.node):
        start = np.where(np.arange(model.n_hyper) == place, value, best.node.h)
        found = _mode(walk, model, start, tolerance)
        lower, best = sorted([found, best], key=lambda mode: mode.node.log_density)
        gap = best.node.log_density - lower.node.log_density
        if gap < RIVAL_DROP and abs(lower.node.h[place] - best.node.h[place]) > APART:
            others.append(lower.node.h)
    return best, others


def _mode(walk: Walk, model: Model, start: Array, tolerance: float) -> Mode:
    """BFGS, in few fits because it is content with a part of an sd."""
    information = np.concatenate([term.information for term in model.terms])
    inverse, here = np.diag(1 / information), walk.to(start)
    for _ in range(MOST_STEPS):
        step = inverse @ here.gradient
        distance = np.sqrt(step @ here.gradient)
        if distance < tolerance:
            return Mode(here, inverse, True)
        step /= max(np.abs(step).max(), 1.0)
        there = walk.to(here.h + step, 0.02 * distance if distance > 2 else 0.0)
        change = here.gradient - there.gradient
        # The prior alone gives this much curvature, which keeps the update positive definite.
        change += step * max(0.5 - step @ change / (step @ step), 0.0)
        turn = np.eye(len(step)) - np.outer(step, change) / (step @ change)
        inverse = turn @ inverse @ turn.T + np.outer(step, step) / (step @ change)
        if there.log_density > here.log_density - 0.01:
            here = there
    return Mode(here, inverse, False)
