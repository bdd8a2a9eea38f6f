"""How far a posterior is from a reference, and in which band that puts it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linclass.checks.reference import Reference
from bayes_linclass.checks.tolerances import BANDS, GOOD, POOR, Band, Errors, Tolerances, worse
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.rows import Array, Rows

CHEAP_DRAWS = 32_000


@dataclass(frozen=True, eq=False)
class Agreement:
    """`expected` holds the reference's (K, n) probabilities; `usable` marks the rows that count.

    If the reference is by the fit's own method, `second` names another that found the fit good.
    """

    fit: BayesianFit
    reference: Reference
    rows: Rows
    tolerances: Tolerances
    means: Errors
    sds: Errors
    predicted: Array
    expected: Array
    expected_mcse: Array
    usable: Array
    second: str | None = None

    @property
    def is_of_itself(self) -> bool:
        return self.fit.method_title.endswith(self.reference.name)

    @property
    def lacks_a_second(self) -> bool:
        """A second run shares the method's faults, so it can condemn a fit but not clear it."""
        return self.is_of_itself and self.second is None

    def errors_of(self, predicted: Array) -> Errors:
        reported = self.fit.schema.reported_classes
        error, mcse = (predicted - self.expected)[reported], self.expected_mcse[reported]
        return Errors(error * self.usable, mcse * self.usable)

    @cached_property
    def without_shortcut(self) -> Any:
        return self.fit.without_shortcut(self.rows)

    @property
    def probabilities(self) -> Errors:
        return self.errors_of(self.predicted)

    @property
    def mean_band(self) -> Band:
        return self.means.within(self.tolerances.mean)

    @property
    def sd_band(self) -> Band:
        good, fair = ((low - 1, high - 1) for low, high in self.tolerances.sd)
        return self.sds.between(good, fair)

    @property
    def coefficient_band(self) -> Band:
        return worse(self.mean_band, self.sd_band)

    @property
    def prediction_band(self) -> Band:
        if not self.usable.any():
            return Band(GOOD, POOR)
        return self.probabilities.within(self.tolerances.probability)

    @property
    def band(self) -> Band:
        return worse(self.coefficient_band, self.prediction_band)

    @property
    def settled(self) -> bool:
        """More draws could not change the verdict. Its lesser half is pursued while cheap."""
        halves, reference = (self.coefficient_band, self.prediction_band), self.reference
        if reference.run is None and len(reference.weights) < CHEAP_DRAWS:
            clear = all(half.settled for half in halves)
        else:
            clear = self.band.settled and Band(GOOD, POOR) not in halves
        return clear and not reference.problems

    def verdict_on(self, band: Band) -> str:
        """A band must be shown. A close call gets the worse one once drawing more has failed."""
        open_question = band == Band(GOOD, POOR) or (self.reference.fixed and not band.settled)
        open_question |= self.lacks_a_second and band.best == GOOD
        return "inconclusive" if self.reference.problems or open_question else BANDS[band.worst]

    def of_another(self, fit: BayesianFit) -> "Agreement":
        """Another posterior of the same model, against the same draws."""
        means, sds = _moment_errors(fit, self.reference)
        predicted = np.exp(fit.log_predictive(self.rows))
        return replace(self, fit=fit, means=means, sds=sds, predicted=predicted)


def first_settled(
    fit: BayesianFit,
    references: Iterable[Reference],
    rows: Rows,
    tolerances: Tolerances,
    good_or_not: bool = False,
) -> Agreement:
    """Against ever more draws. With `good_or_not`, fair need not be told from poor."""
    predicted = np.exp(fit.log_predictive(rows))
    for reference in references:
        reference = replace(reference, by_quantiles=fit.by_quantiles)
        errors, expected = _moment_errors(fit, reference), reference.predictive(fit, rows)
        agreement = Agreement(fit, reference, rows, tolerances, *errors, predicted, *expected)
        refuted = agreement.band.best != GOOD and not reference.problems
        if agreement.settled or (good_or_not and refuted):
            break
    return agreement


def _moment_errors(fit: BayesianFit, reference: Reference) -> tuple[Errors, Errors]:
    own_mean, own_sd = fit.marginals(())
    mean, mean_mcse, sd, sd_mcse = reference.moments
    # Chains that never moved have no spread; their diagnostics say so.
    with np.errstate(all="ignore"):
        error, ratio, noise = (own_mean - mean) / sd, own_sd / sd, sd_mcse / sd
        means = Errors(error, np.hypot(mean_mcse / sd, error * noise))
        return means, Errors(ratio - 1, ratio * noise)
