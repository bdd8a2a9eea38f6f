"""Checks, pages, figures and tables for a paper show the model's own numbers."""

import html
import json
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_less

import bayes_linclass as blc
from tests.contract import by_hand
from tests.contract.agreement import MARGIN, OWN_DRAWS, monte_carlo_error, parameters
from tests.contract.kinds import bayesian, one_of_each, over


def takes_importance_sampling(kind):
    return kind.bayesian and kind.regression and not isinstance(kind.prior, blc.HorseshoePrior)


@cache
def checked(kind):
    """A kind that importance sampling cannot check is set against its own draws."""
    if takes_importance_sampling(kind):
        return kind.model.validate("importance", draws=OWN_DRAWS)
    return kind.model.validate(kind.model.to_arviz(250, 4, random_state=1))


@pytest.fixture
def ax():
    return Figure().subplots()


@over(takes_importance_sampling, heavy=True)
def test_importance_sampling_finds_the_fit_as_near_as_its_method_allows(kind):
    model, check = kind.model, checked(kind)
    table = check.table
    named = table.index[~table.index.str.contains(" at ")]
    assert_allclose(table.loc[named, "mean"], parameters(kind, model).loc[named, "mean"], atol=1e-9)
    errors = (table["mean"] - table["reference_mean"]) / table["reference_sd"]
    assert_allclose(table["mean_error"], errors, atol=1e-9)
    noise = MARGIN * np.hypot(table["mean_error_mcse"], monte_carlo_error(model))
    if model.method_ == "laplace":
        assert_array_less(abs(errors), 0.7 + noise)
    else:
        assert_array_less(abs(errors), blc.Tolerances().mean[0] + noise)
        assert check.verdict != "poor"
    if (abs(errors) - noise).max() > blc.Tolerances().mean[0]:
        assert check.verdict != "good" and "Refit with" in check.reasons[-1]


def layout(kind):
    """What decides the sections of a page, which takes over a second to draw."""
    if kind.prior is not None:
        return type(kind.prior), bool(kind.groups), kind.wide
    return type(kind.estimator), kind.label, bool(kind.groups), kind.wide


@over(one_of_each(layout, bayesian), slow=lambda kind: True)
def test_the_page_has_the_models_own_figures(kind):
    model, check = kind.model, checked(kind)
    page, record = check.to_html(), json.loads(json.dumps(check.to_dict(), allow_nan=False))
    assert f"Verdict: {check.verdict}" in page and record["verdict"] == check.verdict
    assert html.escape(record["model"]["prior"][0][:20], quote=False) in page
    assert ("<h2>Groups</h2>" in page) == bool(kind.groups)
    assert ("<h2>Proportional odds</h2>" in page) == bool(kind.order)
    rows = record["coefficients"]
    if kind.groups:
        rows = rows + record["groups"]["summary"] + record["groups"]["effects"]
    means = pd.DataFrame(rows).set_index("name")["mean"]
    assert_allclose(means, parameters(kind, model).loc[means.index, "mean"], atol=1e-9)
    scores = blc.manuscript_table(model.performance()).iloc[:, 0]
    assert all(f">{text}</td>" in page for text in scores[1:3])
    if kind.order:
        found = [[*row["slopes"], row["p_value"]] for row in record["proportional_odds"]["table"]]
        assert_allclose(found, model.proportional_odds().table, atol=1e-4)


@over(lambda kind: kind.regression)
def test_a_manuscript_table_has_the_summarys_figures(kind):
    table = blc.manuscript_table(kind.model, odds_ratios=False, digits=4)
    slopes = kind.model.summary().filter(regex=r"^(\w+: )?x$", axis=0)
    cells = [re.findall(r"-?\d+\.\d+", text) for text in table.filter(like="95%").loc["x"]]
    found = np.array(cells, dtype=float)
    assert_allclose(found[:, 1:], slopes[["lower", "upper"]], atol=5.1e-5)
    assert_allclose(found[:, 0], slopes.iloc[:, 0], atol=0.25 * slopes.iloc[:, 1].max())
    assert "reference" in table.loc["arm: a"].iloc[0]


@over(lambda kind: kind.regression and not kind.smooth)
def test_a_forest_plot_has_the_summarys_figures(kind, ax):
    blc.plot.coefficients(kind.model, terms=["x", "z"], ax=ax)
    slopes = kind.model.summary().filter(regex=r"^(\w+: )?[xz]$", axis=0)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert sorted(names) == sorted(slopes.index)
    drawn = [names[list(ax.get_yticks()).index(place)] for place in ax.lines[0].get_ydata()]
    assert_allclose(ax.lines[0].get_xdata(), slopes.loc[drawn].iloc[:, 0])


@over(lambda kind: kind.probabilistic and "x" in kind.columns, heavy=True)
def test_a_curve_has_the_predicted_probabilities(kind, ax):
    held = kind.data.loc[0, [name for name in kind.columns if name != "x"]].to_dict()
    blc.plot.probability_curve(kind.model, kind.data, "x", at=held, ax=ax)
    places, rows = by_hand.reported(kind)[1], pd.DataFrame(held | {"x": ax.lines[0].get_xdata()})
    found = [line.get_ydata() for line in ax.lines[: len(places)]]
    assert_allclose(found, kind.model.predict_proba(rows).T[places], atol=1e-6)


@over(lambda kind: kind.groups)
def test_a_plot_of_level_effects_has_those_of_the_table(kind, ax):
    effects = kind.model.group_effects("g")["mean"]
    first = effects.xs(effects.index[0][1], level="term").sort_values()
    blc.plot.group_effects(kind.model, "g", ax=ax)
    assert_allclose(ax.lines[0].get_xdata(), first)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(first.index)
