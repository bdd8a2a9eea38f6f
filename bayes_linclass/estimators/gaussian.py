"""Gaussian class-conditional densities (Bishop 4.2.1, 4.2.2)."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks, _limits
from bayes_linclass._checks import Seed
from bayes_linclass._dialect import option
from bayes_linclass.data.design import Design
from bayes_linclass.estimators.generative import GenerativeClassifier
from bayes_linclass.estimators.linear import Discriminants, LinearClassifier
from bayes_linclass.estimators.probabilistic import as_probabilities
from bayes_linclass.fits import sampling
from bayes_linclass.generative.densities import linear_weights
from bayes_linclass.generative.gaussian import FORMS, GaussianInference
from bayes_linclass.numerics.class_moments import class_moments
from bayes_linclass.numerics.logs import log_normalise
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.priors import stated as priors


class GaussianClassifier(GenerativeClassifier, LinearClassifier):
    """Each class is a Gaussian: linear or quadratic discriminant analysis, or Gaussian naive Bayes.

    `coef_`, `intercept_` and `signed_distance` exist for the shared covariance. Under "bayes" they
    are those of the posterior mean, which the predictive's boundary follows closely, not exactly.

    Parameters
    ----------
    covariance : "shared", "per_class" or "diagonal" (for each class).
    method : "bayes", the exact posterior with a Student-t predictive; or "ml".
    class_prior : fixed class probabilities, in the order of `classes_` or by name; by default they
        are learned. `set_params(class_prior=...)` changes them without refitting.
    prior_scale : the sd within a class that the prior expects, over the pooled one; or "evidence".
    event : which of two classes coefficients and effects speak of; by default the second.
    keep_data : whether to keep the training rows, by reference, for checks and draws.
    random_state : fixes every Monte Carlo step of the fitted model.
    """

    def __init__(
        self,
        covariance: str = "shared",
        *,
        method: str = "bayes",
        class_prior: Any = None,
        prior_scale: float | str = 1.0,
        event: Any = None,
        keep_data: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.covariance = covariance
        self.method = method
        self.class_prior = class_prior
        self.prior_scale = prior_scale
        self.event = event
        self.keep_data = keep_data
        self.random_state = random_state

    @property
    def means_(self) -> Array:
        """(K, d): the posterior mean or the maximum-likelihood estimate."""
        return self._fitted.density_estimate()["mean"][0]

    @property
    def covariances_(self) -> Array:
        """(K, d, d) likewise, whatever the form."""
        fit = self._fitted
        raw, (n_classes, d) = fit.density_estimate(), fit.moments.means.shape
        if "variance" in raw:
            return raw["variance"][0][:, :, None] * np.eye(d)
        return np.broadcast_to(raw["covariance"][0], (n_classes, d, d))

    @property
    def prior_scale_(self) -> float:
        """The scale that was used."""
        return self._fitted.prior_scale

    def predict_proba(self, X: Any, *, draws: Any = None) -> Array:
        """(n, K) probabilities, in the order of `classes_`.

        With `draws` from `sample()`, they are averaged over those, Student-t classes included.
        """
        if draws is None:
            return super().predict_proba(X)
        run = sampling.given_run(self._inference, draws)
        heavy = self._heavy_tailed(getattr(draws["posterior"], "attrs", {}).get("student_t"))
        logs = heavy.log_average(self._rows(X), run.draws, np.ones(len(run.values)))
        return as_probabilities(log_normalise(logs))

    def simulate(self, size: int, *, random_state: Seed = None) -> tuple[pd.DataFrame, Array]:
        """New rows of the encoded columns and their labels, from the predictive distribution."""
        model, size = self._model, _checks.count("size", size)
        _limits.require(size * len(model.features), _limits.CELLS, "cells", "Ask for fewer rows.")
        values, codes = model.simulate(size, np.random.default_rng(_checks.seed_from(random_state)))
        return pd.DataFrame(values, columns=model.features), self.classes_[codes]

    def to_pymc(self, *, student_t: float | None = None) -> Any:
        """The same model and prior as a plain `pm.Model`.

        `student_t` makes each class a Student-t of that many degrees of freedom, which resists
        outliers; `covariance` is then its scale matrix.
        """
        return self._heavy_tailed(student_t).twin(self._training("to_pymc()")).model

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        *,
        student_t: float | None = None,
        tune: int = sampling.TUNE,
        target_accept: float = sampling.TARGET_ACCEPT,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        random_state: Seed = None,
    ) -> Any:
        """NUTS draws of `to_pymc(student_t=student_t)`, in ArviZ's own container."""
        inference, pointwise = self._heavy_tailed(student_t), (log_likelihood, posterior_predictive)
        return self._sample(inference, draws, chains, tune, target_accept, pointwise, random_state)

    def _heavy_tailed(self, degrees: float | None) -> GaussianInference:
        if degrees is None:
            return self._inference
        return replace(self._inference, student_t=_checks.positive("student_t", degrees))

    @property
    def _discriminants(self) -> Discriminants:
        model = self._model
        if model.moments.form != "shared":
            raise AttributeError(
                f"The boundary is linear only with {option('covariance', 'shared')}."
            )
        weights = linear_weights(model.estimate, np.log(model.class_probabilities))
        return Discriminants(model.schema, model.standardiser, weights)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        _checks.choice("covariance", self.covariance, list(FORMS))
        priors.check_scale("prior_scale", self.prior_scale)

    def _statistics(self, design: Design) -> GaussianInference:
        standardiser, n_classes = design.standardiser, len(design.schema.classes)
        if self.covariance == "per_class":
            size, cure = (
                n_classes * len(design.mean) ** 2,
                f"Use {option('covariance', 'shared')} or {option('covariance', 'diagonal')}.",
            )
            _limits.require(size, _limits.DENSITY_PARAMETERS, "numbers in the covariances", cure)
        moments = class_moments(design.rows, standardiser, n_classes, self.covariance)
        return GaussianInference(*self._common_fields(design), standardiser, moments, 1.0)

    def _next_batch(self, design: Design) -> GaussianInference:
        last = self._fitted
        new = class_moments(design.rows, last.standardiser, len(self.classes_), last.moments.form)
        standardiser, moments = last.moments.merged(new).restandardised(last.standardiser)
        return self._scaled(
            replace(last, standardiser=standardiser, moments=moments, prior_scale=1.0)
        )

    def _scaled(self, model: GaussianInference) -> GaussianInference:
        if isinstance(self.prior_scale, str):
            return self._by_evidence(model)
        return model.widened(float(self.prior_scale))
