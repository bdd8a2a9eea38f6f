"""A survey design, against svyglm and against the same sums by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

import bayes_linclass as blc
from tests.studies.cases import DESIGN, FLAT, people, reference, survey_model
from tests.tables import ROOT, slow

FORMULA = "y ~ x + z + arm"


def standard_errors(model):
    degrees = model._schema.survey.degrees
    return model.summary()["sd"].to_numpy() * np.sqrt(1 - 2 / degrees)


def sandwich(log_likelihoods, theta, weights, strata, clusters):
    """From central differences of each row's log likelihood."""
    steps = 1e-4 * np.eye(len(theta))

    def scores(at):
        return np.array([log_likelihoods(at + s) - log_likelihoods(at - s) for s in steps]).T / 2e-4

    hessian = np.array([weights @ (scores(theta + s) - scores(theta - s)) for s in steps]) / 2e-4
    totals = pd.DataFrame(scores(theta) * weights[:, None]).groupby([strata, clusters]).sum()
    middle = sum(len(own) * own.cov().to_numpy() for _, own in totals.groupby(level=0))
    return np.sqrt(np.diag(np.linalg.inv(hessian) @ middle @ np.linalg.inv(hessian)))


def log_likelihoods_of(rows, label, ordered=False):
    X, y = np.column_stack([np.ones(len(rows)), rows["x"], rows["z"]]), rows[label].to_numpy()

    def each(theta):
        if ordered:
            below = expit(np.r_[-np.inf, theta[:2], np.inf] - (X[:, 1:] @ theta[2:])[:, None])
            chances = np.diff(below)
        else:
            odds = np.exp(np.column_stack([np.zeros(len(X)), X @ theta.reshape(-1, 3).T]))
            chances = odds / odds.sum(axis=1, keepdims=True)
        return np.log(chances[np.arange(len(y)), y])

    return each


def test_nhanes_agrees_with_svyglm():
    expected, rows = reference("nhanes")["svyglm"], pd.read_csv(ROOT / "examples" / "nhanes.csv")
    design = blc.Survey(weights="weight", strata="stratum", clusters="psu")
    model = blc.fit("high ~ race + age + sex", rows, survey=design, missing="drop")
    table, se = model.summary(), standard_errors(model)
    assert np.abs((table["mean"] - expected["mean"]) / expected["sd"]).max() < 0.1
    assert se == pytest.approx(expected["sd"], rel=0.05)
    margin = stats.t.ppf(0.975, expected["design_df"]) * se
    assert (table["upper"] - table["mean"]).to_numpy() == pytest.approx(margin, rel=0.003)


@pytest.mark.parametrize(("label", "ordered"), [("y", False), ("grade", True), ("grade", False)])
@pytest.mark.parametrize("parts", ["wsc", "c", "w", "ws"])
def test_the_spread_is_the_sandwich(label, ordered, parts):
    rows = people()
    given = {"w": "w", "s": "stratum", "c": "g"}
    design = blc.Survey(*(given[part] if part in parts else None for part in "wsc"))
    model = blc.fit(f"{label} ~ x + z", rows, survey=design, order=ordered, **FLAT)
    weights = rows["w"].to_numpy() if "w" in parts else np.ones(len(rows))
    strata, clusters = rows["stratum"] * ("s" in parts), rows["g"] if "c" in parts else rows.index
    theta = model.summary()["mean"].to_numpy()
    expected = sandwich(log_likelihoods_of(rows, label, ordered), theta, weights, strata, clusters)
    assert standard_errors(model) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("way", ["subgroup", "weights", "dropped"])
def test_a_subgroup_keeps_the_whole_design(way):
    rows = people(1_200)
    inside = ((rows["arm"] == "a") & (rows["g"] % 5 > 0)).to_numpy()
    data, design = {
        "subgroup": (
            rows.assign(x=rows["x"].where(inside)),
            blc.Survey("w", "stratum", "psu", inside),
        ),
        "weights": (rows.assign(w=rows["w"] * inside), DESIGN),
        "dropped": (rows.assign(y=rows["y"].where(inside)), DESIGN),
    }[way]
    missing = "drop" if way == "dropped" else "raise"
    model = blc.fit("y ~ x + z", data, survey=design, missing=missing, **FLAT)
    weights, theta = rows["w"].to_numpy() * inside, model.summary()["mean"].to_numpy()
    expected = sandwich(log_likelihoods_of(rows, "y"), theta, weights, rows["stratum"], rows["psu"])
    assert standard_errors(model) == pytest.approx(expected, rel=0.004)
    assert "19 clusters and 13 degrees of freedom" in " ".join(model.describe().split())


@pytest.mark.parametrize("method", ["importance", slow("chains")])
def test_draws_get_the_same_spread_as_a_gaussian(method):
    drawn, exact = (
        blc.fit(FORMULA, people(), survey=DESIGN, method=method),
        survey_model().summary(),
    )
    gaps = (drawn.summary() - exact).div(exact["sd"], axis=0)
    # Draws keep the posterior's skew, which moves the ends.
    assert (gaps.abs().max() < [0.1, 0.1, 0.2, 0.2]).all()


