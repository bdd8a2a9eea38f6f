"""Every "here" cell of docs/coming-from.md runs as written, and agrees with what it stands for.

Each check is filed under its row's "there" cell. Its stored figures come from that call on
`table()`, in statsmodels 0.15.0, bambi 0.21.0, MASS 7.3-58.2, ordinal 2022.11-16, lme4 1.1-31,
mgcv 1.8-41, survey 4.1-1, mice 3.15.0, rstanarm 2.21.3 or brms 2.18.0. Where a check uses `LOGIT`
or works its answer out, it holds no figure from its own row's package.
"""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from pytest import approx
from sklearn import discriminant_analysis, linear_model, naive_bayes

import bayes_linclass as blc
from tests.tables import ROOT

pytestmark = pytest.mark.manual

PLAIN, GROUPED, ORDERED = "y ~ x + z", "y ~ x + z + (1 | g)", "grade ~ x + z"
NEW = pd.DataFrame({"x": 1.0, "z": 0.0, "g": ["g00", "unseen"]})
LOGIT = [0.07221, 0.76509, -0.30042]  # statsmodels
POLR = [-0.78686, 0.71704, 0.77523, -0.39033]
GLMER = [0.049, 0.974, -0.459]
CHECKS = {}


def page_rows():
    """The code in each row's "here" cell, with its "there" cell."""
    lines = (ROOT / "docs" / "coming-from.md").read_text(encoding="utf-8").splitlines()
    rows = []
    for line in [line for line in lines if line.startswith("|")][2:]:
        _, there, here = (cell.replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1])
        rows.append((there.strip().replace("`", ""), re.findall(r"`([^`]+)`", here)))
    return rows


@cache
def table(n=600):
    rng = np.random.default_rng(0)
    x, z, hour = rng.normal(size=n), rng.normal(size=n), rng.uniform(0, 24, n)
    group = np.arange(n) % 20
    latent = x - 0.5 * z + rng.normal(size=20)[group] + rng.logistic(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "hour": hour,
            "g": [f"g{each:02}" for each in group],
            "sex": rng.choice(["f", "m"], n),
            "y": np.where(latent > 0, "yes", "no"),
            "grade": pd.cut(latent, [-np.inf, -1, 1, np.inf], labels=["low", "mid", "high"]),
            "curved": x**2 - 1 + np.cos(hour * np.pi / 12) + rng.logistic(size=n) > 0,
            "gappy": np.where(rng.random(n) < 0.2, np.nan, z),
            "w": rng.uniform(1, 5, n),
            "s": group // 5,
            "psu": group % 5,
            "adult": rng.random(n) < 0.7,
        }
    )


def features():
    return table()[["x", "z"]]


def curved_table():
    return table().assign(y=table()["curved"])


def completed_tables(count=100):
    """Each gap gets a value of another row, so the tables pull that slope towards zero."""
    rng, d = np.random.default_rng(0), table()
    donors = rng.choice(d["gappy"].dropna(), (count, len(d)))
    return [d.assign(gappy=d["gappy"].where(d["gappy"].notna(), each)) for each in donors]


@cache
def fitted(formula):
    return blc.fit(formula, table(), order=formula == ORDERED, random_state=0)


def means(model):
    return model.summary()["mean"].to_numpy()


def largest_gap(ours, theirs, X):
    first, second = (model.fit(X, table()["y"]).predict_proba(X) for model in (ours, theirs))
    return np.abs(first - second).max()


def row(there, f=PLAIN, **makers):
    """File a check, which is given the value of each piece of code in the row's "here" cell.

    That code has `f`, its fit `m`, and the other names of the page. `makers` make any that differ.
    """

    def file(check):
        usual = {"f": lambda: f, "d": table, "m": lambda: fitted(f), "m0": lambda: fitted(PLAIN)}
        CHECKS[there] = check, usual | {"new": NEW.copy, "blc": lambda: blc} | makers
        return check

    return file


def test_each_row_is_shown_once_and_has_a_check():
    assert sorted(there for there, _ in page_rows()) == sorted(CHECKS)


@pytest.mark.filterwarnings("error::bayes_linclass.ApproximationWarning")
@pytest.mark.filterwarnings("error::bayes_linclass.DataWarning")
@pytest.mark.parametrize(("there", "here"), page_rows(), ids=[each[0] for each in page_rows()])
def test_a_row_tells_the_truth(there, here):
    check, makers = CHECKS[there]
    used = {name for code in here for name in compile(code, there, "eval").co_names}
    names = {name: make() for name, make in makers.items() if name in used}
    try:
        check(*(eval(code, names) for code in here))
    finally:
        pyplot.close("all")


@row("LogisticRegression()")
def check_penalised(model):
    assert largest_gap(model, linear_model.LogisticRegression(), features()) < 0.02


