"""Each kind of model's scores, at its point estimate, as sums of expressions in its raw columns."""

from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from bayes_linclass import _limits
from bayes_linclass.data.groups.encoder import GroupedEncoder
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.generative.fit import GenerativeFit
from bayes_linclass.generative.gaussian import GaussianFit
from bayes_linclass.generative.naive_bayes import NaiveBayesFit
from bayes_linclass.numerics.logs import log_normalise
from bayes_linclass.numerics.rows import Array, RowSource
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.workflow.equation.columns import Expressions, columns_of, is_level
from bayes_linclass.workflow.equation.sums import ONE, Sum, added, multiplied


class LevelEffects(NamedTuple):
    """What each level of a grouping adds to one score, for each unit of a `column`."""

    columns: list[str]
    effects: dict[Any, float]
    column: Sum


class Score(NamedTuple):
    fixed: Sum
    by_level: list[LevelEffects]


class Writer:
    """`names` are the raw columns' variables. `functions` collects those of NumPy that are used."""

    def __init__(self, fit: BayesianFit, names: dict[str, str]) -> None:
        self.fit, self.schema, self.names, self.functions = fit, fit.schema, names, set[str]()

    def scores(self) -> list[Score]:
        """For each class after the baseline, against it; or the one that ordered classes share."""
        _require_short(len(self.schema.encoder.names) * self.schema.n_sets)
        if isinstance(self.fit, RegressionFit):
            return self._of_regression(self.fit)
        every = (
            self._of_naive_bayes(self.fit)
            if isinstance(self.fit, NaiveBayesFit)
            else self._of_gaussians()
        )
        baseline, *others = (every[k] for k in self.schema.contrast_order)
        return [Score(added([each, baseline], [1, -1]), []) for each in others]

    def _columns(self, encoder: Any) -> tuple[list[Sum], Sum]:
        if encoder is None:
            return [{(name,): 1.0} for name in self.names.values()], {}
        return columns_of(Expressions(encoder, self.names, self.functions))

    def _of_regression(self, fit: RegressionFit) -> list[Score]:
        schema, (columns, offset) = self.schema, self._columns(self.schema.by_formula)
        by_set = fit.coefficients.mean[len(schema.cutpoint_names) :].reshape(schema.n_sets, -1)
        columns = [ONE] * (by_set.shape[1] - len(columns)) + columns
        fixed = [added([*columns, offset], [*own, 1]) for own in by_set]
        return [Score(own, self._of_groups(fit, k)) for k, own in enumerate(fixed)]

    def _of_groups(self, fit: RegressionFit, k: int) -> list[LevelEffects]:
        encoder, found = self.schema.encoder, list[LevelEffects]()
        if not isinstance(encoder, GroupedEncoder):
            return found
        columns = {"Intercept": ONE}
        for each in encoder.effects:
            columns |= zip(each.names, self._columns(each)[0], strict=True)
        for f, group in enumerate(encoder.factors):
            means = fit.level_effects(f, ())[0].reshape(len(group.levels), self.schema.n_sets, -1)
            for term, own in zip(group.terms, means[:, k].T.tolist(), strict=True):
                effects = dict(zip(group.levels, own, strict=True))
                found.append(LevelEffects(group.columns, effects, columns[term]))
        return found

    def _of_gaussians(self) -> list[Sum]:
        """Less any part that all classes share."""
        fit, (columns, _) = self.fit, self._columns(self.schema.by_formula)
        assert isinstance(fit, GaussianFit)
        if fit.moments.form == "shared":
            linear = fit.discriminants
            return [
                added([ONE, *columns], own) for own in linear.standardiser.to_raw(linear.weights)
            ]
        means, spreads = (each[0] for each in fit.density_estimate().values())
        pairs = list(combinations_with_replacement(range(len(columns)), 2))
        pairs = [(i, j) for i, j in pairs if i == j or fit.moments.form != "diagonal"]
        _require_short(len(pairs) * len(means))
        products, found = [multiplied(columns[i], columns[j]) for i, j in pairs], []
        for mean, spread, share in zip(means, spreads, fit.class_probabilities, strict=True):
            precision = np.linalg.inv(np.diag(spread) if spread.ndim == 1 else spread)
            constant = (
                np.log(share) + (np.linalg.slogdet(precision)[1] - mean @ precision @ mean) / 2
            )
            squares = [-precision[i, j] / (1 + (i == j)) for i, j in pairs]
            found.append(added([ONE, *columns, *products], [constant, *precision @ mean, *squares]))
        return found

    def _of_naive_bayes(self, fit: NaiveBayesFit) -> list[Sum]:
        levels = self.schema.encoder.levels.items()
        states: list[Sum] = [
            {(is_level(self.names[name], v),): 1.0} for name, own in levels for v in own
        ]
        logs = np.log(np.column_stack([fit.class_probabilities, fit.table]))
        return [added([ONE, *states], own) for own in logs]


def plug_in(fit: BayesianFit, rows: RowSource) -> Array:
    """The (K, n) probabilities that the scores give."""
    if isinstance(fit, RegressionFit):
        return np.exp(fit.log_predictive(rows, "plugin"))
    assert isinstance(fit, GenerativeFit)
    density, shares = fit.density_at(fit.density_estimate()), np.log(fit.class_probabilities)
    return np.exp(log_normalise(rows.collect(lambda block: density(block)[:, 0]) + shares[:, None]))


def _require_short(n_terms: int) -> None:
    _limits.require(n_terms, _limits.COEFFICIENTS, "terms to write out", "Use summary() or save().")
