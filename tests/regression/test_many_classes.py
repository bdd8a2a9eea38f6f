"""The error estimate of a fit with more classes than quadrature can tell apart."""

import numpy as np
import pytest
from scipy import special

import bayes_linclass as blc

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")

FIRST_CLASS = (0, 0), (1, 0), (0, 0)


def exact_moments(X, y, model, rng, chains=100, steps=110):
    """By Hamiltonian Monte Carlo, under independent standard normal priors."""
    mode, root = model.posterior_.mean, np.linalg.cholesky(model.posterior_.cov)
    design, observed = np.column_stack([np.ones(len(X)), X]), np.eye(y.max() + 1)[y].T

    def density(z):
        theta = mode + z @ root.T
        scores = np.pad(theta.reshape(chains, -1, design.shape[1]) @ design.T, FIRST_CLASS)
        logs = special.log_softmax(scores, axis=1)
        slope = ((observed - np.exp(logs))[:, 1:] @ design).reshape(chains, -1) - theta
        return (observed * logs).sum(axis=(1, 2)) - (theta**2).sum(axis=1) / 2, slope @ root

    z, kept = rng.normal(size=(chains, len(mode))), []
    value, slope = density(z)
    for _ in range(steps):
        push, to, ahead = rng.normal(size=z.shape), z, slope
        speed = push
        for _ in range(4):
            speed = speed + 0.2 * ahead
            to = to + 0.4 * speed
            height, ahead = density(to)
            speed = speed + 0.2 * ahead
        gain = height - value - (speed**2 - push**2).sum(axis=1) / 2
        moves = np.log(rng.random(chains)) < gain
        z[moves], value[moves], slope[moves] = to[moves], height[moves], ahead[moves]
        kept.append(mode + z @ root.T)
    draws = np.vstack(kept[10:])
    return draws.mean(axis=0), draws.std(axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [12, 25])
def test_the_estimated_error_is_near_the_true_one(classes, rng):
    X = rng.standard_t(4, (5 * classes, 1))
    y = (X * rng.normal(size=classes) + rng.gumbel(size=(len(X), classes))).argmax(axis=1)
    y[:classes] = np.arange(classes)
    prior = blc.GaussianPrior(cov=np.eye(2 * classes - 2))
    model = blc.BayesianLogisticRegression(prior, method="laplace").fit(X, y)
    (mean, sd), error = exact_moments(X, y, model, rng), model._settled().error
    true = np.abs(model.posterior_.mean - mean) / sd
    assert true.max() > 0.4 and np.abs(error.mean_error - true).max() < 0.25 * true.max()
    assert np.abs(model.posterior_.sd / sd - 1).max() < error.sd_error.max() < 0.2
