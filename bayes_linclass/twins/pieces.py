"""The pieces that several twins share."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linclass.numerics.rows import Array


def assembled(pieces: list[tuple[Any, Array]], shape: tuple[int, ...], rest: float) -> Any:
    """A tensor with each piece at its flat positions, and `rest` elsewhere.

    It gathers, because PyTensor 2 cannot vectorise an assignment to a slice.
    """
    places = np.concatenate([np.empty(0, np.intp), *(np.ravel(where) for _, where in pieces)])
    source = np.full(int(np.prod(shape)), len(places))
    source[places] = np.arange(len(places))
    values = pt.concatenate([*(piece.ravel() for piece, _ in pieces), np.array([rest])])
    return values[source].reshape(shape)


def add_repeats(name: str, observed: Any, values: Any, weights: Any) -> None:
    """Count an observed variable's rows `weights` times; it counts each once by itself."""
    pm.Potential(f"repeats_of_{name}", ((weights - 1) * pm.logp(observed, values).T).sum())


def observe_labels(target: Array, weights: Any, counts: Array, class_prior: Array | None) -> Any:
    """The labels of a generative model, under a Dirichlet unless `class_prior` is fixed."""
    label = pm.Data("label", target.astype(np.int64), dims="row")
    if class_prior is None:
        chance = pm.Dirichlet("class_probability", counts, dims="class")
    else:
        chance = pm.Data("class_probability", class_prior, dims="class")
    y = pm.Categorical("y", p=chance, observed=label, shape=label.shape, dims="row")
    if weights is not None:
        add_repeats("y", y, label, weights)
    return label
