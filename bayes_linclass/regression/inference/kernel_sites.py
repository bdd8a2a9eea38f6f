"""Sites times the prior by way of the rows' own covariance, which is quicker for as many columns.

With K that covariance and T the sites' precisions, all follows from I + sqrt(T) K sqrt(T)
(Rasmussen and Williams, 2006, section 3.6). It serves a model whose h is one shared scale.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.inference.newton import singular
from bayes_linclass.regression.inference.objective import predictors_under
from bayes_linclass.regression.model import STEP, Model

# Below this share of its row's prior precision, a site is too weak to divide by.
WEAK = 1e-5


class Kernel:
    """The prior of the rows' predictors. Equal rows share an entry, which `kinds` gives."""

    def __init__(self, rows: Rows, model: Model) -> None:
        self.model, self.weights = model, rows.frequencies
        self.mean = rows.collect(predictors_under(model.columns, model.base.mean))[0]
        loadings, self.kinds = _distinct(model.columns.standardiser.dense(rows) * model.units.sds)
        places = model.places(model.scaled[0])[:, 0]
        self.unscaled = np.delete(loadings, places, axis=1)
        loadings = loadings[:, places]
        self.scaled = loadings @ loadings.T

    def log_scale(self, h: Array) -> float:
        term = self.model.scaled[0]
        return float(np.log(term.scales(self.model.variables(term.hyper(h)))[0]))

    def at(self, h: Array) -> Array:
        matrix = self.unscaled @ self.unscaled.T
        matrix += np.exp(2 * self.log_scale(h)) * self.scaled
        return matrix


class ByRows:
    def __init__(self, kernel: Kernel, covariance: Array, sites: Array) -> None:
        self.kernel, self.covariance = kernel, covariance
        tau, slopes = self._summed(sites[0]), self._summed(sites[1] - sites[0] * kernel.mean)
        self.root = root = np.sqrt(tau)
        matrix = covariance * root
        matrix *= root[:, None]
        matrix.flat[:: len(matrix) + 1] += 1
        cholesky, failure = dpotrf(matrix.T, lower=1, overwrite_a=1)
        if failure or not np.isfinite(half_log_determinant := np.log(cholesky.diagonal()).sum()):
            raise singular()
        self.inverse = inverse = dtrtri(cholesky, lower=1, overwrite_c=1)[0]
        self.amounts = slopes - root * (inverse @ (root * (covariance @ slopes)) @ inverse)
        self.moves, weak = covariance @ self.amounts, tau * covariance.diagonal() < WEAK
        self.leverages = 1 - np.einsum("ij,ij->j", inverse, inverse)
        variance = self.leverages / np.where(weak, 1.0, tau)
        explained = inverse @ (root * covariance[weak]).T
        variance[weak] = covariance.diagonal()[weak] - np.einsum("ij,ij->j", explained, explained)
        mean = kernel.mean + self.moves[kernel.kinds]
        self.marginal = np.stack([mean, np.maximum(variance, 0.0)[kernel.kinds]])
        self.log_mass = float(-self.amounts @ self.moves / 2 - half_log_determinant)

    def variance(self, slopes: Array) -> float:
        products = self.covariance @ (slopes := self._summed(slopes))
        return float(slopes @ products - np.sum((self.inverse @ (self.root * products)) ** 2))

    def gradient_in_h(self, h: Array) -> Array:
        """The log evidence's slope in the log scale of all columns, less that of the unscaled."""
        unscaled, log_scale = self.kernel.unscaled, self.kernel.log_scale
        of_all = self.amounts @ self.moves - self.leverages.sum()
        of_unscaled = np.sum((self.amounts @ unscaled) ** 2)
        of_unscaled -= np.sum((self.inverse @ (self.root[:, None] * unscaled)) ** 2)
        rate = (log_scale(h + STEP) - log_scale(h - STEP)) / (2 * STEP)
        return np.array([(of_all - of_unscaled) * rate])

    def _summed(self, values: Array) -> Array:
        return np.bincount(self.kernel.kinds, self.kernel.weights * values)


def _distinct(matrix: Array) -> tuple[Array, Array]:
    """One of each set of rows that are equal but for rounding, and each row's place among those."""
    keys = matrix @ np.random.default_rng(0).standard_normal((matrix.shape[1], 3))
    keys = np.round(keys / (np.abs(keys).max() or 1.0), 12)
    _, first, kinds = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return matrix[first], kinds.ravel()
