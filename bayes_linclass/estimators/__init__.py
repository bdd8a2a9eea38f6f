"""The estimators: each checks its arguments, calls a solver and holds the frozen result."""

from bayes_linclass.estimators.bayesian_logistic import BayesianLogisticRegression
from bayes_linclass.estimators.discriminants import (
    FisherDiscriminant,
    LeastSquaresClassifier,
    Perceptron,
)
from bayes_linclass.estimators.gaussian import GaussianClassifier
from bayes_linclass.estimators.logistic import LogisticRegression
from bayes_linclass.estimators.naive_bayes import NaiveBayes
