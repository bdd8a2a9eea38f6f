"""A model's input columns, for figures that draw it over its data."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import sparse

from bayes_linclass._checks import as_written, listing
from bayes_linclass.data.tables import frames
from bayes_linclass.numerics.rows import Array, spread_positions
from bayes_linclass.plot._style import literal, marked

MOST_POINTS = 5_000


@dataclass(frozen=True, eq=False)
class Inputs:
    """The complete rows of the columns that any of the models reads, and their labels if given."""

    frame: pd.DataFrame
    labels: Array | None
    named: bool

    def like_the_data(self, frame: pd.DataFrame, model: Any) -> Any:
        return frame[columns_read(model, frame)] if self.named else frame.to_numpy()

    def points(self, dimensions: tuple[int, ...]) -> Array:
        if self.frame.shape[1] not in dimensions:
            raise ValueError(
                f"This figure needs {' or '.join(map(str, dimensions))} numeric columns, "
                f"and the model has {listing(self.frame.columns)}. Fit one to fewer."
            )
        return np.column_stack([frames.as_numbers(column) for _, column in self.frame.items()])

    def scatter(self, ax: Axes, points: Array, classes: Array) -> None:
        shown = spread_positions(len(points), MOST_POINTS)
        options: dict[str, Any] = {"s": 24, "edgecolor": "white", "linewidth": 0.4, "zorder": 3}
        for k, label in enumerate(classes):
            own = [] if self.labels is None else shown[self.labels[shown] == label]
            ax.scatter(*points[own].T, label=literal(as_written(label)), **marked(k), **options)
        if self.labels is None:
            ax.scatter(*points[shown].T, color="grey", **options)
        ax.set(xlabel=literal(self.frame.columns[0]), ylabel=literal(self.frame.columns[1]))


def inputs_of(models: Collection[Any], X: Any, y: Any) -> Inputs:
    """`y` may be labels, a column's name, or None for the label of the first model's formula."""
    frame, schema = frames.as_frame(X), getattr(next(iter(models)), "_schema", None)
    named = frame is not None
    if frame is None:
        frame = pd.DataFrame(X.toarray() if sparse.issparse(X) else np.asarray(X)).add_prefix("x")
    if y is None and schema is not None and schema.formula is not None and schema.label in frame:
        y = schema.label
    labels = frames.select(frame, [y])[y] if isinstance(y, str) else y
    if named:
        read = (name for each in models for name in columns_read(each, frame))
        frame = frames.select(frame, list(dict.fromkeys(read)))
    complete = frame.notna().all(axis=1).to_numpy()
    if labels is None:
        return Inputs(frame[complete], None, named)
    if len(labels) != len(frame):
        raise ValueError(f"X has {len(frame):,} rows and y has {len(labels):,} labels.")
    labels = pd.Series(np.asarray(labels).ravel()).astype(object)
    complete = complete & labels.notna().to_numpy()
    return Inputs(frame[complete], labels.to_numpy()[complete], named)


def columns_read(model: Any, frame: pd.DataFrame) -> list[str]:
    return list(getattr(model, "feature_names_in_", frame.columns))


def classifier_of(model: Any) -> Any:
    return model[-1] if hasattr(model, "steps") else model


def last_step(model: Any, data: Any) -> tuple[Any, Any]:
    """A pipeline's classifier, and the data as it sees them."""
    if not hasattr(model, "steps"):
        return model, data
    return model[-1], model[:-1].transform(data) if len(model) > 1 else data


def class_text(schema: Any, label: Any) -> str:
    """A class such as 1 or True says nothing without the name of its column."""
    return literal(label if isinstance(label, str) else f"{schema.label} = {as_written(label)}", 32)
