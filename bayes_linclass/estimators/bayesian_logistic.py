"""Bayesian logistic regression (Bishop 4.5)."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass._checks import Seed
from bayes_linclass._warnings import ConvergenceWarning, DataWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.data.thin_levels import describe_thin_levels
from bayes_linclass.estimators.bayesian import BayesianClassifier
from bayes_linclass.estimators.linear import Discriminants, LinearClassifier, against_baseline
from bayes_linclass.estimators.logistic import require_log_odds, with_link_tags
from bayes_linclass.estimators.probabilistic import as_probabilities
from bayes_linclass.methods import base as methods
from bayes_linclass.methods.ladder import automatic
from bayes_linclass.methods.trust import screened, trust_in, warn_if_unsound
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.numerics.threads import borrowed_threads
from bayes_linclass.regression import predictive
from bayes_linclass.regression.fit import LogisticInference
from bayes_linclass.regression.laplace import fit_laplace
from bayes_linclass.regression.likelihoods import LINKS, likelihood_for
from bayes_linclass.regression.newton import WARM_START_ROWS
from bayes_linclass.regression.objective import Objective
from bayes_linclass.regression.posterior import Posterior
from bayes_linclass.regression.priors import stated as priors
from bayes_linclass.regression.priors.gaussian import Prior
from bayes_linclass.regression.priors.stated import GaussianPrior
from bayes_linclass.report.cards import Card

METHODS = ("laplace", "ep", "importance", "nuts", "auto")


class BayesianLogisticRegression(BayesianClassifier, LinearClassifier):
    """Logistic, probit or softmax regression with a Gaussian prior.

    A fit that knows its posterior to be poor gives an `ApproximationWarning`.

    Parameters
    ----------
    prior : a `GaussianPrior`, or None for a weak one that follows the columns' units.
    link : "logit", or for two classes "probit".
    method : "laplace"; "ep" (expectation propagation, two classes); "importance"; "nuts"; or
        "auto", the cheapest of them that a check shows to be good.
    fit_intercept : whether the model has one.
    prior_scale : multiplies the prior's sd. "evidence" chooses it by the Laplace evidence.
    event : which of two classes the coefficients speak of; by default the second.
    max_iter : the most Newton steps, and the most sweeps of expectation propagation.
    keep_data : whether to keep the training rows, by reference, for checks and draws.
    random_state : fixes every Monte Carlo step of the fitted model.
    """

    _regression = True

    def __init__(
        self,
        prior: GaussianPrior | None = None,
        *,
        link: str = "logit",
        method: str = "laplace",
        fit_intercept: bool = True,
        prior_scale: float | str = 1.0,
        event: Any = None,
        max_iter: int = 200,
        keep_data: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.prior = prior
        self.link = link
        self.method = method
        self.fit_intercept = fit_intercept
        self.prior_scale = prior_scale
        self.event = event
        self.max_iter = max_iter
        self.keep_data = keep_data
        self.random_state = random_state

    @property
    def posterior_(self) -> Posterior:
        """Has `mean`, `cov` and `sd` of the raw coefficients, in the order of `summary()`."""
        return self._inference.posterior

    @property
    def method_(self) -> str:
        """The method that gave the posterior: what "auto" settled on."""
        return self._inference.method

    @property
    def diagnostics_(self) -> dict[str, Any]:
        """`converged`, and the method's own figures, such as `pareto_k`, `ess` or `r_hat`.

        Sampling methods add `log_evidence_se`. For "auto", `tried` says what was tried and why,
        and `confirmed` is there, as False, if no method passed its check.
        """
        inference = self._inference
        return inference.diagnostics | ({"tried": list(inference.trail)} if inference.trail else {})

    @property
    def prior_scale_(self) -> float:
        """The scale that was used."""
        return self._inference.prior_scale

    @property
    def n_iter_(self) -> int:
        """Newton steps, or sweeps of expectation propagation."""
        return self._inference.n_iter

    def predict_proba(self, X: Any, method: str | None = None) -> Array:
        """(n, K) probabilities averaged over the posterior, in the order of `classes_`.

        `method` is "probit" (Bishop 4.153; the default after Laplace), "quadrature" (after EP),
        "monte_carlo" (after sampling) or "plugin". The first two take the posterior as Gaussian.
        """
        if method is not None:
            _checks.choice("method", method, predictive.METHODS)
        return as_probabilities(self._inference.log_predictive(self._rows(X), method))

    def summary(self, *, level: float = 0.95, odds_ratios: bool = False) -> pd.DataFrame:
        """A row for each coefficient: `mean`, `sd`, and the interval's `lower` and `upper`.

        `odds_ratios` adds the exponentials of the posterior median and of the interval's ends.
        """
        table = super().summary(level=level)
        if odds_ratios:
            require_log_odds(self._inference.link)
            logs = self._inference.marginals((0.5, *_checks.tails(level)))[2:]
            with np.errstate(over="ignore"):
                table[["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]] = np.exp(logs.T)
        return table

    def laplace_error(self) -> pd.Series:
        """The estimated error of each Laplace mean, in sd, without sampling.

        Up to 0.1 is good and up to 0.35 fair. `describe()` judges the sds too.
        """
        inference = self._with_error_if_possible()
        error = inference.error or inference.laplace_error(self._training("laplace_error()"))
        return pd.Series(error.mean_error, inference.names, name="laplace_error")

    @property
    def _inference(self) -> LogisticInference:
        return self._fitted

    @property
    def _discriminants(self) -> Discriminants:
        posterior = self.posterior_
        return against_baseline(self._schema, posterior.standardiser, posterior.location)

    def _check_parameters(self) -> None:
        _checks.choice("link", self.link, list(LINKS))
        _checks.choice("method", self.method, METHODS)
        _checks.count("max_iter", self.max_iter)
        priors.check_scale("prior_scale", self.prior_scale)
        if not (self.prior is None or isinstance(self.prior, GaussianPrior)):
            raise TypeError(
                f"prior must be None or a blc.GaussianPrior(mean=..., cov=...), not {self.prior!r}."
            )

    def _solve(self, design: Design) -> LogisticInference:
        # BLAS's own threads spin on after each small product, and would starve those over blocks.
        with borrowed_threads() if design.schema.n_rows >= WARM_START_ROWS else nullcontext():
            start = self._under_the_prior(design)
            remark = describe_thin_levels(design)
            if remark is not None:
                warn(remark, DataWarning)
                start = replace(start, remarks=[remark])
            if not self.keep_data:
                start = start.with_error(design)
            elif self.method == "laplace":
                start = screened(start, design)
            fit = self._improved(start, design)
        warn_if_unsound(fit)
        return fit

    def _under_the_prior(self, design: Design) -> LogisticInference:
        standardiser, seed = design.standardiser, _checks.seed_from(self.random_state)
        prior, text = priors.resolve_prior(self.prior, design)
        if isinstance(self.prior_scale, str):
            scale = priors.scale_by_evidence(
                lambda s: (
                    self._laplace(design, standardiser, self.link, prior.widened(s), seed).evidence
                )
            )
            text += f"; its sd is multiplied by {scale:.3g}, chosen by the evidence"
        else:
            scale = float(self.prior_scale)
            text += "" if scale == 1 else f"; its sd is multiplied by {scale:.3g}"
        start = self._laplace(design, standardiser, self.link, prior.widened(scale), seed)
        return replace(start, prior_text=f"Prior: {text}.", prior_scale=scale)

    def _first_batch(self, design: Design) -> LogisticInference:
        return self._solve(design).with_error(design)

    def _next_batch(self, design: Design) -> LogisticInference:
        last = self._inference
        prior = Prior(last.posterior.location, np.linalg.inv(last.posterior.factor))
        start = self._laplace(
            design, last.posterior.standardiser, last.link, prior, last.seed + last.batches
        )
        start = replace(start, prior_text=last.prior_text, prior_scale=last.prior_scale)
        update = self._improved(start.with_error(design), design)
        warn_if_unsound(update)
        evidence = last.evidence + update.evidence
        return replace(update, seed=last.seed, evidence=evidence, batches=last.batches + 1)

    def _with_wider_prior(self, factor: float) -> LogisticInference:
        own, design = self._inference, self._training("prior_sensitivity()")
        start = self._laplace(
            design, own.laplace.standardiser, own.link, own.prior.widened(factor), own.seed
        )
        other = self._improved(start, design, own.method)
        warn_if_unsound(other)
        return other

    def _laplace(
        self, design: Design, standardiser: Standardiser, link: str, prior: Prior, seed: int
    ) -> LogisticInference:
        schema = design.schema
        likelihood = likelihood_for(link, len(schema.classes), schema.event)
        fit = fit_laplace(Objective(design.rows, standardiser, likelihood, prior), self.max_iter)
        converged = fit.ascent.stop == "converged"
        if not converged:
            warn(
                f"Newton's method did not converge: it stopped ({fit.ascent.stop}) "
                f"after {fit.ascent.n_iter} steps. Raise max_iter, or use a narrower prior.",
                ConvergenceWarning,
            )
        return LogisticInference(
            schema=schema,
            seed=seed,
            method="laplace",
            link=link,
            prior=prior,
            prior_text="",
            prior_scale=1.0,
            laplace=fit.posterior,
            error=None,
            posterior=fit.posterior,
            evidence=fit.log_evidence,
            n_iter=fit.ascent.n_iter,
            diagnostics={"converged": converged},
        )

    def _improved(
        self, start: LogisticInference, design: Design, method: str | None = None
    ) -> LogisticInference:
        method = method or self.method
        if method == "laplace":
            return start
        if method == "ep":
            return methods.by_ep(start, design, self.max_iter)
        if method == "auto":
            return automatic(start, design, self.max_iter)
        return {"importance": methods.by_importance, "nuts": methods.by_nuts}[method](start, design)

    def _with_error_if_possible(self) -> LogisticInference:
        inference = self._inference
        # The rows may have been changed since the fit, which must not stop a save or a display.
        with suppress(ValueError):
            if inference.error is None or not inference.error.sees_tails:
                return inference.with_error(self._training("laplace_error()"))
        return inference

    def _to_save(self, include_data: bool) -> tuple[Any, Design | None]:
        return self._with_error_if_possible(), super()._to_save(include_data)[1]

    def _log_probabilities(self, X: Any) -> Array:
        return self._inference.log_predictive(self._rows(X))

    def _card(self) -> Card:
        inference, table = self._inference, self.summary()
        if inference.method == "laplace":
            inference = self._with_error_if_possible()
            if inference.error is not None:
                table["laplace_error"] = inference.error.mean_error.round(2)
        band, notes = trust_in(inference)
        evidence = f"Intervals are central 95%. Log evidence {inference.log_evidence:,.2f}."
        notes = [evidence, *inference.remarks, *notes]
        return Card(inference.title, inference.describe(), table, notes, band)

    def __sklearn_tags__(self) -> Any:
        tags = with_link_tags(super().__sklearn_tags__(), self.link)
        tags.classifier_tags.multi_class &= self.method != "ep"
        return tags
