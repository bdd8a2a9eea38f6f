"""Models and their answers as a table of text for a paper."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass._dialect import option
from bayes_linclass._warnings import ApproximationWarning, DataWarning, warn
from bayes_linclass.data.columns.term_labels import (
    are_averages,
    as_contrasts,
    effect_labels,
    effect_scale,
    is_a_curve,
    lines_of,
)
from bayes_linclass.data.columns.term_names import term_of
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import unique_names
from bayes_linclass.estimators.base import Classifier
from bayes_linclass.estimators.bayesian import BayesianClassifier
from bayes_linclass.report.digits import interval_text, probability_text
from bayes_linclass.report.text_table import TextTable
from bayes_linclass.workflow.prediction.performance import measure_title
from bayes_linclass.workflow.validation.estimates import for_readers

SCALES = {"difference": "Risk difference", "ratio": "Risk ratio", "odds_ratio": "Odds ratio"}
CHANCES = {
    "probability": "Probability",
    "p_direction": "Probability of direction",
    "p_value": "p",
}
MARGINAL, COUNTS = "Marginal odds ratio", {"rows": "Rows", "events": "Events"}


def manuscript_table(
    results: Any,
    *,
    odds_ratios: bool | None = None,
    intercept: bool = False,
    direction: bool = False,
    level: float | None = None,
    digits: int | None = None,
) -> pd.DataFrame:
    """A frame of text such as "1.84 (1.12 to 3.05)", with the reference levels shown.

    A model's column ends with its rows and events, and a curved term is shown as a few contrasts.
    `to_markdown`, `to_latex`, `to_excel` and `to_csv` escape what their formats would misread.

    Parameters
    ----------
    results : a model; a table with intervals, such as that of `contrast`; or
        `{name: either}`, for a column each.
    odds_ratios : whether a model's coefficients are given as odds ratios; by default, if they are
        log odds. True does the same for a table of `hypothesis`.
    intercept : whether a model's intercept or cutpoints are included.
    direction : whether a Bayesian model gets a column for the probability of direction.
    level : of a model's intervals; by default 0.95. A table has its own.
    digits : the decimals of every estimate. By default each row gets what its interval needs.
    """
    digits = None if digits is None else _checks.count("digits", digits, least=0)
    named, columns, sizes = results if isinstance(results, Mapping) else {None: results}, [], {}
    named = {n: as_contrasts(each) if is_a_curve(each) else each for n, each in named.items()}
    if not named:
        raise ValueError("There is nothing to tabulate: the mapping is empty.")
    if direction and all(isinstance(each, pd.DataFrame) for each in named.values()):
        raise ValueError("direction is for a model. For an effect, use its draws (as_draws=True).")
    for name, source in named.items():
        if isinstance(source, pd.DataFrame):
            if level not in (None, source.attrs.get("level")):
                raise ValueError(
                    "A table keeps its own intervals. Give level to the call that made it."
                )
            own = _of_table(source, odds_ratios, digits)
        elif isinstance(source, Classifier):
            own = _of_model(
                source, odds_ratios, intercept, direction, 0.95 if level is None else level, digits
            )
        else:
            raise TypeError(
                "manuscript_table takes a fitted model, a table such as contrast() gives, or a "
                f"mapping of those by name, not a {type(source).__name__}."
            )
        columns.append(own if name is None else own.add_prefix(f"{name}: "))
        if isinstance(source, Classifier):
            sizes[columns[-1].columns[0]] = _sizes(source)
    _point_out_different_rows(named)
    table = pd.concat(columns, axis=1, sort=False).fillna("")
    table = table.loc[_by_term(columns, list(map(_terms_in, named.values())))]
    if sizes:
        table = pd.concat([table, pd.DataFrame(sizes, dtype=object)]).fillna("")
        table.index = pd.Index(unique_names(list(table.index)))
    if any(MARGINAL in title for title in table.columns):
        table = table.rename(
            columns=lambda title: title.replace("Odds ratio (", "Conditional odds ratio (")
        )
    # As the name of the index, it is in the corner of every format that the table is written in.
    return TextTable(table.rename_axis(index=_outcomes(named), columns=None))


def _of_each(named: Mapping[Any, Any], fact: str) -> dict[Any, Any]:
    """What a model has in its schema, a table has in its `attrs`, if at all."""
    return {
        name: getattr(each._schema, fact) if isinstance(each, Classifier) else each.attrs.get(fact)
        for name, each in named.items()
    }


def _outcomes(named: Mapping[Any, Any]) -> str | None:
    found = _of_each(named, "outcome")
    if len(set(found.values())) == 1:
        return next(iter(found.values())) or None
    return "; ".join(f"{name}: {outcome}" for name, outcome in found.items() if outcome) or None


def _terms_in(source: Any) -> dict[str, Any]:
    """For each row's label, a key that the rows of one factor share."""
    if isinstance(source, Classifier):
        lines = lines_of(source._schema) if source._regression else []
        return {line.label: term_of(line.like) for line in lines}
    return dict(zip(_labels(source), map(term_of, map(str, source.index)), strict=True))


