"""The probability along one column: curves with bands, or for levels points with intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayes_linclass.data.columns.curves import value_text
from bayes_linclass.data.formulas.extrapolation import each_spline_once
from bayes_linclass.numerics.rows import Array
from bayes_linclass.plot import _style
from bayes_linclass.plot._data import classifier_of, inputs_of
from bayes_linclass.plot._predictions import Prediction, described, predicted
from bayes_linclass.plot._scenarios import scenarios_for
from bayes_linclass.plot._series import already_on, by_name, dodged, joined, numbers_of, redrawn
from bayes_linclass.plot._style import GREY, INK, PALE, axes_for, dashed, legend, literal, marked

# If no interval reaches this, the axis stops short of 1.
RARE = 0.25
Style = dict[str, Any]


@each_spline_once
def probability_curve(
    model: Any,
    X: Any,
    column: str | int,
    y: Any = None,
    *,
    by: str | int | None = None,
    at: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The probability along one column, with its band, for a model or for `{name: model}`.

    A column of levels, or of 0 and 1, gives a point and an interval for each. The other columns
    are held at their median or mode in X, the same for every curve, and the legend gives those
    values. With group-level terms the curve is the average over the groups of X's rows, unless
    `at`, `by` or `column` names a group. Where a spline is beyond its training data, the
    background is hatched.

    Parameters
    ----------
    by : a column to draw a curve for each level of, up to 8 of those in X. A number with more
        than 6 values is taken at its three quartiles.
    at : values to hold columns at, such as `{"race": "white"}`.
    """
    named = by_name(model)
    for classifier in map(classifier_of, named.values()):
        if not hasattr(classifier, "predict_table"):
            raise ValueError(
                f"A {type(classifier).__name__} has no predict_table, so there is no probability "
                "to draw. Use one of this package's logistic or generative models."
            )
    inputs = inputs_of(named.values(), X, y)
    scenarios = scenarios_for(list(named.values()), inputs.frame, X, column, by, at)
    if any(each.scenarios.discrete != scenarios.discrete for each in already_on(ax, "curve")):
        raise ValueError(
            "Levels and numbers cannot share one horizontal axis. Draw "
            f"{scenarios.column!r} on axes of its own."
        )
    new = {name: predicted(name, each, inputs, scenarios, level) for name, each in named.items()}
    ax = axes_for(ax, (7.4 if inputs.frame.shape[1] > 1 else 6.2, 4.0))
    with redrawn(ax, "curve", new) as predictions:
        _draw(ax, list(predictions.values()))
    legend(ax, beside=True)
    return ax


def _draw(ax: Axes, predictions: list[Prediction]) -> None:
    discrete, (labels, held) = predictions[0].scenarios.discrete, described(predictions)
    places = _places(ax, predictions)
    series = [(k, curve) for k, each in enumerate(predictions) for curve in each.curves]
    outcomes = {curve.outcome for _, curve in series}
    keys = [(labels[k], c.outcome * (len(outcomes) > 1), c.split) for k, c in series]
    styles, entries = _styles(keys, discrete)
    if len(series) == 1 and "label" not in styles[0]:
        styles[0]["label"], held = held or None, ""
    for j, ((k, curve), style) in enumerate(zip(series, styles, strict=True)):
        x = places[k] + discrete * dodged(j, len(series), min(0.15 * len(series), 0.7))
        if curve.band is not None and discrete:
            ax.vlines(x, *curve.band, color=style["color"])
        elif curve.band is not None:
            alpha = 0.2 if len(series) <= 4 else 0.1
            ax.fill_between(x, *curve.band, color=style["color"], alpha=alpha, linewidth=0)
        ax.plot(x, curve.probability, **style)
    if discrete and len(series) > 4:
        for edge in np.arange(np.concatenate(places).max()) + 0.5:
            ax.axvline(edge, color=PALE, linewidth=0.6, zorder=0)
    for style in entries:
        ax.plot([], [], **style)
    _hatch(ax, places, predictions)
    if held:
        ax.plot([], [], linestyle="", label=held)

    highest = max(np.max([c.probability, *(c.band or ())]) for _, c in series)
    top = 1.1 * highest if 0 < highest < RARE else 1.0
    rugs = [each.rug for each in predictions if each.rug is not None and len(outcomes) == 1]
    for x, happened in {x.tobytes(): (x, happened) for x, happened in rugs}.values():
        ax.plot(x, top * happened, "|", color=GREY, alpha=0.4)
    columns = dict.fromkeys(literal(each.scenarios.column) for each in predictions)
    title = f"P({outcomes.pop()})" if len(outcomes) == 1 else "probability"
    ax.set(xlabel=" or ".join(columns), ylabel=title, ylim=(-0.04 * top, 1.04 * top))


