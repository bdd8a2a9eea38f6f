"""The table of a model's smooths."""

import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.fits.curves import FIGURES
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.fit import regression_of


def smooth_table(given: BayesianFit, level: float) -> pd.DataFrame:
    fit, schema = regression_of(given), given.schema
    if fit is None or fit.smoothness is None:
        raise ValueError(
            "smooth_summary() needs a model with smooths. Fit one by a formula such as 'y ~ s(x)'."
        )
    values = fit.leading(_checks.tails(level))[1][:, sd_places(fit)]
    return pd.DataFrame(values.T, schema.smooth_names, FIGURES).assign(
        edf=fit.smoothness.edf,
        k=[len(basis.knots) for basis in schema.smooths],
        k_too_small=fit.smoothness.misfit > 0,
    )


def sd_places(fit: BayesianFit) -> slice:
    """Of the smooths' sds, among the leading parameters."""
    end = fit.n_coefficients + fit.n_variation
    return slice(end - len(fit.schema.smooths), end)


def degrees_in_words(names: list[str], degrees: Array) -> str:
    each = ", ".join(f"{name} {edf:.1f}" for name, edf in zip(names, degrees, strict=True))
    return f"Effective degrees of freedom, of which a straight line has 1: {each}."