def _by_term(columns: list[pd.DataFrame], terms: list[dict[str, Any]]) -> list[str]:
    """The first column's rows in its order. A level that it lacks goes after its factor's last."""
    labels, term = list(columns[0].index), {k: v for each in terms[::-1] for k, v in each.items()}
    last = {term.get(label): place for place, label in enumerate(labels)}
    places = {label: place for place, label in enumerate(labels)}
    for label in (label for each in columns[1:] for label in each.index):
        if label not in places:
            places[label] = last.setdefault(term.get(label), len(places))
    return sorted(places, key=places.__getitem__)


def _point_out_different_rows(named: Mapping[Any, Any]) -> None:
    """Rows that one model dropped, for a missing value, pass for the effect of adjusting."""
    counts = {name: n for name, n in _of_each(named, "rows_used").items() if n is not None}
    designs = [each._design for each in named.values() if isinstance(each, Classifier)]
    kept = [each for each in designs if each is not None and len(each.mean)]
    if len(set(counts.values())) > 1 or not all(_alike(*pair) for pair in combinations(kept, 2)):
        sizes = ", ".join(f"{name!r} to {count:,}" for name, count in counts.items())
        warn(
            f"These models were fitted to different rows ({sizes}), so their estimates can differ "
            "for that reason alone. Unless they are meant for different sets of rows, fit them to "
            "the rows that are complete in all of their columns.",
            DataWarning,
        )


def _alike(first: Design, second: Design) -> bool:
    """Whether the columns that they share have the same means, in whatever order of rows."""
    if first.schema.total_weight != second.schema.total_weight:
        # Other weights give other means on the same rows.
        return True
    ours, theirs = (
        pd.Series(each.mean, each.schema.column_names[each.schema.intercept :])
        for each in (first, second)
    )
    shared = ours.index.intersection(theirs.index)
    room = 1e-6 * pd.Series(first.sd + 1e-6 * np.abs(first.mean), ours.index)[shared]
    return bool(((ours[shared] - theirs[shared]).abs() <= room).all())


def _of_model(
    model: Any,
    ratios: bool | None,
    intercept: bool,
    direction: bool,
    level: float,
    digits: int | None,
) -> pd.DataFrame:
    fit, bayesian = model._settled(), isinstance(model, BayesianClassifier)
    if not (bayesian or model._regression):
        raise ValueError("This model has no intervals. Use a logistic or a Bayesian one.")
    if direction and not bayesian:
        raise ValueError("direction needs a posterior. Use BayesianLogisticRegression.")
    if bayesian:
        fit.require_posterior()
        band, confirmed = fit.review()[1], getattr(fit, "diagnostics", {}).get("confirmed", True)
        if band in ("fair", "poor") or not confirmed:
            state = "is unconfirmed" if band is None else f"looks {band}"
            cure = "See describe()." if fit.trail else f"Refit with {option('method', 'auto')}."
            warn(f"This posterior {state}: not for figures to report. {cure}", ApproximationWarning)
    options: dict[str, Any] = {"level": level} | ({"direction": True} if direction else {})
    if not model._regression:
        return _of_table(model.summary(**options), ratios, digits)
    ratios = fit.link == "logit" if ratios is None else ratios
    table = for_readers(
        model._summary_for_readers(odds_ratios=ratios, **options), fit.schema, intercept
    )
    parts = []
    for compares, own in table.groupby("compares", sort=False) if len(table) else [("", table)]:
        own.attrs = {"level": level}
        texts = _of_table(own, ratios, digits, "Coefficient")
        references = own["name"].isna().to_numpy()
        texts.iloc[references] = ""
        texts.iloc[references, 0] = f"{int(ratios)} (reference)"
        parts.append(texts.add_suffix(f", {compares}" if compares else ""))
    return pd.concat(parts, axis=1)


