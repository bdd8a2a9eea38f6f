"""The posterior of a logistic, probit or softmax regression (Bishop 4.5)."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_linclass import _limits
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import (
    AVERAGING_DRAWS,
    METHOD_NAMES,
    AtDraws,
    Draws,
    Inference,
    twin_rows,
)
from bayes_linclass.numerics.rows import Array, RowSource
from bayes_linclass.regression import predictive
from bayes_linclass.regression.ep import EP_SWEEPS, allows_ep, fit_ep
from bayes_linclass.regression.held_out import (
    HeldOut,
    from_cavities,
    from_draws,
    from_laplace,
    with_light_rows_checked,
)
from bayes_linclass.regression.importance import ImportanceSample, ImportanceSampler, resampled
from bayes_linclass.regression.laplace_error import LaplaceError, laplace_error
from bayes_linclass.regression.likelihoods import likelihood_for
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.objective import Objective, draw_predictors
from bayes_linclass.regression.posterior import Posterior
from bayes_linclass.regression.priors.gaussian import Prior
from bayes_linclass.regression.refit import with_refits
from bayes_linclass.regression.variational import matched_gaussian

if TYPE_CHECKING:
    from bayes_linclass.twins.twin import Twin

DEFAULT_PREDICTIVE = {"laplace": "probit", "ep": "quadrature"}
# Estimated errors within which Laplace is taken as it is: a margin inside the "good" band.
SMALL_MEAN_ERROR = 0.08
SMALL_SD_ERROR = 0.05


@dataclass(frozen=True, eq=False)
class LogisticInference(Inference):
    """Every method begins with `laplace`; `posterior` is what `method` made of it.

    `error` is None until it is worked out. After a partial fit, `prior` is the last posterior.
    """

    link: str
    prior: Prior
    prior_text: str
    prior_scale: float
    laplace: Posterior
    error: LaplaceError | None
    posterior: Posterior
    evidence: float
    n_iter: int
    diagnostics: dict[str, Any] = field(default_factory=dict)
    trail: list[str] = field(default_factory=list)
    batches: int = 1
    remarks: list[str] = field(default_factory=list)

    generative = False

    @property
    def likelihood(self) -> Likelihood:
        return likelihood_for(self.link, len(self.schema.classes), self.schema.event)

    @property
    def title(self) -> str:
        kind = self.likelihood.kind
        return f"Bayesian {kind} regression, by {METHOD_NAMES[self.method]}"

    def describe_prior(self) -> str:
        return self.prior_text

    @property
    def log_evidence(self) -> float:
        return self.evidence

    @property
    def names(self) -> list[str]:
        return self.schema.coefficient_names

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {"w": ("coefficient",)}

    @property
    def coords(self) -> dict[str, list[str]]:
        return {"coefficient": self.names}

    def marginals(self, probabilities: tuple[float, ...]) -> Array:
        posterior = self.posterior
        return np.vstack([posterior.mean, posterior.sd, posterior.quantiles(probabilities)])

    def correlation(self) -> Array:
        unit = self.posterior.raw_factor / self.posterior.sd[:, None]
        return unit @ unit.T

    def flatten(self, draws: Draws) -> Array:
        return draws["w"]

    def named(self, theta: Array) -> Draws:
        return {"w": self.laplace.standardiser.to_raw(theta)}

    def draw(self, size: int, rng: np.random.Generator, prior: bool = False) -> Draws:
        return self.named((self.prior if prior else self.posterior).draw(size, rng))

    def representatives(self, size: int = AVERAGING_DRAWS) -> Draws:
        return self.named(self.posterior.representatives(size, self.seed))

    def log_predictive(self, rows: RowSource, method: str | None = None) -> Array:
        method = method or DEFAULT_PREDICTIVE.get(self.method, "monte_carlo")
        return predictive.log_predictive(rows, self.posterior, self.likelihood, method, self.seed)

    def log_joint_at(self, draws: Draws) -> AtDraws:
        predictors, likelihood = self._predictors_at(draws), self.likelihood
        return lambda block: likelihood.log_probabilities(predictors(block))

    def probabilities_at(self, draws: Draws) -> AtDraws:
        predictors, likelihood = self._predictors_at(draws), self.likelihood
        return lambda block: likelihood.probabilities(predictors(block))

    def log_average(self, rows: RowSource, draws: Draws, weights: Array) -> Array:
        probabilities = self.probabilities_at(draws)
        sums = rows.collect(lambda b: weights @ probabilities(b), 4 * len(weights) * self.width)
        return np.log(np.maximum(sums, np.finfo(np.float64).tiny))

    def intervals(self, rows: RowSource, tails: tuple[float, float]) -> Array:
        return predictive.intervals(rows, self.posterior, self.likelihood, tails, self.seed)

    def objective(self, design: Design) -> Objective:
        return Objective(design.rows, self.laplace.standardiser, self.likelihood, self.prior)

    def laplace_error(self, design: Design) -> LaplaceError:
        if self.error is not None and self.error.sees_tails:
            return self.error
        return laplace_error(self.objective(design), self.laplace, design.schema.total_weight)

    def with_error(self, design: Design) -> "LogisticInference":
        return replace(self, error=self.laplace_error(design))

    def laplace_will_do(self, design: Design) -> bool:
        error = self.laplace_error(design)
        return error.mean_error.max() <= SMALL_MEAN_ERROR and error.sd_error.max() <= SMALL_SD_ERROR

    def allows_ep(self, design: Design) -> bool:
        return allows_ep(self.objective(design))

    def start_importance(
        self, design: Design, rng: np.random.Generator
    ) -> tuple[ImportanceSampler, ImportanceSample]:
        """A sampler and its pilot sample, from the best Gaussian that is cheap to get."""
        from bayes_linclass.twins.arviz_adapter import smooth_log_weights

        known, objective = self.with_error(design), self.objective(design)
        if self.method == "ep":
            start = self.posterior
        elif known.laplace_will_do(design):
            shifted = self.laplace.location + known.laplace_error(design).shift
            start = replace(self.laplace, location=shifted)
        else:
            start = matched_gaussian(objective, self.laplace)
        sampler = ImportanceSampler(objective.log_joint, smooth_log_weights, rng)
        return sampler, sampler.start(start.location, start.factor)

    def held_out(self, design: Design) -> HeldOut:
        """Of the model itself: a Gaussian approximation is first corrected, not taken as it is."""
        objective, quick = self.objective(design), self._quickly_held_out(design)
        checked = with_light_rows_checked(objective, self.posterior.location, quick)
        return with_refits(objective, checked)

    def _quickly_held_out(self, design: Design) -> HeldOut:
        objective, draws, sound = self.objective(design), self.posterior.draws, True
        if draws is None and self.allows_ep(design):
            ep = fit_ep(objective, self.laplace, EP_SWEEPS)
            return from_cavities(design.rows.in_memory("loo()"), self.likelihood, ep)
        if draws is None and self.diagnostics["converged"] and self.laplace_will_do(design):
            return from_laplace(objective, self.laplace)
        from bayes_linclass.twins.arviz_adapter import smooth_log_weights

        if draws is None:
            rng = np.random.default_rng(self.seed)
            sampler, sample = self.start_importance(design, rng)
            sample = sampler.grow(sample, 4_000)
            draws = resampled(sample, objective.standardiser, 4_000, rng).draws
            sound = sample.trustworthy
        assert draws is not None
        result = from_draws(objective, draws, smooth_log_weights)
        sound = sound and self.diagnostics.get("converged", True)
        return replace(result, flagged=result.flagged | (not sound))

    def twin(self, design: Design) -> "Twin":
        rows = twin_rows(design, len(self.names))
        from bayes_linclass.twins.regression import logistic_model
        from bayes_linclass.twins.twin import Twin

        n_classes = len(self.schema.classes)
        model = logistic_model(
            replace(rows, target=self.observed(rows.target)),
            self.schema.intercept,
            self.names,
            self.link,
            n_classes,
            **self.prior_data,
        )
        family = ("logistic", self.link, n_classes, rows.weights is None, rows.offset is None)
        return Twin(model, family, ("w",), (self.laplace.mean, self.laplace.raw_factor))

    @property
    def prior_data(self) -> dict[str, Array]:
        if len(self.prior.mean) > _limits.TWIN_PARAMETERS:
            return {}
        to_raw = self.laplace.standardiser.to_raw
        # By QR, because forming the covariance first would square its condition number.
        upper = np.linalg.qr(to_raw(self.prior.factor.T), mode="r")
        cholesky = upper.T * np.sign(upper.diagonal())
        return {"prior_mean": to_raw(self.prior.mean), "prior_cholesky": cholesky}

    def observed(self, codes: Array) -> Array:
        return 1 - codes if self.schema.event == 0 else codes

    def _predictors_at(self, draws: Draws) -> AtDraws:
        standardiser = self.laplace.standardiser
        return draw_predictors(standardiser, standardiser.from_raw(draws["w"]))
