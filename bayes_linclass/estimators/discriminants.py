"""Classifiers that are their linear functions and no more (Bishop 4.1): no probabilities."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from bayes_linclass import _checks
from bayes_linclass._checks import Seed
from bayes_linclass.data.design import Design
from bayes_linclass.discriminants.fisher import FisherFit, fit_fisher
from bayes_linclass.discriminants.least_squares import LeastSquaresFit, fit_least_squares
from bayes_linclass.discriminants.perceptron import PerceptronFit, fit_perceptron
from bayes_linclass.estimators.base import Classifier, of_fit
from bayes_linclass.fits.base import kept
from bayes_linclass.numerics.rows import Array


class LeastSquaresClassifier(Classifier[LeastSquaresFit]):
    """Linear regression on 1-of-K targets. Dependent columns share their weight.

    Parameters
    ----------
    event : which of two classes the coefficients speak of; by default the second.
    """

    def __init__(self, *, event: Any = None) -> None:
        self.event = event

    rank_: int = of_fit("rank", "The rank of the design, intercept included.")

    def outputs(self, X: Any) -> Array:
        """(n, K) fitted targets. They sum to one, but are no probabilities and may leave [0, 1]."""
        return self._scores(X).T

    def _solve(self, design: Design) -> LeastSquaresFit:
        return fit_least_squares(design)


class FisherDiscriminant(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Classifier[FisherFit]):
    """The projection that best separates the class means, relative to the spread within classes.

    With more than two classes it predicts by Gaussians of one covariance on the projection.

    Parameters
    ----------
    threshold : for two classes: "gaussian", where the projections' fitted Gaussians cross;
        "midpoint" of the projected means; or a number on the scale of `transform`.
    n_components : how many directions to keep; by default all, at most K - 1.
    event : which of two classes the coefficients speak of; by default the second.
    """

    def __init__(
        self,
        threshold: str | float = "gaussian",
        *,
        n_components: int | None = None,
        event: Any = None,
    ) -> None:
        self.threshold = threshold
        self.n_components = n_components
        self.event = event

    @property
    def directions_(self) -> Array:
        """Unit vectors, a row for each, best first. The last class projects above the first."""
        return self._fit.directions

    @property
    def direction_(self) -> Array:
        """The first of them."""
        return self.directions_[0]

    criterion_: float = of_fit(
        "criterion", "J: equation 4.26 for two classes, and the trace of 4.50 for more."
    )

    @property
    def threshold_(self) -> float:
        """The projection above which the second of two classes is predicted."""
        if self._fit.threshold is None:
            raise AttributeError("There is a threshold only between two classes.")
        return self._fit.threshold

    def transform(self, X: Any) -> Array:
        """The rows' projections, `X @ directions_.T`."""
        directions = self.directions_
        return self._rows(X).collect(lambda block: (block.features @ directions.T).T).T

    @property
    def _n_features_out(self) -> int:
        return len(self.directions_)

    def _check_parameters(self) -> None:
        if not (isinstance(self.threshold, Real) and np.isfinite(float(self.threshold))):
            _checks.choice(
                "threshold, unless it is a number,", self.threshold, ("gaussian", "midpoint")
            )
        if self.n_components is not None:
            _checks.count("n_components", self.n_components)

    def _solve(self, design: Design) -> FisherFit:
        return fit_fisher(design, self.threshold, self.n_components)


class Perceptron(Classifier[PerceptronFit]):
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
        return not self._fit.training_errors

    mistakes_: Array = of_fit(
        "mistakes", "The number of mistakes, and so of updates, in each epoch."
    )
    n_iter_: int = of_fit("mistakes.size", "Epochs taken.")

    @property
    def path_(self) -> Array:
        """The raw coefficients at the start and after each mistake, in the order of `summary()`."""
        path = self._fit.reported(kept(self._fit.path))
        return path.reshape(len(path), -1)

    def _check_parameters(self) -> None:
        _checks.positive("learning_rate", self.learning_rate)
        _checks.count("max_iter", self.max_iter)

    def _solve(self, design: Design) -> PerceptronFit:
        seed = _checks.seed_of_a_fit(self.random_state)
        order = self.standardize, seed if self.shuffle else None
        return fit_perceptron(design, self.learning_rate, self.max_iter, *order, self.keep_path)
