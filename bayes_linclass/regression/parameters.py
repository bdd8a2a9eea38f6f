"""The scalars of a regression that are summarised and checked, in their order.

The *leading* ones are the plain coefficients, the *variation* (groups' sds and correlations, then
smooths' sds), and each smooth's departure from its straight line at its knots. Levels' effects
come last.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bayes_linclass.data.schema import Schema, unique_names
from bayes_linclass.numerics.draws import Draws, with_quantiles
from bayes_linclass.numerics.laws import Combinations, Drawn, Law
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression import names
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.posterior import Posterior

Marginals = Callable[[Sequence[float]], Array]


def leading_names(schema: Schema, model: Model) -> list[str]:
    found = schema.plain_coefficient_names + names.sd_names(schema)
    found += names.correlation_names(schema, model.layout)
    if (encoder := schema.by_formula) is None or not encoder.smooths:
        return found
    knots = [name for basis in encoder.smooths for name in basis.knot_names(encoder.formula)]
    sds = [f"sd({name})" for name in schema.smooth_names]
    return unique_names(found + sds + names.by_class(schema, knots))


def variation(model: Model, posterior: Posterior) -> Drawn:
    return Drawn(posterior.hyper[:, : model.n_variation])


def marginals(
    model: Model, posterior: Posterior, probabilities: Sequence[float], with_effects: bool = True
) -> Array:
    """The mean, the sd and then each quantile, on a first axis."""
    others: list[Marginals] = [variation(model, posterior).marginals] if model.n_variation else []
    if model.smooths is not None:
        others.append(posterior.law(model.at_knots).marginals)
    if with_effects:
        others += [partial(posterior.of_effects, f) for f in range(len(model.layout.factors))]
    parts = [with_quantiles(each, probabilities, model.lacks_moments) for each in others]
    return np.hstack([posterior.of_coefficients(probabilities)[:, model.plain_places], *parts])


def flattened(model: Model, draws: Draws) -> Array:
    if not model.n_variation:
        return draws["w"]
    hyper = np.hstack(
        [draws[name] for name in (*names.OF_GROUPS[:2], "smooth_sd") if name in draws]
    )
    effects = [draws["group_effect"]] if model.groups else []
    return np.hstack([model.leading(draws["w"], hyper), *effects])


def law(model: Model, posterior: Posterior, sums: Combinations) -> Law | None:
    """Of sums of the plain coefficients alone, or of the variation alone. Others need draws."""
    places = np.arange(model.n_raw)[model.plain_places]
    if sums.places.max() < len(places):
        return posterior.law(sums._replace(places=places[sums.places]))
    own = sums.places - len(places)
    if own.min() >= 0 and own.max() < model.n_variation:
        return Drawn(sums._replace(places=own).of(posterior.hyper))
    return None
