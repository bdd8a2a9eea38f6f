"""Two ways to state one model give one fit."""

import pandas as pd
import pytest

import bayes_linclass as blc
from tests.contract import agreement
from tests.contract.agreement import assert_same_fit, parameters, tolerance
from tests.contract.kinds import over


@over(heavy=True)
def test_a_weight_counts_as_that_many_rows(kind):
    distinct = kind.data.drop_duplicates("x")
    times = distinct["x"].map(kind.data["x"].value_counts())
    rows = pd.concat([kind.new_rows.assign(times=0), distinct.assign(times=times)])
    assert set(rows["times"]) == {0, 1, 2, 3}
    weighted = kind.fit(rows.reset_index(drop=True), weights="times")
    assert_same_fit(kind, weighted)
    if kind.bayesian:
        assert weighted.loo().elpd == pytest.approx(kind.model.loo().elpd, rel=0.02)
        for group in kind.groups[:1]:
            assert weighted.loo(group).elpd == pytest.approx(kind.model.loo(group).elpd, rel=0.02)
    if kind.bayesian and kind.order:
        found, expected = (model.proportional_odds().table for model in (weighted, kind.model))
        within = tolerance(kind, weighted, kind.model)
        pd.testing.assert_frame_equal(found, expected, atol=within, check_names=False)


def is_free_of_units(kind):
    return "x" in kind.columns and not isinstance(kind.prior, blc.GaussianPrior)


@over(is_free_of_units, heavy=True)
def test_units_and_origins_change_no_prediction(kind):
    def converted(rows):
        return rows.assign(x=(rows["x"] + 3_000) * 1e-8, z=rows["z"] * 1e8)

    other = kind.fit(converted(kind.data))
    if kind.probabilistic:
        agreement.assert_same_predictions(kind, other, converted(kind.new_rows))
    else:
        assert list(other.predict(converted(kind.data))) == list(kind.model.predict(kind.data))
    if kind.regression:
        agreement.assert_same_evidence(kind, other)
    if kind.regression and kind.bayesian:
        slopes = r"^(\w+: )?x\b|^sd\(x "
        found, expected = (
            parameters(kind, model).filter(regex=slopes, axis=0) for model in (other, kind.model)
        )
        agreement.assert_same_moments(found * 1e-8, expected, tolerance(kind, other, kind.model))


@over(heavy=True)
def test_the_order_of_rows_and_of_terms_does_not_matter(kind):
    label, terms = kind.formula.replace("1 + x", "1+x").split(" ~ ")
    turned = f"{label} ~ {' + '.join(reversed(terms.split(' + ')))}"
    assert_same_fit(kind, kind.fit(kind.data.sample(frac=1, random_state=1), turned))
