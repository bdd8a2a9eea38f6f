"""Gaussian class-conditional densities (Bishop 4.2.1, 4.2.2)."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks, _limits
from bayes_linclass._checks import Seed
from bayes_linclass.data.design import Design
from bayes_linclass.estimators.base import of_fit
from bayes_linclass.estimators.generative import GenerativeClassifier
from bayes_linclass.estimators.probabilistic import as_probabilities
from bayes_linclass.fits import sampling
from bayes_linclass.fits.given import given_run
from bayes_linclass.generative.gaussian import FORMS, GaussianFit, fit_gaussian
from bayes_linclass.numerics.evidence import check_scale
from bayes_linclass.numerics.logs import log_normalise
from bayes_linclass.numerics.rows import Array
from bayes_linclass.workflow.validation.containers import drawn


class GaussianClassifier(GenerativeClassifier[GaussianFit]):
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
        return self._fit.density_estimate()["mean"][0]

    @property
    def covariances_(self) -> Array:
        """(K, d, d) likewise, whatever the form."""
        fit = self._fit
        raw, (n_classes, d) = fit.density_estimate(), fit.moments.means.shape
        if "variance" in raw:
            return raw["variance"][0][:, :, None] * np.eye(d)
        return np.broadcast_to(raw["covariance"][0], (n_classes, d, d))

    prior_scale_: float = of_fit("prior_scale", "The scale that was used.")

    def predict_proba(self, X: Any, *, draws: Any = None) -> Array:
        """(n, K) probabilities, in the order of `classes_`.

        With `draws` from `sample()`, they are averaged over those, Student-t classes included.
        """
        if draws is None:
            return super().predict_proba(X)
        self._fit.require_posterior()
        run = given_run(self._fit, draws)
        heavy = self._heavy_tailed(getattr(draws["posterior"], "attrs", {}).get("student_t"))
        logs = heavy.log_average(self._rows(X), run.draws, np.ones(len(run.values)))
        return as_probabilities(log_normalise(logs))

    def simulate(self, size: int, *, random_state: Seed = None) -> tuple[pd.DataFrame, Array]:
        """New rows of the encoded columns and their labels, from the predictive distribution."""
        model, size = self._fit, _checks.count("size", size)
        _limits.require(size * len(model.features), _limits.CELLS, "cells", "Ask for fewer rows.")
        values, codes = model.simulate(size, np.random.default_rng(_checks.seed_from(random_state)))
        return pd.DataFrame(values, columns=model.features), self.classes_[codes]

    def to_pymc(self, *, student_t: float | None = None) -> Any:
        """The same model and prior as a plain `pm.Model`.

        `student_t` makes each class a Student-t of that many degrees of freedom, which resists
        outliers; `covariance` is then its scale matrix.
        """
        return sampling.pymc_model_of(self._heavy_tailed(student_t), self._training("to_pymc()"))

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
        fit, design = self._heavy_tailed(student_t), self._training("sample()")
        per_row, nuts = (log_likelihood, posterior_predictive), (tune, target_accept)
        return drawn(fit, design, draws, chains, per_row, self._next_seed(random_state), nuts)

    def _heavy_tailed(self, degrees: float | None) -> GaussianFit:
        if degrees is None:
            return self._fit
        return replace(self._fit, student_t=_checks.positive("student_t", degrees))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        _checks.choice("covariance", self.covariance, list(FORMS))
        check_scale("prior_scale", self.prior_scale)

    def _update(self, last: GaussianFit | None, design: Design) -> GaussianFit:
        if last is not None:
            return last.updated(design).scaled(self.prior_scale)
        return fit_gaussian(design, self.covariance, self._shared(design)).scaled(self.prior_scale)
