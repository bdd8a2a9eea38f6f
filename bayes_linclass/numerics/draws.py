"""Draws from a posterior: how they are held, and how many are enough or too many."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows, RowSource

# The twin's variables by name, in raw units, with draws on the first axis.
Draws = dict[str, Array]
# From a block of rows to (K, S, n) values.
AtDraws = Callable[[Rows], Array]

DRAW_CELLS = 20_000_000
# Of chains, however large each is.
KEPT_DRAWS = 2_400
ESS_FLOOR, R_HAT_LIMIT = 400, 1.01
# The quantiles that lie one sd from a Gaussian's mean.
ONE_SD = (0.158655, 0.841345)


def by_quantiles(values: Array) -> tuple[Array, Array]:
    """What stands for the mean and sd of (S, P) values where those need not exist."""
    low, median, high = np.quantile(values, [ONE_SD[0], 0.5, ONE_SD[1]], axis=0)
    return median, (high - low) / 2


def with_quantiles(
    marginals: Callable[[Sequence[float]], Array], probabilities: Sequence[float], robust: bool
) -> Array:
    """The mean, the sd and those quantiles. If `robust`, the first two are as in `by_quantiles`."""
    if not robust:
        return marginals(probabilities)
    _, _, median, low, high, *quantiles = marginals((0.5, *ONE_SD, *probabilities))
    return np.array([median, (high - low) / 2, *quantiles])


def room_for(draw_size: int) -> int:
    """How many draws of this size to hold at once."""
    return max(DRAW_CELLS // draw_size, 200)


def number_of(draws: Draws) -> int:
    return len(next(iter(draws.values())))


def taken(draws: Draws, which: slice | Array) -> Draws:
    return {name: values[which] for name, values in draws.items()}


def repeats_together(labels: Array, rng: np.random.Generator) -> Array:
    """A random order, but with equal labels side by side, as a chain that sticks has them.

    Scattered, the repeats of a draw would count as new ones in an effective sample size.
    """
    distinct, which = np.unique(labels, return_inverse=True)
    return np.argsort(rng.permutation(len(distinct))[which], kind="stable")


def effective_size(labels: Array) -> float:
    """Of independent draws among which those with equal labels are repeats."""
    counts = np.unique(labels, return_counts=True)[1].astype(np.float64)
    return float(len(labels) ** 2 / (counts @ counts))


def draw_intervals(rows: RowSource, chances: AtDraws, tails: Sequence[float], width: int) -> Array:
    """(2, K, n) ends of the intervals of the class probabilities."""

    def ends(block: Rows) -> Array:
        found = sides(chances(block).swapaxes(1, 2), tails)
        return np.array([below + share * (above - below) for below, above, share in found])

    return rows.collect(ends, width)


def sides(values: Array, tails: Sequence[float]) -> Iterator[tuple[Array, Array, float]]:
    """Along the last axis: the values on either side of each quantile, and its share of the way.

    The values may be reordered.
    """
    values = np.ascontiguousarray(values)
    for tail in tails:
        place, share = divmod(tail * (values.shape[-1] - 1), 1)
        # NumPy has a fast way to find one place, but not to find two.
        if tail > 0.5 or values.shape[-1] == 1:
            values.partition(first := int(place))
            above = values[..., min(first + 1, values.shape[-1] - 1) :].min(axis=-1)
            yield values[..., first].copy(), above, share
        else:
            values.partition(first := int(place) + 1)
            yield values[..., :first].max(axis=-1), values[..., first].copy(), share