@row("LogisticRegression with no penalty")
def check_unpenalised(model):
    assert model.fit(features(), table()["y"]).coef_[0] == approx(LOGIT[1:], abs=1e-4)


@row("LogisticRegressionCV()")
def check_learned_penalty(model):
    shrunk = model.fit(features(), table()["y"]).coef_[0] / LOGIT[1:]
    assert ((shrunk > 0.9) & (shrunk < 1)).all()


@row("LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis, GaussianNB")
def check_gaussian_classes(*models):
    peers = [
        discriminant_analysis.LinearDiscriminantAnalysis(),
        discriminant_analysis.QuadraticDiscriminantAnalysis(),
        naive_bayes.GaussianNB(),
    ]
    for model, peer in zip(models, peers, strict=True):
        assert largest_gap(model, peer, features()) < 0.01


@row("BernoulliNB, CategoricalNB")
def check_naive_bayes(model):
    assert largest_gap(model, naive_bayes.BernoulliNB(), features() > 0) < 0.001
    assert largest_gap(model, naive_bayes.CategoricalNB(), table()[["s", "psu"]]) < 0.001


@row("smf.logit(f, d).fit()")
def check_logit(model):
    assert model.summary()["estimate"].tolist() == approx(LOGIT, abs=1e-4)
    assert model.summary()["se"].tolist() == approx([0.08734, 0.09912, 0.09266], abs=1e-4)


@row("get_margeff()")
def check_marginal_effects(effects):
    assert effects["mean"].tolist() == approx([0.168, -0.066], abs=0.004)


@row('OrderedModel(y, X, distr="logit").fit()', X=features, y=lambda: table()["grade"])
@row("polr(f, d), clm(f, data = d)", ORDERED)
def check_ordered(model):
    assert model.summary()["estimate"].tolist() == approx(POLR, abs=1e-4)


@row("clmm(f, data = d)", f"{ORDERED} + (1 | g)")
def check_ordered_groups(model):
    assert means(model) == approx([-0.975, 1.043, 0.995, -0.584], abs=0.05)


@row("nominal_test(m)", ORDERED)
def check_proportional_odds(result):
    assert result.table["p_value"].tolist() == approx([0.15, 0.39], abs=0.03)


@row("glmer(f, d, binomial)", GROUPED)
def check_groups(model):
    assert means(model) == approx(GLMER, abs=0.03)


@row("fixef(m), VarCorr(m)", GROUPED)
def check_summaries(coefficients, sds):
    assert coefficients["mean"].tolist() == approx(GLMER, abs=0.03)
    assert sds["mean"].tolist() == approx([1.39], abs=0.15)


@row("ranef(m), dotplot(ranef(m))", GROUPED)
def check_level_effects(effects, axes):
    assert effects["mean"].tolist()[:3] == approx([-0.90, -1.79, 1.18], abs=0.1)
    assert {label.get_text() for label in axes.get_yticklabels()} == set(table()["g"])


@row('predict(m, new, type = "response")', GROUPED)
def check_known_level(probabilities):
    assert probabilities[0, 1] == approx(0.529, abs=0.02)


@row("re.form = NA", GROUPED)
def check_new_groups(probabilities):
    # lme4 gives 0.735 for an effect of zero. The average over groups is nearer to one half.
    assert 0.6 < probabilities[0, 1] == probabilities[1, 1] < 0.7


@row("anova(m, m0)", GROUPED)
def check_ranking(ranking):
    assert ranking.index.tolist() == ["with", "without"]
    assert ranking.loc["without", "log_bayes_factor"] < -10


@row("gam(y ~ s(x), binomial, d), bam", d=curved_table)
def check_smooth(model):
    probabilities = model.predict_proba(pd.DataFrame({"x": [-1, 0, 1]}))
    assert probabilities[:, 1] == approx([0.516, 0.257, 0.518], abs=0.02)


@row('s(hour, bs = "cc"), s(g, bs = "re")', d=curved_table)
def check_cycle_and_groups(cycle, groups):
    probabilities = cycle.predict_proba(pd.DataFrame({"hour": [0, 12, 24]}))[:, 1]
    assert probabilities == approx([0.661, 0.270, 0.661], abs=0.02)
    assert probabilities[0] == approx(probabilities[2])
    # The groups play no part in this outcome.
    assert groups.group_summary()["mean"].item() < 0.3


@row("summary(m)$s.table, k.check(m)", "curved ~ s(x)")
def check_smooth_summary(summary):
    assert summary["edf"].item() == approx(4.38, abs=0.5)
    assert not summary["k_too_small"].item()


@row("plot(m)", "curved ~ s(x)")
def check_curves(panels):
    x, log_odds = max(panels.item().lines, key=lambda line: len(line.get_xdata())).get_data()
    assert abs(x[np.argmin(log_odds)]) < 0.5


