"""The linear change of variables under which a twin's posterior is near a standard normal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linclass.numerics.rows import Array


@dataclass(frozen=True, eq=False)
class Whitening:
    """Standard normals z give the free variables `centre + mixing @ [z[:k], z[k:] @ moves]`.

    The square `moves` act on the last normals, or on all. `mixing` is sparse, so that thousands of
    level effects need no dense matrix; without it there is only `moves`.
    """

    centre: Array
    moves: Array
    mixing: Any = None

    def spread(self, normals: Array) -> Array:
        """Offsets from the centre, for (S, size) normals."""
        plain = len(self.centre) - len(self.moves)
        moved = np.hstack([normals[:, :plain], normals[:, plain:] @ self.moves])
        return moved if self.mixing is None else (self.mixing @ moved.T).T


def unwhitened(centre: Array) -> Whitening:
    return Whitening(centre, np.empty((0, 0)))