@pytest.mark.parametrize("seed", range(3))
def test_only_ratios_of_weights_and_the_identity_of_clusters_matter(seed):
    rng, rows = np.random.default_rng(seed), people()
    other = rows.assign(w=rows["w"] * 10.0 ** rng.integers(-6, 7), psu=rows["g"].astype(str) + "x")
    found = blc.fit(FORMULA, other.sample(frac=1, random_state=seed), survey=DESIGN, **FLAT)
    expected = blc.fit(FORMULA, rows, survey=DESIGN, **FLAT)
    pd.testing.assert_frame_equal(found.summary(), expected.summary(), rtol=1e-6)
    assert found.loo().elpd == pytest.approx(expected.loo().elpd)


def test_a_row_of_counts_is_a_cluster_of_its_trials():
    rows = people(200)
    counts = blc.fit("cbind(hits, misses) ~ x", rows, survey=blc.Survey("w"), **FLAT)
    trials = rows.loc[rows.index.repeat(4)].reset_index(names="row")
    trials["y"] = (trials.index % 4 < trials["hits"]) * 1
    apart = blc.fit("y ~ x", trials, survey=blc.Survey("w", clusters="row"), **FLAT)
    assert counts.summary().to_numpy() == pytest.approx(apart.summary().to_numpy(), rel=1e-6)
    assert counts.loo().probabilities == pytest.approx(apart.loo().probabilities[::4], rel=1e-6)


@pytest.mark.parametrize(
    ("label", "ordered", "n"), [("y", False, 600), ("y", False, 72), ("grade", True, 240)]
)
def test_leaving_out_a_cluster_is_a_refit_without_it(label, ordered, n):
    rows, options = people(n), {"order": ordered, "method": "laplace"}
    model = blc.fit(f"{label} ~ x + z", rows, survey=DESIGN, **options)
    loo, weights = model.loo(), rows["w"] / rows["w"].mean()
    for cluster in range(0, 24, 4):
        rest, own = rows["g"] != cluster, rows["g"] == cluster
        refit = blc.BayesianLogisticRegression(**options)
        refit.fit(rows.loc[rest, ["x", "z"]], rows.loc[rest, label], weights[rest])
        expected = refit.predict_proba(rows.loc[own, ["x", "z"]], "quadrature")
        assert loo.probabilities[own] == pytest.approx(expected, abs=0.012)
    assert "Leave one cluster out" in repr(loo) and not loo.flagged.any()


def test_effects_and_performance_use_the_weights():
    model, rows = survey_model(), people()
    risks = [
        np.average(model.predict_proba(rows.assign(arm=arm))[:, 1], weights=rows["w"])
        for arm in "ba"
    ]
    sides = {"arm": "b"}, {"arm": "a"}
    assert model.contrast(*sides)["mean"].item() == pytest.approx(risks[0] - risks[1], abs=0.002)
    ratio = model.contrast(*sides, scale="ratio")["median"].item()
    assert ratio == pytest.approx(risks[0] / risks[1], rel=0.01)
    found, left_out = model.performance()["estimate"], model.loo().probabilities[:, 1]
    assert found["log_loss"] == pytest.approx(
        log_loss(rows["y"], left_out, sample_weight=rows["w"])
    )
    assert found["auc"] == pytest.approx(
        roc_auc_score(rows["y"], left_out, sample_weight=rows["w"]), abs=0.02
    )
    assert model.calibration().curve["rows"].sum() == len(rows)


def test_models_are_compared_by_cluster_and_have_no_bayes_factor():
    rows, large = people(), survey_model()
    small = blc.fit("y ~ x", rows, survey=DESIGN, method="ep")
    table = blc.compare({"small": small, "large": large})
    gaps = (small.loo().pointwise - large.loo().pointwise) * (
        weights := rows["w"] / rows["w"].mean()
    )
    totals = (gaps - weights * gaps.mean()).groupby(rows["g"]).sum()
    assert table.loc["small", "se_diff"] == pytest.approx(np.sqrt(24 * totals.var()))
    assert table["log_bayes_factor"].isna().all() and "no meaning" in table["evidence_of"].iloc[0]
    with pytest.raises(ValueError, match="clusters differ"):
        blc.compare({"a": small, "b": blc.fit("y ~ x", rows, survey=blc.Survey("w"), method="ep")})


