"""The posterior as a density of h and of scores, in which a Gaussian near it is standard normal."""

from typing import Any

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.chains.coordinates import Coordinates
from bayes_linclass.regression.chains.hamiltonian import Point
from bayes_linclass.regression.chains.rows import ChainRows
from bayes_linclass.regression.chains.spreads import Quantiles
from bayes_linclass.regression.likelihoods.base import Likelihood


class Density:
    """Of (H + P, S) scores, where S is about `size`. It is that of the labels too, in full."""

    def __init__(
        self, coordinates: Coordinates, rows: Rows, likelihood: Likelihood, size: int, dtype: Any
    ) -> None:
        model, self.dtype = coordinates.model, dtype
        self.quantiles, self.blocks = Quantiles(model, dtype), coordinates.blocks(dtype)
        self.position, self.constant = coordinates.position, coordinates.log_constant
        self.rows = ChainRows(rows, likelihood, model.layout, self.position, size, dtype)
        ends = np.cumsum([0, *(block.size for block in self.blocks)])
        self.spans, self.n_hyper = list(map(slice, ends, ends[1:])), model.n_hyper

    def __call__(self, scores: Array, with_value: bool = True) -> Point:
        h, own = scores[: self.n_hyper], scores[self.n_hyper :]
        quantiles, slopes = self.quantiles(h) if self.n_hyper else (h, h)
        theta, backs = np.empty_like(own), []
        total: Any = self.constant
        for block, span in zip(self.blocks, self.spans, strict=True):
            theta[span], value, back = block(own[span], quantiles, theta[: span.start], with_value)
            total = total + value
            backs.append((span, back))
        value, of_theta = self.rows(theta, with_value)
        gradient = np.zeros_like(scores)
        of_h, of_own = gradient[: self.n_hyper], gradient[self.n_hyper :]
        for span, back in reversed(backs):
            of_own[span], of_earlier = back(of_theta[span], of_h)
            if of_earlier is not None:
                of_theta[: span.start] += of_earlier
        of_h *= slopes
        of_h -= h
        if with_value:
            total = total + value - (h * h).sum(axis=0) / 2
        return Point(scores, total, gradient, theta)
