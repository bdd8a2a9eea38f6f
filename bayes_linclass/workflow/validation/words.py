"""A model and its rows in sentences, for a reader who has not seen its code."""

import re
from collections.abc import Sequence

from bayes_linclass.data.columns.curved_terms import BASES, slopes_for_readers
from bayes_linclass.data.schema import Schema
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.rows import Array

MOST_NAMED = 12
_LEVEL = re.compile(r"\[T\.(.*?)\]")


def events_in_words(schema: Schema, counts: Array) -> str:
    names = schema.class_names
    each = [f"{n:,.10g} ({_percent(n / counts.sum())})" for n in counts.round(2)]
    of = "" if schema.total_weight == schema.n_rows else "By weight, "
    if schema.survey is not None and schema.survey.weighted:
        # The weights are scaled to the rows, so their sums count nothing.
        each, of = [_percent(n / counts.sum()) for n in counts], "By weight, "
        if schema.is_of_counts:
            return f"{of}{each[schema.event or 0]} of the trials are {_outcome(schema)}."
    if schema.is_of_counts:
        total = f"{counts.sum():,.10g} trials"
        return f"The counts make {total}, and {each[schema.event or 0]} are {_outcome(schema)}."
    if schema.event is not None:
        return f"{of}{each[schema.event]} have the event, {schema.label} = {names[schema.event]}."
    parts = [f"{each[k]} {names[k]}" for k in schema.shown_order]
    return f"{of}{schema.label} is {_joined(parts)}."


def model_in_words(fit: BayesianFit) -> str:
    schema, names = fit.schema, fit.schema.contrast_names
    columns = _joined(schema.columns_in_terms) if len(schema.columns_in_terms) <= 100 else None
    columns = f"{len(schema.columns_in_terms):,} columns" if columns is None else columns
    if schema.is_of_counts:
        what = f"the probability that a trial is one of the {_outcome(schema)}"
    elif schema.event is not None:
        what = f"the probability that {schema.label} is {names[1]}, rather than {names[0]}"
    elif schema.order:
        what = f"the probability of each class of {schema.label} ({_joined(names)}, in that order)"
    else:
        what = f"the probability of each class of {schema.label}"
    if fit.generative:
        return (
            f"The model learns the distribution of {columns} within each class. By Bayes' theorem "
            f"it then gives {what}."
        )
    source = f", from {columns}" if columns else ""
    sentences = [f"A {fit.model_name} gives {what}{source}."]
    if schema.order and schema.event is None:
        sentences.append("It assumes that a column has the same effect at every step of the order.")
    if pairs := _interactions(schema):
        sentences.append(f"It includes the interaction{'s' * (len(pairs) > 1)} {_joined(pairs)}.")
    if schema.smooths and (formula := schema.formula) is not None:
        shapes = [
            " and ".join(formula.columns_in(each.inputs))
            + " together" * (len(each.inputs) > 1)
            + ("" if each.by is None else f" for each level of {formula.spelled_out(each.by)}")
            for each in formula.smooths
        ]
        sentences.append(
            f"The data choose the shape of each of these effects: {'; '.join(shapes)}."
        )
    for group in schema.groups:
        parts = [
            "the baseline" if t == "Intercept" else f"the effect of {_LEVEL.sub(_of_a_level, t)}"
            for t in group.terms
        ]
        levels = f"{len(group.levels):,} levels of {group.name}"
        sentences.append(f"It lets {_joined(parts)} vary between the {levels}.")
    return " ".join(sentences)


def how_to_read(fit: BayesianFit) -> str:
    """What a regression's table of estimates means."""
    schema, names = fit.schema, fit.schema.contrast_names
    if schema.is_of_counts:
        outcome = "a success" if schema.event else "a failure"
    elif schema.event is not None:
        outcome = f"{schema.label} = {names[1]}"
    else:
        outcome = (
            f"a higher class of {schema.label}" if schema.order else f"a class, against {names[0]},"
        )
    if fit.gives_odds_ratios:
        text = f"An odds ratio above 1 means that {outcome} is more likely."
    else:
        text = f"A coefficient above 0 means that {outcome} is more likely."
    within = " and within one group" if schema.groups else ""
    text += (
        " Each is for one more unit of a number, or for a level against its reference, with the "
        f"other columns held fixed{within}."
    )
    if _interactions(schema):
        text += (
            " A column that is part of an interaction has its listed effect only where the other "
            "part is at zero or at its reference."
        )
    if any(basis.levels for basis in schema.smooths):
        text += (
            " Where each level has its own curve, a level's line is about its gap from the "
            "reference level, averaged along the curve."
        )
    if not schema.intercept:
        text += " A line marked as a baseline is that level's own, and is no comparison."
    factors = [] if schema.formula is None else schema.formula.factors
    if slopes_for_readers(schema).curves:
        text += " A curved column has a line for each of a few values, against its median."
    elif any(factor.startswith(BASES) for factor in factors):
        text += " The parts of a spline or a polynomial mean little one at a time."
    if any(re.search(r"contr\.(?!treatment)", factor) for factor in factors):
        text += " A column with another coding of its levels compares what that coding defines."
    return text


def _outcome(schema: Schema) -> str:
    return f"successes, which {schema.label} counts" if schema.event else "failures"


def _interactions(schema: Schema) -> list[str]:
    formula = schema.formula
    if formula is None:
        return []
    lines = [line for smooth in formula.smooths for line in smooth.lines]
    terms = (term for term in formula.variable_terms if len(term) > 1 and term not in lines)
    found = map(formula.columns_in, terms)
    return list(dict.fromkeys(" × ".join(each) for each in found if len(each) > 1))


def _of_a_level(found: re.Match[str]) -> str:
    return f" = {found[1]}"


def _joined(items: Sequence[str]) -> str:
    items = list(items)
    if len(items) > MOST_NAMED:
        items[MOST_NAMED - 2 :] = [f"{len(items) - MOST_NAMED + 2:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{100 * share:.{1 if share > 0.99 else 0}f}%"
