"""Estimators with a posterior: its summary, its draws and its PyMC twin."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_linclass import _checks, _limits
from bayes_linclass._checks import Seed
from bayes_linclass._warnings import ConvergenceWarning, warn
from bayes_linclass.data import frames
from bayes_linclass.data.design import Design, build_design, design_under
from bayes_linclass.data.factor_checks import point_out_unsteady_label
from bayes_linclass.data.tables import table_of
from bayes_linclass.data.turns import turn_with
from bayes_linclass.estimators.probabilistic import ProbabilisticClassifier
from bayes_linclass.fits import sampling
from bayes_linclass.fits.bayesian import Inference
from bayes_linclass.numerics.rows import Array, RowSource


class PosteriorClassifier(ProbabilisticClassifier):
    """`_design` holds the training rows by reference, or is None."""

    keep_data: bool
    random_state: Seed
    _design: Design | None

    @property
    def log_evidence_(self) -> float:
        """ln p(labels | features); for a generative model, ln p(labels, features)."""
        try:
            return self._inference.log_evidence
        except ValueError as error:
            raise AttributeError(str(error)) from None

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter: `mean`, `sd`, and the interval's `lower` and `upper`."""
        inference = self._inference
        values = inference.marginals(_checks.tails(level)).T
        return self._labelled(
            pd.DataFrame(values, inference.names, ["mean", "sd", "lower", "upper"])
        )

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
        fitted = self.__sklearn_is_fitted__()
        formula = self._formula if fitted else self._formula_for(X)
        needs = self._needs_under(formula)
        if fitted and classes is not None and set(classes) != set(self.classes_):
            raise ValueError(
                f"classes must stay {_checks.listing(self.classes_)}, as first fitted."
            )
        with turn_with(X, formula):
            table = table_of(formula, X, y, sample_weight, needs.discrete)
            if y is None and formula is not None:
                point_out_unsteady_label(formula, frames.as_table(X), "batch")
            if fitted:
                design = design_under(self._schema, table, needs)
            else:
                design = build_design(table, needs, formula, classes)
        if not fitted:
            self._restore(self._first_batch(design), None)
            return self
        updated = self._next_batch(design)
        self._restore(replace(updated, schema=design.schema.after(self._schema)), None)
        return self

    def probability_draws(self, X: Any, draws: int = 100, *, random_state: Seed = None) -> Array:
        """(draws, n, K) class probabilities, each set from one draw of the posterior."""
        inference, rows, size = self._inference, self._rows(X), _checks.count("draws", draws)
        cells = size * max(rows.n_rows * len(self.classes_), inference.draw_size)
        _limits.require(cells, _limits.CELLS, "probabilities", "Give fewer rows or fewer draws.")
        at_draws = inference.probabilities_at(inference.draw(size, self._rng(random_state)))
        return rows.collect(at_draws, size * inference.width).transpose(1, 2, 0)

    def to_pymc(self) -> Any:
        """The same model and prior as a plain `pm.Model`, to sample or to extend."""
        return self._inference.twin(self._training("to_pymc()")).model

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
        pointwise = (log_likelihood, posterior_predictive)
        return self._sample(
            self._inference, draws, chains, tune, target_accept, pointwise, random_state
        )

    def to_arviz(
        self,
        draws: int = 1000,
        chains: int = 4,
        *,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        random_state: Seed = None,
    ) -> Any:
        """Draws from the fitted posterior, in the container and under the names of `sample()`."""
        from bayes_linclass.fits import containers

        inference, seed = self._inference, self._seed(random_state)
        size = _checks.count("draws", draws) * _checks.count("chains", chains)
        sampling.require_room(inference, size)
        extras = self._extras(size, (log_likelihood, posterior_predictive))
        values = inference.draw(size, np.random.default_rng(seed))
        return containers.posterior_container(
            inference, self._design, values, chains, {}, extras, seed
        )

    def prior_predictive(
        self, X: Any = None, draws: int = 500, *, random_state: Seed = None
    ) -> Any:
        """Draws from the prior, with their labels and probabilities, in ArviZ's container."""
        from bayes_linclass.fits import containers

        rows = self._training("prior_predictive() without X").rows if X is None else self._rows(X)
        size, seed = _checks.count("draws", draws), self._seed(random_state)
        return containers.prior_container(self._inference, rows, size, seed)

    @abstractmethod
    def _next_batch(self, design: Design) -> Any: ...

    def _first_batch(self, design: Design) -> Any:
        return self._solve(design)

    @property
    def _inference(self) -> Inference:
        return self._fitted

    def _fit_design(self, design: Design) -> Self:
        self._restore(self._solve(design), design if self.keep_data else None)
        return self

    def _restore(self, fit: Any, design: Design | None) -> None:
        self._fit, self._design = fit, design

    def _to_save(self, include_data: bool) -> tuple[Any, Design | None]:
        fit, design = self._fitted, self._training("include_data") if include_data else None
        if design is not None:
            design.rows.in_memory("include_data")
        return fit, design

    def _training(self, purpose: str) -> Design:
        if self._fitted and self._design is None:
            raise ValueError(
                f"{purpose} needs the training rows, and this model holds none. They are dropped "
                "by keep_data=False, by partial_fit, and by saving without include_data=True."
            )
        assert self._design is not None
        self._design.require_unchanged()
        return self._design

    def _seed(self, random_state: Seed) -> int:
        """A call's own `random_state`; else the model's; else, with neither, a fresh one."""
        if random_state is None and self.random_state is not None:
            return self._fitted.seed
        return _checks.seed_from(random_state)

    def _rng(self, random_state: Seed) -> np.random.Generator:
        return np.random.default_rng(self._seed(random_state))

    def _intervals(self, rows: RowSource, tails: tuple[float, float]) -> Array | None:
        return self._inference.intervals(rows, tails)

    def _extras(self, n_draws: int, pointwise: tuple[bool, bool]) -> Any:
        from bayes_linclass.fits import containers

        if not any(pointwise):
            return None
        return containers.pointwise(self._training("A value for each row"), n_draws, *pointwise)

    def _sample(
        self,
        inference: Inference,
        draws: int,
        chains: int,
        tune: int,
        target_accept: float,
        pointwise: tuple[bool, bool],
        random_state: Seed,
    ) -> Any:
        from bayes_linclass.fits import containers

        size = _checks.count("draws", draws) * _checks.count("chains", chains)
        if _checks.positive("target_accept", target_accept) >= 1:
            raise ValueError(f"target_accept must be below 1, not {target_accept}.")
        design, seed = self._training("sample()"), self._seed(random_state)
        sampling.require_room(inference, size)
        extras, tune = self._extras(size, pointwise), _checks.count("tune", tune)
        twin = inference.twin(design)
        run = sampling.run_twin(inference, twin, draws, chains, seed, target_accept, tune)
        if run.problems:
            warn(
                f"These draws cannot be trusted: {'; '.join(run.problems)}. Ask for more draws, "
                "or against divergences raise target_accept.",
                ConvergenceWarning,
            )
        return containers.posterior_container(
            inference, design, run.draws, chains, run.statistics, extras, seed
        )
