"""Each question that a user can ask, against the same quantity from the posterior's draws."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_less

import bayes_linclass as blc
from tests.contract import agreement, by_hand
from tests.contract.agreement import MARGIN, assert_share, assert_summarises
from tests.contract.kinds import bayesian, over


def average(kind, rows):
    """(S, classes reported) probabilities, averaged over the rows' trials."""
    drawn = by_hand.chances(kind, by_hand.posterior(kind), rows)[..., by_hand.reported(kind)[1]]
    return np.average(drawn, axis=1, weights=rows.eval("hits + misses") if kind.counts else None)


@over(bayesian)
def test_hypotheses_and_directions(kind):
    summary = kind.model.summary(direction=True)
    draws = by_hand.named_draws(kind)[summary.index]
    sign = np.where((draws > 0).mean() > 0.5, 1, -1)
    assert_share(draws.to_numpy() * sign > 0, summary["p_direction"].to_numpy())
    first, second, last = summary.index[[0, 1, -1]]
    middle = round(summary.loc[last, "mean"], 2)
    texts = [f"`{first}` + 2 * `{last}` > `{second}` - 0.1", f"`{last}` <= {middle}"]
    found = kind.model.hypothesis(texts, level=0.9)
    sums = draws[first] + 2 * draws[last] - draws[second] + 0.1
    values = np.column_stack([sums, draws[last] - middle])
    assert_summarises(found, values, 0.9)
    assert_share(values * [1, -1] > 0, found["probability"].to_numpy())


@over(bayesian)
def test_marginal_effects(kind):
    rows = kind.new_rows
    table = kind.model.marginal_effects(
        rows, weights=rows.eval("hits + misses") if kind.counts else None
    )
    changes = {
        "x": (rows.assign(x=rows["x"] + 1e-5), rows, 1e-5),
        "arm": (rows.assign(arm="b"), rows.assign(arm="a"), 1),
    }
    assert set(table.index) == set(kind.columns) - set(kind.groups)
    for name in changes.keys() & kind.columns:
        after, before, step = changes[name]
        assert list(table.loc[[name], "class"]) == by_hand.reported(kind)[0]
        assert_summarises(table.loc[[name]], (average(kind, after) - average(kind, before)) / step)


@over(bayesian, heavy=True)
def test_a_contrast_is_of_two_averages_over_the_training_rows(kind):
    first, second = (average(kind, kind.data.assign(**side)) for side in kind.sides)
    assert_summarises(kind.model.contrast(*kind.sides), first - second)
    ratios = kind.model.contrast(*kind.sides, scale="ratio", level=0.8)
    assert_share(first / second < ratios["median"].to_numpy(), 0.5)
    agreement.assert_interval(ratios["lower"], ratios["upper"], first / second, 0.8)


@over(bayesian)
def test_the_predictive_check_counts_each_class(kind):
    table = kind.model.posterior_predictive_check("site").loc["site"].query("group == 'n'")
    (labels, places), members = by_hand.reported(kind), (kind.data["site"] == "n").to_numpy()
    seen = by_hand.tallies(kind)[members]
    drawn = by_hand.chances(kind, by_hand.posterior(kind), kind.data[members])[:1_000]
    rng = np.random.default_rng(0)
    counts = rng.multinomial(seen.sum(axis=1), drawn).sum(axis=1)[:, places]
    observed = seen.sum(axis=0)[places]
    assert (list(table["class"]), list(table["observed"])) == (labels, list(observed))
    # Each side has 1,000 replicates.
    within = MARGIN * np.sqrt(2 / 1_000)
    assert_array_less(abs(table["expected"] - counts.mean(axis=0)), within * counts.std(axis=0))
    tail = np.minimum((counts >= observed).mean(axis=0), (counts <= observed).mean(axis=0))
    assert_array_less(abs(table["p_value"] - np.minimum(2 * tail, 1)), within)


@over(lambda kind: kind.bayesian and hasattr(kind.estimator, "prior_scale"), heavy=True)
def test_prior_sensitivity_is_a_refit(kind):
    model, scale = kind.model, 0.25
    changes = {"group_prior": blc.GroupPrior(sd=scale)} if kind.groups else {}
    if kind.regression:
        changes["method"] = model.method_
    if kind.smooth:
        changes["formula"] = kind.formula.replace("s(z)", f"s(z, sd={scale})")
    narrow, table = kind.fit(prior_scale=scale, **changes), model.prior_sensitivity([scale])
    table = table[~table.index.str.contains(" at ")]
    found = table[f"shift_at_{scale}"]
    before, after = (agreement.parameters(kind, each).loc[table.index] for each in (model, narrow))
    within = agreement.tolerance(kind, model, narrow)
    assert_allclose(found, (after["mean"] - before["mean"]) / before["sd"], atol=within)
    assert list(table["sensitive"]) == list(abs(found) > 0.35)


@over(lambda kind: kind.bayesian and kind.order)
def test_proportional_odds_holds_where_the_data_has_it(kind):
    check, summary = kind.model.proportional_odds(), kind.model.summary()
    slopes = summary[len(kind.order) - 1 :]
    assert list(check.table.index) == list(slopes.index) and check.differing == []
    assert_allclose(check.table["shared"], slopes["mean"])
    cutpoints = summary.index[: len(kind.order) - 1]
    apart = check.table[cutpoints].sub(slopes["mean"], axis=0) / check.sd[cutpoints]
    assert 0.1 < apart.abs().max(axis=None) < 3
