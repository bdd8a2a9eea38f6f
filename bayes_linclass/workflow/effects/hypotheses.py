"""The posterior probability of an inequality between parameters."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.draws import with_quantiles
from bayes_linclass.numerics.laws import Combinations
from bayes_linclass.workflow.effects.linear_text import inequalities
from bayes_linclass.workflow.effects.wide_averaging import DRAWS, is_wide_matrix


def hypothesis_table(fit: BayesianFit, given: str | Sequence[str], level: float) -> pd.DataFrame:
    texts, tails = _texts(given), _checks.tails(level)
    (sums, above), rows = inequalities(texts, fit.names), []
    ratios, has_ratios = {}, not fit.generative and fit.gives_odds_ratios
    for text, factors, constant, is_above in zip(
        texts, sums.factors, sums.constants, above, strict=True
    ):
        # One at a time, so that a sum which needs draws does not make the others inexact.
        used = np.flatnonzero(factors)
        law = fit.law(Combinations(sums.places[used], factors[None, used], constant))
        figures = with_quantiles(law.marginals, tails, fit.by_quantiles)[:, 0]
        chance = law.above_zero()[0]
        rows.append((*figures, chance if is_above else 1 - chance))
        if has_ratios and (sums.places[used] < fit.n_coefficients).all():
            logs = law.marginals((0.5, *tails))[2:, 0] - constant
            # "0 < x" is about the odds ratio of x too.
            logs = -logs[[0, 2, 1]] if (factors[used] < 0).all() else logs
            with np.errstate(over="ignore"):
                ratios[text] = np.exp(logs).tolist()
    columns = ["mean", "sd", "lower", "upper", "probability"]
    table = pd.DataFrame(rows, pd.Index(texts, name="hypothesis"), columns)
    table.attrs |= {"level": level, "odds_ratios": ratios}
    return fit.schema.captioned(table)


def hypothesis_draws(fit: BayesianFit, given: str | Sequence[str]) -> pd.DataFrame:
    """From the draws that effects are averaged over."""
    sums = inequalities(texts := _texts(given), fit.names)[0]
    parts = fit.in_parts(DRAWS) if is_wide_matrix(fit) else [fit.representatives()]
    values = np.vstack([sums.of(fit.flatten(draws)) for draws in parts])
    return fit.schema.captioned(pd.DataFrame(values, columns=texts).rename_axis("draw"))


def _texts(given: str | Sequence[str]) -> list[str]:
    texts = list(given) if isinstance(given, list | tuple) else [given]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise TypeError(
            f"A hypothesis is a text such as 'x > 0', or a list of them, not {given!r}."
        )
    return list(map(str, texts))
