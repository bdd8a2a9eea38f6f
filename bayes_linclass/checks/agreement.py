"""How far a posterior is from a reference, and in which band that puts it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_linclass.checks.candidates import Candidate, Parameters, Sampled
from bayes_linclass.checks.reference import Reference
from bayes_linclass.checks.tolerances import BANDS, GOOD, POOR, Band, Errors, Tolerances, worse
from bayes_linclass.numerics.rows import Array, Rows

CHEAP_DRAWS = 32_000


class Predictions(NamedTuple):
    """(K, n) probabilities, and the reference's `expected` ones. Only `usable` rows count."""

    rows: Rows
    classes: list[int]
    predicted: Array
    own_noise: Array | float
    expected: Array
    expected_mcse: Array
    usable: Array

    def errors_of(self, predicted: Array) -> Errors:
        own_noise = np.broadcast_to(self.own_noise, predicted.shape)
        figures = predicted - self.expected, self.expected_mcse, own_noise
        return Errors(*(each[self.classes] * self.usable for each in figures))

    @property
    def errors(self) -> Errors:
        return self.errors_of(self.predicted)


@dataclass(frozen=True, eq=False)
class Agreement:
    """A PyMC model of the user's has no `predictions`.

    If the reference is by the fit's own method, `second` names another that found the fit good.
    Of a reference that the user gave, `doubt` says why it cannot stand for the posterior, and
    `caveat` why it had to be taken on trust.
    """

    candidate: Candidate
    reference: Reference
    tolerances: Tolerances
    means: Errors
    sds: Errors
    predictions: Predictions | None
    second: str | None = None
    doubt: str | None = None
    caveat: str | None = None

    @property
    def parameters(self) -> Parameters:
        return self.candidate.parameters

    @property
    def is_of_draws(self) -> bool:
        return isinstance(self.candidate, Sampled)

    @property
    def is_of_itself(self) -> bool:
        return not self.is_of_draws and self.candidate.title.endswith(self.reference.name)

    @property
    def lacks_a_second(self) -> bool:
        """A second run shares the method's faults, so it can condemn a fit but not clear it."""
        return self.is_of_itself and self.second is None

    @property
    def is_sound(self) -> bool:
        """Whether the reference can stand for the posterior."""
        return not (self.reference.problems or self.doubt)

    @cached_property
    def without_shortcut(self) -> Any:
        return self.predictions and self.candidate.without_shortcut(self.predictions.rows)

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
        if self.predictions is None:
            return Band(GOOD, GOOD)
        if not self.predictions.usable.any():
            return Band(GOOD, POOR)
        return self.predictions.errors.within(self.tolerances.probability)

    @property
    def band(self) -> Band:
        return worse(self.coefficient_band, self.prediction_band)

    @property
    def as_it_stands(self) -> "Agreement":
        """With no allowance for the noise of the candidate's own draws."""
        means, sds = (each._replace(own_noise=0.0) for each in (self.means, self.sds))
        predictions = self.predictions and self.predictions._replace(own_noise=0.0)
        return replace(self, means=means, sds=sds, predictions=predictions)

    @property
    def settled(self) -> bool:
        """More draws could not change the verdict. Its lesser half is pursued while cheap."""
        own, reference = self if self.band.settled else self.as_it_stands, self.reference
        halves = own.coefficient_band, own.prediction_band
        if reference.run is None and len(reference.weights) < CHEAP_DRAWS:
            clear = all(half.settled for half in halves)
        else:
            clear = own.band.settled and Band(GOOD, POOR) not in halves
        return clear and not reference.problems

    @property
    def verdict(self) -> str:
        return self.verdict_on(self.band)

    def verdict_on(self, band: Band) -> str:
        """A band must be shown. A close call gets the worse one once drawing more has failed."""
        could_draw_more = self.reference.fixed or self.is_of_draws
        open_question = band == Band(GOOD, POOR) or (could_draw_more and not band.settled)
        open_question |= self.lacks_a_second and band.best == GOOD
        return "inconclusive" if open_question or not self.is_sound else BANDS[band.worst]

    def of_another(self, candidate: Candidate) -> "Agreement":
        """Another posterior of the same model, against the same draws."""
        means, sds = _moment_errors(candidate, self.reference)
        predictions = self.predictions and self.predictions._replace(
            predicted=candidate.predictive(self.predictions.rows)[0]
        )
        return replace(self, candidate=candidate, means=means, sds=sds, predictions=predictions)


def first_settled(
    candidates: Sequence[Candidate],
    references: Iterable[Reference],
    rows: Rows | None,
    tolerances: Tolerances,
    good_or_not: bool = False,
) -> list[Agreement]:
    """All against the same growing draws. With `good_or_not`, fair need not be told from poor."""
    parameters = candidates[0].parameters
    predicted = [] if rows is None else [each.predictive(rows) for each in candidates]
    for reference in references:
        reference = replace(reference, by_quantiles=parameters.by_quantiles)
        predictions: list[Predictions | None] = [None] * len(candidates)
        if rows is not None and (fit := parameters.fit) is not None:
            (expected, mcse, usable), classes = (
                reference.predictive(fit, rows),
                fit.schema.reported_classes,
            )
            predictions = [
                Predictions(rows, classes, own, noise, expected, mcse, usable & own_rows)
                for own, noise, own_rows in predicted
            ]
        found = [
            Agreement(each, reference, tolerances, *_moment_errors(each, reference), own)
            for each, own in zip(candidates, predictions, strict=True)
        ]
        refuted = all(each.band.best != GOOD for each in found) and not reference.problems
        if all(each.settled for each in found) or (good_or_not and refuted):
            break
    return found


def _moment_errors(candidate: Candidate, reference: Reference) -> tuple[Errors, Errors]:
    own, (mean, mean_mcse, sd, sd_mcse) = candidate.moments, reference.moments
    # Chains that never moved have no spread; their diagnostics say so.
    with np.errstate(all="ignore"):
        error, ratio, noise = (own.mean - mean) / sd, own.sd / sd, sd_mcse / sd
        means = Errors(error, np.hypot(mean_mcse / sd, error * noise), own.mean_error / sd)
        return means, Errors(ratio - 1, ratio * noise, own.sd_error / sd)
