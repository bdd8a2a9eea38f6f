"""A posterior that is made from those of weighted rows or of completed tables."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from bayes_linclass._checks import counted
from bayes_linclass._dialect import option
from bayes_linclass._warnings import quietly
from bayes_linclass.checks.tolerances import BANDS, GOOD
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import BayesianFit, Question
from bayes_linclass.methods.fitting import Fitter
from bayes_linclass.methods.ladder import AUTO
from bayes_linclass.numerics.rows import HeldOut, Rows
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.posterior import Posterior
from bayes_linclass.regression.predictive import THINNED
from bayes_linclass.studies import left_out
from bayes_linclass.studies.imputation.completer import Completer
from bayes_linclass.studies.pooling import Pooling
from bayes_linclass.studies.sandwich import under_the_design

# Of the completed tables, so many are set against a reference.
CHECKED_TABLES = 3
AT_RANDOM = (
    "Values are assumed to be missing at random: whether one is missing may depend on the label "
    "and on what is known of the row, but not on the value itself. No data can confirm that."
)
FROM_ITS_DRAWS = f"Use to_arviz(). For draws by NUTS, fit with {option('method', 'nuts')} first."
OWN_LOO = "Use the model's own loo()."
UNDER_A_DESIGN: dict[Question, str] = {
    "evidence": "Under a survey design the evidence has no meaning, and so neither has a Bayes "
    "factor: a weighted likelihood is not the probability of the data. Compare models by loo().",
    "sample": "NUTS on the twin knows the weights but not the design, so its draws would be too "
    f"narrow. {FROM_ITS_DRAWS}",
    "twin": "The twin knows the weights but not the design, so its draws have the wrong spread.",
    "per_row": f"ArviZ takes rows as independent and of equal weight, unlike a survey's. {OWN_LOO}",
    "replication": "This check takes the rows as independent, so under a survey design it would "
    "find faults that are not there. Use calibration(), which allows for the design.",
    "proportional_odds": "needs independent rows, which a survey's are not. Set the model against "
    "the unordered one with blc.compare.",
    "update": "partial_fit cannot add rows to a survey design. Fit all of the rows at once.",
}
WITH_IMPUTED_VALUES: dict[Question, str] = {
    "evidence": "With imputed values the evidence is not measured: each completed table has its "
    "own, and was imputed from the labels. Compare models by loo().",
    "sample": f"NUTS on the twin would take one completed table for the truth. {FROM_ITS_DRAWS}",
    "twin": "The twin holds one completed table, so its draws leave out what is not known of it.",
    "per_row": f"ArviZ would be given values that were imputed from each row's label. {OWN_LOO}",
    "update": "partial_fit cannot add rows to imputed ones. Fit all of the rows at once.",
    "group_left_out": "With imputed values, whole groups cannot be left out. Use loo() without "
    "groups, or cross_val_score with GroupKFold.",
}


@dataclass(frozen=True, eq=False)
class StudyFit(RegressionFit):
    """`posterior` is the one reported. The method's figures are of a fit that it came from."""

    pooling: Pooling | None = None

    @property
    def title(self) -> str:
        pooled = f" on {counted(self.pooling.n_tables, 'completed table')}" if self.pooling else ""
        return f"{super().title}{pooled}{', under a survey design' * bool(self.schema.survey)}"

    @property
    def notes(self) -> list[str]:
        found = []
        if (survey := self.schema.survey) is not None:
            wider = np.sqrt(survey.degrees / (survey.degrees - 2)) - 1
            text = "Intervals follow the survey design"
            if wider >= 0.001:
                text += (
                    f", by Student's t. That makes each sd {wider:.1%} more than a standard error"
                )
            found.append(f"{text}.")
        return [*found, *[AT_RANDOM] * (self.pooling is not None), *super().notes]

    def review(self) -> tuple[list[str], str | None]:
        (notes, band), (limit, _) = super().review(), self.scope
        if limit != GOOD:
            band = BANDS[max(limit, BANDS.index(band or BANDS[GOOD]))]
        return [*notes, *self._of_the_tables], band

    @property
    def scope(self) -> tuple[int, list[str]]:
        sentences = []
        if self.pooling is not None:
            checked = min(CHECKED_TABLES, self.pooling.n_tables)
            sentences = [
                f"The verdict covers the fits to {checked} of the completed tables, of which the "
                "worst is shown, and the number of tables. It does not cover their imputation.",
                *self._of_the_tables,
            ]
        if self.schema.survey is not None:
            sentences.append(
                "The verdict covers the fit to the weighted rows, before its spread is set by the "
                "survey design, so the sds that it compares are not those of summary(). No sampler "
                "can check that step, or that the design is rightly stated."
            )
        return GOOD if self.pooling is None else self.pooling.band, sentences

    @property
    def _of_the_tables(self) -> list[str]:
        if self.pooling is None or self.schema.gaps is None:
            return []
        return [self.pooling.describe(self.schema.gaps.auxiliary is None)]

    def refusal(self, question: Question) -> str | None:
        of_the_design = UNDER_A_DESIGN.get(question) if self.schema.survey else None
        return of_the_design or (WITH_IMPUTED_VALUES.get(question) if self.pooling else None)

    @property
    def log_evidence(self) -> float:
        raise ValueError(self.refusal("evidence"))

    def with_evidence(self, design: Design) -> RegressionFit:
        return self

    @property
    def fingerprint(self) -> float:
        return self.posterior.location[-1]

    @property
    def is_gaussian(self) -> bool:
        return super().is_gaussian and len(self.posterior.gaussians.nodes) == 1

    @property
    def knows_its_prior(self) -> bool:
        return False

    def solved(self, design: Design) -> list[tuple[BayesianFit, Design]]:
        """The last tables, since "auto" has checked the first. A refit finds what the fit did."""
        if (kept := design.worked_out.get("solved")) is None:
            designs, method = [design], AUTO if self.trail else self.method.name
            if (completions := design.completions) is not None:
                fills, method = completions.values[-CHECKED_TABLES:], self.method.name
                designs = list(Completer(design, completions.missing).designs_with(fills))
            with quietly():
                fitter = Fitter(method, self.max_iter)
                kept = [(fitter.refitted(self, each, self.seed), each) for each in designs]
            design.worked_out["solved"] = kept
        return kept

    def reported_as(self, refit: RegressionFit, design: Design) -> RegressionFit:
        """With imputed values, it is of the one table that stands for all."""
        if design.clusters is None:
            return refit
        return study_fit(refit, posterior=under_the_design(refit, design))

    def held_out(self, design: Design, factor: int | None = None) -> HeldOut:
        if factor is not None:
            self.require_meaning("group_left_out")
        if "held out" not in design.worked_out:
            leave = left_out.by_row if design.clusters is None else left_out.by_cluster
            design.worked_out["held out"] = leave(self, design)
        return design.worked_out["held out"]

    def held_out_counts(self, design: Design, rows: Rows) -> HeldOut:
        return self.held_out(design)


def study_fit(
    like: RegressionFit, posterior: Posterior, pooling: Pooling | None = None
) -> StudyFit:
    own: dict[str, Any] = {each.name: getattr(like, each.name) for each in fields(like)}
    figures = {name: value for name, value in like.diagnostics.items() if "evidence" not in name}
    own |= {"evidence": None, "trace": None, "diagnostics": figures, "posterior": posterior}
    own["predictive"] = "quadrature" if posterior.draws is None else THINNED
    return StudyFit(**own, pooling=pooling)
