"""python -m benchmarks.calibration [RUNS [WORD]]: simulation-based calibration.

Parameters are drawn from the prior and data from them. If a posterior is right, the true value's
rank among its draws is uniform (Talts et al., 2018). Drawing is done with SciPy, apart from the
package. With a word, only the studies whose names hold it are run.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.interpolate import CubicSpline

import bayes_linclass as blc
from bayes_linclass.generative.wishart import weakest_prior
from bayes_linclass.numerics.class_moments import class_moments
from bayes_linclass.numerics.rows import Rows
from bayes_linclass.numerics.standardise import Standardiser

DRAWS, BINS = 99, 10
LEVEL = 0.01

# From a generator to the true values (P,) and the posterior's draws (DRAWS, P).
Study = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]


def logistic(method: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """15 rows and 4 coefficients. The length of the vector shows what single ranks can miss."""
    while True:
        X, truth = rng.standard_normal((15, 3)), rng.normal(0, 2.5, 4)
        y = truth[0] + X @ truth[1:] + rng.logistic(size=len(X)) > 0
        # Discarding by the data alone leaves each posterior as it was.
        if 0 < y.sum() < len(y):
            break
    prior = blc.GaussianPrior(cov=2.5**2)
    model = blc.BayesianLogisticRegression(prior, method=method, random_state=rng).fit(X, y)
    draws = model.to_arviz(DRAWS, 1)["posterior"]["w"].to_numpy()[0]
    values = np.vstack([truth, draws])
    values = np.column_stack([values, np.linalg.norm(values, axis=1)])
    return values[0], values[1:]


def with_groups(method: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """30 groups of 3 rows: two coefficients, the sd, and the effects of two groups."""
    g = np.arange(90) // 3
    while True:
        x, sd, w = rng.standard_normal(len(g)), rng.exponential(), rng.normal(0, 2.5, 2)
        effects = sd * rng.standard_normal(g.max() + 1)
        y = w[0] + w[1] * x + effects[g] + rng.logistic(size=len(g)) > 0
        if 0 < y.sum() < len(y):
            break
    options = {"prior": blc.GaussianPrior(cov=2.5**2), "method": method, "random_state": rng}
    model = blc.fit("y ~ x + (1 | g)", {"y": y, "x": x, "g": g}, **options)
    posterior = model.to_arviz(DRAWS, 1)["posterior"]
    draws = np.hstack([posterior[name].to_numpy()[0] for name in ("w", "group_sd", "group_effect")])
    return np.array([*w, sd, *effects[:2]]), draws[:, :5]


def horseshoe(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """40 rows and 8 standardised columns: the intercept, three slopes and the global scale."""
    rows, columns = 40, 8
    while True:
        X = stats.zscore(rng.standard_normal((rows, columns)))
        overall = 2 / (columns - 2) * 2 / np.sqrt(rows) * abs(rng.standard_cauchy())
        spike, slab = overall * abs(rng.standard_cauchy(columns)), 2.5**2 * 2 / rng.gamma(2)
        w = np.append(rng.normal(0, 2.5), rng.normal(0, (spike**-2 + 1 / slab) ** -0.5))
        y = w[0] + X @ w[1:] + rng.logistic(size=rows) > 0
        if 0 < y.sum() < rows:
            break
    model = blc.BayesianLogisticRegression(blc.HorseshoePrior(2), method="chains", random_state=rng)
    posterior = model.fit(X, y).to_arviz(DRAWS, 1)["posterior"]
    draws = np.hstack(
        [posterior["w"].to_numpy()[0, :, :4], posterior["global_scale"].to_numpy()[0]]
    )
    return np.append(w[:4], overall), draws


def penalised_splines(x: np.ndarray, k: int) -> np.ndarray:
    """Natural cubic splines, turned and scaled by the eigenvectors of their penalty."""
    distinct = np.unique(x)
    knots = np.quantile(distinct, np.linspace(0, 1, min(k, len(distinct))))
    cardinal = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    # Between two knots a second derivative is linear, so two Gauss points are exact.
    gaps = np.repeat(np.diff(knots), 2)
    points = np.repeat(knots[:-1], 2) + gaps * np.resize(
        0.5 + np.array([-1, 1]) / 12**0.5, len(gaps)
    )
    values, axes = np.linalg.eigh(cardinal(points, 2).T * gaps @ cardinal(points, 2))
    return cardinal(x) @ axes[:, 2:] / np.sqrt(values[2:])


def departures(splines: np.ndarray, lines: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Less their fit on the lines, and with a mean sum of squares of 1."""
    root = np.sqrt(weights)[:, None]
    left = splines - lines @ np.linalg.lstsq(root * lines, root * splines)[0]
    return left / np.sqrt(np.average((left**2).sum(axis=1), weights=weights))


