"""Estimators with a posterior. Each member hands its question to the fit or to `workflow`."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from bayes_linclass import _checks, _limits
from bayes_linclass._checks import Seed
from bayes_linclass._warnings import ApproximationWarning, SeparationWarning, noting, warn
from bayes_linclass.checks.tolerances import Tolerances, tolerances_of
from bayes_linclass.data.design import Design, build_design, design_under
from bayes_linclass.data.formulas.extrapolation import each_spline_once
from bayes_linclass.data.formulas.factor_checks import require_steady_label
from bayes_linclass.data.formulas.turns import turn_with
from bayes_linclass.data.new_rows import index_of
from bayes_linclass.data.tables import frames
from bayes_linclass.data.training import table_of
from bayes_linclass.estimators.probabilistic import ProbabilisticClassifier
from bayes_linclass.fits import sampling
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.methods import ladder
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.workflow.assumptions.replication import predictive_check
from bayes_linclass.workflow.effects import averaging, changes, hypotheses, subgroups
from bayes_linclass.workflow.effects.wide_averaging import given_matrix, is_wide_matrix
from bayes_linclass.workflow.prediction.calibration import STRATEGIES, Calibration, calibration_of
from bayes_linclass.workflow.prediction.loo import LeaveOneOut, leave_one_out
from bayes_linclass.workflow.prediction.performance import NO_SLOPE, performance_of
from bayes_linclass.workflow.validation import checking, containers, record
from bayes_linclass.workflow.validation.findings import Findings
from bayes_linclass.workflow.validation.given_reference import against_given
from bayes_linclass.workflow.validation.verdict import MOST_ROWS, Validation, sampled_rows, severity

B = TypeVar("B", bound=BayesianFit)


class BayesianClassifier(ProbabilisticClassifier[B]):
    keep_data: bool
    random_state: Seed

    @property
    def log_evidence_(self) -> float:
        """ln p(labels | features); for a generative model, ln p(labels, features)."""
        try:
            return self._with_evidence(self._fit).log_evidence
        except ValueError as error:
            raise AttributeError(str(error)) from None

    def summary(self, *, level: float = 0.95, direction: bool = False) -> pd.DataFrame:
        """A row for each parameter: `mean`, `sd`, and the interval's `lower` and `upper`.

        `direction` adds `p_direction`, the probability of the parameter's likelier sign.
        """
        names, values = self._fit.leading(_checks.tails(level))
        size = self._fit.n_coefficients
        table = pd.DataFrame(values.T[:size], names[:size], ["mean", "sd", "lower", "upper"])
        if direction:
            table["p_direction"] = self._fit.direction()[:size]
        return self._labelled(table, level)

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Update with a batch of rows: the last posterior is the next prior. No rows are kept.

        The first batch fixes the columns and their levels, and the classes unless `classes` lists
        them. A model fitted with a formula takes a frame and no `y`.
        """
        self._check_parameters()
        if frames.is_dask(X):
            raise TypeError("partial_fit takes a batch in memory. Give Dask data to fit.")
        with noting():
            fit = self._after_batch(X, y, classes, sample_weight)
            return self._hold(fit.with_noted_warnings(), None)

    def _after_batch(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> B:
        if fitted := self.__sklearn_is_fitted__():
            self._fit.require_meaning("update")
        formula = self._formula if fitted else self._formula_for(X)
        if formula is not None and (formula.groups or formula.smooths) and self._needs().learns_sds:
            raise ValueError(
                f"partial_fit cannot update {'group-level terms' if formula.groups else 'smooths'}"
                ": their posterior is no Gaussian that could be the next prior. Fit all of the "
                "rows at once."
            )
        if self._roles.ordered or (fitted and self._schema.order):
            raise ValueError(
                "partial_fit cannot update ordered classes: a batch that lacks a class could put "
                "its cutpoints out of order. Fit all of the rows at once, or as Dask data."
            )
        needs = self._needs_for(y, formula)
        if fitted and classes is not None and set(classes) != set(self.classes_):
            raise ValueError(
                f"classes must stay {_checks.listing(self.classes_)}, as first fitted."
            )
        with turn_with(X, formula):
            table = table_of(formula, X, y, sample_weight, needs.discrete)
            if y is None and formula is not None:
                require_steady_label(formula, frames.as_table(X), "batch")
            if fitted:
                design = design_under(self._schema, table, needs)
            else:
                design = build_design(table, needs, formula, classes)
        if not fitted:
            return self._update(None, design)
        updated = self._update(self._fit, design)
        return replace(updated, schema=design.schema.after(self._schema))

    def probability_draws(self, X: Any, draws: int = 100, *, random_state: Seed = None) -> Array:
        """(draws, n, K) class probabilities, each set from a new draw of the posterior."""
        fit, (rows, gaps), size = self._fit, self._rows_and_gaps(X), _checks.count("draws", draws)
        cells = size * max(rows.n_rows * len(self.classes_), fit.draw_size)
        _limits.require(cells, _limits.CELLS, "probabilities", "Give fewer rows or fewer draws.")
        drawn = fit.draw(size, rng := np.random.default_rng(self._next_seed(random_state)))
        found = rows.collect(fit.probabilities_at(drawn), size * fit.width)
        return (found if gaps is None else gaps.under_draws(found, drawn, rng)).transpose(1, 2, 0)

    def to_pymc(self) -> Any:
        """The same model and prior as a plain `pm.Model`, to sample or to extend."""
        if caveat := self._fit.refusal("twin"):
            warn(caveat, ApproximationWarning)
        return sampling.pymc_model_of(self._fit, self._training("to_pymc()"))

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        *,
        tune: int = sampling.TUNE,
        target_accept: float = sampling.TARGET_ACCEPT,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        random_state: Seed = None,
    ) -> Any:
        """NUTS draws of the twin, `draws` in each chain, in ArviZ's own container.

        `log_likelihood` (for ArviZ's `loo`) and `posterior_predictive` each add a value for every
        row and draw. Chains that fail their diagnostics give a `ConvergenceWarning`.
        """
        design, seed = self._training("sample()"), self._next_seed(random_state)
        per_row, nuts = (log_likelihood, posterior_predictive), (tune, target_accept)
        return containers.drawn(self._fit, design, draws, chains, per_row, seed, nuts)

    def to_arviz(
        self,
        draws: int | None = None,
        chains: int = 4,
        *,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        random_state: Seed = None,
    ) -> Any:
        """Draws from the fitted posterior, in the container and under the names of `sample()`.

        Each chain has `draws`: by default 1,000, or all that a fit by MCMC holds if that is fewer.
        The container's `attrs` give the fit's `method`, and the true effective size as `ess`.
        """
        per_row = log_likelihood, posterior_predictive
        design = self._training("A value for each row") if any(per_row) else self._design
        seed = self._next_seed(random_state)
        return containers.drawn(self._fit, design, draws, chains, per_row, seed)

    def prior_predictive(
        self, X: Any = None, draws: int = 500, *, random_state: Seed = None
    ) -> Any:
        """Draws from the prior, with their labels and probabilities, in ArviZ's container."""
        rows = self._training("prior_predictive() without X").rows if X is None else self._rows(X)
        size, seed = _checks.count("draws", draws), self._next_seed(random_state)
        return containers.prior_container(self._fit, rows, size, seed)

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
        against : "nuts" on the twin; for logistic models, "chains" or "importance", which compile
            nothing; or your own draws, which are checked first. "auto" takes the cheapest that
            gives a verdict. The fit's own method cannot clear it, so chains must then agree too.
        X : the rows whose probabilities are compared; by default the training rows. Of more than
            20,000, an even sample is taken.
        tolerances : the bands, if not the default `Tolerances()`.
        draws : a fixed number (for NUTS, in each chain). By default, enough for a verdict.
        level : of the intervals that are compared.
        """
        tolerances = tolerances_of(tolerances)
        _checks.tails(level)
        if isinstance(against, str):
            _checks.choice("against", against, checking.REFERENCES)
        self_contained = X is not None and not isinstance(against, str) and self._design is None
        design = None if self_contained else self._training("validate()")
        size = None if draws is None else _checks.count("draws", draws, least=8)
        # So that the one seed which a report states fixes all of its figures.
        fit = replace(self._fit, seed=self._seed(random_state))
        (rows, index), chains = self._checked_rows(X, design), _checks.count("chains", chains)
        if design is None:
            fit.require_meaning("twin")
        solved: Any = [(fit, None)] if design is None else self._fit.solved(design)
        if isinstance(against, str):
            fit, options = fit.for_a_check(), (against, size, chains, rows, tolerances)
            checks = [
                (checking.checked(replace(each, seed=fit.seed).for_a_check(), own, *options), own)
                for each, own in solved
            ]
        else:
            each, own = solved[0]
            checks = [
                (against_given(replace(each, seed=fit.seed), own, against, rows, tolerances), own)
            ]
        worst, own = max(checks, key=lambda check: severity(check[0]))
        return Validation(worst, design, index, level, lambda found: ladder.cure(found, own), fit)

    def to_html(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str | None = None,
        against: Any = "auto",
        level: float = 0.95,
        random_state: Seed = None,
    ) -> str | None:
        """Check the posterior and write a report as one file, or return it if there is no path.

        `against` is as in `validate`. If no check can run, or with "auto" none but a long NUTS,
        the report's verdict is "not shown". An `ApproximationWarning` then says so, unless the fit
        is by chains that pass their own diagnostics.
        """
        record.require_page_options(path, title)
        design = self._training("to_html()")
        seed = self._seed(random_state)
        try:
            check = self.validate(against, level=level, random_state=seed)
        except checking.Uncheckable as obstacle:
            fit = replace(self._settled(), seed=seed).for_a_check()
            if not record.vouches_for_itself(fit):
                warn(f"The report's posterior is not checked. {obstacle}", ApproximationWarning)
            page = record.unchecked_page(Findings(fit, design, level), str(obstacle), title)
            return record.delivered(page, path)
        return check.to_html(path, title=title)

    def loo(self) -> LeaveOneOut:
        """How well each label is predicted with its row left out. Only a few rows are refitted."""
        return leave_one_out(self._fit, self._training("loo()"))

    def calibration(
        self, bins: int = 10, *, level: float = 0.95, strategy: str = "uniform"
    ) -> Calibration:
        """The reliability curve, log loss and Brier score of the leave-one-out probabilities.

        They are of the true posterior, so a fit that is not good gives an `ApproximationWarning`.
        The bins are of equal width, or with `strategy="quantile"` of equal count.
        """
        _checks.choice("strategy", strategy, STRATEGIES)
        _limits.require(_checks.count("bins", bins), _limits.BINS, "bins", "Ask for fewer.")
        _checks.tails(level)
        loo = self.loo()
        if loo._caution is not None:
            warn(loo._caution, ApproximationWarning)
        return calibration_of(loo, bins, level, strategy)

    def performance(self, *, level: float = 0.95) -> pd.DataFrame:
        """Leave-one-out AUC, log loss, Brier score, and calibration slope and intercept.

        Each row has an `estimate` and the `lower` and `upper` ends of its confidence interval. With
        more than two classes, "auc" is the mean over each class against the rest.
        """
        return self._performance(self.loo(), level)

    def posterior_predictive_check(
        self,
        by: str | Sequence[str] | None = None,
        *,
        level: float = 0.95,
        random_state: Seed = None,
    ) -> pd.DataFrame:
        """Observed against replicated class counts, in groups of rows, with two-sided p-values.

        The groups are the levels or quartiles of the model's columns, or of those in `by`: any
        columns of the table that a formula was fitted to. "C(name)" asks for levels.
        """
        design = self._training("posterior_predictive_check()")
        self._fit.require_meaning("replication")
        return predictive_check(self._fit, design, by, level, self._seed(random_state))

    def prior_sensitivity(self, scales: Sequence[float] = (0.5, 2.0)) -> pd.DataFrame:
        """How far each mean moves, in sd, when the prior's sd is multiplied by each scale.

        `sensitive` marks a move of more than 0.35 sd: there the prior matters. With group-level
        terms or smooths, the prior of their sds is scaled too.
        """
        names, (mean, sd) = self._fit.leading(())
        # With imputed values, the refits are of one completed table.
        base = self._fit if self._schema.gaps is None else self._widened(1.0)
        (centre, unit), shifts = base.leading(())[1], {}
        for scale in np.atleast_1d(scales).tolist():
            other = self._widened(_checks.positive("Each scale", scale))
            shifts[f"shift_at_{scale:g}"] = (other.leading(())[1][0] - centre) / unit
        table = pd.DataFrame({"mean": mean, "sd": sd} | shifts, index=names)
        table["sensitive"] = table[list(shifts)].abs().max(axis=1) > Tolerances().mean[1]
        return self._labelled(table)

    def hypothesis(
        self, text: str | Sequence[str], *, level: float = 0.95, as_draws: bool = False
    ) -> pd.DataFrame:
        """The probability of an inequality between sums of parameters, or of each in a list.

        Names are those of `summary()`, as in ``"`rx[T.drug]` + 2 * age < 0"``. A row has the
        `mean`, `sd`, `lower` and `upper` of the left side less the right, and the `probability`.
        `as_draws` gives that difference's draws instead, as in `marginal_effects`.
        """
        self._fit.require_posterior()
        if as_draws:
            return hypotheses.hypothesis_draws(self._fit, text)
        return hypotheses.hypothesis_table(self._fit, text, level)

    @each_spline_once
    def marginal_effects(
        self,
        X: Any = None,
        *,
        by: str | Sequence[str] | None = None,
        weights: Any = None,
        level: float = 0.95,
        as_draws: bool = False,
    ) -> pd.DataFrame:
        """The average change in probability per unit of each raw column, or from level to level.

        The average is over the training rows with their weights, or over X with `weights`: a
        column's name or an array. A column that held 0 and 1 in training is changed from 0 to 1.
        One with no slope, as in I(age > 40), is changed from its lower to its upper quartile.
        Of a matrix with more than 5,000 columns, only the strongest 100 are given.

        `by` names columns, and the average is then taken within each of their levels, or each
        quarter of a measurement. `as_draws` gives the draws instead, a column for each row of the
        table. Row i is the same draw of the posterior in every call, so columns can be compared.
        """
        _checks.tails(level)
        averaged, sets = self._averaged_over(X, weights, by)
        if isinstance(averaged, Rows):
            found = changes.wide_marginal_effects(self._fit, averaged, sets)
        else:
            training = averaged
            if X is not None:
                # A loaded model, or one of Dask data, has no training rows at hand.
                with suppress(ValueError):
                    training = averaging.training_rows(self._fit, self._training("An effect"))
            found = changes.marginal_effects(self._fit, averaged, training, sets)
        return found.draws() if as_draws else found.table(level)

    @each_spline_once
    def contrast(
        self,
        first: Mapping[str, Any],
        second: Mapping[str, Any],
        X: Any = None,
        *,
        scale: str = "difference",
        by: str | Sequence[str] | None = None,
        weights: Any = None,
        level: float = 0.95,
        as_draws: bool = False,
    ) -> pd.DataFrame:
        """The average probability with columns set as in `first`, against that with `second`.

        `scale` is "difference", "ratio" (the risk ratio) or "odds_ratio". A ratio is of the two
        averages, draw by draw, and its table has a `median` too. The other arguments are those of
        `marginal_effects`.
        """
        _checks.tails(level)
        _checks.choice("scale", scale, list(changes.SCALES))
        averaged, sets = self._averaged_over(X, weights, by)
        found = changes.contrast(self._fit, first, second, averaged, scale, sets)
        return found.draws() if as_draws else found.table(level)

    @abstractmethod
    def _update(self, last: B | None, design: Design) -> B:
        """The fit after a batch of rows. `last` is None for the first."""

    def _checked_rows(self, X: Any, design: Design | None) -> tuple[Rows, pd.Index]:
        # Dask may order rows anew on each pass, and few enough are labelled by their index.
        X = X.compute() if frames.is_dask_frame(X) and len(X) <= MOST_ROWS else X
        own = design if X is None else None
        return sampled_rows(
            *((own.rows, own.index) if own else (self._rows_and_gaps(X)[0], index_of(X)))
        )

    def _performance(self, loo: LeaveOneOut, level: float) -> pd.DataFrame:
        table = performance_of(loo, level)
        for doubt in table.attrs["doubts"]:
            warn(doubt, SeparationWarning if doubt == NO_SLOPE else ApproximationWarning)
        return table

    def _widened(self, factor: float) -> BayesianFit:
        return self._fit.widened(factor)

    def _training(self, purpose: str) -> Design:
        self._fit.require_posterior()
        return self._rows_kept(purpose)

    def _seed(self, random_state: Seed) -> int:
        """For a figure, which must be the same at every call."""
        return self._fit.seed if random_state is None else _checks.seed_from(random_state)

    def _next_seed(self, random_state: Seed) -> int:
        """For draws, which must be new at every call. A seeded model's repeat on a rerun."""
        if random_state is None and self.random_state is not None:
            self._fit.require_posterior()
            random_state = vars(self)["_fit"].stream
        return _checks.seed_from(random_state)

    def _averaged_over(self, X: Any, weights: Any, by: Any) -> tuple[Any, Any]:
        """The rows, and their sets. A wide matrix stays as it is, and others become a table."""
        wide = is_wide_matrix(self._fit)
        if X is not None:
            given = (given_matrix if wide else averaging.given_rows)(self._fit, X, weights)
            return given, None if by is None else subgroups.of_given_rows(self._schema, by, given)
        if weights is not None:
            raise ValueError("weights go with X. The training rows keep the weights of the fit.")
        design = self._training("An effect without X")
        rows = design.rows if wide else averaging.training_rows(self._fit, design)
        return rows, None if by is None else subgroups.of_training_rows(design, by)
