"""The ends of the intervals of ordered classes' probabilities, under the logit link."""

import numpy as np

from bayes_linclass.numerics.draws import sides
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.likelihoods.ordered_logit import OrderedLogit

# With a buffer longer than a row, NumPy copies the terms that all rows share.
BUFFER = 512


def ordered_ends(ordered: OrderedLogit, shared: Array, tails: tuple[float, float]) -> Array | None:
    """(2, K, n), from (n, S) values of w.x. None if those are out of reach."""
    # Leaving this context restores the buffer.
    with np.errstate():
        np.setbufsize(BUFFER)
        if (classes := ordered.reciprocals(shared)) is None:
            return None
        return np.stack([_ends(each, tails) for each in classes], axis=1)


def _ends(reciprocals: Array, tails: tuple[float, float]) -> list[Array]:
    # Positive numbers are in the same order as their bits, which are selected twice as fast.
    bits, kind = reciprocals.view(f"i{reciprocals.itemsize}"), reciprocals.dtype
    return [
        np.divide(1 - share, below.view(kind), dtype=float)
        + np.divide(share, above.view(kind), dtype=float)
        for below, above, share in sides(bits, [1 - tail for tail in tails])
    ]
