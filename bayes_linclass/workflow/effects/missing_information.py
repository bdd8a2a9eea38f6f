"""What a table of estimates says of imputed values."""

import numpy as np
import pandas as pd

from bayes_linclass.data.columns.curved_terms import slopes_for_readers
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.fits.curves import contrast_figures, with_contrasts
from bayes_linclass.studies.fit import StudyFit
from bayes_linclass.studies.pooling import Moments

BESIDE = ("missing_information", "complete_mean", "complete_sd")


class _AsAFit:
    """All that the figures of a contrast ask of one."""

    by_quantiles = False

    def __init__(self, fit: StudyFit, moments: Moments) -> None:
        self.schema, self.law_of_coefficients = fit.schema, moments.law


def beside_the_estimates(table: pd.DataFrame, fit: BayesianFit, for_readers: bool) -> pd.DataFrame:
    """`table` has a row for each plain coefficient, or `for_readers` contrasts for curved terms."""
    if not isinstance(fit, StudyFit) or fit.pooling is None:
        return table

    def figures(moments: Moments) -> pd.DataFrame:
        every = np.column_stack([moments.mean, np.sqrt(moments.covariance.diagonal())])
        plain = pd.DataFrame(every[fit.model.plain_places], columns=["mean", "sd"])
        if not (for_readers and slopes_for_readers(fit.schema).curves):
            return plain
        return with_contrasts(plain, contrast_figures(_AsAFit(fit, moments), 0.95), fit.schema)

    between = figures(fit.pooling.between)["sd"].to_numpy()
    columns = [np.minimum(between / np.maximum(table["sd"].to_numpy(), 1e-300), 1.0) ** 2]
    if fit.pooling.complete_rows is not None:
        columns += list(figures(fit.pooling.complete_rows)[["mean", "sd"]].to_numpy().T)
    return table.assign(**dict(zip(BESIDE, columns, strict=False)))
