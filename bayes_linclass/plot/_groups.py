"""The effects of a grouping's levels."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_linclass._checks import counted, listing
from bayes_linclass.plot._style import GREY, axes_for, colour, literal, outcome_line
from bayes_linclass.regression.names import level_text

MOST_NAMED, MOST_DRAWN = 30, 400


def group_effects(
    model: Any,
    group: str | None = None,
    term: str | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The levels' effects on one term, by default the first, sorted and with their intervals.

    `model` may also be the table of its `group_effects()`. Up to 30 levels are named, and of more
    than 400, that many are drawn at even ranks.
    """
    if not isinstance(model, pd.DataFrame) and not hasattr(model, "group_effects"):
        raise ValueError("This figure needs a model with group-level terms, such as (1 | g).")
    table = model if isinstance(model, pd.DataFrame) else model.group_effects(group, level=level)
    terms = table.index.get_level_values(1)
    term = terms[0] if term is None else term
    if term not in terms:
        raise ValueError(f"Choose among the terms {listing(terms.unique())}, not {term!r}.")
    table, name = table[terms == term], literal(table.index.names[0], 30)
    table = table.iloc[np.argsort(table["mean"].to_numpy())]
    ranks = np.unique(np.linspace(0, len(table) - 1, MOST_DRAWN).round().astype(int))
    shown, named = table.iloc[ranks], len(table) <= MOST_NAMED
    ax = axes_for(ax, (5.6, max(4.0, 1.0 + 0.18 * len(table)) if named else 4.0))
    bar = {"linewidth": 1.4 if named else 0.8, "alpha": 0.8 if named else 0.35}
    ax.hlines(ranks + 1, shown["lower"], shown["upper"], color=colour(0), **bar)
    ax.plot(shown["mean"], ranks + 1, "o", color=colour(0), markersize=4 if named else 2)
    ax.axvline(0, color=GREY, linewidth=0.8)
    if named:
        labels = [literal(level_text(each), 24) for each in shown.index.get_level_values(0)]
        ax.set_yticks(ranks + 1, labels, fontsize="small")
    side = name if named else f"{counted(len(table), 'level')} of {name}, by rank"
    # Ordered classes have cutpoints in place of an intercept.
    shift = term == "Intercept" and table.attrs.get("cutpoints")
    what = "shift towards higher classes" if shift else f"effect on {literal(term, 34)}"
    outcome = outcome_line([table.attrs.get("outcome", "")])
    ax.set(xlabel=f"{what}, with its interval{outcome}", ylabel=side)
    return ax
