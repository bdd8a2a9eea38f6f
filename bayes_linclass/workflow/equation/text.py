"""The equation's text: comments that say what it is, and one function."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_linclass._checks import plain
from bayes_linclass._warnings import quietly
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.rows import RowSource
from bayes_linclass.workflow.equation.columns import variable_names
from bayes_linclass.workflow.equation.scores import LevelEffects, Score, Writer, plug_in
from bayes_linclass.workflow.equation.sums import Sum

# Each link's distribution function.
CDFS = {
    "logit": "1 / (1 + exp(-{}))",
    "probit": "(1 + erf({} / 2**0.5)) / 2",
    "cloglog": "1 - exp(-exp({}))",
}
RADIAL = "def radial(a, b):\n    return (a * a + b * b) * log(a * a + b * b or 1)"
# The terms of a curve are large and nearly cancel, so they need more.
DIGITS, CURVE_DIGITS = 8, 13
MOST_ROWS = 2_000


def equation_of(fit: BayesianFit, rows: RowSource | None, which: str) -> str:
    """`rows` are those on which it is set against the averaged prediction."""
    names = variable_names(fit.schema.encoder.columns)
    writer = Writer(fit, names)
    scores, link = writer.scores(), getattr(fit, "link", "logit")
    body = [*_of_scores(fit, scores, names), *_of_probabilities(fit, CDFS[link])]
    has_surface = any(len(basis.term.inputs) == 2 for basis in fit.schema.smooths)
    functions = (
        writer.functions
        | ({"exp"} if link != "probit" else set())
        | ({"log"} if has_surface else set())
    )
    imports = ["from math import erf"] * (link == "probit")
    imports += [f"from numpy import {', '.join(sorted(functions))}"] * bool(functions)
    function = "\n    ".join([f"def predict({', '.join(names.values())}):", *body])
    head = "\n".join([*_comments(fit, names, _distance(fit, rows, which)), *imports])
    return "\n\n".join([head, *[RADIAL] * has_surface, function]) + "\n"


def _comments(fit: BayesianFit, names: dict[str, str], distance: str) -> Iterator[str]:
    schema = fit.schema
    formula = "" if schema.formula is None else f": {schema.formula.text}"
    of = (
        f"that {schema.outcome}"
        if schema.event is not None and not schema.order
        else f"of each class of {schema.label}"
    )
    lines = [f"{fit.model_name}{formula}", f"For one complete row, it gives the probability {of}."]
    lines += [
        f"{name} is the column {column!r}." for column, name in names.items() if name != column
    ]
    lines += [f"A level of {g.name} that is not listed gets no effect." for g in schema.groups]
    for line in [*lines, distance]:
        # A line break in a user's text would end the comment.
        printable = "".join(each if each.isprintable() else " " for each in line)
        yield from textwrap.wrap(printable, 100, initial_indent="# ", subsequent_indent="#   ")


def _distance(fit: BayesianFit, rows: RowSource | None, which: str) -> str:
    estimate = (
        "point estimates"
        if fit.generative
        else "posterior medians"
        if fit.by_quantiles
        else "posterior means"
    )
    opening = f"It plugs in the {estimate}, where predict_proba() averages over the posterior."
    if rows is None:
        return f"{opening} The model holds no rows, so pass some as X to see how far they differ."
    with quietly():
        some = rows.subsample(MOST_ROWS)
        gaps = np.abs(plug_in(fit, some) - np.exp(fit.log_predictive(some))).max(axis=0)
    mean, most = (
        f"{each:.2g}" if each > 1e-9 else "0"
        for each in (np.average(gaps, weights=some.weights), gaps.max())
    )
    gap = f"they differ by {mean} on average, and by {most} at most"
    return f"{opening} On {some.opens_a_row.sum():,} {which} {gap}."


def _of_scores(fit: BayesianFit, scores: list[Score], names: dict[str, str]) -> Iterator[str]:
    labels = [fit.schema.class_labels[k] for k in fit.schema.contrast_order]
    is_curved = any(
        "**" in f or "max(" in f or "radial(" in f for s in scores for term in s.fixed for f in term
    )
    digits = _digits(fit, CURVE_DIGITS if is_curved else DIGITS)
    if len(scores) > 1:
        yield f"score = {{{labels[0]!r}: 0}}"
    for label, (fixed, by_level) in zip(labels[1:], scores, strict=False):
        score = f"score[{label!r}]" if len(scores) > 1 else "score"
        yield f"{score} = {fixed.get((), 0):.{digits}g}"
        for factors, value in fixed.items():
            if factors:
                yield f"{score} {'+-'[value < 0]}= {abs(value):.{digits}g} * {' * '.join(factors)}"
        for each in by_level:
            yield from _of_levels(score, each, names, _digits(fit, DIGITS))


def _digits(fit: BayesianFit, usual: int) -> int:
    """A column far from zero, such as a date, makes large terms that nearly cancel."""
    largest = (
        np.inf if fit.generative else np.abs(fit.leading(())[1][0, : fit.n_coefficients]).max()
    )
    return int(min(usual + np.log10(max(largest, 1)), 16))


def _of_levels(
    score: str, found: LevelEffects, names: dict[str, str], digits: int
) -> Iterator[str]:
    levels = [level if isinstance(level, tuple) else (level,) for level in found.effects]
    is_plain = all(isinstance(plain(part), str | int | float) for level in levels for part in level)

    def key(parts: list[Any]) -> str:
        return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"

    yield f"{score} += {{"
    for level, value in zip(levels, found.effects.values(), strict=True):
        parts = [repr(plain(part) if is_plain else str(part)) for part in level]
        yield f"    {key(parts)}: {value:.{digits}g},"
    given = key([names[c] if is_plain else f"str({names[c]})" for c in found.columns])
    yield f"}}.get({given}, 0){_times(found.column)}"


def _times(column: Sum) -> str:
    terms = [[f"{value:.{CURVE_DIGITS}g}"] * (value != 1) + list(f) for f, value in column.items()]
    if len(terms) == 1:
        return "".join(f" * {factor}" for factor in terms[0])
    return f" * ({' + '.join(' * '.join(each) or '1' for each in terms) or 0})"


def _of_probabilities(fit: BayesianFit, cdf: str) -> list[str]:
    schema = fit.schema
    if schema.order:
        labels, count = [schema.class_labels[k] for k in schema.order], len(schema.order) - 1
        ends = [
            cdf.format(f"({cut:.{_digits(fit, DIGITS)}g} - score)")
            for cut in fit.leading(())[1][0, :count]
        ]
        steps = ", ".join(
            f"{label!r}: at_most[{k + 1}] - at_most[{k}]" for k, label in enumerate(labels)
        )
        return [
            "at_most = [",
            *(f"    {each}," for each in ["0", *ends, "1"]),
            "]",
            f"return {{{steps}}}",
        ]
    if schema.event is not None:
        return [f"return {cdf.format('score')}"]
    return [
        "top = max(score.values())",
        "total = sum(exp(each - top) for each in score.values())",
        "return {label: exp(each - top) / total for label, each in score.items()}",
    ]
