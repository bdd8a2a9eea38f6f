"""What the rows say of each smooth's coefficients, whatever its sd is."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.terms.smooths import Smooths


class Observation(NamedTuple):
    """The rows as one Gaussian observation along each principal axis of a smooth's coefficients.

    `place` is the smooth's in h. `pull` is the observed value times its `information`.
    """

    place: int
    smooth: Smooths
    information: Array
    pull: Array


def observations(model: Model, gaussian: GaussianPosterior, hyper: Array) -> Iterator[Observation]:
    """From the `gaussian` that was fitted at these hyperparameters."""
    assert model.smooths is not None
    white = model.units.whiten(gaussian.location[-model.columns.size :])
    precision = gaussian.precision.last(model.columns.size)
    covariance = precision.transformed(model.units.whiten).covariance
    for j, smooth in enumerate(model.smooths.pieces, model.layout.n_variation):
        places = model.places(smooth).ravel()
        variances, axes = np.linalg.eigh(covariance[np.ix_(places, places)])
        information = np.maximum(1 / variances - hyper[j] ** -2, 0.0)
        yield Observation(j, smooth, information, white[places] @ axes / variances)
