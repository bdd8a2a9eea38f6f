"""Average changes in probability when raw columns are changed."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bayes_linclass import _checks, _limits
from bayes_linclass._progress import progress_bar
from bayes_linclass.data.columns.group_scenarios import require_whole_groups, with_known_levels
from bayes_linclass.data.columns.kinds import quartiles
from bayes_linclass.data.formulas.empty_cells import point_out_reached
from bayes_linclass.data.tables import frames
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.workflow.effects.averaging import Averager, Population, Scale
from bayes_linclass.workflow.effects.effect_tables import Effects
from bayes_linclass.workflow.effects.plain_columns import Nudge
from bayes_linclass.workflow.effects.subgroups import Subgroups, point_out_shared_effects
from bayes_linclass.workflow.effects.wide_averaging import ShiftingAverager
from bayes_linclass.workflow.outcomes import Outcome, outcomes_of

STEP = 1e-6
# Of a matrix with more columns than a covariance is allowed, so many get a marginal effect.
STRONGEST = 100


class Change(NamedTuple):
    """From `before` (None: as observed) to `after`, per `unit`."""

    name: str
    before: Any
    after: Any
    unit: Any = 1.0


# From the probabilities of an outcome and of the rest. One less the first can be mostly rounding.
SCALES: dict[str, Callable[[Array, Array], Array]] = {
    "difference": lambda own, rest: own,
    "ratio": lambda own, rest: np.log(own),
    "odds_ratio": lambda own, rest: np.log(own) - np.log(rest),
}


def average(
    fit: BayesianFit, averaged: Population | Rows, by: Subgroups | None, outcomes: list[Outcome]
) -> Effects:
    def within(part: Averager) -> Iterator[Array]:
        # The correction of a sample of rows could pass either end.
        yield part({}, _scale_of(outcomes, "difference")).clip(0, 1)

    return _in_each_set(_averager(fit, averaged, [], []), by, [()], within, outcomes)


def marginal_effects(
    fit: BayesianFit,
    averaged: Population,
    training: Population,
    by: Subgroups | None = None,
    references: Mapping[str, Any] | None = None,
    but_for: Collection[str] = (),
) -> Effects:
    """How a column is changed is judged from `training`, so that all sets of rows compare.

    Levels are set against the first, or against their column's in `references`.
    """
    columns = [name for name in fit.schema.columns_in_terms if name not in but_for]
    if not columns:
        outcomes, n_sets = outcomes_of(fit.schema), 1 if by is None else len(by.labels)
        return Effects(
            fit.schema, averaged.n_rows, [], np.empty((0, n_sets, len(outcomes), 1)), outcomes, by
        )
    return _of_each(Averager(fit, averaged), training, columns, by, references or {})


def wide_marginal_effects(
    fit: BayesianFit, rows: Rows, by: Subgroups | None = None, most: int | None = None
) -> Effects:
    every = columns = fit.schema.encoder.columns
    if most or len(every) > _limits.COEFFICIENTS:
        columns = [every[j] for j in fit.strongest_columns(most or STRONGEST)]
    average = ShiftingAverager(fit, rows, columns)
    found = _of_each(average, average.population, columns, by, {})
    if len(columns) == len(every):
        return found
    return replace(found, selection=f"the strongest {len(columns)} of {len(every):,} columns")


def _of_each(
    average: Averager,
    training: Population,
    columns: list[str],
    by: Subgroups | None,
    references: Mapping[str, Any],
) -> Effects:
    changes = {name: list(_changes(average, training, name, references)) for name in columns}
    changes = {name: own for name, own in changes.items() if own}
    if by is not None:
        point_out_shared_effects(average.fit, list(changes), by.columns)
    # The levels of a column are all set against the same one.
    settings = {
        name: [own[0].before] * (own[0].before is not None) + [each.after for each in own]
        for name, own in changes.items()
    }

    reported = average.fit.schema.reported_classes

    def within(part: Averager) -> Iterator[Array]:
        observed, found = cache(lambda: part({})), part.each(settings)
        for own in changes.values():
            before = observed() if own[0].before is None else next(found)
            yield from ((next(found) - before)[reported] / each.unit for each in own)

    names: list[tuple[str, ...]] = [
        (name, each.name) for name, own in changes.items() for each in own
    ]
    return _in_each_set(average, by, names, within, outcomes_of(average.fit.schema))


def contrast(
    fit: BayesianFit,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    averaged: Population | Rows,
    outcomes: list[Outcome],
    scale: str = "difference",
    by: Subgroups | None = None,
) -> Effects:
    columns, compared_on = fit.schema.encoder.columns, _scale_of(outcomes, scale)
    for settings in (first, second):
        if not isinstance(settings, Mapping):
            raise TypeError("Each side of a contrast maps columns to values, such as {'age': 30}.")
        for name in settings:
            if name not in columns:
                raise frames.unknown_column(name, columns, "model")
        require_whole_groups(fit.schema, settings, "Set that too.")
    changed = list(dict.fromkeys([*first, *second]))
    held = [name for name in first if name in second and np.array_equal(first[name], second[name])]
    varied = [name for name in changed if name not in held]
    first, second = (with_known_levels(fit.schema, each, varied) for each in (first, second))
    if by is not None:
        point_out_shared_effects(fit, varied, [name for name in by.columns if name not in changed])

    def within(part: Averager) -> Iterator[Array]:
        with np.errstate(all="ignore"):
            gap = part(first, compared_on) - part(second, compared_on)
            found = gap if scale == "difference" else np.exp(gap)
            exists = np.isfinite(gap + found**2).all()
        if not exists:
            raise ValueError(
                "In some draws a probability is too near 0 or 1 for a ratio to be computed. Use "
                "scale='difference', or values that are nearer to the data."
            )
        yield found

    after, before = (_described(settings, changed) for settings in (first, second))
    title = ", ".join(changed), f"{after} vs {before}"
    found = _in_each_set(_averager(fit, averaged, changed, held), by, [title], within, outcomes)
    return replace(found, scale=scale)


def _averager(
    fit: BayesianFit, rows: Population | Rows, changed: list[str], held: list[str]
) -> Averager:
    if isinstance(rows, Population):
        return Averager(fit, rows, held)
    return ShiftingAverager(fit, rows, changed)


def _scale_of(outcomes: list[Outcome], scale: str) -> Scale:
    def by_outcome(by_class: Array) -> Array:
        return np.stack(
            [SCALES[scale](each.of(by_class), each.of_the_rest(by_class)) for each in outcomes]
        )

    return by_outcome


def _described(settings: Mapping[str, Any], changed: list[str]) -> str:
    each = [_setting_text(settings[n]) if n in settings else "as observed" for n in changed]
    return ", ".join(each) if settings else "as observed"


def _setting_text(value: Any) -> str:
    if callable(value):
        return "as changed"
    return "as given" if np.ndim(value) else repr(_checks.as_written(value))


def _in_each_set(
    average: Averager,
    by: Subgroups | None,
    names: list[tuple[str, ...]],
    within: Callable[[Averager], Iterator[Array]],
    outcomes: list[Outcome],
) -> Effects:
    """`within` gives the draws of each named effect, by outcome."""
    parts = [average] if by is None else map(average.among, by.positions)
    found, n_rows, n_sets = [list[Array]() for _ in names], 0, 1 if by is None else len(by.labels)
    with progress_bar("Averaging", "effects", len(names) * n_sets) as progress:
        for part in parts:
            n_rows += part.population.n_rows
            for own, draws in zip(found, within(part), strict=True):
                own.append(draws)
                progress.update()
    schema = average.fit.schema
    point_out_reached(
        schema.encoder, schema.empty_cells, average.reached, "An effect averages over"
    )
    every = np.array(found) if names else np.empty((0, n_sets, len(outcomes), 1))
    # Where rows are sampled, each set has a sample of its own.
    n_rows = n_rows if average.population.chunks else average.population.n_rows
    return Effects(schema, n_rows, names, every, outcomes, by)


def _changes(
    average: Averager, training: Population, column: str, references: Mapping[str, Any]
) -> Iterator[Change]:
    schema = average.fit.schema
    levels = schema.encoder.levels.get(column)
    if levels is not None:
        base = references.get(column, levels[0])
        yield from (Change(f"{level} vs {base}", base, level) for level in levels if level != base)
        return
    values = frames.as_numbers(training.rows[column]).to_numpy()
    switch = set(values) == {0, 1} if schema.switches is None else column in schema.switches
    if training.rows[column].dtype.kind == "b":
        yield Change("True vs False", False, True)
    elif switch:
        yield Change("1 vs 0", 0, 1)
    else:
        largest = max(
            np.abs(values).max(), frames.as_numbers(average.population.rows[column]).abs().max()
        )
        # A power of two, so that adding it to a large value loses little to rounding.
        step = 2.0 ** np.round(np.log2(max(STEP * values.std(), 1e-11 * largest) or STEP))
        if _has_a_slope(average, training, column, step):
            yield Change("per unit", None, Nudge(step), step)
        else:
            low, high = schema.quartiles.get(column) or quartiles(values, training.weights)
            yield Change(f"{high:g} vs {low:g}", low, high)


def _has_a_slope(average: Averager, training: Population, column: str, step: float) -> bool:
    """False for terms such as I(age > 40), which are flat or jump."""
    if average.fit.schema.formula is None or column in average.plain:
        return True
    moves = False
    for population in {training, average.population}:
        try:
            encoded = [
                average.encoded(population.rows, {column: Nudge(k * step)}) for k in (0, 1, 16)
            ]
        except ValueError:
            # The step has left a transform's domain, or made a new level.
            return False
        short, long = (_moves(encoded[0], each) for each in encoded[1:])
        if (short > long / 8).any():
            return False
        moves |= bool(long.any())
    return moves


def _moves(before: Rows, after: Rows) -> Array:
    """The total change in each encoded column."""
    pairs = [(getattr(before, p), getattr(after, p)) for p in ("features", "offset", "slopes")]
    return np.hstack([abs(new - old).sum(axis=0) for old, new in pairs if old is not None])
