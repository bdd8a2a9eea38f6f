"""Naive Bayes as a PyMC model, and as NUTS runs it: one graph for any classes and states."""

from typing import Any

import numpy as np
import pymc as pm

from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.twins.pieces import add_repeats, assembled, observe_labels
from bayes_linclass.twins.sticks import SHARES, Sticks, label_sticks
from bayes_linclass.twins.twin import Labels, Twin


def naive_bayes_model(rows: Rows, coords: dict, sizes: Array, alpha: float, labels: Labels) -> Any:
    """Features with M states share the variables `table_M` and `x_M`. Missing cells are absent."""
    codes, starts = rows.dense().astype(np.int64), np.cumsum(sizes) - sizes
    classes, states = coords["class"], coords["state"]
    with pm.Model(coords=coords) as model:
        weights = None if rows.weights is None else pm.Data("weight", rows.weights, dims="row")
        label = observe_labels(rows.target, weights, *labels)
        concentration = pm.Data("alpha", np.float64(alpha))
        places, pieces = np.arange(len(classes) * len(states)).reshape(len(classes), -1), []
        by_size = {
            int(n): starts[sizes == n, None] + np.arange(n) for n in np.unique(sizes[sizes > 1])
        }
        for size, own in by_size.items():
            shape = (len(classes), *own.shape)
            chances = pm.Dirichlet(f"table_{size}", concentration * np.ones(shape), shape=shape)
            pieces.append((chances, places[:, own]))
        table = assembled(pieces, places.shape, 1.0)
        table = pm.Deterministic("state_probability", table, dims=("class", "state"))
        for size, own in by_size.items():
            cells, dims = codes[:, sizes == size], f"cell_{size}"
            present = np.nonzero(cells >= 0)
            row = pm.Data(f"row_{size}", present[0], dims=dims)
            feature = pm.Data(f"feature_{size}", present[1], dims=dims)
            state = pm.Data(f"state_{size}", cells[present], dims=dims)
            chances = table[:, own][label[row], feature]
            x = pm.Categorical(f"x_{size}", p=chances, observed=state, dims=dims)
            if weights is not None:
                add_repeats(f"x_{size}", x, state, weights[row])
    return model


def naive_bayes_twin(rows: Rows, sizes: Array, alpha: float, labels: Labels) -> Twin:
    """It has the posterior of `naive_bayes_model`."""
    n_classes, n_states, of_labels = len(labels[0]), sizes.sum(), label_sticks(rows, labels)
    codes, size = rows.dense().astype(np.int64), n_classes * n_states
    row, feature = np.nonzero(codes >= 0)
    state = (np.cumsum(sizes) - sizes)[feature] + codes[row, feature]
    seen = np.bincount(rows.target[row] * n_states + state, rows.frequencies[row], size)
    sticks = Sticks(
        np.append(np.tile(sizes[sizes > 0], n_classes), of_labels.sizes),
        np.append(np.full(size, alpha), of_labels.prior),
        np.append(seen, of_labels.seen),
    )
    if (sticks.sizes == 1).all():
        raise ValueError(
            "There is nothing to sample: every column has one state, and class_prior is fixed."
        )
    with pm.Model() as model:
        sticks.add_to_model()

    def named(free: Draws, rng: Any) -> Draws:
        table, chances = np.split(sticks.probabilities(free[SHARES]), [size], axis=1)
        draws = {"state_probability": table.reshape(-1, n_classes, n_states)}
        return draws | ({"class_probability": chances} if labels[1] is None else {})

    return Twin(model, "naive_bayes", (SHARES,), sticks.whitening, lifted=named)
