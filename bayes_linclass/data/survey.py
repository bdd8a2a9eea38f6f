"""A survey's design: how a user states it, and what it says of each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import counted, listing
from bayes_linclass._dialect import numbered, spelled
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.groups.group_labels import blanks_as_missing, labels_in
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.lookalikes import as_seen
from bayes_linclass.data.tables.pairing import require_same_order
from bayes_linclass.numerics.rows import Array

# With fewer, Student's t has no sd.
FEWEST_DEGREES = 3


@dataclass(frozen=True, eq=False)
class Survey:
    """How the rows were sampled, for `blc.fit(survey=...)`. Each part is optional.

    Each is a column's name, or an array with a value for every row.

    Parameters
    ----------
    weights : how much of the population each row stands for. Only their ratios matter.
    strata : the parts of the population that were sampled separately.
    clusters : the units that were sampled first. A label may be used again in another stratum.
    subgroup : true for the rows to fit. The others still count in the design.
    """

    weights: Any = None
    strata: Any = None
    clusters: Any = None
    subgroup: Any = None

    @property
    def _columns(self) -> list[str]:
        return [each for each in vars(self).values() if isinstance(each, str)]


@dataclass(frozen=True)
class SurveyCounts:
    """What a model remembers of its design. A count is 0 for a part that was not given.

    `outside` rows are not in the subgroup, or have no weight.
    """

    weighted: bool
    n_strata: int
    n_clusters: int
    degrees: int
    outside: int

    def describe(self) -> str:
        parts = ["weights"] * self.weighted
        parts += [f"{self.n_strata:,} strat{'um' if self.n_strata == 1 else 'a'}"] * (
            self.n_strata > 0
        )
        parts += [counted(self.n_clusters, "cluster")] * (self.n_clusters > 0)
        text = f"The survey design has {', '.join(parts) or 'independent rows'}"
        text += f" and {self.degrees:,} degrees of freedom"
        if self.outside:
            text += f"; it also counts {counted(self.outside, 'row')} outside the subgroup"
        return f"{text}."


@dataclass(frozen=True, eq=False)
class Clusters:
    """`of_rows` has each row's cluster, and `strata` each cluster's stratum.

    `sizes` counts each stratum's clusters in the whole design, with those that have no row here.
    Without clusters, each row of the table is one.
    """

    of_rows: Array
    strata: Array
    sizes: Array

    def among(self, positions: Array) -> "Clusters":
        present, of_rows = np.unique(self.of_rows[positions], return_inverse=True)
        return Clusters(of_rows, self.strata[present], self.sizes)

    @property
    def n_strata(self) -> int:
        return len(np.unique(self.strata))

    @property
    def degrees(self) -> int:
        return len(self.strata) - self.n_strata


def weights_of(survey: Survey, frame: pd.DataFrame) -> Array:
    """They are zero outside the subgroup."""
    inside = _subgroup(survey, frame)
    if (column := _column(survey, "weights", frame)) is None:
        return inside.astype(np.float64)
    weights = np.where(inside, frames.as_numbers(column), 0.0)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        found = "none" if np.isnan(weights[bad[0]]) else f"{weights[bad[0]]:g}"
        raise ValueError(
            f"The survey weight is missing, negative or infinite in {counted(len(bad), 'row')}: "
            f"row {numbered(frame.index[bad[:1]])} has {found}. Correct it. A row that is not in "
            "the weighted sample has a weight of 0, and then still counts in the design."
        )
    return weights


def clusters_of(survey: Survey, frame: pd.DataFrame) -> tuple[Clusters, list[Any]]:
    """With the labels of the strata. A cluster is a label within one stratum."""
    strata, labels = _codes(survey, "strata", frame) or (np.zeros(len(frame), np.intp), [None])
    within = (_codes(survey, "clusters", frame) or (np.arange(len(frame)), []))[0]
    pairs, of_rows = np.unique(strata * len(frame) + within, return_inverse=True)
    owners = pairs // len(frame)
    return Clusters(of_rows, owners, np.bincount(owners, minlength=len(labels))), labels


def counts_of(survey: Survey, clusters: Clusters, strata: list[Any], outside: int) -> SurveyCounts:
    """Of the clusters that have rows to fit, which must be enough."""
    unit = "row" if survey.clusters is None else "cluster"
    if clusters.degrees < FEWEST_DEGREES:
        where = f" in {clusters.n_strata:,} strata" * (clusters.n_strata > 1)
        cure = "Merge strata, or check" if where else "Check"
        raise ValueError(
            f"Too few {unit}s: the rows to fit are of {counted(len(clusters.strata), unit)}"
            f"{where}. That leaves {clusters.degrees} degrees of freedom to measure how {unit}s "
            f"differ, and at least {FEWEST_DEGREES} are needed. {cure} that the right columns are "
            "named."
        )
    if lonely := [strata[h] for h in np.unique(clusters.strata) if clusters.sizes[h] == 1]:
        warn(
            f"There is only one {unit} in the strat{'um' if len(lonely) == 1 else 'a'} "
            f"{listing(lonely)}, so it is set against the whole sample, which makes intervals a "
            "little too wide. To avoid that, merge each with a similar stratum. For a subgroup, "
            f"give the whole table and {spelled('Survey(subgroup=...)', '--subgroup')}.",
            DataWarning,
        )
    return SurveyCounts(
        survey.weights is not None,
        0 if survey.strata is None else clusters.n_strata,
        0 if survey.clusters is None else len(clusters.strata),
        clusters.degrees,
        outside,
    )


def _column(survey: Survey, part: str, frame: pd.DataFrame) -> pd.Series | None:
    given = getattr(survey, part)
    if given is None or isinstance(given, str):
        return None if given is None else frames.select(frame, [given])[given]
    require_same_order(frame, **{part: given})
    if np.shape(given := frames.in_pandas(given)) != (len(frame),):
        cure = " Of several stages of sampling, give only the first." * (part == "clusters")
        raise ValueError(
            f"The survey's {part} must be a column's name, or one value for each of the "
            f"{len(frame):,} rows.{cure}"
        )
    return pd.Series(given, name=part).set_axis(frame.index)


def _complete(survey: Survey, part: str, frame: pd.DataFrame, cure: str) -> pd.Series | None:
    if (column := _column(survey, part, frame)) is None:
        return None
    own = blanks_as_missing(column.to_frame(), [str(column.name)])
    if own.isna().to_numpy().any():
        raise frames.missing_values_error(own, cure)
    return column


def _codes(survey: Survey, part: str, frame: pd.DataFrame) -> tuple[Array, list[Any]] | None:
    cure = f"The survey's {part} must be known for every row. Fill them in."
    if (column := _complete(survey, part, frame, cure)) is None:
        return None
    codes, labels = labels_in(column.to_frame(), [str(column.name)])
    # A label with padding is no other cluster.
    alike, distinct = pd.factorize(np.array(list(map(as_seen, labels)), dtype=object))
    return alike[codes], list(distinct)


def _subgroup(survey: Survey, frame: pd.DataFrame) -> Array:
    column = _complete(
        survey, "subgroup", frame, "Say for every row whether it is in the subgroup."
    )
    if column is None:
        return np.ones(len(frame), dtype=bool)
    if not (frames.is_numeric(column) and frames.as_numbers(column).isin([0, 1]).all()):
        raise ValueError(
            f"The subgroup must be true or false, or 1 or 0, in every row, and {column.name!r} "
            f"holds {listing(column.unique())}."
        )
    if not (inside := frames.as_numbers(column).to_numpy() == 1).any():
        raise ValueError("No row is in the subgroup.")
    return inside
