"""What a model keeps to complete the rows that it predicts. It knows nothing of their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from bayes_linclass.data.gaps.margins import Margin, Regression
from bayes_linclass.numerics.rows import Array

# Over a row's gaps, where it has more than one.
SWEEPS = 16


@dataclass(frozen=True, eq=False)
class Imputer:
    """A margin for each predictor, and a regression on all regressors, with zeros for its own."""

    margins: tuple[Margin, ...]
    regressions: tuple[Regression, ...]

    @property
    def width(self) -> int:
        return sum(margin.width for margin in self.margins)

    def completions(self, values: Array, count: int) -> Array:
        """(count, n, columns) from coded rows. Every row gets the same, evenly spread numbers."""
        gaps, spans = np.isnan(values), spans_of(self.margins)
        uniforms = _latin_hypercube((SWEEPS, len(spans)), count)[..., None]
        middles = [margin.values[len(margin.values) // 2] for margin in self.margins]
        filled = np.tile(np.where(gaps, middles, values), (count, 1, 1))
        regressors = np.tile(regressors_of(self.margins, filled[0]), (count, 1, 1))
        has_several = gaps.sum(axis=1) > 1
        for sweep, numbers in enumerate(uniforms, 1):
            for j in np.flatnonzero(gaps.any(axis=0)):
                # A lone gap is drawn from its own law at once, so it needs only the last sweep.
                rows = np.flatnonzero(gaps[:, j] & (has_several | (sweep == SWEEPS)))
                margin, regression = self.margins[j], self.regressions[j]
                filled[:, rows, j] = drawn = margin.drawn(
                    regression, regressors[:, rows], numbers[j]
                )
                regressors[:, rows, spans[j]] = margin.regressors(drawn)
        return filled


def spans_of(margins: Sequence[Margin]) -> list[slice]:
    """Where each column lies among the regressors."""
    return [slice(*ends) for ends in pairwise(accumulate((m.width for m in margins), initial=0))]


def regressors_of(margins: Sequence[Margin], values: Array) -> Array:
    return np.hstack(
        [margin.regressors(own) for margin, own in zip(margins, values.T, strict=True)]
    )


def _latin_hypercube(shape: tuple[int, ...], count: int) -> Array:
    """In pairs u and 1 - u."""
    rng, half = np.random.default_rng(0), -(-count // 2)
    low = rng.permuted(
        np.broadcast_to((np.arange(half) + 0.5) / (2 * half), (*shape, half)), axis=-1
    )
    first = np.where(rng.random(low.shape) < 0.5, low, 1 - low)
    return np.stack([first, 1 - first], axis=-1).reshape(*shape, -1)[..., :count]
