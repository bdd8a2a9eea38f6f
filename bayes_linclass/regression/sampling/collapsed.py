"""The posterior with the largest factor's effects summed out, as a density of a few scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_linclass._patience import affordable
from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.draws import DRAW_CELLS, ESS_FLOOR
from bayes_linclass.numerics.logs import is_possible, log_normalise
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.threads import in_order
from bayes_linclass.regression.algebra.layout import Layout
from bayes_linclass.regression.sampling.collapse import BATCH, Collapser
from bayes_linclass.regression.sampling.importance import (
    QUADRATURE_LIMIT,
    ImportanceSample,
    Sampler,
    Weighed,
)
from bayes_linclass.regression.sampling.level_rule import LevelRule, level_rules
from bayes_linclass.regression.sampling.proposals import Proposal
from bayes_linclass.regression.sampling.targets import OverH
from bayes_linclass.regression.terms.groups import Groups, level_precision

# The error of the summed log likelihood that a rule must reach, and the scores of the sds at which
# it is measured. Large sds are the hard case.
RULE_ERROR, RULE_SCORES = 0.1, np.array([-1.0, 0.0, 1.0, 2.0, 2.5])
# Sampling may cost what NUTS would, in passes over the rows; but always half a minute's worth of
# evaluations of a row's likelihood, and never more than some minutes'.
NUTS_PASSES, EFFORT = 5e5, (3e9, 5e10)
SECONDS_PER_EVALUATION, TOO_COSTLY = 8e-9, EFFORT[1] / 1_000
# The draws are evenly spread, so this many effective ones are worth far more at random.
EVEN_ESS = 2_300
PILOT_DRAWS, FIRST_DRAWS, USUAL_DRAWS, MOST_DRAWS = 200, 2_400, 3_500, 60_000
# Unasked, it may take as long as this many other steps: one sample checks a fit, and replaces it.
PATIENCE = 3
# Draws whose moments are matched together: a part of a sample, so that its error shows the gain.
MATCHED = 50


@dataclass(frozen=True, eq=False)
class Collapsed(OverH):
    groups: Groups

    batch, cells, least_ess = BATCH, DRAW_CELLS, ESS_FLOOR // 10

    @cached_property
    def collapser(self) -> Collapser:
        rows = self.conditional.rows.in_memory("A group-level term")
        return Collapser(rows, self.conditional.likelihood, self.groups, self.nested)

    @cached_property
    def rule(self) -> tuple[LevelRule, float]:
        """The coarsest that agrees with a finer one under a few draws, and their difference."""
        rules = level_rules(self.model.layout.shape(self.model.layout.largest)[1])
        scores = np.random.default_rng(0).standard_normal(
            (len(RULE_SCORES), len(self.first_guess.location))
        )
        scores[:, : self.model.layout.n_sds] = RULE_SCORES[:, None]
        scores = (self.first_guess.location + scores).repeat(2, axis=0)

        def under(rule: LevelRule, seed: int) -> Array:
            streams = np.random.default_rng(0), np.random.default_rng(seed)
            return self._summed(scores, rule, False, *streams).log_joint

        coarse = under(rules[0], 0)
        for step, rule in enumerate(rules, 1):
            # The finest can be compared only with itself, at other nodes.
            fine = under(rules[min(step, len(rules) - 1)], step)
            errors, coarse = (fine - coarse)[is_possible(fine)], fine
            error = float(np.sqrt(np.mean(errors**2))) if len(errors) else np.inf
            if error <= RULE_ERROR:
                return rule, error
        return rules[-1], error

    @property
    def cost(self) -> float:
        """Of one draw, in evaluations of a row's likelihood."""
        layout, n_rows = self.model.layout, self.collapser.matrix.rows.n_rows
        # Choosing a rule takes some draws, which is not worth it if the coarsest costs too much.
        least = _cost(layout, n_rows)
        return _cost(layout, n_rows, self.rule[0]) if least < TOO_COSTLY else least

    @property
    def seconds_per_draw(self) -> float:
        return self.cost * SECONDS_PER_EVALUATION

    @property
    def affordable_draws(self) -> float:
        cells = self.collapser.kinds.size * self.model.layout.columns.n_predictors
        return float(np.clip(NUTS_PASSES * cells, *EFFORT) / self.cost)

    @property
    def can_work(self) -> bool:
        """Whether it can work, and in no more time than NUTS."""
        return self.affordable_draws >= EVEN_ESS and self.rule[1] <= QUADRATURE_LIMIT

    @property
    def has_time(self) -> bool:
        return affordable(self.seconds_per_draw / PATIENCE, USUAL_DRAWS) == USUAL_DRAWS

    @property
    def most_draws(self) -> int:
        most = int(np.clip(self.affordable_draws, 8_000, MOST_DRAWS))
        return affordable(self.seconds_per_draw / PATIENCE, most)

    @property
    def figures(self) -> dict[str, float]:
        return {"quadrature_error": self.rule[1]}

    def start(self, sampler: Sampler) -> ImportanceSample:
        """The proposal is moved by pilot samples, for as long as few of their draws count."""
        pilot, size = replace(sampler, smooth=None, room=0), len(self.first_guess.location)
        best = latest = pilot.fresh(self.first_guess, size := max(PILOT_DRAWS, 10 * size))
        for _ in range(8):
            if latest.ess > 0.4 * size or (moved := _improved(latest)) is None:
                break
            latest = pilot.fresh(moved, size)
            best = max(best, latest, key=lambda sample: sample.ess)
        return sampler.fresh(_improved(best) or best.proposal, FIRST_DRAWS)

    def weigh(self, scores: Array, log_density: Array, sampler: Sampler, room: int) -> Weighed:
        rule, firsts = self.rule[0], range(0, len(scores), BATCH)
        streams = dict(zip(firsts, sampler.rng.spawn(len(firsts)), strict=True))
        self.collapser.parts(rule)

        def batch(first: int) -> Weighed:
            part, rng = slice(first, first + BATCH), streams[first]
            found = self._summed(scores[part], rule, first < room, rng, rng)
            own = _with_known_moments(found.own, found.log_joint - log_density[part])
            return found._replace(own=own)

        def counted(batches: Iterator[Weighed]) -> Iterator[Weighed]:
            for each in batches:
                progress.update(len(each.rest))
                yield each

        with progress_bar("Weighing draws", "draws", len(scores)) as progress:
            batches = in_order(batch, firsts, lambda each: list(counted(each)))
        return Weighed(*map(np.concatenate, zip(*batches, strict=True)))

    def _summed(
        self,
        scores: Array,
        rule: LevelRule,
        with_own: bool,
        rng: np.random.Generator,
        for_nodes: np.random.Generator,
    ) -> Weighed:
        """An unbiased estimate of the joint density of the labels and the scores.

        Its `own` is (3, P, S): the effects' mean and variance given the rest, and one departure.
        """
        h, (log_joint, hyper, rest, _) = self.proposed(scores, rng)
        layout, roots = self.model.layout, self.groups.roots(h)
        for f in layout.order[1:]:
            effects = rest[:, layout.in_the_rest(f)]
            precision, height = level_precision(roots[f], layout.n_sets)
            log_joint += effects.shape[1] * height - (effects @ precision * effects).sum((1, 2)) / 2
        own = np.empty((3, *layout.shape(layout.largest), len(scores) * with_own))
        by_draw = np.ascontiguousarray(rest.T)
        for part in self.collapser.summed(by_draw, roots[layout.largest], rule, for_nodes):
            log_joint += part.log_total.sum(axis=0)
            if with_own:
                _given_the_rest(part.effects, part.shares, rng, own[:, part.levels].swapaxes(1, 2))
        return Weighed(log_joint, hyper, rest, own.reshape(3, layout.n_own, -1))


