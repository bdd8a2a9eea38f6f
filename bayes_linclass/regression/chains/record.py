"""What the chains have drawn, thinned so that it fits in memory."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_linclass.numerics.draws import KEPT_DRAWS, room_for
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.chains.hamiltonian import Move

MOST_DRAWS = 64_000
# The latest scores are kept too, up to this many draws or numbers.
LATEST, LATEST_CELLS = 8_000, 4_000_000
# Numbers that are worked on at once.
CELLS = 2**18


class Record:
    """Each of `values` is one transition's h and then theta, as (H + P, chains)."""

    def __init__(self, size: int, n_chains: int, n_hyper: int, position: Array) -> None:
        self.n_hyper, self.position = n_hyper, position
        self.room = int(np.clip(room_for(size), KEPT_DRAWS, MOST_DRAWS)) // n_chains
        self.length, self.every, self.divergences = 0, 1, 0
        self.values: list[Array] = []
        self.statistics: list[tuple[Array, Array]] = []
        latest = max(min(LATEST, LATEST_CELLS // size) // n_chains, 4)
        self.latest: deque[Array] = deque(maxlen=latest)

    def add(self, move: Move) -> None:
        point = move.point
        self.divergences += int(move.diverging.sum())
        self.latest.append(point.scores)
        if self.length % self.every == 0:
            theta = point.theta.take(self.position, axis=0)
            self.values.append(np.concatenate([point.scores[: self.n_hyper], theta]))
            self.statistics.append((move.diverging, move.energy))
        self.length += 1

    def make_room(self, length: int) -> int:
        """For the chains to reach that length; or if they are thinned, one that wastes less."""
        factor = max(-(-length // (self.room * self.every)), 1)
        self.values, self.statistics = self.values[::factor], self.statistics[::factor]
        self.every *= factor
        return length if self.every == 1 else min(self.room * self.every, 3 * length // 2)

    def by_chain(self, work: Callable[[Array, Array], Array], dtype: Any) -> Array:
        """The (chains, draws, F) results of work on (N, H) h and (N, P) theta, a part at a time."""
        step, found = max(CELLS // self.values[0].size, 1), None
        for first in range(0, len(self.values), step):
            part = np.stack([each.T for each in self.values[first : first + step]], axis=1)
            h, theta = np.split(part.reshape(-1, part.shape[2]), [self.n_hyper], axis=1)
            result = work(h.astype(np.float64), theta)
            if found is None:
                found = np.empty((len(part), len(self.values), result.shape[1]), dtype)
            found[:, first : first + step] = result.reshape(*part.shape[:2], result.shape[1])
        assert found is not None
        return found
