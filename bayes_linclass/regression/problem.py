"""A model with its rows, and what has been worked out for them, so that nothing is fitted twice."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from bayes_linclass import _limits
from bayes_linclass._patience import affordable
from bayes_linclass.numerics.draws import room_for
from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.numerics.threads import borrowed_threads
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.budget import Budget
from bayes_linclass.regression.chains.coordinates import Coordinates
from bayes_linclass.regression.chains.plan import Plan, plan_for
from bayes_linclass.regression.chains.rows import distinct
from bayes_linclass.regression.chains.sampler import Chains
from bayes_linclass.regression.inference.conditional import Conditional
from bayes_linclass.regression.inference.costs import seconds_given_h, seconds_per_draw
from bayes_linclass.regression.inference.diagonal_start import by_diagonal, diagonal_start
from bayes_linclass.regression.inference.ep import EP_SWEEPS, laplace_sites
from bayes_linclass.regression.inference.expansion import Expansion, expansion_of
from bayes_linclass.regression.inference.laplace_error import LaplaceError, laplace_error
from bayes_linclass.regression.inference.mode_search import Solver
from bayes_linclass.regression.inference.nested import (
    Nested,
    integrate,
    peak,
    single,
)
from bayes_linclass.regression.inference.newton import WARM_START_ROWS
from bayes_linclass.regression.inference.objective import Objective
from bayes_linclass.regression.inference.variational import variational_gaussian
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.posterior import Mixture, mixture_of
from bayes_linclass.regression.sampling.collapsed import EVEN_ESS, Collapsed, least_seconds
from bayes_linclass.regression.sampling.importance import ImportanceSample, Sampler, Target
from bayes_linclass.regression.sampling.targets import OfTheta, OverExpansion, OverH
from bayes_linclass.regression.terms.base import Frozen, ScaledTerm
from bayes_linclass.twins.arviz_adapter import smooth_log_weights

T = TypeVar("T")
# The effective draws that are aimed at, under a term with scales of columns. With smooths every
# figure is checked, so draws go on for as long as one of them needs it.
SCALED_ESS, SMOOTH_ESS = 10_000, 4_500
# From this many rows for each coefficient, an expansion of the log likelihood is worth trying. Up
# to this error, it proposes draws about as well as EP does.
EXPANSION_ROWS, PROPOSING_ERROR = 200, 0.7
# A pilot sample, and then enough for a usable effective size.
FEWEST_DRAWS = 10_000
# In h, from the mode to the second fit that the chains' coordinates rest on.
FURTHER = 0.4


@dataclass(frozen=True, eq=False)
class Problem:
    conditional: Conditional
    total_weight: float
    # For one of many fits that are pooled, and so need few draws each.
    most_ess: int | None = None
    known: dict[str, Any] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.conditional.model

    @property
    def rows(self) -> RowSource:
        return self.conditional.rows

    @property
    def allows_ep(self) -> bool:
        return self.conditional.allows_ep

    @property
    def needs_no_check(self) -> bool:
        """Whether `nested` is near enough to predict a row that is left out.

        EP is, but Laplace's method only where its error is known to be small.
        """
        if self.allows_ep:
            return True
        return not self.model.terms and self.laplace.converged and self.error.is_small

    @cached_property
    def objective(self) -> Objective:
        """At the h where the search begins, if there is any."""
        return self.conditional.at(self.model.start)

    def but(self, **changes: Any) -> "Problem":
        """With other rows, another likelihood or another model."""
        return Problem(replace(self.conditional, **changes), self.total_weight)

    def latest(self, name: str, key: Any, work: Callable[[], T]) -> T:
        """It is worked out again only for another key."""
        if name not in self.known or self.known[name][0] != key:
            self.known[name] = key, work()
        return self.known[name][1]

    @cached_property
    def laplace(self) -> Nested:
        return self._integrated(self.conditional.by_laplace, "Nested Laplace")

    @cached_property
    def peak(self) -> Nested:
        """One Gaussian, at the mode of any h: all that chains need to start from."""
        if self.model.is_large:
            return diagonal_start(self.conditional)
        if not self.model.n_hyper:
            return self.laplace
        with borrowed_threads() if self.model.groups else nullcontext():
            return peak(self._solver, self.model, "Finding the mode")

    @property
    def _solver(self) -> Solver:
        if self.model.is_large:
            return partial(by_diagonal, self.conditional)
        return self.conditional.by_ep if self.allows_ep else self.conditional.by_laplace

    def ep(self, sweeps: int = EP_SWEEPS) -> Nested:
        """It runs again only if it was cut short, and may now take more sweeps."""
        last, allowed = self.known.get("ep", (None, 0))
        if last is None or (not last.converged and last.n_iter == allowed < sweeps):
            start = (
                None if self.model.n_hyper else laplace_sites(self.objective, self.mode.location)
            )
            solve = partial(self.conditional.by_ep, sweeps=sweeps)
            self.known["ep"] = self._integrated(solve, "Nested EP", start), sweeps
        return self.known["ep"][0]

    @property
    def nested(self) -> Nested:
        """The better of the two that applies."""
        return self.ep() if self.allows_ep else self.laplace

    @property
    def rough(self) -> Nested:
        """Enough to propose draws from."""
        if self.is_expanded:
            return self.expansion.nested
        return self._of_few_nodes if self.is_better_drawn else self.nested

    @property
    def is_better_drawn(self) -> bool:
        """Whether a mixture of Gaussians is not worth checking against draws, which could be kept.

        A smooth's posterior has long tails, and with many rows each node costs a pass over them.
        """
        return self.has_many_rows or self.model.smooths is not None

    @cached_property
    def _of_few_nodes(self) -> Nested:
        return self._integrated(self._solver, "Finding the sds", few=True)

    @property
    def can_expand(self) -> bool:
        model = self.model
        is_gaussian = not (model.has_heavy_tails or model.obstacle("laplace"))
        return is_gaussian and model.n_hyper > 0 and model.groups is None

    @property
    def has_many_rows(self) -> bool:
        least = max(WARM_START_ROWS, EXPANSION_ROWS * self.model.columns.size)
        return self.can_expand and self.rows.n_rows >= least

    @property
    def is_expanded(self) -> bool:
        return self.has_many_rows and self.expansion.error <= PROPOSING_ERROR

    @cached_property
    def expansion(self) -> Expansion:
        return expansion_of(self.conditional)

    def mixture(self, nested: Nested) -> Mixture:
        return self.latest(f"mixture {id(nested)}", nested, lambda: mixture_of(nested, self.model))

    def _integrated(
        self, solve: Solver, title: str, start: Array | None = None, few: bool = False
    ) -> Nested:
        # With groups the products are small, and BLAS's own threads only slow them.
        with borrowed_threads() if self.model.groups else nullcontext():
            if self.model.n_hyper:
                return integrate(solve, self.model, title, few)
            return single(solve(self.model.start, start, 0.0, False))

    @cached_property
    def _stand_in(self) -> "Problem":
        model, count = self.model, self.model.columns.size

        def slopes_at(term: ScaledTerm, scale: float) -> tuple[Array, Array]:
            wide = Frozen(term.columns, np.array([scale]), {}, np.empty(0))
            scaled = tuple(wide if each is term else each for each in model.scaled)
            found = self.but(model=replace(model, scaled=scaled)).guide.peak.centre.gaussian
            sizes, places = np.abs(found.location[-count:]), model.places(term)
            sds = model.units.sd, found.precision.last(count).sd
            return (sizes / sds[0])[places].max(axis=1), (sizes / sds[1])[places].max(axis=1)

        scaled = tuple(term.stand_in(partial(slopes_at, term)) for term in model.scaled)
        return self.but(model=replace(model, scaled=scaled))

    @property
    def guide(self) -> "Problem":
        """Itself; or where no Gaussian is near its posterior, one that chains can start from."""
        has_no_gaussian = any(term.obstacle("laplace") for term in self.model.scaled)
        return self._stand_in if has_no_gaussian else self

    # Without terms, Laplace's error can be estimated from the mode alone.

    @property
    def mode(self) -> GaussianPosterior:
        return self.laplace.centre.gaussian

    @cached_property
    def error(self) -> LaplaceError:
        return laplace_error(self.objective, self.mode, self.total_weight)

    @property
    def is_screened(self) -> bool:
        """Whether its rows are so many that a rough look at the error comes first."""
        likelihood = self.conditional.likelihood
        # A few random directions can miss the one along a narrow gap between cutpoints.
        has_gaps = likelihood.ordered and likelihood.n_predictors > 1
        # Of sparse rows, the exact estimate costs no more.
        return self.rows.n_rows >= WARM_START_ROWS and not (has_gaps or self.rows.is_sparse)

    @cached_property
    def quick_error(self) -> LaplaceError:
        return self.error_of(self.mode) if self.is_screened else self.error

    def error_of(self, gaussian: GaussianPosterior) -> LaplaceError:
        """Of Laplace's Gaussian, or of that one moved."""
        options = self.total_weight, self.is_screened, gaussian is self.mode
        return laplace_error(self.objective, gaussian, *options)

    @cached_property
    def matched(self) -> GaussianPosterior:
        """A Gaussian with about the posterior's moments."""
        if self.allows_ep:
            return self.ep().centre.gaussian
        if self.conditional.likelihood.ordered:
            # Any Gaussian reaches cutpoints that meet, so the curvature has no average under one.
            return self.mode.moved(self.error.shift)
        return variational_gaussian(self.objective, self.mode)

    # Importance sampling.

    def target(self, start: GaussianPosterior | None = None) -> Target:
        """Without terms, it starts from the cheapest Gaussian that will do, if not from `start`."""
        if self.model.n_hyper:
            return self.collapsed if self.model.groups else self._over_h
        if self.model.terms:
            start = self.mode
        elif start is None:
            start = self.mode.moved(self.error.shift) if self.error.is_small else self.matched
        return OfTheta(self.objective, self.model, start)

    @cached_property
    def collapsed(self) -> Collapsed:
        guide = self.guide
        assert guide.model.groups is not None
        parts = guide.conditional, guide.model, guide.rough, self.total_weight
        return Collapsed(*parts, guide.model.groups)

    @cached_property
    def _over_h(self) -> OverH:
        parts = self.conditional, self.model, self.rough, self.total_weight
        return OverH(*parts, at_modes=not (self.allows_ep or self.is_expanded))

    @property
    def can_sample(self) -> bool:
        allowed = not self.model.obstacle("importance")
        return allowed and (self.model.groups is None or self.collapsed.can_work)

    @property
    def has_time_to_sample(self) -> bool:
        with self.budget.for_importance():
            if self.model.groups is not None:
                return self.collapsed.has_time
            seconds = seconds_per_draw(self.objective) + seconds_given_h(self.model)
            return affordable(seconds, FEWEST_DRAWS) == FEWEST_DRAWS

    @property
    def sampling_comes_first(self) -> bool:
        """Whether to try importance sampling for draws, before any chains."""
        if not self.budget.allows_chains:
            return True
        return not self.needs_chains and self.can_sample and self.has_time_to_sample

    @property
    def wanted_ess(self) -> int:
        """A nearly Gaussian posterior is a narrow one, whose probabilities few draws pin down."""
        if self.most_ess is not None:
            return self.most_ess
        if self.model.groups is not None:
            return EVEN_ESS
        if self.model.terms:
            # Among more coefficients, the largest Monte Carlo error is larger.
            of_smooths = int(np.clip(48 * self.model.columns.size, SMOOTH_ESS, SCALED_ESS))
            return SCALED_ESS if self.model.smooths is None else of_smooths
        return max(4_000 if self.error.is_small else 16_000, 16 * self.model.columns.size)

    def sample(
        self, seed: int, start: GaussianPosterior | None = None, ess: int | None = None
    ) -> ImportanceSample:
        """With terms, one sample checks the approximations and takes their place if they fail."""

        def drawn(ess: int, stream: int) -> ImportanceSample:
            rng, room = np.random.default_rng([seed, stream]), room_for(self.model.layout.size)
            least = self.budget.least_ess(ess)
            with self.budget.for_importance():
                return Sampler(self.target(start), smooth_log_weights, rng, room, least).sample(ess)

        if self.model.terms:
            return self.latest("sample", seed, partial(drawn, self.wanted_ess, 4))
        return drawn(ess or self.wanted_ess, 0)

    def sample_of_expansion(self, seed: int) -> ImportanceSample:
        found, rng = self.expansion, np.random.default_rng([seed, 5])
        parts = self.conditional, self.model, found.nested, self.total_weight, found.quadratic
        return Sampler(OverExpansion(*parts), smooth_log_weights, rng).sample(SCALED_ESS)

    # Chains.

    @cached_property
    def _distinct_rows(self) -> Rows:
        return distinct(self.rows.in_memory("A fit by chains"))

    @cached_property
    def plan(self) -> Plan:
        return plan_for(self.model, self._distinct_rows, self.conditional.likelihood)

    @property
    def can_run_chains(self) -> bool:
        few = self.model.layout.n_effects <= _limits.LEVEL_EFFECTS
        return few and isinstance(self.rows, Rows) and not self.model.obstacle("chains")

    @property
    def budget(self) -> Budget:
        seconds = self.plan.seconds if self.can_run_chains else None
        return Budget(seconds, self.model.groups is not None)

    @property
    def needs_chains(self) -> bool:
        """Whether it is plain from the sizes that no other method would be confirmed sooner."""
        if self.model.obstacle("laplace"):
            return True
        if self.model.groups is None or not self.budget.allows_chains:
            return False
        return least_seconds(self.model.layout, self.rows.n_rows) > self.budget.importance_seconds

    @property
    def coordinates(self) -> Coordinates:
        model, near, further = self.model, self.guide.peak, None
        if model.shares_one_scale:
            further = self._solver(near.centre.h + FURTHER, near.centre.state, 0.0, False)
        return Coordinates(model, self.guide.model, near, further)

    def new_chains(self, rng: np.random.Generator) -> Chains:
        rows = self._distinct_rows
        return Chains(self.coordinates, rows, self.conditional.likelihood, self.plan, rng)

    def chains(self, seed: int) -> Chains:
        """Run until they have mixed, or their time is spent."""
        return self.latest(
            "chains", seed, lambda: self.new_chains(np.random.default_rng([seed, 9])).run()
        )

    def evidence(self, seed: int) -> tuple[float, float]:
        """From any chains that have been run, with its standard error."""
        chains = self.known["chains"][1] if "chains" in self.known else self.chains(seed)
        evidence, error = self.latest("evidence", chains, chains.log_evidence)
        return evidence, np.inf if chains.problems else error
