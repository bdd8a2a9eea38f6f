"""What is particular to the shrinkage priors: scaling, advice, flags and refusals."""

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayes_linclass as blc
from bayes_linclass._patience import unasked
from bayes_linclass.cli import main
from tests import tables
from tests.shrinkage.cases import CAUCHY, RIDGE, T7, fit, separated, simulated

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")
ALL, COLUMNS = "y ~ x0 + x1 + x2", ["x0", "x1", "x2"]


def test_ep_agrees_over_weighted_rows_and_over_repeats_that_take_its_other_route():
    data = simulated(40, 25)
    weighted = fit("y ~ . - o", data, RIDGE, method="ep", weights="w")
    expected = fit("y ~ . - o - w", data.loc[data.index.repeat(data["w"])], RIDGE, method="ep")
    # Each route stops within its own tolerance.
    assert_allclose(weighted.predict_proba(data), expected.predict_proba(data), atol=0.02)
    assert weighted.log_evidence_ == pytest.approx(expected.log_evidence_, abs=0.02)


@pytest.mark.parametrize("prior", [RIDGE, T7])
def test_no_class_is_special(prior):
    data = simulated(classes=3)
    first, other = (fit(ALL, data, prior, method="laplace", reference=k) for k in (0, 2))
    assert_allclose(first.predict_proba(data, "probit"), other.predict_proba(data, "probit"), 1e-6)
    assert first.log_evidence_ == pytest.approx(other.log_evidence_, abs=1e-6)


def test_the_ridge_scales_sparse_columns_only_if_asked():
    data = simulated()
    X, y = data[COLUMNS].to_numpy(), data["y"]

    def slopes(X, standardise):
        prior = blc.RidgePrior(standardise)
        return blc.BayesianLogisticRegression(prior, method="ep").fit(X, y).coef_

    assert_allclose(slopes(sparse.csr_array(X), None), slopes(X, False), atol=1e-8)
    assert_allclose(slopes(sparse.csr_array(X), True), slopes(X, None), atol=1e-8)
    assert np.abs(slopes(X, False) - slopes(X, True)).max() > 0.01


def test_the_ridge_does_not_shrink_the_intercept():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 30)), np.arange(400) % 10 == 0
    model = blc.BayesianLogisticRegression(RIDGE, method="ep").fit(X, y)
    assert model.prior_scale_ < 0.05 and model.predict_proba(X)[:, 1].mean() == pytest.approx(
        0.1, 0.03
    )


@pytest.mark.parametrize("prior", [RIDGE, T7])
def test_dask_rows_give_the_fit_of_the_same_rows_in_memory(prior):
    data = simulated(200)
    found, expected = (
        fit(ALL, rows, prior, method="laplace") for rows in (dd.from_pandas(data, 2), data)
    )
    assert_allclose(found.summary(), expected.summary(), atol=1e-7)


def test_a_poor_fit_of_many_columns_names_the_ridge_and_one_of_few_does_not():
    with pytest.warns(blc.ApproximationWarning, match=r"RidgePrior\(\)"):
        tables.fitted("sonar")
    with pytest.warns(blc.ApproximationWarning) as caught:
        blc.fit("y ~ x", separated(), method="laplace")
    assert "Ridge" not in str(caught[-1].message)


def test_a_large_ridge_fit_that_nothing_cheap_confirms_in_time_says_so():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 10)) @ rng.normal(size=(10, 500)) + 0.3 * rng.normal(size=(500, 500))
    with unasked(1.0), pytest.warns(blc.ApproximationWarning, match="unconfirmed.*method='chains'"):
        model = blc.BayesianLogisticRegression(RIDGE, random_state=0).fit(X, X[:, 0] > 0)
    assert model.method_ == "ep" and model.diagnostics_["confirmed"] is False


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: fit(ALL, d, blc.HorseshoePrior(1), method="laplace"), "no Gaussian is near"),
        (lambda d: fit(ALL, d, blc.HorseshoePrior(1), method="ep"), "no Gaussian is near"),
        (lambda d: fit(ALL, d, blc.HorseshoePrior(1), method="importance"), "method='auto'"),
        (lambda d: fit(ALL, d, blc.HorseshoePrior()), "expects 5 large slopes.*only 3"),
        (lambda d: fit(ALL, d, T7, method="ep"), "Student-t prior is not"),
        (lambda d: fit("y ~ 1", d, RIDGE), "has none"),
        (lambda d: fit(ALL, d, RIDGE, prior_scale="evidence"), "for a Gaussian prior"),
        (lambda d: fit(ALL, d, RIDGE).partial_fit(d), "needs a Gaussian prior"),
        (lambda d: fit(ALL, d, RIDGE).set_params(prior=None).partial_fit(d), "a Gaussian prior"),
        (lambda d: fit(ALL, d, blc.RidgePrior), r"blc.RidgePrior\(\)"),
        (lambda d: blc.StudentTPrior(df=0.1), "at least 0.5"),
        (lambda d: blc.StudentTPrior(scale=np.inf), "positive, finite"),
        (lambda d: blc.HorseshoePrior(0), "positive"),
        (lambda d: blc.RidgePrior(2.5), "True, False or None"),
    ],
)
def test_what_does_not_apply_says_why(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(simulated())


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--prior student-t --prior-df 4 --prior-scale 1", blc.StudentTPrior(4, 1)),
        ("--prior cauchy", CAUCHY),
        ("--prior gaussian --prior-sd 0.3", blc.GaussianPrior(cov=0.09)),
        ("--prior horseshoe --prior-expected 1 --method ep", "--method auto"),
        ("--prior-df 3", "--prior-df needs --prior student-t"),
        ("--prior ridge --model gaussian", "--prior needs a Bayesian logistic model"),
        ("--prior ridge --method ml", "--prior needs a Bayesian logistic model"),
    ],
)
def test_the_command_line_chooses_each_prior(flags, expected, tmp_path, capsys):
    (data := simulated()).to_csv(source := tmp_path / "data.csv", index=False)
    output = tmp_path / "model.blc"
    code = main(["fit", str(source), "--formula", ALL, "-o", str(output), *flags.split()])
    if isinstance(expected, str):
        assert code == 2 and expected in capsys.readouterr().err
    else:
        assert_allclose(blc.load(output).summary(), fit(ALL, data, expected).summary(), atol=1e-6)
