"""The perceptron (Bishop 4.1.7)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linclass import _checks
from bayes_linclass._checks import Seed
from bayes_linclass._warnings import ConvergenceWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.discriminants.perceptron import fit_perceptron, scrambled_order
from bayes_linclass.estimators.linear import Discriminant, Discriminants, kept
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.report.cards import Card


@dataclass(frozen=True, eq=False)
class PerceptronRecord(Discriminants):
    mistakes: Array
    training_errors: float
    path: Array | None

    @property
    def outcome(self) -> str:
        epochs = _checks.counted(len(self.mistakes), "epoch")
        if not self.training_errors:
            mistakes = _checks.counted(self.mistakes.sum(), "mistake")
            return f"It converged in {epochs}, after {mistakes}."
        errors = _checks.counted(self.training_errors, "row")
        return (
            f"The perceptron did not converge in {epochs}: the classes may not be separable. It "
            f"keeps its best weights, which misclassify {errors}. "
            "Raise max_iter, or use BayesianLogisticRegression."
        )


class Perceptron(Discriminant):
    """Rosenblatt's perceptron. If it cannot separate the classes, it warns and keeps its best.

    Parameters
    ----------
    learning_rate : the step. From zero weights it only scales them.
    max_iter : the most passes over the rows.
    fit_intercept : whether the model has one.
    standardize : whether to work on centred and scaled columns, so that units do not matter.
    shuffle : whether to take the rows in a scrambled order. With neither this nor `standardize`,
        it is the book's algorithm to the letter.
    keep_path : whether to keep `path_`.
    event : which of two classes the coefficients speak of; by default the second.
    random_state : fixes the scrambled order.
    """

    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        max_iter: int = 1000,
        fit_intercept: bool = True,
        standardize: bool = True,
        shuffle: bool = True,
        keep_path: bool = False,
        event: Any = None,
        random_state: Seed = 0,
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.shuffle = shuffle
        self.keep_path = keep_path
        self.event = event
        self.random_state = random_state

    @property
    def converged_(self) -> bool:
        """Whether every training row is classified correctly."""
        return not self._fitted.training_errors

    @property
    def mistakes_(self) -> Array:
        """The number of mistakes, and so of updates, in each epoch."""
        return self._fitted.mistakes

    @property
    def n_iter_(self) -> int:
        """Epochs taken."""
        return len(self.mistakes_)

    @property
    def path_(self) -> Array:
        """The raw coefficients at the start and after each mistake, in the order of `summary()`."""
        path = self._fitted.reported(kept(self._fitted.path))
        return path.reshape(len(path), -1)

    def _check_parameters(self) -> None:
        _checks.positive("learning_rate", self.learning_rate)
        _checks.count("max_iter", self.max_iter)

    def _solve(self, design: Design) -> PerceptronRecord:
        rows, usual = design.rows.in_memory("The perceptron"), design.standardiser
        unchanged = Standardiser(
            np.zeros_like(usual.centre), np.ones_like(usual.scale), usual.intercept
        )
        standardiser, seed = (
            usual if self.standardize else unchanged,
            _checks.seed_from(self.random_state),
        )
        order = scrambled_order(rows, usual, seed) if self.shuffle else np.arange(rows.n_rows)
        n_classes, rate = len(design.schema.classes), self.learning_rate
        fit = fit_perceptron(rows, standardiser, n_classes, order, self.max_iter, self.keep_path)
        path = None if fit.path is None else rate * fit.path
        record = PerceptronRecord(
            design.schema, standardiser, rate * fit.weights, fit.mistakes, fit.training_errors, path
        )
        if not fit.converged:
            warn(record.outcome, ConvergenceWarning)
        return record

    def _card(self) -> Card:
        band = None if self.converged_ else "poor"
        return Card("Perceptron", self._data_lines(), self.summary(), [self._fitted.outcome], band)