def _places(ax: Axes, predictions: list[Prediction]) -> list[Array]:
    """Where each prediction's values lie on the axis. Levels line up by name."""
    if not predictions[0].scenarios.discrete:
        return [np.asarray(each.scenarios.values, dtype=float) for each in predictions]
    texts = [[value_text(value) for value in each.scenarios.values] for each in predictions]
    levels = list(dict.fromkeys(text for own in texts for text in own))
    crowded = len(levels) * (max(map(len, levels)) + 2) > 10 * ax.bbox.width / ax.figure.dpi
    slant = {"rotation": 45 if len(levels) <= 16 else 90, "ha": "right", "rotation_mode": "anchor"}
    options = slant | {"va": "center", "fontsize": "small"} if crowded else {}
    ax.set_xticks(range(len(levels)), [literal(text, 24) for text in levels], **options)
    ax.set_xlim(-0.5, len(levels) - 0.5)
    return [np.array([levels.index(text) for text in own], dtype=float) for own in texts]


def _styles(keys: list[tuple[str, str, str]], discrete: bool) -> tuple[list[Style], list[Style]]:
    """A style for each model, class and split; and any entries that stand for them in the legend.

    If the series cross two or three of those, the last has the dash, or for points the marker, and
    the others have the colour. The legend then explains each once.
    """
    varying = [j for j in range(3) if len({key[j] for key in keys}) > 1]
    last = varying[-1] if varying else 2
    firsts = [joined(*key[:last], *key[last + 1 :], by=", ") for key in keys]
    seconds = [key[last] for key in keys]
    colours, dashes = numbers_of(firsts), numbers_of(seconds)
    if len(varying) < 2 or len(keys) < len(set(firsts)) * len(set(seconds)):
        own = [marked(k) | {"linestyle": ""} if discrete else dashed(k) for k in range(len(keys))]
        texts = [joined(*key, by=", ") for key in keys]
        return [s | {"label": text} if text else s for s, text in zip(own, texts, strict=True)], []

    def style(first: int, second: int) -> Style:
        if discrete:
            return marked(second) | {"color": _style.colour(first), "linestyle": ""}
        sparse_markers = {"markersize": 4, "markevery": (12 + 9 * second, 45)}
        return dashed(second) | marked(first) | sparse_markers

    bar: Style = {"marker": "", "linestyle": "-", "linewidth": 4} if discrete else {"markevery": 1}
    ink: Style = {"color": INK} if discrete else {"color": INK, "marker": ""}
    entries = [style(k, 0) | bar | {"label": text} for k, text in enumerate(dict.fromkeys(firsts))]
    entries += [style(0, k) | ink | {"label": t} for k, t in enumerate(dict.fromkeys(seconds))]
    return [style(*pair) for pair in zip(colours, dashes, strict=True)], entries


def _hatch(ax: Axes, places: list[Array], predictions: list[Prediction]) -> None:
    stretches = set()
    for x, each in zip(places, predictions, strict=True):
        if each.scenarios.discrete:
            stretches |= {(place - 0.5, place + 0.5) for place in x[each.beyond]}
        else:
            edges = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]])
            turns = np.flatnonzero(np.diff(each.beyond, prepend=False, append=False))
            stretches |= {tuple(ends) for ends in edges[turns].reshape(-1, 2)}
    style = {"facecolor": "none", "edgecolor": PALE, "hatch": "///", "linewidth": 0, "zorder": 0}
    for start, end in sorted(stretches):
        ax.axvspan(start, end, label="beyond the\nspline's data", **style)
