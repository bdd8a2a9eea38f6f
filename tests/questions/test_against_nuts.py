"""Each question against the same sum over NUTS draws of the twin."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.questions import cases
from tests.questions.cases import DATA, DRUG, PLACEBO
from tests.tables import slow
from tests.wide import cases as wide

# The good band, and three Monte Carlo errors of 4,000 nearly independent draws.
WITHIN = 0.1 + 3 / np.sqrt(4_000)
KINDS = ["ep", *map(slow, ["ordered", "softmax", "grouped", "ridge", "gaussian", "wide draws"])]


@pytest.mark.parametrize("kind", KINDS)
def test_every_question(kind):
    model = cases.model(kind)
    draws = cases.flat(model.sample(target_accept=0.99 if kind == "ridge" else 0.9, random_state=0))
    if kind in cases.WIDE:
        rows, column, by = pd.DataFrame(wide.simulated()[0]).add_prefix("x"), "x1", "x0"
        sides, sets = ({"x3": 1.0}, {"x3": 0.0}), rows.groupby(pd.qcut(rows[by], 4), observed=True)
    else:
        column, by, sides, sets = "age", "sex", (DRUG, PLACEBO), DATA.groupby("sex")

    def averages(change):
        return np.hstack([cases.chances(kind, draws, change(own)).mean(axis=1) for _, own in sets])

    first, second = (averages(lambda own, side=side: own.assign(**side)) for side in sides)
    for scale in ("difference", "ratio", "odds_ratio"):
        table = model.contrast(*sides, scale=scale, by=by)
        cases.assert_summarises(table, cases.compared(first, second, scale), WITHIN)

    cases.assert_summarises(model.average(by=by), averages(lambda own: own), WITHIN)
    if kind == "ordered":
        upper = [each.reshape(-1, 2, 3)[..., 1:].sum(axis=2) for each in (first, second)]
        table = model.contrast(*sides, scale="odds_ratio", by=by, at_least="mid")
        cases.assert_summarises(table, cases.compared(*upper, "odds_ratio"), WITHIN)
    if kind == "ep":
        share = np.mean(first[:, 0] - second[:, 0] > first[:, 1] - second[:, 1])
        assert_allclose(
            model.contrast(*sides, by=by)["p_differs"], max(share, 1 - share), atol=0.04
        )

    nudged = averages(lambda own: own.assign(**{column: own[column] + 1e-5}))
    slopes = (nudged - averages(lambda own: own)) / 1e-5
    cases.assert_summarises(model.marginal_effects(by=by).loc[column], slopes, WITHIN)

    own, gaps = model.contrast(*sides, by=by, as_draws=True).to_numpy(), first - second
    between = (own[:, -1] - own[:, 0]).std(), (gaps[:, -1] - gaps[:, 0]).std()
    assert_allclose(*between, rtol=WITHIN)

    summary = model.summary(direction=True)
    values = draws["mean"].reshape(len(gaps), -1) if kind == "gaussian" else draws["w"]
    last = values.shape[1] - 1
    found = model.hypothesis(f"`{summary.index[2]}` + `{summary.index[last]}` < 0")
    cases.assert_summarises(found, values[:, [2]] + values[:, [last]], WITHIN)
    assert_allclose(found["probability"], np.mean(values[:, 2] + values[:, last] < 0), atol=0.05)
    positive = (values > 0).mean(axis=0)
    assert_allclose(
        summary["p_direction"][: last + 1], np.maximum(positive, 1 - positive), atol=0.05
    )
