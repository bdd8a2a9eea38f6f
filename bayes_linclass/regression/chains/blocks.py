"""Parts of theta as functions of scores that are about standard normal, whatever h is.

Each part is given the `earlier` ones. It returns its entries, their log prior with the log Jacobian
if that is asked for, and a function that carries a gradient in its entries back.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.diagonal import class_unmixing
from bayes_linclass.regression.chains.operators import Operator
from bayes_linclass.regression.chains.spreads import OfColumns, OfLevels
from bayes_linclass.regression.terms.base import ScaledTerm

# To the gradients in the scores and in the earlier parts. That in h's quantiles is added in place.
Back = Callable[[Array, Array], tuple[Array, Array | None]]
Mapped = tuple[Array, Array | float, Back]


@dataclass(frozen=True, eq=False)
class Pooled:
    """Entries whose prior has a learned spread: `basis` times q values for each of m members.

    The rows count as a Gaussian observation of each value, of precision `information` and with the
    `linear` term, both (q, m, 1). A score is the value's place in the posterior that this gives at
    the chain's own h. So it is centred where the rows rule and non-centred where the prior does.
    With a `power` below 1, it feels only that part of a change in the log sd from the `anchor`.
    """

    spread: OfColumns | OfLevels
    basis: Operator
    information: Array
    linear: Array
    coupling: Operator | None
    anchor: Array
    power: float

    @property
    def size(self) -> int:
        return self.information.size

    def __call__(self, scores: Array, quantiles: Array, earlier: Array, with_value: bool) -> Mapped:
        shape, information = (*self.information.shape[:2], -1), self.information
        root, to_quantiles = self.spread(quantiles[self.spread.entries])
        scores, linear = scores.reshape(shape), self.linear
        if self.coupling is not None:
            linear = linear - self.coupling(earlier).reshape(shape)
        sds = np.einsum("jjms->jms", root)
        felt = sds if self.power == 1 else self.anchor * (sds / self.anchor) ** self.power
        left = np.reciprocal(1 + felt * felt * information)
        narrowing, gain = np.sqrt(left), left * felt
        noise = narrowing * scores
        # These are standard normal under the prior. Earlier columns set a later one's prior mean.
        normals, residuals = noise + gain * linear, np.broadcast_to(linear, noise.shape)
        if len(root) > 1:
            residuals = residuals.copy()
        for j in range(1, len(root)):
            explained = information[j] * np.einsum("is,ims->ms", root[j, :j, 0], normals[:j])
            residuals[j] -= explained
            normals[j] -= gain[j] * explained
        values = (
            sds * normals if len(root) == 1 else np.einsum("jis,ims->jms", root[:, :, 0], normals)
        )

        def back(gradient: Array, of_quantiles: Array) -> tuple[Array, Array | None]:
            of_values = self.basis.back(gradient).reshape(shape)
            of_normals = sds * of_values - normals
            of_sds = of_values * normals
            of_root = np.zeros_like(root)
            for j in range(len(root) - 1, 0, -1):
                of_mean = of_values[j] - information[j] * gain[j] * of_normals[j]
                of_normals[:j] += root[j, :j] * of_mean
                of_root[j, :j, 0] = np.einsum("ms,ims->is", of_mean, normals[:j])
            of_felt = of_normals * left * residuals
            of_felt -= gain * information * (of_normals * (2 * normals - noise) + 1)
            of_sds += of_felt if self.power == 1 else of_felt * (self.power * felt / sds)
            diagonal = np.einsum("jjms->jms", of_root)
            diagonal[:] = of_sds if sds.shape[1] > 1 else np.einsum("jms->js", of_sds)[:, None]
            of_quantiles[self.spread.entries] += to_quantiles(of_root)
            of_scores = (narrowing * of_normals).reshape(self.size, -1)
            if self.coupling is None:
                return of_scores, None
            return of_scores, -self.coupling.back((gain * of_normals).reshape(self.size, -1))

        value = 0.0
        if with_value:
            value = (np.log(left) - normals * normals).sum(axis=(0, 1), dtype=np.float64) / 2
        return self.basis(values.reshape(self.size, -1)), value, back


@dataclass(frozen=True, eq=False)
class NonCentred:
    """For very many slopes with one scale, in a third of the time that `Pooled` would take.

    The scale is then so well known that the slopes over it need only follow it in a straight line:
    they move by `drift` for each unit by which its logarithm exceeds the `anchor`.
    """

    spread: OfColumns | OfLevels
    basis: Operator
    drift: Array
    anchor: float

    @property
    def size(self) -> int:
        return len(self.drift)

    def __call__(self, scores: Array, quantiles: Array, earlier: Array, with_value: bool) -> Mapped:
        root, to_quantiles = self.spread(quantiles[self.spread.entries])
        normals = self.drift @ (np.log(root[0, 0]) - self.anchor)
        normals += scores

        def back(gradient: Array, of_quantiles: Array) -> tuple[Array, None]:
            of_normals = self.basis.back(gradient)
            of_root = np.einsum("ms,ms->s", of_normals, normals).reshape(root.shape)
            of_normals *= root[0, 0]
            of_normals -= normals
            of_root += self.drift.T @ of_normals / root
            of_quantiles[self.spread.entries] += to_quantiles(of_root)
            return of_normals, None

        value = -(normals * normals).sum(axis=0, dtype=np.float64) / 2 if with_value else 0.0
        return self.basis(root[0, 0] * normals), value, back


class Tails(NamedTuple):
    """Slopes with heavy tails, at (sets, columns) `places`. Each is `knees` times a sinh, in which
    a power-law tail falls exponentially. At the mode that moves it as fast as its score does."""

    term: ScaledTerm
    places: Array
    sds: Array
    knees: Array
    mode: Array


@dataclass(frozen=True, eq=False)
class Direct:
    """The other coefficients: a Gaussian's `mean` and `factor` given the earlier parts.

    Cutpoints come first. A gap between them is a softplus on the scale of `gap_sds`, and so is
    positive without bending a gap that is clearly so.
    """

    mean: Array
    factor: Operator
    coupling: Operator | None
    prior_mean: Array
    prior_precision: Operator
    gap_sds: Array
    tails: list[Tails]

    @property
    def size(self) -> int:
        return len(self.mean)

    def __call__(self, scores: Array, quantiles: Array, earlier: Array, with_value: bool) -> Mapped:
        values = self.factor(scores) + self.mean
        if self.coupling is not None:
            values -= self.coupling(earlier)
        bends = [_stretch(values, tails) for tails in self.tails]
        bends += [_order(values, self.gap_sds)] if len(self.gap_sds) else []
        offsets = values - self.prior_mean
        restoring = self.prior_precision(offsets)

        def back(gradient: Array, of_quantiles: Array) -> tuple[Array, Array | None]:
            gradient = gradient - restoring
            for _, undo in bends:
                undo(gradient)
            of_earlier = None if self.coupling is None else -self.coupling.back(gradient)
            return self.factor.back(gradient), of_earlier

        value: Any = 0.0
        if with_value:
            value = sum(own for own, _ in bends) - (offsets * restoring).sum(0, np.float64) / 2
        return values, value, back


def _order(values: Array, sds: Array) -> tuple[Array, Callable[[Array], None]]:
    """In place, as is what it returns for the gradient."""
    cutpoints = values[: len(sds) + 1]
    free = (cutpoints[1:] - cutpoints[:-1]) / sds
    gaps = np.logaddexp(0, free)
    cutpoints[1:] = cutpoints[0] + (sds * gaps).cumsum(axis=0)
    slopes = np.exp(free - gaps)

    def undo(gradient: Array) -> None:
        onward = gradient[len(sds) :: -1].cumsum(axis=0)[::-1]
        onward[1:] = onward[1:] * slopes + (1 - slopes) / sds
        gradient[: len(onward)] = onward
        gradient[: len(sds)] -= onward[1:]

    return (free - gaps).sum(axis=0), undo


def _stretch(values: Array, tails: Tails) -> tuple[Array, Callable[[Array], None]]:
    """The same, and with those slopes' prior."""
    term, places, sds, knees, mode = tails
    at_mode, unmixing = np.hypot(1, mode / knees), class_unmixing(len(places))
    angles = np.arcsinh(mode / knees) + (values[places] - mode) / (knees * at_mode)
    values[places] = slopes = knees * np.sinh(angles)
    white, stretch = np.tensordot(unmixing, slopes / sds, 1), np.cosh(angles) / at_mode
    given = np.empty((values.shape[1], 0)), (white * white).sum(axis=0).T, len(places)

    def undo(gradient: Array) -> None:
        variances = term.scales(term.variables(*given, None)).T ** 2
        of_slopes = gradient[places] - np.tensordot(unmixing.T, white / variances, 1) / sds
        gradient[places] = of_slopes * stretch + np.tanh(angles) / (knees * at_mode)

    return term.log_density(*given) + np.log(stretch).sum(axis=(0, 1)), undo
