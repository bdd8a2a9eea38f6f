"""The public names that need NumPy, pandas and scikit-learn."""

from bayes_linclass.checks.tolerances import Tolerances
from bayes_linclass.estimators.bayesian_logistic import BayesianLogisticRegression
from bayes_linclass.estimators.density import LaplaceApproximation, laplace
from bayes_linclass.estimators.discriminants import (
    FisherDiscriminant,
    LeastSquaresClassifier,
    Perceptron,
)
from bayes_linclass.estimators.functions import compare, fit, load
from bayes_linclass.estimators.gaussian import GaussianClassifier
from bayes_linclass.estimators.logistic import LogisticRegression
from bayes_linclass.estimators.naive_bayes import NaiveBayes
from bayes_linclass.regression.priors.stated import GaussianPrior
from bayes_linclass.workflow.calibration import Calibration
from bayes_linclass.workflow.loo import LeaveOneOut
from bayes_linclass.workflow.validation import Validation

__all__ = [
    "BayesianLogisticRegression",
    "Calibration",
    "FisherDiscriminant",
    "GaussianClassifier",
    "GaussianPrior",
    "LaplaceApproximation",
    "LeastSquaresClassifier",
    "LeaveOneOut",
    "LogisticRegression",
    "NaiveBayes",
    "Perceptron",
    "Tolerances",
    "Validation",
    "compare",
    "fit",
    "laplace",
    "load",
]
