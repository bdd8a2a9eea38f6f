"""`compare_posteriors`: what it is given, turned into entries and a reference."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass._checks import Seed, listing
from bayes_linclass.checks.agreement import first_settled
from bayes_linclass.checks.candidates import parameters_of
from bayes_linclass.checks.model_variables import ModelVariables, usual_variables
from bayes_linclass.checks.reference import references_for
from bayes_linclass.checks.tolerances import Tolerances, tolerances_of
from bayes_linclass.data.design import Design
from bayes_linclass.estimators.base import Classifier
from bayes_linclass.estimators.bayesian import BayesianClassifier
from bayes_linclass.estimators.density import LaplaceApproximation
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.fits.given import given_run, posterior_of
from bayes_linclass.fits.sampling import CHAINS
from bayes_linclass.methods.ladder import METHODS
from bayes_linclass.numerics.draws import room_for
from bayes_linclass.numerics.rows import Rows
from bayes_linclass.twins.arviz_adapter import group_of, stated_seconds
from bayes_linclass.workflow.validation import entries
from bayes_linclass.workflow.validation.checking import require_another_method, while_promising
from bayes_linclass.workflow.validation.comparison import PosteriorComparison, TimedRuns
from bayes_linclass.workflow.validation.entries import Entry

# Of what `blc.laplace` returns. Their noise is then a tenth of the good band.
LAPLACE_DRAWS = 16_000


class Field(NamedTuple):
    """All that is to be judged, and by what."""

    entries: dict[Hashable, Entry]
    runs: TimedRuns
    notes: list[str]
    design: Design | None = None
    rows: Rows | None = None
    labels: pd.Index = pd.Index([])


class Timed(NamedTuple):
    given: Any
    seconds: float


def compare_posteriors(
    model: Any,
    approximations: Mapping[Any, Any] | None = None,
    *,
    against: str = "nuts",
    methods: Sequence[str] | None = None,
    variables: Sequence[str] | None = None,
    X: Any = None,
    tolerances: Tolerances | None = None,
    draws: int | None = None,
    chains: int = CHAINS,
    level: float = 0.95,
    random_state: Seed = None,
) -> PosteriorComparison:
    """Set approximations of one posterior against one reference, and give each a verdict.

    Parameters
    ----------
    model : a fitted Bayesian model, or any `pm.Model` of continuous variables.
    approximations : by name, any of: another fit of the same model; draws in ArviZ's container, as
        from ADVI or Pathfinder; what `blc.laplace` returns; or a function of no arguments that
        returns one of those, and is timed. A `pm.Model` needs at least one.
    against : "nuts", or for a fitted logistic model "chains", which compile nothing.
    methods : those of our own to run, for a fitted model. By default all that apply, but for NUTS
        and the reference's method. The model's own fit is always among the entries.
    variables : those to compare, for a `pm.Model`. By default the free variables, and any small
        deterministic ones that every approximation has.
    X, tolerances, draws, chains, level : as in `validate`.
    """
    tolerances, given = tolerances_of(tolerances), {} if approximations is None else approximations
    if not isinstance(given, Mapping):
        raise TypeError("Give the approximations by name, such as {'advi': draws}.")
    _checks.tails(level)
    size = None if draws is None else _checks.count("draws", draws, least=8)
    sizes = size, _checks.count("chains", chains)
    if isinstance(model, BayesianClassifier):
        _checks.choice("against", against, ["nuts", "chains"])
        if variables is not None:
            raise ValueError(
                "variables is for a pm.Model. Give the model's to_pymc() in its place."
            )
        field = _of_a_fit(model, given, against, methods, X, sizes, model._seed(random_state))
    elif hasattr(model, "free_RVs"):
        if against != "nuts" or methods is not None or X is not None:
            raise ValueError("against, methods and X are for a fitted model. Leave them out.")
        field = _of_a_model(model, given, variables, sizes, _checks.seed_of_a_fit(random_state))
    else:
        raise TypeError(
            f"A {type(model).__name__} has no posterior to compare. Give a fitted Bayesian model, "
            "or a pm.Model."
        )
    candidates, seconds = zip(*field.entries.values(), strict=True)
    found = first_settled(candidates, field.runs, field.rows, tolerances)
    named = dict(zip(field.entries, found, strict=True))
    context = field.design, field.labels, level, field.notes
    return PosteriorComparison(named, seconds, field.runs.seconds, *context)


def _of_a_fit(
    model: BayesianClassifier,
    given: Mapping[Hashable, Any],
    against: str,
    methods: Sequence[str] | None,
    X: Any,
    sizes: tuple[int | None, int],
    seed: int,
) -> Field:
    solved, design = model._fit.solved(model._training("compare_posteriors()"))[0]
    fit = replace(solved, seed=seed).for_a_check()
    require_another_method(fit)
    if methods is None:
        methods = [name for name in METHODS if name not in (against, "nuts")]
    names = [_checks.choice("Each method", name, list(METHODS)) for name in _listed(methods)]
    rows, labels = model._checked_rows(X, model._design)
    references = references_for(fit, design, against, *sizes)
    timed = _timed(given)
    theirs = _each(timed, lambda name, each: _entry_of_a_fit(fit, name, each))
    # The reference comes first and loads the libraries, which would else count in a method's time.
    runs = TimedRuns(while_promising(fit, references))
    ours, notes = entries.of_the_methods(fit, design, names)
    named: dict[Hashable, Entry] = {n + " (built in)" * (n in theirs): e for n, e in ours.items()}
    if not fit.generative:
        notes.insert(0, f"The model's own fit is the one by {fit.method_title}.")
    if model._schema.survey is not None:
        notes.append(
            "These are posteriors of the weighted rows, before the design sets their spread."
        )
    if model._schema.gaps is not None:
        notes.append("These are posteriors of one completed table, before they are pooled.")
    if theirs:
        notes += _foreign(timed, [*fit.dims, *fit.further_variables(fit.representatives(2))])
    return Field(named | theirs, runs, notes, design, rows, labels)


def _entry_of_a_fit(fit: BayesianFit, name: Hashable, timed: Timed) -> Entry:
    given, seconds = timed
    if isinstance(given, Classifier):
        if not isinstance(given, BayesianClassifier):
            raise TypeError(f"A {type(given).__name__} has no posterior.")
        other, design = given._fit, given._design
        if other.refusal("twin"):
            other, design = other.solved(given._training("compare_posteriors()"))[0]
        entry = entries.of_another_fit(fit, other, design)
        return entry if np.isnan(seconds) else entry._replace(seconds=seconds)
    if fit.unchecked:
        raise ValueError("With so many coefficients only other fits can be compared, not draws.")
    if isinstance(given, LaplaceApproximation):
        given = _laplace_draws(given, list(fit.dims), fit.seed)
    return entries.of_draws(name, parameters_of(fit), given_run(fit, given), seconds)


def _of_a_model(
    pymc_model: Any,
    given: Mapping[Hashable, Any],
    variables: Sequence[str] | None,
    sizes: tuple[int | None, int],
    seed: int,
) -> Field:
    from bayes_linclass.twins.any_model import AnyModel

    if not given:
        raise ValueError(
            "A pm.Model has no methods of ours to run. Give some approximations, such as "
            "{'laplace': blc.laplace(model)}."
        )
    model = AnyModel(pymc_model)
    known = [*model.free, *model.derived]
    names = usual_variables(model) if variables is None else _listed(variables)
    if not names:
        raise ValueError(f"variables must name some of {listing(known)}.")
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"The model has no variable {listing(unknown)}, only {listing(known)}.")
    timed = _each(
        _timed(given), lambda _, each: each._replace(given=_draws_of(each.given, names, seed))
    )
    if variables is None:
        held = [posterior_of(each.given) for each in timed.values()]
        names = [n for n in names if n in model.free or all(n in each for each in held)]
    own = ModelVariables(model, names)
    found = _each(
        timed,
        lambda n, each: entries.of_draws(n, own.parameters, own.given(each.given), each.seconds),
    )
    notes = [f"The verdicts cover {listing(names, 12)}, and no predictions."]
    if others := [name for name in known if name not in names]:
        notes.append(f"Not compared: {listing(others, 12)}. To choose, give variables=.")
    notes += _foreign(timed, list(pymc_model.named_vars))
    return Field(found, TimedRuns(own.references(seed, *sizes)), notes)


def _foreign(timed: Mapping[Hashable, Timed], known: Sequence[str]) -> list[str]:
    """Further variables do no harm, unless they show that the draws are of a larger model."""
    notes = []
    for name, (given, _) in timed.items():
        held = getattr(group_of(given, "posterior"), "data_vars", [])
        held = given._space.free if isinstance(given, LaplaceApproximation) else held
        if others := [each for each in held if each not in known and not each.endswith("__")]:
            notes.append(
                f"{name!r} also has {listing(others)}, which this model lacks. If it was made on "
                "another model, compare it with that pm.Model instead."
            )
    return notes


def _draws_of(given: Any, names: Sequence[str], seed: int) -> Any:
    if isinstance(given, LaplaceApproximation):
        return _laplace_draws(given, names, seed)
    if isinstance(given, BayesianClassifier):
        raise TypeError("A fitted model has no draws of this pm.Model. Give its to_arviz(4000).")
    posterior_of(given)
    return given


def _laplace_draws(given: LaplaceApproximation, names: Sequence[str], seed: int) -> Any:
    """Of all of its variables if it lacks any of those, so that the error can list them."""
    space = given._space
    own = [*space.free, *space.derived]
    size = min(LAPLACE_DRAWS, room_for(len(given.mean)))
    return space.container(
        given._draws(size, names if set(names) <= set(own) else own, seed), 1, {}
    )


def _timed(given: Mapping[Hashable, Any]) -> dict[Hashable, Timed]:
    found = {}
    for name, each in given.items():
        if callable(each):
            began = perf_counter()
            found[name] = Timed(each(), perf_counter() - began)
        elif isinstance(each, LaplaceApproximation):
            found[name] = Timed(each, each._seconds)
        else:
            found[name] = Timed(each, stated_seconds(each))
    return found


def _each(
    given: Mapping[Hashable, Timed], read: Callable[[Hashable, Timed], Any]
) -> dict[Hashable, Any]:
    found = {}
    for name, each in given.items():
        try:
            found[name] = read(name, each)
        except (TypeError, ValueError) as error:
            kind = ValueError if isinstance(error, ValueError) else TypeError
            raise kind(f"{name!r} cannot be compared. {error}") from None
    return found


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))
