"""A classifier over the plane of its two features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_linclass import _checks
from bayes_linclass.numerics.rows import Array
from bayes_linclass.plot._data import Inputs, classifier_of, columns_read, inputs_of, last_step
from bayes_linclass.plot._series import already_on, by_name, joined, redrawn
from bayes_linclass.plot._style import GREY, INK, axes_for, colour, dashed, legend, literal, padded

GRID = 160


class Regions(NamedTuple):
    """`scores` and each of the `draws` have a row for each point of the `mesh`.

    `classes` are as the legend lists them, and `order` has their columns among the scores.
    """

    inputs: Inputs
    classes: Array
    order: list[int]
    mesh: Any
    scores: Array
    draws: Sequence[Array]
    # The probability that has contours, their levels, and whose probability it is.
    contours: tuple[Array, list[float], Any] | None


class Boundary(NamedTuple):
    """The signed distance of x is x @ normal + bias, and `point` is the one to show it for."""

    inputs: Inputs
    classes: Array
    normal: Array
    bias: float
    point: Array


def decision_regions(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    draws: int = 0,
    contours: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The regions of any classifier or pipeline on two features, with the data on top.

    `contours` adds lines of equal probability (with more than two classes, of the likeliest).
    `draws` adds that many boundaries from a Bayesian model's posterior. Of several models, as in
    `{name: model}`, only the boundaries and draws are shown, each model's in its own colour.
    """
    named, draws = by_name(model), _checks.count("draws", draws, least=0)
    inputs = _aligned(inputs_of(named.values(), X, y), already_on(ax, "regions"))
    new = {name: _regions(each, inputs, draws, contours) for name, each in named.items()}
    ax = axes_for(ax)
    with redrawn(ax, "regions", new) as records:
        for (label, each), line in zip(records.items(), _lines(records), strict=True):
            if len(records) == 1:
                _fill(ax, each)
            faint = GREY if len(records) == 1 else line["color"]
            for draw in each.draws:
                _boundaries(ax, each.mesh, draw, colors=faint, linewidths=0.6, alpha=0.6)
            if len(each.draws):
                ax.plot([], [], color=GREY, linewidth=0.6, label="posterior draws")
            if each.contours is not None and len(records) == 1:
                _contours(ax, each.mesh, *each.contours)
            style = {"colors": line["color"], "linestyles": [line["linestyle"]]}
            _boundaries(ax, each.mesh, each.scores, linewidths=line["linewidth"], **style)
            if label:
                ax.plot([], [], label=label, **line)
        points = _scatter(ax, records)
    ax.set(xlim=padded(points[:, 0]), ylim=padded(points[:, 1]))
    legend(ax)
    return ax


def discriminant_geometry(
    model: Any, X: Any, y: Any = None, *, point: Any = None, ax: Axes | None = None
) -> Axes:
    """A two-class linear boundary, its normal w, and the signed distance of a point (4.1.1).

    The point is by default the row furthest from the boundary: with `{name: model}`, the first's.
    """
    named, earlier, new = by_name(model), already_on(ax, "geometry"), {}
    inputs = _aligned(inputs_of(named.values(), X, y), earlier)
    if point is None and earlier:
        point = earlier[0].point
    for name, each in named.items():
        new[name] = _boundary(each, inputs, point)
        point = new[name].point
    ax = axes_for(ax, (7.4 if len(named) > 1 else 5.6, 4.0))
    with redrawn(ax, "geometry", new) as records:
        points = _scatter(ax, records)
        for k, (label, line) in enumerate(zip(records, _lines(records), strict=True)):
            _geometry(ax, records[label], points, label, line, 0.3 + 0.12 * k)
    ax.set_aspect("equal", adjustable="datalim")
    legend(ax, beside=len(records) > 1)
    return ax


def _aligned(inputs: Inputs, earlier: Sequence[Any]) -> Inputs:
    """A later model may name the same two columns the other way round."""
    columns = earlier[0].inputs.frame.columns if earlier else []
    same = set(columns) == set(inputs.frame.columns)
    return replace(inputs, frame=inputs.frame[columns]) if same else inputs


def _regions(model: Any, inputs: Inputs, draws: int, contours: bool) -> Regions:
    mesh = np.meshgrid(*(np.linspace(*padded(column), GRID) for column in inputs.points((2,)).T))
    grid = pd.DataFrame(np.reshape(mesh, (2, -1)).T, columns=inputs.frame.columns)
    grid, probable = inputs.like_the_data(grid, model), hasattr(model, "predict_proba")
    scores = model.predict_proba(grid) if probable else model.decision_function(grid)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    drawn = ()
    if draws:
        classifier, seen = last_step(model, grid)
        if not hasattr(classifier, "probability_draws"):
            raise ValueError("Boundaries can be drawn only from a Bayesian model. Set draws=0.")
        drawn = classifier.probability_draws(seen, draws, random_state=0)
    classes, schema = model.classes_, getattr(classifier_of(model), "_schema", None)
    if not (contours and probable):
        lines = None
    elif len(classes) == 2:
        lines = scores[:, _event(model)], [0.1, 0.25, 0.75, 0.9], classes[_event(model)]
    else:
        lines = scores.max(axis=1), [0.75, 0.95], "likeliest"
    order = list(range(len(classes))) if schema is None else schema.shown_order
    return Regions(inputs, classes[order], order, mesh, scores, drawn, lines)


