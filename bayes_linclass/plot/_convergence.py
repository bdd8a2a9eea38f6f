"""How a solver reached its answer."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayes_linclass.numerics.rows import Array
from bayes_linclass.plot._data import classifier_of
from bayes_linclass.plot._series import by_name, redrawn
from bayes_linclass.plot._style import axes_for, dashed, legend, literal, marked

LOSS = "negative log likelihood above its least"


class Path(NamedTuple):
    x: Array
    y: Array
    xlabel: str
    ylabel: str


def convergence(
    models: Any, *, plane: tuple[int, int] | None = None, ax: Axes | None = None
) -> Axes:
    """How one model or `{name: model}` converged: the loss by step, or a perceptron's mistakes.

    With `plane`, the path of those two coefficients (the intercept is 0). Needs `keep_path=True`.
    """
    new = {name: _path(classifier_of(model), plane) for name, model in by_name(models).items()}
    ax = axes_for(ax)
    with redrawn(ax, "convergence", new) as paths:
        best = min((path.y.min() for path in paths.values() if path.ylabel == LOSS), default=0.0)
        for k, (label, path) in enumerate(paths.items()):
            style = dashed(k) | marked(k) | {"label": label or None, "markersize": 4}
            style["markevery"] = max(len(path.x) // (20 if plane is None else 40), 1)
            if path.ylabel == LOSS:
                # Below this, differences are rounding.
                ax.semilogy(path.x, np.maximum(path.y - best, 1e-13 * path.y[0]), **style)
            else:
                ax.plot(path.x, path.y, **style)
            ax.set(xlabel=path.xlabel, ylabel=path.ylabel)
    if plane is None:
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    legend(ax)
    return ax


def _path(model: Any, plane: tuple[int, int] | None) -> Path:
    if plane is not None:
        x, y = model.path_.reshape(len(model.path_), -1)[:, list(plane)].T
        return Path(x, y, *(literal(model._schema.coefficient_names[j]) for j in plane))
    if hasattr(model, "mistakes_"):
        # A perceptron that has converged would make no mistake in one more epoch.
        mistakes = np.append(model.mistakes_, [0] * model.converged_)
        return Path(np.arange(len(mistakes)) + 1, mistakes, "epoch", "mistakes")
    return Path(np.arange(len(model.loss_path_)), model.loss_path_, "step", LOSS)
