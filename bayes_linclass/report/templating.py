"""The Jinja templates. They escape everything, so users' text stays text."""

import math
from functools import cache
from typing import Any

from bayes_linclass._checks import plain
from bayes_linclass.report.digits import interval_text, probability_text


def figure_text(value: Any) -> str:
    """A number to four digits, or whole if it is large; anything else as it is."""
    value = plain(value)
    if value is None:
        return "–"
    if not isinstance(value, float) or not math.isfinite(value):
        return str(value)
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def fixed_text(value: float | None, digits: int) -> str:
    return "–" if value is None else f"{round(value, digits) + 0.0:,.{digits}f}"


def with_sd(mean: float | None, sd: float | None) -> str:
    """Both to the sd's second digit."""
    digits = max(1 - math.floor(math.log10(sd)), 0) if sd else 2
    return f"{fixed_text(mean, digits)} ±\u00a0{fixed_text(sd, digits)}"


@cache
def template(name: str) -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayes_linclass.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=figure_text, fixed=fixed_text, chance=probability_text)
    environment.globals.update(interval=interval_text, with_sd=with_sd)
    return environment.get_template(name)
