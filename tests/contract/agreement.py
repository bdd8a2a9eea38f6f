"""How closely two answers must agree, which follows from the methods that gave them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_less

import bayes_linclass as blc
from tests.tables import scores

# Monte Carlo errors that a figure may be off by. Thousands of figures are compared.
MARGIN = 5
# In sd. A fit with unknown scales stops refining at about 0.02, and any other at rounding.
NESTED, ROUNDING = 0.03, 1e-5
# The fewest draws behind a table that has no closed form.
OWN_DRAWS = 4_000


def monte_carlo_error(model):
    """Of a mean, in sd. It is zero unless the posterior was sampled."""
    if getattr(model, "method_", None) not in ("importance", "chains", "nuts"):
        return 0.0
    figures = model.diagnostics_
    return min(OWN_DRAWS, *(figures[k] for k in ("ess", "ess_bulk") if k in figures)) ** -0.5


def tolerance(kind, first, second):
    """In sd, for two fits of one posterior."""
    if getattr(first, "method_", None) != getattr(second, "method_", None):
        # "auto" may settle on either side of a close call, and each is then good.
        return 2 * blc.Tolerances().mean[0]
    nested = kind.groups or kind.smooth or not isinstance(kind.prior, blc.GaussianPrior | None)
    sampling = MARGIN * np.hypot(monte_carlo_error(first), monte_carlo_error(second))
    return max(sampling, NESTED if nested else ROUNDING)


def every_coefficient(model, level=0.95):
    """Those of a smooth's basis too."""
    figures = model.posterior_.of_coefficients([(1 - level) / 2, (1 + level) / 2]).T
    return pd.DataFrame(figures, model._schema.coefficient_names, model.summary().columns)


def parameters(kind, model, **options):
    """The summary, and with groups their sds, correlations and effects, named as draws are."""
    tables = [model.summary(**options)]
    if kind.smooth:
        tables = [every_coefficient(model, **options), model.smooth_summary(**options).iloc[:, :4]]
        tables[1].index = ["sd(s(z))"]
    if kind.groups:
        tables.append(model.group_summary(**options))
    for group in kind.groups:
        effects = model.group_effects(group, **options)
        tables.append(effects.set_axis([f"{term} | {group} = {g}" for g, term in effects.index]))
    return pd.concat(tables)


def assert_same_moments(found, expected, within):
    assert sorted(found.index) == sorted(expected.index)
    found = found.loc[expected.index]
    if "sd" not in expected:
        np.testing.assert_allclose(found, expected, rtol=within, atol=1e-9)
        return
    assert_array_less(abs(found["mean"] - expected["mean"]) / expected["sd"], within)
    # Heavy tails make an sd less certain than a mean.
    assert_array_less(abs(found["sd"] / expected["sd"] - 1), 1.5 * within)


def assert_same_predictions(kind, other, rows):
    """`rows` are the kind's new rows, as `other` takes them."""
    model, within = kind.model, tolerance(kind, kind.model, other)
    found, expected = scores(other, rows), scores(model, kind.new_rows)
    if not kind.bayesian:
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7)
        return
    sd = model.probability_draws(kind.new_rows, 200, random_state=0).std(axis=0)
    # Predictions from draws are promised only to 0.002 each.
    assert_array_less(abs(found - expected), within * sd + 0.004 * bool(monte_carlo_error(model)))


def assert_same_evidence(kind, other):
    for name in ("log_evidence_", "log_likelihood_"):
        if hasattr(kind.model, name):
            within = tolerance(kind, kind.model, other)
            assert getattr(other, name) == pytest.approx(getattr(kind.model, name), abs=within)


def assert_same_fit(kind, other):
    within = tolerance(kind, kind.model, other)
    assert_same_moments(parameters(kind, other), parameters(kind, kind.model), within)
    assert_same_predictions(kind, other, kind.new_rows)
    assert_same_evidence(kind, other)


def error_of(values):
    """Of a table against the mean of these draws, in sd."""
    return np.sqrt(1 / len(values) + 1 / OWN_DRAWS)


def share_within(values, share):
    error = error_of(values)
    return MARGIN * error * np.sqrt(share * (1 - share) + error**2)


def assert_share(happened, expected):
    """In (S, m) draws, something happens as often as the m probabilities say."""
    assert_array_less(abs(np.mean(happened, axis=0) - expected), share_within(happened, expected))


def assert_interval(lower, upper, values, level=0.95):
    """Probabilities that round to 0 or 1 are tied, and a tie may count on either side."""
    tail = (1 - level) / 2
    within = share_within(values, tail)
    for beyond in (np.asarray(lower) - values, values - np.asarray(upper)):
        assert_array_less(np.mean(beyond > 1e-12, axis=0), tail + within)
        assert_array_less(tail - within, np.mean(beyond > -1e-12, axis=0))


def assert_summarises(table, values, level=0.95):
    """A table has the means, sds and intervals of (S, rows) draws."""
    values = np.asarray(values)
    assert values.shape[1] == len(table)
    mean, sd, within = values.mean(axis=0), values.std(axis=0), MARGIN * error_of(values)
    kurtosis = np.square(np.square((values - mean) / sd)).mean(axis=0)
    assert_array_less(abs(table["mean"] - mean) / sd, within)
    assert_array_less(abs(table["sd"] / sd - 1), within * np.sqrt(kurtosis - 1) / 2)
    assert_interval(table["lower"], table["upper"], values, level)
