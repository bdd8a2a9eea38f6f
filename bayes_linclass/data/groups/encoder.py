"""The encoder of a formula with group terms: one for the population, and one for each term."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _limits
from bayes_linclass._checks import listing
from bayes_linclass._dialect import spelled
from bayes_linclass.data.formulas.encoder import FormulaEncoder, learn_formula, required_frame
from bayes_linclass.data.formulas.formula import INTERCEPT, Formula
from bayes_linclass.data.groups import group_labels
from bayes_linclass.data.groups.factor import GroupFactor
from bayes_linclass.data.groups.limits import require_narrow_slopes
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.lookalikes import merged
from bayes_linclass.data.tables.matrices import require_finite
from bayes_linclass.numerics.rows import Array, Rows

UNDEFINED = "The formula's transform is not defined there. Change it, or remove those rows."


@dataclass(frozen=True, eq=False)
class GroupedEncoder:
    """`effects` has an encoder for each group term, and `group_levels` a list for each factor."""

    formula: Formula
    population: FormulaEncoder
    effects: tuple[FormulaEncoder, ...]
    group_levels: list[list[Any]]

    named = True
    kind = "grouped"

    def __post_init__(self) -> None:
        """Of a record from a file only `formula` is checked, so the rest must agree with it."""
        ours, theirs = (
            [
                (each.terms, each.aliases, each.response, each.groups, each.smooths)
                for each in formulas
            ]
            for formulas in (self.formula.parts, [each.formula for each in self._encoders])
        )
        groupings = _terms_by_factor(self.formula)
        if ours != theirs or not groupings or len(groupings) != len(self.group_levels):
            raise ValueError("The group terms do not match the formula.")
        for factor in self.factors:
            _require_sound(factor)

    @property
    def columns(self) -> list[str]:
        return self.formula.feature_columns

    @property
    def names(self) -> list[str]:
        return self.population.names

    @property
    def levels(self) -> dict[str, list[Any]]:
        """Those of the raw columns that are categories in some term. A grouping is not one."""
        return {name: levels for each in self._encoders for name, levels in each.levels.items()}

    @cached_property
    def factors(self) -> tuple[GroupFactor, ...]:
        return tuple(map(self._factor, _terms_by_factor(self.formula), self.group_levels))

    @property
    def slope_names(self) -> list[str]:
        return [f"{term} | {factor.name}" for factor in self.factors for term in factor.terms]

    @property
    def _encoders(self) -> list[FormulaEncoder]:
        return [self.population, *self.effects]

    @cached_property
    def _blank_levels(self) -> set[str]:
        """An older saved model may have a level that is all invisible characters."""
        labels = (x for each in self.factors for name in each.columns for x in each.labels_of(name))
        return set(filter(group_labels.is_blank, labels))

    def labels_of(self, column: str) -> list[Any]:
        """Those of one grouping column, alone or as part of a combination."""
        return next(each for each in self.factors if column in each.columns).labels_of(column)

    def _factor(self, places: list[int], levels: list[Any]) -> GroupFactor:
        terms: list[str] = []
        sizes: list[int] = []
        intercepts: list[bool] = []
        for j in places:
            term = self.formula.groups[j]
            intercept = INTERCEPT in term.terms
            names = ["Intercept", *self.effects[j].names] if intercept else self.effects[j].names
            runs = [len(names)] if term.correlated else [1] * len(names)
            terms += names
            sizes += runs
            intercepts += [intercept and k == 0 for k in range(len(runs))]
        columns = self.formula.columns_in(self.formula.groups[places[0]].grouping)
        return GroupFactor(":".join(columns), columns, levels, terms, sizes, intercepts)

    def encode(
        self,
        data: Any,
        owner: str,
        note: bool = False,
        new_groups: bool = False,
        partition: int = 0,
    ) -> Rows:
        """With `new_groups`, every level is unseen, and labels may be absent."""
        frame = required_frame(data, self.columns, owner)
        labels = self._labels(frame, new_groups)
        rows = self.encode_terms(frame, owner, note)
        levels = np.empty((len(frame), len(self.factors)), dtype=np.int64)
        for j, each in enumerate(self.factors):
            codes = each.codes_as_new(labels, partition) if new_groups else each.codes(labels, note)
            levels[:, j] = codes
        return replace(rows, levels=levels)

    def encode_terms(self, frame: pd.DataFrame, owner: str, note: bool = False) -> Rows:
        """The features and slopes of rows that are not yet in any group."""
        rows = self.population.encode(frame, owner, note)
        return replace(rows, features=_dense(rows), slopes=self._slopes(frame, owner))

    def _labels(self, frame: pd.DataFrame, new_groups: bool) -> pd.DataFrame:
        wanted = self.formula.grouping_columns
        present = [name for name in wanted if name in frame.columns]
        for name in self.formula.grouping_only_columns:
            if name not in present and not new_groups:
                raise absent_grouping(name, frame.columns)
        labels = frames.select(frame, present if new_groups else wanted)
        labels = group_labels.blanks_as_missing(labels, present, self._blank_levels)
        if not new_groups and labels.isna().to_numpy().any():
            cure = f"Fill in or remove those rows, or {_as_new()}"
            raise group_labels.missing_labels_error(labels, present, cure)
        return labels

    def _slopes(self, frame: pd.DataFrame, owner: str) -> Array:
        names, end = self.slope_names, 0
        slopes = np.ones((len(frame), len(names)))
        for places in _terms_by_factor(self.formula):
            for encoder in (self.effects[j] for j in places):
                start = end + (INTERCEPT in encoder.formula.terms)
                end = start + len(encoder.names)
                if encoder.names:
                    slopes[:, start:end] = _dense(encoder.encode(frame, owner))
        if not np.isfinite(slopes).all():
            require_finite(Rows(slopes), names, frame.index, UNDEFINED)
        return slopes


def _dense(rows: Rows) -> Array:
    """A fit with groups holds its columns in full, however few of their entries are filled."""
    cure = "Give a factor of many levels a group term, such as (1 | g), in place of its columns."
    _limits.require(prod(rows.features.shape), _limits.CELLS, "cells in the formula's matrix", cure)
    return rows.dense()


def absent_grouping(name: str, present: Iterable[str]) -> ValueError:
    unknown = frames.unknown_column(name, present)
    return ValueError(f"{unknown} The model needs it for each row's group. Add it, or {_as_new()}")


def _as_new() -> str:
    how = spelled("new_groups=True to predict_proba", "--new-groups")
    return f"pass {how} to predict every row as if from a new group."


def learn_groups(formula: Formula, frame: pd.DataFrame, weights: Array | None) -> GroupedEncoder:
    require_narrow_slopes(formula)
    population, *effects = (learn_formula(part, frame, weights) for part in formula.parts)
    for encoder in effects:
        for factor, categories in encoder.categories.items():
            if len(categories) < 2:
                raise ValueError(
                    f"{formula.spelled_out(factor)!r} is the same in every row, so it can have no "
                    "slope. Remove it from the group term."
                )
    levels = []
    for first, *_ in _terms_by_factor(formula):
        columns = formula.columns_in(formula.groups[first].grouping)
        found = group_labels.sorted_levels(frame, columns)
        has_text = any(frame[name].dtype.kind in "OU" for name in columns)
        levels.append(merged(found) if has_text else found)
    return GroupedEncoder(formula, population, tuple(effects), levels)


def _terms_by_factor(formula: Formula) -> list[list[int]]:
    """The places of the group terms that share each grouping."""
    places: dict[frozenset[str], list[int]] = {}
    for j, term in enumerate(formula.groups):
        places.setdefault(frozenset(term.grouping), []).append(j)
    return list(places.values())


def _require_sound(factor: GroupFactor) -> None:
    name, levels, width = factor.name, factor.levels, len(factor.columns)
    if twice := [term for term, times in Counter(factor.terms).items() if times > 1]:
        raise ValueError(
            f"The formula gives {name!r} the effect {listing(twice)} more than once. Keep one. A "
            f"group term has an intercept unless it starts with 0, as in (0 + x | {name})."
        )
    if len(levels) < 2:
        raise ValueError(
            f"{name!r} has only one level, {listing(levels)}, in the rows used, so nothing shows "
            "how groups differ. Remove its group term, or add rows from other groups."
        )
    shaped = width == 1 or all(isinstance(each, tuple) and len(each) == width for each in levels)
    if not (shaped and len(factor.positions) == len(levels) and min(factor.sizes, default=0)):
        raise ValueError(f"The levels and effects of {name!r} do not match its group terms.")
