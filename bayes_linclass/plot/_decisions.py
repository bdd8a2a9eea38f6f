"""The decision curve: net benefit against the threshold at which one would act."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_linclass.plot import _style
from bayes_linclass.plot._performance import MOST_INSIDE, Curves, bayesian_model, styled
from bayes_linclass.plot._series import by_name, joined, redrawn
from bayes_linclass.plot._style import GREY, INK, axes_for, legend, literal

POINTS = 60


def decision_curve(
    results: Any,
    *,
    data: Any = None,
    weights: Any = None,
    at_least: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The net benefit of a model, of its `thresholds()` table, or of `{name: either}`.

    A model is worth using at the thresholds where it is above both treating all and treating none.
    The other arguments are those of `thresholds`.
    """
    tables = {n: _table(each, data, weights, at_least) for n, each in by_name(results).items()}
    new = {n: Curves(_by_class(each), each.attrs.get("outcome", "")) for n, each in tables.items()}
    ax = axes_for(ax)
    with redrawn(ax, "decision", new) as models:
        series, top, everyone = list(styled(models)), 0.0, set[tuple[str, float]]()
        one_event = len({label for _, label, _, _ in series}) == 1
        for model, label, own, style in series:
            ends = own["net_benefit_lower"], own["net_benefit_upper"]
            ax.fill_between(own.index, *ends, color=style["color"], alpha=0.15, linewidth=0)
            text = joined(model, "" if one_event else literal(label)) or "the model"
            ax.plot(own.index, own["net_benefit"], label=text, **style | {"marker": ""})
            top = max(top, ends[1].max())
            # Treating all is known for any threshold from the share of events.
            share = own["net_benefit_all"].iloc[0] * (1 - own.index[0]) + own.index[0]
            everyone.add((label, round(share, 9)))
        last = max(own.index.max() for _, _, own, _ in series)
        grid = np.linspace(0, last, POINTS)
        for _, share in sorted(everyone, key=lambda each: each[1]):
            ax.plot(grid, (share - grid) / (1 - grid), color=GREY, linewidth=1.0, label="treat all")
        ax.plot([0, last], [0, 0], color=INK, linewidth=1.0, linestyle=":", label="treat none")
    top = max(top, *(share for _, share in everyone))
    outcomes = _style.outcome_line(each.outcome for each in models.values())
    ax.set(xlabel=f"threshold probability{outcomes}", ylabel="net benefit")
    ax.set(xlim=(0, last), ylim=(-0.15 * top, 1.08 * top))
    legend(ax, beside=len(series) > MOST_INSIDE, loc="upper right")
    return ax


def _table(result: Any, data: Any, weights: Any, at_least: Any) -> pd.DataFrame:
    if not isinstance(result, pd.DataFrame):
        return _net_benefits(result, data, weights, at_least)
    if "net_benefit" not in result or any(each is not None for each in (data, weights, at_least)):
        raise TypeError("This figure draws a model, or by itself the result of its thresholds().")
    return result


def _net_benefits(result: Any, data: Any, weights: Any, at_least: Any) -> pd.DataFrame:
    model, data = bayesian_model(result, data, "A decision curve")
    return model._net_benefits(data, weights, at_least)


def _by_class(table: pd.DataFrame) -> list[tuple[Any, pd.DataFrame]]:
    table = table[table["groups"] == "all"] if "groups" in table else table
    return [(label, own.sort_index()) for label, own in table.groupby("class", sort=False)]
