"""Left-out probabilities beside what happened, in the forms in which they are judged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayes_linclass.numerics.logs import log_normalise, log_sum
from bayes_linclass.numerics.rows import Array
from bayes_linclass.workflow.prediction.discrimination import (
    Contestants,
    Ranking,
    ranked_as_they_are,
    ranked_in_pairs,
)
from bayes_linclass.workflow.prediction.moves import Moves, Source, moves_of

# Single rows are judged as any library would, unless their different refits move the AUC by this
# many standard errors and by this much, or leaving them out loses this share of what the columns
# gain in log loss.
SLIGHT_BIAS, LEAST_BIAS, SLIGHT_OPTIMISM = 0.5, 0.02, 0.1
# With a smaller residual a row moves nothing, and a change in its log odds is numerical error.
FORESEEN = 0.01
FEWEST_POOLED = 5


@dataclass(frozen=True, eq=False)
class Scores:
    """`logs` is (K, n). `target` has each row's class, or its (n, 2) counts.

    The *unit* that was left out is one copy of a row, or with `groups` each row's whole group.
    """

    logs: Array
    target: Array
    weights: Array
    groups: Array | None
    reported: list[int]
    source: Source
    is_a_survey: bool = False
    are_left_out: ClassVar[bool] = True

    @property
    def are_of_single_rows(self) -> bool:
        return self.groups is None and self.target.ndim == 1

    @property
    def trial_weights(self) -> Array:
        """What each single trial counts for. Repeats are trials of their own."""
        return self.weights if self.is_a_survey else np.ones(len(self.weights))

    @cached_property
    def units(self) -> Array:
        return np.arange(len(self.weights)) if self.groups is None else self.groups

    @cached_property
    def copies(self) -> Array:
        """Of each unit."""
        return self.weights if self.groups is None else np.ones(self.groups.max() + 1)

    @cached_property
    def tallies(self) -> Array:
        """(K, n) weights of each class in each row."""
        counts = (
            self.target.T
            if self.target.ndim == 2
            else np.arange(len(self.logs))[:, None] == self.target
        )
        return counts * self.weights

    @cached_property
    def trials(self) -> Array:
        return self.tallies.sum(axis=0)

    @property
    def shares(self) -> Array:
        """Of the classes."""
        return self.tallies.sum(axis=1) / self.trials.sum()

    @cached_property
    def probabilities(self) -> Array:
        return np.exp(self.logs)

    @property
    def residuals(self) -> Array:
        return self.tallies - self.trials * self.probabilities

    @property
    def log_losses(self) -> Array:
        """Of each row, summed over its trials."""
        return -(self.tallies * self.logs).sum(axis=0)

    @property
    def gains(self) -> Array:
        """In each row's log loss, over giving it the classes' overall shares."""
        return -np.log(np.where(self.shares > 0, self.shares, 1.0)) @ self.tallies - self.log_losses

    @property
    def squared_errors(self) -> Array:
        """The same, summed over the reported classes too."""
        tallies, chances = self.tallies[self.reported], self.probabilities[self.reported]
        return (tallies * (1 - chances) ** 2 + (self.trials - tallies) * chances**2).sum(axis=0)

    @cached_property
    def patterns(self) -> Array:
        """Equal for rows that the model cannot tell apart."""
        return pd.factorize(self.source.signatures())[0]

    def pooled_where_alike(self, chances: Array, bins: int) -> Array:
        """The probabilities by which rows are sorted into bins, or to either side of a threshold.

        Leaving a row out moves its probability away from its own label, so an edge among rows of
        one risk would sort them by their outcome. A large set of rows with the same columns is
        therefore pooled. Pooling small sets would hide overfitting.
        """
        patterns, trials = self.patterns, self.trials
        sizes, rows = np.bincount(patterns, trials), np.bincount(patterns, self.weights)
        large = (sizes >= trials.sum() / bins / 4) & (rows >= FEWEST_POOLED)
        pooled = np.bincount(patterns, trials * chances) / sizes
        return np.where(large[patterns], pooled[patterns], chances).clip(0, 1)

    def variance(self, influence: Array) -> float:
        """Of a sum with these parts from the rows, if the units were independent."""
        sums, count = np.bincount(self.units, influence), self.copies.sum()
        return float((sums**2 / self.copies).sum() * count / max(count - 1, 1))

    def total_and_error(self, pointwise: Array) -> tuple[float, float]:
        """Of a weighted sum over the rows. Those of one unit are not independent."""
        total = self.weights @ pointwise
        variance = self.variance(self.weights * (pointwise - total / self.weights.sum()))
        return float(total), float(np.sqrt(variance))

    def covariance(self, gradient: Array, centred: bool = False) -> float:
        """What must be added to that, for a sum with this gradient in `logs`."""
        if self._are_nearly_independent:
            return 0.0
        return self._moves.covariance(gradient, self.copies, self._information if centred else None)

    def sides(self, k: int) -> tuple[Array, Array]:
        return self.tallies[k], self.trials - self.tallies[k]

    @property
    def rankings(self) -> dict[int, Ranking]:
        """For each reported class that has rows."""
        return self._ranked[0]

    def fitted_ranking(self, k: int) -> Ranking:
        """By the whole fit, which has seen the rows."""
        return ranked_as_they_are(log_odds(self._fitted, k), *self.sides(k))

    @property
    def are_aligned(self) -> bool:
        """Whether the rankings and `aligned_logs` allow for the difference between the refits."""
        return self._ranked[1]

    @cached_property
    def aligned_logs(self) -> Array:
        """Without the part of a refit's move that it makes in all rows alike."""
        if not self.are_aligned:
            return self.logs
        return log_normalise(self.logs - self._moves.on_average(self._information))

    @cached_property
    def _ranked(self) -> tuple[dict[int, Ranking], bool]:
        classes = [k for k in self.reported if self.shares[k] > 0]

        def are_close(first: dict[int, Ranking], second: dict[int, Ranking]) -> bool:
            errors = {k: np.sqrt(self.variance(second[k].influence)) for k in classes}
            gaps = {k: abs(first[k].area - second[k].area) for k in classes}
            return all(gaps[k] <= max(SLIGHT_BIAS * errors[k], LEAST_BIAS) for k in classes)

        plain = None
        if self.are_of_single_rows:
            plain = {k: ranked_as_they_are(log_odds(self.logs, k), *self.sides(k)) for k in classes}
        # The fair area lies between the left-out one and the fitted one, which costs less.
        if plain and are_close(plain, {k: self.fitted_ranking(k) for k in classes}):
            return plain, False
        fair = {k: self._in_pairs(k) for k in classes}
        return (plain, False) if plain and are_close(plain, fair) else (fair, True)

    def _in_pairs(self, k: int) -> Ranking:
        moves, units = self._moves, self.units
        loadings, steps = moves.of_log_odds(self.logs, k), moves.steps[units]
        rows = Contestants(log_odds(self.logs, k), loadings, steps, self.patterns, units)
        apart = self.target if self.are_of_single_rows else units
        return ranked_in_pairs(rows, self.patterns * (apart.max() + 1) + apart, *self.sides(k))

    @cached_property
    def _are_nearly_independent(self) -> bool:
        optimism = (self.tallies * (self._fitted - self.logs)).sum()
        return self.are_of_single_rows and abs(optimism) <= SLIGHT_OPTIMISM * self.gains.sum()

    @property
    def _information(self) -> Array:
        return self.trials * (self.probabilities * (1 - self.probabilities)).sum(axis=0) + 1e-300

    @cached_property
    def _fitted(self) -> Array:
        return self.source.fitted()

    @cached_property
    def _moves(self) -> Moves:
        shifts = self.logs - self._fitted
        if self.groups is None:
            shifts *= np.abs(self.residuals).max(axis=0) > FORESEEN * self.weights
        return moves_of(self.source.loadings(), shifts, self.units)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle has what a figure needs, and nothing of the rows' columns."""
        kept = "logs", "target", "weights", "groups", "reported", "is_a_survey", "_ranked"
        return {name: getattr(self, name) for name in kept}


@dataclass(frozen=True, eq=False)
class OfOtherRows(Scores):
    """One fit, which has seen none of them, predicts them all. So they are judged as they are."""

    source: Any = None
    are_left_out = False

    def among(self, places: Array) -> Self:
        groups = (
            None if self.groups is None else np.unique(self.groups[places], return_inverse=True)[1]
        )
        parts: dict[str, Any] = {"target": self.target[places], "weights": self.weights[places]}
        return replace(self, logs=self.logs[:, places], groups=groups, **parts)

    @cached_property
    def patterns(self) -> Array:
        return np.unique(self.logs.T, axis=0, return_inverse=True)[1].ravel()

    def pooled_where_alike(self, chances: Array, bins: int) -> Array:
        return chances.clip(0, 1)

    def covariance(self, gradient: Array, centred: bool = False) -> float:
        return 0.0

    @cached_property
    def _ranked(self) -> tuple[dict[int, Ranking], bool]:
        classes = (k for k in self.reported if self.shares[k] > 0)
        return {
            k: ranked_as_they_are(log_odds(self.logs, k), *self.sides(k)) for k in classes
        }, False


def log_odds(logs: Array, k: int) -> Array:
    return logs[k] - log_sum(np.delete(logs, k, axis=0))