def with_smooths(method: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """100 rows and two smooths: their sds, and the log odds at four ends and two other rows."""
    while True:
        x, z, sds = rng.standard_normal(100), rng.gamma(2, size=100), rng.exponential(size=2)
        predictor = np.full(100, rng.normal(0, 2.5))
        for column, sd in zip((x, z), sds, strict=True):
            basis = departures(penalised_splines(column, 10), np.c_[x**0, column], x**0)
            predictor += rng.normal(0, 2.5) * stats.zscore(column) + basis @ rng.normal(0, sd, 8)
        y = predictor + rng.logistic(size=100) > 0
        if 0 < y.sum() < len(y):
            break
    model = blc.fit("y ~ s(x) + s(z)", {"y": y, "x": x, "z": z}, method=method, random_state=rng)
    rows = [x.argmin(), x.argmax(), z.argmin(), z.argmax(), 0, 1]
    drawn = model.to_arviz(DRAWS, 1)["posterior"]
    encoded = model._rows(pd.DataFrame({"x": x[rows], "z": z[rows]})).dense()
    at_rows = drawn["w"].to_numpy()[0] @ np.c_[np.ones(len(rows)), encoded].T
    return np.append(sds, predictor[rows]), np.hstack([drawn["smooth_sd"].to_numpy()[0], at_rows])


def gaussian(form: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """12 rows. The estimator scales its prior to the data, so this fixes one for its solver."""
    prior, labels = weakest_prior(form, np.ones(2)).in_full(form, 2), np.arange(12) % 2
    if form == "diagonal":
        spread = stats.invgamma(prior.degrees[0] / 2, scale=prior.scale / 2).rvs(random_state=rng)
        covariances = spread[:, :, None] * np.eye(2)
    else:
        wishart = stats.invwishart(prior.degrees[0], prior.scale[0])
        spread = np.array([wishart.rvs(random_state=rng) for _ in prior.scale])
        covariances = np.broadcast_to(spread, (2, 2, 2))
    means = np.array([rng.multivariate_normal([0, 0], c / prior.strength[0]) for c in covariances])
    X = np.array([rng.multivariate_normal(means[k], covariances[k]) for k in labels])
    units = Standardiser(np.zeros(2), np.ones(2), True)
    moments = class_moments(replace(Rows(X), target=labels), units, 2, form)
    drawn = prior.updated(moments).draw(DRAWS, rng)
    draws = np.hstack([drawn.means.reshape(DRAWS, -1), drawn.covariances.reshape(DRAWS, -1)])
    return np.append(means, spread), draws


def naive_bayes(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """12 rows and two features of three states."""
    table, labels = rng.dirichlet(np.ones(3), (2, 2)), np.arange(12) % 2
    X = [[rng.choice(3, p=chances) for chances in table[k]] for k in labels]
    model = blc.NaiveBayes(categories={0: range(3), 1: range(3)}, random_state=rng).fit(X, labels)
    draws = model.to_arviz(DRAWS, 1)["posterior"]["state_probability"].to_numpy()
    return table.ravel(), draws.reshape(DRAWS, -1)


def uniformity(study: Study, runs: int, seed: int = 0) -> float:
    """The smallest chi-squared p-value over the quantities, times their number."""
    rng = np.random.default_rng(seed)
    ranks = np.array(
        [(draws < truth).sum(axis=0) for truth, draws in (study(rng) for _ in range(runs))]
    )
    counts = [np.bincount(column * BINS // (DRAWS + 1), minlength=BINS) for column in ranks.T]
    return float(min(stats.chisquare(counts, axis=1).pvalue.min() * len(counts), 1.0))


STUDIES: dict[str, Study] = {
    **{
        f'logistic, "{method}"': partial(logistic, method)
        for method in ("auto", "chains", "laplace")
    },
    **{
        f"Gaussian, {form}": partial(gaussian, form) for form in ("shared", "per_class", "diagonal")
    },
    "naive Bayes": naive_bayes,
    'groups, "auto"': partial(with_groups, "auto"),
    'groups, "chains"': partial(with_groups, "chains"),
    'horseshoe, "chains"': horseshoe,
    'smooth, "auto"': partial(with_smooths, "auto"),
    'smooth, "chains"': partial(with_smooths, "chains"),
}


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000
    print("| posterior | p-value | ranks |\n|---|---|---|")
    for name, study in STUDIES.items():
        if "".join(sys.argv[2:]) not in name:
            continue
        p = uniformity(study, runs)
        print(f"| {name} | {p:.2g} | {'uniform' if p > LEVEL else '**not uniform**'} |", flush=True)


if __name__ == "__main__":
    main()
