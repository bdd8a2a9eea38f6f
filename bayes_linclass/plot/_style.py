"""Colours, markers and labels that every figure shares."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayes_linclass.numerics.rows import Array

# Okabe and Ito's colours, in an order that alternates dark and light, and Tol's wine.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#882255")
# One more than the colours, so that a colour that comes again has another marker and dash.
_MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*", "<")
_DASHES = (
    *("-", "--", "-.", ":"),
    *((0, dash) for dash in [(5, 1, 1, 1, 1, 1), (9, 2), (2, 3), (4, 1, 4, 4), (1, 1, 1, 4)]),
)
INK, GREY, PALE = "#1c1c1c", "#777777", "#d4d4d4"


def colour(k: int) -> str:
    return _COLOURS[k % len(_COLOURS)]


def marked(k: int) -> dict[str, Any]:
    return {"color": colour(k), "marker": _MARKERS[k % len(_MARKERS)]}


def dashed(k: int) -> dict[str, Any]:
    return {"color": colour(k), "linestyle": _DASHES[k % len(_DASHES)], "linewidth": 1.8}


def literal(value: Any, most: int = 60) -> str:
    """Text that matplotlib shows as it is: no mathematics, and no label hidden by an underscore."""
    text = re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", str(value))
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    return re.sub("^_", " _", text.replace("$", r"\$"))


def outcome_line(outcomes: Iterable[str], width: int = 44) -> str:
    """To end an axis's label, so that a figure names the event as its table does."""
    return "".join(f"\nfor {literal(each, width)}" for each in dict.fromkeys(outcomes) if each)


def axes_for(ax: Axes | None, size: tuple[float, float] = (5.6, 4.0)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def grid_of(panels: int, most: int = 4, each: tuple[float, float] = (3.2, 2.2)) -> Any:
    """New axes of about that size, at `most` in a row, laid out to leave few gaps."""
    from matplotlib import pyplot

    columns = most if panels in (4, 7, 8) or panels > 9 else min(panels, 3)
    columns = 2 if panels == 4 > most else columns
    rows = -(-panels // columns)
    size = np.clip(each[0] * columns, 4.8, 3 * each[0]), each[1] * rows + 0.4
    return pyplot.subplots(rows, columns, figsize=size, layout="constrained")[1]


def legend(ax: Axes, *, beside: bool = False, **options: Any) -> None:
    """The axes' one legend, with each label once. `beside` puts it to their right."""
    handles, labels = ax.get_legend_handles_labels()
    entries = {label: handles[labels.index(label)] for label in labels}
    if not entries:
        return
    if beside:
        place = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0}
        options = {"handlelength": 3} | options | place
    frame = {"fontsize": "small", "framealpha": 0.9, "edgecolor": "none"}
    box = ax.legend(list(entries.values()), list(entries), **frame | options)
    cell = ax.get_subplotspec()
    if not beside or cell is None or ax.get_figure(root=True).get_layout_engine() is not None:
        return
    # No layout engine will make room for it, so the axes give up some, as for a colour bar.
    whole = cell.get_position(ax.figure)
    needed = box.get_window_extent().width / ax.figure.bbox.width
    ax.set_position([whole.x0, whole.y0, max(whole.width - needed, whole.width / 3), whole.height])
    ax.set_in_layout(True)


def plain_ticks(ax: Axes) -> None:
    """Years and coordinates in full, and few enough of them not to run together."""
    ax.ticklabel_format(useOffset=False, scilimits=(-5, 8))
    ax.locator_params("x", nbins=6 if np.abs(ax.get_xlim()).max() < 1e4 else 3)


def padded(values: Array, margin: float = 0.08) -> tuple[float, float]:
    low, high = float(np.min(values)), float(np.max(values))
    room = margin * (high - low) or 1.0
    return low - room, high + room


def ellipses(ax: Axes, mean: Array, covariance: Array, k: int, label: str | None) -> None:
    """The contours that hold half and 95% of a Gaussian."""
    angle = np.linspace(0, 2 * np.pi, 200)
    circle = np.linalg.cholesky(covariance) @ np.stack([np.cos(angle), np.sin(angle)])
    for mass, text in ((0.5, label), (0.95, None)):
        ax.plot(*(mean[:, None] + np.sqrt(-2 * np.log(1 - mass)) * circle), label=text, **dashed(k))