def _cost(layout: Layout, n_rows: int, rule: LevelRule | None = None) -> float:
    rule = rule or level_rules(layout.shape(layout.largest)[1])[0]
    cells = n_rows * layout.columns.n_predictors + layout.n_own
    return rule.size * cells + (layout.size - layout.n_own) ** 3 / 1_000


def least_seconds(layout: Layout, n_rows: int) -> float:
    """Of a usual sample, if the coarsest rule will do."""
    return _cost(layout, n_rows) * SECONDS_PER_EVALUATION * USUAL_DRAWS


def _given_the_rest(effects: Array, shares: Array, rng: np.random.Generator, out: Array) -> None:
    """Into (3, b, g, S): the mean and variance over the nodes, and a random node's departure."""
    _, n_levels, n_nodes, n_draws = effects.shape
    weighted = effects * shares
    out[0] = mean = weighted.sum(axis=2)
    out[1] = np.maximum(np.einsum("bgjs,bgjs->bgs", weighted, effects) - mean**2, 0.0)
    left, chosen = rng.random(mean.shape[1:]), np.zeros(mean.shape[1:], dtype=np.int16)
    for node in range(n_nodes - 1):
        left -= shares[:, node]
        chosen += left > 0
    places = (np.arange(n_levels)[:, None] * n_nodes + chosen) * n_draws + np.arange(n_draws)
    out[2] = effects.reshape(len(effects), -1).take(places, axis=1) - mean


def _with_known_moments(given: Array, log_ratios: Array) -> Array:
    """(S, P) draws whose departures have the mean and variance that quadrature says they should.

    That takes most of the Monte Carlo error out of a level's effect and its rows' probabilities.
    """
    for first in range(0, given.shape[2], MATCHED):
        mean, variance, departure = given[..., first : first + MATCHED]
        weights = np.exp(log_normalise(log_ratios[first : first + MATCHED]))
        if weights @ weights < 0.1:
            departure -= (departure @ weights)[:, None]
            spread = np.einsum("ps,ps,s->p", departure, departure, weights) + 1e-300
            departure *= np.sqrt(variance @ weights / spread)[:, None]
    return (given[0] + given[2]).T


def _improved(pilot: ImportanceSample) -> Proposal | None:
    """Far from the posterior the weights' moments are useless, but not the slope of their logs."""
    old, size, dimension = pilot.proposal, *pilot.scores.shape
    normals, ratios = old.precision.whiten(pilot.scores - old.location), pilot.log_ratios
    usual = np.repeat(np.linalg.norm(normals[::2], axis=1) < np.sqrt(dimension) + 2, 2)
    usual &= is_possible(ratios)
    if pilot.ess < 0.15 * size:
        if usual.sum() <= dimension:
            return None
        normals = normals - normals[usual].mean(axis=0)
        slope = np.linalg.lstsq(normals[usual], ratios[usual] - ratios[usual].mean())[0]
        noise = np.std(ratios[usual] - normals[usual] @ slope) * np.sqrt(2 * dimension / size)
        length = float(np.linalg.norm(slope))
        if length < 1.5 * noise:
            return None
        return replace(
            old, location=old.location + old.precision.spread(slope * min(1, 30 / length))
        )
    return old.towards(pilot.moments, pilot.ess, 10)
