"""Rosenblatt's perceptron (Bishop 4.1.7), keeping the best weights that it passes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from bayes_linclass import _checks, _limits
from bayes_linclass._progress import progress_bar
from bayes_linclass._warnings import ConvergenceWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.fits.base import Discriminants
from bayes_linclass.numerics.logs import own_class
from bayes_linclass.numerics.rows import BLOCK_CELLS, Array, Rows, Terms
from bayes_linclass.numerics.standardise import Standardiser


@dataclass(frozen=True, eq=False)
class PerceptronFit(Discriminants):
    """`path` has the weights at the start and after each mistake, if they were kept."""

    mistakes: Array
    training_errors: float
    path: Array | None
    title = "Perceptron"

    def review(self) -> tuple[list[str], str | None]:
        return [self.outcome], "poor" if self.training_errors else None

    @property
    def outcome(self) -> str:
        epochs = _checks.counted(len(self.mistakes), "epoch")
        if not self.training_errors:
            mistakes = _checks.counted(self.mistakes.sum(), "mistake")
            return f"It converged in {epochs}, after {mistakes}."
        errors = _checks.counted(self.training_errors, "row")
        return (
            f"The perceptron did not converge in {epochs}: the classes may not be separable. It "
            f"keeps its best weights, which misclassify {errors}. "
            "Raise max_iter, or use BayesianLogisticRegression."
        )


def fit_perceptron(
    design: Design, rate: float, max_iter: int, standardise: bool, seed: int | None, keep_path: bool
) -> PerceptronFit:
    """On a mistake the row is added to its own class's weights and taken from the leader's.

    Without a `seed` the rows are taken in their own order.
    """
    rows, usual = design.rows.in_memory("The perceptron"), design.standardiser
    unchanged = replace(usual, centre=np.zeros_like(usual.centre), scale=np.ones_like(usual.scale))
    standardiser = usual if standardise else unchanged
    order = np.arange(rows.n_rows) if seed is None else scrambled_order(rows, usual, seed)
    weights = np.zeros((len(design.schema.classes), standardiser.size))
    best, fewest, mistakes, path = weights, np.inf, list[int](), [weights[None].copy()]
    with progress_bar("Perceptron", "epochs", max_iter) as progress:
        while len(mistakes) < max_iter and fewest > 0:
            if keep_path:
                most = (sum(mistakes) + np.ceil(rows.frequencies).sum()) * weights.size
                cure = "Lower max_iter, or set keep_path=False."
                _limits.require(most, _limits.CELLS, "numbers in the path", cure)
            mistakes.append(_epoch(rows, standardiser, order, weights, path if keep_path else None))
            errors = _errors(rows, standardiser, weights)
            if errors < fewest:
                best, fewest = weights.copy(), errors
            progress.update()
    kept = rate * np.concatenate(path) if keep_path else None
    fit = PerceptronFit(design.schema, standardiser, rate * best, np.array(mistakes), fewest, kept)
    if fewest:
        warn(fit.outcome, ConvergenceWarning)
    return fit


def scrambled_order(rows: Rows, standardiser: Standardiser, seed: int) -> Array:
    """An order that looks random but follows from each row's values alone.

    So it is the same however rows and columns are arranged, and copies of a row are adjacent.
    """
    multiplier = 100 + 100 * np.random.default_rng(seed).random()

    def key(block: Rows) -> Array:
        z = (block.dense() - standardiser.centre) / standardiser.scale
        mixed = multiplier * (np.einsum("ij,ij->i", z, z) + np.e * z.sum(axis=1))
        return ((mixed + np.euler_gamma) % 1 * 2**24).astype(np.int64) * 256 + block.target

    return np.argsort(rows.collect(key, standardiser.size))


def _epoch(
    rows: Rows, standardiser: Standardiser, order: Array, weights: Array, path: list[Array] | None
) -> int:
    in_place = not rows.is_sparse and rows.features.dtype == np.float64
    in_place = in_place and rows.features.flags.c_contiguous
    size = len(order) if in_place else max(BLOCK_CELLS // standardiser.size, 1)
    mistakes = 0
    for first in range(0, len(order), size):
        block = rows if in_place else rows.take(order[first : first + size])
        room = 0 if path is None else int(np.ceil(block.frequencies).sum())
        trail = np.empty((room, *weights.shape))
        made = _compiled_sweep()(
            _read_only(block.dense()),
            block.target.astype(np.int64),
            _read_only(block.frequencies),
            order if in_place else np.arange(block.n_rows),
            _read_only(standardiser.centre),
            1 / standardiser.scale,
            weights,
            trail,
        )
        mistakes += made
        if path is not None:
            path.append(trail[:made].copy())
    return mistakes


def _read_only(values: Array) -> Array:
    """One array type for every input, so that the loop is compiled once."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def _errors(rows: Rows, standardiser: Standardiser, weights: Array) -> float:
    function = standardiser.affine(weights)

    def wrong(block: Rows) -> Terms:
        scores = standardiser.at(block).apply(function)
        not_beaten = (scores >= own_class(scores, block.target)).sum(axis=0) > 1
        return (block.frequencies @ not_beaten,)

    return float(rows.sum(wrong)[0])


@cache
def _compiled_sweep() -> Callable[..., int]:
    from numba import njit

    return njit(nogil=True, fastmath={"reassoc", "contract"})(_sweep)


def _sweep(
    x: Any, target: Any, copies: Any, order: Any, centre: Any, gain: Any, weights: Any, trail: Any
) -> int:
    n_classes, size = weights.shape
    first = size - x.shape[1]
    phi, scores, mistakes = np.ones(size), np.empty(n_classes), 0
    for row in order:
        for j in range(x.shape[1]):
            phi[first + j] = (x[row, j] - centre[j]) * gain[j]
        own, left = target[row], copies[row]
        while left > 0:
            leading = -np.inf
            for k in range(n_classes):
                score = 0.0
                for j in range(size):
                    score += weights[k, j] * phi[j]
                scores[k] = score
                if k != own and score > leading:
                    leading = score
            if scores[own] > leading:
                break
            # Tied leaders share the correction, so that the order of the classes is irrelevant.
            tied = 0
            for k in range(n_classes):
                tied += k != own and scores[k] == leading
            # Half to each side makes the difference of two classes move by one row.
            amount = min(left, 1.0) / 2
            for k in range(n_classes):
                if k == own or scores[k] == leading:
                    step = amount if k == own else -amount / tied
                    for j in range(size):
                        weights[k, j] += step * phi[j]
            if len(trail):
                for k in range(n_classes):
                    for j in range(size):
                        trail[mistakes, k, j] = weights[k, j]
            mistakes += 1
            left -= 1.0
    return mistakes
