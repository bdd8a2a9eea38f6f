"""A regression as a PyMC model, and all that NUTS and ArviZ need to know of that."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bayes_linclass import _limits
from bayes_linclass.data.schema import Schema
from bayes_linclass.fits.bayesian import require_few_effects
from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression import log_prior, names
from bayes_linclass.regression.problem import Problem
from bayes_linclass.regression.twin_space import TwinSpace
from bayes_linclass.twins.twin import Twin

# The least acceptance rate and tuning with which NUTS can follow a horseshoe or a Cauchy tail.
CAREFUL_ACCEPT, CAREFUL_TUNE = 0.98, 750
# And that for a smooth, whose sd has a long tail at each end.
SMOOTH_ACCEPT = 0.96
OF_SCORES = "standardised_sd", "level_score"


@dataclass(frozen=True, eq=False)
class RegressionTwin:
    schema: Schema
    link: str
    space: TwinSpace
    observed: Callable[[Array], Array]

    def for_nuts(self, rows: Rows, guide: Problem) -> Twin:
        model = self.space.model
        nested = guide.rough if model.n_hyper else guide.laplace
        whitening, lengths = self.space.whitening(nested, guide.model)
        # A single free vector's length is an argument of the compiled code.
        sizes = tuple(lengths.values()) if len(lengths) > 1 or self.schema.order else ()
        kinds = self.link, len(self.schema.classes), tuple(term.kind for term in model.terms)
        runs = tuple(tuple(factor.sizes) for factor in model.layout.factors)
        shapes = (tuple(self.prior_data), runs, sizes, model.columns.standardiser.n_omitted)
        family = "regression", *kinds, *shapes, rows.weights is None, rows.offset is None
        variables = tuple(names.dims_of(model))
        twin = Twin(self._built(rows, by_scores=True), family, variables, whitening, lengths=sizes)
        if model.lacks_moments or any(term.is_hard for term in model.scaled):
            return replace(twin, least_accept=CAREFUL_ACCEPT, least_tune=CAREFUL_TUNE)
        return replace(twin, least_accept=SMOOTH_ACCEPT) if model.smooths else twin

    def pymc_model(self, rows: Rows) -> Any:
        return self._built(rows, by_scores=not self.space.has_plain_intercepts)

    def _built(self, rows: Rows, by_scores: bool) -> Any:
        require_few_effects(self.schema)
        from bayes_linclass.twins.regression import regression_model
        from bayes_linclass.twins.terms.groups import group_terms

        schema, space, model = self.schema, self.space, self.space.model
        target = rows.target
        coded = self.observed(target) if target.ndim == 1 else target[:, schema.contrast_order]
        sizes, n_sets = [factor.sizes for factor in model.layout.factors], model.layout.n_sets
        described = sizes, n_sets, self.groupings, space.of_groups, by_scores
        groups = partial(group_terms, rows, *described) if sizes else None
        terms = {term.kind: bool(term.tail_weight(1)) for term in model.scaled}
        shape = schema.intercept, names.coords_of(schema, model), self.link, len(schema.classes)
        return regression_model(
            replace(rows, target=coded), *shape, terms, space.of_columns, groups
        )

    @property
    def prior_data(self) -> dict[str, Array]:
        return self.space.of_columns | self.space.of_groups if self._exists else {}

    @property
    def groupings(self) -> dict[str, tuple[str, ...]]:
        return {name: tuple(axes) for name, axes in names.groupings_of(self.schema).items()}

    def further_variables(self, draws: Draws) -> Draws:
        free = self._free(draws) if self._exists else {}
        if self.space.has_plain_intercepts:
            free = {name: v for name, v in free.items() if not name.startswith(OF_SCORES)}
        return self._by_grouping(draws) | free

    def log_prior(self, draws: Draws) -> Draws:
        model, space = self.space.model, self.space
        theta, hyper = names.unnamed(model, draws)
        free = self._free(draws)
        found = log_prior.of_coefficients(space, theta[:, model.layout.n_effects :], free)
        if model.groups is None:
            return found
        if space.has_plain_intercepts:
            effects = self._by_grouping(draws)
            return found | log_prior.of_intercepts(model.groups, draws["group_sd"], effects)
        return found | log_prior.of_scores(space, model.groups, model.layout.roots(hyper), free)

    def _by_grouping(self, draws: Draws) -> Draws:
        found, first = {}, 0
        for name, axes in names.groupings_of(self.schema).items():
            shape = [len(labels) for labels in axes.values()]
            own = draws["group_effect"][:, first : (first := first + math.prod(shape))]
            found[name] = own.reshape(-1, *shape)
        return found

    def _free(self, draws: Draws) -> Draws:
        model = self.space.model
        if not (model.terms or self.schema.order):
            return {}
        theta, hyper = names.unnamed(model, draws)
        own = {name: draws[name] for term in model.scaled for name in term.dims}
        free = self.space.variables(theta, own, model.layout.roots(hyper))
        return {name: values for name, values in free.items() if name != "w"}

    @property
    def _exists(self) -> bool:
        return len(self.schema.coefficient_names) <= _limits.TWIN_PARAMETERS
