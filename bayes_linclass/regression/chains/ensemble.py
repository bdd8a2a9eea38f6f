"""Chains that move together, with one metric, one step size and one length of path."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.chains.hamiltonian import LogDensity, Move, Point, in_teams
from bayes_linclass.regression.chains.metric import Metric, learned_metric

# A quarter of a turn of a standard normal gives a new draw.
QUARTER_TURN, MOST_STEPS = np.pi / 2, 128
# What the slowest score is given. A full quarter would cost the others more than it gains.
ENOUGH_TURN = 1.2
# Past this many scores, the slowest is a scale that waits on the sum of the others' squares. A long
# path brings those back to where they were.
VERY_MANY = 10_000
# Warm-up goes by windows of transitions, until one changes no scale by more than this ratio,
# and the log density by no more than this many sd.
WINDOW, MOST_WINDOWS, SETTLED, DRIFT = 10, 12, 1.5, 0.5
# The numbers of the draws from which a metric is learned.
CELLS = 2**23


@dataclass(eq=False)
class Ensemble:
    density: LogDensity
    point: Point
    metric: Metric
    rng: np.random.Generator
    n_teams: int
    acceptance: float
    tick: Callable[[], object] | None = None
    length: float = 1.2 * QUARTER_TURN
    # Those of one chain, so far.
    gradients: int = 0
    step: float = field(init=False)

    def __post_init__(self) -> None:
        self.streams = self.rng.spawn(self.n_teams)
        self.step = 1.5 * len(self.point.scores) ** -0.25

    @property
    def n_steps(self) -> float:
        """In a path, on average."""
        return min(self.length / self.step, MOST_STEPS) + 0.5

    def move(self, most_steps: int = 2 * MOST_STEPS) -> Move:
        """Its length is drawn afresh, so that no direction keeps coming back to where it was."""
        n_steps = min(int(np.ceil((self.n_steps - 0.5) * self.rng.uniform(0.6, 1.4))), most_steps)
        move = in_teams(self.density, self.point, self.metric, self.step, n_steps, self.streams)
        self.point, self.gradients = move.point, self.gradients + n_steps
        if self.tick is not None:
            self.tick()
        return move

    def tuning(self, count: int, gain: float, most_steps: int = 2 * MOST_STEPS) -> Iterator[Point]:
        """Transitions that tune the step size. A chain that never moves then joins another."""
        accepted = np.zeros(len(self.point.log_density))
        for k in range(count):
            move = self.move(most_steps)
            miss = float(move.acceptance.mean()) - self.acceptance
            miss = min(miss, (1 - self.acceptance) / 2) - min(10 * move.diverging.mean(), 0.2)
            self.step = min(self.step * np.exp(2.5 * gain * miss / np.sqrt(1 + k / 3)), 1.4)
            accepted += move.acceptance
            yield move.point
        stuck = np.flatnonzero(accepted < 0.15 * np.median(accepted))
        others = self.rng.choice(np.flatnonzero(accepted >= np.median(accepted)), len(stuck))
        for values in self.point:
            values[..., stuck] = values[..., others]

    def warm_up(self, window: int, most_gradients: float) -> None:
        logs = self.point.log_density
        for k in range(MOST_WINDOWS):
            count, before = window + k * window // 4, self.metric
            skipped = max(count // 3, count - max(CELLS // self.point.scores.size, 4))
            points = [p for j, p in enumerate(self.tuning(count, 1.0, 16 * 2**k)) if j >= skipped]
            scores = np.hstack([point.scores for point in points])
            gradients = np.hstack([point.gradient for point in points])
            self.metric = learned_metric(scores, gradients, self.rng)
            change = np.abs(np.log(self.metric.scales / before.scales)).max()
            earlier, logs = logs, np.array([point.log_density for point in points])
            has_drifted = abs(np.median(logs) - np.median(earlier)) > DRIFT * logs.std()
            is_settled = k > 0 and change < np.log(SETTLED) and not has_drifted
            if is_settled or self.gradients > most_gradients:
                break
        points = list(self.tuning(window, 0.7))
        self.lengthen(slowest(points))

    def lengthen(self, correlation: float) -> None:
        """So that the slowest score, with this correlation between draws, turns far enough."""
        turn = np.arccos(np.clip(correlation, 0.0, 0.999))
        factor = float(np.clip(ENOUGH_TURN / turn, 1.0, 3.0))
        self.length *= factor if len(self.point.scores) <= VERY_MANY else np.sqrt(factor)


def slowest(points: list[Point]) -> float:
    """The largest correlation of any score with its value one transition later."""
    scores: Array = np.array([point.scores for point in points[-WINDOW:]])
    scores -= scores.mean(axis=(0, 2), keepdims=True)
    jumps = np.diff(scores, axis=0)
    jumps, variances = (np.einsum("tds,tds->d", each, each) / len(each) for each in (jumps, scores))
    return float((1 - jumps / (2 * variances + 1e-30)).max())
