"""A report's figures. Each panel is an image of its own, so that a narrow screen can stack them."""

from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_linclass import plot
from bayes_linclass.data.columns.curved_terms import slopes_for_readers
from bayes_linclass.plot._forest import SHORT_LINE
from bayes_linclass.plot._intervals import ODDS_RATIOS
from bayes_linclass.plot._marginals import positions_of
from bayes_linclass.plot._style import axes_for, literal
from bayes_linclass.plot._term_curves import Source, panels_of
from bayes_linclass.twins import arviz_adapter

PANELS, RANK_PANELS, LEVEL_PANELS, COMPARED_PANELS = 12, 6, 6, 6
# With more curves than this on one pair of axes, none can be followed.
MOST_CLASSES = 7
WIDTH = 4.4

Figures = dict[str, list[Figure]]


def of_the_model(
    record: dict[str, Any], findings: Any, terms: list[tuple[pd.DataFrame, str]]
) -> Figures:
    figures: Figures = {}
    if record["estimates"] and record["estimates"]["table"]:
        rows = pd.DataFrame(record["estimates"]["table"])
        ratios = record["estimates"]["odds_ratios"]
        parts = rows.groupby("compares", sort=False)
        figures["forest"] = [_forest(own, ratios, compares) for compares, own in parts]
    if terms:
        figures["levels"] = [_levels(table, term) for table, term in terms[:LEVEL_PANELS]]
    if len(record["model"]["classes"]) > MOST_CLASSES:
        return figures
    if findings.loo is not None:
        figures |= _of_predictions(findings.loo._judged, record["calibration"])
    if (other := findings.other) is not None:
        own = record["other_table"]
        drawn = _of_predictions(other, own["calibration"])
        table = pd.DataFrame(own["decision_curve"]).set_index("threshold")
        table.attrs["outcome"] = other.schema.outcome
        drawn["decisions"] = [plot.decision_curve(table, ax=_axes(WIDTH - 0.8)).figure]
        figures |= {f"other_{name}": each for name, each in drawn.items()}
    return figures


def _of_predictions(judged: Any, calibration: dict[str, Any]) -> Figures:
    curve, smooth = (
        pd.DataFrame(calibration["curve"]),
        pd.DataFrame(calibration["smooth"], columns=["class", "predicted", "observed"]),
    )
    curve.attrs |= {"outcome": judged.schema.outcome, "left_out": judged.scores.are_left_out}
    curves = SimpleNamespace(curve=curve, smooth=smooth)
    figures = {"calibration": [plot.calibration(curves, ax=_axes(WIDTH - 0.2)).figure]}
    if not judged.ranks_are_noise:
        figures["roc"] = [plot.roc(judged, ax=_axes(WIDTH - 0.2)).figure]
    return figures


def curve_panels(fit: Any, design: Any, level: float) -> list[Any]:
    is_curved = not (fit.generative or fit.unchecked) and slopes_for_readers(fit.schema).curves
    return panels_of({None: Source(fit, design)}, None, level) if is_curved else []


def of_curves(panels: list[Any]) -> Figures:
    drawn = []
    for draw in panels[:PANELS]:
        # A transform need not be defined between the training values. The tables still stand.
        with suppress(ValueError):
            draw(ax := axes_for(_axes(3.2, WIDTH - 0.2)))
            drawn.append(ax.figure)
    return {"curves": drawn} if drawn else {}


def of_the_check(check: Any) -> Figures:
    figures: Figures = {"marginals": []}
    for name in check.table.index[positions_of([check], None, PANELS)]:
        (ax,) = plot.marginals(check, [name], ax=_axes(1.7, 2.6))
        # The caption says once what the curve and the bars are.
        ax.get_legend().remove()
        figures["marginals"].append(ax.figure)
    if len(check.probabilities):
        figures["probabilities"] = [
            plot.probabilities(check, errors=errors, ax=_axes(3.4)).figure
            for errors in (False, True)
        ]
    return figures | of_the_sampler(check)


def of_a_comparison(result: Any) -> Figures:
    checks = result.checks
    figures: Figures = {"times": [plot.error_against_time(result, ax=_axes(3.3, 6.2)).figure]}
    count = min(COMPARED_PANELS, len(result._first._leading))
    rows, columns = -(-count // 3), min(count, 3)
    sheet = Figure(figsize=(max(3.0 * columns, 6.2), 2.0 * rows + 0.6), layout="constrained")
    plot.marginals(checks, ax=sheet.subplots(rows, columns))
    figures["marginals"] = [sheet]
    if len(result._first.probabilities):
        figures["probabilities"] = [plot.probabilities(checks, ax=_axes(3.3, 6.2)).figure]
    for check in checks.values():
        if "formula_error" in check.probabilities:
            figures["formula"] = [plot.probabilities(check, split=True, ax=_axes(3.3, 6.2)).figure]
            break
    return figures


def _forest(rows: pd.DataFrame, ratios: bool, compares: str) -> Figure:
    marks = np.where(rows["rests_on_prior"].eq(True), " ‡", "")
    table = rows[["estimate", "lower", "upper"]].astype(float).set_axis(rows["label"] + marks)
    references = rows["name"].isna().to_numpy()
    if ratios:
        table.loc[references, "estimate"] = 1.0
        table.columns = ODDS_RATIOS
    else:
        table = table[~references]
    # A long label takes two lines.
    row = 0.36 if table.index.str.len().max() > SHORT_LINE + 6 else 0.27
    ax = _axes(0.8 + row * len(table) + 0.3 * bool(compares))
    plot.coefficients(table, odds_ratios=ratios, intercept=True, ax=ax)
    ax.set_title(literal(compares, 36), fontsize=10)
    return ax.figure


def _levels(table: pd.DataFrame, term: str) -> Figure:
    height = np.clip(1.2 + 0.2 * len(table.index.unique(0)), 2.0, 4.6)
    return plot.group_effects(table, term=term, ax=_axes(height)).figure


def of_the_sampler(check: Any) -> Figures:
    run = check._samples["run"]
    if run is None or not run.values.std(axis=0).all():
        return {}
    from matplotlib import pyplot

    worst = np.sort(np.argsort(-run.by_parameter["r_hat"])[:RANK_PANELS])
    names = [literal(name, 34) for name in check.table.index[worst]]
    with pyplot.ioff():
        figures = {"ranks": [arviz_adapter.rank_figure(run.chains[..., worst], names)]}
        if "energy" in run.statistics:
            figures["energy"] = [arviz_adapter.energy_figure(run.statistics["energy"])]
    for (figure,) in figures.values():
        pyplot.close(figure)
    return figures


def _axes(height: float, width: float = WIDTH) -> Axes:
    return Figure(figsize=(width, height), layout="constrained").subplots()
