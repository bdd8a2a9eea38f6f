"""Estimators with a posterior. Each member hands its question to the fit or to `workflow`."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from bayes_linclass import _checks, _limits
from bayes_linclass._checks import Seed
from bayes_linclass._warnings import ApproximationWarning, noting, warn
from bayes_linclass.checks.tolerances import Tolerances, tolerances_of
from bayes_linclass.data.design import Design, build_design, design_under
from bayes_linclass.data.formulas.factor_checks import require_steady_label
from bayes_linclass.data.formulas.turns import turn_with
from bayes_linclass.data.new_rows import index_of
from bayes_linclass.data.tables import frames
from bayes_linclass.data.training import table_of
from bayes_linclass.estimators.effects import WithEffects
from bayes_linclass.estimators.judging import WithJudging
from bayes_linclass.estimators.probabilistic import ProbabilisticClassifier
from bayes_linclass.fits import sampling
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.methods import ladder
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.workflow.assumptions.replication import predictive_check
from bayes_linclass.workflow.prediction.judged import Judged
from bayes_linclass.workflow.prediction.loo import LeaveOneOut, leave_one_out
from bayes_linclass.workflow.validation import checking, containers, record
from bayes_linclass.workflow.validation.findings import Findings
from bayes_linclass.workflow.validation.given_reference import against_given
from bayes_linclass.workflow.validation.verdict import MOST_ROWS, Validation, sampled_rows, severity

B = TypeVar("B", bound=BayesianFit)
LABELS_IGNORED = (
    "Any labels in X were ignored: this verdict is of the computation alone. To see how well the "
    "model predicts those rows, use performance(data=...)."
)


class BayesianClassifier(WithEffects, WithJudging, ProbabilisticClassifier[B]):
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
        X : the rows whose probabilities are compared, 20,000 at most; by default the training
            rows. Their labels are ignored: to judge predictions, use `performance(data=)`.
        tolerances : the bands, if not the default `Tolerances()`.
        draws : a fixed number (for NUTS, in each chain). By default, enough for a verdict.
        level : of the intervals that are compared.
        """
        tolerances = tolerances_of(tolerances)
        _checks.tails(level)
        if isinstance(against, str):
            _checks.choice("against", against, checking.REFERENCES)
        elif isinstance(against, pd.DataFrame) and self._schema.label in against:
            raise TypeError(
                "validate() checks the computation against a reference, and uses no labels. To see "
                "how well the model predicts this table, use performance(data=...)."
            )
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
        found = Validation(worst, design, index, level, lambda each: ladder.cure(each, own), fit)
        found.reasons[0] += f" {LABELS_IGNORED}" * (X is not None)
        return found

    def to_html(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str | None = None,
        against: Any = "auto",
        data: Any = None,
        weights: Any = None,
        level: float = 0.95,
        random_state: Seed = None,
    ) -> str | None:
        """Check the posterior and write a report as one file, or return it if there is no path.

        `against` is as in `validate`. If no check can run, or with "auto" none but a long NUTS,
        the report's verdict is "not shown". `data` and `weights`, as in `performance`, add a
        section on another table.
        """
        record.require_page_options(path, title)
        design = self._training("to_html()")
        seed = self._seed(random_state)
        other = None if data is None and weights is None else self._judged(data, weights)
        try:
            check = self.validate(against, level=level, random_state=seed)
        except checking.Uncheckable as obstacle:
            return record.delivered(
                self._unchecked_page(obstacle, design, other, title, level, seed), path
            )
        return check._beside(other).to_html(path, title=title)

    def loo(self) -> LeaveOneOut:
        """How well each label is predicted with its row left out. Only a few rows are refitted."""
        return leave_one_out(self._fit, self._training("loo()"))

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

    def _unchecked_page(
        self,
        obstacle: Exception,
        design: Design,
        other: Judged | None,
        title: str | None,
        level: float,
        seed: int,
    ) -> str:
        fit = replace(self._settled(), seed=seed).for_a_check()
        if not record.vouches_for_itself(fit):
            warn(f"The report's posterior is not checked. {obstacle}", ApproximationWarning)
        return record.unchecked_page(Findings(fit, design, level, other), str(obstacle), title)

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
