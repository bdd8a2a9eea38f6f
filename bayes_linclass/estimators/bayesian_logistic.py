"""Bayesian logistic regression (Bishop 4.5)."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass._checks import Seed
from bayes_linclass._patience import BATCH_SECONDS, unasked
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.design import Design, Needs
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.turns import turn_with
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.strongest import strongest
from bayes_linclass.data.training import Table, table_of
from bayes_linclass.estimators.base import of_fit
from bayes_linclass.estimators.bayesian import BayesianClassifier
from bayes_linclass.estimators.curves import WithCurves
from bayes_linclass.estimators.logistic import as_odds_ratios
from bayes_linclass.estimators.probabilistic import as_probabilities
from bayes_linclass.methods.fitting import Fitter
from bayes_linclass.methods.ladder import AUTO, METHODS
from bayes_linclass.numerics.evidence import check_scale
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.likelihoods import LINKS
from bayes_linclass.regression.likelihoods.softmax import Softmax
from bayes_linclass.regression.posterior import Coefficients
from bayes_linclass.regression.predictive import PREDICTIVES
from bayes_linclass.regression.priors.default import StatedPrior
from bayes_linclass.regression.priors.gaussian import GaussianPrior
from bayes_linclass.regression.priors.groups import GroupPrior
from bayes_linclass.regression.priors.shrinkage import (
    HorseshoePrior,
    RidgePrior,
    ShrinkagePrior,
    StudentTPrior,
)
from bayes_linclass.report.cards import MOST_ROWS, Card
from bayes_linclass.studies.fitting import Settings, fitted
from bayes_linclass.studies.imputation.first_table import with_repeats_apart
from bayes_linclass.studies.study import Study, started
from bayes_linclass.workflow.assumptions.proportional_odds import (
    ProportionalOdds,
    proportional_odds,
)
from bayes_linclass.workflow.effects.groups import (
    effects_table,
    factor_named,
    grouped,
    variation_table,
)
from bayes_linclass.workflow.effects.missing_information import beside_the_estimates
from bayes_linclass.workflow.effects.smooths import degrees_in_words, smooth_table
from bayes_linclass.workflow.prediction.loo import LeaveOneOut, leave_one_group_out


class BayesianLogisticRegression(WithCurves, BayesianClassifier[RegressionFit]):
    """Logistic, probit, cloglog, softmax or ordinal regression.

    Through `blc.fit` it takes smooths, such as `s(x)`, and group-level terms, such as `(1 | g)`. A
    fit that knows its posterior to be poor gives an `ApproximationWarning`.

    Parameters
    ----------
    prior : a `GaussianPrior`, `RidgePrior`, `StudentTPrior` or `HorseshoePrior`; or None for a weak
        Gaussian one that follows the columns' units.
    link : "logit", or for two or ordered classes "probit" or "cloglog".
    method : "auto" takes the cheapest of the others that a check shows to be good. They are
        "laplace"; "shifted" (Laplace with its means corrected); "ep" (expectation propagation, two
        classes); "importance"; "chains" (many short Hamiltonian chains); and "nuts".
    group_prior : a `GroupPrior` for such terms' sds and correlations, or None for its defaults.
    fit_intercept : whether the model has one.
    prior_scale : multiplies the sd of the coefficients' prior. "evidence" chooses it by the
        Laplace evidence, or with groups by that of nested EP.
    event : which of two classes the coefficients speak of; by default the second, in a
        categorical's own order or else sorted.
    reference : of unordered classes, the baseline that the others are set against.
    order : the classes from lowest to highest, for a cumulative model with shared slopes. True
        takes the order from an ordered categorical or from numbers, and False ignores any.
    max_iter : the most Newton steps, and the most sweeps of expectation propagation.
    keep_data : whether to keep the training rows, by reference, for checks and draws.
    random_state : seeds the fit, which is repeatable without it too, and the model's later draws.
    """

    _regression = True

    def __init__(
        self,
        prior: GaussianPrior | RidgePrior | StudentTPrior | HorseshoePrior | None = None,
        *,
        link: str = "logit",
        method: str = "auto",
        group_prior: GroupPrior | None = None,
        fit_intercept: bool = True,
        prior_scale: float | str = 1.0,
        event: Any = None,
        reference: Any = None,
        order: Any = None,
        max_iter: int = 200,
        keep_data: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.prior = prior
        self.link = link
        self.method = method
        self.group_prior = group_prior
        self.fit_intercept = fit_intercept
        self.prior_scale = prior_scale
        self.event = event
        self.reference = reference
        self.order = order
        self.max_iter = max_iter
        self.keep_data = keep_data
        self.random_state = random_state

    posterior_: Coefficients = of_fit(
        "coefficients",
        "Has `mean`, `cov` and `sd` of the raw coefficients, in the order of `summary()`. Those of "
        "any smooths' basis columns come after each class's others.",
    )
    method_: str = of_fit(
        "method.name", 'The method that gave the posterior: what "auto" settled on.'
    )
    n_iter_: int = of_fit("n_iter", "Newton steps, or sweeps of expectation propagation.")

    @property
    def prior_scale_(self) -> float:
        """The scale that was used. Under `RidgePrior`, the posterior mean of its s over 2.5."""
        return (self._fit.learned_scale or [self._fit.prior_scale])[0]

    @property
    def diagnostics_(self) -> dict[str, Any]:
        """`converged`, and the method's own figures, such as `pareto_k`, `ess` or `r_hat`.

        Sampling methods add `log_evidence_se`. For "auto", `tried` says what was tried and why,
        and `confirmed` is there, as False, if no method passed its check. `not_run` then lists any
        that would have taken long.
        """
        fit = self._with_evidence(self._fit)
        return fit.diagnostics | ({"tried": list(fit.trail)} if fit.trail else {})

    def predict_proba(
        self, X: Any, method: str | None = None, *, new_groups: bool = False
    ) -> Array:
        """(n, K) probabilities averaged over the posterior, in the order of `classes_`.

        `method` is "probit" (Bishop 4.153; the default after Laplace), "quadrature" (after EP),
        "monte_carlo" or "plugin". The first two take the posterior as Gaussian. After sampling, the
        default is within 0.002 of "monte_carlo", and far faster.
        The cloglog link has no such formula, so there "probit" is quadrature too.

        With group-level terms, a known level has its own effect, and an unseen one is averaged over
        the population. `new_groups` takes every level as unseen, and needs no grouping column.
        """
        if method is not None:
            _checks.choice("method", method, PREDICTIVES)
        return as_probabilities(self._as_if(new_groups)._logs_by_part(X, method))

    def predict(self, X: Any, *, new_groups: bool = False) -> Array:
        """The likeliest class of each row, in the labels' own type."""
        return BayesianClassifier.predict(self._as_if(new_groups), X)

    def predict_table(
        self, X: Any, *, level: float = 0.95, new_groups: bool = False
    ) -> pd.DataFrame:
        """A frame with X's index: `class`, then `p_`, `lower_` and `upper_` for each class.

        Each grouping adds a column such as `new_site`, true where the row's level is unseen. There
        the interval includes the variation between groups.
        """
        return BayesianClassifier.predict_table(self._as_if(new_groups), X, level=level)

    def probability_draws(
        self, X: Any, draws: int = 100, *, random_state: Seed = None, new_groups: bool = False
    ) -> Array:
        """(draws, n, K) class probabilities, each set from one draw of the posterior.

        The rows of one unseen group share a draw of its effect.
        """
        model = self._as_if(new_groups)
        return BayesianClassifier.probability_draws(model, X, draws, random_state=random_state)

    def summary(
        self, *, level: float = 0.95, odds_ratios: bool = False, direction: bool = False
    ) -> pd.DataFrame:
        """A row for each coefficient: `mean`, `sd`, and the interval's `lower` and `upper`.

        A smooth has only the slope of its straight line here; `curve()` gives the whole.
        `odds_ratios` adds the exponentials of the posterior median and of the interval's ends, and
        puts a few contrasts in the place of each curved term. `direction` adds `p_direction`, the
        probability of the coefficient's likelier sign.

        With imputed values there are three more columns. `missing_information` is the share of the
        variance that is due to them. `complete_mean` and `complete_sd` are from the complete rows.
        """
        tabulate = self._summary_for_readers if odds_ratios else self._coefficients
        return beside_the_estimates(
            tabulate(level, odds_ratios, direction=direction), self._fit, odds_ratios
        )

    def smooth_summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """A row for each smooth: the `mean`, `sd`, `lower` and `upper` of its sd, and its `edf`.

        That sd is its typical departure from a straight line, in log odds. `edf` is a curve's
        effective degrees of freedom: 1 for a straight line, and at most one fewer than its `k`
        knots. `k_too_small` is true if the rows are shown to curve more than those allow.
        """
        return self._labelled(smooth_table(self._fit, level), level)

    def group_summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """A row for each sd and correlation of the group-level terms, on the raw columns."""
        table = variation_table(grouped(self._fit, "group_summary()"), level)
        return self._labelled(table[: self._fit.model.layout.n_variation], level)

    def group_effects(self, group: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """How far each level of a grouping departs from the coefficients, by (level, term).

        `group` is its name in the formula, and may be left out if there is only one.
        """
        return self._labelled(
            effects_table(grouped(self._fit, "group_effects()"), group, level), level
        )

    def loo(self, groups: str | None = None) -> LeaveOneOut:
        """How well each label is predicted with its row left out. Only a few rows are refitted.

        With `groups`, the name of a grouping in the formula, the row's whole group is left out.
        """
        if groups is None:
            return super().loo()
        if self._schema.survey is not None:
            raise ValueError(
                "loo() already leaves out a survey's clusters whole. Leave out groups."
            )
        fit = grouped(self._fit, "loo(groups=...)")
        return leave_one_group_out(fit, self._training("loo()"), factor_named(fit.schema, groups))

    def proportional_odds(self) -> ProportionalOdds:
        """For ordered classes, whether each slope is the same at every cutpoint, as is assumed."""
        return proportional_odds(self._fit, self._training("proportional_odds()"))

    def laplace_error(self) -> pd.Series:
        """The estimated error of each Laplace mean, in sd, without sampling.

        Up to 0.1 is good and up to 0.35 fair. `describe()` judges the sds too. With groups it is
        the distance from nested EP, or with more classes from importance sampling.
        """
        fit = self._fit
        fit = fit if fit.error else fit.with_error(self._training("laplace_error()"))
        error = fit.coefficient_error
        if error is None:
            raise ValueError("The Laplace error of this model cannot be estimated. Use validate().")
        return pd.Series(error.mean_error, fit.names, name="laplace_error")

    def _coefficients(
        self, level: float, odds_ratios: bool, direction: bool = False
    ) -> pd.DataFrame:
        fit = self._fit
        table = super().summary(level=level, direction=direction)
        if fit.by_quantiles:
            caption = f"{table.columns.name}; from medians and quantiles"
            table = table.rename_axis(columns=caption)
        if odds_ratios:
            logs = fit.coefficients.quantiles((0.5, *_checks.tails(level)))
            table = table.assign(**as_odds_ratios(fit.link, *logs[:, fit.model.plain_places]))
        return table

    def _completed(self, figures: pd.DataFrame, odds_ratios: bool) -> pd.DataFrame:
        logs = figures[["median", "lower", "upper"]].to_numpy().T
        return figures.assign(**as_odds_ratios(self._fit.link, *logs)) if odds_ratios else figures

    def _check_parameters(self) -> None:
        _checks.choice("link", self.link, list(LINKS))
        self._roles.check()
        if self.method is not None:
            _checks.choice("method", self.method, [*METHODS, AUTO])
        _checks.count("max_iter", self.max_iter)
        check_scale("prior_scale", self.prior_scale)
        if not (self.prior is None or isinstance(self.prior, StatedPrior)):
            raise TypeError(
                "prior must be None, a blc.GaussianPrior(mean=..., sd=...), blc.RidgePrior(), "
                f"blc.StudentTPrior() or blc.HorseshoePrior(), not {self.prior!r}."
            )
        if isinstance(self.prior, ShrinkagePrior) and isinstance(self.prior_scale, str):
            raise ValueError(
                "prior_scale='evidence' is for a Gaussian prior. Leave it out: to learn the scale, "
                "RidgePrior() is enough."
            )
        if not (self.group_prior is None or isinstance(self.group_prior, GroupPrior)):
            raise TypeError(
                f"group_prior must be None or a blc.GroupPrior(sd=...), not {self.group_prior!r}."
            )

    def _treats_classes_alike(self) -> bool:
        # Of many classes, these priors are of each one's difference from the baseline.
        by_class = isinstance(self.prior, GaussianPrior | StudentTPrior | HorseshoePrior)
        if by_class and self.reference is not None:
            return False
        centred = not (isinstance(self.prior, GaussianPrior) and np.any(self.prior.mean))
        return centred and super()._treats_classes_alike()

    def _needs(self) -> Needs:
        return replace(super()._needs(), learns_sds=True, wide=True)

    def _settings(self, design: Design) -> Settings:
        if self.group_prior is not None and not design.schema.groups:
            raise ValueError(
                "A prior for groups was given, but the model has no group-level term. Add one to "
                "the formula, such as (1 | g), or leave that prior out."
            )
        fitter = Fitter(self.method or AUTO, self.max_iter, self.group_prior or GroupPrior())
        prior, seed = self.prior or StatedPrior(), _checks.seed_of_a_fit(self.random_state)
        return Settings(fitter, self.link, prior, self.prior_scale, seed, self.keep_data)

    def _solve(self, design: Design) -> RegressionFit:
        return self._settings(design).fit(design)

    def _fit_frame(
        self, formula: Formula | None, X: Any, y: Any, weights: Any, needs: Needs
    ) -> Self:
        if (origin := self._origin).had_a_survey:
            warn(
                "A survey design belongs to one call of blc.fit, so this fit takes the rows as "
                "independent, with any sample_weight as repeats.",
                DataWarning,
            )
        if not origin.imputes or formula is None or frames.as_table(X) is None:
            return super()._fit_frame(formula, X, y, weights, needs)
        study = Study(imputes=True)
        with turn_with(X, formula):
            table = with_repeats_apart(table_of(formula, X, y, weights, False, "impute"))
            design, table = started(study, formula, table, needs)
        return self._fit_study(study, design, table, needs)

    def _fit_study(self, study: Study, design: Design, table: Table, needs: Needs) -> Self:
        fit, design = fitted(self._settings(design), study, design, table, needs)
        return self._hold(fit.with_noted_warnings(), design if self.keep_data else None)

    def _as_if(self, new_groups: bool) -> Self:
        if not isinstance(new_groups, bool | np.bool_):
            raise TypeError(f"new_groups must be True or False, not {new_groups!r}.")
        if not new_groups:
            return self
        model = self._without_rows()
        model._new_groups = True
        return model

    def _update(self, last: RegressionFit | None, design: Design) -> RegressionFit:
        if (last is not None and last.model.scaled) or isinstance(self.prior, ShrinkagePrior):
            raise ValueError(
                "partial_fit needs a Gaussian prior: under any other, the posterior is no Gaussian "
                "that could be the next prior. Fit all of the rows at once."
            )
        with unasked(BATCH_SECONDS) if self.method in (None, AUTO) else nullcontext():
            if last is None:
                return self._solve(design).with_error(design).with_evidence(design)
            return Fitter(self.method or AUTO, self.max_iter).updated(last, design)

    def _widened(self, factor: float) -> RegressionFit:
        design = self._training("prior_sensitivity()")
        return Fitter(self.method_, self.max_iter).widened(self._fit, design, factor)

    def _with_evidence(self, fit: RegressionFit) -> RegressionFit:
        with suppress(ValueError):
            if not fit.has_evidence:
                return fit.with_evidence(self._training("The evidence"))
        return fit

    def _settled(self) -> RegressionFit:
        fit = self._fit
        # The rows may have been changed since the fit, which must not stop a save or a display.
        with suppress(ValueError):
            if not (fit.model.terms or fit.error):
                return fit.with_error(self._training("laplace_error()"))
        return fit

    def _card(self) -> Card:
        fit, table = self._with_evidence(self._fit), self._summary_for_readers(0.95, False)
        table = beside_the_estimates(table, fit, True)
        if fit.n_variation:
            table = pd.concat([table, variation_table(fit, 0.95)])
        if fit.method.estimates_error and (error := (fit := self._settled()).coefficient_error):
            errors = pd.Series(error.mean_error.round(2), fit.names)
            if table.index.isin(errors.index).all() and errors.index.is_unique:
                table["laplace_error"] = errors
        notes, band = fit.review()
        if fit.smoothness is not None:
            notes = [degrees_in_words(fit.schema.smooth_names, fit.smoothness.edf), *notes]
        if len(table) > MOST_ROWS and not fit.n_variation:
            table, rest = strongest(table, MOST_ROWS // 4)
            notes = [f"The strongest coefficients are shown. {rest} summary() has all.", *notes]
        return Card(fit.title, fit.describe(), table, notes, band)

    def _multi_class(self) -> bool:
        method = METHODS.get(str(self.method))
        takes_more = self.link == Softmax.link or self._roles.ordered
        return takes_more and (method is None or method.multi_class)
