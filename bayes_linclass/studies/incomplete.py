"""Predictions for rows with missing predictors, averaged over what those might be."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._progress import progress_over
from bayes_linclass.data.gaps.coding import coded, encoded, filled_in, predictors_of
from bayes_linclass.data.groups.group_labels import blanks_as_missing, is_blank
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames
from bayes_linclass.numerics.draws import AtDraws, Draws, number_of, sides, taken
from bayes_linclass.numerics.logs import log_normalise, log_sum
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.predictive import Predictive

# Of each row, and the draws of the posterior that are shared out among them.
COMPLETIONS, DRAWS = 128, 4_096
CELLS = 2**22
# For an average over many rows.
FEW_COMPLETIONS = 16


def gaps_in(schema: Schema, data: Any) -> tuple[pd.DataFrame, Array] | None:
    """A table and its coded predictors, if some of them are missing and can be imputed."""
    if schema.imputer is None or frames.is_dask(data) or (frame := frames.as_table(data)) is None:
        return None
    encoder: Any = schema.encoder
    columns = predictors_of(encoder)
    known = [level for own in encoder.levels.values() for level in own if is_blank(level)]
    own = blanks_as_missing(frames.select(frame, columns), columns, known)
    return (frame, coded(own, columns, encoder.levels)) if own.isna().to_numpy().any() else None


def repeated_and_filled(
    schema: Schema, frame: pd.DataFrame, values: Array, count: int = FEW_COMPLETIONS
) -> tuple[pd.DataFrame, Array]:
    """With that many completions of each incomplete row; and the row that each comes from."""
    assert schema.imputer is not None
    gaps = np.isnan(values)
    is_incomplete = gaps.any(axis=1)
    origins = np.repeat(np.arange(len(frame)), np.where(is_incomplete, count, 1))
    every, completions = values[origins], schema.imputer.completions(values[is_incomplete], count)
    every[is_incomplete[origins]] = completions.swapaxes(0, 1).reshape(-1, values.shape[1])
    encoder: Any = schema.encoder
    return filled_in(frame.iloc[origins], every, encoder, gaps.any(axis=0)), origins


@dataclass(frozen=True, eq=False)
class Incomplete:
    """`rows` are encoded with some value in each gap, and `values` are coded with NaN there."""

    fit: RegressionFit
    rows: Rows
    values: Array

    @property
    def places(self) -> Array:
        return np.flatnonzero(np.isnan(self.values).any(axis=1))

    def log_probabilities(self, method: str | None) -> Array:
        def averaged(logs: Array) -> Array:
            return log_normalise(log_sum(logs, axis=1))

        found = self.fit.log_predictive(self.rows, method)
        return self._merged(found, self._paired(method == "plugin"), DRAWS, averaged)

    def intervals(self, tails: tuple[float, float]) -> Array:
        def ends(logs: Array) -> Array:
            pairs = sides(np.exp(logs).swapaxes(1, 2), tails)
            return np.array([below + share * (above - below) for below, above, share in pairs])

        return self._merged(self.fit.intervals(self.rows, tails), self._paired(False), DRAWS, ends)

    def under_draws(self, found: Array, draws: Draws, rng: np.random.Generator) -> Array:
        """`found` is (K, S, n). Each draw gets a completion at random."""
        size = number_of(draws)
        owners = np.sort(rng.permutation(np.arange(max(size, COMPLETIONS)) % COMPLETIONS)[:size])
        order = rng.permutation(size)
        functions = [
            self.fit.probabilities_at(taken(draws, order[owners == each]))
            if each in owners
            else None
            for each in range(COMPLETIONS)
        ]
        return self._merged(found, functions, size, lambda chances: chances[:, np.argsort(order)])

    def completions(self, count: int, width: int) -> Iterator[tuple[Array, list[Rows]]]:
        """Some of the incomplete rows at a time, each of which allocates `width` numbers."""
        imputer, encoder, places = self.fit.schema.imputer, self.fit.schema.encoder, self.places
        assert imputer is not None
        width = max(width, count * (imputer.width + len(encoder.names)))
        parts = np.array_split(places, min(len(places) * width // CELLS + 1, len(places)))
        for part in progress_over(parts, "Imputing", "blocks of rows"):
            values = imputer.completions(self.values[part], count)
            every = encoded(values, encoder, self.rows.take(part))  # type: ignore[arg-type]
            if not np.isfinite(every.features.sum()):
                raise ValueError(
                    "The formula's transform is not defined for some values that a missing one "
                    "could have. Fill in those rows, or make the transform a column of its own."
                )
            firsts = range(0, every.n_rows, len(part))
            yield part, [every.take(slice(first, first + len(part))) for first in firsts]

    def _merged(
        self,
        found: Array,
        functions: Sequence[AtDraws | None],
        n_draws: int,
        summary: Callable[[Array], Array],
    ) -> Array:
        """Each function takes one completion. Their (K, S, n) values, joined, are summarised."""
        for part, completions in self.completions(len(functions), n_draws * self.fit.width):
            each = [at(rows) for at, rows in zip(functions, completions, strict=True) if at]
            found[..., part] = summary(np.concatenate(each, axis=1))
        return found

    def _paired(self, at_the_mean: bool) -> list[AtDraws]:
        posterior, seed = self.fit.posterior, self.fit.seed
        theta, hyper = posterior.representatives(DRAWS, seed)
        order = np.resize(np.random.default_rng(seed).permutation(len(theta)), DRAWS)
        theta, hyper = self.fit.model.predictors.admissible(theta[order]), hyper[order]
        if at_the_mean:
            theta, hyper = np.tile(posterior.location, (DRAWS, 1)), 0 * hyper
        parts = (slice(first, None, COMPLETIONS) for first in range(COMPLETIONS))
        return [logs_under(self.fit, theta, hyper, part) for part in parts]


def logs_under(
    fit: RegressionFit, theta: Array, hyper: Array, part: slice = slice(None)
) -> AtDraws:
    """From rows to (K, S, n) log probabilities, none of which depends on the other rows."""
    predictive = Predictive(fit.posterior, fit.likelihood, fit.seed)
    return partial(_logs, predictive, predictive.row_by_row(theta, hyper, part))


def _logs(predictive: Predictive, predictors: Callable[..., Array], rows: Rows) -> Array:
    return predictive.likelihood.log_probabilities(predictors(predictive.at(rows)))
