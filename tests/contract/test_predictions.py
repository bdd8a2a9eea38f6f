"""Summaries and predictions are those of the posterior's own draws."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_less

from tests.contract import agreement, by_hand
from tests.contract.agreement import MARGIN, assert_summarises, error_of, parameters
from tests.contract.kinds import bayesian, over
from tests.tables import scores

# Bishop's 4.153, the default after Laplace's method, is itself an approximation.
PROBIT_FORMULA = 0.02


@over(bayesian)
def test_the_tables_summarise_the_draws(kind):
    draws = by_hand.named_draws(kind)
    for level in (0.95, 0.5):
        table = parameters(kind, kind.model, level=level)
        assert_summarises(table, draws[table.index], level)
    if kind.regression:
        assert list(table.index) == list(draws)


@over(lambda kind: kind.bayesian and kind.regression)
def test_the_posterior_has_the_moments_of_the_draws(kind):
    posterior, summary = kind.model.posterior_, parameters(kind, kind.model)
    summary = summary[: len(posterior.mean)]
    assert_allclose(summary.loc[kind.model.summary().index], kind.model.summary())
    assert_allclose(np.transpose([posterior.mean, posterior.sd]), summary[["mean", "sd"]])
    draws = by_hand.named_draws(kind)[summary.index[:12]].to_numpy()
    apart = draws - draws.mean(axis=0)
    products = apart[:, :, None] * apart[:, None]
    within = MARGIN * error_of(draws) * products.std(axis=0)
    assert_array_less(abs(posterior.cov[:12, :12] - products.mean(axis=0)), within)


@over(bayesian)
def test_predictions_and_their_intervals_are_those_of_the_draws(kind):
    model, rows = kind.model, kind.new_rows
    drawn = by_hand.chances(kind, by_hand.posterior(kind), rows)
    mean, within = drawn.mean(axis=0), MARGIN * error_of(drawn) * drawn.std(axis=0)
    formula = PROBIT_FORMULA if getattr(model, "method_", None) == "laplace" else 0.002
    assert_array_less(abs(model.predict_proba(rows) - mean), within + formula)
    if kind.regression:
        assert_array_less(abs(model.predict_proba(rows, "monte_carlo") - mean), within)
    table = model.predict_table(rows, level=0.9)
    own = model.probability_draws(rows, agreement.OWN_DRAWS, random_state=2)
    assert_array_less(abs(own.mean(axis=0) - mean), within)
    for k, label in enumerate(model.classes_):
        for values in (drawn[..., k], own[..., k]):
            agreement.assert_interval(table[f"lower_{label}"], table[f"upper_{label}"], values, 0.9)


@over(lambda kind: kind.regression)
def test_the_plug_in_prediction_is_at_the_estimates(kind):
    model, rows = kind.model, kind.new_rows
    expected = by_hand.regression_chances(kind, parameters(kind, model).iloc[:, :1].T, rows)[0]
    found = model.predict_proba(rows, "plugin") if kind.bayesian else model.predict_proba(rows)
    assert_allclose(found, expected, atol=1e-6)


@over(lambda kind: kind.probabilistic)
def test_every_form_of_prediction_has_the_same_probabilities(kind):
    model, rows = kind.model, kind.new_rows
    p, table = model.predict_proba(rows), model.predict_table(rows)
    assert list(model.classes_) == sorted(model.classes_)
    assert list(table.filter(regex="^p_")) == [f"p_{k}" for k in kind.order or model.classes_]
    assert_allclose(p.sum(axis=1), 1, atol=1e-6)
    assert_allclose(table[[f"p_{label}" for label in model.classes_]], p)
    assert_allclose(np.exp(model.predict_log_proba(rows)), p)
    for found in (model.predict(rows), table["class"], model.decide(rows)["decision"]):
        assert list(found) == list(model.classes_[p.argmax(axis=1)])


@over()
def test_a_rows_prediction_does_not_depend_on_the_other_rows(kind):
    model, rows = kind.model, kind.new_rows.copy()
    rows.loc[4:, kind.groups] = "unseen"
    some = rows.loc[[6, 1]]
    assert_allclose(scores(model, some), scores(model, rows)[some.index], atol=1e-7)
    if kind.bayesian:
        found, expected = model.predict_table(some), model.predict_table(rows).loc[some.index]
        pd.testing.assert_frame_equal(found, expected)
        few, every = (model.probability_draws(each, 20, random_state=0) for each in (some, rows))
        assert_allclose(few, every[:, some.index])


@over(bayesian)
def test_arviz_gets_the_log_likelihood_and_replicates_of_each_draw(kind):
    options = {"log_likelihood": True, "posterior_predictive": True, "random_state": 0}
    found = kind.model.to_arviz(200, 1, **options)
    draws, seen = by_hand.flattened(found.posterior), by_hand.tallies(kind)
    drawn = by_hand.chances(kind, draws, kind.data)
    if kind.regression:
        expected = by_hand.log_likelihood(kind, drawn)
    else:
        expected = (by_hand.log_joint(kind, draws, kind.data) * seen).sum(axis=2)
    assert_allclose(np.exp(found.log_likelihood["y"][0]), np.exp(expected), atol=1e-8)

    # How often each row's own label, or else a success, is drawn again.
    replicated, observed = found.posterior_predictive["y"].values[0], found.observed_data["y"]
    hits = replicated if kind.counts else replicated == observed.values
    p, trials = drawn[..., 1] if kind.counts else (drawn * seen).sum(axis=2), seen.sum(axis=1)
    surprise, variance = hits - trials * p, trials * p * (1 - p)
    assert abs(surprise.sum()) < MARGIN * np.sqrt(variance.sum())
    assert (surprise**2).sum() < variance.sum() + MARGIN * np.sqrt((trials * variance).sum())


@over(bayesian)
def test_prior_predictive_probabilities_follow_from_the_priors_draws(kind):
    found = kind.model.prior_predictive(kind.new_rows, 200, random_state=0)
    draws = by_hand.flattened(found.prior)
    probabilities = found.prior_predictive["probability"]
    assert list(probabilities["class"]) == list(map(str, kind.model.classes_))
    assert_allclose(probabilities[0], by_hand.chances(kind, draws, kind.new_rows), atol=1e-7)
    first = kind.model.summary().iloc[0]
    assert by_hand.named(draws)[first.name].std() > 0.8 * first["sd"]
