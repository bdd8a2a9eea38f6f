"""Which way a fit's rows are left out. It is of the model itself, so that an approximation is first
corrected by sampling unless it needs no check."""

from dataclasses import dataclass

import numpy as np

from bayes_linclass._patience import CHECK_SECONDS, unasked
from bayes_linclass.numerics.draws import room_for
from bayes_linclass.numerics.rows import HeldOut, Rows
from bayes_linclass.regression.chains.posterior import sample_of_chains
from bayes_linclass.regression.left_out import count_nodes, counts, levels, rows
from bayes_linclass.regression.left_out.refit import with_refits
from bayes_linclass.regression.left_out.shifted import shifted_gaussian
from bayes_linclass.regression.likelihoods.binomial import Binomial
from bayes_linclass.regression.posterior import Posterior
from bayes_linclass.regression.problem import Problem
from bayes_linclass.regression.sampling.resampling import resampled

DRAWS, FEWEST_DRAWS = 4_000, 100
# With groups: the evaluations of a row's likelihood that are spent, and what a row of counts costs.
EFFORT, BINOMIAL_COST = 5e7, 200


@dataclass(frozen=True, eq=False)
class LeavingOut:
    problem: Problem
    posterior: Posterior
    converged: bool
    seed: int

    def each_row(self) -> HeldOut:
        problem = self.problem
        if problem.model.groups is not None:
            return levels.by_row(problem, self._draws_of_the_rest(problem))
        source, sound = self.posterior, True
        unchecked = source.draws is None and not problem.needs_no_check
        shifted = shifted_gaussian(problem, DRAWS) if unchecked else None
        if source.draws is not None or (unchecked and shifted is None):
            source, sound = self._corrected(DRAWS)
        if shifted is not None:
            quick = rows.from_laplace(problem.objective, shifted, is_shifted=True)
        # Draws that fail are of no more use than the nodes.
        elif source.draws is None or (
            problem.model.n_hyper and source is not self.posterior and not sound
        ):
            quick = rows.from_nodes(problem.conditional, problem.nested, sound)
        else:
            quick = rows.from_draws(problem.objective, source.draws, sound)
        checked = rows.with_light_rows_checked(problem.objective, self.posterior.location, quick)
        return with_refits(problem, checked)

    def each_group(self, factor: int, scored: Problem) -> HeldOut:
        """`scored` is the same model, with any row of counts as one observation."""
        return levels.by_group(scored, self._draws_of_the_rest(scored), factor)

    def each_row_of_counts(self, scored: Problem) -> HeldOut:
        likelihood, table = scored.conditional.likelihood, scored.rows
        assert isinstance(likelihood, Binomial) and isinstance(table, Rows)
        if scored.allows_ep:
            return counts.without_each_row(likelihood, table, count_nodes.integrated(scored))
        nodes = count_nodes.drawn(scored, *self._corrected(DRAWS), self.seed)
        return counts.without_each_row(likelihood, table, nodes)

    def _corrected(self, size: int) -> tuple[Posterior, bool]:
        """Draws of the model's own posterior, and whether they can be relied on."""
        if self.posterior.draws is not None:
            return self.posterior, self.converged
        problem = self.problem
        with unasked(CHECK_SECONDS):
            if problem.sampling_comes_first:
                sample = problem.sample(self.seed, ess=size)
                if sample.trustworthy or not problem.budget.allows_chains:
                    return resampled(sample, size, self.seed), self.converged and sample.trustworthy
            chains = problem.chains(self.seed)
        return sample_of_chains(problem.model, *chains.draws()[:2]), not chains.problems

    def _draws_of_the_rest(self, scored: Problem) -> levels.RestDraws:
        problem, layout = self.problem, self.problem.model.layout
        cost = problem.collapsed.cost + BINOMIAL_COST * scored.rows.n_rows * (scored is not problem)
        size = int(np.clip(EFFORT / cost, FEWEST_DRAWS, DRAWS))
        # With very many rows, what is left of nested EP's error hardly moves a prediction.
        sampled = problem.can_sample and not (problem.needs_no_check and size == FEWEST_DRAWS)
        if sampled or self.posterior.draws is not None:
            source, sound = self._corrected(size)
        else:
            source = problem.mixture(problem.nested)
            sound = problem.needs_no_check and problem.nested.converged
        theta, hyper = source.representatives(min(size, room_for(layout.size)), self.seed)
        return levels.RestDraws(theta[:, layout.n_own :], hyper, self.seed, sound)
