"""The default prior of a regression, and what it becomes when a user states parts of it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from bayes_linclass.data.design import Design
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.algebra.diagonal import DiagonalPrecision, class_unmixing
from bayes_linclass.regression.algebra.gaussian import (
    DEFAULT_SD,
    LEAST_SCALE,
    Gaussian,
    OrderedGaussian,
    for_each_class,
)
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.parts import columns_of
from bayes_linclass.regression.priors.independent import with_default_intercept


class StatedPrior:
    """A prior as users give it. This one, which states nothing, is the default."""

    # Whether it holds a level of few rows near the other levels.
    _pools_levels = False

    def _model(self, design: Design) -> tuple[Model, str]:
        """Without any groups, and with its description."""
        prior, text = _ordered(self, design) if design.schema.order else self._resolved(design)
        return Model(columns_of(design.schema, design.standardiser), prior), text

    def _resolved(self, design: Design) -> tuple[Gaussian, str]:
        default = DefaultPrior.of(design)
        n_sets = design.schema.n_sets
        precision = DiagonalPrecision(default.sds, n_sets)
        return Gaussian(np.tile(default.centre, n_sets), precision), default.text

    def _independent(self, design: Design) -> tuple[Model, str] | None:
        """The same with a diagonal prior around zero, if it is one, as a wide table needs."""
        default = DefaultPrior.of(slopes_alone(design) if design.schema.order else design)
        text = f"{default.text}; {of_cutpoints(design)}" if design.schema.order else default.text
        return with_default_intercept(design, default.slope_sds), text


@dataclass(frozen=True, eq=False)
class DefaultPrior:
    """`centre` and `sds` are of one predictor's standardised coefficients."""

    design: Design
    centre: Array
    sds: Array

    @classmethod
    def of(cls, design: Design) -> Self:
        standardiser, pairs = design.standardiser, design.two_valued
        centre, sds = np.zeros(standardiser.size), np.full(standardiser.size, DEFAULT_SD)
        # A rare level has a small sd, and a prior scaled by that alone would invent its effect.
        narrowing = standardiser.scale[pairs.columns] / (LEAST_SCALE * pairs.gaps)
        sds[standardiser.intercept + pairs.columns] *= np.minimum(narrowing, 1.0)
        centre[: standardiser.intercept] -= design.mean_offset
        return cls(design, centre, sds)

    @property
    def slope_sds(self) -> Array:
        return self.sds[self.design.schema.intercept :]

    @property
    def text(self) -> str:
        text = f"the default, Normal(0, {DEFAULT_SD}²) for each slope per sd of its column"
        if (self.sds < DEFAULT_SD).any():
            text += f" (but an sd of at most {DEFAULT_SD / LEAST_SCALE:g} for a rare level)"
        if self.design.schema.intercept:
            text += " and for the linear predictor at the column means"
        return f"{text}, the mean offset included" if self.centre.any() else text

    def but_for(self, means: Array, variances: Array, independent: bool) -> tuple[Gaussian, str]:
        """With the (C, M) raw means and variances that are not NaN in the place of its own.

        Classes keep the default's correlation, unless they are to be `independent`.
        """
        standardiser, given = self.design.standardiser, ~np.isnan(variances)
        stated, identity = given | ~np.isnan(means), np.eye(standardiser.size)
        location = np.where(stated, standardiser.from_raw(np.nan_to_num(means)), self.centre)
        # Each coefficient has its own statement, on the raw scale if it was given a variance.
        to_raw = standardiser.to_raw(identity).T
        usual = self._loosened(location, np.nan_to_num(means))
        sds = np.where(given, np.sqrt(variances), usual)
        roots = np.where(given[..., None], to_raw, identity) / sds[..., None]
        if independent:
            root = block_diag(*roots)
        else:
            root = np.einsum("kj,jab->kajb", class_unmixing(len(roots)), roots)
        prior = for_each_class(location.ravel(), root.reshape(means.size, -1))
        raw_sds = np.where(given, sds, np.linalg.norm(to_raw * usual[:, None], axis=2))
        changed = given | (stated & (location != self.centre))
        parts = self.statements(standardiser.to_raw(location), raw_sds, changed)
        if not given.all():
            parts.append(f"otherwise {self.text}" if parts else self.text)
        return prior, "; ".join(parts)

    def _loosened(self, location: Array, means: Array) -> Array:
        """(C, M) default sds. Means of 0 for the intercept and 0.1 for a year would hold the
        predictor near 200, so its sd grows by as much as the slopes' means have moved it."""
        sds = np.tile(self.sds, (len(means), 1))
        if self.design.schema.intercept:
            moves = np.abs([location[:, 0] - self.centre[0], location[:, 0] - means[:, 0]])
            sds[:, 0] = np.hypot(sds[:, 0], moves.min(axis=0))
        return sds

    def statements(self, means: Array, sds: Array, changed: Array) -> list[str]:
        schema = self.design.schema
        alike = (means == means[0]).all() and (sds == sds[0]).all()
        names = schema.column_names if alike else schema.coefficient_names
        return [
            f"{name} ~ Normal({mean:.4g}, {sd:.4g}²)"
            for name, mean, sd, shown in zip(
                names, means.flat, sds.flat, changed.flat, strict=False
            )
            if shown
        ]


def _ordered(stated: StatedPrior, design: Design) -> tuple[Gaussian, str]:
    """What is stated is of the slopes, as if there were two classes and no intercept."""
    schema, count = design.schema, len(design.schema.classes) - 1
    mean, root, parts = np.full(count, design.mean_offset), np.eye(count) / DEFAULT_SD, []
    if schema.encoder.names:
        given, text = stated._resolved(slopes_alone(design))
        mean = np.append(mean, given.mean)
        root = block_diag(root, given.precision.whiten(np.eye(len(given.mean))).T)
        parts.append(text)
    parts.append(of_cutpoints(design))
    return OrderedGaussian(mean, DensePrecision(root=root), count), "; ".join(parts)


def slopes_alone(design: Design) -> Design:
    return replace(design, schema=replace(design.schema, intercept=False))


def of_cutpoints(design: Design) -> str:
    where = "the column means" + (" and the mean offset" if design.mean_offset else "")
    return f"Normal(0, {DEFAULT_SD}²) for each cutpoint at {where}, kept in order"
