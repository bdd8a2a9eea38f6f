"""What a method must give, and what its posterior can say of itself before any validation."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

from bayes_linclass._dialect import option, spelled
from bayes_linclass._warnings import ConvergenceWarning, warn
from bayes_linclass.checks.tolerances import BANDS, FAIR, GOOD, Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.regression.fit import RegressionFit, Reviewer
from bayes_linclass.regression.inference.laplace_error import LaplaceError
from bayes_linclass.regression.inference.nested import Nested
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.posterior import Posterior
from bayes_linclass.regression.predictive import THINNED
from bayes_linclass.regression.problem import Problem

# A band, where one can be shown, and a sentence.
Trust = tuple[str | None, str]
# Whether a check was passed, and what it found.
Finding = tuple[bool, str]
# Effective draws with which Monte Carlo error stays well inside the good band.
SAFE_ESS = 2_000


class RegressionMethod(Reviewer):
    multi_class = True
    # "auto" keeps it even if it fails its check, and a verdict names it without trying it.
    last_resort = False

    def predictive_for(self, model: Model) -> str:
        """How its posterior predicts, unless the user asks otherwise."""
        return THINNED

    def require(self, problem: Problem, design: Design) -> None:
        """Raise a ValueError that says why, if it does not apply. It fits nothing."""
        if obstacle := problem.model.obstacle(self.name):
            raise ValueError(obstacle)

    def is_worth_trying(self, fit: RegressionFit, design: Design) -> bool:
        """False if a later method would do as well in next to no time."""
        return True

    def takes_long(self, fit: RegressionFit, design: Design) -> bool:
        """Whether it would exceed the time that `_patience` allows."""
        return False

    def ruled_out(self, fit: RegressionFit, design: Design) -> str | None:
        """Why it would fail its check, if that is plain without running it."""
        return None

    @abstractmethod
    def run(self, earlier: RegressionFit, design: Design, max_iter: int) -> RegressionFit:
        """From a fit of the same model by Laplace's method, or by another cheaper one."""

    @abstractmethod
    def check(self, fit: RegressionFit, design: Design, bands: Tolerances | None) -> Finding:
        """Whether its fit is good. Without `bands`, by the standard of "auto"."""

    @abstractmethod
    def failure(self, fit: RegressionFit) -> str:
        """The cause and the cure, if it did not converge."""

    def found(
        self,
        earlier: RegressionFit,
        posterior: Posterior,
        evidence: float | None,
        **diagnostics: Any,
    ) -> RegressionFit:
        predictive = self.predictive_for(earlier.model)
        fit = replace(earlier, method=self, predictive=predictive, trace=None)
        return replace(fit, posterior=posterior, evidence=evidence, diagnostics=diagnostics)

    def approximated(self, earlier: RegressionFit, design: Design, nested: Nested) -> RegressionFit:
        posterior = earlier.problem(design).mixture(nested)
        fit = self.found(earlier, posterior, nested.log_evidence, converged=nested.converged)
        return replace(fit, n_iter=nested.n_iter)

    def vouch(self, fit: RegressionFit) -> Trust:
        """For a fit that converged."""
        return ("good", "") if fit.trail else self.unchecked(fit)

    def unchecked(self, fit: RegressionFit) -> Trust:
        """For a fit that converged, and that "auto" has not checked."""
        return None, f"It converged, which is no proof of accuracy: {how_to_check()} checks it."

    def warn_if_unsound(self, fit: RegressionFit) -> None:
        if not fit.diagnostics["converged"]:
            warn(self.failure(fit), ConvergenceWarning)

    def review(self, fit: RegressionFit) -> tuple[list[str], str | None]:
        notes = [f"Tried {step}" for step in fit.trail]
        band, text = self._trust(fit)
        if fit.batches > 1:
            notes.append(
                f"Fitted in {fit.batches} batches. Earlier batches' errors remain and are not "
                "known, so the accuracy of the whole is not shown."
            )
            if band in (None, BANDS[GOOD]):
                return notes, None
        return [*notes, *filter(None, [text])], band

    def caution(self, fit: RegressionFit, design: Design) -> str | None:
        band = self._trust(fit.with_error(design) if self.estimates_error else fit)[0]
        if band == BANDS[GOOD] or (band is None and fit.diagnostics.get("confirmed", True)):
            return None
        state = "is unconfirmed" if band is None else f"looks {band}"
        cure = "fewer columns or a narrower prior" if fit.trail else option("method", "auto")
        cure = _going_on(fit) or cure
        return (
            f"These figures are of the model's true posterior. The fitted one {state}, so "
            f"predict_proba() can score worse than they say. Refit with {cure}, or score the fit "
            "itself with cross_val_score."
        )

    def _trust(self, fit: RegressionFit) -> Trust:
        if not fit.diagnostics["converged"]:
            return "poor", self.failure(fit)
        confirmed = fit.diagnostics.get("confirmed", True)
        return self.vouch(fit) if confirmed else (None, unconfirmed(fit))


