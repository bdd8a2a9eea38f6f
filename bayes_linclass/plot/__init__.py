"""Figures. Each draws on `ax`, or on new axes, and returns them.

Series differ in marker or dash as well as in colour, so they read in greyscale too. Several models
share one pair of axes and one legend if they are given as `{name: model}`, or in successive calls
with the same `ax`.
"""

from bayes_linclass.plot._checks import comparison, error_against_time, probabilities
from bayes_linclass.plot._convergence import convergence
from bayes_linclass.plot._curves import probability_curve
from bayes_linclass.plot._decisions import decision_curve
from bayes_linclass.plot._densities import class_densities, fisher_projection, laplace
from bayes_linclass.plot._forest import coefficients
from bayes_linclass.plot._groups import group_effects
from bayes_linclass.plot._marginals import marginals, pairs
from bayes_linclass.plot._performance import calibration, roc
from bayes_linclass.plot._plane import decision_regions, discriminant_geometry
from bayes_linclass.plot._term_curves import curves

__all__ = [
    "calibration",
    "class_densities",
    "coefficients",
    "comparison",
    "convergence",
    "curves",
    "decision_curve",
    "decision_regions",
    "discriminant_geometry",
    "error_against_time",
    "fisher_projection",
    "group_effects",
    "laplace",
    "marginals",
    "pairs",
    "probabilities",
    "probability_curve",
    "roc",
]
