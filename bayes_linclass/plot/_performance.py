"""How well a model predicts the rows that are left out: its calibration and its ROC curve."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_linclass._warnings import ApproximationWarning, DataWarning, warn
from bayes_linclass.plot import _style
from bayes_linclass.plot._data import class_text, classifier_of
from bayes_linclass.plot._series import by_name, joined, numbers_of, redrawn
from bayes_linclass.plot._style import GREY, PALE, axes_for, dashed, legend, literal, marked

# Probabilities that span less than this get axes of their own range.
NARROW = 0.6
# A legend with more entries goes beside the axes.
MOST_INSIDE = 4


class Curves(NamedTuple):
    """One model's, as pairs of a class and its curve. `scheme` says how rows were left out."""

    by_class: list[tuple[Any, Any]]
    outcome: str
    scheme: str = ""


def calibration(results: Any, *, ax: Axes | None = None) -> Axes:
    """The reliability curve of one `calibration()` or of `{name: calibration}`.

    Each bar is the range in which a calibrated model would put its point. If the probabilities
    are all small, or all large, the axes cover only their range.
    """
    new = {name: _reliability(result) for name, result in by_name(results).items()}
    ax = axes_for(ax)
    with redrawn(ax, "calibration", new) as models:
        ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
        series = list(_styled(models))
        for model, label, bins, style in series:
            bar = {"color": style["color"], "alpha": 0.25, "linewidth": 6}
            ax.vlines(bins["predicted"], bins["lower"], bins["upper"], **bar)
            text = joined(model, literal(label if isinstance(label, str) else f"class {label}"))
            ax.plot(bins["predicted"], bins["observed"], label=text, **style | {"linewidth": 1.0})
    xlim, ylim = _limits(pd.concat([bins for _, _, bins, _ in series]))
    outcomes = _style.outcome_line(each.outcome for each in models.values())
    ax.set(xlabel=f"left-out probability{outcomes}", ylabel="observed share", xlim=xlim, ylim=ylim)
    # Without a frame, the legend's marker would pass for one more bin.
    legend(ax, beside=len(series) > MOST_INSIDE, edgecolor=PALE, handlelength=3)
    return ax


def roc(results: Any, *, ax: Axes | None = None) -> Axes:
    """The leave-one-out ROC curve of a Bayesian model, of its `loo()`, or of `{name: either}`.

    With more than two classes, each has a curve against the rest. The legend gives each area (AUC).
    Of a pipeline, only the last step is left without each row.
    """
    new = {name: _roc_curves(result) for name, result in by_name(results).items()}
    many = sum(len(each.by_class) for each in new.values()) > MOST_INSIDE
    ax = axes_for(ax, (7.8 if many else 4.8, 4.8))
    with redrawn(ax, "roc", new) as models:
        ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
        series, schemes = list(_styled(models)), {each.scheme for each in models.values()}
        one_event = len({label for _, label, _, _ in series}) == 1
        both = len(models) > 1 and not one_event
        for model, label, (false, true, auc), style in series:
            text = joined(model, "" if one_event and model else label)
            scheme = models[model].scheme if len(schemes) > 1 else ""
            text += f" ({joined(f'AUC {auc:.3f}', scheme, by=', ')})"
            style |= {"markevery": 0.15, "markersize": 4} if both else {"marker": ""}
            ax.plot(false, true, label=text, **style)
    outcomes = _style.outcome_line(each.outcome for each in models.values())
    ax.set(xlabel=f"1 − specificity (false positive rate){outcomes}", xlim=(-0.02, 1.02))
    ax.set(ylabel="sensitivity (true positive rate)", ylim=(-0.02, 1.02), aspect="equal")
    rest = "each class against the rest" if len(series) > len(models) else ""
    title = joined(schemes.pop() if len(schemes) == 1 else "on rows left out", rest, by=",\n")
    options = {"title": title, "title_fontsize": "small", "handlelength": 5 if both else 3}
    legend(ax, beside=len(series) > MOST_INSIDE, loc="lower right", **options)
    return ax


def _styled(models: dict[str, Curves]) -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
    """Each model, class, curve and style. Colour goes to models before classes."""
    curves = [(k, name, *pair) for k, name in enumerate(models) for pair in models[name].by_class]
    classes = numbers_of([label for _, _, label, _ in curves])
    for (k, model, label, curve), j in zip(curves, classes, strict=True):
        colour = k if len(models) > 1 else j
        dash = j if len(curves) > len(models) else colour
        yield model, label, curve, dashed(dash) | marked(colour)


def _reliability(result: Any) -> Curves:
    curve = result if isinstance(result, pd.DataFrame) else getattr(result, "curve", None)
    if curve is None:
        raise TypeError(
            f"This figure draws the result of model.calibration(), not a {type(result).__name__}."
        )
    return Curves(list(curve.groupby("class", sort=False)), curve.attrs.get("outcome", ""))


def _limits(bins: pd.DataFrame) -> list[tuple[float, float]]:
    predicted = bins["predicted"].to_numpy()
    if np.ptp(predicted) >= NARROW or predicted.min() < 0.5 < predicted.max():
        return [(-0.05, 1.05)] * 2
    # Distances from the end, 0 or 1, that the probabilities are near.
    end = float(predicted.min() >= 0.5)
    across = np.abs(predicted - end).max()
    up = max(np.abs(bins[["observed", "lower", "upper"]].to_numpy() - end).max(), across)
    # Equal ranges keep the diagonal at its usual slope, but one thin bin may reach far up.
    reaches = (up if up < 2 * across else across), up
    ends = [np.abs(end - np.array([0, reach or 1.0])) for reach in reaches]
    return [(e.min() - 0.05 * np.ptp(e), e.max() + 0.05 * np.ptp(e)) for e in ends]


def _roc_curves(result: Any) -> Curves:
    if hasattr(result, "_roc"):
        loo = result
        if loo._leak:
            warn(loo._leak, DataWarning)
    elif hasattr(model := classifier_of(result), "loo"):
        loo = model.loo()
    else:
        raise ValueError(
            "The ROC curve is drawn from leave-one-out probabilities, which need a posterior, and "
            f"a {type(model).__name__} has none. Give a Bayesian model, such as "
            "BayesianLogisticRegression, or the result of its loo()."
        )
    curves = [(class_text(loo._schema, label), curve) for label, *curve in loo._roc()]
    if loo._unreliable:
        warn(loo._unreliable, ApproximationWarning)
    grouping = loo._grouping
    scheme = "leave-one-out" if grouping is None else f"leave one {literal(grouping, 24)} out"
    return Curves(curves, loo._schema.outcome, scheme)
