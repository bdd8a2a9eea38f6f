"""A softmax fit of many classes, with its covariance and error, against a point estimate."""

import warnings
from collections.abc import Iterator

import bayes_linclass as blc
from benchmarks.large import ours, scikit_learn, time_to_accuracy
from benchmarks.measure import faster, timed, within
from benchmarks.tables import simulated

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


def run() -> Iterator[str]:
    with warnings.catch_warnings():
        # With 25 rows to a class, the fit rightly says that it is poor.
        warnings.simplefilter("ignore", blc.ApproximationWarning)
        for classes in (40, 200):
            yield from one(classes)
