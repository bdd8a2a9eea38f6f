"""The design: a table's rows, encoded under a schema."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _limits
from bayes_linclass._checks import listing
from bayes_linclass._dialect import drop_or_impute, spelled
from bayes_linclass.data.classes import labels
from bayes_linclass.data.classes.roles import Asked, roles_of
from bayes_linclass.data.columns.kinds import percentiles_among, quartiles_among, switches_among
from bayes_linclass.data.formulas.empty_cells import empty_cells
from bayes_linclass.data.formulas.encoder import (
    FormulaEncoder,
    learn_formula,
    require_narrow_for_classes,
)
from bayes_linclass.data.formulas.expressions import ALIAS
from bayes_linclass.data.formulas.formula import INTERCEPT, Formula, formula_of_columns
from bayes_linclass.data.gaps.record import Completions
from bayes_linclass.data.groups.checks import check_groups
from bayes_linclass.data.groups.encoder import UNDEFINED, GroupedEncoder, learn_groups
from bayes_linclass.data.groups.limits import require_few_effects
from bayes_linclass.data.schema import Encoder, Schema
from bayes_linclass.data.survey import Clusters
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.matrices import MatrixEncoder, positional_names, require_finite
from bayes_linclass.data.tables.other_columns import OtherColumns, other_columns
from bayes_linclass.data.tables.states import learn_states
from bayes_linclass.data.training import Table
from bayes_linclass.numerics.logs import own_class
from bayes_linclass.numerics.rows import Rows, RowSource
from bayes_linclass.numerics.standardise import Standardiser, column_statistics, standardiser_for
from bayes_linclass.numerics.two_valued import TwoValued, two_valued

BY_FORMULA = FormulaEncoder | GroupedEncoder


@dataclass(frozen=True)
class Needs:
    """What an estimator asks of its design."""

    owner: str
    roles: Asked = Asked()
    intercept: bool = True
    regression: bool = False
    discrete: bool = False
    categories: Mapping[Any, Sequence[Any]] | None = None
    # Whether it can learn the sds of group terms and smooths.
    learns_sds: bool = False
    # Whether it can work in the rows' space.
    wide: bool = False


@dataclass(frozen=True, eq=False)
class Design:
    """`source` is the raw frame behind the rows, if any. The arrays are of the rows' columns.

    `others` may be large, private or beyond pickle, so they are never saved, pickled or copied.
    A survey has `clusters`. With `completions`, each incomplete row is as in one of those tables.
    """

    schema: Schema
    rows: RowSource
    source: pd.DataFrame | None
    mean: np.ndarray
    sd: np.ndarray
    fingerprint: np.ndarray | None = None
    others: OtherColumns | None = None
    clusters: Clusters | None = None
    completions: Completions | None = None

    @cached_property
    def standardiser(self) -> Standardiser:
        return standardiser_for(self.mean, self.sd, self.schema.intercept)

    @cached_property
    def two_valued(self) -> TwoValued:
        return two_valued(self.rows, self.mean, self.sd, len(self.schema.classes))

    @cached_property
    def worked_out(self) -> dict[str, Any]:
        """A place for what the model of these rows would otherwise compute again."""
        return {}

    @property
    def plain(self) -> "Design":
        """Without any smooths' penalised columns, which have a prior of their own."""
        encoder = self.schema.by_formula
        if encoder is None or not encoder.smooths:
            return self
        rows, own = self.rows.in_memory("A smooth"), slice(encoder.n_plain)
        rows = replace(rows, features=rows.features[:, own])
        schema = replace(self.schema, encoder=encoder.plain)
        return Design(schema, rows, self.source, self.mean[own], self.sd[own])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"worked_out": {}, "others": None}

    @property
    def mean_offset(self) -> float:
        if not _has_offset(self.schema.formula):
            return 0.0
        total = self.rows.sum(lambda block: (np.dot(block.frequencies, block.offset),))[0]  # type: ignore[arg-type]
        return float(total / self.schema.total_weight)

    def class_weights(self) -> np.ndarray:
        size = len(self.schema.classes)
        return self.rows.sum(lambda block: (np.bincount(block.target, block.frequencies, size),))[0]

    def trials(self) -> np.ndarray:
        """What each row counts for in a tally: its repeats or trials, and no survey weight."""
        rows = self.rows.in_memory("A tally")
        if self.schema.survey is None:
            return rows.frequencies
        return (
            np.ones(rows.n_rows) if rows.counts is None else own_class(rows.counts.T, rows.target)
        )

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.rows.n_rows) if self.source is None else self.source.index

    @property
    def partitioned(self) -> bool:
        return not isinstance(self.rows, Rows)

    def require_table_rows(self, purpose: str) -> None:
        if self.schema.lost_its_table_rows:
            raise ValueError(
                f"{purpose} takes each row of counts whole, and this model was saved by an earlier "
                "release, which did not keep a row's counts apart from its weight. Fit it again."
            )

    def raw_rows(self, positions: np.ndarray) -> pd.DataFrame:
        """Rows as the user gave them, under the names that the encoder takes."""
        encoder = self.schema.encoder
        if self.source is not None and isinstance(encoder, BY_FORMULA):
            return self.source.iloc[positions]
        cure = "Name fewer rows, with X."
        _limits.require(len(positions) * len(encoder.columns), _limits.CELLS, "cells", cure)
        # From the encoded rows, which are checked: the source may have been changed in place.
        values = self.rows.in_memory("Working with the raw columns").take(positions).dense()
        frame = pd.DataFrame(values, self.index[positions], encoder.columns)
        for name, levels in encoder.levels.items():
            frame[name] = pd.Categorical.from_codes(frame[name].astype(int), levels)
        if self.source is not None and not encoder.levels:
            kinds = zip(encoder.columns, self.source.dtypes, strict=True)
            frame = frame.astype({name: bool for name, dtype in kinds if dtype.kind == "b"})
        return frame

    def require_unchanged(self) -> None:
        """The rows are held by reference, so their owner may have altered them since the fit."""
        if not len(self.mean) or self.partitioned:
            return
        allowed = 1e-9 * (self.sd + 1e-5 * np.abs(self.mean))
        pairs = zip(
            column_statistics(self.rows), (self.mean, self.sd, self.fingerprint), strict=True
        )
        if not all(then is None or (np.abs(now - then) <= allowed).all() for now, then in pairs):
            raise ValueError(
                "The array that this model was fitted to has been changed or reordered since. "
                "Fit the model again, to a copy if the array is to be reused."
            )


