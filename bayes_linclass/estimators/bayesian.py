"""The workflow around a Bayesian fit: checks, leave-one-out and effects."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass._checks import Seed
from bayes_linclass._warnings import ApproximationWarning, warn
from bayes_linclass.checks.tolerances import Tolerances
from bayes_linclass.data import frames
from bayes_linclass.data.new_rows import index_of
from bayes_linclass.estimators.posterior_draws import PosteriorClassifier
from bayes_linclass.fits import sampling
from bayes_linclass.fits.bayesian import Inference
from bayes_linclass.workflow import averaging, effects
from bayes_linclass.workflow.calibration import Calibration, calibration_of
from bayes_linclass.workflow.loo import LeaveOneOut, leave_one_out
from bayes_linclass.workflow.replication import predictive_check
from bayes_linclass.workflow.validation import MOST_ROWS, Validation, validate


class BayesianClassifier(PosteriorClassifier):
    def validate(
        self,
        against: Any = "nuts",
        *,
        X: Any = None,
        tolerances: Tolerances | None = None,
        draws: int | None = None,
        chains: int = sampling.CHAINS,
        level: float = 0.95,
        random_state: Seed = None,
    ) -> Validation:
        """Compare the fitted posterior with a reference, and say whether to trust it.

        Parameters
        ----------
        against : "nuts" on the twin, "importance" (no MCMC; logistic models), or your own draws.
        X : the rows whose probabilities are compared; by default the training rows. Of more than
            20,000, an even sample is taken.
        tolerances : the bands, if not the default `Tolerances()`.
        draws : a fixed number (for NUTS, in each chain). By default, enough for a verdict.
        level : of the intervals that are compared.
        """
        inference, tolerances = self._inference, Tolerances() if tolerances is None else tolerances
        if not isinstance(tolerances, Tolerances):
            raise TypeError(
                "tolerances must be a blc.Tolerances, such as Tolerances(mean=(0.05, 0.2))."
            )
        _checks.tails(level)
        self_contained = X is not None and not isinstance(against, str) and self._design is None
        design = None if self_contained else self._training("validate()")
        if X is None:
            assert design is not None
            rows, index = design.rows, design.index
        else:
            # Dask may order rows anew on each pass, and few enough are labelled by their index.
            X = X.compute() if frames.is_dask_frame(X) and len(X) <= MOST_ROWS else X
            rows, index = self._rows(X), index_of(X)
        size = None if draws is None else _checks.count("draws", draws, least=8)
        chains, seed = _checks.count("chains", chains), self._seed(random_state)
        return validate(
            inference, design, against, rows, index, size, chains, tolerances, level, seed
        )

    def loo(self) -> LeaveOneOut:
        """How well each label is predicted with its row left out. Only a few rows are refitted."""
        return leave_one_out(self._inference, self._training("loo()"))

    def calibration(self, bins: int = 10, *, level: float = 0.95) -> Calibration:
        """The reliability curve, log loss and Brier score of the leave-one-out probabilities.

        They are of the true posterior, so a fit that is not good gives an `ApproximationWarning`.
        """
        loo = self.loo()
        if loo._caution is not None:
            warn(loo._caution, ApproximationWarning)
        return calibration_of(loo, _checks.count("bins", bins), level)

    def posterior_predictive_check(
        self,
        by: str | Sequence[str] | None = None,
        *,
        level: float = 0.95,
        random_state: Seed = None,
    ) -> pd.DataFrame:
        """Observed against replicated class counts, in groups of rows, with two-sided p-values.

        The groups are the levels or quartiles of the model's columns, or of those in `by`.
        """
        design = self._training("posterior_predictive_check()")
        return predictive_check(self._inference, design, by, level, self._seed(random_state))

    def prior_sensitivity(self, scales: Sequence[float] = (0.5, 2.0)) -> pd.DataFrame:
        """How far each mean moves, in sd, when the prior's sd is multiplied by each scale.

        `sensitive` marks a move of more than 0.35 sd: there the prior matters.
        """
        mean, sd = self._inference.marginals(())
        shifts = {}
        for scale in np.atleast_1d(scales).tolist():
            other = self._with_wider_prior(_checks.positive("Each scale", scale))
            shifts[f"shift_at_{scale:g}"] = (other.marginals(())[0] - mean) / sd
        table = pd.DataFrame({"mean": mean, "sd": sd} | shifts, index=self._inference.names)
        table["sensitive"] = table[list(shifts)].abs().max(axis=1) > Tolerances().mean[1]
        return self._labelled(table)

    def marginal_effects(
        self, X: Any = None, *, weights: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The average change in probability per unit of each raw column, or from level to level.

        The average is over the training rows with their weights, or over X with `weights`: a
        column's name or an array. A column that held 0 and 1 in training is changed from 0 to 1.
        One with no slope, as in I(age > 40), is changed from its lower to its upper quartile.
        """
        training = averaged = self._averaged_over(X, weights)
        if X is not None:
            # A loaded model, or one of Dask data, has no training rows at hand.
            with suppress(ValueError):
                training = self._averaged_over(None, None)
        return effects.marginal_effects(self._inference, averaged, training, level)

    def contrast(
        self,
        first: Mapping[str, Any],
        second: Mapping[str, Any],
        X: Any = None,
        *,
        weights: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The average probability with columns set as in `first`, less that with `second`.

        `X` and `weights` are the rows to average over, as in `marginal_effects`.
        """
        averaged = self._averaged_over(X, weights)
        return effects.contrast(self._inference, first, second, averaged, level)

    @abstractmethod
    def _with_wider_prior(self, factor: float) -> Inference: ...

    def _averaged_over(self, X: Any, weights: Any) -> averaging.Population:
        if X is not None:
            return averaging.given_rows(self._inference, X, weights)
        if weights is not None:
            raise ValueError("weights go with X. The training rows keep the weights of the fit.")
        return averaging.training_rows(self._inference, self._training("An effect without X"))