def _of_table(
    table: pd.DataFrame, ratios: bool | None, digits: int | None, title: str | None = None
) -> pd.DataFrame:
    centre = next((name for name in ("median", "mean", "estimate") if name in table), None)
    if centre is None or not {"lower", "upper"} <= set(table.columns):
        raise ValueError(
            "This table has no estimates with intervals. It needs the columns lower and upper, "
            "and one of median, mean and estimate."
        )
    if ratios and "odds_ratios" in table.attrs:
        table = _as_odds_ratios(table)
    figures, scale = [centre, "lower", "upper"], effect_scale(table)
    if "odds_ratio" in table and ratios is not False:
        figures, scale = ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"], "odds_ratio"
    elif ratios and scale != "odds_ratio":
        raise ValueError(
            "These figures are not odds ratios. Those come from a logistic model, from "
            "contrast(scale='odds_ratio'), or from hypotheses about its coefficients, in a table "
            "that was not joined or renamed."
        )
    title = SCALES.get(str(scale), title or centre.capitalize())
    if "change" in table and scale == "odds_ratio":
        title = MARGINAL
    elif are_averages(table):
        title = "Mean probability"
    kind = "CI" if centre == "estimate" else "CrI"
    span = f"{100 * table.attrs['level']:g}% {kind}" if "level" in table.attrs else "interval"
    ratio = scale in ("ratio", "odds_ratio")
    rows = table[figures].to_numpy(float).tolist()
    cells = [interval_text(point, low, high, ratio, digits) for point, low, high in rows]
    if "contrasts" in table.attrs:
        pairs, nothing = zip(rows, cells, strict=True), [float(ratio)] * 3
        cells = [f"{ratio:d} (reference)" if row == nothing else cell for row, cell in pairs]
    texts = {f"{title} ({span})": cells}
    texts |= {own: list(map(_count_text, table[n])) for n, own in COUNTS.items() if n in table}
    texts |= {
        own: list(map(probability_text, table[n])) for n, own in CHANCES.items() if n in table
    }
    if "p_differs" in table:
        # Where an overall effect was joined to the subgroups.
        texts["Probability that it differs"] = [
            "" if np.isnan(p) else probability_text(p) for p in table["p_differs"]
        ]
    return pd.DataFrame(texts, _labels(table), dtype=object)


def _as_odds_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """A table of hypotheses, with the odds ratio of the sum that each is about."""
    known = table.attrs["odds_ratios"]
    if not table.index.isin(list(known)).all():
        return table
    found = np.array([known[text] for text in table.index]).T
    return table.assign(odds_ratio=found[0], odds_ratio_lower=found[1], odds_ratio_upper=found[2])


def _count_text(count: float) -> str:
    return "" if np.isnan(count) else f"{count:,.10g}"


def _sizes(model: Any) -> dict[str, str]:
    """Its rows, and their events or classes."""
    schema, counts = model._schema, model._schema.class_counts
    if counts is None and model._design is not None:
        counts = model._design.class_weights()
    sizes = {"Rows": schema.rows_used}
    if counts is not None and sum(counts) != schema.rows_used:
        sizes["Trials" if schema.is_of_counts else "Rows with their repeats"] = sum(counts)
    if counts is not None and schema.event is not None:
        sizes["Events"] = counts[schema.event]
    elif counts is not None:
        sizes |= {f"Rows of {schema.class_labels[k]}": counts[k] for k in schema.shown_order}
    return {name: _count_text(count) for name, count in sizes.items()}


def _labels(table: pd.DataFrame) -> list[str]:
    if ("change" in table and "class" in table) or are_averages(table):
        return effect_labels(table)
    if "doubts" in table.attrs:
        return list(map(measure_title, table.index))
    parts = (each if isinstance(each, tuple) else [each] for each in table.index)
    return unique_names([": ".join(map(str, each)) for each in parts])
