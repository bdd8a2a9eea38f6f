"""Each model's probabilities, written out from the names and values of its draws."""

import re
from functools import cache

import numpy as np
import pandas as pd
from scipy import special, stats

DRAWS = 6_000
CDF = {"logit": special.expit, "probit": special.ndtr, "cloglog": stats.gumbel_l.cdf}


def flattened(group):
    """The variables of an ArviZ group, with chains and draws as one first axis."""
    return {name: group[name].isel(chain=0) for name in group.data_vars}


@cache
def posterior(kind):
    return flattened(kind.model.to_arviz(DRAWS, 1, random_state=1).posterior)


@cache
def named_draws(kind):
    return named(posterior(kind))


def named(draws):
    """A frame with a row for each draw, and a column for each parameter as the tables name it."""
    if "w" in draws:
        parts = [draws[v] for v in ("w", "group_sd", "group_cor", "group_effect") if v in draws]
        names = [name for part in parts for name in part[part.dims[-1]].values]
        if "smooth_sd" in draws:
            parts, names = [*parts, draws["smooth_sd"]], [*names, "sd(s(z))"]
        return pd.DataFrame(np.hstack([part.values for part in parts]), columns=names)
    patterns = {"class_probability[{}]": draws["class_probability"]}
    if "state_probability" in draws:
        patterns["p[{1} | {0}]"] = draws["state_probability"]
    else:
        means = patterns["mean[{}, {}]"] = draws["mean"]
        sds = np.sqrt(np.diagonal(_covariances(draws), axis1=-2, axis2=-1))
        patterns["sd[{}, {}]"] = patterns["sd[{1}]"] = means.copy(data=sds + 0 * means.values)
    columns = {}
    for pattern, array in patterns.items():
        labels = pd.MultiIndex.from_product([array[dim].values for dim in array.dims[1:]])
        values = array.values.reshape(len(array), -1).T
        columns |= {pattern.format(*label): v for label, v in zip(labels, values, strict=True)}
    return pd.DataFrame(columns)


def chances(kind, draws, rows):
    """(S, n, K) probabilities, in the order of `classes_`."""
    if "w" in draws:
        return regression_chances(kind, named(draws), rows)
    return special.softmax(log_joint(kind, draws, rows), axis=2)


def log_joint(kind, draws, rows):
    """(S, n, K) log densities of a row and a class, under a generative model."""
    if "state_probability" in draws:
        tables = draws["state_probability"]
        states = [[f"{name} = {value}" for value in rows[name]] for name in kind.columns]
        logs = sum(np.log(tables.sel(state=each).values) for each in states)
    else:
        covariances = _covariances(draws)
        X = np.array([column(name, rows) for name in draws["mean"]["feature"].values])
        apart = X - draws["mean"].values[..., None]
        distances = (apart * (np.linalg.inv(covariances) @ apart)).sum(axis=2)
        logs = -(distances + np.linalg.slogdet(2 * np.pi * covariances)[1][..., None]) / 2
    logs = logs + np.log(draws["class_probability"].values)[..., None]
    return logs.transpose(0, 2, 1)


def regression_chances(kind, draws, rows):
    """The same from a frame of draws. A level with no column in it has no effect."""
    classes, cdf = list(kind.model.classes_), CDF[kind.link]
    if kind.order:
        cutpoints = [f"{a}|{b}" for a, b in zip(kind.order, kind.order[1:], strict=False)]
        score = _predictor(kind, draws.drop(columns=cutpoints), rows)
        below = cdf(draws[cutpoints].to_numpy()[:, None] - score[..., None])
        ranked = np.diff(below, prepend=0.0, append=1.0)
        return ranked[..., [kind.order.index(label) for label in classes]]
    if len(classes) == 2:
        event = cdf(_predictor(kind, draws, rows))
        return np.stack([event if k == kind.model.event_ else 1 - event for k in classes], axis=-1)
    scores = []
    for label in classes:
        own = draws.filter(regex=f"^{label}: ")
        scores.append(_predictor(kind, own.rename(columns=lambda n: n.split(": ")[1]), rows))
    return special.softmax(np.stack(scores, axis=-1), axis=-1)


def column(name, rows):
    """What a parameter multiplies, such as `arm[T.b]` or `x | g = g1`."""
    if name.startswith(("sd(", "cor(")):
        return np.zeros(len(rows))
    if effect := re.fullmatch(r"(.+) \| (\w+) = (.+)", name):
        return column(effect[1], rows) * (rows[effect[2]] == effect[3]).to_numpy()
    if level := re.fullmatch(r"(\w+)\[T\.(.+)\]", name):
        return (rows[level[1]] == level[2]).to_numpy(float)
    return np.ones(len(rows)) if name == "Intercept" else rows[name].to_numpy(float)


def tallies(kind):
    """(n, K) how often each training row has each class."""
    if kind.counts:
        return kind.data[["misses", "hits"]].to_numpy()
    return (kind.data[kind.label].to_numpy()[:, None] == kind.model.classes_).astype(int)


def log_likelihood(kind, probabilities):
    """Of each training row, from (..., n, K) probabilities."""
    seen = tallies(kind)
    ways = special.gammaln(seen.sum(axis=1) + 1) - special.gammaln(seen + 1).sum(axis=1)
    return ways + special.xlogy(seen, probabilities).sum(axis=-1)


def reported(kind):
    """The classes that a table lists, in its order, and their places in `classes_`."""
    classes = kind.model.classes_.tolist()
    labels = kind.order or (classes if len(classes) > 2 else [kind.model.event_])
    return labels, [classes.index(label) for label in labels]


def _predictor(kind, draws, rows):
    if kind.smooth:
        # Its columns are set against their definition elsewhere.
        encoded = kind.model._rows(rows).dense().T
        rows = rows.assign(
            **dict(zip(kind.model._schema.encoder.names[3:], encoded[3:], strict=True))
        )
    X = np.reshape([column(name, rows) for name in draws], (-1, len(rows)))
    return draws.to_numpy() @ X + (rows["o"].to_numpy() if kind.offset else 0.0)


def _covariances(draws):
    """(S, K or 1, d, d)."""
    if "variance" in draws:
        variances = draws["variance"].values
        return variances[..., None] * np.eye(variances.shape[-1])
    values = draws["covariance"].values
    return values if values.ndim == 4 else values[:, None]
