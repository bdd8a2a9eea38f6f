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

if TYPE_CHECKING:
    from bayes_linclass import basis, plot
    from bayes_linclass._public import *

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
    "GroupPrior",
    "HorseshoePrior",
    "LaplaceApproximation",
    "LeastSquaresClassifier",
    "LeaveOneOut",
    "LogisticRegression",
    "NaiveBayes",
    "Perceptron",
    "PosteriorComparison",
    "ProportionalOdds",
    "RidgePrior",
    "SeparationWarning",
    "StudentTPrior",
    "Survey",
    "Tolerances",
    "Validation",
    "__version__",
    "basis",
    "compare",
    "compare_posteriors",
    "fit",
    "laplace",
    "load",
    "manuscript_table",
    "plot",
]


def __getattr__(name: str) -> Any:
    # Loading takes seconds, and the command line must be able to answer Ctrl-C before it starts.
    if name in ("basis", "plot"):
        return importlib.import_module(f"{__name__}.{name}")
    if name in __all__:
        # All through one module, so that threads which start together wait for one another.
        return getattr(importlib.import_module(f"{__name__}._public"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
