"""The draws that a posterior is judged against, and ever more of them on request."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linclass._dialect import option
from bayes_linclass._progress import progress_over
from bayes_linclass.data.design import Design
from bayes_linclass.fits import sampling
from bayes_linclass.fits.bayesian import BayesianFit, require_few_effects
from bayes_linclass.numerics.batches import (
    BATCHES,
    Moments,
    average,
    batches_of,
    moments_of,
    spread,
)
from bayes_linclass.numerics.draws import (
    DRAW_CELLS,
    KEPT_DRAWS,
    ONE_SD,
    Draws,
    repeats_together,
    taken,
)
from bayes_linclass.numerics.logs import log_sum
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.fit import RegressionFit, regression_of
from bayes_linclass.regression.sampling.importance import ImportanceSample, Sampler, weight_problems
from bayes_linclass.twins.arviz_adapter import smooth_log_weights

DRAWS_PER_CHAIN = (1_000, 3_000, 9_000)
CHAIN_RUNS, LONGER = 3, 3
IMPORTANCE_DRAWS = (8_000, 32_000, 128_000)
# Sorting takes several copies of the draws, so it goes by strips of parameters.
QUANTILE_CELLS = 2**21
METHOD_NAMES = {"NUTS": "nuts", "Hamiltonian chains": "chains", "importance sampling": "importance"}
GIVEN = "the given draws"


@dataclass(frozen=True, eq=False)
class Reference:
    """Weighted draws. Their Monte Carlo error comes from the spread of contiguous batches.

    They are `fixed` if the user gave them or set their number, so that none can be added.
    """

    name: str
    draws: Draws
    values: Array
    weights: Array
    diagnostics: dict[str, Any]
    problems: list[str]
    run: sampling.Run | None = None
    fixed: bool = False
    by_quantiles: bool = False

    @property
    def method(self) -> str:
        """As `against=` names it."""
        return METHOD_NAMES.get(self.name, "given")

    @property
    def is_given(self) -> bool:
        return self.name == GIVEN

    @property
    def batches(self) -> list[slice]:
        return batches_of(len(self.weights))

    @cached_property
    def moments(self) -> Moments:
        """Or what stands for them."""
        if not self.by_quantiles:
            return self._plain_moments
        median, (low, low_error), (high, high_error) = self.quantiles([0.5, *ONE_SD])
        half = np.maximum((high - low) / 2, np.finfo(np.float64).tiny)
        return Moments(*median, half, np.hypot(low_error, high_error) / 2)

    @cached_property
    def _plain_moments(self) -> Moments:
        return moments_of(self.values, self.weights)

    def quantiles(self, levels: Iterable[float]) -> list[tuple[Array, Array]]:
        """Each, with its error."""
        levels, step = list(levels), max(QUANTILE_CELLS // len(self.weights), 1)
        strips = [
            self._quantiles_of(self.values[:, first : first + step], levels)
            for first in range(0, max(self.values.shape[1], 1), step)
        ]
        return [(value, error) for value, error in np.concatenate(strips, axis=-1)]

    def _quantiles_of(self, values: Array, levels: list[float]) -> Array:
        by_parameter = np.ascontiguousarray(values.T)
        order, each = np.argsort(by_parameter), np.arange(len(by_parameter))
        mass, found = np.cumsum(self.weights[order], axis=1), []

        def at(level: Array | float) -> Array:
            ranks = (level > mass.T).sum(axis=0).clip(max=len(self.weights) - 1)
            return by_parameter[each, order[each, ranks]]

        for level in levels:
            error = average((values <= (value := at(level))).astype(np.float64), self.weights)[1]
            found.append((value, (at(level + error) - at(level - error)) / 2))
        return np.array(found)

    def correlation(self, count: int) -> tuple[Array, Array]:
        """Among the first `count` parameters, and its error."""
        mean, _, sd, _ = (moment[:count] for moment in self._plain_moments)
        z = (self.values[:, :count] - mean) / sd * np.sqrt(self.weights)[:, None]
        correlation = z.T @ z
        squares = np.zeros_like(correlation)
        for batch in self.batches:
            products = z[batch].T @ z[batch]
            own = products.diagonal()
            squares += (products - correlation * (own[:, None] + own) / 2) ** 2
        return correlation, np.sqrt(squares * BATCHES / (BATCHES - 1))

    def predictive(self, fit: BayesianFit, rows: Rows) -> tuple[Array, Array, Array]:
        """(K, n) probabilities, their errors, and which rows the draws can speak for."""
        batches = progress_over(self.batches, "Comparing probabilities", "batches of draws")
        logs = np.array(
            [fit.log_average(rows, taken(self.draws, b), self.weights[b]) for b in batches]
        )
        shares = np.exp(logs - log_sum(log_sum(logs)))
        probabilities, totals = shares.sum(axis=0), shares.sum(axis=1, keepdims=True)
        # A generative model weighs each draw by the row's own density: for an outlier few count.
        even = (totals[:, 0] ** 2).sum(axis=0) * len(logs) < 1.5
        usable = even if fit.generative and not self.problems else np.ones_like(even)
        return probabilities, spread(shares - probabilities * totals), usable

    def equally_weighted(self) -> Array:
        """Positions of draws that can be used without their weights."""
        size = len(self.weights)
        if self.run is not None:
            return np.arange(size)
        chosen = np.searchsorted(np.cumsum(self.weights), (np.arange(size) + 0.5) / size)
        chosen = chosen.clip(max=size - 1)
        return chosen[repeats_together(chosen, np.random.default_rng(0))]


def from_run(name: str, run: sampling.Run, fixed: bool) -> Reference:
    even = np.full(len(run.values), 1 / len(run.values))
    return Reference(name, run.draws, run.values, even, run.summary, run.problems, run, fixed)


def longer_runs(
    run: Callable[[int, int, float], sampling.Run], seed: int, draws: int | None, cells: int
) -> Iterator[Reference]:
    """Ever longer runs of NUTS; after one that fails its diagnostics, with smaller steps too.

    `run` takes a chain's length, a seed and an acceptance rate. A draw of all chains has `cells`.
    """
    accept = sampling.TARGET_ACCEPT
    for attempt, size in enumerate(DRAWS_PER_CHAIN if draws is None else [draws]):
        if attempt and size * cells > 2 * DRAW_CELLS:
            return
        # Another stream than the one that method="nuts" drew the posterior itself from.
        stream = int(np.random.default_rng([seed, attempt, 2]).integers(2**31))
        yield (reference := from_run("NUTS", run(size, stream, accept), draws is not None))
        if reference.problems:
            accept = sampling.CAUTIOUS_ACCEPT if accept < sampling.CAUTIOUS_ACCEPT else 0.99


def nuts_references(
    fit: BayesianFit, design: Design, draws: int | None, chains: int
) -> Iterator[Reference]:
    twin = sampling.twin_of(fit, design)

    def run(length: int, seed: int, accept: float) -> sampling.Run:
        return sampling.run_twin(fit, twin, length, chains, seed, accept)

    return longer_runs(run, fit.seed, draws, chains * fit.draw_size)


def chain_references(fit: BayesianFit, design: Design, draws: int | None) -> Iterator[Reference]:
    """Ever longer chains. Those of a quarter of the starts are shown to ArviZ as one."""
    regression = _of_a_regression(fit, "chains that start from it")
    require_few_effects(fit.schema)
    problem = regression.inner.problem(fit.reduced(design))
    problem.rows.in_memory("A check by chains")
    sampling.require_room(fit, draws or KEPT_DRAWS)
    chains = problem.new_chains(np.random.default_rng([fit.seed, 10])).run(draws)
    for runs in range(1, CHAIN_RUNS + 1):
        theta, hyper, statistics = chains.draws()
        named = regression.named(theta.astype(np.float64), hyper)
        statistics = {name: each.reshape(sampling.CHAINS, -1) for name, each in statistics.items()}
        run = sampling.Run(named, fit.flatten(named), sampling.CHAINS, statistics)
        even, judged = np.full(len(theta), 1 / len(theta)), (chains.figures, chains.problems)
        yield Reference(
            "Hamiltonian chains", named, run.values, even, *judged, run, fixed=draws is not None
        )
        if draws is not None or runs == CHAIN_RUNS or not chains.can_grow(LONGER):
            return
        chains.lengthened(LONGER)


def _of_a_regression(fit: BayesianFit, check: str) -> RegressionFit:
    if (regression := regression_of(fit)) is None:
        raise ValueError(
            f"This model's posterior is exact, so {check} would test nothing. "
            f"Use {option('against', 'nuts')}."
        )
    return regression


def importance_references(
    fit: BayesianFit, design: Design, draws: int | None
) -> Iterator[Reference]:
    regression = _of_a_regression(fit, "importance sampling from it")
    inner = regression.inner
    if inner.model.obstacle("importance"):
        raise ValueError(
            "Importance sampling needs a Gaussian near the posterior, and under this prior there "
            f"is none. Use {option('against', 'nuts')}."
        )
    require_few_effects(fit.schema)
    target = inner.problem(fit.reduced(design)).target(inner.proposal)
    sampler = Sampler(target, smooth_log_weights, np.random.default_rng([fit.seed, 3]))
    sample = target.start(sampler)
    if draws is not None:
        sampling.require_room(fit, draws)
        yield replace(from_sample(regression, sampler.fresh(sample.proposal, draws)), fixed=True)
        return
    yield from_sample(regression, sample)
    for size in IMPORTANCE_DRAWS:
        room = min(DRAW_CELLS // fit.draw_size, target.most_draws)
        if size > room or size * sample.ess < sample.size * 20:
            return
        sample = sampler.extend(sample, size)
        yield from_sample(regression, sample)


def from_sample(fit: RegressionFit, sample: ImportanceSample) -> Reference:
    draws, judged = fit.draws_of(sample), (sample.figures, weight_problems(sample.figures))
    found = Reference("importance sampling", draws, fit.flatten(draws), sample.weights, *judged)
    return replace(found, by_quantiles=fit.by_quantiles)


def references_for(
    fit: BayesianFit, design: Design, against: str, draws: int | None, chains: int
) -> Iterator[Reference]:
    if against == "nuts":
        return nuts_references(fit, design, draws, chains)
    return (chain_references if against == "chains" else importance_references)(fit, design, draws)
