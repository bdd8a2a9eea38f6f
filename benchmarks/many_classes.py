"""A softmax fit of many classes, with its covariance and error, against a point estimate.

Its `loo()` is set against importance sampling, in time and in its answer.
"""

import warnings
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np

import bayes_linclass as blc
from bayes_linclass.regression.left_out import shifted
from benchmarks.large import ours, scikit_learn, time_to_accuracy
from benchmarks.measure import faster, once, require_agreement, timed, within
from benchmarks.tables import mixed, simulated

PEER = "scikit-learn newton-cholesky"


def one(classes: int) -> Iterator[str]:
    X, y = simulated(5_000, 5, classes)
    work = f"softmax Laplace, 5,000 × 5, {classes} classes"
    # The peer's penalty is on each class, and so twice as wide on the difference of two.
    own, model = timed(lambda: ours(X, y, variance=2.0))
    described = timed(lambda: ours(X, y, variance=2.0).describe())[0]
    peer = time_to_accuracy(scikit_learn("newton-cholesky"), X, y, model)
    yield faster(work, own, {PEER: peer}, 1)
    yield within("the same with `describe()`", described, PEER, peer, 2)


def left_out() -> Iterator[str]:
    formula, data = mixed(5_000, classes=30)
    with patch.object(shifted, "SLOW_SAMPLE", np.inf):
        took, sampled = once(blc.fit(formula, data, method="laplace", random_state=0).loo)
    for method in ("laplace", "auto"):
        own, found = once(blc.fit(formula, data, method=method, random_state=0).loo)
        errors = found.pointwise - sampled.pointwise
        require_agreement("loo() of 30 classes", errors[~found.flagged], 0.05)
        error = f"rows within {np.abs(errors).max():.3f}, elpd within {abs(errors.sum()):.2f}"
        work = f'`loo()` after `"{method}"`, 5,000 × 5, 30 classes ({error})'
        yield faster(work, own, {"by importance sampling": took}, 10)


def run() -> Iterator[str]:
    with warnings.catch_warnings():
        # With 25 rows to a class, the fit rightly says that it is poor.
        warnings.simplefilter("ignore", blc.ApproximationWarning)
        for classes in (40, 200):
            yield from one(classes)
        yield from left_out()