def build_design(
    table: Table, needs: Needs, formula: Formula | None = None, classes: Any = None
) -> Design:
    require_terms_allowed(formula, needs)
    require_rows(len(table.labels), table.missing, table.weights is not None)
    if formula is not None and needs.regression and not needs.roles.ordered:
        require_narrow_for_classes(formula, table.labels)
    encoder = learn_encoder(table, needs, formula)
    seen = pd.unique(table.labels) if classes is None else np.asarray(classes)
    if pd.isna(seen).any():
        # This raises the error that names the row.
        labels.distinct_labels(table.labels)
    found = labels.classes_among(labels.distinct_labels(seen)[1], table.label_name)
    declared = labels.declared_order(table.labels)
    schema = new_schema(
        encoder, formula, table.label_name, found, declared, needs, len(table.labels)
    )
    return design_under(schema, table, needs)


def design_under(schema: Schema, table: Table, needs: Needs) -> Design:
    """Encode a table as an existing schema prescribes."""
    require_rows(len(table.labels), table.missing, table.weights is not None)
    rows = encode_table(schema, table, needs.owner)
    if isinstance(schema.encoder, GroupedEncoder):
        check_groups(schema.encoder, rows, table.features)
    total = float(rows.n_rows if rows.weights is None else rows.weights.sum())
    schema = replace(
        schema, n_rows=rows.n_rows, total_weight=total, dropped=table.dropped, missing=table.missing
    )
    counts = np.bincount(rows.target, rows.frequencies, len(schema.classes)).tolist()
    schema = replace(schema.with_count_rows(table.count_rows), class_counts=counts)
    source = table.features if isinstance(table.features, pd.DataFrame) else None
    if source is not None and isinstance(schema.encoder, BY_FORMULA):
        # Effects are worked out from it, so it must stay as it was encoded.
        source = source.copy()
    others = None if table.given is None else other_columns(table.given, table.origins)
    return finish_design(schema, rows, source, needs, others)


def encode_table(schema: Schema, table: Table, owner: str) -> Rows:
    rows = schema.encoder.encode(table.features, owner)
    target = labels.class_codes(*labels.distinct_labels(table.labels), schema.classes.tolist())
    return replace(rows, target=target, weights=table.weights, counts=table.counts)


def finish_design(
    schema: Schema,
    rows: RowSource,
    source: pd.DataFrame | None,
    needs: Needs,
    others: OtherColumns | None = None,
) -> Design:
    if needs.discrete:
        return Design(schema, rows, source, np.empty(0), np.empty(0), others=others)
    mean, sd, fingerprint = column_statistics(rows)
    finite = np.isfinite(mean) & np.isfinite(sd)
    if not finite.all():
        names = schema.encoder.names
        if isinstance(rows, Rows):
            index = None if source is None else source.index
            require_finite(rows, names, index, cure_for_nan(schema.encoder, drop_or_impute()))
        bad = [name for name, good in zip(names, finite, strict=True) if not good]
        raise ValueError(f"The values of {listing(bad)} are too large to square. Rescale them.")
    earlier = None if schema.switches is None else schema.empty_cells
    schema = replace(schema, empty_cells=empty_cells(schema.encoder, source, earlier))
    if schema.switches is None:
        switches = switches_among(schema, rows, source, mean, sd)
        schema = replace(schema, switches=switches, quartiles=quartiles_among(schema, rows, source))
        schema = replace(schema, percentiles=percentiles_among(schema, rows, source))
    return Design(schema, rows, source, mean, sd, fingerprint, others)


def _has_offset(formula: Formula | None) -> bool:
    return formula is not None and any(f.startswith("offset(") for f in formula.factors)


