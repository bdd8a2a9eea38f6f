"""The public names that need NumPy, pandas and scikit-learn."""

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
