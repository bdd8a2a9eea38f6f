"""The public names that need NumPy, pandas and scikit-learn."""

from bayes_linclass.checks.tolerances import Tolerances
from bayes_linclass.data.survey import Survey
from bayes_linclass.estimators import *
from bayes_linclass.estimators.density import LaplaceApproximation, laplace
from bayes_linclass.estimators.functions import compare, fit, load
from bayes_linclass.estimators.manuscript import manuscript_table
from bayes_linclass.estimators.posteriors import compare_posteriors
from bayes_linclass.regression.priors.gaussian import GaussianPrior
from bayes_linclass.regression.priors.groups import GroupPrior
from bayes_linclass.regression.priors.shrinkage import HorseshoePrior, RidgePrior, StudentTPrior
from bayes_linclass.workflow.assumptions.proportional_odds import ProportionalOdds
from bayes_linclass.workflow.prediction.calibration import Calibration
from bayes_linclass.workflow.prediction.loo import LeaveOneOut
from bayes_linclass.workflow.validation.comparison import PosteriorComparison
from bayes_linclass.workflow.validation.verdict import Validation
