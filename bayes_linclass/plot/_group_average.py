"""Probabilities along a curve, averaged over the groups of some rows, draw by draw."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.data.groups import group_labels
from bayes_linclass.data.new_rows import scenario_rows
from bayes_linclass.data.tables import frames
from bayes_linclass.numerics.draws import number_of
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.plot._scenarios import Scenarios
from bayes_linclass.regression.fit import RegressionFit

# Of more groups than this, a line is drawn for a sample, and corrected at a few points by all.
SAMPLED_GROUPS, CORRECTED_POINTS = 100, 9
# Groups times draws at each such point. Past it, "all" are an evenly spread sample too.
EFFORT = 10**7


class GroupAverage:
    """Each of the `observed` rows keeps its level of the `averaged` groupings, and counts once."""

    def __init__(self, fit: RegressionFit, observed: Any, averaged: Collection[Any]) -> None:
        self.fit, draws = fit, fit.representatives()
        self.chances, self.n_draws = fit.probabilities_at(draws), number_of(draws)
        self.is_averaged = np.array([factor in averaged for factor in fit.schema.groups])
        columns = list(dict.fromkeys(name for factor in averaged for name in factor.columns))
        labels = group_labels.blanks_as_missing(frames.select(observed, columns), columns).dropna()
        if labels.empty:
            raise ValueError("X has no row in which all of the model's columns are present.")
        codes = pd.DataFrame({j: each.codes(labels, True) for j, each in enumerate(averaged)})
        counts = codes.value_counts(sort=False).sort_index()
        self.levels = counts.index.to_frame().to_numpy()
        self.shares = counts.to_numpy() / len(codes)

    def table(self, frame: Any, scenarios: Scenarios, level: float) -> pd.DataFrame:
        """The columns of `predict_table`, for the rows of all of the scenarios' curves."""
        schema, tails, size = self.fit.schema, _checks.tails(level), len(scenarios.values)
        levels = np.zeros((len(frame), len(schema.groups)), np.int64)
        for j in np.flatnonzero(~self.is_averaged):
            levels[:, j] = schema.groups[j].codes(frame)
        rows = replace(scenario_rows(schema.encoder, frame), levels=levels)
        curves = (rows.take(slice(first, first + size)) for first in range(0, len(frame), size))
        draws = (self._draws(each, scenarios.discrete) for each in curves)
        figures = np.dstack([[each.mean(axis=1), *np.quantile(each, tails, 1)] for each in draws])
        names = [f"{end}_{name}" for end in ("p", "lower", "upper") for name in schema.class_names]
        return pd.DataFrame(figures.reshape(len(names), -1).T, columns=names)

    def _draws(self, rows: Rows, discrete: bool) -> Array:
        """(K, S, points), for a row at each point of one curve."""
        points, every = np.arange(rows.n_rows), (np.arange(len(self.shares)), self.shares)
        if len(self.shares) <= SAMPLED_GROUPS:
            return self._means(rows, points, *every)
        order = self._by_probability(rows)
        most = max(EFFORT // self.n_draws, SAMPLED_GROUPS)
        every = every if len(order) <= most else self._sample(order, most)
        if discrete or len(points) <= CORRECTED_POINTS:
            return self._means(rows, points, *every)
        few = np.linspace(0, points[-1], CORRECTED_POINTS).round().astype(int)
        sampled = self._means(rows, points, *self._sample(order, SAMPLED_GROUPS))
        errors = np.log(self._means(rows, few, *every) / sampled[..., few])
        between = np.array([np.interp(points, few, each) for each in np.eye(len(few))])
        corrected = sampled * np.exp(errors @ between)
        return corrected / corrected.sum(axis=0)

    def _in_groups(self, rows: Rows, point: int, groups: Array) -> Rows:
        copies = rows.take(np.full(len(groups), point))
        assert copies.levels is not None
        copies.levels[:, self.is_averaged] = self.levels[groups]
        return copies

    def _means(self, rows: Rows, points: Array, groups: Array, shares: Array) -> Array:
        def mean(point: int) -> Array:
            copies = replace(self._in_groups(rows, point, groups), weights=shares)
            width = self.n_draws * self.fit.width
            return copies.sum(lambda block: (self.chances(block) @ block.weights,), width)[0]

        return np.maximum(np.stack(list(map(mean, points)), axis=-1), 1e-150)

    def _by_probability(self, rows: Rows) -> Array:
        """The groups from least to likeliest at the curve's middle, for a sample to span them."""
        copies = self._in_groups(rows, rows.n_rows // 2, np.arange(len(self.shares)))
        return np.argsort(self.fit.log_predictive(copies, "plugin")[-1], kind="stable")

    def _sample(self, order: Array, size: int) -> tuple[Array, Array]:
        """The group in the middle of each of `size` stretches that have equal shares."""
        places = np.searchsorted(np.cumsum(self.shares[order]), (np.arange(size) + 0.5) / size)
        chosen, counts = np.unique(order[places], return_counts=True)
        return chosen, counts / size