@row(
    "svyglm(f, svydesign(~psu, strata = ~s, weights = ~w, nest = TRUE, data = d), "
    "family = quasibinomial)"
)
def check_survey(model):
    assert means(model) == approx([0.132, 0.733, -0.343], abs=0.02)
    # Student's t on 16 degrees of freedom has an sd of 1.069.
    errors = model.summary()["sd"].to_numpy() / 1.069
    assert errors == approx([0.2745, 0.0780, 0.1103], rel=0.05)


@row("subset(design, adult)")
def check_subgroup(survey):
    model = blc.fit(PLAIN, table(), survey=survey)
    assert means(model) == approx([0.057, 0.779, -0.292], abs=0.02)


@row("pool(with(mice(d), glm(...)))", "y ~ x + gappy", completed_tables=completed_tables)
def check_imputation(imputed, pooled):
    assert means(imputed) == approx([0.086, 0.765, -0.256], abs=0.03)
    # Three times the Monte Carlo error of 0.05 sd that an imputation is allowed.
    assert imputed.summary()["sd"].tolist() == approx([0.087, 0.100, 0.105], rel=0.08)
    assert means(imputed)[2] < means(pooled)[2] < -0.1
    assert pooled.summary().loc["gappy", "missing_information"] > 0.1


@row('Model(f, d, family="bernoulli").fit()')
def check_nuts(draws):
    coefficients = draws.posterior["w"].mean(["chain", "draw"]).to_numpy()
    assert coefficients == approx(LOGIT, abs=0.03)


@row('family="cumulative"', ORDERED)
def check_cumulative(model):
    assert means(model) == approx([-0.800, 0.725, 0.776, -0.391], abs=0.03)


@row("\"y['no'] ~ x\"")
def check_event(model):
    assert model.event_ == "no"
    assert means(model) == approx(-means(fitted("y ~ x")), abs=0.02)


@row("1|g_sigma, 1|g", GROUPED)
def check_names_of_draws(sd, effects):
    assert float(sd.mean()) == approx(1.58, abs=0.2)
    assert effects.shape == (4, 1000, 20)


@row("stan_glm(f, binomial, d), stan_glmer")
def check_default_prior(model):
    assert means(model) == approx([0.071, 0.772, -0.302], abs=0.015)
    assert fitted(GROUPED).group_summary()["mean"].item() == approx(1.479, abs=0.04)


@row("student_t(7, 0, 2.5, autoscale = TRUE)")
def check_student_t(prior):
    assert means(blc.fit(PLAIN, table(), prior=prior)) == approx([0.070, 0.772, -0.306], abs=0.015)


@row("hs()")
def check_horseshoe(prior):
    assert means(blc.fit(PLAIN, table(), prior=prior)) == approx([0.071, 0.744, -0.253], abs=0.03)


@row("decov(regularization = 2, scale = 0.5)")
def check_group_prior(prior):
    model = blc.fit(GROUPED, table(), group_prior=prior)
    assert model.group_summary()["mean"].item() == approx(1.410, abs=0.04)


@row("posterior_epred(m, newdata = new)", GROUPED)
def check_probability_draws(draws):
    error = draws[:, :, 1].std(axis=0) / np.sqrt(len(draws))
    assert (np.abs(draws[:, :, 1].mean(axis=0) - [0.524, 0.674]) < 4 * error).all()


@row("loo, loo_compare", GROUPED)
def check_loo(loo, ranking):
    assert [loo.elpd, loo.se] == approx([-306.2, 12.3], abs=1)
    assert ranking.loc["without", ["elpd_diff", "se_diff"]].tolist() == approx([-73.3, 10.8], abs=1)


@row("kfold by group", GROUPED)
def check_groups_left_out(loo):
    assert loo.elpd == approx(-389, abs=5)


@row('hypothesis(m, "x + z < 0")')
def check_hypothesis(result):
    assert result[["mean", "sd", "probability"]].iloc[0].tolist() == approx(
        [0.47, 0.12, 0], abs=0.02
    )


@row('avg_comparisons(m, comparison = "ratio", by = "sex")', "y ~ x * sex + z")
def check_ratio(ratios):
    model, by_hand = fitted("y ~ x * sex + z"), []
    for _, rows in table().groupby("sex"):
        risks = [model.predict_proba(rows.assign(x=x))[:, 1].mean() for x in (1, 0)]
        by_hand.append(risks[0] / risks[1])
    assert ratios["median"].tolist() == approx(by_hand, rel=0.02)


@row("tbl_regression(m, exponentiate = TRUE)")
def check_manuscript_table(text):
    ratios = [float(text.loc[name].item().split()[0]) for name in ("x", "z")]
    assert ratios == approx(np.exp(LOGIT[1:]), rel=0.02)
