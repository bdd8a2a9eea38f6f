"""What the two generations of ArviZ call by different names."""

import arviz as az
import numpy as np

from bayes_linclass.twins.arviz_adapter import NEW_GENERATION


def sensitivity(draws, name, component):
    """Of each entry of a variable, to a power of the "prior" or the "likelihood"."""
    if NEW_GENERATION:
        return np.asarray(az.psense(draws, var_names=[name], group=component)[name])
    return np.asarray(az.psens(draws, var_names=[name], component=component))