def test_the_verdict_is_of_the_weighted_fit_and_says_so():
    model = survey_model()
    check = model.validate("importance")
    assert (
        check.verdict == "good"
        and "before its spread is set by the survey design" in check.reasons[-1]
    )
    record, expected = check.to_dict(), model.summary(odds_ratios=True)["odds_ratio_upper"]
    shown = {row["name"]: row["upper"] for row in record["estimates"]["table"]}
    assert shown["x"] == pytest.approx(expected["x"]) and record["model"]["log_evidence"] is None


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.log_evidence_, "neither has a Bayes factor"),
        (lambda m: m.sample(), "not the design"),
        (lambda m: m.to_arviz(log_likelihood=True), "own loo"),
        (lambda m: m.posterior_predictive_check(), "calibration"),
        (lambda m: m.partial_fit(people()), "cannot add rows"),
    ],
)
def test_what_has_no_meaning_says_so(ask, message):
    with pytest.raises((ValueError, AttributeError), match=message):
        ask(survey_model())


def test_a_lone_cluster_is_set_against_the_whole_sample():
    rows = people().assign(stratum=lambda d: d["stratum"].mask(d["g"] == 0, 99))
    with pytest.warns(blc.DataWarning, match="only one cluster in the stratum 99"):
        model = blc.fit(FORMULA, rows, survey=DESIGN)
    assert standard_errors(model) == pytest.approx(standard_errors(survey_model()), rel=0.15)


def test_a_coefficient_of_one_cluster_is_not_called_certain():
    rows = people().assign(alone=lambda d: (d["g"] == 3) * 1)
    with pytest.warns(blc.DataWarning, match="Too few clusters for 'alone'"):
        model = blc.fit("y ~ x + alone", rows, survey=blc.Survey(clusters="g"))
    independent = blc.fit("y ~ x + alone", rows).summary()["sd"]["alone"]
    assert model.summary()["sd"]["alone"] > 0.95 * independent


def test_a_level_with_no_event_keeps_its_wide_interval():
    rows = people().assign(rare=lambda d: ((d["y"] == 0) & (d.index < 40)) * 1)
    with pytest.warns(blc.DataWarning, match="only one outcome"):
        ours, plain = (
            blc.fit("y ~ x + rare", rows, survey=s) for s in (blc.Survey(clusters="g"), None)
        )
    assert ours.summary()["sd"]["rare"] > 0.95 * plain.summary()["sd"]["rare"]


def test_more_slopes_than_degrees_of_freedom_are_pointed_out():
    with pytest.warns(blc.DataWarning, match="Few clusters for the model.* 3 degrees"):
        blc.fit("y ~ x * z + arm", people(), survey=blc.Survey(clusters="psu"), method="laplace")


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"w": lambda d: d["w"].mask(d.index == 7, -1.0)}, {}, "row 7 has -1"),
        ({"w": lambda d: d["w"].mask(d.index == 7)}, {"missing": "drop"}, "row 7 has none"),
        ({"w": 0.0}, {}, "Every weight is zero"),
        ({"psu": lambda d: d["psu"].mask(d.index == 7)}, {}, "clusters must be known"),
        ({"psu": 1}, {}, "Too few clusters.* 6 clusters in 6 strata"),
        ({}, {"weights": "hits"}, "counts repeated rows"),
        ({}, {"model": blc.LogisticRegression()}, "needs the default model"),
        ({}, {"formula": "y ~ x + (1 | g)"}, "name the groups as the survey's clusters"),
        ({}, {"survey": blc.Survey(clusters=["psu", "g"])}, "only the first"),
        ({}, {"survey": blc.Survey(subgroup="arm")}, "true or false"),
        ({}, {"survey": blc.Survey("weight")}, "no column 'weight'"),
        ({}, {"survey": "w"}, "must be a blc.Survey"),
    ],
)
def test_a_bad_design_is_explained(changes, options, message):
    options = {"formula": FORMULA, "data": people().assign(**changes), "survey": DESIGN} | options
    with pytest.raises((ValueError, TypeError), match=message):
        blc.fit(**options)


@pytest.mark.parametrize("formula", [FORMULA, "cbind(hits, misses) ~ x"])
def test_weights_that_are_not_whole_are_refused_and_the_cure_named(formula):
    with pytest.raises(ValueError, match=r"whole numbers.*survey=blc.Survey"):
        blc.fit(formula, people().assign(w=0.5), weights="w")


def test_the_design_is_no_feature_and_a_clone_says_that_it_lacks_it():
    rows = people()[["y", "x", "w", "stratum", "psu"]]
    model = blc.fit("y ~ .", rows, survey=DESIGN, method="laplace")
    assert list(model.feature_names_in_) == ["x"]
    with pytest.warns(blc.DataWarning, match="belongs to one call"):
        clone(model).fit(rows, rows["y"], sample_weight=rows["w"])


@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ s(x) + z", {}), ("y ~ x + z", {"prior": blc.RidgePrior()})]
)
def test_repeating_rows_within_their_clusters_adds_no_certainty(formula, options):
    rows, design = people(240), blc.Survey(clusters="g")
    once, often = (
        blc.fit(formula, pd.concat([rows] * copies), survey=design, method="ep", **options)
        for copies in (1, 4)
    )
    assert often.summary()["sd"]["z"] == pytest.approx(once.summary()["sd"]["z"], rel=0.15)
