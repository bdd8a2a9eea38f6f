"""Bayesian linear classification: a posterior in milliseconds, and whether to trust it.

The public interface is what this module lists, with `plot` and `basis`. Other modules are internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from bayes_linclass._version import __version__
from bayes_linclass._warnings import (
    AliasingWarning,
    ApproximationWarning,
    ConvergenceWarning,
    DataWarning,
    SeparationWarning,
)
from bayes_linclass.models.bayesian_logistic import BayesianLogisticRegression
from bayes_linclass.models.density import LaplaceApproximation, laplace
from bayes_linclass.models.fisher import FisherDiscriminant
from bayes_linclass.models.functions import compare, fit, load
from bayes_linclass.models.gaussian import GaussianClassifier
from bayes_linclass.models.least_squares import LeastSquaresClassifier
from bayes_linclass.models.logistic import LogisticRegression
from bayes_linclass.models.naive_bayes import NaiveBayes
from bayes_linclass.models.perceptron import Perceptron
from bayes_linclass.models.priors import GaussianPrior
from bayes_linclass.validation.calibration import Calibration
from bayes_linclass.validation.loo import LeaveOneOut
from bayes_linclass.validation.result import Validation
from bayes_linclass.validation.tolerances import Tolerances

if TYPE_CHECKING:
    from bayes_linclass import basis, plot

__all__ = [
    "AliasingWarning",
    "ApproximationWarning",
    "BayesianLogisticRegression",
    "Calibration",
    "ConvergenceWarning",
    "DataWarning",
    "FisherDiscriminant",
    "GaussianClassifier",
    "GaussianPrior",
    "LaplaceApproximation",
    "LeastSquaresClassifier",
    "LeaveOneOut",
    "LogisticRegression",
    "NaiveBayes",
    "Perceptron",
    "SeparationWarning",
    "Tolerances",
    "Validation",
    "__version__",
    "basis",
    "compare",
    "fit",
    "laplace",
    "load",
    "plot",
]


def __getattr__(name: str) -> Any:
    if name in ("basis", "plot"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
