"""A smooth of two columns, as contours."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import distance_transform_edt

from bayes_linclass.data.columns.curves import differences, typical, value_text
from bayes_linclass.numerics.laws import Combinations
from bayes_linclass.numerics.rows import Array
from bayes_linclass.plot._style import INK, literal, outcome_line, plain_ticks

STEPS, CELLS = 48, 16
# Further from every row than this share of a side, the surface is left blank.
FAR = 0.1


def draw_surface(
    fit: Any,
    spans: dict[str, tuple[float, float]],
    where: dict[str, Any],
    k: int,
    seen: tuple[Array, Array] | None,
    ax: Axes,
    *,
    title: str,
    scale: str,
) -> None:
    """That of set `k`, for the levels in `where`, whose rows' values and weights were `seen`."""
    axes = [np.linspace(*span, STEPS) for span in spans.values()]
    points = pd.DataFrame(dict(zip(spans, map(np.ravel, np.meshgrid(*axes)), strict=True)))
    reference = {name: typical(fit.schema, name) for name in spans}
    sums = differences(fit.schema, points, reference, where)
    count = len(sums.places)
    means = fit.law_of_coefficients(Combinations(sums.places, np.eye(count), np.zeros(count)))
    heights = (sums.factors @ means.marginals(())[0] + sums.constants).reshape(-1, STEPS, STEPS)[k]
    if seen is not None and len(seen[1]):
        filled = np.histogramdd(seen[0], STEPS, list(spans.values()))[0].T > 0
        heights = np.where(distance_transform_edt(~filled) > FAR * STEPS, np.nan, heights)
        _dots(ax, *seen, list(spans.values()))
    most = np.nanmax(np.abs(heights)) or 1.0
    levels = MaxNLocator(8).tick_values(np.nanmin(heights), np.nanmax(heights))
    ax.contourf(*axes, heights, levels, cmap="RdBu_r", vmin=-1.3 * most, vmax=1.3 * most, zorder=0)
    lines = ax.contour(*axes, heights, levels, colors=INK, linewidths=0.7)
    ax.clabel(lines, fontsize="x-small", fmt="%g")
    ax.plot(*reference.values(), "+", color=INK, markersize=10)
    against = f"{scale} against ({', '.join(map(value_text, reference.values()))})"
    heading = (
        against + outcome_line([fit.schema.outcome], 36) + f"\n{literal(title, 44)}" * bool(title)
    )
    ax.set_title(heading, fontsize="medium")
    plain_ticks(ax)
    ax.set(**dict(zip(("xlabel", "ylabel"), map(literal, spans), strict=True)))


def _dots(ax: Axes, values: Array, weights: Array, spans: list[tuple[float, float]]) -> None:
    """One for each cell, with an area for its rows, so that no row's own place is shown."""
    counts, edges = np.histogramdd(values, CELLS, spans, weights=weights)
    centres = np.meshgrid(*((each[1:] + each[:-1]) / 2 for each in edges), indexing="ij")
    sizes = (1 + 30 * counts / counts.max()) * (counts > 0)
    ax.scatter(*centres, sizes, color=INK, alpha=0.25, linewidths=0, zorder=1)
