"""What the chains have drawn, thinned so that it fits in memory."""

from collections import deque

import numpy as np

from bayes_linclass.numerics.draws import KEPT_DRAWS, room_for
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.chains.hamiltonian import Move

MOST_DRAWS = 64_000
# The latest scores are kept too, up to this many draws or numbers.
LATEST, LATEST_CELLS = 8_000, 4_000_000


class Record:
    """Each of `values` is one transition's h and then theta, as (H + P, chains)."""

    def __init__(self, size: int, n_chains: int, n_hyper: int, position: Array) -> None:
        self.n_hyper, self.position = n_hyper, position
        self.room = int(np.clip(room_for(size), KEPT_DRAWS, MOST_DRAWS)) // n_chains
        self.length, self.every, self.divergences = 0, 1, 0
        self.values: list[Array] = []
        self.statistics: list[tuple[Array, Array]] = []
        latest = max(min(LATEST, LATEST_CELLS // size) // n_chains, 4)
        self.latest: deque[tuple[Array, Array]] = deque(maxlen=latest)

    def add(self, move: Move) -> None:
        point = move.point
        self.divergences += int(move.diverging.sum())
        self.latest.append((point.scores, point.log_density))
        if self.length % self.every == 0:
            theta = point.theta.take(self.position, axis=0)
            self.values.append(np.concatenate([point.scores[: self.n_hyper], theta]))
            self.statistics.append((move.diverging, move.energy))
        self.length += 1

    def make_room(self, length: int) -> None:
        """For the chains to reach that length."""
        factor = max(-(-length // (self.room * self.every)), 1)
        self.values, self.statistics = self.values[::factor], self.statistics[::factor]
        self.every *= factor

    def by_chain(self, entries: slice) -> Array:
        """(chains, draws, entries)."""
        return np.stack([each[entries].T for each in self.values], axis=1)
