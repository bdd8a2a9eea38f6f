"""How well a model predicts: its calibration and its ROC curve."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_linclass._warnings import ApproximationWarning, DataWarning, warn
from bayes_linclass.plot import _style
from bayes_linclass.plot._data import class_text, classifier_of, last_step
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

    Each bar is the range in which a calibrated model would put its point, and the line is the
    smooth curve. If the probabilities are all small, or all large, the axes cover only their range.
    """
    new = {name: _reliability(result) for name, result in by_name(results).items()}
    ax = axes_for(ax)
    with redrawn(ax, "calibration", new) as models:
        ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
        series = list(styled(models))
        for model, label, (bins, smooth), style in series:
            bar = {"color": style["color"], "alpha": 0.25, "linewidth": 6}
            ax.vlines(bins["predicted"], bins["lower"], bins["upper"], **bar)
            text = joined(model, literal(label if isinstance(label, str) else f"class {label}"))
            points = style | ({"linewidth": 1.0} if smooth is None else {"linestyle": "none"})
            ax.plot(bins["predicted"], bins["observed"], label=text, **points)
            if smooth is not None:
                ax.plot(
                    smooth["predicted"],
                    smooth["observed"],
                    **style | {"marker": "", "linewidth": 1.4},
                )
    xlim, ylim = _limits(pd.concat([bins for _, _, (bins, _), _ in series]))
    outcomes = _style.outcome_line(each.outcome for each in models.values())
    kind = "left-out" if all(each.scheme for each in models.values()) else "predicted"
    ax.set(xlabel=f"{kind} probability{outcomes}", ylabel="observed share", xlim=xlim, ylim=ylim)
    # Without a frame, the legend's marker would pass for one more bin.
    legend(ax, beside=len(series) > MOST_INSIDE, edgecolor=PALE, handlelength=3)
    return ax


def roc(results: Any, *, data: Any = None, weights: Any = None, ax: Axes | None = None) -> Axes:
    """The ROC curve of a Bayesian model, of its `loo()`, or of `{name: either}`.

    It is of the rows left out, or of `data` as in `performance`. With more than two classes, each
    has a curve against the rest. Of a pipeline, only the last step is left without each row.
    """
    new = {}
    for name, result in by_name(results).items():
        judged = _judged(result, data, weights)
        for part, own in [(None, judged), *judged.subsets]:
            title = name if not judged.subsets else joined(name and str(name), part or "all rows")
            new[title] = _roc_curves(own)
    many = sum(len(each.by_class) for each in new.values()) > MOST_INSIDE
    ax = axes_for(ax, (7.8 if many else 4.8, 4.8))
    with redrawn(ax, "roc", new) as models:
        ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
        series, schemes = list(styled(models)), {each.scheme for each in models.values()}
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
    title = joined(schemes.pop() if len(schemes) == 1 else "", rest, by=",\n")
    options = {"title": title, "title_fontsize": "small", "handlelength": 5 if both else 3}
    legend(ax, beside=len(series) > MOST_INSIDE, loc="lower right", **options)
    return ax


def styled(models: dict[str, Curves]) -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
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
    smooths = dict(iter(result.smooth.groupby("class"))) if result is not curve else {}
    pairs = [
        (label, (own, smooths.get(label))) for label, own in curve.groupby("class", sort=False)
    ]
    scheme = "left out" if curve.attrs.get("left_out", True) else ""
    return Curves(pairs, curve.attrs.get("outcome", ""), scheme)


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


def bayesian_model(result: Any, data: Any, figure: str) -> tuple[Any, Any]:
    """A pipeline's classifier, and any data as it sees them."""
    if not hasattr(model := classifier_of(result), "loo"):
        raise ValueError(
            f"{figure} is drawn for a model with a posterior, and a {type(model).__name__} has "
            "none. Give a Bayesian model, such as BayesianLogisticRegression."
        )
    if model is result or data is None:
        return model, data
    if not isinstance(data, tuple):
        raise TypeError("For a pipeline, give data as the pair (X, y).")
    return model, (last_step(result, data[0])[1], data[1])


def _judged(result: Any, data: Any, weights: Any) -> Any:
    if hasattr(result, "roc"):
        return result
    if not hasattr(result, "pointwise"):
        model, data = bayesian_model(result, data, "The ROC curve")
        return model._judged(data, weights)
    if data is not None or weights is not None:
        raise TypeError("With data or weights, give the model and not its loo().")
    if result._leak:
        warn(result._leak, DataWarning)
    return result._judged


def _roc_curves(judged: Any) -> Curves:
    curves = [(class_text(judged.schema, label), curve) for label, *curve in judged.roc()]
    if judged.unreliable:
        warn(judged.unreliable, ApproximationWarning)
    return Curves(curves, judged.schema.outcome, literal(judged.short_scheme, 40))