class SamplingMethod(RegressionMethod):
    # Of any mean, in sd, or of any sd, as a share of it. The good band is 0.1 for both.
    most_noise: float
    safe_ess = SAFE_ESS

    @abstractmethod
    def figures(self, found: dict[str, Any]) -> tuple[float, str]:
        """The effective size, and the diagnostics in words."""

    def too_noisy(self, found: dict[str, Any]) -> list[str]:
        """A large ESS is not enough: an sd can rest on the few draws in a long tail."""
        mean, sd = (found.get(f"{figure}_mcse", 0.0) for figure in ("mean", "sd"))
        if mean <= self.most_noise and sd <= self.most_noise:
            return []
        limits = f"limits {self.most_noise} and {self.most_noise:.1%}"
        return [
            f"Monte Carlo error reaches {mean:.3f} sd in a mean and {sd:.1%} in an sd ({limits})"
        ]

    def failure(self, fit: RegressionFit) -> str:
        cause = f"The draws fail their diagnostics ({self.figures(fit.diagnostics)[1]})"
        return f"{cause}, so this posterior cannot be trusted."

    def vouch(self, fit: RegressionFit) -> Trust:
        ess, figures = self.figures(fit.diagnostics)
        passed = f"Its diagnostics pass: {figures}."
        if ess < self.safe_ess:
            return None, f"{passed} But showing it to be good takes an ESS of {self.safe_ess:,}."
        if noisy := self.too_noisy(fit.diagnostics):
            return None, f"{passed} But {noisy[0]}."
        return "good", "" if fit.trail else passed


def how_to_check() -> str:
    return spelled("validate(against='importance')", "report --against importance")


def error_band(error: LaplaceError, margin: float = 1.0) -> int:
    limits = Tolerances()
    mean, sd = margin * error.worst_mean, margin * error.sd_error.max()
    # Written so that NaN is poor.
    return sum(not (mean <= limits.mean[k] and 1 + sd <= limits.sd[k][1]) for k in (GOOD, FAIR))


def unconfirmed(fit: RegressionFit) -> str:
    opening = (
        f"This posterior, by {fit.method_title}, is unconfirmed: no check showed it to be good"
    )
    if fit.diagnostics.get("two_modes"):
        return (
            f"{opening}. A smooth may be gentle or may swing fast, and MCMC seldom passes between "
            "the two. If fast swings are plausible, widen its prior, as in s(x, sd=10). If they "
            "are not, lower its k."
        )
    if calls := _going_on(fit):
        cure = f"To go on, fit with {calls}.{ridge_advice(fit)}"
        return f"{opening}, and a better method would take long. {cure}"
    details = spelled("diagnostics_['tried']", "The model's description")
    return (
        f"{opening}. {details} has the details. Use fewer columns or a narrower prior, and rows "
        f"in memory.{ridge_advice(fit)}"
    )


def _going_on(fit: RegressionFit) -> str:
    """The calls for the methods that "auto" had no time for."""
    return " or ".join(option("method", name) for name in fit.diagnostics.get("not_run", []))


def ridge_advice(fit: RegressionFit) -> str:
    """For a fit whose columns are many for its rows, and whose prior does not allow for that."""
    columns, rows = len(fit.schema.encoder.names), fit.schema.total_weight
    if fit.model.scaled or columns < max(rows / 10, min(20, rows / 2), 5):
        return ""
    prior = spelled("prior=blc.RidgePrior()", "--prior ridge")
    return f" With this many columns for the rows, {prior} learns how much to shrink them."
