"""A Laplace fit, covariance included, against the peers' point estimates."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression

import bayes_linclass as blc
from benchmarks.measure import faster, line, peak_bytes, timed, within
from benchmarks.tables import simulated

# A peer runs at the loosest tolerance that brings it this near the mode, in posterior sd.
ACCURACY = 0.01
TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10)

Peer = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def ours(X: np.ndarray, y: np.ndarray, variance: float = 1.0) -> blc.BayesianLogisticRegression:
    """The peers' ridge penalty as a prior: they leave the intercept free."""
    prior = blc.GaussianPrior(cov=[1e8] + [variance] * X.shape[1])
    return blc.BayesianLogisticRegression(prior, method="laplace").fit(X, y)


def scikit_learn(solver: str) -> Peer:
    def fit(X: np.ndarray, y: np.ndarray, tol: float) -> np.ndarray:
        model = LogisticRegression(solver=solver, tol=tol, max_iter=5_000).fit(X, y)
        weights = np.column_stack([model.intercept_, model.coef_])
        return (weights if len(weights) == 1 else weights[1:] - weights[0]).ravel()

    return fit


def glum(X: np.ndarray, y: np.ndarray, tol: float) -> np.ndarray:
    options = {"family": "binomial", "alpha": 1 / len(y), "l1_ratio": 0, "gradient_tol": tol}
    model = GeneralizedLinearRegressor(**options).fit(X, y)
    return np.append(model.intercept_, model.coef_)


def statsmodels(X: np.ndarray, y: np.ndarray, tol: float) -> np.ndarray:
    """Its Newton solver takes no penalty, so it is checked against our fit under a flat prior."""
    return sm.Logit(y, sm.add_constant(X), check_rank=False).fit(tol=tol, disp=False).params


def time_to_accuracy(
    peer: Peer, X: np.ndarray, y: np.ndarray, model: blc.BayesianLogisticRegression
) -> float:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for tol in TOLERANCES:
            error = (peer(X, y, tol) - model.posterior_.mean) / model.posterior_.sd
            if np.abs(error).max() <= ACCURACY:
                return timed(lambda tol=tol: peer(X, y, tol), 3)[0]
    raise SystemExit(f"{peer} never came within {ACCURACY} sd of our mode.")


def binary(n: int, d: int, target: float) -> Iterator[str]:
    X, y = simulated(n, d)
    own, model = timed(lambda: ours(X, y))
    peers = {f"scikit-learn {name}": scikit_learn(name) for name in ("lbfgs", "newton-cholesky")}
    times = {name: time_to_accuracy(p, X, y, model) for name, p in (peers | {"glum": glum}).items()}
    times["statsmodels"] = time_to_accuracy(statsmodels, X, y, ours(X, y, variance=1e8))
    work = f"Laplace fit, {n:,} × {d}"
    yield faster(work, own, times, target)
    yield within(work, own, "one Gram product", timed(lambda: X.T @ X)[0], 4)
    extra = peak_bytes(lambda: ours(X, y))
    sizes = f"{extra / 1e6:.0f} MB", f"X, {X.nbytes / 1e6:.0f} MB", f"{extra / X.nbytes:.0%}"
    yield line("its extra memory", *sizes, "under 25%", extra < X.nbytes / 4)


def off_centre() -> str:
    """The intercept's Laplace error is near the limit of fair here, and needs a closer look."""
    rng = np.random.default_rng(0)
    covariance = 0.8 ** np.abs(np.subtract.outer(range(200), range(200)))
    X = rng.standard_normal((100_000, 200)) @ np.linalg.cholesky(covariance).T
    weights = rng.standard_normal(200)
    weights *= 1.7 / np.sqrt(weights @ covariance @ weights)
    y = (X @ weights - 1 + rng.logistic(size=len(X)) > 0).astype(int)
    own, model = timed(lambda: ours(X, y))
    peer = time_to_accuracy(scikit_learn("newton-cholesky"), X, y, model)
    work = "Laplace fit, 100,000 × 200, correlation 0.8, intercept −1"
    return faster(work, own, {"scikit-learn newton-cholesky": peer}, 3)


def run() -> Iterator[str]:
    yield from binary(1_000_000, 50, 5)
    yield from binary(100_000, 200, 3)
    yield off_centre()
    X, y = simulated(100_000, 30, classes=5)
    own, model = timed(lambda: ours(X, y, variance=2.0))
    peer = time_to_accuracy(scikit_learn("newton-cholesky"), X, y, model)
    yield faster("softmax Laplace, 100,000 × 30, 5 classes", own, {"scikit-learn": peer}, 2)
