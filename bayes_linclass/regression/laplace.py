"""The Laplace posterior of a linear model (Bishop 4.5.1) and its evidence."""

from dataclasses import dataclass

import numpy as np

from bayes_linclass.regression.newton import Ascent, find_mode
from bayes_linclass.regression.objective import Objective
from bayes_linclass.regression.posterior import Posterior, from_precision


@dataclass(frozen=True, eq=False)
class LaplaceFit:
    posterior: Posterior
    log_evidence: float
    ascent: Ascent


def fit_laplace(objective: Objective, max_iter: int) -> LaplaceFit:
    ascent = find_mode(objective, max_iter)
    if ascent.cholesky is None:
        raise ValueError(
            "The posterior precision is singular to working accuracy: the prior is too wide for "
            "columns this dependent, or does not suit their units. Use the default prior or a "
            "narrower one, or centre and scale the columns."
        )
    log_volume = (
        len(ascent.point) / 2 * np.log(2 * np.pi) - np.log(ascent.cholesky.diagonal()).sum()
    )
    return LaplaceFit(
        from_precision(objective.standardiser, ascent.point, ascent.cholesky),
        float(ascent.value + objective.prior.log_normaliser + log_volume),
        ascent,
    )
