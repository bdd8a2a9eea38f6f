"""Quadrature over one level's effects, on a grid that each draw shifts at random.

The shift makes the sum unbiased over the grid's reach, so its error shows as noise in the
importance weights. It also makes a node that is chosen by its mass an exact draw.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from bayes_linclass.numerics.rows import Array

# Points along each axis, and their spacing in sd.
GRIDS = (
    (5, 1.5),
    (7, 1.2),
    (9, 1.0),
    (13, 0.8),
    (19, 0.62),
    (29, 0.47),
    (45, 0.33),
    (91, 0.15),
    (181, 0.075),
)
# The spacing grows outwards, to reach the long tail of a level whose rows all have one class.
STRETCH = 0.25
MOST_NODES = 1_000
# For more effects than a grid can cover.
RANDOM_NODES, RANDOM_SCALE = 256, 1.1


@dataclass(frozen=True, eq=False)
class LevelRule:
    """`grid` is (b, J), before its shift and stretch. With no `spacing` the nodes are random."""

    grid: Array
    spacing: float | None

    @property
    def size(self) -> int:
        return int(self.grid.shape[1])

    @property
    def outermost(self) -> Array:
        """Which nodes lie on the grid's edge."""
        radius = np.linalg.norm(self.grid, axis=0)
        return (radius > radius.max() - 0.7) & (radius > 0)

    def nodes(self, n_draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """(b, J, S) nodes, and the (J, S) log of the volume that each stands for."""
        if self.spacing is None:
            half = rng.standard_normal((len(self.grid), self.size // 2, n_draws))
            normals = np.concatenate([half, -half], axis=1)
            logs = (normals**2 / 2 + np.log(RANDOM_SCALE * np.sqrt(2 * np.pi))).sum(axis=0)
            return RANDOM_SCALE * normals, logs - np.log(self.size)
        shifts = rng.random((len(self.grid), 1, n_draws)) - 0.5
        points = STRETCH * self.spacing * (self.grid[..., None] + shifts)
        return np.sinh(points) / STRETCH, np.log(self.spacing * np.cosh(points)).sum(axis=0)


@cache
def level_rules(dimension: int) -> list[LevelRule]:
    """From the coarsest to the finest. Corners of a grid hold next to no mass, and are cut off."""
    rules = []
    for points, spacing in GRIDS:
        if points**dimension > 4 * MOST_NODES:
            break
        grid = np.array(list(product(np.arange(points) - points // 2, repeat=dimension))).T
        inside = grid[:, (grid**2).sum(axis=0) <= (points / 2) ** 2 + (dimension - 1) / 2]
        if inside.shape[1] <= MOST_NODES:
            rules.append(LevelRule(inside, spacing))
    return rules or [LevelRule(np.zeros((dimension, RANDOM_NODES)), None)]