def cure_for_nan(encoder: Encoder, otherwise: str) -> str:
    return UNDEFINED if isinstance(encoder, BY_FORMULA) else otherwise


def require_terms_allowed(formula: Formula | None, needs: Needs) -> None:
    if formula is None or needs.learns_sds:
        return
    if formula.smooths:
        raise ValueError(
            f"{needs.owner} cannot fit a smooth such as s(x): its penalty is a prior, and without "
            "one the curve would follow the noise. Use "
            f"BayesianLogisticRegression{spelled('', ', the default model')}, or a spline with a "
            "few fixed columns: cr(x, df=4, constraints='center')."
        )
    if formula.groups:
        raise ValueError(
            f"{needs.owner} cannot fit group terms such as (1 | g). Use "
            f"BayesianLogisticRegression{spelled('', ', the default model')}, or write C(g) for a "
            "separate coefficient for each group."
        )


def require_rows(n_rows: int, missing: Mapping[str, int], weighted: bool) -> None:
    if n_rows:
        return
    if missing:
        worst = max(missing, key=missing.__getitem__)
        raise ValueError(f"Every row has a missing value, most of all in {worst!r}. Leave it out.")
    if weighted:
        raise ValueError("Every weight is zero, so there are no rows to fit.")
    raise ValueError("There are no rows to fit: the data has 0 samples.")


def learn_encoder(table: Table, needs: Needs, formula: Formula | None) -> Encoder:
    features = table.features
    if needs.discrete:
        _require_plain_terms(formula)
        return learn_states(features, table.named, needs.categories)
    if formula is not None:
        learn = learn_groups if formula.groups else learn_formula
        return learn(formula, features, table.weights)
    if not isinstance(features, pd.DataFrame):
        return MatrixEncoder(positional_names(features.shape[1]), named=False)
    columns, dtypes = features.columns.tolist(), features.dtypes.tolist()
    if not all(map(frames.holds_numbers, set(dtypes))):
        if features.isna().to_numpy().any():
            raise frames.missing_values_error(features, drop_or_impute())
        return learn_formula(formula_of_columns(columns, needs.intercept), features, table.weights)
    for name, dtype in zip(columns, dtypes, strict=True):
        if table.named and dtype.kind in "iu":
            frames.point_out_identifier(features[name])
    return MatrixEncoder(columns, table.named)


def new_schema(
    encoder: Encoder,
    formula: Formula | None,
    label: str,
    classes: np.ndarray,
    declared: pd.CategoricalDtype | None,
    needs: Needs,
    n_rows: int | None = None,
) -> Schema:
    intercept, roles = needs.intercept, roles_of(needs.roles, classes, label, declared)
    if not needs.regression:
        # Only a regression sets the other classes against a baseline.
        roles = roles._replace(reference=None)
    elif formula is not None:
        intercept = INTERCEPT in formula.terms
    if roles.order and not intercept:
        raise ValueError(
            "With ordered classes the cutpoints take the place of the intercept, and cannot be "
            f"left out. Remove '0 +' or '- 1' from the formula{spelled(', or fit_intercept', '')}."
        )
    if _has_offset(formula) and not (needs.regression and (len(classes) == 2 or roles.order)):
        raise ValueError("offset() needs a regression with two classes or ordered ones. Remove it.")
    if isinstance(encoder, GroupedEncoder) and not (encoder.names or intercept):
        raise ValueError(
            "The model has group terms only, and their effects average zero. Keep the intercept, "
            "or name a column outside the group terms."
        )
    if not encoder.names and not (needs.regression and intercept):
        raise ValueError("The model has no features. Name at least one column that varies.")
    schema = Schema(encoder, formula, label, classes, None, intercept, 0, 0.0, 0, {})
    schema = replace(schema, **roles._asdict())
    if not needs.discrete:
        _require_few_enough(schema, needs, n_rows)
    return schema


def _require_few_enough(schema: Schema, needs: Needs, n_rows: int | None) -> None:
    """`n_rows` is None unless they are in memory. A wide table's limits depend on its prior."""
    n_sets = schema.n_sets if needs.regression else 1
    size = len(schema.encoder.names) + (len(schema.cutpoint_names) or schema.intercept)
    if n_rows is None or not needs.wide or schema.groups or schema.smooths:
        cure = "Use fewer columns or classes: the covariance has an entry for every pair."
        _limits.require(size * n_sets, _limits.COEFFICIENTS, "coefficients", cure)
        require_few_effects(schema.groups, size, n_sets)


def _require_plain_terms(formula: Formula | None) -> None:
    if formula is None:
        return
    for term in formula.terms:
        bare = term[0].removeprefix("C(").removesuffix(")")
        if term != INTERCEPT and (len(term) > 1 or not ALIAS.fullmatch(bare)):
            raise ValueError(
                f"Naive Bayes takes plain columns, not {formula.spelled_out(':'.join(term))!r}. "
                "Add it to the data as a column."
            )
    if not formula.feature_columns:
        raise ValueError("The model has no features. Name at least one column.")
