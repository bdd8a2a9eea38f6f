"""The mean probability over a set of rows, draw by draw, with some columns set to other values."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_linclass.data import survey
from bayes_linclass.data.classes.labels import as_weights
from bayes_linclass.data.columns.group_scenarios import named_groupings
from bayes_linclass.data.design import Design
from bayes_linclass.data.formulas.empty_cells import reached
from bayes_linclass.data.new_rows import new_rows, scenario_rows
from bayes_linclass.data.tables import frames
from bayes_linclass.fits.bayesian import AVERAGING_DRAWS, BayesianFit
from bayes_linclass.numerics.draws import number_of, taken
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.studies.incomplete import gaps_in, repeated_and_filled
from bayes_linclass.workflow.effects.plain_columns import Shifter, plain_columns

MOST_ROWS = 5_000
# Rows times draws times columns that are worked through when the user names no rows.
EFFORT = 1e9
# Draws under which a sample of rows is compared with the whole.
CORRECTING_DRAWS = 4
# Parts of a sample, whose spread shows its error.
PARTS = 20
CHUNK_CELLS = 2**20

# From (K, ...) probabilities to the scale on which two sets of them are compared.
Scale = Callable[[Array], Array]


def as_they_are(probabilities: Array) -> Array:
    return probabilities


@dataclass(frozen=True, eq=False)
class Population:
    """Weighted `rows`, which may be a sample that stands for `n_rows` others.

    Those come from `chunks`, as rows, weights and the part of `n_parts` that each belongs to. If
    incomplete rows were completed in several ways, `origins` has the row that each comes from.
    """

    rows: pd.DataFrame
    weights: Array
    n_rows: int
    chunks: Callable[[], Iterator[tuple[pd.DataFrame, Array, int]]] | None = None
    n_parts: int = 1
    resampled: Callable[[Array], "Population"] | None = None
    origins: Array | None = None

    def among(self, positions: Array) -> "Population":
        """Some of all the rows that it stands for."""
        if self.resampled is not None:
            return self.resampled(positions)
        return Population(self.rows.iloc[positions], self.weights[positions], len(positions))


def training_rows(fit: BayesianFit, design: Design, among: Array | None = None) -> Population:
    rows = design.rows.in_memory("Averaging over the training rows")
    places, rows = (np.arange(rows.n_rows), rows) if among is None else (among, rows.take(among))
    weights, columns = rows.frequencies, max(rows.features.shape[1], 1)
    size = int(np.clip(EFFORT / (AVERAGING_DRAWS * fit.width * columns), 200, MOST_ROWS))
    if rows.n_rows <= size:
        return Population(design.raw_rows(places), weights, int(rows.opens_a_row.sum()))
    # Every change of a column is a pass over these, so wide tables get fewer.
    most = max(int(EFFORT / 2 / columns / max(len(design.schema.encoder.columns), 1)), size)
    if rows.n_rows <= most:
        parts = [(np.arange(rows.n_rows), weights)]
    else:
        chosen = _by_weight(weights, most // PARTS * PARTS).reshape(-1, PARTS).T
        parts = [(positions, np.ones(len(positions))) for positions in chosen]

    # Of a sparse matrix, `size` counts only the entries that it holds.
    filled = rows.features.size // rows.n_rows

    def chunks() -> Iterator[tuple[pd.DataFrame, Array, int]]:
        step = CHUNK_CELLS // max(filled, len(design.schema.encoder.columns), 1) + 1
        for part, (positions, counts) in enumerate(parts):
            for first in range(0, len(positions), step):
                cut = slice(first, first + step)
                yield design.raw_rows(places[positions[cut]]), counts[cut] / counts.sum(), part

    oddity = _oddity(design, rows)
    sample = _by_weight(weights * oddity, size)
    return Population(
        design.raw_rows(places[sample]),
        1 / oddity[sample],
        int(rows.opens_a_row.sum()) if len(parts) == 1 else sum(len(p) for p, _ in parts),
        chunks,
        len(parts),
        partial(training_rows, fit, design),
    )


def given_rows(fit: BayesianFit, data: Any, weights: Any) -> Population:
    encoder = fit.schema.encoder
    if (gaps := gaps_in(fit.schema, data)) is not None:
        filled, origins = repeated_and_filled(fit.schema, *gaps)
        shares = weights_of(data, weights, len(gaps[0])) / np.bincount(origins)
        return replace(
            given_rows(fit, filled, shares[origins]), n_rows=len(shares), origins=origins
        )
    new_rows(encoder, data, "model").in_memory("An effect")
    frame = frames.as_frame(data)
    if frame is None or not encoder.named:
        values = data.toarray() if sparse.issparse(data) else data
        frame = pd.DataFrame(values).set_axis(encoder.columns, axis=1)
    return Population(frame, weights_of(data, weights, len(frame)), len(frame))


def weights_of(data: Any, weights: Any, n_rows: int) -> Array:
    if isinstance(weights, survey.Survey):
        frame = frames.as_frame(data)
        return survey.weights_of(
            weights, pd.DataFrame(index=range(n_rows)) if frame is None else frame
        )
    if isinstance(weights, str):
        if (frame := frames.as_frame(data)) is None:
            raise TypeError("weights can name a column only if X is a table. Give an array.")
        weights = frames.as_numbers(frames.select(frame, [weights])[weights])
    counts = as_weights(weights, n_rows)
    return np.ones(n_rows) if counts is None else counts


def _oddity(design: Design, rows: Rows) -> Array:
    """How many times likelier a row is to be sampled: in z:rare, a few are the whole effect."""
    if design.schema.formula is None or not len(design.mean):
        return np.ones(rows.n_rows)
    standardiser = replace(design.standardiser, centre=design.mean, intercept=True)
    return 1 + rows.collect(lambda block: standardiser.at(block).squares()) / standardiser.size


def _by_weight(weights: Array, size: int) -> Array:
    """A row at random from each of `size` stretches of equal weight; a heavy row comes often."""
    marks = (np.arange(size) + np.random.default_rng(0).random(size)) / size * weights.sum()
    return np.searchsorted(np.cumsum(weights), marks).clip(max=len(weights) - 1)


class Averager:
    """Gives (K, S) mean probabilities.

    A sample of rows shows how they vary from draw to draw, but its own error can be many times
    that variation. So a few draws are averaged over the whole, and the sample is corrected by them.

    `held` are the columns that are set alike in all of the scenarios that will be compared.
    `reached` collects the empty cells of interactions that any of them has put rows in.
    """

    def __init__(
        self, fit: BayesianFit, population: Population, held: Collection[str] = ()
    ) -> None:
        if population.rows.empty or not population.weights.any():
            raise ValueError("There are no rows and columns to average over.")
        every = fit.representatives()
        self.fit, self.population, self.plain = fit, population, plain_columns(fit)
        self.held, self.reached = held, set[tuple[int, int]]()
        # Under all of the draws, and under the few.
        draws = every, taken(every, slice(CORRECTING_DRAWS))
        self.probabilities = [(fit.probabilities_at(each), number_of(each)) for each in draws]
        self.shifters = [Shifter(fit, each) for each in draws if self.plain]

    def among(self, positions: Array) -> Self:
        """Over some of the rows, under the same draws."""
        part = copy(self)
        part.population = self.population.among(positions)
        return part

    def encoded(self, rows: pd.DataFrame, settings: Mapping[str, Any]) -> Rows:
        """A setting is a value, or a function of the column as observed."""
        changed = rows.copy(deep=False)
        for name, value in settings.items():
            changed[name] = value(rows[name]) if callable(value) else value
        schema = self.fit.schema
        encoded = scenario_rows(schema.encoder, changed)
        self.reached |= reached(schema.encoder, schema.empty_cells, changed)
        if not schema.groups:
            return encoded
        named = named_groupings(schema, settings, settings.keys() - self.held)
        levels = [
            each.codes(frames.select(changed if each in named else rows, each.columns))
            for each in schema.groups
        ]
        return replace(encoded, levels=np.column_stack(levels))

    def __call__(self, settings: Mapping[str, Any], scale: Scale = as_they_are) -> Array:
        def sums(rows: Rows, few: bool) -> Array:
            chances, n_draws = self.probabilities[few]
            width = n_draws * self.fit.width
            return rows.sum(lambda block: (chances(block) @ block.weights,), width)[0]

        return self._corrected(sums, settings, scale)

    def each(self, changes: Mapping[str, Sequence[Any]]) -> Iterator[Array]:
        """With one column at a time set to each of its values, or nudged."""
        numeric = [
            (place, value)
            for name, values in changes.items()
            if (place := self.plain.get(name)) is not None
            for value in values
        ]
        shifted: Iterator[Array] = iter(())
        if numeric:
            found = self._corrected(lambda rows, few: self.shifters[few].sums(rows, numeric), {})
            shifted = iter(found.swapaxes(0, 1))
        for name, values in changes.items():
            if name not in self.plain:
                yield from (self({name: value}) for value in values)
            elif self.plain[name] is None:
                yield from self._at_levels(name, values).swapaxes(0, 1)
            else:
                yield from islice(shifted, len(values))

    def _at_levels(self, name: str, levels: Sequence[Any]) -> Array:
        """Any one row shows how the encoded columns move from the first level to each."""
        first = np.zeros(len(levels), np.intp)
        codes = self.encoded(self.population.rows.iloc[first], {name: list(levels)}).features
        moves = codes - codes[first]
        return self._corrected(
            lambda rows, few: self.shifters[few].moved(rows, moves), {name: levels[0]}
        )

    def _corrected(
        self,
        sums: Callable[[Rows, bool], Array],
        settings: Mapping[str, Any],
        scale: Scale = as_they_are,
    ) -> Array:
        """`sums` gives (K, ..., S) sums over weighted rows, under the few draws or under all."""

        def over(frame: pd.DataFrame, weights: Array, few: bool) -> Array:
            return sums(replace(self.encoded(frame, settings), weights=weights), few)

        whole = self.population
        sample = over(whole.rows, whole.weights / whole.weights.sum(), False)
        if whole.chunks is None:
            return scale(sample)
        parts = np.zeros((*sample.shape[:-1], whole.n_parts))
        for rows, weights, part in whole.chunks():
            parts[..., part] += over(rows, weights, True).mean(axis=-1)
        centre, few = parts.mean(axis=-1, keepdims=True), sample[..., :CORRECTING_DRAWS]
        # If even the whole is a sample, its error widens the interval.
        error = scale(parts) - scale(parts).mean(axis=-1, keepdims=True)
        error /= np.sqrt(max(whole.n_parts - 1, 1))
        correction = scale(centre) - scale(few.mean(axis=-1, keepdims=True))
        return scale(sample) + correction + error[..., np.arange(sample.shape[-1]) % whole.n_parts]