def _event(model: Any) -> int:
    """Its position among two classes. Other libraries' classifiers speak of the second."""
    schema = getattr(classifier_of(model), "_schema", None)
    return 1 if schema is None else schema.event


def _fill(ax: Axes, regions: Regions) -> None:
    for k, lead in enumerate(_leads(regions.scores)[regions.order]):
        if lead.max() > 0:
            ax.contourf(*regions.mesh, lead, [0, lead.max()], colors=colour(k), alpha=0.13)


def _contours(ax: Axes, mesh: Any, height: Array, levels: list[float], text: Any) -> None:
    style: dict[str, Any] = {"colors": INK, "linewidths": 0.7, "linestyles": "dashed"}
    ax.clabel(ax.contour(*mesh, height.reshape(GRID, GRID), levels, **style), fontsize=8)
    ax.plot([], [], color=INK, linewidth=0.7, linestyle="--", label=f"P({literal(text, 24)})")


def _boundary(model: Any, inputs: Inputs, point: Any) -> Boundary:
    points = inputs.points((2,))
    linear = np.shape(getattr(model, "coef_", [])) == (1, 2) and len(model.classes_) == 2
    if not (linear and model.coef_.any()):
        raise ValueError("This figure needs a linear boundary between two classes on two features.")
    # The signed distance is positive towards the second class, whichever is the event.
    scale = (2 * _event(model) - 1) / np.linalg.norm(model.coef_)
    even = model._fit.discriminants.even_odds if hasattr(model, "_schema") else 0.0
    normal, bias = model.coef_[0] * scale, (model.intercept_[0] - even) * scale
    if inputs.named and columns_read(model, inputs.frame) != list(inputs.frame.columns):
        normal = normal[::-1]
    point = points[np.argmax(points @ normal)] if point is None else np.asarray(point, dtype=float)
    return Boundary(inputs, model.classes_, normal, bias, point)


def _geometry(
    ax: Axes, boundary: Boundary, points: Array, label: str, line: dict[str, Any], aside: float
) -> None:
    normal, point, ink = boundary.normal, boundary.point, line["color"]
    distance, reach = point @ normal + boundary.bias, np.ptp(points, axis=0).max()
    foot, along = point - distance * normal, np.array([-normal[1], normal[0]])
    ax.axline(tuple(foot), tuple(foot + along), label=joined(label, "y(x) = 0"), **line)
    text = joined(label, f"y(x) / ‖w‖ = {distance:.3g}")
    dash = "--" if ink == INK else ":"
    ax.plot(*np.transpose([foot, point]), color=ink, linestyle=dash, linewidth=1.1, label=text)
    ax.scatter(*point, s=130, facecolor="none", edgecolor=INK, zorder=4)
    side = np.sign((points.mean(axis=0) - foot) @ along) or 1.0
    base = foot + side * aside * reach * along
    tip = base + 0.2 * reach * normal
    ax.annotate("", tip, base, arrowprops={"arrowstyle": "-|>", "color": ink, "linewidth": 1.8})
    ax.annotate("w", tip, (4, 4), textcoords="offset points", weight="bold", fontsize=12, color=ink)
    ax.update_datalim([base, tip])


def _lines(records: dict[str, Any]) -> list[dict[str, Any]]:
    """The style of each model's boundary, in a colour that no class has."""
    if len(records) == 1:
        return [{"color": INK, "linestyle": "-", "linewidth": 1.5}]
    taken = max(len(each.classes) for each in records.values())
    return [dashed(k) | {"color": colour(taken + k)} for k in range(len(records))]


def _scatter(ax: Axes, records: dict[str, Any]) -> Array:
    """Rows that several models share are drawn once. Gives all of the points."""
    drawn: list[Array] = []
    for each in records.values():
        points = each.inputs.points((2,))
        if not any(np.array_equal(points, other) for other in drawn):
            each.inputs.scatter(ax, points, each.classes)
            drawn.append(points)
    return np.vstack(drawn)


def _leads(scores: Array) -> Array:
    """By how much each class is ahead of its nearest rival, on the grid."""
    second, first = np.sort(scores, axis=1)[:, -2:].T
    return (scores.T - np.where(first == scores.T, second, first)).reshape(-1, GRID, GRID)


def _boundaries(ax: Axes, mesh: Any, scores: Array, **style: Any) -> None:
    for lead in _leads(scores)[1:]:
        if lead.min() < 0 < lead.max():
            ax.contour(*mesh, lead, [0], **style)
